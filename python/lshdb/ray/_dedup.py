"""Near-duplicates across workers, with the groups that one machine would find.

Pieces are hashed apart, and tables are joined apart. That links the rows which may be pairs. Only linked rows are then
brought together and measured, each connected set in one task.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import ray
from numpy.typing import NDArray

from lshdb import _lshdb
from lshdb._dedup import Duplicates, all_names, names_of
from lshdb._names import DOCUMENT_METRIC, DedupMetric
from lshdb._tables import Columns
from lshdb.ray._pieces import Piece, Reading, Source, cut, describe, workers

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class _Plan:
    reading: Reading
    dim: int
    options: dict[str, Any]
    sample: NDArray[np.float32] | None = None

    def start(self) -> _lshdb.Deduper:
        deduper = _lshdb.Deduper(self.dim, self.reading.metric, self.options, None)
        if self.sample is not None:
            deduper.plan_on(self.sample)
        return deduper

    def read(self, tables: Iterable[Any], first_row: int = 0) -> tuple[_lshdb.Deduper, list[NDArray[Any]], list[Any]]:
        """A join that has the tables' rows; their names, and the values to prefer them by."""
        deduper, names, values = self.start(), [], list[Any]()
        for table in tables:
            for batch in self.reading.of(table):
                deduper.add(batch.rows)
                names.append(names_of(batch._replace(first_row=first_row)))
                values.extend(value for column in batch.payloads.values() for value in column)
                first_row += len(batch.rows)
        return deduper, names, values


@ray.remote
def _sample(piece: Piece, plan: _Plan) -> NDArray[np.float32]:
    with piece.blamed():
        return plan.read(piece.tables())[0].sample().reshape(-1, plan.dim)


@ray.remote
def _sketch(piece: Piece, plan: _Plan, shares: int) -> tuple[Any, ...]:
    """What the driver needs, the codes, and the keys of each share of the tables."""
    with piece.blamed():
        deduper, names, _ = plan.read(piece.tables(), piece.first_row)
    rows, keys, codes, limit = deduper.sketch()
    return (names, piece.first_row + rows.astype(np.int64), limit), codes, *(keys[i::shares] for i in range(shares))


@ray.remote
def _link(keys: list[Any], codes: list[Any], limit: int, metric: str) -> NDArray[np.uint32]:
    pieces, joined = ray.get(keys), np.concatenate(ray.get(codes))
    links = np.empty((0, 2), np.uint32)
    for table in range(len(pieces[0])):
        more = _lshdb.links(metric, np.concatenate([piece[table] for piece in pieces]), joined, limit)
        links = np.unique(np.concatenate([links, more]).view(np.uint64)).view(np.uint32).reshape(-1, 2)
    return links


def _connect(roots: Numbers, links: NDArray[np.uint32]) -> Numbers:
    """Gives linked rows the same root: the least row that is connected to them."""
    while len(ends := roots[links][roots[links[:, 0]] != roots[links[:, 1]]]):
        np.minimum.at(roots, ends.max(axis=1), ends.min(axis=1))
        while not np.array_equal(roots[roots], roots):
            roots = roots[roots]
    return roots


@ray.remote
def _deal(piece: Piece, share_of: NDArray[np.int8], shares: int) -> list[list[Any]]:
    dealt, start = [list[Any]() for _ in range(shares)], 0
    for table in piece.tables():
        own = share_of[start : start + table.num_rows]
        for share in np.unique(own[own >= 0]):
            dealt[share].append(table.filter(own == share))
        start += table.num_rows
    return dealt


@ray.remote
def _join(dealt: list[Any], plan: _Plan, lists_pairs: bool) -> Any:
    deduper, _, values = plan.read(table for piece in dealt for table in ray.get(piece))
    joined = deduper.finish(values if plan.reading.payloads else None)
    return joined.pairs() if lists_pairs else joined.duplicate_of()


def _with_sample(plan: _Plan, pieces: list[Piece]) -> _Plan:
    deduper = plan.start()
    for sample in ray.get([_sample.remote(piece, plan) for piece in pieces]):
        deduper.add(sample)
    return replace(plan, sample=deduper.sample().reshape(-1, plan.dim))


def dedup(
    source: Source,
    *,
    threshold: float | None = None,
    radius: float | None = None,
    metric: DedupMetric | None = None,
    prefer: str | None = None,
    shingle: str | None = None,
    recall: float | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    rows_per_piece: int | None = None,
    **columns: Unpack[Columns],
) -> Duplicates:
    """`lshdb.dedup` of a Ray Dataset, or of Parquet files that every worker can read. `prefer` names a column."""
    pieces, reading = cut(source, rows_per_piece), Reading(metric, None if prefer is None else [prefer], columns)
    dim, metric, _ = ray.get(describe.remote(pieces[0], reading))
    options = dict(threshold=threshold, radius=radius, shingle=shingle, recall=recall, seed=seed, memory=memory)
    plan = _Plan(replace(reading, metric=metric), dim, options | {"threads": 1})
    plan, shares = plan if metric == DOCUMENT_METRIC else _with_sample(plan, pieces), min(2 * workers(), 64)

    sketches = [_sketch.options(num_returns=2 + shares).remote(piece, plan, shares) for piece in pieces]
    facts, codes, *keys = map(list, zip(*sketches, strict=True))
    own_names, own_rows, limits = zip(*ray.get(facts), strict=True)
    names, rows = all_names([batch for piece in own_names for batch in piece]), np.concatenate(own_rows)
    roots = np.arange(len(rows))
    for links in [_link.remote(own, codes, limits[0], metric) for own in keys]:
        roots = _connect(roots, ray.get(links))

    is_linked = np.bincount(roots)[roots] > 1
    share_of = np.full(len(names), -1, np.int8)
    share_of[rows[is_linked]] = np.unique(roots[is_linked], return_inverse=True)[1] % shares
    deal = _deal.options(num_returns=shares)
    dealt = [deal.remote(piece, share_of[piece.first_row :][: piece.rows], shares) for piece in pieces]
    members = [np.flatnonzero(share_of == share) for share in range(shares)]

    def join(lists_pairs: bool) -> Iterable[tuple[Numbers, Any]]:
        joined = [_join.remote(list(share), plan, lists_pairs) for share in zip(*dealt, strict=True)]
        return zip(members, ray.get(joined), strict=True)

    def list_pairs() -> tuple[NDArray[Any], NDArray[np.float32]]:
        pairs, distances = zip(*((own[ends], distances) for own, (ends, distances) in join(True)), strict=True)
        return names[np.concatenate(pairs).reshape(-1, 2)], np.concatenate(distances)

    kept = np.full(len(names), -1)
    for own, leaders in join(False):
        kept[own[leaders >= 0]] = own[leaders[leaders >= 0]]
    dropped, empty = np.flatnonzero(kept >= 0), np.setdiff1d(np.arange(len(names)), rows, assume_unique=True)
    return Duplicates(names, dropped, names[kept[dropped]], empty.tolist(), list_pairs)
