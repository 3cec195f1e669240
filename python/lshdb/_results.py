"""A search's answer as a table, with a row for each result."""

from itertools import chain
from typing import Any

import numpy as np

from lshdb import _lshdb


def _columns(found: _lshdb.Found) -> dict[str, Any]:
    """The answer's own columns as arrays, and then the groups and the payloads as lists."""
    ids, distances, groups, payloads = found.ids, found.distances, found.groups, found.payloads
    own: dict[str, Any] = {}
    counts = np.array([len(ids)])
    if distances.ndim == 2 or distances.dtype == object:
        counts = np.array([len(row) for row in ids], np.int64)
        if found.query_ids is None:
            own["query"] = np.repeat(np.arange(len(ids)), counts)
        else:
            own["query_id"] = np.repeat(found.query_ids, counts)
        ids, distances = (np.concatenate(list(it)) if it.ndim == 1 else it.ravel() for it in (ids, distances))
        groups, payloads = (None if it is None else list(chain.from_iterable(it)) for it in (groups, payloads))
    own |= {"rank": np.arange(len(ids)) - np.repeat(counts.cumsum() - counts, counts), "id": ids, "distance": distances}
    if groups is not None:
        own["group"] = groups
    selected = {name: [row[name] for row in payloads or ()] for name in (payloads[0] if payloads else found._columns)}

    def free(name: str) -> str:
        return free(f"_{name}") if name in selected else name

    return {free(name): values for name, values in own.items()} | selected


def to_arrow(found: _lshdb.Found) -> Any:
    import pyarrow  # It is optional.

    columns = _columns(found)
    typed = pyarrow.table(_lshdb.TypedColumns({name: it for name, it in columns.items() if isinstance(it, list)}))

    def column(name: str, values: Any) -> Any:
        if isinstance(values, list):
            return typed[name]
        return pyarrow.array(values, pyarrow.string() if values.dtype == object else None)

    return pyarrow.table({name: column(name, values) for name, values in columns.items()})


def to_pandas(found: _lshdb.Found) -> Any:
    import pandas  # It is optional.

    def column(values: Any) -> Any:
        # Beside a null or a float, pandas would make floats of integers, and so round the large ones.
        is_large = isinstance(values, list) and any(isinstance(it, int) and abs(it) > 2**53 for it in values)
        return pandas.Series(values, dtype=object) if is_large else values

    return pandas.DataFrame({name: column(values) for name, values in _columns(found).items()})
