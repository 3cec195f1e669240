"""Finding near-duplicates."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from lshdb import _lshdb
from lshdb._batches import Batch, Ids, Input, Payloads, Rows, as_column
from lshdb._names import DedupMetric
from lshdb._store import Store
from lshdb._tables import Columns, Location, column_names, gathered, is_table, known_length, paths_of
from lshdb._writes import Committed
from lshdb.errors import Error, InputError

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
    """For each of `dropped`, the row that is kept for it. With `against` or `into`, an id in the index."""
    empty_rows: NDArray[Any]
    """Empty texts and sets, and zero rows under cosine. They are like nothing, and are kept."""
    committed: Committed | None = None
    """With `into`, what its commit did."""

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

        With `against` or `into`, each pair is a dropped row and the id that the index has for it.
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


def _matched(matcher: _lshdb.Matcher, names: NDArray[Any]) -> Duplicates:
    (dropped, distances), ids, empty = matcher.found()
    # numpy would join signed and unsigned integers as floats.
    common = object if object in (names.dtype, ids.dtype) else np.uint64
    pairs = np.stack([names[dropped].astype(common), ids.astype(common)], axis=1)
    return Duplicates(names, dropped, ids, empty, lambda: (pairs, distances))


def _ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The same batches, each read on another thread while the one before is worked on."""
    # Only files need it, and every import of the package would pay for it.
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


class _Reading:
    """The rows of a dedup, which it may need more than once; and, as they go by, their names and preferences."""

    def __init__(self, open_input: Callable[[], Input], rows: Any, *, is_shown: bool, is_read_ahead: bool):
        self.first, self._open = open_input(), open_input
        paths = paths_of(rows)
        self.title = "the rows" if paths is None else os.fspath(paths[0]) + " and others" * (len(paths) > 1)
        self._is_read_ahead = is_read_ahead and paths is not None
        if paths is not None:
            self.can_repeat = all(Path(path).is_file() or Path(path).is_dir() for path in paths)
        elif is_table(rows):
            self.can_repeat = known_length(rows) is not None
        elif isinstance(rows, np.ndarray):
            self.can_repeat = not rows.dtype.hasobject
        else:
            # A set may be any iterable, and give its items only once.
            self.can_repeat = isinstance(rows, list | tuple) and set(map(type, rows)) <= {str, set, frozenset}
        self._held = list(self.first) if is_shown and not self.can_repeat else None
        self.names: list[NDArray[Any]] = []
        self.preferences: list[Any] = []

    def _batches(self, given: Input) -> Iterator[Batch]:
        return _ahead(iter(given)) if self._is_read_ahead else iter(given)

    def read(self, prefer: str | None, *, is_stored: bool = False) -> Iterator[Batch]:
        """`prefer` is a column among the payloads, which is taken out of them unless it `is_stored`."""
        for batch in self._held or self._batches(self.first):
            self.names.append(names_of(batch))
            if prefer is None:
                yield batch
                continue
            name = next(
                (
                    name
                    for name in (prefer, *batch.payloads)
                    if name in batch.payloads and name.lower() == prefer.lower()
                ),
                None,
            )
            if name is None and len(batch.rows):
                raise InputError(f"there is no column {prefer!r} to prefer rows by")
            self.preferences.extend(batch.payloads.get(name or prefer, ()))
            yield batch._replace(payloads={key: own for key, own in batch.payloads.items() if is_stored or key != name})

    def again(self) -> Iterable[Batch]:
        return self._held or self._batches(self._open())


def _opened(index: _lshdb.Index | Location | None) -> _lshdb.Index | None:
    return index if index is None or isinstance(index, _lshdb.Index) else _lshdb.open(index)


def _has_texts_and_sets(rows: Any) -> bool:
    kinds = set(map(type, rows)) if isinstance(rows, list | tuple) else set()
    return len({issubclass(kind, str) for kind in kinds if issubclass(kind, Iterable)}) == 2


def _with_column(payloads: Payloads | None, store: _lshdb.Index | None, column: str) -> tuple[Payloads, bool]:
    """The payloads to read, with one more column; and whether that was among them."""
    names = (store.columns if store is not None else []) if payloads is None else column_names(payloads)
    if names is None:
        raise InputError("prefer names a column, so payloads must name theirs; or give its values")
    is_among = payloads == "all" or column in names
    return (payloads or list(names)) if is_among else [*names, column], is_among


def dedup(
    rows: Rows,
    *,
    threshold: float | None = None,
    radius: float | None = None,
    contains: float | None = None,
    metric: DedupMetric | None = None,
    ids: Ids | None = None,
    prefer: Iterable[Any] | str | None = None,
    against: _lshdb.Index | Location | None = None,
    into: Store | Location | None = None,
    payloads: Payloads | None = None,
    upsert: bool = False,
    report: Location | None = None,
    force: bool = False,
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
    is checked exactly. `shingle` is "char:N+", "char:N" or "word:N".

    Of near rows the earliest is kept; or with `prefer`, a value for each row or a table's column, the greatest.

    With `against`, rows are compared with that index instead of each other, by its metric and shingles. In place of a
    threshold, `contains` then drops the rows that have at least that share of the shingles of one of the index's rows.
    Those are runs of words, unless `shingle` is given.

    With `into`, rows are compared with that store and with each other, and those that are kept are appended in one
    commit, with `payloads` and `upsert` as for `Store.append`. A store is made if the path has none.

    `report` is a page of HTML to write, for choosing the threshold by eye. `force` lets it replace a file.
    """
    options = dict(threshold=threshold, radius=radius, contains=contains, shingle=shingle, recall=recall, seed=seed)
    options |= {"threads": threads, "memory": memory}
    if into is None and (payloads is not None or upsert):
        raise InputError("payloads and upsert are for the rows that go into a store; give into")
    if against is None and contains is not None:
        raise InputError("contains needs the index whose rows are looked for; give against")
    if against is not None and into is not None:
        raise InputError("give either against or into")
    index = _opened(against)
    if index is not None and (prefer is not None or metric not in (None, index.metric)):
        raise InputError(f"the index's rows are the ones kept, by its own shingles and metric ({index.metric})")
    # A store that does not open is either made, or refused, once the input has been checked.
    with suppress(Error, OSError):
        index = index if into is None else _opened(into)

    rows, store = gathered(rows), None if into is None else index
    column = prefer if isinstance(prefer, str) and (is_table(rows) or paths_of(rows)) else None
    payloads, is_stored = (payloads, False) if column is None else _with_column(payloads, store, column)
    own_ids, own_metric = (
        None if ids is None else as_column(ids, "ids"),
        metric or (None if index is None else index.metric),
    )

    if (threshold, radius) in [(1, None), (None, 0)] and index is None and _has_texts_and_sets(rows):
        # A text and a set have no normal form in common, so they are measured, within the least radius above 0.
        options |= {"threshold": None, "radius": float(np.finfo(np.float32).tiny)}

    def open_input() -> Input:
        return Input(rows, own_metric, own_ids, payloads, columns, output=report, append_to=store)

    reading = _Reading(open_input, rows, is_shown=report is not None, is_read_ahead=threads != 1)
    given, page = reading.first, None if report is None else _lshdb.Page(report, index, force)
    if prefer is not None and column is None:
        reading.preferences = list(as_column(prefer, "values to prefer them by", given.total))
    preferences = None if prefer is None else reading.preferences

    outcome: _lshdb.Joined | _lshdb.Matcher
    if index is None and into is None:
        deduper = _lshdb.Deduper(given.dim, given.metric, options, progress)
        if reading.can_repeat:
            deduper.rereading()
        for batch in reading.read(column):
            deduper.add(batch.rows)
            deduper.report_reading(given.total)
        names = all_names(reading.names)
        outcome = deduper.finish(preferences, lambda: (batch.rows for batch in reading.again()))
        found = _among(outcome, names)
    else:
        if into is None and index is not None:
            outcome = _lshdb.Matcher.against(index, options, progress)
        else:
            outcome = _lshdb.Matcher.for_store(into, index, (given.dim, given.metric), options, progress)
        try:
            for batch in reading.read(column, is_stored=is_stored):
                outcome.add(batch, given.total)
            names = all_names(reading.names)
            committed = None if into is None else Committed(**outcome.commit(preferences, upsert))
        finally:
            outcome.abandon()
        found = _matched(outcome, names)
        found.committed = committed
    if page is not None:
        outcome.review(reading.title, page)
        page.write(reading.again())
    return found
