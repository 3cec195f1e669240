"""Cutting the rows that a user gives into batches, so that no copy of them all is made."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lshdb import _lshdb
from lshdb._arrays import as_numbers
from lshdb._bits import as_bits
from lshdb._names import DOCUMENT_METRIC
from lshdb._pandas import is_pandas
from lshdb._tables import (
    Columns,
    Location,
    Paths,
    Table,
    column_names,
    gathered,
    is_table,
    known_length,
    open_table,
    paths_of,
    payload_columns,
    read_pieces,
)
from lshdb._values import ABSENT, plain_column, typed_column
from lshdb.errors import InputError

Ids = Iterable[int] | Iterable[str]
Document = str | Iterable[str] | Iterable[int]
"""A text, or a set of strings or integers."""
Rows = ArrayLike | Iterable[Document] | Table | Paths
Payloads = Iterable[Mapping[str, Any] | None] | Mapping[str, Iterable[Any]] | Table | str | Sequence[str]
"""A dict for each row, a list for each column, or a table. Of a table or files, also column names or "all"."""

Column = Sequence[Any] | NDArray[Any]

_BATCH_VALUES = 1 << 20
_BATCH_DOCUMENTS = 4096
_NO_METRIC = (
    'give a metric: "cosine", "l2" or "ip" for vectors, "hamming" for bit strings, '
    f'or "{DOCUMENT_METRIC}" for sets of numbers'
)


class Batch(NamedTuple):
    rows: NDArray[Any] | list[Any]
    """An array of vectors, or a list of texts and sets."""
    ids: Column | None
    payloads: dict[str, Column]
    first_row: int
    rounded: bool
    """Whether any value has been rounded to float32 already."""


def as_column(values: Any, what: str, rows: int | None = None) -> Column:
    """`values` as something to slice by position, with one value for each of `rows` if that is given."""
    if isinstance(values, str | bytes | bytearray | Set | Mapping) or is_table(values) or not np.iterable(values):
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


def _as_rows(rows: Any, metric: str | None) -> tuple[NDArray[Any] | list[Any], str]:
    """The rows as an array of vectors or a list of documents, and the metric, which texts and sets imply."""
    if metric not in (None, DOCUMENT_METRIC):
        array = as_bits(rows) if metric == "hamming" else as_numbers(rows)
        if array.ndim != 2:
            raise InputError(f"expected an array of shape (rows, dimensions), found {array.shape}; reshape it")
        return array, metric
    documents = as_column(rows, "the texts or sets")
    if not (isinstance(documents, np.ndarray) and documents.dtype != object):
        documents = ["" if _is_missing(document) else document for document in documents]
    if metric is None and not _is_documents(documents):
        raise InputError(_NO_METRIC)
    return documents if isinstance(documents, list) else list(documents), DOCUMENT_METRIC


def _is_missing(value: object) -> bool:
    """None, or what pandas has in its place. As in a table, such a text or set is an empty one."""
    return value is None or (isinstance(value, float) and value != value) or type(value).__name__ == "NAType"


def _is_documents(rows: Column) -> bool:
    """Lists of numbers could be either, so they do not count."""
    for row in rows:
        if isinstance(row, str) and not row:
            continue
        if isinstance(row, str | Set):
            return True
        for item in row if np.iterable(row) else ():
            return isinstance(item, str)
    return (not isinstance(rows, np.ndarray) or rows.dtype.kind == "U") and not any(
        np.isscalar(row) and row != "" for row in rows
    )


def _as_columns(payloads: Any, rows: int | None) -> dict[str, Column]:
    if is_table(payloads):
        payloads = payload_columns(payloads)
    elif not isinstance(payloads, Mapping):
        dicts: list[Any] = [{} if row is None else row for row in as_column(payloads, "payloads", rows)]
        if not all(isinstance(row, Mapping) for row in dicts):
            raise InputError("payloads must be a dict for each row, a dict of columns, or a table")
        names = dict.fromkeys(name for row in dicts for name in row)
        payloads = {name: [row.get(name, ABSENT) for row in dicts] for name in names}
    for name in payloads:
        if not isinstance(name, str):
            raise InputError(f"a column's name must be a string, not {name!r}")
    return {name: as_column(typed_column(values), f"values of {name!r}", rows) for name, values in payloads.items()}


def _own_ids(rows: Any) -> Ids | None:
    """The index of a pandas Series, if it is named as a column of ids would be."""
    return rows.index if is_pandas(rows, "Series") and str(rows.index.name).lower() == "id" else None


class Input:
    """Rows with their ids and payloads, as at least one batch, so that even no rows have their dimension checked.

    Ids and payloads that are given apart take the place of a table's own. `output` is the file that will be written,
    and `append_to` the index that the rows are for, or a call that gives it or describes it. If `is_update`, a table
    gives only ids and payloads.
    """

    def __init__(
        self,
        rows: Rows,
        metric: str | None,
        ids: Ids | None,
        payloads: Payloads | None,
        columns: Columns,
        *,
        output: Location | None = None,
        append_to: _lshdb.Index | Callable[[], object] | None = None,
        is_update: bool = False,
    ):
        for name in columns.keys() - Columns.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        rows = gathered(rows)
        self.total: int | None
        """The number of rows, if it is known before they are read."""
        paths = paths_of(rows)
        if paths is not None or is_table(rows):
            names, is_all = column_names(payloads), isinstance(payloads, str) and payloads == "all"
            options = {**columns, "without_ids": ids is not None, "payloads": names, "all_payloads": is_all}
            if append_to is not None and payloads is not None and names is None:
                options["payloads"] = []
            options["append_to"], options["is_update"] = append_to() if callable(append_to) else append_to, is_update
            # These come first, since they may be queries on a connection that has one stream at a time.
            self._take_apart(ids, payloads if names is None else None, known_length(rows))
            if paths is None:
                reader = open_table(cast(Table, rows), metric, options)
            else:
                reader = _lshdb.Table.of_files(paths, metric, options, output)
                self.total = reader.rows()
            if (metric := metric or reader.metric()) is None:
                raise InputError(_NO_METRIC)
            self.metric = metric
            self.dim, self._pieces = read_pieces(reader, metric)
        elif columns:
            raise InputError(f"{next(iter(columns))} is for tables and files, and the rows are neither")
        else:
            listed, self.metric = _as_rows(rows, metric)
            self.dim = 0 if isinstance(listed, list) else listed.shape[1]
            step = _BATCH_DOCUMENTS if isinstance(listed, list) else max(1, _BATCH_VALUES // max(1, self.dim))
            self._pieces = ((listed[at : at + step], None, {}, False) for at in range(0, max(1, len(listed)), step))
            self._take_apart(_own_ids(rows) if ids is None else ids, payloads, len(listed))

    def _take_apart(self, ids: Ids | None, payloads: Payloads | None, total: int | None) -> None:
        self.total = total
        self._ids = None if ids is None else as_column(ids, "ids", total)
        self._columns = {} if payloads is None else _as_columns(payloads, total)

    def __iter__(self) -> Iterator[Batch]:
        start = 0
        for rows, ids, columns, rounded in self._pieces:
            piece = slice(start, start + len(rows))
            given = {name: plain_column(values[piece]) for name, values in self._columns.items()}
            yield Batch(rows, ids if self._ids is None else self._ids[piece], columns | given, start, rounded)
            start = piece.stop
        # The length of a stream shows only now.
        for values in [*self._columns.values(), *([] if self._ids is None else [self._ids])]:
            as_column(values, "ids or payloads", start)
