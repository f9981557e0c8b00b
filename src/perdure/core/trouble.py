"""What an open execution keeps failing with, in words that are the same for all with that error."""

import functools
import re

from temporalio.api.failure.v1 import Failure

from perdure.core import failures

_MOST_CHARACTERS = 80
# What differs from one execution to the next: quoted text, and words with digits, @ or /.
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|\S*[\d@/\0]\S*""")


@functools.lru_cache(maxsize=64)
def signature(failure: bytes) -> str:
    kind, colon, message = failures.headline(Failure.FromString(failure))[:300].partition(": ")
    if not colon or " " in kind:
        kind, message = "", kind + colon + message
    general = _PARTICULARS.sub("*", message.partition("\n")[0])
    return f"{kind}:{general}".replace("\0", "")[:_MOST_CHARACTERS]
