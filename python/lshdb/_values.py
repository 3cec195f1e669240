"""Payload values of the types that the native module does not convert by itself."""

import json
from collections.abc import Mapping, Set
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from lshdb._tables import payload_columns
from lshdb.errors import InputError

ABSENT = ...
"""Stands for a key that a row's dict lacks. An upsert keeps the value that the row had."""

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# `json.loads` would spend most of its time looking for white space.
_read_json = json.JSONDecoder().raw_decode


def typed_column(values: Any) -> Any:
    """A column of pandas, polars or Arrow as values of their own types. Iterating over it would widen its floats."""
    library = type(values).__module__.partition(".")[0]
    if library == "pandas" and hasattr(values, "to_numpy") and values.ndim == 1:
        if not hasattr(values.dtype, "pyarrow_dtype"):
            if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
                return values.to_numpy()
            items = getattr(values, "array", values)
            return [None if is_missing else value for value, is_missing in zip(items, values.isna(), strict=True)]
    elif library == "polars" and hasattr(values, "to_frame"):
        return values.to_list() if values.dtype.is_object() else payload_columns(values.to_frame("values"))["values"]
    elif library != "pyarrow" or not hasattr(values, "type"):
        return values
    import pyarrow  # It is optional, and has made the column.

    return payload_columns(pyarrow.table({"values": values}))["values"]


def plain_column(values: Any) -> Any:
    """numpy converts a whole array much faster than one item at a time, but times and narrow floats lose their type."""
    if not isinstance(values, np.ndarray) or values.dtype.kind in "mMV":
        return values
    return values if values.dtype.kind == "f" and values.dtype.itemsize < 8 else values.tolist()


def _encode_duration(value: np.timedelta64 | timedelta) -> tuple[str, object]:
    if isinstance(value, timedelta):
        return "plain", (value // _MICROSECOND * 1000 + getattr(value, "nanoseconds", 0)) / 10**9
    if np.datetime_data(value.dtype)[0] in ("Y", "M", "generic") and not np.isnat(value):
        raise InputError("a timedelta64 of years, months or no unit has no length in seconds")
    return "plain", None if np.isnat(value) else float(value / np.timedelta64(1, "s"))


def _encode_array(value: np.ndarray[Any, Any]) -> tuple[str, object]:
    if value.ndim > 0:
        return "plain", list(plain_column(value))
    if value.dtype == object:
        raise InputError("an array of one object with no axis cannot be a payload value; take the object out")
    return encode(value[()])


def _encode_numpy_time(value: np.datetime64) -> tuple[str, object]:
    if np.isnat(value):
        return "plain", None
    unit = np.datetime_data(value.dtype)[0]
    if unit in ("Y", "M", "W", "D"):
        return "date", int(value.astype("datetime64[D]").astype(np.int64))
    # Only 584 years fit 64 bits of nanoseconds.
    unit, nanos = ("ns", 1) if unit in ("ns", "ps", "fs", "as") else ("us", 1000)
    return "local", int(value.astype(f"datetime64[{unit}]").astype(np.int64)) * nanos


def encode(value: object) -> tuple[str, object]:
    """The value's kind, and its content in a built-in type. Each is stored as the same value in a table would be."""
    if value is ABSENT:
        return "absent", None
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):  # missing, in pandas and numpy
        return "plain", None
    if isinstance(value, np.datetime64):
        return _encode_numpy_time(value)
    if isinstance(value, np.timedelta64 | timedelta):
        return _encode_duration(value)
    if isinstance(value, np.floating):
        return value.dtype.name if value.itemsize < 8 else "plain", float(value)
    if isinstance(value, np.integer | np.bool_):
        return "plain", value.item()
    if isinstance(value, bytearray | memoryview):
        return "plain", bytes(value)
    if isinstance(value, datetime):
        is_utc = value.utcoffset() is not None
        elapsed = value - (_UTC_EPOCH if is_utc else _EPOCH)
        return "utc" if is_utc else "local", elapsed // _MICROSECOND * 1000 + getattr(value, "nanosecond", 0)
    if isinstance(value, date):
        return "date", (value - _EPOCH.date()).days
    if isinstance(value, Decimal):
        return ("decimal", str(value)) if value.is_finite() else ("plain", float(value))
    if isinstance(value, UUID):
        return "plain", str(value)
    if isinstance(value, time) and value.tzinfo is None:
        return "plain", value.isoformat("milliseconds" if value.microsecond % 1000 == 0 < value.microsecond else "auto")
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if isinstance(value, np.void) and value.dtype.names:
        return "plain", {name: value[name] for name in value.dtype.names}
    if isinstance(value, Set):
        return "plain", sorted(value, key=repr)
    if isinstance(value, Mapping):
        return "plain", dict(value)
    if (column := typed_column(value)) is not value:
        return "plain", list(plain_column(column))
    raise InputError(f"a {type(value).__name__} cannot be a payload value; convert it to a text or a number")


def decode(kind: str, data: Any) -> object:
    """The reverse of `encode`. A time that `datetime` cannot hold exactly comes back as numpy's."""
    if kind == "json":
        return _read_json(data)[0]
    if kind == "decimal":
        return Decimal(data)
    if kind == "date":
        return np.datetime64(data, "D").item() if -719162 <= data <= 2932896 else np.datetime64(data, "D")
    if data % 1000 and abs(data) < 2**63:
        return np.datetime64(data, "ns")
    try:
        return (_UTC_EPOCH if kind == "utc" else _EPOCH) + data // 1000 * _MICROSECOND
    except OverflowError:
        return np.datetime64(data // 1000, "us")
