"""The line of the user's code that did something."""

import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any, TypeAlias

Site: TypeAlias = tuple[str, int] | None

SDK = os.path.dirname(os.path.dirname(__file__))
LIBRARIES = (SDK, "<", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
_LOOP = os.path.join(SDK, "workflow", "run.py")


def workflow_frames(frame: FrameType | None) -> list[FrameType]:
    """From the innermost out to where the workflow was entered."""
    frames = []
    while frame and not (frame.f_code.co_name == "enter" and frame.f_code.co_filename == _LOOP):
        frames.append(frame)
        frame = frame.f_back
    return frames


def caller(frame: FrameType | None = None) -> Site:
    """Walks the stack, so it is for errors and replays."""
    frames = workflow_frames(frame or sys._getframe(1))
    own = [f for f in frames if not f.f_code.co_filename.startswith(LIBRARIES)]
    # An application can be installed among the libraries.
    found = own or [f for f in reversed(frames) if not f.f_code.co_filename.startswith(SDK)]
    return (found[0].f_code.co_filename, found[0].f_lineno) if found else None


def waits_of(task: Any) -> list[tuple[FrameType, int]]:
    """From the outermost in."""
    frames, waiting = [], task.get_coro()
    while frame := getattr(waiting, "cr_frame", None):
        if not frame.f_code.co_filename.startswith(SDK):
            frames.append((frame, frame.f_lineno))
        waiting = waiting.cr_await
    return frames


def stacks(tasks: Iterable[Any]) -> str:
    """Where each task waits."""
    texts = ("".join(traceback.StackSummary.extract(waits_of(task)).format()) for task in tasks)
    return "\n".join(filter(None, texts))


def at(site: Site) -> str:
    if site is None:
        return ""
    source = linecache.getline(*site).strip()
    return f" at {site[0]}:{site[1]}" + (f" (`{source}`)" if source else "")
