"""`perdure queue` and `perdure namespace`."""

from tests.cli.support import eventually


def test_queues_show_their_backlog_workers_and_limit(cli, worker):
    cli("activity start echo --queue nowhere")
    cli("queue limit nowhere 2.5")

    [queue] = cli.json("queue show nowhere")
    assert (queue["waiting"], queue["workers"], queue["per_second"]) == (1, [], 2.5)
    eventually(lambda: "default" in cli("queue list"))
    assert "broken, echo" in cli("queue show")
    cli("queue limit nowhere none")
    assert cli.json("queue show nowhere")[0]["per_second"] is None
    assert "no tasks or workers" in cli.error("queue show typo")


def test_namespaces(cli):
    cli("namespace create shop --retention 30d --description Orders")
    cli("namespace add-attribute shop Tags keyword-list")
    cli("activity start echo --namespace shop")

    assert (cli("activity count"), cli("activity count --namespace shop")) == ("0\n", "1\n")
    assert cli("namespace list").splitlines()[2].split() == ["shop", "30d", "Orders"]
    assert cli("namespace show shop").split()[-2:] == ["Tags", "KeywordList"]
    assert "more than 1d ago" in cli.error("namespace edit shop --retention 1d")
    cli("namespace edit shop --retention none")
    cli("namespace remove-attribute shop Tags --yes")
    shown = cli.json("namespace show shop")
    assert (shown["retention"], shown["search_attributes"]) == (None, [])
    assert "already exists" in cli.error("namespace create shop")
