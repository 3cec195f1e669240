"""Reads a 32-bit Roaring bitmap in its portable format."""

import numpy as np

from .errors import require
from .records import Cursor


def set_bits(data: bytes) -> list[int]:
    return [int(i) for i in np.flatnonzero(np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little"))]


def bitmap(cursor: Cursor) -> set[int]:
    (cookie,) = cursor.unpack("I")
    has_runs = cookie & 0xFFFF == 12347
    require(has_runs or cookie == 12346, "the deleted rows are not a Roaring bitmap")
    count = (cookie >> 16) + 1 if has_runs else cursor.unpack("I")[0]
    runs = set_bits(cursor.take((count + 7) // 8)) if has_runs else []
    containers = [cursor.unpack("HH") for _ in range(count)]
    if not has_runs or count >= 4:
        cursor.take(4 * count)  # Offsets, which reading in order does not need.
    members: set[int] = set()
    for i, (high, last) in enumerate(containers):
        if i in runs:
            spans = [cursor.unpack("HH") for _ in range(cursor.unpack("H")[0])]
            require(sum(more + 1 for _, more in spans) == last + 1, "a bitmap's runs have the wrong size")
            lows = [low for start, more in spans for low in range(start, start + more + 1)]
        else:
            lows = list(cursor.unpack(f"{last + 1}H")) if last < 4096 else set_bits(cursor.take(8192))
        members.update(high << 16 | low for low in lows)
    require(len(members) == sum(last + 1 for _, last in containers), "a bitmap has the wrong size")
    return members
