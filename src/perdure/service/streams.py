"""Reading an execution's streams, through all the runs that hold them."""

import heapq
import itertools
from collections.abc import Iterator

from temporalio.api.common.v1 import Payload

from perdure.core import ids
from perdure.core.activity.state import Activity
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.stream import rules
from perdure.core.stream.state import MOST_STREAMS, Piece, Streams
from perdure.core.time import SECOND
from perdure.core.workflow import chains
from perdure.core.workflow.state import Workflow
from perdure.engine.batch import Batch
from perdure.engine.operations import Operation, Watch
from perdure.protocol.streams import Chunks, ReadStreams, StreamPage
from perdure.service import lookup

_PAGE_BYTES = 256 * 1024
_MOST_PIECES = 256  # in one query
_MOST_RUNS = 100  # that one call passes through
_WAIT = 20 * SECOND
_NONE = Streams()


def read_streams(request: ReadStreams) -> Operation:
    addressed = lookup.ById if request.kind == "activity" else lookup.RunAddress
    address = addressed(request.namespace, request.id, request.run_id)
    if len(request.after) > MOST_STREAMS + 1 or (request.last or 0) < 0:
        raise InvalidArgument("this names too many streams, or a negative number of chunks")
    for name, offset in request.after.items():
        if rules.check_name(name) and not 0 <= offset < 2**62:
            raise InvalidArgument(f"an offset is a whole number from 0 up, not {offset}")
    target = address.target
    if request.run_id and len(request.after) == 1:  # a running execution is in the cache
        [(name, offset)] = request.after.items()
        target = Piece, ("stream", ids.key_of(request.run_id), name, offset + 1)

    def step(batch: Batch) -> StreamPage | Watch:
        run = address.find(batch) if isinstance(address, lookup.ById) else address.in_chain(batch)
        return _Reading(request).answer(batch, run)

    nothing_yet = StreamPage(request.run_id, request.after, [])
    return Operation(lookup.once_started(step, nothing_yet, request.waits), target)


class _Reading:
    def __init__(self, request: ReadStreams) -> None:
        self._request = request

    def answer(self, batch: Batch, run: Activity | Workflow) -> StreamPage | Watch:
        page = self._page(batch, run)
        if page.entries or page.has_more or page.is_over or not self._request.waits:
            return page
        kind, key = type(run), ids.key_of(page.run_id)

        def check(batch: Batch) -> StreamPage | None:
            if (run := batch.get(kind, key)) is None:
                raise NotFound(f"{self._request.id} was deleted")
            news = self._page(batch, run)
            is_news = news.entries or news.is_over or news.run_id != page.run_id
            return news if is_news else None

        return Watch(kind, key, check, lambda _: page, _WAIT)

    def _page(self, batch: Batch, run: Activity | Workflow) -> StreamPage:
        after = dict(self._request.after)
        for _ in range(_MOST_RUNS):
            streams = run.streams or _NONE
            spans = self._spans(streams, after)
            if behind := [name for name, (before, _) in spans.items() if after[name] < before]:
                if earlier := batch.get(type(run), ids.key_of(streams.previous_run_id)):
                    run = earlier
                    continue
                self._pass_removed(behind, spans, after)
            if due := {name: last for name, (_, last) in spans.items() if after[name] < last}:
                entries = _entries(batch, run.key, due, after)
                has_more = bool(run.closed_at) or any(after[name] < due[name] for name in due)
                return StreamPage(run.run_id, after, entries, has_more)
            if (later := _next_run(batch, run)) is None:
                return StreamPage(run.run_id, after, [], is_over=bool(run.closed_at))
            run = later
        return StreamPage(run.run_id, after, [], has_more=True)

    def _spans(self, streams: Streams, after: dict[str, int]) -> dict[str, tuple[int, int]]:
        if (request := self._request).with_others:
            for name, (_, last) in streams.spans.items():
                after.setdefault(name, 0 if request.last is None else max(last - request.last, 0))
        return {name: streams.spans[name] for name in after if name in streams.spans}

    def _pass_removed(
        self, names: list[str], spans: dict[str, tuple[int, int]], after: dict[str, int]
    ) -> None:
        """A reader who has begun must not be left with a gap."""
        for name in names:
            if self._request.after.get(name):
                raise NotFound(
                    f"the chunks of the stream {name!r} up to {spans[name][0]:,} are gone, "
                    "with the run that wrote them"
                )
            after[name] = spans[name][0]


def _next_run(batch: Batch, run: Activity | Workflow) -> Activity | Workflow | None:
    if run.streams:
        next_id = run.streams.next_run_id
        return batch.get(type(run), ids.key_of(next_id)) if next_id else None
    if isinstance(run, Workflow) and (run.next_run_id or run.reset_run_id):
        return chains.last(batch, run)
    return None


def _entries(batch: Batch, run: int, due: dict[str, int], after: dict[str, int]) -> list[Chunks]:
    """This moves `after` on."""
    entries, room = [], _PAGE_BYTES
    for name, last in due.items():
        for piece in _pieces(batch, run, name, after[name] + 1, last) if room > 0 else ():
            values = piece.values[after[name] + 1 - piece.key[3] :]
            about = name, after[name] + 1, piece.at, piece.source, piece.attempt
            entries.append(Chunks(*about, list(map(Payload.FromString, values))))
            after[name] += len(values)
            if (room := room - sum(map(len, values))) <= 0:
                break
    if len(due) > 1:  # by time, but each stream's in their order even if a clock has gone back
        by_stream = [list(group) for _, group in itertools.groupby(entries, lambda one: one.stream)]
        return list(heapq.merge(*by_stream, key=lambda entry: entry.at))
    return entries


def _pieces(batch: Batch, run: int, name: str, offset: int, last: int) -> Iterator[Piece]:
    most = 4  # and more each time, as long as they are small
    while offset <= last:
        at_hand = batch.peek(Piece, ("stream", run, name, offset))  # as for a reader who keeps up
        found = [at_hand] if at_hand else batch.read().pieces(run, name, offset, most)
        if not found or found[0].key[3] + len(found[0].values) <= offset:
            raise NotFound(f"chunk {offset:,} of the stream {name!r} is no longer stored")
        yield from found
        offset = found[-1].key[3] + len(found[-1].values)
        most = max(
            1, min(most * 8, _MOST_PIECES, _PAGE_BYTES // sum(map(len, found[-1].values), 1))
        )
