"""From whatever numpy accepts to the float32 rows that the engine takes."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lshdb.errors import InputError


def as_numbers(vectors: ArrayLike) -> NDArray[Any]:
    """A view of `vectors` as one vector or many. Arrays are not copied, so a memory map stays on the disk."""
    if np.ma.is_masked(vectors):
        raise InputError("the vectors have masked values; fill them, or drop their rows")
    try:
        array = np.asarray(vectors)
        if array.dtype == object:  # as a pandas column of lists is
            array = np.array(array.tolist())
        if array.dtype == object and all(isinstance(value, Decimal | Real) for value in array.flat):
            array = array.astype(np.float64)
    except (ValueError, OverflowError) as error:
        raise InputError(f"the vectors must be rows of equal length: {error}") from error
    if array.dtype == object and array.ndim == 0:
        kind = type(vectors).__name__
        raise InputError(f"a {kind} holds no vectors that lshdb can read; give an array, or collect it into a table")
    # bfloat16 and its kin are known to numpy only by the casts that they offer.
    if array.dtype.kind not in "fiub" and not np.can_cast(array.dtype, np.float32):
        raise InputError(f"the vectors must be real numbers, not {array.dtype}")
    if array.ndim not in (1, 2):
        raise InputError(f"expected an array of shape (rows, dimensions), found {array.shape}")
    return array


def is_rounded(array: NDArray[Any]) -> bool:
    """Whether float32 changes any value."""
    narrow = array.astype(np.float32)
    if array.dtype.kind not in "iu":
        return bool((narrow != array).any())
    # Compared directly, both sides would first be rounded to float64.
    return bool((narrow >= np.iinfo(array.dtype).max + 1.0).any() or (narrow.astype(array.dtype) != array).any())


def as_float32(vectors: ArrayLike, first_row: int) -> NDArray[np.float32]:
    """A C-ordered float32 copy. Errors count rows from `first_row`."""
    array = as_numbers(vectors)
    with np.errstate(over="ignore"):
        narrow = np.array(array, dtype=np.float32, order="C")
    if array.dtype.itemsize > narrow.dtype.itemsize and np.isinf(narrow).any():
        row, column = np.argwhere(np.isinf(np.atleast_2d(narrow)))[0]
        value = np.atleast_2d(array)[row, column]
        raise InputError(
            f"row {first_row + row}, column {column} is {value}; every value must be a finite number that fits float32"
        )
    return narrow
