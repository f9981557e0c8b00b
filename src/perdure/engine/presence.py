"""When this engine could not hear from workers. That time does not count against their deadlines.

It was absent while it was shut out of its database, or stalled, or frozen. A suspended machine and
a clock that steps forward look the same as a freeze, and are treated alike.
"""

from collections import deque

from perdure.core.time import MILLISECOND, SECOND, Instant, Span

_SLACK = 250 * MILLISECOND  # a turn or a nap may run this much over
_LONGEST_PAUSE = 3 * SECOND  # between turns, where nothing says when the next is due
_MOST_ABSENCES = 256
# Workers need time to get through again. A new engine cannot know for how long there was none.
_TIME_AFTER_ABSENCE = SECOND
_TIME_AFTER_START = 10 * SECOND
_RECHECK = 500 * MILLISECOND
_TURN = 50 * MILLISECOND


class Presence:
    def __init__(self, now: Instant) -> None:
        self.heard_until = now  # workers' calls that came before this have all been applied
        self._started_at = self.seen_at = now
        self._expected_by = now + _LONGEST_PAUSE
        self._absences: deque[tuple[Instant, Instant]] = deque()

    def arrive(self, now: Instant) -> None:
        """The engine is at work. If it is late, it has been absent."""
        if now > self._expected_by:
            self.seen_at += _SLACK
            self.miss(now)
        self.seen_at, self._expected_by = now, now + _SLACK

    def leave(self, now: Instant) -> None:
        """A turn is over."""
        self.arrive(now)
        self._expected_by = now + _LONGEST_PAUSE

    def expect_back(self, at: Instant) -> None:
        self._expected_by = at + _SLACK

    def miss(self, now: Instant) -> None:
        """The time since it was last seen was lost to workers."""
        since, absences = self.seen_at, self._absences
        if absences and absences[-1][1] >= since:
            since = min(absences.pop()[0], since)
        absences.append((since, now))
        if len(absences) > _MOST_ABSENCES:  # merge the oldest two, and keep their sum
            (first, first_end), (second, end) = absences.popleft(), absences.popleft()
            absences.appendleft((second - (first_end - first), end))
        self.seen_at = now

    def find_shut_out(self, now: Instant) -> None:
        """An idle engine finds out only when a deadline comes, so it began somewhat earlier."""
        self.seen_at -= _LONGEST_PAUSE
        self.miss(now)

    def stay_absent(self, now: Instant) -> None:
        """It has been shut out ever since it was last absent, though it has not tried all along."""
        if self._absences:
            self.seen_at = self._absences[-1][1]
        self.miss(now)

    def extension(self, deadline: Instant, period: Span, now: Instant) -> Instant:
        """The later time to which a worker's deadline is put off, or 0 if it stands."""
        if deadline > now:
            return 0
        since, back_at = deadline - period, 0
        for began, ended in self._absences:
            if ended > since and began <= deadline + _SLACK:
                deadline += ended - max(began, since)
                back_at = ended + min(period, _TIME_AFTER_ABSENCE)
        if (deadline := max(deadline, back_at)) > now:
            return deadline
        is_new = now < self._started_at + min(period, _TIME_AFTER_START)
        if is_new:
            return now + _RECHECK
        return now + _TURN if deadline > self.heard_until else 0
