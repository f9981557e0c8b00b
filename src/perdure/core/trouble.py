"""An execution's error group: its error, in words that are the same for all with that error."""

import functools
import re

from temporalio.api.failure.v1 import Failure

from perdure.core import failures
from perdure.core.activity.state import Activity

_MOST_CHARACTERS = 80
_PAUSED = "ActivityPause:"  # what SDKs report of an attempt that stopped for a pause
# What differs from one execution to the next: quoted text, and words with digits, @ or /.
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|\S*[\d@/\0]\S*""")


def failure_of(activity: Activity) -> bytes | None:
    """What it keeps failing with, or failed with for good."""
    if activity.has_given_up():
        return activity.outcome
    if activity.is_failing() and not signature(activity.last_failure).startswith(_PAUSED):
        return activity.last_failure
    return None


@functools.lru_cache(maxsize=64)
def signature(failure: bytes) -> str:
    kind, colon, message = failures.headline(Failure.FromString(failure))[:300].partition(": ")
    if not colon or " " in kind:
        kind, message = "", kind + colon + message
    general = _PARTICULARS.sub("*", message.partition("\n")[0])
    return f"{kind}:{general}".replace("\0", "")[:_MOST_CHARACTERS]
