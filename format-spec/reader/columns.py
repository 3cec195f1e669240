"""Makes a column's index from its payloads, byte for byte."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

import numpy as np

from .column_keys import ColumnKey, keys
from .records import Choice

Entry = tuple[ColumnKey, list[int]]  # A key, and the positions that have it.


def ints(*values: int) -> bytes:
    out = bytearray()
    for value in values:
        while value >= 128:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def pairs(items: Sequence[tuple[int, int]]) -> bytes:
    return ints(len(items), *(value for item in items for value in item))


def bitmap(positions: list[int], rows: int) -> bytes:
    bits = np.zeros(-(-rows // 64) * 64, bool)
    bits[positions] = True
    return np.packbits(bits, bitorder="little").tobytes()


def codes(field: list[Entry], rows: int) -> bytes:
    numbers = np.zeros(rows, "u1" if len(field) <= 255 else "<u2" if len(field) <= 65535 else "<u4")
    for number, (_, positions) in enumerate(field, 1):
        numbers[positions] = number
    return numbers.tobytes()


def shared_start(a: bytes, b: bytes) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def block(entries: list[Entry], listed_before: int) -> bytes:
    out, last = ints(listed_before), b""
    for key, positions in entries:
        shared, has_length = shared_start(last, key.data), len(positions) != 1
        out += ints(shared, 2 * (len(key.data) - shared) + has_length) + key.data[shared:]
        out += ints(len(positions)) if has_length else b""
        last = key.data
    return out


def column_index(values: Sequence[Choice]) -> bytes:
    """`values` are by position, with their nulls."""
    rows = len(values)
    having: dict[ColumnKey, list[int]] = defaultdict(list)
    for p, value in enumerate(values):
        for key in set(keys(value)):
            having[key].append(p)
    entries = sorted(having.items())

    dense = {code: each for code, (_, each) in enumerate(entries) if len(each) >= 16 and 32 * len(each) >= rows}
    lists = [(key, [] if code in dense else positions) for code, (key, positions) in enumerate(entries)]
    before = [0, *accumulate(len(positions) for _, positions in lists)]
    blocks = [block(lists[i : i + 32], before[i]) for i in range(0, len(lists), 32)]

    coded: dict[int, list[Entry]] = {}
    first, times_sort_as_text = 0, True
    for _, group in groupby(entries, lambda entry: entry[0].path):
        field = list(group)
        if not field[0][0].is_item and len(field) > 4 and 2 * sum(len(each) for _, each in field) >= rows:
            coded[first] = field
        first += len(field)
        texts = [key.time_text for key, _ in field if key.time_text is not None]
        times_sort_as_text &= all(a < b for a, b in pairwise(texts))

    summary = ints(len(entries), before[-1]) + pairs([(code, len(each)) for code, each in dense.items()])
    summary += pairs([(code, len(field)) for code, field in coded.items()]) + bytes([times_sort_as_text])
    areas = [
        np.array([p for _, positions in lists for p in positions], "<u4").tobytes(),
        *(bitmap(positions, rows) for positions in dense.values()),
        *(codes(field, rows) for field in coded.values()),
        np.array([0, *accumulate(map(len, blocks))], "<u8").tobytes(),
        *blocks,
        summary,
        struct.pack("<I", len(summary)),
    ]
    return b"".join(areas)
