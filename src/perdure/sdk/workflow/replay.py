"""Replays a stored history offline, to learn whether today's code still fits it."""

from collections import deque
from collections.abc import Iterable

from perdure.core.errors import InvalidArgument
from perdure.core.namespace import DEFAULT_NAMESPACE
from perdure.sdk.worker import catalogue
from perdure.sdk.workflow import playback, watchdog
from perdure.sdk.workflow.history import History
from perdure.sdk.workflow.run import Run


def replay(history: History, functions: Iterable[object]) -> None:
    """Raises `NonDeterministic`, or the workflow's own bug. No activity runs.

    `functions` is as for a Worker.
    """
    events = history.events
    if not (events and events[0].HasField("workflow_execution_started_event_attributes")):
        raise InvalidArgument("a history begins with WorkflowExecutionStarted, and this does not")
    started = events[0].workflow_execution_started_event_attributes
    name = started.workflow_type.name
    queues = catalogue.read(functions).workflows
    workflow = catalogue.find_workflow(queues, started.task_queue.name, name)
    if workflow is None:
        raise InvalidArgument(f"the history is of the workflow {name!r}, which was not given")
    run = Run(workflow, DEFAULT_NAMESPACE, started.workflow_id, started.original_execution_run_id)
    try:
        play(run, history)
    finally:
        run.discard()


def play(run: Run, history: History) -> None:
    watchdog.start()
    deque(playback.catch_up(run, history.events), 0)
    playback.check_all_matched(run)
