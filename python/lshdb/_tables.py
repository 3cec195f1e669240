"""Rows and payloads from files, and from anything that offers the Arrow C stream interface."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Literal, Protocol, TypedDict

import numpy as np

from lshdb import _lshdb
from lshdb._names import DOCUMENT_METRIC
from lshdb._pandas import as_arrow, is_pandas
from lshdb.errors import InputError

Location = str | os.PathLike[str]
Paths = Location | Iterable[os.PathLike[str]]
"""One file or folder, or several as `Path` objects. A list of `str` is a list of texts."""
FILE_OPTIONS = ("format", "delimiter", "header", "encoding")


class Table(Protocol):
    """A table of pyarrow, pandas or polars, or a stream of record batches. For pandas, pyarrow must be installed."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Columns(TypedDict, total=False):
    """Which columns of a table hold what, and how files are read. Needed only where several readings are likely."""

    id_column: str
    vector_column: str
    text_column: str
    set_column: str
    id_type: Literal["integer", "string"]
    format: str
    delimiter: str
    header: bool
    encoding: str


def is_table(rows: object) -> bool:
    """Single columns offer the interface too."""
    kind = type(rows)
    return hasattr(kind, "__arrow_c_stream__") and (hasattr(kind, "columns") or hasattr(kind, "schema"))


def paths_of(rows: object) -> list[Location] | None:
    """The files and folders that `rows` names, unless it holds the rows themselves."""
    if isinstance(rows, str) and "://" not in rows and not os.path.lexists(rows):
        raise InputError(f"there is no file or folder {rows[:100]!r}; if it is a text, put it in a list")
    if isinstance(rows, str | os.PathLike):
        return [rows]
    if not isinstance(rows, list | tuple) or not rows or not isinstance(rows[0], os.PathLike):
        return None
    if not all(isinstance(path, os.PathLike) for path in rows):
        raise InputError("a list holds either paths, each as a Path, or texts; not both")
    return list(rows)


def gathered(rows: Any) -> Any:
    """An iterator as a list. Paths are sorted, since `Path.glob` gives them in no fixed order."""
    if not isinstance(rows, Iterator) or is_table(rows):
        return rows
    rows = list(rows)
    return sorted(rows) if paths_of(rows) else rows


def known_length(table: Any) -> int | None:
    """The rows of a table that is in memory. Asking a DuckDB relation would run a query, and end its open stream."""
    is_in_memory = type(table).__module__.partition(".")[0] in ("pyarrow", "pandas", "polars")
    return len(table) if is_in_memory and hasattr(type(table), "__len__") else None


def _exportable(table: Table) -> Table:
    return as_arrow(table) if is_pandas(table, "DataFrame") else table


def payload_columns(table: Table) -> dict[str, list[Any]]:
    """Every column but the row labels that pandas adds."""
    batches = _lshdb.read_payloads(_exportable(table))
    return {name: [value for batch in batches for value in batch[name]] for name in batches[0]}


def column_names(payloads: object) -> list[str] | None:
    """The columns of the rows' own table that `payloads` names, unless it holds the values themselves."""
    names = [payloads] if isinstance(payloads, str) else payloads
    return list(names) if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names) else None


def open_table(table: Table, metric: str | None, options: dict[str, Any]) -> _lshdb.Table:
    for name in options.keys() & FILE_OPTIONS:
        raise InputError(f"{name} is for files, and the rows are a table")
    return _lshdb.Table(_exportable(table), metric, options)


def read_pieces(reader: _lshdb.Table, metric: str) -> "tuple[int, Iterator[_lshdb._Piece]]":
    """The dimension, and at least one piece."""
    first, dim = next(reader, None), reader.dim()
    if dim is None:
        raise InputError("the table has no rows, so the length of its vectors is not known")
    no_rows: Any = [] if (reader.metric() or metric) == DOCUMENT_METRIC else np.empty((0, dim), np.float32)
    return dim, chain([first or (no_rows, None, {}, False)], reader)
