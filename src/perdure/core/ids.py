"""Run ids and task tokens. Both carry their record's key, so neither needs an index."""

import random
import re

from perdure.core.errors import InvalidArgument
from perdure.core.time import MILLISECOND, Instant

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TASK_TOKEN = re.compile(
    rb"(?:\x78.\x72.)?([awqn])1\.([0-9a-f-]{24}[0-9a-f]{12})\.([1-9][0-9]{0,17})", re.DOTALL
)


def make_run_id(key: int, now: Instant, chance: random.Random) -> str:
    """A version 7 UUID, as Temporal's are: the time, a salt, and then the key."""
    head = f"{now // MILLISECOND:012x}{chance.getrandbits(24):06x}"
    return f"{head[:8]}-{head[8:12]}-7{head[12:15]}-8{head[15:]}-{key:012x}"


def key_of(run_id: str) -> int:
    return int(run_id[24:], 16)


def check_run_id(text: str) -> str:
    run_id = text.lower()
    if run_id and not _UUID.fullmatch(run_id):
        raise InvalidArgument("invalid run id: it must be a UUID, or empty for the latest run")
    return run_id


def task_token(run_id: str, pickup: int, kind: str = "a") -> bytes:
    """Kinds: "a" for an activity, "w" for a workflow task, "q" for a query, "n" for Nexus."""
    return f"{kind}1.{run_id}.{pickup}".encode()


def in_temporals_form(token: bytes, pickup: int) -> bytes:
    """Temporal's own tools decode an activity's token as a message, and want these two fields."""
    return b"\x78%c\x72%c%b" % (pickup % 127 + 1, len(token), token)


def read_task_token(token: bytes, kind: bytes = b"a") -> tuple[str, int]:
    match = _TASK_TOKEN.fullmatch(token)
    if match is None or match[1] != kind:
        raise InvalidArgument("malformed task token" if token else "task token is required")
    return match[2].decode(), int(match[3])
