"""Cutting the rows that a user gives into batches, so that no copy of them all is made."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lshdb._arrays import as_numbers
from lshdb.errors import InputError

Ids = Iterable[int] | Iterable[str]
Document = str | Iterable[str] | Iterable[int]
"""A text, or a set of strings or integers."""
Rows = ArrayLike | Iterable[Document]
Payloads = Iterable[Mapping[str, Any] | None] | Mapping[str, Iterable[Any]]
"""A dict for each row, or a list for each column."""

Column = Sequence[Any] | NDArray[Any]

_BATCH_VALUES = 1 << 20
_BATCH_DOCUMENTS = 4096


class Batch(NamedTuple):
    rows: NDArray[Any] | list[Any]
    """An array of vectors, or a list of texts and sets."""
    ids: Column | None
    payloads: dict[str, Column]
    more: int
    """The rows that are known to follow."""


def as_column(values: Any, what: str, rows: int | None = None) -> Column:
    """`values` as something to slice by position, with one value for each of `rows` if that is given."""
    if isinstance(values, str | bytes | bytearray | Set | Mapping) or not np.iterable(values):
        raise InputError(f"{what} must be a sequence with one for each row, not of type {type(values).__name__}")
    column: Column
    if isinstance(values, list | np.ndarray):
        column = values
    else:
        # Iterating over an Arrow array would give its own scalars.
        column = values.to_pylist() if hasattr(values, "to_pylist") else list(values)
    if rows is not None and len(column) != rows:
        raise InputError(f"there are {rows} rows but {len(column)} {what}")
    return column


def as_rows(rows: Any, metric: str | None) -> tuple[NDArray[Any] | list[Any], str]:
    """The rows as an array of vectors or a list of documents, and the metric, which texts and sets imply."""
    if metric not in (None, "jaccard"):
        array = as_numbers(rows)
        if array.ndim != 2:
            raise InputError(f"expected an array of shape (rows, dimensions), found {array.shape}; reshape it")
        return array, metric
    documents = as_column(rows, "the texts or sets")
    if metric is None and not _is_documents(documents):
        raise InputError('give a metric: "cosine", "l2" or "ip" for vectors, or "jaccard" for sets of numbers')
    return documents if isinstance(documents, list) else list(documents), "jaccard"


def _is_documents(rows: Column) -> bool:
    """Lists of numbers could be either, so they do not count."""
    for row in rows:
        if isinstance(row, str | Set):
            return True
        for item in row if np.iterable(row) else ():
            return isinstance(item, str)
    return not isinstance(rows, np.ndarray) and not any(np.isscalar(row) for row in rows)


def dim_of(rows: NDArray[Any] | list[Any]) -> int:
    return 0 if isinstance(rows, list) else rows.shape[1]


def _as_columns(payloads: Any, rows: int) -> dict[str, Column]:
    if not isinstance(payloads, Mapping):
        dicts: list[Any] = [{} if row is None else row for row in as_column(payloads, "payloads", rows)]
        if not all(isinstance(row, Mapping) for row in dicts):
            raise InputError("payloads must be a dict for each row, a dict of columns, or a table")
        names = dict.fromkeys(name for row in dicts for name in row)
        payloads = {name: [row.get(name) for row in dicts] for name in names}
    for name in payloads:
        if not isinstance(name, str):
            raise InputError(f"a column's name must be a string, not {name!r}")
    return {name: as_column(values, f"values of {name!r}", rows) for name, values in payloads.items()}


def _plain(values: Column) -> Column:
    """numpy converts a whole array much faster than one item at a time, but times would lose their type."""
    return values.tolist() if isinstance(values, np.ndarray) and values.dtype.kind not in "mM" else values


def batches(
    rows: NDArray[Any] | list[Any], ids: Ids | None = None, payloads: Payloads | None = None
) -> Iterator[Batch]:
    """At least one batch, so that even an empty array has its dimension checked."""
    listed = None if ids is None else as_column(ids, "ids", len(rows))
    columns = {} if payloads is None else _as_columns(payloads, len(rows))
    step = _BATCH_DOCUMENTS if isinstance(rows, list) else max(1, _BATCH_VALUES // max(1, dim_of(rows)))
    for start in range(0, max(1, len(rows)), step):
        piece = slice(start, min(start + step, len(rows)))
        own = {name: _plain(values[piece]) for name, values in columns.items()}
        yield Batch(rows[piece], None if listed is None else listed[piece], own, len(rows) - piece.stop)
