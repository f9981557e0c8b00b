"""A run's large values. Each has a row of its own, and a reference stands in its place.

A value that grows, such as a conversation, is compressed against an earlier version of itself.
Version n builds on the version whose number is n without its lowest bit. So reading one takes at
most log n steps, and what is added at each version is stored about log n times.
"""

import hashlib
from collections.abc import Sequence
from typing import ClassVar

from temporalio.api.common.v1 import Payloads

from perdure.core import compression
from perdure.core.record import Part
from perdure.core.records import Records
from perdure.core.value_series import Series

REFERENCE = b"binary/perdure-reference"

_LEAST_SHARED_BYTES = 4096
_MOST_SERIES = 16
_SAMPLE_BYTES = 24
_MOST_SHIFT = 64 * 1024  # of a sample, from one version to the next


class LargeValue(Part, frozen=True):
    """Named by its number in the run, from 1."""

    LABEL: ClassVar = "value"

    payloads: bytes
    bases: tuple[int, ...] | None = None  # each builds on the last; None if it is not compressed


def write(
    records: Records, run: int, number: int, value: bytes, known: tuple[Series, ...]
) -> tuple[tuple[Series, ...], int]:
    """Gives the run's series as they now are, the latest first, and the bytes that it took."""
    earlier = max(known, key=lambda series: _likeness(series, value), default=None)
    if earlier is not None and not _likeness(earlier, value):
        earlier = None
    version = earlier.version + 1 if earlier else 0
    bases = earlier.path[: version.bit_count()] if earlier else ()
    stored = compression.compress(value, _unpack(records, run, bases))
    records.put(LargeValue(LargeValue.key_for(run, number), stored, bases))
    if len(value) < _LEAST_SHARED_BYTES:
        return known, len(stored)
    places = len(value) // 3, len(value) * 2 // 3
    samples = tuple((at, value[at : at + _SAMPLE_BYTES]) for at in places)
    others = [series for series in known if series is not earlier][: _MOST_SERIES - 1]
    return (Series(version, (*bases, number), samples), *others), len(stored)


def _likeness(series: Series, value: bytes) -> int:
    return sum(
        value.find(sample, max(at - _MOST_SHIFT, 0), at + _MOST_SHIFT) >= 0
        for at, sample in series.samples
    )


def _unpack(records: Records, run: int, numbers: Sequence[int]) -> bytes:
    keys = [LargeValue.key_for(run, number) for number in numbers]
    records.preload(LargeValue, keys)
    value = b""
    for key in keys:
        if (row := records.get(LargeValue, key)) is None:
            raise LookupError(f"value {key[2]} of a run is missing")
        value = row.payloads if row.bases is None else compression.decompress(row.payloads, value)
    return value


def reference(number: int, value: bytes) -> Payloads:
    made = Payloads()
    metadata = {"encoding": REFERENCE, "digest": hashlib.sha256(value).digest()}
    payload = made.payloads.add(metadata=metadata, data=str(number).encode())
    payload.external_payloads.add(size_bytes=len(value))
    return made


def is_reference(value: Payloads) -> bool:
    return len(value.payloads) == 1 and value.payloads[0].metadata.get("encoding") == REFERENCE


def stands_for(reference: Payloads, value: Payloads) -> bool:
    digest = hashlib.sha256(value.SerializeToString(deterministic=True)).digest()
    return reference.payloads[0].metadata.get("digest") == digest


def read(records: Records, run: int, reference: Payloads) -> bytes | None:
    """None if the run has no such value, as when a caller has made the reference up."""
    name = reference.payloads[0].data[:20]
    number = int(name) if name.isdigit() else 0
    row = records.get(LargeValue, LargeValue.key_for(run, number))
    return _unpack(records, run, (*(row.bases or ()), number)) if row else None
