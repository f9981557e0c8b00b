"""Durable activities and workflows for Python."""

import importlib.util
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perdure.sdk import *  # noqa: F403
else:
    # Loaded on first use, so that the command line starts quickly.
    def __getattr__(name: str) -> object:
        is_submodule = name.isidentifier() and importlib.util.find_spec(f"perdure.{name}")
        if not is_submodule and (name == "__all__" or not name.startswith("__")):
            sdk = importlib.import_module("perdure.sdk")
            globals().update({name: getattr(sdk, name) for name in sdk.__all__})
            globals()["__all__"] = sdk.__all__
        if name not in globals():
            raise AttributeError(f"module 'perdure' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
