"""The functions of expressions whose namesakes in Python could make huge values from small ones."""

from typing import Any, TypeVar, overload

import msgspec

from perdure.core.limits import PAYLOAD_BYTES

T = TypeVar("T")
N = TypeVar("N", bound=float)

MOST_NUMBERS = 100_000
_MOST_DIGITS = 100


def check_size(size: int) -> None:
    if size > PAYLOAD_BYTES:
        raise ValueError(f"a value is too large: {size:,} bytes, at most {PAYLOAD_BYTES:,}")


def _expect(value: T, kinds: Any, word: str) -> T:
    if not isinstance(value, kinds):
        raise TypeError(f"expected {word}, and got {value!r:.100}")
    return value


def a_list(value: list[T]) -> list[T]:
    return _expect(value, list, "a list")


def number(value: N) -> N:
    return _expect(value, int | float, "a number")


def text(value: object) -> str:
    """Lists and objects are written as JSON."""
    result = msgspec.json.encode(value).decode() if isinstance(value, list | dict) else str(value)
    check_size(len(result))
    return result


def join(items: list[Any], separator: str) -> str:
    parts = [text(item) for item in a_list(items)]
    check_size(sum(map(len, parts)) + len(separator) * (len(parts) - 1))
    return separator.join(parts)


def replace(within: str, old: str, new: str) -> str:
    check_size(len(within) + within.count(old) * (len(new) - len(old)))
    return within.replace(old, new)


def numbers(*bounds: int) -> list[int]:
    span = range(*bounds)
    if span[MOST_NUMBERS:] or any(bound.bit_length() > 64 for bound in bounds):
        raise ValueError(f"range() gives at most {MOST_NUMBERS:,} numbers, of up to 64 bits")
    return list(span)


@overload
def rounded(value: float) -> int: ...
@overload
def rounded(value: float, digits: int) -> float: ...
def rounded(value: float, digits: int | None = None) -> float:
    if abs(digits or 0) > _MOST_DIGITS:
        raise ValueError(f"round() takes at most {_MOST_DIGITS} digits")
    return round(value, digits)


def total(items: list[Any]) -> Any:
    return sum(a_list(items))


def keys(value: dict[str, Any]) -> list[str]:
    return list(value.keys())


def values_of(value: dict[str, T]) -> list[T]:
    return list(value.values())
