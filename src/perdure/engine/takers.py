"""Which of a queue's polls may take a task: those whose worker knows it, in a build that may."""

from perdure.core.builds import registry
from perdure.core.builds.rollout import OVERFLOW_AFTER, Verdict
from perdure.core.lease import Lease
from perdure.core.record import Place, QueueKey
from perdure.engine.batch import Batch
from perdure.engine.operations import Operation, Poll


class Takers:
    def __init__(self, batch: Batch, queue: QueueKey) -> None:
        self._batch, self._queue = batch, queue
        self._verdicts: dict[tuple[int, str, str], Verdict] = {}
        self.has_put_off = False  # a task that some poll may take once it has waited

    def verdict(self, poll: Poll, route: str) -> Verdict:
        if (found := self._verdicts.get(key := (poll.lease, poll.version, route))) is None:
            found = self._verdicts[key] = self._judge(poll, route)
        return found

    def _judge(self, poll: Poll, route: str) -> Verdict:
        batch, queue, build = self._batch, self._queue, poll.version
        # Workers on Temporal's SDKs do not say what they know.
        if lease := batch.get(Lease, poll.lease) if poll.lease else None:
            if (served := lease.served(queue)) is not None and not served.takes(route):
                return Verdict.NEVER
            build = lease.build
        return registry.rollout_of(batch, queue[0]).verdict(build, bool(lease), queue, route)

    def keenness(self, poll: Poll, place: Place) -> Verdict:
        """NEVER, too, for one that has yet to wait."""
        found, now = self.verdict(poll, place[4]), self._batch.now
        # A rank can lie ahead of the time, but only behind a backlog.
        if found is Verdict.LATE and 0 <= now - place[2] < OVERFLOW_AFTER:
            self.has_put_off = True
            return Verdict.NEVER
        return found

    def are_all(self, polls: dict[Operation, Poll], routes: set[str]) -> bool:
        kinds = {(poll.lease, poll.version): poll for poll in polls.values()}.values()
        return all(self.verdict(poll, route) is Verdict.NOW for poll in kinds for route in routes)
