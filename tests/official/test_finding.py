"""Describing, listing and counting activities."""

import asyncio
from datetime import UTC, datetime

import pytest
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import ActivityExecutionStatus, PendingActivityState
from temporalio.common import (
    Priority,
    RetryPolicy,
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
)
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCStatusCode

from tests.official.support import HOUR, echo, refused

# Each key with a value, a filter that it matches and one that it does not.
ATTRIBUTES = [
    (SearchAttributeKey.for_keyword("Customer"), "acme", "= 'acme'", "= 'acm'"),
    (SearchAttributeKey.for_int("Pages"), 12, "> 9", "> 12"),
    (SearchAttributeKey.for_float("Price"), 2.5, "BETWEEN 2 AND 3", "< 2.5"),
    (SearchAttributeKey.for_bool("Urgent"), True, "= true", "= false"),
    (SearchAttributeKey.for_keyword_list("Tags"), ["red", "big"], "= 'big'", "= 'blue'"),
    (
        SearchAttributeKey.for_datetime("Due"),
        datetime(2030, 1, 1, tzinfo=UTC),
        "> '2029-01-01T00:00:00Z'",
        "> '2031-01-01T00:00:00Z'",
    ),
]


async def found(queue, condition, expected=0, **options):
    """Lists the queue's activities. The API lets lists lag, so it asks until enough show."""
    query = f"TaskQueue = '{queue.name}' AND {condition}"
    async with asyncio.timeout(10):
        while (await queue.client.count_activities(query)).count < expected:
            pass
    return [each async for each in queue.client.list_activities(query, **options)]


@pytest.fixture
async def handles(queue):
    """Five activities, oldest first. The first two are terminated."""
    handles = [await queue.start(kind) for kind in ("resize", "email", "resize", "report", "email")]
    for handle in handles[:2]:
        await handle.terminate()
    await found(queue, "ExecutionStatus = 'Terminated'", 2)
    await found(queue, "ExecutionStatus = 'Running'", 3)
    return handles


async def test_describe_shows_the_options_and_the_pending_retry(queue):
    policy = RetryPolicy(initial_interval=HOUR)
    handle = await queue.start(echo, "hi", retry_policy=policy, priority=Priority(2))
    _, attempt = await queue.pick_up()
    await attempt.fail(ApplicationError("flaky"))

    described = await handle.describe(include_last_failure=True)

    assert (described.activity_type, described.task_queue) == ("echo", queue.name)
    assert described.priority.priority_key == 2
    assert described.retry_policy.maximum_interval == 100 * HOUR
    assert described.status == ActivityExecutionStatus.RUNNING
    assert (described.run_state, described.attempt) == (PendingActivityState.SCHEDULED, 2)
    assert described.next_attempt_schedule_time == described.last_attempt_complete_time + HOUR
    assert (await described.last_failure()).message == "flaky"


async def test_describe_gives_payloads_only_on_request(client, queue):
    handle = await queue.run(echo, "hi")

    brief = await handle.describe()
    full = await handle.describe(include_input=True, include_outcome=True)

    assert (brief.has_input(), brief.has_result()) == (False, False)
    assert (await full.input(), await full.result()) == (["hi"], "hi")
    assert full.schedule_time <= full.last_started_time <= full.close_time
    assert full.last_worker_identity == client.identity


async def test_unknown_activity_is_not_found(client):
    with refused(RPCStatusCode.NOT_FOUND):
        await client.get_activity_handle("never started").describe()


async def test_list_filters(queue, handles):
    expectations = {
        "ActivityType = 'resize'": {0, 2},
        "ActivityType STARTS_WITH 're' AND ExecutionStatus != 'Terminated'": {2, 3},
        "ActivityType IN ('email', 'report')": {1, 3, 4},
        "(ActivityType = 'report' OR CloseTime IS NOT NULL)": {0, 1, 3},
        f"ActivityId = '{handles[4].id}'": {4},
        "StartTime < '2000-01-01T00:00:00Z'": set(),
    }

    for condition, places in expectations.items():
        listed = {each.activity_id for each in await found(queue, condition)}
        assert listed == {handles[place].id for place in places}, condition


async def test_pages_give_open_then_closed_activities_newest_first(queue, handles):
    listed = await found(queue, "ActivityId IS NOT NULL", page_size=2)

    assert [each.activity_id for each in listed] == [handle.id for handle in reversed(handles)]


async def test_page_size_is_honoured(client, queue, handles):
    pages = client.list_activities(f"TaskQueue = '{queue.name}'", page_size=2)

    await pages.fetch_next_page()

    assert len(pages.current_page) == 2
    assert pages.next_page_token


async def test_count_groups_by_status(client, queue, handles):
    counted = await client.count_activities(f"TaskQueue = '{queue.name}' GROUP BY ExecutionStatus")

    assert counted.count == 5
    groups = {group.group_values[0]: group.count for group in counted.groups}
    assert groups == {"Running": 3, "Terminated": 2}


@pytest.mark.parametrize("condition", ["Unregistered = 1", "ActivityType =", "StartTime > 'soon'"])
async def test_bad_filter_is_refused(queue, condition):
    with refused(RPCStatusCode.INVALID_ARGUMENT):
        await found(queue, condition)


@pytest.mark.parametrize(
    ("key", "value", "hit", "miss"), ATTRIBUTES, ids=[row[0].name for row in ATTRIBUTES]
)
async def test_search_attribute_keeps_its_type(client, queue, key, value, hit, miss):
    await client.operator_service.add_search_attributes(
        AddSearchAttributesRequest(
            namespace="default", search_attributes={key.name: key.indexed_value_type}
        )
    )
    attributes = TypedSearchAttributes([SearchAttributePair(key, value)])

    handle = await queue.start(echo, "hi", search_attributes=attributes)

    [listed] = await found(queue, f"{key.name} {hit}", 1)
    assert listed.typed_search_attributes[key] == value
    assert (await handle.describe()).typed_search_attributes[key] == value
    assert await found(queue, f"{key.name} {miss}") == []


async def test_unregistered_search_attribute_is_refused(queue):
    pair = SearchAttributePair(SearchAttributeKey.for_keyword("Unregistered"), "value")

    with refused(RPCStatusCode.INVALID_ARGUMENT, match="Unregistered"):
        await queue.start(echo, "hi", search_attributes=TypedSearchAttributes([pair]))
