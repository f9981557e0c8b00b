"""Filters and pages, as the database answers them."""

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.api.operatorservice import v1 as operator
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import InvalidArgument
from perdure.core.search_attributes import TYPE_NAMES
from perdure.query.parser import MOST_COMPARISONS, MOST_DEPTH
from tests.harness import NAMESPACE, payload, start_request

TYPES = {name: number for number, name in TYPE_NAMES.items()}
AWKWARD = ["it's", 'a"b', "'; DROP TABLE activities; --", "%", "_", "a\\", "?1", "$.x[0]", "é🙂"]


def register(engine, types):
    engine.call(operator.AddSearchAttributesRequest(namespace=NAMESPACE, search_attributes=types))


def start(engine, id, values):
    fields = {name: payload(value) for name, value in values.items()}
    return engine.start(id, search_attributes={"indexed_fields": fields})


def quoted(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def assert_matches(engine, expected):
    assert {query: "".join(sorted(engine.list(query))) for query in expected} == expected


def page(engine, size, token=b""):
    request = api.ListActivityExecutionsRequest(
        namespace=NAMESPACE, page_size=size, next_page_token=token
    )
    reply = engine.call(request)
    return [execution.activity_id for execution in reply.executions], reply.next_page_token


def test_built_in_fields(engine, clock):
    first = engine.start("a", activity_type={"name": "mail"})
    clock.advance(10)
    engine.poll().complete()
    engine.start("b", queue="other", delay=50)
    engine.start("c").do("Pause")
    assert_matches(
        engine,
        {
            f"RunId = '{first.run_id}'": "a",
            "ActivityId BETWEEN 'b' AND 'c'": "bc",
            "ActivityType STARTS_WITH 'ma' OR TaskQueue != 'jobs'": "ab",
            "ActivityType STARTS_WITH 'MA'": "",
            "ExecutionStatus IN ('Paused', 'Completed')": "ac",
            "NOT ExecutionStatus = 'Running'": "ac",
            "ExecutionStatus = 'Nonsense'": "",
            "ExecutionStatus != 'Running'": "ac",
            "ExecutionStatus IN ('Running', 'Paused')": "bc",
            "ExecutionStatus = 'Completed' AND ActivityId = 'a'": "a",
            "ExecutionStatus = 'Completed' OR TaskQueue = 'other'": "ab",
            "ExecutionStatus = 'Completed' AND ExecutionStatus = 'Paused'": "",
            f"StartTime < {clock.now * 1000}": "a",
            f"ExecutionTime > {clock.now * 1000}": "b",
            "CloseTime IS NULL": "bc",
            "CloseTime > '2020-01-01T00:00:00Z'": "a",
            "ExecutionDuration >= '10s'": "a",
            "StateTransitionCount > 2": "a",
        },
    )


def test_custom_attributes_of_each_type(engine):
    register(engine, TYPES)
    both = {
        "Keyword": ("10", "9"),
        "Text": ("The quick Fox", "foxes sleep"),
        "Int": (2**63 - 1, 9),
        "Double": (0.1, 2),
        "Bool": (True, False),
        "Datetime": ("2030-01-01T02:00:00+02:00", "9999-01-01T00:00:00.000001Z"),
        "KeywordList": (["x", "y z"], "x"),
    }
    for n, id in enumerate("ab"):
        start(engine, id, {name: values[n] for name, values in both.items()})
    start(engine, "c", {"Int": None})
    assert_matches(
        engine,
        {
            "Keyword < '9'": "a",
            "Keyword IN ('10', '11')": "a",
            "Text = 'fox'": "a",
            "Text = 'sleep, quick!'": "ab",
            f"Int = {2**63 - 1}": "a",
            f"Int IN ({2**63 - 2}, 9)": "b",
            "Int IS NULL": "c",
            "Double = 0.1": "a",
            "Double IN (2)": "b",
            "Bool = false": "b",
            "Bool IN (true)": "a",
            "Datetime = '2030-01-01T00:00:00Z'": "a",
            "Datetime = '9999-01-01T00:00:00.000001Z'": "b",
            "KeywordList = 'x'": "ab",
            "KeywordList IN ('y', 'y z')": "a",
            "KeywordList != 'y z' AND KeywordList IS NOT NULL": "b",
        },
    )


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("Int", b'"9"'),
        ("Int", b"9223372036854775808"),
        ("Double", b"1e999"),
        ("Bool", b"1"),
        ("Keyword", b"\xff"),
        ("Keyword", b'"a\\u0000"'),
        ("Keyword", b'["a", "b"]'),
        ("Keyword", b"[" * 2000),
        ("Keyword", b'"' + b"x" * 3000 + b'"'),
        ("KeywordList", b"[1]"),
        ("Datetime", b'"2030-01-01T00:00:00"'),
        ("Unknown" * 5000, b"1"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_bad_attribute_is_refused_briefly_and_by_name(engine, name, data):
    register(engine, TYPES)
    with pytest.raises(InvalidArgument, match=name[:20]) as refusal:
        engine.start(search_attributes={"indexed_fields": {name: Payload(data=data)}})
    assert len(str(refusal.value)) < 2000


def test_awkward_text_stays_text_in_values_and_names(engine):
    register(engine, dict.fromkeys(AWKWARD, TYPES["Keyword"]))
    for text in AWKWARD:
        start(engine, text, {text: text})
    for text in AWKWARD:
        for form in ("= {}", "IN ({})", "STARTS_WITH {}"):
            for field in ("ActivityId", f"`{text}`"):
                assert engine.list(f"{field} {form.format(quoted(text))}") == [text]


def test_the_largest_filters_run(engine):
    register(engine, TYPES)
    start(engine, "a", {"KeywordList": ["x"]})
    wide = " AND ".join(["KeywordList != 'y'"] * MOST_COMPARISONS)
    deep = "NOT " * (MOST_DEPTH - 2) + f"({wide})"
    long = f"ActivityId IN ({'0,' * 10_000}'a')".replace("0", "''")
    assert [engine.list(query) for query in (deep, long)] == [["a"], ["a"]]


def test_an_attribute_defined_again_with_another_type_breaks_no_list(engine):
    register(engine, {"Tag": TYPES["Keyword"]})
    start(engine, "old", {"Tag": "red"})
    engine.call(
        operator.RemoveSearchAttributesRequest(namespace=NAMESPACE, search_attributes=["Tag"])
    )
    register(engine, {"Tag": TYPES["KeywordList"]})
    start(engine, "new", {"Tag": ["blue"]})
    assert engine.list("Tag = 'blue'") == ["new"]


def test_open_runs_come_first_and_then_the_latest_to_close(engine, clock):
    jobs = {}
    for id in "abcde":
        jobs[id] = engine.start(id)
        clock.advance(1)
    for id in "db":
        jobs[id].do("Terminate")
        clock.advance(1)
    assert engine.list() == list("ecabd")


@pytest.mark.parametrize("size", [1, 4, 6, 12])
def test_pages_miss_and_repeat_nothing_while_runs_come_and_go(engine, size):
    for n in range(12):
        engine.start(str(n))  # all in the same microsecond
    seen, token = page(engine, size)
    while token:
        engine.job(seen[-1]).do("Delete")
        engine.start(f"newer than {seen[-1]}")
        ids, token = page(engine, size, token)
        assert ids
        seen += ids
    assert seen == [str(n) for n in reversed(range(12))]


def test_a_page_holds_at_most_a_thousand(engine):
    for n in range(1001):
        engine.enqueue(start_request(str(n)))
    engine.clock.settle()
    assert [len(page(engine, size)[0]) for size in (0, -1, 5000)] == [1000] * 3


def test_counts_by_status(engine):
    for id in "abc":
        engine.start(id)
    engine.poll().complete()
    query = "ActivityId != 'c' GROUP BY ExecutionStatus"
    reply = engine.call(api.CountActivityExecutionsRequest(namespace=NAMESPACE, query=query))
    groups = {group.group_values[0].data: group.count for group in reply.groups}
    assert (reply.count, groups) == (2, {b'"Running"': 1, b'"Completed"': 1})
