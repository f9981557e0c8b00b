"""Zstandard, alone or against an earlier value."""

import sys
import threading

import msgspec

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_LEVEL = 1
_WINDOW_BITS = 10, 27  # the least that there is, and the most that is read by default


class _Reused(threading.local):
    def __init__(self) -> None:
        self.compressor = zstd.ZstdCompressor(_LEVEL)


_reused = _Reused()


def compress(data: bytes, base: bytes = b"") -> bytes:
    """What it has in common with `base` takes next to no room."""
    if not base:
        return _reused.compressor.compress(data, zstd.ZstdCompressor.FLUSH_FRAME)
    bits = max(_WINDOW_BITS[0], min((len(base) + len(data)).bit_length(), _WINDOW_BITS[1]))
    options: dict[int, int] = {
        zstd.CompressionParameter.compression_level: _LEVEL,
        zstd.CompressionParameter.enable_long_distance_matching: 1,
        zstd.CompressionParameter.window_log: bits,
    }
    return zstd.compress(data, None, options, zstd.ZstdDict(base, is_raw=True).as_prefix)


def decompress(compressed: bytes, base: bytes = b"") -> bytes:
    try:
        return zstd.decompress(
            compressed, zstd.ZstdDict(base, is_raw=True).as_prefix if base else None
        )
    except zstd.ZstdError as error:
        raise msgspec.DecodeError(f"compressed data is damaged: {error}") from None
