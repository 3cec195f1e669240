"""Making an index file."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import TracebackType
from typing import Literal, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from lshdb import _lshdb
from lshdb._arrays import is_rounded
from lshdb._batches import Ids, as_rows, batches

Metric = Literal["cosine", "l2", "ip", "jaccard"]


class IndexOptions(TypedDict, total=False):
    """The optional keyword arguments of `Store.create`. Sizes follow from the data unless they are given."""

    family: Literal["voronoi", "hyperplane", "sphere", "pstable", "minhash"]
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
    store_as: Literal["f16", "i8"] | None
    meta: Mapping[str, str] | None
    first_id: int
    force: bool
    threads: int | None


class BuildOptions(IndexOptions, total=False):
    """The optional keyword arguments of `build` and `Builder`."""

    store: bool
    progress: bool | Callable[[str, int, int], object] | None


@dataclass(frozen=True)
class Built:
    """What a build made."""

    rows: int
    zero_rows: int
    """Rows of zeros under cosine. They are stored, but no search returns them."""
    stored_as: str
    bytes: int
    digest: str
    rounded: bool = False
    """Whether any value had to be rounded to float32."""


class Builder:
    """Makes an index from rows that come in batches. Nothing appears at `path` until `finish` succeeds.

    In a `with` block it finishes at the end, unless the block raises.
    """

    def __init__(self, path: str | os.PathLike[str], *, dim: int, metric: Metric, **options: Unpack[BuildOptions]):
        self._native = _lshdb.Builder(path, dim, metric=metric, **options)
        self._rounded = False
        self._is_open = True

    def add(self, vectors: ArrayLike, ids: Ids | None = None) -> None:
        """Adds an array of shape (rows, dim). If this raises, the whole build is abandoned."""
        try:
            self._add(vectors, ids)
        except BaseException:
            # Still open, so that a `with` block which swallows the error fails at its end.
            self._native.abandon()
            raise

    def _add(self, vectors: ArrayLike, ids: Ids | None) -> None:
        for batch in batches(vectors, ids):
            self._native.add(*batch)
            if not self._rounded and not np.can_cast(batch.rows.dtype, np.float32):
                self._rounded = is_rounded(batch.rows)

    def finish(self) -> Built:
        """Trains, hashes, writes and calibrates the index, and publishes it atomically and durably."""
        self._is_open = False
        return Built(**self._native.finish(), rounded=self._rounded)

    def abandon(self) -> None:
        """Stops, and leaves everything as it was."""
        self._is_open = False
        self._native.abandon()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None and self._is_open:
            self.finish()
        self.abandon()


def build(
    path: str | os.PathLike[str],
    vectors: ArrayLike,
    *,
    metric: Metric,
    ids: Ids | None = None,
    **options: Unpack[BuildOptions],
) -> Built:
    """Makes an index file from an array of shape (rows, dim), of any numeric type and layout.

    `ids` are integers or strings; without them, rows are numbered from `first_id`. `meta` is stored with the index.
    `store` makes a store, and `force` replaces an index. `progress` is True for bars, or is called with the stage, the
    work done and the total.
    """
    array = as_rows(vectors)
    builder = Builder(path, dim=array.shape[1], metric=metric, **options)
    builder.add(array, ids)
    return builder.finish()
