"""The parts of expressions that count what they are about to copy or go through."""

import reprlib
from typing import Any, TypeVar, overload

import msgspec

from perdure.core.limits import PAYLOAD_BYTES
from perdure.sdk.flow import trace
from perdure.sdk.flow.budget import MOST_BUILT, Budget

T = TypeVar("T")
N = TypeVar("N", bound=float)

MOST_NUMBERS = 100_000
_MOST_DIGITS = 100
_SIZE_OF_AN_ITEM = 16  # in a new list
_WORK_OF_AN_ITEM = 64  # that is handled in Python


def too_large(size: int) -> ValueError:
    return ValueError(f"a value is too large: {size:,} bytes, at most {PAYLOAD_BYTES:,}")


def check_size(size: int) -> None:
    if size > PAYLOAD_BYTES:
        raise too_large(size)


def _expect(value: T, kinds: Any, word: str) -> T:
    if not isinstance(value, kinds):
        raise TypeError(f"expected {word}, and got {reprlib.repr(value)}")
    return value


def a_list(value: list[T]) -> list[T]:
    return _expect(value, list, "a list")


def _size(value: object) -> int:
    if isinstance(value, str):
        return len(value)
    if isinstance(value, list | dict):
        return len(msgspec.json.encode(value))
    # Multiplying or printing a whole number takes time with the square of its length.
    return value.bit_length() ** 2 // 256 if isinstance(value, int) else 0


def _budget() -> Budget:
    return trace.current.get().budget


def sized(value: T) -> T:
    """An operand that is about to be copied."""
    _budget().build(_size(value))
    return value


def searched(value: T) -> T:
    """What stands after `in`."""
    _budget().scan(0 if isinstance(value, dict) else _size(value))
    return value


def number(value: N) -> N:
    return sized(_expect(value, int | float, "a number"))


def _text(value: object) -> str:
    result = msgspec.json.encode(value).decode() if isinstance(value, list | dict) else str(value)
    check_size(len(result))
    return result


def text(value: object) -> str:
    """Lists and objects are written as JSON."""
    return _text(sized(value))


def join(items: list[Any], separator: str) -> str:
    _budget().scan(len(a_list(items)) * _WORK_OF_AN_ITEM)
    parts = [_text(item) for item in sized(items)]
    size = sum(map(len, parts)) + len(separator) * (len(parts) - 1)
    check_size(size)
    _budget().build(max(size, 0))
    return separator.join(parts)


def replace(within: str, old: str, new: str) -> str:
    size = len(within) + within.count(old) * (len(new) - len(old))
    check_size(size)
    _budget().build(max(size, len(within)))
    return within.replace(old, new)


def split(within: str, separator: str | None = None) -> list[str]:
    most = (MOST_BUILT - _budget().built) // _SIZE_OF_AN_ITEM + 1
    parts = sized(within).split(separator, most)
    _budget().build(len(parts) * _SIZE_OF_AN_ITEM)
    return parts if len(parts) <= most else within.split(separator)  # as 0.2.0 did, on replay


def numbers(*bounds: int) -> list[int]:
    span = range(*bounds)
    if span[MOST_NUMBERS:] or any(bound.bit_length() > 64 for bound in bounds):
        raise ValueError(f"range() gives at most {MOST_NUMBERS:,} numbers, of up to 64 bits")
    _budget().build(len(span) * _SIZE_OF_AN_ITEM)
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
    return sum(searched(a_list(items)))


def keys(value: dict[str, Any]) -> list[str]:
    _budget().build(len(value.keys()) * _SIZE_OF_AN_ITEM)
    return list(value)


def values_of(value: dict[str, T]) -> list[T]:
    _budget().build(len(value.values()) * _SIZE_OF_AN_ITEM)
    return list(value.values())
