"""Size limits, which are Temporal's."""

from perdure.core.errors import InvalidArgument

NAME_BYTES = 1000
PAYLOAD_BYTES = 2 * 1024 * 1024
# For the inputs and results of native calls: 64 MiB, and room for their wrapping.
LARGE_PAYLOAD_BYTES = 64 * 1024 * 1024 + 1024
RETRIED_FAILURE_BYTES = 4 * 1024
SUMMARY_BYTES = 400
DETAILS_BYTES = 20_000
FAIRNESS_KEY_BYTES = 64
LINKS = 10
LINK_BYTES = 4000
PAGE_SIZE = 1000
RESERVED_QUEUES = ("/_sys/", "temporal-sys-per-ns-")  # Temporal's server keeps these for itself


class TooLarge(InvalidArgument):
    pass


def check_size(what: str, size: int, limit: int = PAYLOAD_BYTES) -> None:
    if size > limit:
        raise TooLarge(f"{what} exceeds size limit: {size:,} bytes, at most {limit:,}")


def check_text(what: str, text: str) -> str:
    """A short text that may be empty, such as an identity."""
    if type(text) is str and text.isascii() and len(text) <= NAME_BYTES and "\0" not in text:
        return text
    try:
        size = len(text.encode())
    except AttributeError:
        raise InvalidArgument(f"{what} must be a str, not {text!r:.100}") from None
    except UnicodeEncodeError:
        raise InvalidArgument(f"{what} is not valid Unicode: it has a lone surrogate") from None
    if size > NAME_BYTES:
        raise InvalidArgument(f"{what} exceeds size limit: {size:,} bytes, at most {NAME_BYTES:,}")
    if "\0" in text:
        raise InvalidArgument(f"{what} cannot contain a NUL character")
    return text


def check_name(what: str, name: str) -> str:
    if not name:
        raise InvalidArgument(f"{what} is required")
    return check_text(what, name)


def check_queue(name: str) -> str:
    if name.startswith(RESERVED_QUEUES):
        raise InvalidArgument(
            f"a task queue's name cannot start with {' or '.join(RESERVED_QUEUES)}"
        )
    return check_name("task queue", name)
