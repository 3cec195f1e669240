"""From bit strings as users have them to arrays with a value for each byte."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lshdb import _lshdb
from lshdb._arrays import as_numbers

_WHOLE = (bytes, bytearray, str, int, np.integer)
"""The types of which one value can be a whole bit string."""


def as_bits(rows: Any, dim: int | None = None) -> NDArray[Any]:
    """One bit string or many. For queries, the index's `dim` tells a row of numbers from a list of fingerprints."""
    if isinstance(rows, _WHOLE):
        return np.asarray(_lshdb.bit_strings([rows])[0])
    if hasattr(rows, "__array__"):
        rows = np.asanyarray(rows)
        rows = rows.tolist() if rows.dtype.kind in "OU" else rows
    # numpy would drop the zeros at the end of bytes, and make floats of large integers.
    is_list = isinstance(rows, list | tuple) and rows and not isinstance(rows[0], bool)
    if is_list and isinstance(rows[0], _WHOLE) and not _is_one_row(rows, dim):
        return _lshdb.bit_strings(list(rows))
    if isinstance(rows, np.ndarray) and rows.dtype.kind == "S":
        return np.ascontiguousarray(rows).view(np.uint8).reshape(*rows.shape, rows.itemsize)
    array = as_numbers(rows)
    kind, size = array.dtype.kind, array.itemsize
    are_words = array.ndim == 1 and kind in "iu" and size == 8
    if are_words and dim in (None, 8) and (kind == "u" or not _is_one_row(array, dim)):
        array, kind = array.astype(np.uint64)[:, None], "u"
    if (kind, size) not in [("b", 1), ("i", 1), ("u", 8)]:
        return array
    items = np.ascontiguousarray(np.atleast_2d(array), array.dtype.newbyteorder("<")).view(np.uint8)
    packed = _lshdb.pack_bits(items, kind)
    return packed[0] if array.ndim == 1 else packed


def _is_one_row(values: Any, dim: int | None) -> bool:
    return len(values) == dim and all(isinstance(value, int | np.integer) and 0 <= value < 256 for value in values)
