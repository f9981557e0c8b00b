"""Links between executions, and the URLs in which Nexus carries them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from temporalio.api.common.v1 import Link
from temporalio.api.enums.v1 import EventType
from temporalio.api.nexus import v1 as nexus

from perdure.core import limits
from perdure.core.errors import InvalidArgument, WrongState

_MOST_IN_ALL = 2000  # on one execution

# For each kind of link: its word in a path, its id's field, and the path's last word.
_FORMS = {
    "workflow_event": ("workflows", "workflow_id", "history"),
    "activity": ("activities", "activity_id", "details"),
    "nexus_operation": ("nexus-operations", "operation_id", "details"),
}
_PATH = re.compile(r"/namespaces/([^/]+)/([a-z-]+)/([^/]+)/([^/]+)/[a-z]+")
_EVENT_NAMES = {
    number: name.removeprefix("EVENT_TYPE_").title().replace("_", "")
    for name, number in EventType.items()
}
_EVENT_TYPES = {name: number for number, name in _EVENT_NAMES.items()} | dict(EventType.items())


def check(links: Sequence[Link]) -> None:
    if len(links) > limits.LINKS:
        raise InvalidArgument(f"a request can have at most {limits.LINKS} links")
    for link in links:
        limits.check_size("link", link.ByteSize(), limits.LINK_BYTES)
        if (kind := link.WhichOneof("variant")) is None:
            raise InvalidArgument("a link must lead somewhere")
        needed = ("namespace", _FORMS[kind][1], "run_id") if kind in _FORMS else ()
        for field in ("job_id",) if kind == "batch_job" else needed:
            limits.check_name(f"a link's {field}", getattr(getattr(link, kind), field))
        if (event := link.workflow_event.event_ref).event_id and not event.event_type:
            raise InvalidArgument("a link to an event needs the event's type")


def encode(links: Iterable[Link]) -> tuple[bytes, ...]:
    return tuple(link.SerializeToString() for link in links)


def decode(links: Iterable[bytes]) -> list[Link]:
    return [Link.FromString(link) for link in links]


def joined(old: tuple[bytes, ...], more: tuple[bytes, ...]) -> tuple[bytes, ...]:
    if len(links := old + more) > _MOST_IN_ALL:
        raise WrongState(f"an execution can have at most {_MOST_IN_ALL:,} links")
    return links


def to_execution(kind: str, run: Any, **more: Any) -> Link:
    fields = {"namespace": run.namespace, _FORMS[kind][1]: run.id, "run_id": run.run_id}
    return Link(**{kind: fields | more})  # type: ignore[arg-type]


def to_event(workflow: Any, type: int, event_id: int) -> Link:
    reference = {"event_id": event_id, "event_type": type}
    return to_execution("workflow_event", workflow, event_ref=reference)


def to_start(workflow: Any) -> Link:
    return to_event(workflow, EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED, 1)


def to_request(workflow: Any, type: int, request_id: str) -> Link:
    """For an event that may still be buffered, and so have no id."""
    reference = {"request_id": request_id, "event_type": type}
    return to_execution("workflow_event", workflow, request_id_ref=reference)


def to_nexus(link: Link) -> nexus.Link:
    kind = link.WhichOneof("variant") or ""
    target, (word, id_field, last) = getattr(link, kind), _FORMS[kind]
    names = target.namespace, word, getattr(target, id_field), target.run_id, last
    url = "temporal:///namespaces/" + "/".join(quote(name, safe="") for name in names)
    query: dict[str, Any] = {}
    if link.workflow_event.HasField("event_ref"):
        event = target.event_ref
        query = {"eventID": event.event_id, "eventType": _EVENT_NAMES[event.event_type]}
        query["referenceType"] = "EventReference"
    elif link.workflow_event.HasField("request_id_ref"):
        request = target.request_id_ref
        query = {"eventType": _EVENT_NAMES[request.event_type], "requestID": request.request_id}
        query["referenceType"] = "RequestIdReference"
    return nexus.Link(
        url=url + "?" * bool(query) + urlencode(query), type=target.DESCRIPTOR.full_name
    )


def from_nexus(links: Sequence[nexus.Link]) -> tuple[bytes, ...]:
    """A handler may send links of any kind. A history has room only for Temporal's."""
    found = []
    for link in links[: limits.LINKS]:
        with suppress(ValueError, KeyError, StopIteration):
            check([read := _from_url(link.url)])
            found.append(read)
    return encode(found)


def _from_url(url: str) -> Link:
    parts = urlsplit(url)
    if parts.scheme != "temporal" or (path := _PATH.fullmatch(parts.path)) is None:
        raise ValueError(url)
    namespace, word, id, run_id = map(unquote, path.groups())
    kind = next(kind for kind, form in _FORMS.items() if form[0] == word)
    fields: dict[str, Any] = {"namespace": namespace, _FORMS[kind][1]: id, "run_id": run_id}
    if query := dict(parse_qsl(parts.query)):
        reference: dict[str, Any] = {"event_type": _EVENT_TYPES[query["eventType"]]}
        if "requestID" in query:
            fields["request_id_ref"] = reference | {"request_id": query["requestID"]}
        else:
            fields["event_ref"] = reference | {"event_id": int(query.get("eventID", 0))}
    return Link(**{kind: fields})  # type: ignore[arg-type]
