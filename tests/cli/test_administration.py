"""`perdure queue`, `limit` and `namespace`, and options from the environment."""

import json

import pytest

from perdure.cli import app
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


def test_an_operators_limit_holds_work_until_it_is_cleared(cli, worker):
    cli("limit set echo --concurrent 0 --rate 50 --per 1m")
    assert "It is new" in cli.err
    cli("activity start echo 1 --id a")

    assert "echo 0 at once and 50 in 1m operator 0 0 1" in " ".join(cli("limit list").split())
    assert cli.json("limit clear echo") is None
    assert cli.json("activity result a") == [1]
    assert cli.json("limit list") == []
    assert "there is no limit" in cli.error("limit clear echo")
    assert "--concurrent, --rate or both" in cli.error("limit set echo")
    assert "goes with --rate" in cli.error("limit set echo --concurrent 1 --per 1m")
    assert "from 0 up" in cli.error("limit set echo --rate -1")


def test_starts_carry_labels(cli):
    assert cli.json("namespace create shop")["name"] == "shop"
    cli("namespace add-attribute default Total int")
    cli("workflow start order --id o --search-attribute Total=7 --memo note=a=b")

    assert cli("workflow count --filter 'Total > 5'") == "1\n"
    assert '"note": "a=b"' in cli("workflow show o")
    assert "NAME=VALUE" in cli.error("workflow start order --memo note")
    assert "only to workflows" in cli.error("activity start echo --memo a=1")


def test_options_come_from_the_environment(cli, monkeypatch):
    monkeypatch.setenv("PERDURE_JSON", "1")
    monkeypatch.setenv("PERDURE_ACTIVITY_START_QUEUE", "slow")
    monkeypatch.setenv("PERDURE_ACTIVITY_START_MAX_ATTEMPTS", "3")
    monkeypatch.setenv("PERDURE_YES", "1")
    cli("activity start echo --id a")
    cli("activity start echo --id b --queue fast")

    shown = json.loads(cli("activity show a"))
    assert (shown["queue"], shown["retry"]["max_attempts"]) == ("slow", 3)
    assert cli.json("activity show b")["queue"] == "fast"
    assert "pass --yes" in cli.error("activity delete a")


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_each_option_of_a_service_names_its_variable(command, monkeypatch):
    options = app[command].assemble_argument_collection()
    assert [option.name for option in options if not option.parameter.env_var] == []

    monkeypatch.setenv("PERDURE_SERVE_PORT", "tcp://10.0.0.1:7233")  # as Kubernetes does
    assert app.parse_args([command], exit_on_error=False)[1].arguments == {}


def test_endpoints_and_the_namespaces_that_they_lead_to(cli):
    cli("namespace create shop")
    cli("endpoint create billing --to-namespace shop --to-queue cards --description Cards")
    assert "already" in cli.error("endpoint create billing --to-queue cards")
    cli("endpoint edit billing --to-queue others")

    assert cli("endpoint list").splitlines()[1].split()[:3] == ["billing", "shop", "others"]
    assert cli.json("endpoint list")[0]["description"] == "Cards"
    assert "billing leads to shop" in cli.error("namespace delete shop --yes")
    cli("endpoint delete billing --yes")
    cli("namespace delete shop --yes")
    assert cli.json("endpoint list") == []
    assert "shop" in cli.error("activity start echo --namespace shop")
