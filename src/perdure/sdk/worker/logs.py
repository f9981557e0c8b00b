"""Keeping the lines that attempts log."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from temporalio.api.common.v1 import Payload

from perdure.core.errors import InvalidArgument
from perdure.sdk import activity_context
from perdure.sdk.converter import values
from perdure.sdk.event_loop import loop

_LINE_CHARACTERS = 8000
_FIRST_LINES = 1000
_FIRST_BYTES = 256 * 1024
_LAST_LINES = 50
_FIRST_SILENCE = 0.5  # seconds

_lock = threading.Lock()
_levels: list[int] = []  # one for each worker that keeps lines


class _Keeper(logging.Handler):
    """On the root logger. It lowers that logger's level, but not what its other handlers get."""

    def __init__(self) -> None:
        super().__init__()
        self._own_level: int | None = None  # the root logger's, while it is lowered
        self._filtered: list[logging.Handler] = []

    def keep_from(self, level: int | None) -> None:
        root = logging.getLogger()
        if self._own_level is not None and root.level == self.level:
            root.setLevel(self._own_level)
        while self._filtered:
            self._filtered.pop().removeFilter(self._was_wanted)
        root.removeHandler(self)
        self._own_level = None
        if level is None:
            return
        self.setLevel(level)
        if level < root.level:
            self._own_level, self._filtered = root.level, list(root.handlers)
            for handler in self._filtered:
                handler.addFilter(self._was_wanted)
            root.setLevel(level)
        root.addHandler(self)

    def _was_wanted(self, record: logging.LogRecord) -> bool:
        has_own_level = any(logger.level for logger in _loggers(record) if logger.parent)
        return has_own_level or record.levelno >= (self._own_level or 0)

    def emit(self, record: logging.LogRecord) -> None:
        last_resort = logging.lastResort  # which logging uses only when it finds no handler at all
        is_alone = all(one is self for logger in _loggers(record) for one in logger.handlers)
        if is_alone and last_resort and record.levelno >= last_resort.level:
            last_resort.handle(record)
        context = activity_context.current.get()
        if context is not None and loop.running() is None:
            try:
                context._send_log(
                    record.levelno, _line(record.levelname, record.name, self.format(record))
                )
            except Exception:
                self.handleError(record)


def _loggers(record: logging.LogRecord) -> Iterator[logging.Logger]:
    logger: logging.Logger | None = logging.getLogger(record.name)
    while logger is not None:
        yield logger
        logger = logger.parent


def _line(level: str, logger: str, message: str) -> Payload:
    if len(message) > _LINE_CHARACTERS:  # a traceback has its error at the end
        message = f"{message[: _LINE_CHARACTERS // 2]} … {message[-_LINE_CHARACTERS // 2 :]}"
    line = {"at": datetime.now(UTC).isoformat(), "level": level, "logger": logger}
    line["message"] = message.encode(errors="backslashreplace").decode()
    return values.as_json(line, "a log line")


_keeper = _Keeper()


def level_of(given: str | int | None) -> int | None:
    level = logging.getLevelNamesMapping().get(given.upper()) if isinstance(given, str) else given
    if given is not None and type(level) is not int:
        raise InvalidArgument(f'keep_logs is a level, such as "INFO"; not {given!r}')
    return level


@contextmanager
def keeping(level: int | None) -> Iterator[None]:
    """While a worker runs. `level` is the least that it keeps."""
    if level is None:
        yield
        return
    with _lock:
        _levels.append(level)
        _keeper.keep_from(min(_levels))
    try:
        yield
    finally:
        with _lock:
            _levels.remove(level)
            _keeper.keep_from(min(_levels, default=None))


class Bound:
    """Of one attempt's lines, the first are kept as they come, and the last once it has ended.

    The engine takes nothing from an attempt that has timed out, so the last are also kept whenever
    it falls silent. Each such silence must be twice as long as the one before.
    """

    def __init__(
        self, keep: Callable[[Payload], None], loop: asyncio.AbstractEventLoop | None = None
    ) -> None:
        """Without a loop it does not listen for silence."""
        self._keep, self._loop = keep, loop
        self._lines = self._bytes = self._later = 0
        self._last: deque[Payload] = deque(maxlen=_LAST_LINES)
        self._silence = _FIRST_SILENCE
        self._lock = threading.Lock()

    def add(self, line: Payload) -> None:
        with self._lock:
            if self._lines < _FIRST_LINES and self._bytes < _FIRST_BYTES:
                self._lines, self._bytes = self._lines + 1, self._bytes + len(line.data)
                self._keep(line)
                return
            self._later += 1
            self._last.append(line)
            if self._later == 1 and self._loop:
                with suppress(RuntimeError):  # the worker has closed, and a thread goes on
                    self._loop.call_soon_threadsafe(self._listen, 0)

    def _listen(self, heard: int) -> None:
        if self._later > heard and self._loop:
            self._loop.call_later(self._silence, self._listen, self._later)
        else:
            self._silence *= 2
            self.flush()

    def flush(self) -> None:
        with self._lock:
            if left_out := self._later - len(self._last):
                self._keep(_line("WARNING", "perdure", f"{left_out:,} lines were not kept"))
            while self._last:
                self._keep(self._last.popleft())
            self._later = 0
