"""A delivery's attempts. It spends none while it waits for a taker, however long that is."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from temporalio.api.failure.v1 import Failure

from perdure.core import failures, ids
from perdure.core.nexus import endpoints, errors
from perdure.core.nexus.state import OUTBOUND_QUEUE, Delivery, Purpose, Stage
from perdure.core.queue import Queue
from perdure.core.records import Records
from perdure.core.retry import RetryPolicy
from perdure.core.time import MINUTE, SECOND, Instant

ATTEMPT_TIME = 10 * SECOND
_RETRY = RetryPolicy(max_interval=5 * MINUTE)
_SHORTEST_RECHECK, _LONGEST_RECHECK = 2 * SECOND, 5 * MINUTE


def make(
    records: Records, namespace: str, purpose: Purpose, subject: int, request: bytes, **more: Any
) -> Delivery:
    key, now = records.new_key(), records.now
    id = ids.make_run_id(key, now, records.chance)
    return Delivery(key, id, namespace, purpose, subject, request, now, now, **more)


def scheduled(records: Records, delivery: Delivery) -> Delivery:
    return waiting(records, replace(delivery, stage=Stage.SCHEDULED, due_at=records.now))


def waiting(records: Records, delivery: Delivery) -> Delivery:
    """For one that is due. It looks at its endpoint now and then, which an operator may change."""
    now = max(records.now, delivery.due_at)
    pause = min(max((now - delivery.due_at) // 4, _SHORTEST_RECHECK), _LONGEST_RECHECK)
    check_at = now + pause if delivery.endpoint else 0
    return replace(endpoints.aimed(records, delivery), updated_at=now, check_at=check_at)


def picked_up(delivery: Delivery, now: Instant) -> Delivery:
    check_at = delivery.check_at if delivery.purpose is Purpose.RELAY else now + ATTEMPT_TIME
    pickups = delivery.pickups + 1
    return replace(
        delivery, stage=Stage.RUNNING, pickups=pickups, check_at=check_at, updated_at=now
    )


def attempted(delivery: Delivery, failure: Failure | None, now: Instant) -> Delivery:
    """An attempt has ended. With no failure, it has succeeded."""
    ended = replace(delivery, attempts=delivery.attempts + 1, ended_at=now, updated_at=now)
    if failure is None:
        return over(replace(ended, last_failure=b""), Stage.SUCCEEDED)
    if delivery.purpose is Purpose.CALLBACK:
        failure = errors.as_application_failure(failure)
    if delivery.purpose is Purpose.RELAY:
        ended = replace(ended, last_failure=failures.condensed(failure).SerializeToString())
    else:
        ended = replace(ended, last_failure=failures.shortened(failure).SerializeToString())
        if errors.is_retryable(failure):
            due_at = now + _RETRY.delay_after(ended.attempts)
            return replace(ended, stage=Stage.SCHEDULED, due_at=due_at, check_at=0)
    return over(ended, Stage.FAILED)


def over(delivery: Delivery, stage: Stage) -> Delivery:
    check_at = delivery.check_at if delivery.purpose is Purpose.RELAY else 0
    return replace(delivery, stage=stage, check_at=check_at, outcome=None)


def on_standby(delivery: Delivery) -> Delivery:
    return replace(delivery, stage=Stage.STANDBY, check_at=0)


def why_waiting(delivery: Delivery, load: Callable[[Any, Any], Any], now: Instant) -> str:
    """Empty unless it has waited a while, and nobody seems to be there to take it."""
    if (place := delivery.place()) is None or now - delivery.due_at < ATTEMPT_TIME:
        return ""
    namespace, name, type = place[0]
    if type == OUTBOUND_QUEUE:
        return f"no server has taken it; one needs `perdure serve --outbound-host {name}`"
    if (queue := load(Queue, place[0])) is not None and queue.recent_pollers(now):
        return ""
    return f"no worker with Nexus services is polling the queue {name!r} of {namespace!r}"
