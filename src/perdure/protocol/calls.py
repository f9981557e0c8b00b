"""A call in flight, and the two ends that pass it."""

import logging
from typing import Any, Protocol

from perdure.core.errors import BadDatabase, Internal, Refusal, Unavailable

log = logging.getLogger("perdure.engine")


class Call:
    """The type of the request names the method. The reply is a message or a refusal."""

    __slots__ = (
        "abandoned",
        "inbox",
        "is_native",
        "patience",
        "reply",
        "request",
        "sdk",
        "size",
        "tag",
    )

    def __init__(self, request: Any, inbox: "Inbox", tag: Any, patience: float | None) -> None:
        self.request = request
        self.inbox = inbox
        self.tag = tag  # the inbox's own
        self.patience = patience  # seconds that a long poll may last, if the caller has a limit
        self.abandoned = False
        self.is_native = False  # from Perdure's SDK, which is held to wider limits than Temporal's
        self.sdk = ""  # the name and version of one of Temporal's, where they are kept
        self.size = 0  # the request's bytes, where a server has received it and must hold it
        self.reply: Any = None


class Inbox(Protocol):
    def deliver(self, calls: list[Call]) -> None:
        """Take answered calls. This runs on the transport's thread, so it must not block."""


class _Nobody:
    def deliver(self, calls: list[Call]) -> None:
        """For calls whose reply nobody waits for."""


NOBODY: Inbox = _Nobody()


class Transport(Protocol):
    url: str

    def open(self) -> None:
        """Get ready, or raise why that fails. This blocks; `send` does it if need be."""

    def send(self, calls: list[Call]) -> None:
        """Answer each call once, through its inbox. Safe on any thread."""

    def abandon(self, call: Call) -> None:
        """The call has been marked as abandoned, so its long poll may end."""

    def close(self) -> None: ...


def deliver(calls: list[Call]) -> None:
    """One hand-over for each inbox, since waking a thread costs more than most calls do."""
    by_inbox: dict[Inbox, list[Call]] = {}
    for call in calls:
        by_inbox.setdefault(call.inbox, []).append(call)
    for inbox, answered in by_inbox.items():
        inbox.deliver(answered)


def refuse(calls: list[Call], error: Exception) -> None:
    for call in calls:
        call.reply = error
    deliver(calls)


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error.with_traceback(None)
    if isinstance(error, BadDatabase):  # it opened once, so an operator may yet mend it
        return Unavailable(str(error))
    log.error("a call failed", exc_info=error)
    return Internal(f"internal error: {type(error).__name__}: {error}")
