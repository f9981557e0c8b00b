"""Tests on the real engine, in memory and with a clock that skips idle time.

An `Environment` is a client on a `skipping` engine, whose clock jumps to the next timer whenever
nothing can run. Its workers are real ones, which a test can crash or give stand-in functions.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = ["Environment", "Worker"]

if TYPE_CHECKING:
    from perdure.testing.environment import Environment
    from perdure.testing.worker import Worker
else:
    # Loaded on first use, since pytest imports the plugin into every run.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'perdure.testing' has no attribute {name!r}")
        return getattr(importlib.import_module(f"perdure.testing.{name.lower()}"), name)
