"""Making an index file."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypedDict, Unpack, cast

import numpy as np

from lshdb import _lshdb
from lshdb._arrays import is_rounded
from lshdb._batches import Ids, Input, Payloads, Rows
from lshdb._names import Family, Metric
from lshdb._tables import Columns


class IndexOptions(TypedDict, total=False):
    """The optional keyword arguments of `Store.create`. Sizes follow from the data unless they are given."""

    family: Family
    tables: int | None
    key_bits: int | None
    code_bits: int | None
    seed: int
    planes: Literal["random", "centred", "pca", "rotated-pca"] | None
    band_width: float | None
    standardise: bool
    reduce: int
    whiten: bool
    centres: Literal["kmeans", "sampled", "uniform"]
    separation: float
    rounds: int
    share: float
    margin: float
    shells: bool
    shingle: str | None
    threshold: float | None
    store_as: Literal["f16", "i8", "q4"] | None
    meta: Mapping[str, str] | None
    first_id: int
    force: bool
    threads: int | None
    memory: int | str | None


class BuildOptions(IndexOptions, total=False):
    """The optional keyword arguments of `build` and `Builder`."""

    store: bool
    params: _lshdb.Index | str | os.PathLike[str] | None
    progress: bool | Callable[[str, int, int], object] | None


class _AllOptions(BuildOptions, Columns, total=False):
    pass


@dataclass(frozen=True)
class Built:
    """What a build made."""

    rows: int
    zero_rows: int
    """Rows of zeros under cosine, or empty texts and sets. They are stored, but no search returns them."""
    stored_as: str
    bytes: int
    digest: str
    hashed: bool
    """Whether the rows were hashed. If not, their postings were copied."""
    rounded: bool = False
    """Whether any value had to be rounded to float32."""
    shingle: str | None = None
    """How texts were turned into sets, in an index of texts or sets."""


class Builder:
    """Makes an index from rows that come in batches. Nothing appears at `path` until `finish` succeeds.

    In a `with` block it finishes at the end, unless the block raises.
    """

    def __init__(self, path: str | os.PathLike[str], *, dim: int = 0, metric: Metric, **options: Unpack[BuildOptions]):
        self._path, self._metric = path, metric
        self._native = _lshdb.Builder(path, dim, metric=metric, **options)
        self._rounded = False
        self._is_open = True

    def add(
        self, rows: Rows, ids: Ids | None = None, *, payloads: Payloads | None = None, **columns: Unpack[Columns]
    ) -> None:
        """Adds an array of shape (rows, dim), texts, sets, a table or files. If this raises, the build ends."""
        try:
            self._add(Input(rows, self._metric, ids, payloads, columns, output=self._path))
        except BaseException:
            # Still open, so that a `with` block which swallows the error fails at its end.
            self._native.abandon()
            raise

    def _add(self, given: Input) -> None:
        for batch in given:
            self._native.add(batch, max(0, (given.total or 0) - batch.first_row - len(batch.rows)))
            self._rounded |= batch.rounded
            if isinstance(batch.rows, np.ndarray) and not np.can_cast(batch.rows.dtype, np.float32):
                self._rounded = self._rounded or is_rounded(batch.rows)

    def finish(self) -> Built:
        """Trains, hashes, writes and calibrates the index, and publishes it atomically and durably."""
        self._is_open = False
        return Built(**self._native.finish(), rounded=self._rounded)

    def train(self, *, total_rows: int | None = None) -> Built:
        """In place of `finish`: publishes only the trained parameters, as `lshdb.train` does."""
        self._is_open = False
        return Built(**self._native.train(total_rows), rounded=self._rounded)

    def abandon(self) -> None:
        """Stops, and leaves everything as it was."""
        self._is_open = False
        self._native.abandon()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None and self._is_open:
            self.finish()
        self.abandon()


def split_columns(options: Mapping[str, object]) -> tuple[Columns, dict[str, Any]]:
    """The options that name a table's columns, and the rest."""
    rest = dict(options)
    return cast(Columns, {name: rest.pop(name) for name in Columns.__annotations__ if name in rest}), rest


def build(
    path: str | os.PathLike[str],
    rows: Rows,
    *,
    metric: Metric | None = None,
    ids: Ids | None = None,
    payloads: Payloads | None = None,
    **options: Unpack[_AllOptions],
) -> Built:
    """Makes an index file from an array of shape (rows, dim) of any numeric type and layout, texts, sets or a table.

    `rows` may also be one file or folder, or a list of `Path` objects, which are read as the command reads them.

    Under `metric="hamming"` rows are bit strings: packed `uint8` or `int8`, `uint64` words, `bool`, bytes or hex.

    Vectors need a `metric`. `payloads` is a dict for each row, a dict of columns, or a table. If the rows are a
    table, it may name columns of that, or be "all"; `id_column`, `vector_column` and their like choose the others.

    `ids` are integers or strings; without them, rows are numbered from `first_id`. `meta` is stored with the index.
    `store` makes a store, and `force` replaces an index. `progress` is True for bars, or is called with the stage, the
    work done and the total. `memory` is a budget, in bytes or as "8G". `params` is a file from `train`, or any index,
    whose hash functions are used in place of training. `path` may be an `s3://` or `https://` URL.
    """
    columns, rest = split_columns(options)
    if metric is None and rest.get("params") is not None:
        trained = rest["params"] if isinstance(rest["params"], _lshdb.Index) else _lshdb.open(rest["params"])
        metric, rest["params"] = cast(Metric, trained.metric), trained
    given = Input(rows, metric, ids, payloads, columns, output=path)
    with Builder(path, dim=given.dim, metric=cast(Metric, given.metric), **rest) as builder:
        builder._add(given)
        return builder.finish()


def train(
    path: str | os.PathLike[str],
    rows: Rows,
    *,
    metric: Metric | None = None,
    total_rows: int | None = None,
    **options: Unpack[_AllOptions],
) -> Built:
    """Learns hash functions from the rows, and writes them as an index without rows, for the `params` of `build`.

    Pieces that are built with the same ones merge without hashing again. If the rows are a sample, `total_rows` says
    how many there will be in all. The options are those of `build`.
    """
    columns, rest = split_columns(options)
    given = Input(rows, metric, None, None, columns, output=path)
    with Builder(path, dim=given.dim, metric=cast(Metric, given.metric), **rest) as builder:
        builder._add(given)
        return builder.train(total_rows=total_rows)
