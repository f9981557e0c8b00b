"""Replays a stored history offline, to learn whether today's code still fits it."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from perdure.core.errors import InvalidArgument
from perdure.core.namespace import DEFAULT_NAMESPACE
from perdure.core.workflow import compact
from perdure.sdk.client.history import History
from perdure.sdk.errors import NonDeterministic
from perdure.sdk.event_loop.rules import BATCHED_ELSEWHERE
from perdure.sdk.worker import catalogue
from perdure.sdk.worker.catalogue import AnyWorkflow
from perdure.sdk.workflow import playback, watchdog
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
    address = DEFAULT_NAMESPACE, started.workflow_id, started.original_execution_run_id
    with played(workflow, address, history) as (_, error):
        if error is not None:
            raise error


@contextmanager
def played(
    workflow: AnyWorkflow, address: tuple[str, str, str], history: History
) -> Iterator[tuple[Run, Exception | None]]:
    """The run as far as it got, and what stopped it."""
    with ExitStack() as stack:
        watchdog.start()
        stack.callback(watchdog.stop)
        stack.callback((run := Run(workflow, *address)).discard)
        error = _play(run, history)
        if isinstance(error, NonDeterministic) and run.may_be_of_another_python():
            stack.callback((other := Run(workflow, *address, old_rules=BATCHED_ELSEWHERE)).discard)
            if _play(other, history) is None:
                run, error = other, None
        yield run, error


def _play(run: Run, history: History) -> Exception | None:
    run.is_on_trial = True
    try:
        deque(playback.catch_up(run, list(map(compact.from_proto, history.events))), 0)
        playback.check_all_matched(run)
    except Exception as error:
        return error
    return None
