"""`perdure activity` and `perdure workflow`."""

import json
import os

import pytest

import perdure
from tests.cli.support import eventually

HOSTILE = "\x1b[2J\x9b31m[bold red]x[/] :smile: \u202e\rdone"


def test_an_activity_is_started_awaited_listed_and_shown(cli, worker):
    id = cli("""activity start echo Ada 007 -3 '{"a": [1]}' '"5"' null""").strip()
    expected = ["Ada", "007", -3, {"a": [1]}, "5", None]

    assert json.loads(cli(f"activity result {id}")) == expected
    assert cli("activity list").splitlines()[1].split()[:4] == [id, "echo", "default", "Completed"]
    shown = cli.json(f"activity show {id}")
    assert (shown["input"], shown["result"]) == (expected, expected)
    assert cli(f"activity watch {id}").endswith("completed, attempt 1\n")
    assert cli("activity count --status completed") == "1\n"
    assert cli.json("workflow list") == []


def test_a_failure_gives_its_traceback_and_status_1(cli, worker):
    error = cli.error(
        "activity start broken full --id b --max-attempts 2 --retry-initial 1ms --wait"
    )

    assert "ValueError: full" in error and "attempt 2" in error
    shown = cli("activity show b")
    assert shown.count("ValueError: full") >= 3 and "raise ValueError(message)" in shown
    assert json.loads(cli("activity watch b --json", status=1))["status"] == "Failed"


def test_work_that_waits_says_why(cli):
    cli("activity start echo --id a --queue nowhere")

    for command in ("activity list", "activity show a"):
        assert "no worker is polling queue 'nowhere'" in cli(command)
    cli("activity result a --timeout 0.05", status=124)


def test_an_activity_is_steered_by_hand(cli):
    cli("activity start echo --id a --max-attempts 3 --retry-initial 2h")
    cli("activity pause a")
    assert cli.statuses("activity") == {"a": "Paused"}
    cli("activity unpause a")
    cli("activity edit a --move-to other --max-attempts 0 --heartbeat 1m30s")
    shown = cli.json("activity show a")
    assert (shown["queue"], shown["heartbeat"]) == ("other", 90)
    assert (shown["retry"]["max_attempts"], shown["retry"]["initial"]) == (None, 7200)
    cli("activity complete a 42")
    assert cli("activity result a") == "42\n"
    assert "cannot pause missing" in cli.error("activity pause missing")


def test_an_attempt_is_failed_by_hand(cli, worker):
    cli("activity start handed_over --id a")
    eventually(lambda: cli.json("activity show a")["state"] == "started")

    cli("activity fail a 'card declined' --no-retry")

    assert "card declined" in cli.error("activity result a")


def test_a_backoff_is_cut_short_and_a_reset_forgets_attempts(cli, worker):
    def waits_for_attempt(number):
        shown = cli.json("activity show b")
        return (shown["attempt"], shown["state"]) == (number, "scheduled")

    cli("activity start broken full --id b --retry-initial 1h")
    eventually(lambda: waits_for_attempt(2))
    cli("activity retry --type broken")
    eventually(lambda: waits_for_attempt(3))
    cli("activity reset b")
    eventually(lambda: waits_for_attempt(2))


def test_a_workflow_takes_messages_and_is_reset(cli, worker):
    cli("workflow start order 5 --id w")

    assert cli("workflow update add w --value 2") == "7\n"
    assert cli("workflow query total w") == "7\n"
    cli("workflow signal approve --type order --value Ada --yes")
    assert cli("workflow watch w").endswith("completed\n")
    first = cli.json("workflow show w")
    assert (first["input"], first["result"]) == ([5], "Ada approved 7")
    assert "workflow_execution_signaled" in cli("workflow history w")
    assert perdure.History.from_json(cli("workflow history w --json")).events[0].event_id == 1
    cli("workflow reset w --yes")
    assert cli("workflow result w") == '"Ada approved 7"\n'
    assert cli.json("workflow show w")["run_id"] != first["run_id"]


def test_a_workflows_activity_is_steered(cli, worker):
    cli("workflow start stranded --id w")
    [step] = eventually(lambda: cli.json("workflow show w")["activities"])

    cli(f"activity pause {step['id']} --workflow w")
    assert "Paused" in cli(f"activity show {step['id']} --workflow w")
    cli(f"activity retry {step['id']} --workflow w")
    cli(f"activity complete {step['id']} '[1]' --workflow w")
    assert json.loads(cli("workflow result w")) == [1]


@pytest.mark.parametrize("kind", ["activity", "workflow"])
def test_a_bulk_action_asks_first_and_keeps_to_its_filter(cli, kind):
    for id, type in (("a", "it's"), ("b", "it's"), ("c", "other")):
        cli(f"{kind} start --id {id}", type)
    cli(f"""{"workflow" if kind == "activity" else "activity"} start "it's" --id a""")
    terminate = f"""{kind} terminate --type "it's" """

    assert "--yes" in cli.error(terminate)
    assert "Terminate 2 " in cli.error(terminate, typed="\n")
    assert set(cli.statuses(kind).values()) == {"Running"}
    cli(terminate, typed="y\n")
    assert cli.statuses(kind) == {"a": "Terminated", "b": "Terminated", "c": "Running"}
    assert cli.json(f"{kind} delete --status terminated -y") == {"done": 2, "failed": 0}
    assert cli.json(f"{kind} cancel --type nothing") == {"done": 0, "failed": 0}
    assert cli.statuses(kind) == {"c": "Running"}
    assert cli("activity count") == cli("workflow count") == "1\n"


def test_a_bulk_reset_leaves_runs_that_a_later_run_has_followed(cli):
    cli("workflow start order --id w")
    cli("workflow terminate w --yes")
    cli("workflow start order --id w")

    assert cli.json("workflow reset --status terminated --yes") == {"done": 0, "failed": 0}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("activity delete --yes", "either ids"),
        ("activity delete a --type echo --yes", "either ids"),
        ("activity delete --filter '' --type echo --yes", "--filter is empty"),
        ("activity delete a", "--yes"),
        ("activity pause --status failed", "they have ended"),
        ("activity delete --type b --filter 'RunId IS NOT NULL) OR (RunId IS NULL' -y", "bracket"),
        ("activity run-again a", "has not ended"),
        ("activity cancel --in-workflow -y --type echo --filter ')'", "bracket"),
        ("activity list --filter 'Nope = 1'", "Nope"),
        ("activity list --db typo.db", "no database at typo.db"),
        ("activity list --db localhost:7233", "grpc://localhost:7233"),
        ("activity list --namespace nope", "nope"),
        ("activity start echo '{a: 1}'", "line 1, column 2"),
        ("activity start echo --delay soon", "such as 90s"),
        ("activity start echo --input missing.json", "cannot read missing.json"),
        ("activity show \udcff", "not valid"),
        ("activity edit a", "an option to change"),
        ("workflow start order --heartbeat 1s", "only to activities"),
        ("workflow show a", "not found"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(cli, line, words):
    cli("activity start echo --id a")

    assert words in cli.error(line)
    assert cli.statuses("activity") == {"a": "Running"}
    assert not os.path.exists("typo.db")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_input_files_are_read_as_editors_save_them(cli, tmp_path, encoding):
    (tmp_path / "in.json").write_bytes('\r\n{\r\n\t"name": "Zoë"\r\n}\r\n\r\n'.encode(encoding))

    cli("activity start echo --id a --input in.json --input in.json")

    assert cli.json("activity show a")["input"] == [{"name": "Zoë"}] * 2


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('"Zoë"'.encode("cp1252"), "save it as UTF-8"),
        ("{\n“a”: 1}".encode(), "line 2, column 1: '“a”: 1}'"),
        (b"[NaN]", "no NaN"),
        (b"\r\n", "empty"),
        (b"[" * 100_000, "not valid JSON"),
    ],
    ids=range(5),
)
def test_a_bad_input_file_names_its_fault(cli, tmp_path, content, words):
    (tmp_path / "in.json").write_bytes(content)

    assert words in cli.error("activity start echo --input in.json")


def test_users_text_never_steers_the_terminal(cli, worker):
    outputs = [cli("activity start broken --max-attempts 1", HOSTILE, "--id", HOSTILE)]
    outputs += [cli.error(f"activity {verb}", HOSTILE) for verb in ("result", "delete")]
    outputs += [cli("activity watch", HOSTILE, status=1), cli("activity show", HOSTILE)]
    outputs += [cli("activity list"), cli("activity list --json")]
    outputs += [cli("activity start echo --wait", HOSTILE)]
    cli("workflow start", HOSTILE, "--id", "w")
    outputs += [cli("workflow history w"), cli("workflow history w --json")]

    for output in outputs:
        assert "[bold red]x[/] :smile:" in output
        assert output.replace("\n", "").isprintable()
    assert cli.statuses("activity")[HOSTILE] == "Failed"


def test_failed_workflows_are_resumed_by_id_and_by_filter(cli, worker, tmp_path):
    for id in "ab":
        assert "is missing" in cli.error(f"workflow start load notes.txt --id {id} --wait")
    (tmp_path / "notes.txt").write_text("found")

    cli("workflow resume a")
    assert cli.json("workflow resume --type load --yes") == {"done": 1, "failed": 0}

    assert [json.loads(cli(f"workflow result {id}")) for id in "ab"] == ["found", "found"]
    assert "cannot resume a: a has the status Completed" in cli.error("workflow resume a")


def test_one_error_group_is_listed_and_retried(cli, worker, tmp_path):
    for id in "ab":
        cli.error(f"activity start read {id}1.txt --id {id} --wait")
        (tmp_path / f"{id}1.txt").write_text(id)
    cli.error("activity start read . --id other --max-attempts 1 --wait")

    assert "Fail:* is missing" in cli("activity errors")
    group = cli.json("activity errors")[0]["error"]
    assert {run["id"] for run in cli.json("activity list --error", group)} == {"a", "b"}
    assert cli.json("activity retry --type read") == {"done": 0, "failed": 0}
    assert "Retry 2 activities" in cli.error("activity retry --error", group)
    assert cli.json("activity retry --yes --error", group) == {"done": 2, "failed": 0}

    assert [json.loads(cli(f"activity result {id}")) for id in "ab"] == ["a", "b"]
    assert [group["count"] for group in cli.json("activity errors")] == [1]
    assert cli.json("activity retry --status failed --yes") == {"done": 1, "failed": 0}
    assert "use run-again" in cli.error("activity retry a")


def test_workflows_activities_are_found_and_paused_by_filter(cli, worker):
    cli("workflow start stranded --id w")
    [step] = eventually(lambda: cli.json("activity list --in-workflow"))
    assert (step["workflow"], step["id"]) == ("w", "step")
    assert cli.json("activity pause --in-workflow") == {"done": 1, "failed": 0}
    assert cli("activity count --in-workflow --status paused") == "1\n"
    assert "act on the workflows" in cli.error("activity cancel --in-workflow --yes")


def test_a_result_by_hand_must_fit_the_activitys_type(cli, worker):
    cli("activity start read --id a --queue nowhere")
    eventually(lambda: cli.json("queue show default")[0]["workers"])
    assert "does not fit the result type of read" in cli.error("activity complete a 7")
    cli("activity complete a seven")


def test_tail_prints_streams_as_text(cli, worker):
    id = cli("activity start recite one", HOSTILE).strip()
    first, second = cli(f"activity tail {id}").splitlines()
    assert first == 'lines 1 recite #1: "one"' and second.isprintable()
    assert cli.json(f"activity tail {id} --stream lines --after 1 --no-follow")["value"] == HOSTILE


def test_failed_activities_are_resumed_by_id_or_by_filter(cli, worker):
    for id in "abc":
        cli.error(f"activity start broken full --id {id} --max-attempts 1 --wait")
    assert cli.json("activity resume a") == {"done": 1, "failed": 0}
    cli.error("activity result a")
    assert cli.json("activity resume --type broken --per-second 500 --yes")["done"] == 3
    assert cli("activity count") == "7\n"
