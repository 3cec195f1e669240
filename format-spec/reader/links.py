"""Checks the links segment: each row's sketch, and the positions that it links to."""

import struct
from collections.abc import Iterable

import numpy as np

from .arithmetic import Array, lane_sum, round_to_bfloat16
from .errors import FormatError, require
from .families import Voronoi
from .index import Index


def upper_half(value: np.float32) -> int:
    return int(value.view(np.uint32)) >> 16


@np.errstate(all="ignore")
def sketch(x: Array, is_large: bool) -> bytes:
    """Of a rotated row."""
    n, square = len(x), lane_sum(x * x)
    step = round_to_bfloat16(np.float32(0.335) * np.sqrt(square / np.float32(n)))
    inverse = np.float32(1) / step if np.finfo(np.float32).tiny <= step < np.inf else np.float32(0)
    h = np.rint(x * inverse + np.float32(7.5)).clip(0, 15)
    y = (h - np.float32(7.5)) * step
    error = 0x7F7F if is_large else upper_half(round_to_bfloat16(np.sqrt(lane_sum((x - y) * (x - y)))))
    low, high = h.astype(np.uint8).reshape(2, -1)
    return bytes(low | high << 4) + struct.pack("<fHH", 2 * lane_sum(x * y) - square, upper_half(step), error)


def verify_links(index: Index, positions: Iterable[int] | None = None) -> None:
    """Checks every link, and the sketches at `positions`, or else all of them."""
    if not isinstance(index.family, Voronoi) or index.recipe.metric == "ip":
        raise FormatError("this kind of index cannot have links")
    data, live = index.segment("links"), index.manifest.rows - index.manifest.zero_rows
    sketch_size = index.shape.code_bits // 2 + 8
    require(live > 0 and len(data) % (64 * live) == 0 and len(data) >= sketch_size * live, "the nodes have no one size")
    nodes = np.frombuffer(data, np.uint8).reshape(live, -1)
    require((nodes[:, sketch_size:].copy().view("<u4") < live).all(), "a link leads to no row, or to a zero row")
    for p in range(live) if positions is None else positions:
        expected = sketch(*index.family.rotate(np.asarray(index.by_position[p].content)))
        require(nodes[p, :sketch_size].tobytes() == expected, f"position {p} has the wrong sketch")
