"""One index file, decoded into memory."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import q4, records
from .arithmetic import Array, from_bfloat16
from .envelope import unwrap
from .errors import require
from .families import Hashed, Majority, Minhash, Tables, Voronoi
from .records import Choice, decode
from .search import Content, Neighbour, Row, nearest, query_point

KINDS = (
    "manifest, metadata, parameters, postings, spreads, codes, vectors, ordinals, ids, id order, fixed efforts, "
    "id filter, column names, payloads, documents, calibration, links, column index, first rows, key filter"
    ", bucket starts"
)
KIND = {name: kind for kind, name in enumerate(KINDS.split(", "), 1)}
ELEMENTS = {"u8": "u1", "i8": "i1", "f16": "<f2", "bf16": "<u2", "f32": "<f4"}
FILLER = 2**32 - 1


class Posting(NamedTuple):
    """Only `voronoi` has more than the position."""

    position: int
    code: bytes = b""
    factor_and_offset: bytes = b""  # As float32.


class Index:
    """Opening checks every checksum. `verify` checks that the segments agree."""

    def __init__(self, file: str | Path | bytes) -> None:
        self.digest, self.segments = unwrap(file if isinstance(file, bytes) else Path(file).read_bytes())
        self.manifest = manifest = decode(records.MANIFEST, self.segment("manifest"))
        self.recipe, self.shape, self.dim = manifest.recipe, manifest.shape, manifest.dim
        self.metadata: dict[str, str] = dict(decode(records.MAP, self.segment("metadata")))
        if self.has("fixed efforts"):
            decode(records.EFFORTS, self.segment("fixed efforts"))
        self.calibration = decode(records.CALIBRATION, self.segment("calibration")) if self.has("calibration") else None
        self.columns: list[str] = []
        if self.has("column names"):
            self.columns = decode(records.many(records.string), self.segment("column names"))
        self.family = self._family()
        # The ordinals go first: their length bounds the number of rows.
        self.ordinals: list[int] = self.array("ordinals", "<u4", manifest.rows).tolist()
        require(sorted(self.ordinals) == list(range(manifest.rows)), "the ordinals are not a permutation")
        self.by_position = [Row(*row) for row in zip(self._ids(), self._contents(), self._payloads(), strict=True)]
        self.rows = [self.by_position[p] for p in np.argsort(self.ordinals)]

    @cached_property
    def postings(self) -> list[list[list[Posting]]]:
        """By table and bucket. Hashing and exact search do without them."""
        return [self._postings(table) for table in range(self.shape.tables)]

    def hash(self, query: Content, buckets: Sequence[int] | None = None) -> Hashed:
        """The keys and codes. Under `voronoi`, `buckets` names the centres to take the codes about."""
        q = query_point(self.recipe, self.dim, query)
        return self.family.hash(q, buckets) if isinstance(self.family, Voronoi) else self.family.hash(q)

    def search_exact(self, query: Content, k: int) -> list[Neighbour]:
        return nearest(self.recipe, self.dim, self.rows, query, k)

    def candidates(self, query: Content) -> set[int]:
        """The positions in the query's own bucket of each table."""
        keys = self.hash(query).keys
        return {entry.position for table, key in zip(self.postings, keys, strict=True) for entry in table[key.bucket]}

    def search(self, query: Content, k: int) -> list[Neighbour]:
        return nearest(self.recipe, self.dim, (self.by_position[p] for p in self.candidates(query)), query, k)

    def has(self, name: str, number: int = 0) -> bool:
        return (KIND[name], number) in self.segments

    def segment(self, name: str, number: int = 0) -> bytes:
        require(self.has(name, number), f"the {name} segment is missing")
        return self.segments[KIND[name], number]

    def array(self, name: str, dtype: Any, count: int) -> Array:
        data = self.segment(name)
        require(len(data) == count * np.dtype(dtype).itemsize, f"the {name} segment has the wrong size")
        return np.frombuffer(data, dtype)

    def _blobs(self, name: str, number: int = 0) -> list[bytes]:
        cursor = records.Cursor(self.segment(name, number))
        offsets = cursor.unpack(f"{self.manifest.rows + 1}Q")
        blobs = [cursor.take(end - start) for start, end in pairwise(offsets)]
        require(offsets[0] == 0 and cursor.at == len(cursor.data), f"the offsets of the {name} leave bytes out")
        return blobs

    def _family(self) -> Tables | Minhash | Majority | Voronoi:
        kind, parameters = decode(records.PARAMETERS, self.segment("parameters"))
        shape, is_jaccard = self.shape, self.recipe.metric == "jaccard"
        require((kind == "minhash") == is_jaccard == (self.dim == 0), "the parameters do not fit the metric")
        require(shape.tables and shape.buckets and shape.code_bits, "the shape is empty")
        require((kind == "majority") == (self.recipe.metric == "hamming"), "the parameters do not fit the metric")
        if kind == "majority":
            return Majority(parameters, shape, self.dim)
        require(is_jaccard or len(parameters.space.origin) == self.dim, "the origin has the wrong size")
        if kind == "voronoi":
            return Voronoi(parameters, shape, self.dim)
        require(shape.key_bits and shape.buckets.bit_count() == 1, "the shape is impossible")
        return Minhash(parameters, shape) if is_jaccard else Tables(parameters, shape, self.dim)

    def _ids(self) -> Sequence[int | str]:
        kind, first = self.manifest.ids
        if kind == "numbered":
            return [first + ordinal for ordinal in self.ordinals]
        if kind == "integers":
            return [int(each) for each in self.array("ids", "<u8", self.manifest.rows)]
        return [records.utf8(blob) for blob in self._blobs("ids")]

    def _contents(self) -> Sequence[Content]:
        element, rows = self.manifest.element, self.manifest.rows
        if self.recipe.metric == "jaccard":
            return [decode(records.DOCUMENT, blob) for blob in self._blobs("documents")]
        if element == "scaled-i8":
            stored = self.array("vectors", [("values", "i1", (self.dim,)), ("scale", "<f4")], rows)
            vectors = stored["values"].astype(np.float32) * stored["scale"][:, None]
        elif element == "q4":
            blocks = -(-self.dim // 32)
            vectors = q4.from_blocks(self.array("vectors", q4.BLOCK, rows * blocks).reshape(rows, blocks), self.dim)
        else:
            stored = self.array("vectors", ELEMENTS[element], rows * self.dim).reshape(rows, self.dim)
            vectors = from_bfloat16(stored) if element == "bf16" else stored.astype(np.float32)
        require(np.isfinite(vectors).all(), "a row is not finite")
        return list(vectors)

    def _payloads(self) -> list[dict[str, Choice]]:
        payloads: list[dict[str, Choice]] = [{} for _ in self.ordinals]
        for column, name in enumerate(self.columns):
            for payload, blob in zip(payloads, self._blobs("payloads", column), strict=True):
                if blob and (value := decode(records.VALUE, blob)).kind != "null":
                    payload[name] = value
        return payloads

    def _postings(self, table: int) -> list[list[Posting]]:
        cursor = records.Cursor(self.segment("postings", table))
        starts = np.frombuffer(cursor.take(4 * (self.shape.buckets + 1)), "<u4").tolist()
        require(not any(cursor.take(-cursor.at % 64)), f"the padding of table {table} is not zero")
        buckets = [self._bucket(cursor, end - start) for start, end in pairwise(starts)]
        require(starts[0] == 0 and cursor.at == len(cursor.data), f"the buckets of table {table} leave bytes out")
        rows = self.manifest.rows
        require(all(entry.position < rows for bucket in buckets for entry in bucket), "a posting has no row")
        return buckets

    def _bucket(self, cursor: records.Cursor, entries: int) -> list[Posting]:
        require(entries >= 0, "a bucket ends before it starts")
        if not isinstance(self.family, Voronoi):
            return [Posting(position) for position in cursor.unpack(f"{entries}I")]
        found = []
        for _ in range(entries):
            codes = cursor.take(2 * self.shape.code_bits)
            pairs = from_bfloat16(np.frombuffer(cursor.take(64), "<u2")).reshape(16, 2)
            found += [Posting(p, codes[i::16], pairs[i].tobytes()) for i, p in enumerate(cursor.unpack("16I"))]
        filler = Posting(FILLER, bytes(self.shape.code_bits // 8), np.array([0, np.inf], np.float32).tobytes())
        # Any other row with the filler's position stays, and is refused for having no row.
        while found and found[-1] == filler and len(found) > 16 * entries - 15:
            found.pop()
        return found
