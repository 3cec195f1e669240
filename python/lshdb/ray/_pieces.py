"""Cutting a Ray Dataset, or Parquet files, into pieces for tasks."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray.data.block import BlockAccessor

from lshdb._batches import Input
from lshdb._tables import Columns, Location, Table
from lshdb.errors import InputError
from lshdb.ray._files import RowGroup, row_groups

Source = Location | Sequence[Location] | Any
"""A Ray Dataset, or Parquet files and folders of them."""

_ROWS = 1_000_000
# A merge holds every piece open.
_MOST_PIECES = 500


@dataclass(frozen=True)
class Piece:
    """A run of rows: row groups of Parquet files, or blocks in Ray's object store."""

    blocks: list[Any]
    first_row: int
    rows: int
    columns: list[str]
    """Those of the source's first block. Every block's are put in their order."""

    def tables(self) -> Iterator[Any]:
        for block in self.blocks:
            yield _in_order(_as_table(block), self.columns)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """A message counts rows from the start of the piece."""
        try:
            yield
        except InputError as error:
            raise InputError(f"in the piece that starts at row {self.first_row}: {error}") from None


def _as_table(block: Any) -> Any:
    """One Dataset may hold both Arrow tables and pandas frames."""
    return block.to_table() if isinstance(block, RowGroup) else BlockAccessor.for_block(ray.get(block)).to_arrow()


def _in_order(table: Any, columns: list[str]) -> Any:
    """A vector may lie across columns, whose order is then that of its dimensions. Other columns keep their places."""
    names, rank = table.column_names, {name: place for place, name in enumerate(columns)}
    known = iter(sorted((at for at, name in enumerate(names) if name in rank), key=lambda at: rank[names[at]]))
    return table.select([next(known) if name in rank else at for at, name in enumerate(names)])


def workers() -> int:
    return max(1, int(ray.cluster_resources().get("CPU", 1)))


@ray.remote
def _count(block: Any) -> int:
    return len(block)


@ray.remote
def _column_names(blocks: list[Any]) -> list[str]:
    return list(_as_table(blocks[0]).column_names)


def _blocks(source: Any) -> list[tuple[Any, int]]:
    """Each with its number of rows."""
    if not hasattr(source, "to_arrow_refs"):
        return row_groups([os.fspath(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)])
    # Row numbers must mean the same in every run.
    ordered = source.copy(source, _deep_copy=True)
    ordered.context.execution_options.preserve_order = True
    blocks = ordered.to_arrow_refs()
    return list(zip(blocks, ray.get([_count.remote(block) for block in blocks]), strict=True))


def cut(source: Source, rows_per_piece: int | None) -> list[Piece]:
    if not ray.is_initialized():
        raise InputError("call ray.init first, to say which cluster to use")
    blocks = [(block, rows) for block, rows in _blocks(source) if rows > 0]
    total = sum(rows for _, rows in blocks)
    if total == 0:
        raise InputError("the source has no rows")
    least = rows_per_piece or max(min(_ROWS, total // (2 * workers())), math.ceil(total / _MOST_PIECES))
    columns = ray.get(_column_names.remote([blocks[0][0]]))
    pieces, held, start, end = [], [], 0, 0
    for block, rows in blocks:
        held.append(block)
        end += rows
        if end - start >= least or end == total:
            pieces.append(Piece(held, start, end - start, columns))
            held, start = [], end
    return pieces


@dataclass(frozen=True)
class Reading:
    """How to take rows, ids and payloads from a table."""

    metric: Any
    payloads: str | Sequence[str] | None
    columns: Columns

    def of(self, table: Table) -> Input:
        return Input(table, self.metric, None, self.payloads, self.columns)


@ray.remote
def describe(piece: Piece, reading: Reading) -> tuple[int, Any, bool]:
    """The dimension, the metric, and whether the rows have ids."""
    given = reading.of(next(piece.tables()))
    return given.dim, given.metric, next(iter(given)).ids is not None
