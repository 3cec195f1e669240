"""Rows and payloads from anything that offers the Arrow C stream interface."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, Protocol, TypedDict

import numpy as np

from lshdb import _lshdb
from lshdb.errors import InputError


class Table(Protocol):
    """A table of pyarrow, pandas or polars, or a stream of record batches. For pandas, pyarrow must be installed."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Columns(TypedDict, total=False):
    """Which columns of a table hold what. They need naming only where more than one reading is likely."""

    id_column: str
    vector_column: str
    text_column: str
    set_column: str


def is_table(rows: object) -> bool:
    """Single columns offer the interface too."""
    kind = type(rows)
    return hasattr(kind, "__arrow_c_stream__") and (hasattr(kind, "columns") or hasattr(kind, "schema"))


def payload_columns(table: Table) -> dict[str, list[Any]]:
    """Every column but the row labels that pandas adds."""
    batches = _lshdb.read_payloads(table)
    names = (name for name in batches[0] if not name.startswith("__index_level_"))
    return {name: [value for batch in batches for value in batch[name]] for name in names}


def column_names(payloads: object) -> list[str] | None:
    """The columns of the rows' own table that `payloads` names, unless it holds the values themselves."""
    names = [payloads] if isinstance(payloads, str) else payloads
    return list(names) if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names) else None


def read_table(table: Table, metric: str | None, options: dict[str, Any]) -> "tuple[int, Iterator[_lshdb._Piece]]":
    """The dimension, and at least one piece."""
    reader = _lshdb.Table(table, metric, options)
    first, dim = next(reader, None), reader.dim()
    if dim is None:
        raise InputError("the table has no rows, so the length of its vectors is not known")
    return dim, chain([first or (np.empty((0, dim), np.float32) if dim else [], None, {}, False)], reader)
