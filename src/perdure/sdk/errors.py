"""Exceptions that activities and workflows raise, and that their callers get."""

import asyncio
from typing import Any, Literal, TypeAlias

from perdure.core.errors import Error
from perdure.sdk.durations import Duration, to_span

StopReason: TypeAlias = Literal["cancel", "pause", "reset", "ended", "shutdown"]
MISMATCH = "replay went another way"


class BadValue(Error, TypeError):
    """A value cannot be encoded, is too large, or does not fit its annotation."""


class Unreadable(BadValue):
    """A value needs a codec, a key or a version of the code that this process lacks.

    Another try may succeed."""


class Fail(Error):
    """In an activity, it says whether and when to try again. In a workflow, it fails the run.

    With `hold_limit`, the activity's limits admit nobody until `retry_after` has passed.
    """

    # For a subclass that does not call this constructor, as a dataclass does not.
    retry = True
    retry_after: Duration | None = None
    type: str | None = None
    details: Any = None
    hold_limit = False

    def __init__(
        self,
        message: str,
        *,
        retry: bool = True,
        retry_after: Duration | None = None,
        type: str | None = None,
        details: Any = None,
        hold_limit: bool = False,
    ) -> None:
        super().__init__(message)
        self.retry = retry
        self.retry_after = retry_after
        self.type = type
        self.details = details
        self.hold_limit = hold_limit
        if hold_limit and retry_after is None:
            raise TypeError("hold_limit needs retry_after, to say for how long")
        if retry_after is not None:
            to_span(retry_after, "retry_after", zero_ok=True)


class Stopped(asyncio.CancelledError):
    """The attempt must stop. Like any cancellation, it passes through `except Exception`."""

    def __init__(self, reason: StopReason) -> None:
        super().__init__(reason)
        self.reason = reason


def for_logs(text: str) -> str:
    """A replay's mismatch quotes the inputs of steps, and logs hold no payloads."""
    start, mismatch, _ = text.partition(MISMATCH)
    return f"{start}{mismatch}; `perdure workflow show` says where" if mismatch else text


class NonDeterministic(Error):
    """A workflow did what replay could not repeat, or no longer does what its history records."""

    event: Any = None  # of the history, where the two part
    site: tuple[str, int] | None = None  # the file and line of the code's step


class Stuck(Error):
    """A workflow ran on and on without waiting for anything."""


class ExecutionError(Error):
    """An execution ended without a result."""

    name = ""  # of the function
    id = ""
    step = ""  # of a workflow that a step's error ended: the name of that step's function
    attempts = 0
    message = ""  # as it was raised
    type = ""  # the name of the exception's class
    traceback = ""
    details: Any = None  # a Fail's; after a timeout or a cancellation, the last heartbeat's
    _headline = _account = ""  # the first lines of its text: what happened, and to what
    _failure: Any = None  # a step's, as a workflow passes it on


class Failed(ExecutionError):
    pass


class TimedOut(ExecutionError):
    timeout = ""  # the name of the option that ran out


class Cancelled(ExecutionError):
    pass


class Terminated(Cancelled):
    pass
