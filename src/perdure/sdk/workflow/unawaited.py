"""Blocks a workflow that forgets an `await`, since it would go on without the step."""

import dis
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from perdure.sdk.event_loop import sites
from perdure.sdk.event_loop.loop import running

# CPython calls this function of `warnings` as it frees a coroutine that never began.
HOOK = "_warn_unawaited_coroutine"
_DISCARDS = ("POP_TOP", "POP_JUMP", "TO_BOOL", "UNARY_NOT")


def blocking(warn: Callable[[Any], None]) -> Callable[[Any], None]:
    def twin(coroutine: Any) -> None:
        loop, frame = running(), sys._getframe().f_back
        if loop is None or frame is None or not _discards_a_call(frame):
            warn(coroutine)
        elif loop.bug is None:
            loop.bug = RuntimeError(
                f"{coroutine.__qualname__}() was not awaited{sites.at(sites.caller(frame))}, so "
                "it did nothing. Put `await` before it."
            )

    return twin


def _discards_a_call(frame: FrameType) -> bool:
    """True of `f()` and `if f():`. One that was passed on may rightly never get its turn."""
    done = [i.opname for i in dis.get_instructions(frame.f_code) if i.offset <= frame.f_lasti]
    names = [name for name in done if name != "EXTENDED_ARG"]
    return names[-1].startswith(_DISCARDS) and names[-2].startswith("CALL")
