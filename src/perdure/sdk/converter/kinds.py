"""The standard library's types, under the names that nodes give them."""

from collections import Counter, OrderedDict, defaultdict, deque
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any
from uuid import UUID

import msgspec


def _by_name(*kinds: type) -> dict[str, Any]:
    return {kind.__name__: kind for kind in kinds}


JSON_SCALARS: frozenset[type] = frozenset({str, int, float, bool, NoneType})
SCALARS = _by_name(bytes, bytearray, Decimal, UUID, date, timedelta, float, msgspec.UnsetType)
MOMENTS = _by_name(datetime, time)
ITEMS = _by_name(list, tuple, set, frozenset, deque)
ENTRIES = _by_name(dict, OrderedDict, defaultdict, Counter)
FACTORIES = _by_name(int, float, str, bool, bytes, Decimal, timedelta) | ITEMS | ENTRIES
# Of the subclasses that can be sent.
IMMUTABLE_BASES = (str, int, float, bytes, tuple, frozenset)
MUTABLE_BASES = (list, set, OrderedDict, dict)
