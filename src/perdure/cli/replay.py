"""`perdure replay`."""

import asyncio
import sys
import traceback
from collections import Counter
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

from cyclopts import Parameter

from perdure.cli.support import inputs, output, session, sources
from perdure.cli.support.options import EVERYTHING, USUAL, Common, Selection
from perdure.cli.support.sources import load_source
from perdure.sdk import InvalidArgument, NonDeterministic, NotFound, Summary, SyncClient
from perdure.sdk.client.history import History
from perdure.sdk.event_loop import sites
from perdure.sdk.worker import catalogue
from perdure.sdk.worker.catalogue import AnyWorkflow
from perdure.sdk.worker.workflows.replay import played
from perdure.sdk.workflow import outbox
from perdure.sdk.workflow.events import COMMAND_EVENTS
from perdure.sdk.workflow.run import Run

Queues = dict[str, dict[str, AnyWorkflow]]


def replay(
    *modules: Annotated[str, Parameter(required=True, env_var="PERDURE_MODULES")],
    chosen: Selection = EVERYTHING,
    common: Common = USUAL,
) -> None:
    """Replay open workflows against new code, and name each one that would break.

    No activity runs, and no run is changed. The exit status is 1 if any would break.

    Parameters
    ----------
    modules
        The new code, as `perdure worker` takes it.
    """
    filter = inputs.filter_text("workflow", chosen)
    if "ExecutionStatus" not in filter and "CloseTime" not in filter:
        filter = f"({filter}) AND CloseTime IS NULL" if filter else "CloseTime IS NULL"
    with redirect_stdout(sys.stderr):  # the user's code may print
        session.use_codec(common.codec)
        queues = asyncio.run(_workflows([load_source(name) for name in modules]))
        with session.connect(common, "read") as client:
            report = _replay_all(client, queues, filter)
    _show(report, common.json)
    if report.broken:
        sys.exit(1)


@dataclass
class Break:
    id: str
    run_id: str
    type: str
    error: str
    event: int | None = None
    step: str | None = None
    file: str | None = None
    line: int | None = None


@dataclass
class Report:
    replayed: int = 0
    broken: list[Break] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # by queue


async def _workflows(loaded: list[Any]) -> Queues:
    async with sources.opened(loaded) as functions:
        if queues := catalogue.read(functions).workflows:
            return queues
    raise InvalidArgument("these modules hold no @perdure.workflow, so there is nothing to replay")


def _replay_all(client: SyncClient, queues: Queues, filter: str) -> Report:
    report = Report()
    with output.spinner("Finding them"):
        runs = list(client.list(filter, kind="workflow"))
    with output.progress("Replay", len(runs)) as reach:
        for number, run in enumerate(runs, 1):
            with suppress(NotFound):  # deleted meanwhile
                _replay(client, queues, run, report)
            reach(number)
    return report


def _replay(client: SyncClient, queues: Queues, summary: Summary, report: Report) -> None:
    who = summary.id, summary.run_id, summary.type
    workflow = catalogue.find_workflow(queues, summary.queue, summary.type)
    if workflow is None and summary.queue not in queues:
        report.skipped[summary.queue] += 1
        return
    if workflow is None:
        error = f"the code serves the queue {summary.queue!r}, but has no workflow of this name"
        report.broken.append(Break(*who, error))
    else:
        history = client.handle(summary.id, run_id=summary.run_id, kind="workflow").history()
        address = client.namespace, summary.id, summary.run_id
        with played(workflow, address, history) as (run, bug):
            if bug is not None:
                report.broken.append(_locate(Break(*who, _told(bug)), bug, run, history))
    report.replayed += 1


def _told(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _locate(found: Break, error: Exception, run: Run, history: History) -> Break:
    event, site = (error.event, error.site) if isinstance(error, NonDeterministic) else (None, None)
    if event is None:  # the step that the run had reached
        earlier = reversed(history.events[: run.task_id])
        event = next((one for one in earlier if one.event_type in COMMAND_EVENTS), None)
    if event is not None:
        found.event, found.step = event.event_id, outbox.label(event)
    found.file, found.line = site or _raised_at(error, run) or _waits_at(run)
    return found


def _raised_at(error: BaseException, run: Run) -> sites.Site:
    if isinstance(error, BaseExceptionGroup):
        return _raised_at(error.exceptions[0], run)
    frames = reversed(traceback.extract_tb(error.__traceback__))
    return _first_own([(frame.filename, frame.lineno or 0) for frame in frames], run)


def _waits_at(run: Run) -> tuple[str, int]:
    """If it waits nowhere, it has returned too soon, and this is where it is defined."""
    lines = [line for task in run.loop.tasks for line in reversed(sites.waits_of(task))]
    return _first_own([(f.f_code.co_filename, line) for f, line in lines], run) or _home(run)


def _first_own(lines: list[tuple[str, int]], run: Run) -> sites.Site:
    home, elsewhere = _home(run)[0], (*sites.LIBRARIES, __file__)
    own = (line for line in lines if line[0] == home or not line[0].startswith(elsewhere))
    return next(own, None)


def _home(run: Run) -> tuple[str, int]:
    function: Any = run.workflow.function
    return function.__code__.co_filename, function.__code__.co_firstlineno


def _show(report: Report, as_json: bool) -> None:
    if as_json:
        output.print_json(report)
        return
    for found in report.broken:
        print(output.clean(f"{found.id} ({found.type}, run {found.run_id})"))
        if found.step:
            output.paragraph(f"Step: event {found.event}, which {found.step}")
        if found.file:
            output.paragraph(f"Line: {found.file}:{found.line}")
        output.paragraph(found.error)
    for queue, count in report.skipped.items():
        output.note(f"Skipped {count:,} on the queue {queue!r}, which this code does not serve.")
    output.note(f"Replayed {report.replayed:,}; {len(report.broken):,} would break.")
