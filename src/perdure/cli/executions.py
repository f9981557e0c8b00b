"""The commands that activities and workflows have in common."""

import sys
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Literal

from cyclopts import App

import perdure
from perdure.cli.support import actions, inputs, output, session, showing, tailing
from perdure.cli.support.actions import Targets
from perdure.cli.support.options import (
    EVERYTHING,
    NO_LABELS,
    NO_OPTIONS,
    USUAL,
    CallOptions,
    Common,
    Id,
    Ids,
    InputFiles,
    Kind,
    Labels,
    Reason,
    RunId,
    Selection,
    Values,
    Yes,
)
from perdure.core.stream.state import LOGS
from perdure.protocol.insight import GetHealth
from perdure.protocol.streams import ReadStreams
from perdure.sdk import Description, Function, InvalidArgument, Status, SyncHandle
from perdure.sdk.client.views import Summary

_TIMED_OUT = 124  # as timeout(1) exits


def add_reading(app: App, kind: Kind) -> None:
    @app.command(name="list")
    def list_(*, chosen: Selection = EVERYTHING, limit: int = 50, common: Common = USUAL) -> None:
        """List them, the open ones first, with the reason why any is held up.

        Parameters
        ----------
        limit
            The most to list. 0 is all.
        """
        if limit < 0:
            raise InvalidArgument("--limit cannot be negative")
        filter = inputs.filter_text(kind, chosen)
        with session.connect(common, "read") as client:
            entries = islice(session.entries(client, kind, filter), limit + 1 if limit else None)
            found = [
                vars(Summary.of(entry))
                | ({"workflow": entry.workflow.id} if entry.workflow else {})
                for entry in entries
            ]
        columns = ["id", "type", "queue", "status", "scheduled_at", "closed_at", "reason"]
        if found and "workflow" in found[0]:
            columns.insert(0, "workflow")
        none = f"No {kind} matches." if filter else f"There is no {kind} to list."
        output.rows(found[: limit or None], columns, common.json, none)
        if len(found) > limit > 0:
            output.note(f"There are more than these {limit}; --limit 0 lists all.")

    @app.command
    def count(*, chosen: Selection = EVERYTHING, common: Common = USUAL) -> None:
        """Print how many there are."""
        with session.connect(common, "read") as client:
            print(client.count(inputs.filter_text(kind, chosen), kind=kind))

    @app.command
    def errors(*, common: Common = USUAL) -> None:
        """List the largest error groups. Other commands take one with --error."""
        with session.connect(common, "read") as client:
            problems = session.call(client, GetHealth(common.namespace)).problems
        groups = [
            {
                "count": problem.count,
                "state": problem.kind,
                "type": problem.subject,
                "in_workflow": bool(problem.examples[0].workflow_id),
                "error": problem.error_group,
                "example": problem.text,
                "filter": problem.filter,
            }
            for problem in problems
            if problem.filter and problem.examples[0].kind == kind
        ]
        columns = ["count", "state", "type", "error"]
        if any(group["in_workflow"] for group in groups):
            columns.insert(3, "in_workflow")
        output.rows(groups, columns, common.json, f"No {kind} is in an error group.")

    @app.command
    def result(
        id: Id, /, *, run_id: RunId = None, timeout: str | None = None, common: Common = USUAL
    ) -> None:
        """Wait for one to end and print its result as JSON. If it has none, exit with 1.

        Parameters
        ----------
        timeout
            Give up after this long, such as 90s, and exit with 124.
        """
        with session.connect(common, "wait") as client:
            _print_result(client.handle(id, run_id=run_id, kind=kind), timeout)

    @app.command
    def watch(id: Id, /, *, run_id: RunId = None, common: Common = USUAL) -> None:
        """Print a line at each change, until it ends. Unless it completes, exit with 1."""
        status, said = Status.RUNNING, ""
        with session.connect(common, "wait") as client:
            for now in client.handle(id, run_id=run_id, kind=kind).watch():
                status = now.status
                if common.json:
                    output.print_json(showing.as_json(now), indent=None)
                elif (line := _progress(now, showing.reason(client, now))) != said:
                    time = f"{datetime.now(UTC).astimezone():%H:%M:%S}"
                    print(time, output.clean(said := line), flush=True)
        if status is not Status.COMPLETED:
            sys.exit(1)

    @app.command
    def tail(
        id: Id,
        /,
        *,
        stream: str | None = None,
        after: int = 0,
        logs: bool = False,
        no_follow: bool = False,
        run_id: RunId = None,
        common: Common = USUAL,
    ) -> None:
        """Print its streams and its kept logs as they are written, until it ends.

        Parameters
        ----------
        stream
            Only the stream of this name.
        after
            With --stream, only the chunks that follow this offset.
        logs
            Only the logs.
        no_follow
            Print what is there, and do not wait for more.
        """
        if (logs and stream is not None) or (after and stream is None):
            raise InvalidArgument("--after goes with --stream, and --logs with neither")
        name = LOGS if logs else stream
        wanted = {} if name is None else {name: after}
        request = ReadStreams(
            common.namespace, kind, id, run_id or "", wanted, name is None, waits=not no_follow
        )
        tailing.follow(common, request)


def add_starting(app: App, kind: Kind) -> None:
    @app.command
    def start(
        name: str,
        /,
        *values: Values,
        input: InputFiles = (),
        id: str | None = None,
        queue: str = "default",
        delay: str | None = None,
        if_exists: Literal["fail", "attach", "reuse", "reuse_unless_failed"] = "fail",
        wait: bool = False,
        options: CallOptions = NO_OPTIONS,
        labels: Labels = NO_LABELS,
        common: Common = USUAL,
    ) -> None:
        """Start one and print its id. Its decorator's options do not apply: give them here.

        Parameters
        ----------
        name
            The function's name.
        id
            A new one by default.
        queue
            The queue that its worker serves.
        delay
            Start it only after this long, such as 10m.
        if_exists
            What to do if the id is in use.
        wait
            Wait for the result, and print that.
        """
        given = inputs.call_options(kind, options) | inputs.labels(kind, labels)
        given |= {"id": id, "queue": queue, "delay": inputs.duration(delay), "if_exists": if_exists}
        args = inputs.arguments(values, input)
        call = function(kind, name, given)
        with session.connect(common, "create") as client:
            handle = client.start(call, *args)
            if wait:
                output.note(f"Started {handle.id}.")
                _print_result(handle, None)
            elif common.json:
                output.print_json({"id": handle.id, "run_id": handle.run_id})
            else:
                print(output.clean(handle.id))

    @app.command(name="run-again")
    def run_again(
        *ids: Ids, yes: Yes = False, chosen: Selection = EVERYTHING, common: Common = USUAL
    ) -> None:
        """Start closed ones anew under their ids, with their stored input, options and limits.

        A filter that names no status takes those that failed or timed out.
        """
        actions.run_again(actions.Targets(common, kind, ids, chosen, yes))


def add_stopping(app: App, kind: Kind) -> None:
    def add(verb: Literal["cancel", "terminate", "delete"], help: str) -> None:
        @app.command(name=verb, help=help)
        def stop(
            *ids: Ids,
            run_id: RunId = None,
            reason: Reason = "",
            yes: Yes = False,
            chosen: Selection = EVERYTHING,
            common: Common = USUAL,
        ) -> None:

            Targets(common, kind, ids, chosen, yes, run_id).stop(verb, reason)

    add("cancel", "Ask them to stop. They can clean up, and may yet succeed.")
    add("terminate", "Close them now, with no cleaning up.")
    add("delete", "Remove every trace of them, terminating those that are open.")


def function(kind: Kind, name: str, options: dict[str, Any]) -> Function[..., Any]:
    remote = perdure.remote(name, kind="workflow") if kind == "workflow" else perdure.remote(name)
    return remote.options(**options)


def _print_result(handle: SyncHandle[Any], timeout: str | None) -> None:
    try:
        with output.spinner(f"Waiting for {handle.id}"):
            value = handle.result(inputs.duration(timeout))
    except TimeoutError as error:
        output.note(f"perdure: {error}")
        sys.exit(_TIMED_OUT)
    output.print_json(value)


def _progress(now: Description, reason: str | None) -> str:
    parts = [now.state or now.status.value.lower()]
    if now.kind == "activity" or now.attempt > 1:
        parts.append(f"attempt {now.attempt}")
    if now.activities:
        parts.append("in " + ", ".join(dict.fromkeys(step.type for step in now.activities)))
    if now.heartbeat_details is not None:
        parts.append(f"at {output.to_json(now.heartbeat_details, indent=None)[:200]}")
    trouble = reason or (now.status is not Status.COMPLETED and now.last_error)
    return ", ".join(parts) + (f": {trouble}" if trouble else "")
