"""Sums in the specified order, which NumPy's own `sum` and `dot` do not keep, and what is built on them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def plain_sum(terms: Array) -> Any:
    """Along the last axis. A running total cannot be reordered."""
    start = np.zeros((*terms.shape[:-1], 1), terms.dtype)
    return np.concatenate([start, terms], axis=-1).cumsum(axis=-1).take(-1, axis=-1)


def lane_sum(terms: Array) -> Any:
    whole = len(terms) // 16 * 16
    lanes = plain_sum(terms[:whole].reshape(-1, 16).T)
    for half in (8, 4, 2, 1):
        lanes = lanes[:half] + lanes[half:]
    return plain_sum(np.concatenate([lanes, terms[whole:]]))


def from_bfloat16(bits: Array) -> Array:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def round_to_bfloat16(value: np.float32) -> np.float32:
    bits = int(value.view(np.uint32))
    return np.uint32((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def is_usable(total: float) -> bool:
    """Whether a float32 sum has kept its precision."""
    return 1e-30 <= abs(total) < math.inf


@np.errstate(all="ignore")
def place(space: Any, x: Array) -> tuple[Array, bool]:
    """The placed vector, and whether it was too large for the space's scale."""
    wide = x.astype(np.float64)
    if space.unit_length:
        square = float(lane_sum(x * x))
        s = 1 / np.sqrt(square if is_usable(square) else plain_sum(wide * wide))
    else:
        s = min(float(space.scale), 2.0**40 / np.abs(wide).max())
    return (wide * s).astype(np.float32) - space.origin, not space.unit_length and s < float(space.scale)


@np.errstate(all="ignore")
def distance(metric: str, q: Array, x: Array) -> np.float32:
    if metric == "hamming":
        return np.float32(np.unpackbits(q.astype(np.uint8) ^ x.astype(np.uint8)).sum())

    def terms(q: Array, x: Array) -> list[Array]:
        return [q * x, q * q, x * x] if metric == "cosine" else [q * x if metric == "ip" else (q - x) * (q - x)]

    sums = [float(lane_sum(each)) for each in terms(q, x)]
    if not all(map(is_usable, sums[1:] if metric == "cosine" else sums)):
        sums = [float(plain_sum(each)) for each in terms(q.astype(np.float64), x.astype(np.float64))]
    if metric == "cosine":
        return np.float32(min(max(1 - sums[0] / math.sqrt(sums[1] * sums[2]), 0), 2))
    return np.float32(-sums[0] if metric == "ip" else math.sqrt(sums[0]))
