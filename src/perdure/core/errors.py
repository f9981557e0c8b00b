"""Why a call was refused, with the gRPC status code that Temporal's SDKs expect."""

from typing import ClassVar

from google.protobuf.message import Message
from temporalio.api.enums.v1 import ResourceExhaustedCause
from temporalio.api.errordetails import v1 as details

OUT_OF_SPACE = ResourceExhaustedCause.RESOURCE_EXHAUSTED_CAUSE_PERSISTENCE_STORAGE_LIMIT


class Error(Exception):
    """The base of Perdure's exceptions."""


class Refusal(Error):
    code: ClassVar[int]

    def __init__(self, message: str, detail: Message | None = None) -> None:
        super().__init__(message)
        self.detail = detail


class InvalidArgument(Refusal, ValueError):
    """The request is wrong, and would be wrong again."""

    code = 3


class Unanswered(Refusal):
    """No worker answered a query in time, or a list or a count took too long."""

    code = 4


class NotFound(Refusal):
    """No such execution or namespace, or the task token is spent."""

    code = 5

    def __init__(self, message: str, detail: Message | None = None) -> None:
        super().__init__(message, details.NotFoundFailure() if detail is None else detail)


class AlreadyExists(Refusal):
    """The id or name is taken."""

    code = 6


class PermissionDenied(Refusal):
    """The caller is known, and may not do this."""

    code = 7


class Exhausted(Refusal):
    """There is no room for the call: too many are waiting, or the disk is full."""

    code = 8

    @classmethod
    def overloaded(cls, message: str) -> "Exhausted":
        cause = ResourceExhaustedCause.RESOURCE_EXHAUSTED_CAUSE_SYSTEM_OVERLOADED
        return cls(message, details.ResourceExhaustedFailure(cause=cause))

    @classmethod
    def busy(cls, message: str) -> "Exhausted":
        """One workflow is, and not the server."""
        cause = ResourceExhaustedCause.RESOURCE_EXHAUSTED_CAUSE_BUSY_WORKFLOW
        return cls(message, details.ResourceExhaustedFailure(cause=cause))


class DiskFull(Exhausted):
    def __init__(self, message: str, detail: Message | None = None) -> None:
        super().__init__(message, details.ResourceExhaustedFailure(cause=OUT_OF_SPACE))


class WrongState(Refusal):
    """The action does not apply to the execution as it is now."""

    code = 9


class Unimplemented(Refusal):
    code = 12


class Internal(Refusal):
    """A bug in Perdure, or a damaged row. The engine's log has the traceback."""

    code = 13


class Unavailable(Refusal):
    """The server or database cannot be reached. The call may or may not have taken effect."""

    code = 14


class ShutOut(Unavailable):
    """Another process holds a lock that the engine needs, and does not let go of it."""


class EngineStopped(Unavailable):
    """The engine cannot go on, so sending the call to it again is no use."""


class Unauthenticated(Refusal):
    """The server needs an API key, and the call has none that is valid."""

    code = 16


class BadDatabase(Error):
    """The database cannot be opened, is not Perdure's, or is from a newer version."""


class Conflict(Exception):
    """Another process got to a batch's records first. The batch runs again; no caller sees this."""

    def __init__(self, message: str, is_wait: bool) -> None:
        super().__init__(message)
        self.is_wait = is_wait  # it ran out of time waiting for a lock


# These fail a whole transaction, where other refusals fail one call.
DATABASE_TROUBLE = (Unavailable, DiskFull, Conflict, BadDatabase)
