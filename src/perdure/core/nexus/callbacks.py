"""Completion callbacks, which tell of the end of an execution or an update.

They belong to an execution's first run, so they need no carrying over when it continues as new,
retries or is reset.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from msgspec.structs import replace
from temporalio.api.common.v1 import Callback, Link, Payload, Payloads
from temporalio.api.failure.v1 import Failure

from perdure.core import limits, links
from perdure.core.errors import InvalidArgument, Unimplemented, WrongState
from perdure.core.nexus import addresses, deliveries
from perdure.core.nexus.state import Delivery, Outcome, Purpose, Release, Stage, Status
from perdure.core.records import Records

MOST = 2000  # of one execution
_URL_BYTES = 1000
_BYTES_AT_ONCE = 4 * 1024 * 1024


def checked(given: Sequence[Callback]) -> list[Callback]:
    if len(given) > MOST:
        raise InvalidArgument(f"an execution can have at most {MOST:,} callbacks")
    found = []
    for callback in given:
        if not callback.HasField("nexus"):
            raise Unimplemented("Perdure implements only Nexus callbacks, which go to a URL")
        limits.check_size("a callback's url", len(callback.nexus.url.encode()), _URL_BYTES)
        if callback.nexus.url != addresses.INTERNAL:
            addresses.host_and_port(callback.nexus.url)
        links.check(callback.links)
        target: Any = {"url": callback.nexus.url}
        target["header"] = addresses.checked_headers(callback.nexus.header)
        found.append(Callback(nexus=target, links=callback.links))
    return found


def check_allowed(given: Iterable[Callback], allowed: Collection[tuple[str, int | None]]) -> None:
    for callback in given:
        if callback.nexus.url != addresses.INTERNAL:
            addresses.check_allowed(callback.nexus.url, allowed)


def attach(
    records: Records,
    namespace: str,
    first_run: int,
    count: int,
    given: Sequence[Callback],
    request_id: str,
    link: Link | None = None,
    update_id: str = "",
) -> int:
    """`count` is how many the execution has had. Gives that anew."""
    if not given:
        return count
    if count + len(given) > MOST:
        raise WrongState(f"an execution can have at most {MOST:,} callbacks")
    had = {
        (one.request_id, one.update_id)
        for one in (records.callbacks_of(first_run) if count else ())
        if one.stage is Stage.STANDBY
    }
    if request_id and (request_id, update_id) in had:
        return count
    for callback in given:
        url, request = callback.nexus.url, callback.SerializeToString()
        more: dict[str, Any] = {"request_id": request_id, "update_id": update_id, "url": url}
        more["queue"] = None if url == addresses.INTERNAL else addresses.queue_of(url)
        more["link"] = link.SerializeToString() if link else b""
        records.put(
            deliveries.make(records, namespace, Purpose.CALLBACK, first_run, request, **more)
        )
    return count + len(given)


def waiting(records: Records, first_run: int, update_id: str | None = None) -> list[Delivery]:
    """Those on standby: all, or those of an update, or with "" those of the execution itself."""
    found = (one for one in records.callbacks_of(first_run) if one.stage is Stage.STANDBY)
    return [one for one in found if update_id in (None, one.update_id)]


def attach_again(records: Records, first_run: int, run: int) -> None:
    """A closed run has been reset, so those who heard of its end are to hear of the next too."""
    for old in records.callbacks_of(first_run):
        if old.run == run and not old.update_id:
            new = deliveries.make(records, old.namespace, old.purpose, first_run, old.request)
            records.put(replace(new, queue=old.queue, url=old.url, request_id=old.request_id))


def success(result: Payloads) -> Outcome:
    """Nexus has room for one value."""
    first = (
        result.payloads[0] if result.payloads else Payload(metadata={"encoding": b"binary/null"})
    )
    return Outcome(Status.COMPLETED, first.SerializeToString())


def failure(cause: Failure) -> Outcome:
    status = Status.CANCELED if cause.HasField("canceled_failure_info") else Status.FAILED
    return Outcome(status, cause.SerializeToString())


def release(
    records: Records, callbacks: list[Delivery], run: Any, link: Link, outcome: Outcome
) -> None:
    """`run` has ended so, or one of its updates has."""
    if not callbacks:
        return
    for one in callbacks:
        records.put(replace(one, stage=Stage.RELEASED, run=run.key))
    outcome = replace(
        outcome, started_at=run.created_at, closed_at=records.now, links=links.encode([link])
    )
    keys = tuple(one.key for one in callbacks)
    send_some(records, Release(Release.key_for(0, keys[0]), records.now, outcome, keys))


def send_some(records: Records, release: Release) -> None:
    """Each gets a copy of the outcome, so that it needs nothing of a run that may be deleted."""
    outcome = release.outcome
    count = max(_BYTES_AT_ONCE // (len(outcome.value) + 1), 1)
    for key in release.callbacks[:count]:
        if one := records.get(Delivery, key):
            own = replace(outcome, links=(one.link,)) if one.link else outcome
            records.put(deliveries.scheduled(records, replace(one, outcome=own)))
    if left := release.callbacks[count:]:
        records.put(replace(release, callbacks=left, due_at=records.now + 1))
    elif records.get(Release, release.key) is not None:
        records.remove(release)
