"""What a worker's code declares to the engine: failure handlers, and schedules."""

from typing import Any, NamedTuple

from temporalio.api.workflowservice.v1 import CreateScheduleRequest

from perdure.core.errors import InvalidArgument
from perdure.protocol.messages import Kind
from perdure.sdk.client import schedule_handle, starting
from perdure.sdk.client.connection import Connection
from perdure.sdk.definitions.functions import Function
from perdure.sdk.definitions.options import DEFAULT_QUEUE
from perdure.sdk.definitions.schedule import Schedule
from perdure.sdk.worker.catalogue import Catalogue


class Declarations(NamedTuple):
    handlers: list[tuple[Kind, str, str, bytes]]
    schedules: list[CreateScheduleRequest]


def read(connection: Connection, catalogue: Catalogue) -> Declarations:
    found, by_id = Declarations([], []), dict[str, str]()
    kinds: tuple[dict[str, dict[str, Any]], ...] = catalogue
    for function in (
        one for queues in kinds for queue in queues.values() for one in queue.values()
    ):
        if handler := function.given.get("on_failure"):
            about = function.kind, function.scheduling.queue, function.name
            found.handlers.append((*about, handler._as_handler()))
        if function.given.get("schedule"):
            found.schedules.append(request := _schedule(connection, function))
            if (id := request.schedule_id) in by_id:
                raise InvalidArgument(
                    f"{by_id[id]} and {function.name} both declare the schedule {id!r}"
                )
            by_id[id] = function.name
    return found


def _schedule(connection: Connection, function: Function[..., Any]) -> CreateScheduleRequest:
    when, queue = function.given["schedule"], function.scheduling.queue
    if isinstance(when, str):
        when = Schedule(
            function.name if queue == DEFAULT_QUEUE else f"{queue}/{function.name}", cron=when
        )
    try:
        start, _ = starting.request_for(connection, function, (), {})
    except TypeError as error:
        error.add_note("A declared schedule passes no arguments; give the parameters defaults.")
        raise
    return schedule_handle.definition(when, function, start)
