"""A frame of pandas as an Arrow table. The frame's own export fails as a whole if one column has no Arrow type."""

import json
from typing import Any

import numpy as np

from lshdb import _lshdb


def is_pandas(value: object, kind: str) -> bool:
    return any(own.__name__ == kind and own.__module__.partition(".")[0] == "pandas" for own in type(value).__mro__)


def _plain(cell: Any) -> Any:
    return cell.tolist() if hasattr(cell, "tolist") and not isinstance(cell, np.generic) else cell


def _column(name: str, values: Any) -> tuple[Any, Any]:
    """A field and its array. In place of a column that cannot be converted, nulls that are refused if they are used."""
    import pyarrow as pa

    refusals = (pa.ArrowException, TypeError, ValueError, OverflowError)
    # Sparse columns, and cells that are tensors or arrays of several axes, convert only as plain Python values.
    for as_plain in (False, True):
        try:
            array = pa.array([_plain(cell) for cell in values] if as_plain else values, from_pandas=True)
            return pa.field(name, array.type), array
        except refusals as error:
            # The error's own text would show a value.
            cause = f"its values are of mixed or odd types, which pyarrow cannot convert ({type(error).__name__})"
    try:
        # With the type of its first value, a flawed column of vectors is still the one that is chosen.
        kind = pa.array([_plain(cell) for cell in values.dropna()[:1]]).type
    except refusals:
        kind = pa.null()
    return pa.field(name, kind, metadata={_lshdb.UNREADABLE_KEY: cause}), pa.nulls(len(values), kind)


def as_arrow(frame: Any) -> Any:
    """The columns, and then the levels of the index under the names that pyarrow gives them."""
    import pyarrow as pa

    columns = [_column(str(name), values) for name, values in frame.items()]
    names, labels = {field.name for field, _ in columns}, []
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is not None or not is_pandas(values, "RangeIndex"):
            labels.append(f"__index_level_{level}__" if name is None or str(name) in names else str(name))
            columns.append(_column(labels[-1], values))
    schema = pa.schema([field for field, _ in columns], {"pandas": json.dumps({"index_columns": labels})})
    return pa.Table.from_arrays([array for _, array in columns], schema=schema)
