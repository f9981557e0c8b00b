"""An activity with another function in place of its own."""

import functools
import inspect
import typing
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from perdure.sdk.converter import values
from perdure.sdk.definitions.functions import Activity, Function
from perdure.sdk.worker.catalogue import AnyActivity


def replaced(original: Function[..., Any], substitute: Callable[..., Any]) -> AnyActivity:
    """It has the original's name, options and annotations, by which its values are checked."""
    if not isinstance(original, Function) or original.kind != "activity":
        raise TypeError(f"replace= maps activities to functions, and {original!r} is no activity")
    if isinstance(substitute, Activity):
        substitute = substitute.function
    if not callable(substitute):
        raise TypeError(
            f"{original.name} is replaced by a function, not by {substitute!r:.100}; "
            "for a fixed result, write lambda *args: result"
        )
    if isinstance(original, Activity):
        _check_fit(original, substitute)

    def checked(result: Any) -> Any:
        what = f"the result of the replacement of {original.name}()"
        original.signature.result(values.first(values.encode(result, what)))
        return result

    async def awaited(result: Any) -> Any:
        return checked(await result)

    def call(*args: Any, **kwargs: Any) -> Any:
        result = substitute(*args, **kwargs)
        return awaited(result) if inspect.iscoroutine(result) else checked(result)

    given: Any = {name: value for name, value in original.given.items() if name != "executor"}
    stand_in: AnyActivity = Activity(lambda: None, given | {"is_replacement": True})
    stand_in.signature, stand_in.function = original.signature, call
    stand_in.is_async = inspect.iscoroutinefunction(substitute)
    return stand_in


def _check_fit(original: AnyActivity, substitute: Callable[..., Any]) -> None:
    parameters = original.signature._parameters
    args = [p.name for p in parameters if p.kind is not Parameter.KEYWORD_ONLY]
    kwargs = {p.name: p.name for p in parameters if p.kind is Parameter.KEYWORD_ONLY}
    wanted = f"{original.name}({', '.join(p.name for p in parameters)})"
    try:
        bound = inspect.signature(substitute).bind(*args, **kwargs).arguments
    except TypeError as error:
        raise TypeError(f"the replacement of {wanted} cannot take its arguments: {error}") from None
    except ValueError:  # a built-in function may have no signature
        return
    own, theirs = _hints(substitute), _hints(original.function)
    for name, source in {**bound, "return": "return"}.items():
        if isinstance(source, str) and name in own and source in theirs:
            given, taken = theirs[source], own[name]
            if not (_fits(taken, given) if name == "return" else _fits(given, taken)):
                what = "its result" if name == "return" else repr(source)
                shown = map(inspect.formatannotation, (taken, given))
                raise TypeError(
                    "the replacement of {} annotates {} as {}, where the original has {}".format(
                        wanted, what, *shown
                    )
                )


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    is_plain = inspect.isroutine(function) and not isinstance(function, functools.partial)
    try:
        return typing.get_type_hints(function) if is_plain else {}
    except NameError:  # of a class that is local to the test
        return {}


def _fits(given: Any, taken: Any) -> bool:
    """False only where the classes rule it out. The values themselves are checked later."""
    if Any in (given, taken) or (given, taken) == (int, float):
        return True
    given, taken = (typing.get_origin(kind) or kind for kind in (given, taken))
    if any(getattr(kind, "__module__", "") in ("types", "typing") for kind in (given, taken)):
        return True
    try:
        return issubclass(given, taken)
    except TypeError:
        return True
