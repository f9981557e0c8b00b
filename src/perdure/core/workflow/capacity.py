"""How much one run may hold.

Half way to a limit, a run warns. With a full history it is held: it keeps all that it has, and
gets no task until an operator raises its limits. With its fill of signals or updates it goes on,
but takes no more. Runs on Temporal's SDKs have Temporal's limits, and are terminated as there.
"""

from typing import NamedTuple

from temporalio.api.failure.v1 import Failure

from perdure.core.errors import InvalidArgument, WrongState
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Alert, Workflow

MOST_EVENTS = 51_200
MOST_MAPPED = 1_000_000  # steps in maps, each of which is allowed the events that a child can take
_EVENTS_OF_A_STEP = 10
MOST_BYTES = 2 * 1024**3  # a replay holds them all in memory
MOST_SIGNALS = 10_000
MOST_UPDATES = 2000
TEMPORALS_MOST_BYTES = 50 * 1024 * 1024
_WAY_ON = "resume it to raise its limits"


class _Use(NamedTuple):
    what: str
    used: int
    most: int


def _uses(state: Workflow) -> tuple[_Use, _Use, _Use, _Use]:
    times = state.extensions + 1
    size, most_bytes = state.stored_bytes(), MOST_BYTES * times
    most_events = (MOST_EVENTS + min(state.mapped, MOST_MAPPED) * _EVENTS_OF_A_STEP) * times
    if state.is_foreign:
        size, most_bytes = state.history_bytes, TEMPORALS_MOST_BYTES * times
    return (
        _Use("events", state.next_event_id - 1, most_events),
        _Use("bytes", size, most_bytes),
        _Use("signals", state.signals_received, MOST_SIGNALS * times),
        _Use("updates", state.updates_completed + len(state.updates), MOST_UPDATES * times),
    )


def is_small(state: Workflow) -> bool:
    """A quick way to tell that most runs are far from any limit."""
    count = state.next_event_id * 2
    return (
        count < MOST_UPDATES
        and count < MOST_EVENTS
        and (state.history_bytes + state.large_bytes) * 2 < TEMPORALS_MOST_BYTES
    )


def fatal_excess(state: Workflow) -> str:
    """Why a run on one of Temporal's SDKs must be terminated, if it must."""
    events, size, _, _ = _uses(state)
    if state.is_foreign and events.used >= events.most:
        return "Workflow history count exceeds limit."
    if state.is_foreign and (size.used > size.most or state.large_bytes > MOST_BYTES):
        return "Workflow history size exceeds limit."
    return ""


def warning(state: Workflow) -> str:
    events, *others = _uses(state)
    if 0 < state.mapped <= MOST_MAPPED // 2:  # their events are not what is running out
        allowed = state.mapped * _EVENTS_OF_A_STEP
        events = events._replace(used=events.used - allowed, most=events.most - allowed)
    use = max(events, *others, key=lambda use: use.used / use.most)
    if state.closed_at or use.used * 2 < use.most:
        return ""
    return (
        f"it has {use.used:,} of the {use.most:,} {use.what} that a run may have; "
        "continue it as new, or split its work among children"
    )


def reached(state: Workflow) -> str:
    """The limit that an open run is at, and what to do about it."""
    if state.closed_at or not state.is_near_limit:
        return ""
    events, size, *messages = _uses(state)
    for use in (events, size):
        if use.used >= use.most:
            return f"it is held at its limit of {use.most:,} {use.what} of history; {_WAY_ON}"
    for use in messages:
        if use.used >= use.most:
            return f"it is at its limit of {use.most:,} {use.what}, and takes no more; {_WAY_ON}"
    return ""


def review(run: Run) -> None:
    state = run.state
    if not state.is_near_limit and (text := warning(state)):
        state.is_near_limit = True
        _alert(run, text, is_error=False)
    if not state.is_held and any(use.used >= use.most for use in _uses(state)[:2]):
        state.is_held = True
        _alert(run, reached(state), is_error=True)
    if state.is_held:  # so that it is listed among the runs in trouble
        state.task_failure = Failure(message=reached(state)).SerializeToString()


def _alert(run: Run, text: str, is_error: bool) -> None:
    state = run.state
    key = Alert.key_for(0, f"{state.key}.{state.version}.{is_error}")
    run.records.put(Alert(key, run.now, is_error, f"{state.type} (id {state.id}): {text}"))


def check_room_for_signal(state: Workflow) -> None:
    if state.is_held or state.signals_received >= MOST_SIGNALS * (state.extensions + 1):
        raise InvalidArgument(
            f"exceeded workflow execution limit for signal events: {reached(state)}"
        )


def check_room_for_update(state: Workflow) -> None:
    updates = _uses(state)[3]
    if state.is_held or updates.used >= updates.most:
        raise WrongState(f"{state.id} can take no update: {reached(state)}")


def extend(run: Run) -> None:
    """Raise each of its limits by as much as a new run has."""
    state = run.state
    state.extensions += 1
    if state.is_held:
        state.task_failure = b""
    state.is_held = state.is_near_limit = False
    if state.owes_task:
        run.schedule_task()
