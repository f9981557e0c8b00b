"""What depends on which SDK sent a request."""

from contextvars import ContextVar

from perdure.core import limits

# Whether the request that is being planned came from Perdure's own SDK.
is_native: ContextVar[bool] = ContextVar("is_native", default=False)
# The name and version that one of Temporal's SDKs has given with a poll, with a slash between.
sdk: ContextVar[str] = ContextVar("sdk", default="")


def value_limit() -> int:
    """The most bytes that the request's input or result may have."""
    return limits.LARGE_PAYLOAD_BYTES if is_native.get() else limits.PAYLOAD_BYTES
