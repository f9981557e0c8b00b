"""Which times have come, which of them start, and when to look again."""

from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from perdure.core.schedule.state import Due, Overlap, Schedule, Started
from perdure.core.schedule.times import times_of
from perdure.core.time import MILLISECOND, MINUTE, SECOND, Instant
from perdure.core.workflow.state import Status

MOST_WAITING = 1000
BREATH = 50 * MILLISECOND  # between the steps of long work
_SEARCH_EFFORT = 500
_STARTS_AT_A_TIME = 50
_RECENT = 10
_MOST_WATCHED = 100
_REPLACING = (Overlap.CANCEL_OTHER, Overlap.TERMINATE_OTHER)

_LATEST_KEPT = {Overlap.SKIP: 1, Overlap.BUFFER_ONE: 2, **dict.fromkeys(_REPLACING, 1)}


class Gathered(NamedTuple):
    schedule: Schedule
    next_at: Instant  # when there is more to gather, or 0
    effort: int


def gather(schedule: Schedule, now: Instant) -> Gathered:
    """Queue the times that have come. With the queue full, they wait in the spec.

    Where times do not queue up, only the latest of those that come together is worth starting.
    """
    if not schedule.is_active():
        return Gathered(replace(schedule, after=max(schedule.after, now)), 0, 0)
    times, waiting = times_of(schedule.spec), list(schedule.waiting)
    after, missed, next_at, effort = schedule.after, schedule.missed, 0, 0
    kept, earlier, skipped = _LATEST_KEPT.get(schedule.overlap), len(waiting), schedule.skipped
    for nominal, matches in times.walk(after):
        at = times.delayed(nominal, schedule.key[2]) if matches else nominal
        effort += times.cost
        if at > now or len(waiting) >= MOST_WAITING:
            next_at = at
            break
        is_missed = now - at > schedule.catch_up
        if matches and is_missed:
            missed += 1
        elif matches:
            waiting.append(Due(nominal, at))
            if kept and len(waiting) - earlier > kept:
                del waiting[earlier]
                skipped += 1
        after = nominal
        if effort >= _SEARCH_EFFORT:
            # Counting all that a long outage has missed would hold up the times that are due.
            after, next_at = max(after, now - schedule.catch_up - 1), now
            if kept and (latest := times.latest(after, now)):
                after, skipped = latest - 1, skipped + len(waiting) - earlier
                del waiting[earlier:]
            break
    schedule = replace(
        schedule, after=after, missed=missed, skipped=skipped, waiting=tuple(waiting)
    )
    return Gathered(schedule, next_at, effort)


def gather_backfills(schedule: Schedule) -> tuple[Schedule, int]:
    """They fill at most half of the queue. Also gives the effort."""
    times, effort = times_of(schedule.spec), 0
    waiting, backfills = list(schedule.waiting), list(schedule.backfills)
    while backfills:
        backfill = backfills.pop(0)
        for nominal, matches in times.walk(backfill.after):
            if nominal > backfill.until:
                break
            if effort >= _SEARCH_EFFORT or len(waiting) >= MOST_WAITING // 2:
                left = (backfill, *backfills)
                return replace(schedule, waiting=tuple(waiting), backfills=left), effort
            if matches:
                at = times.delayed(nominal, schedule.key[2])
                waiting.append(Due(nominal, at, backfill.overlap, manual=True))
            backfill, effort = replace(backfill, after=nominal), effort + times.cost
    return replace(schedule, waiting=tuple(waiting), backfills=()), effort


class Decision(NamedTuple):
    schedule: Schedule
    starts: list[Due]
    stop: Overlap | None  # how to end what is running


def decide(schedule: Schedule) -> Decision:
    """Apply the overlap policies to the queue."""
    occupied = schedule.is_occupied()
    alongside: list[Due] = []
    waiting: list[Due] = []
    first: Due | None = None
    replacement: Due | None = None
    allowed = [due for due in schedule.waiting if due.manual or schedule.is_active()]
    for due in allowed:
        overlap = due.overlap or schedule.overlap
        if overlap is Overlap.ALLOW_ALL:
            (alongside if len(alongside) < _STARTS_AT_A_TIME else waiting).append(due)
        elif not occupied and (first is None or overlap in _REPLACING):
            first = due
        elif overlap in _REPLACING:
            replacement = due
        elif overlap is Overlap.BUFFER_ALL or (overlap is Overlap.BUFFER_ONE and not waiting):
            waiting.append(due)
    starts = [*alongside, first] if first else alongside
    waiting += [replacement] if replacement else []
    skipped = schedule.skipped + len(allowed) - len(starts) - len(waiting)
    stop = (replacement.overlap or schedule.overlap) if replacement else None
    return Decision(replace(schedule, waiting=tuple(waiting), skipped=skipped), starts, stop)


def note_start(schedule: Schedule, due: Due, run: Started) -> Schedule:
    running = schedule.running
    if run.exclusive or (schedule.pause_on_failure and len(running) < _MOST_WATCHED):
        running += (run,)
    if schedule.remaining and not due.manual:
        schedule = replace(
            schedule, remaining=schedule.remaining - 1, revision=schedule.revision + 1
        )
    recent = (*schedule.recent, run)[-_RECENT:]
    return replace(
        schedule, running=running, recent=recent, started=schedule.started + 1, trouble=""
    )


def note_end(schedule: Schedule, run: Started, status: Status, cause: str) -> Schedule:
    has_failed = status in (Status.FAILED, Status.TIMED_OUT)
    if has_failed and schedule.pause_on_failure and not schedule.paused:
        kind = "activity" if run.is_activity else "workflow"
        how = "failure" if status is Status.FAILED else "timeout"
        note = f"paused due to {kind} {how}: {run.id}: {cause[:500]}"
        schedule = replace(schedule, paused=True, note=note, revision=schedule.revision + 1)
    return replace(
        schedule,
        running=tuple(other for other in schedule.running if other != run),
        recent=tuple(replace(r, status=status) if r == run else r for r in schedule.recent),
    )


def check_at(schedule: Schedule, next_at: Instant, now: Instant) -> Instant:
    moments = [next_at] if next_at > now else []
    can_start = not schedule.is_occupied() or any(
        (due.overlap or schedule.overlap) is Overlap.ALLOW_ALL for due in schedule.waiting
    )
    if (
        (schedule.waiting and can_start)
        or (0 < next_at <= now and len(schedule.waiting) < MOST_WAITING)
        or (schedule.backfills and len(schedule.waiting) < MOST_WAITING // 2)
    ):
        moments.append(now + BREATH)
    if schedule.running:
        # Runs do not report their end. The longer one has lasted, the less often it is looked at.
        age = now - schedule.running[-1].started_at
        if schedule.waiting:
            moments.append(now + min(max(age // 10, 4 * BREATH), 5 * SECOND))
        else:
            moments.append(now + min(max(age, 2 * SECOND), 60 * MINUTE))
    return min(moments, default=0)


def upcoming(schedule: Schedule, now: Instant, most: int, effort: int) -> list[Instant]:
    """As many of the next times as that effort finds. A paused schedule has them too."""
    times = times_of(schedule.spec)
    after = schedule.after if schedule.is_active() else now
    steps = islice(times.walk(after), max(effort // times.cost, 2 * most))
    found = (times.delayed(nominal, schedule.key[2]) for nominal, matches in steps if matches)
    return list(
        islice(found, most if schedule.remaining is None else min(most, schedule.remaining))
    )
