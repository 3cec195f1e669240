"""Keys, buckets and codes, as hashing.md defines them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from .arithmetic import Array, from_bfloat16, lane_sum, place, plain_sum, round_to_bfloat16
from .errors import require
from .records import Choice

NO_MEASURES = np.zeros(0, np.float32)


class Key(NamedTuple):
    measures: Array
    values: list[int]
    data: bytes
    bucket: int


class Code(NamedTuple):
    measures: Array
    data: bytes


class Hashed(NamedTuple):
    keys: list[Key]
    codes: list[Code]


def pack(bits: Sequence[int] | Array) -> bytes:
    return np.packbits(np.array(bits, bool), bitorder="little").tobytes()


def keyed(measures: Array, values: list[int], data: bytes, buckets: int) -> Key:
    key = int.from_bytes(data, "little")
    mixed = (key * 0x9E3779B97F4A7C15 % 2**64) >> (65 - buckets.bit_length())
    return Key(measures, values, data, key if key < buckets else mixed)


def unpack_matrix(matrix: Any, width: int) -> Array:
    size = -(-matrix.rows // 32) * 32 * width * 2
    require(matrix.rows and matrix.width == width and len(matrix.values) == size, "a matrix has the wrong size")
    r, c = np.ogrid[: matrix.rows, :width]
    return from_bfloat16(np.frombuffer(matrix.values, "<u2")[(r // 32 * width + c) * 32 + r % 16 * 2 + r // 16 % 2])


class Tables:
    """`hyperplane`, `sphere` and `pstable`."""

    def __init__(self, parameters: Any, shape: Any, dim: int) -> None:
        self.space, self.shape = parameters.space, shape
        self.kind, self.cuts = parameters.cuts
        preparation, fields = parameters.preparation or Choice("none")
        self.axes = unpack_matrix(fields, dim) if preparation == "axes" else None
        self.scales = fields if preparation == "scales" else np.ones(dim, np.float32)
        self.functions = unpack_matrix(parameters.functions, dim if self.axes is None else len(self.axes))
        count, rows = shape.code_bits + shape.tables * shape.key_bits, len(self.functions)
        if self.kind == "spheres":
            fits = len(self.cuts.spheres) == count and len(self.cuts.squares) == rows
            fits = fits and all(sphere.centre < rows for sphere in self.cuts.spheres)
        elif self.kind == "bands":
            fits = rows == count == len(self.cuts.shifts) and len(self.cuts.multipliers) == shape.key_bits
        else:
            fits = rows == count
        require(fits and len(self.scales) == dim, "the functions do not fit the shape")

    @np.errstate(all="ignore")
    def hash(self, x: Array) -> Hashed:
        shape, cuts = self.shape, self.cuts
        p = place(self.space, x)[0]
        p = p * self.scales if self.axes is None else plain_sum(self.axes * p)
        measures = plain_sum(self.functions * p)
        if self.kind == "signs":
            values = [int(dot >= 0) for dot in measures]
        elif self.kind == "spheres":
            distances = np.sqrt(np.maximum(0, (lane_sum(p * p) - 2 * measures) + cuts.squares))
            measures = distances[[sphere.centre for sphere in cuts.spheres]]
            values = [int(s.inner < d <= s.outer) for s, d in zip(cuts.spheres, measures, strict=True)]
        else:
            widths = np.where(np.arange(len(measures)) < shape.code_bits, cuts.code_width, cuts.key_width)
            bands = np.nan_to_num(np.floor(measures / widths + cuts.shifts))
            values = [min(max(int(band), -(2**63)), 2**63 - 1) for band in bands]
        keys = []
        for start in range(shape.code_bits, len(values), shape.key_bits):
            own = values[start : start + shape.key_bits]
            if self.kind == "bands":
                total = sum(m * band for m, band in zip(cuts.multipliers, own, strict=True))
                data = (total % 2**64).to_bytes(8, "little")
            else:
                data = pack(own)
            keys.append(keyed(measures[start : start + shape.key_bits], own, data, shape.buckets))
        return Hashed(keys, [Code(measures[: shape.code_bits], pack([v & 1 for v in values[: shape.code_bits]]))])


class Minhash:
    def __init__(self, parameters: Any, shape: Any) -> None:
        masks, multipliers = parameters.masks, parameters.multipliers
        count = max(shape.code_bits, shape.tables * shape.key_bits)
        require(len(masks) == len(multipliers) == count, "the functions do not fit the shape")
        require(max(masks + multipliers) < 2**32, "a mask or a multiplier has more than 32 bits")
        self.shape, self.masks, self.multipliers = shape, np.array(masks, "<u4"), np.array(multipliers, "<u4")

    def hash(self, items: set[int]) -> Hashed:
        shape = self.shape
        low = np.array([[item % 2**32] for item in items], np.uint32)
        values = ((low ^ self.masks) * self.multipliers).min(axis=0)
        keys = []
        for band in values[: shape.tables * shape.key_bits].astype("<u4").reshape(shape.tables, -1):
            data = xxh3_64_intdigest(band.tobytes()).to_bytes(8, "little")
            keys.append(keyed(NO_MEASURES, band.tolist(), data, shape.buckets))
        return Hashed(keys, [Code(NO_MEASURES, pack(values[: shape.code_bits] * np.uint32(0x9E3779B1) >> 31))])


def code_size(bits: int) -> int:
    return next((size for size in (8, 16, 32) if bits <= 8 * size), -(-bits // 512) * 64)


class Majority:
    def __init__(self, centres: bytes, shape: Any, dim: int) -> None:
        fits = (shape.tables, shape.code_bits, len(centres)) == (1, 8 * dim, shape.buckets * code_size(8 * dim))
        require(fits, "the centres do not fit the shape")
        self.centres = np.frombuffer(centres, np.uint8).reshape(shape.buckets, -1)[:, :dim]

    def hash(self, x: Array) -> Hashed:
        code = x.astype(np.uint8)
        require((code == x).all(), "a value is not a byte")
        distances = np.unpackbits(self.centres ^ code, axis=1).sum(axis=1).astype(np.float32)
        b = int(distances.argmin())
        return Hashed([Key(distances[[b]], [b], b.to_bytes(4, "little"), b)], [Code(NO_MEASURES, code.tobytes())])


class Voronoi:
    def __init__(self, parameters: Any, shape: Any, dim: int) -> None:
        n, panels, padded = shape.code_bits, parameters.centres, -(-shape.buckets // 16) * 16
        fits = panels.width == n >= dim and n % 8 == 0 and len(panels.values) == padded * n
        fits = fits and len(parameters.signs) == 4 * n and len(panels.scales) >= shape.buckets >= shape.tables
        fits = fits and len(parameters.squares) == shape.buckets
        require(fits, "the centres do not fit the shape")
        self.space, self.tables, self.signs = parameters.space, shape.tables, parameters.signs.reshape(4, n)
        j, i = np.ogrid[: shape.buckets, :n]
        values = np.frombuffer(panels.values, np.uint8)[j // 16 * 16 * n + i // 4 * 64 + j % 16 * 4 + i % 4]
        self.centres = (values.astype(np.float32) - 64) * panels.scales[: shape.buckets, None]
        self.squares = parameters.squares

    def rotate(self, x: Array) -> tuple[Array, bool]:
        """The rotated vector, and whether it was too large for the space's scale."""
        n = self.signs.shape[1]
        m = 1 << n.bit_length() - 1
        placed, is_large = place(self.space, x)
        v = np.concatenate([placed, np.zeros(n - len(x), np.float32)])
        for r, signs in enumerate(self.signs):
            v *= signs
            window = v[n - m :] if r % 2 else v[:m]
            for step in range(m.bit_length() - 1):
                butterfly(window, 1 << step)
            window *= np.float32(1) / np.sqrt(np.float32(m))
            if m != n:
                butterfly(v, n // 2)
                v *= np.float32(0.5**0.5)
        return v, is_large

    def hash(self, x: Array, buckets: Sequence[int] | None = None) -> Hashed:
        """The format leaves the buckets to the builder. Unless they are given, they are the nearest centres."""
        rotated, is_large = self.rotate(x)
        residuals = rotated - self.centres
        squares = np.array([lane_sum(r * r) for r in residuals])
        if buckets is None:
            buckets = squares.argsort(kind="stable")[: self.tables].tolist()
        # A vector that was placed at a smaller scale has no true distance to a centre.
        lengths = np.full_like(squares, np.finfo(np.float32).max) if is_large else np.sqrt(squares)
        keys = [Key(lengths[[b]], [b], b.to_bytes(4, "little"), b) for b in buckets]
        return Hashed(keys, [Code(residuals[b], pack(residuals[b] >= 0)) for b in buckets])

    @np.errstate(all="ignore")
    def posting(self, x: Array, bucket: int, metric: str) -> tuple[bytes, Array, np.float32]:
        """A row's code, its factor and offset, and the length of its residual."""
        (rotated, is_large), centre = self.rotate(x), self.centres[bucket]
        r = rotated - centre
        s = np.where(r >= 0, np.float32(1), np.float32(-1))
        square = lane_sum(r * r)
        factor = round_to_bfloat16(square / lane_sum(s * r)) if r.any() else np.float32(0)
        offset = 0 if metric == "ip" else round_to_bfloat16(square + (2 * factor) * lane_sum(s * centre))
        pair = from_bfloat16(np.array([0, 0xFF7F])) if is_large else np.array([factor, offset], np.float32)
        return pack(r >= 0), pair, np.sqrt(square)


def butterfly(v: Array, h: int) -> None:
    pairs = v.reshape(-1, 2, h)
    pairs[:, 0], pairs[:, 1] = pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]
