"""Finding near-duplicates."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from lshdb import _lshdb
from lshdb._batches import Batch, Ids, Input, Rows, as_column
from lshdb._names import DedupMetric
from lshdb._tables import Columns, gathered, is_table, paths_of
from lshdb.errors import InputError

_Pairs = tuple[NDArray[Any], NDArray[np.float32]]
_MOST_PICKLED_PAIRS = 10_000_000


def _pairs_left_behind() -> _Pairs:
    raise InputError(f"a pickle leaves out over {_MOST_PICKLED_PAIRS:,} pairs, unless `pairs` was read before")


class Duplicates:
    """What `dedup` found. Rows are named by their ids if they were given any, and otherwise by their numbers.

    A row is dropped only if it is within the threshold of a row that is kept.
    """

    keep: NDArray[Any]
    """The rows that are left without the duplicates, in order."""
    is_kept: NDArray[np.bool_]
    """The same as a mask."""
    dropped: NDArray[Any]
    """The other rows, in order."""
    duplicate_of: NDArray[Any]
    """For each of `dropped`, the row that is kept for it. With `against`, that is an id in the index."""
    empty_rows: NDArray[Any]
    """Empty texts and sets, and zero rows under cosine. They are like nothing, and are kept."""

    def __init__(
        self,
        names: NDArray[Any],
        dropped: NDArray[np.int64],
        duplicate_of: NDArray[Any],
        empty_rows: list[int],
        list_pairs: Callable[[], _Pairs],
    ):
        self.is_kept = np.ones(len(names), np.bool_)
        self.is_kept[dropped] = False
        self.keep, self.dropped, self.duplicate_of = names[self.is_kept], names[dropped], duplicate_of
        self.empty_rows = names[empty_rows]
        self._list_pairs = list_pairs

    @cached_property
    def _pairs(self) -> _Pairs:
        return self._list_pairs()

    @property
    def pairs(self) -> NDArray[Any]:
        """Every pair within the threshold, as an (n, 2) array, the earlier row first. It is computed on first use.

        With `against`, each pair is a row and the id of its nearest in the index.
        """
        return self._pairs[0]

    @property
    def distances(self) -> NDArray[np.float32]:
        """The exact distance of each of `pairs`."""
        return self._pairs[1]

    @cached_property
    def groups(self) -> list[list[Any]]:
        """Each kept row that has duplicates, followed by them, in the order of the kept rows' names."""
        groups: dict[Any, list[Any]] = {}
        for kept, row in zip(self.duplicate_of.tolist(), self.dropped.tolist(), strict=True):
            groups.setdefault(kept, [kept]).append(row)
        return [groups[kept] for kept in sorted(groups)]

    def __getstate__(self) -> dict[str, Any]:
        """The pairs are listed now, since the rows that they come from stay behind; unless there are far too many."""
        sizes = np.unique(self.duplicate_of, return_counts=True)[1].astype(float)
        if sizes @ sizes <= 2 * _MOST_PICKLED_PAIRS:
            _ = self._pairs
        return vars(self) | {"_list_pairs": _pairs_left_behind}

    def __repr__(self) -> str:
        return f"<lshdb.Duplicates: {len(self.keep)} of {len(self.is_kept)} rows kept>"


def _among(joined: _lshdb.Joined, names: NDArray[Any]) -> Duplicates:
    def list_pairs() -> _Pairs:
        rows, distances = joined.pairs()
        return names[rows.reshape(-1, 2)], distances

    kept = joined.duplicate_of()
    dropped = np.flatnonzero(kept >= 0)
    return Duplicates(names, dropped, names[kept[dropped]], joined.empty_rows(), list_pairs)


def names_of(batch: Batch) -> NDArray[Any]:
    return batch.first_row + np.arange(len(batch.rows)) if batch.ids is None else _lshdb.as_id_array(batch.ids)


def all_names(pieces: list[NDArray[Any]]) -> NDArray[Any]:
    names = np.concatenate(pieces)
    if names.dtype != np.int64 and len(set(names.tolist())) < len(names):
        raise InputError("two rows have the same id, so the result could not tell them apart")
    return names


def _against(index: _lshdb.Index, given: Input, options: dict[str, Any]) -> Duplicates:
    pieces, found = [], []
    for batch in given:
        pieces.append(names_of(batch))
        found.append(_lshdb.matches(index, batch, batch.first_row, options))
    names = all_names(pieces)
    dropped, distances = (np.concatenate(parts) for parts in zip(*(links for links, _, _ in found), strict=True))
    ids = np.concatenate([ids for _, ids, _ in found])
    # numpy would join signed and unsigned integers as floats.
    common = object if object in (names.dtype, ids.dtype) else np.uint64
    pairs = np.stack([names[dropped].astype(common), ids.astype(common)], axis=1)
    return Duplicates(names, dropped, ids, [row for _, _, empty in found for row in empty], lambda: (pairs, distances))


def dedup(
    rows: Rows,
    *,
    threshold: float | None = None,
    radius: float | None = None,
    metric: DedupMetric | None = None,
    ids: Ids | None = None,
    prefer: Iterable[Any] | str | None = None,
    against: _lshdb.Index | str | os.PathLike[str] | None = None,
    shingle: str | None = None,
    recall: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: bool | Callable[[str, int, int], object] | None = None,
    **columns: Unpack[Columns],
) -> Duplicates:
    """Finds the near-duplicates among texts, sets, vectors, or the rows of a table or files. Vectors need a `metric`.

    Give the largest distance as `radius`, or the least similarity as `threshold`: of vectors their cosine, of texts and
    sets their intersection over union. A pair just there is found with odds `recall`, 0.99 by default, and every pair
    is checked exactly. `shingle` is "char:N" or "word:N".

    Of near rows the earliest is kept; or with `prefer`, a value for each row or a table's column, the greatest.
    With `against`, rows are compared with that index instead of each other, by its metric and shingles.
    """
    options = dict(threshold=threshold, radius=radius, shingle=shingle, recall=recall, seed=seed, threads=threads)
    options |= {"memory": memory}
    index = against if against is None or isinstance(against, _lshdb.Index) else _lshdb.open(against)
    if index is not None and (prefer is not None or shingle is not None or metric not in (None, index.metric)):
        raise InputError(f"the index's rows are the ones kept, by its own shingles and metric ({index.metric})")
    rows = gathered(rows)
    column = prefer if isinstance(prefer, str) and (is_table(rows) or paths_of(rows)) else None
    given = Input(rows, metric if index is None else index.metric, ids, None if column is None else [column], columns)
    if index is not None:
        return _against(index, given, options)
    values = [] if column or prefer is None else list(as_column(prefer, "values to prefer them by", given.total))
    deduper, pieces = _lshdb.Deduper(given.dim, given.metric, options, progress), []
    for batch in given:
        deduper.add(batch.rows)
        pieces.append(names_of(batch))
        values.extend(value for own in batch.payloads.values() for value in own)
    names = all_names(pieces)
    return _among(deduper.finish(None if prefer is None else values), names)
