"""Cutting the rows that a user gives into batches, so that no copy of them all is made."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lshdb._arrays import as_numbers
from lshdb.errors import InputError

Ids = Iterable[int] | Iterable[str]

_BATCH_VALUES = 1 << 20


class Batch(NamedTuple):
    rows: NDArray[Any]
    ids: Sequence[Any] | NDArray[Any] | None
    more: int
    """The rows that are known to follow."""


def as_rows(vectors: ArrayLike) -> NDArray[np.generic]:
    array = as_numbers(vectors)
    if array.ndim != 2:
        raise InputError(f"expected an array of shape (rows, dimensions), found {array.shape}; reshape it")
    return array


def batches(vectors: ArrayLike, ids: Ids | None) -> Iterator[Batch]:
    """At least one batch, so that even an empty array has its dimension checked."""
    array = as_rows(vectors)
    if isinstance(ids, str | bytes | bytearray | set | frozenset | Mapping) or not (ids is None or np.iterable(ids)):
        raise InputError(f"ids must be a sequence with one id for each row, not of type {type(ids).__name__}")
    listed = ids if ids is None or isinstance(ids, np.ndarray) else list(ids)
    if listed is not None and len(listed) != len(array):
        raise InputError(f"there are {len(array)} rows but {len(listed)} ids")
    step = max(1, _BATCH_VALUES // max(1, array.shape[1]))
    for start in range(0, max(1, len(array)), step):
        end = min(start + step, len(array))
        yield Batch(array[start:end], None if listed is None else listed[start:end], len(array) - end)
