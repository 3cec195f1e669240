"""Payload values of the types that the native module does not convert by itself."""

import json
from collections.abc import Mapping, Set
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from lshdb.errors import InputError

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def _for_json(value: object) -> object:
    if isinstance(value, date | Decimal | np.datetime64):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Set):
        return sorted(value, key=repr)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}")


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
    """The value's kind, and its content in a built-in type."""
    if type(value).__name__ in ("NAType", "NaTType"):  # what pandas has for a missing value
        return "plain", None
    if isinstance(value, np.datetime64):
        return _encode_numpy_time(value)
    if isinstance(value, np.floating):
        return "plain", float(value)
    if isinstance(value, np.integer | np.bool_) and not isinstance(value, np.timedelta64):
        return "plain", value.item()
    if isinstance(value, bytearray | memoryview):
        return "plain", bytes(value)
    if isinstance(value, datetime):
        is_utc = value.utcoffset() is not None
        elapsed = value - (_EPOCH.replace(tzinfo=UTC) if is_utc else _EPOCH)
        return "utc" if is_utc else "local", elapsed // _MICROSECOND * 1000 + getattr(value, "nanosecond", 0)
    if isinstance(value, date):
        return "date", (value - _EPOCH.date()).days
    if isinstance(value, Decimal):
        return ("decimal", str(value)) if value.is_finite() else ("plain", float(value))
    if isinstance(value, list | tuple | Set | Mapping | np.ndarray):
        try:
            return "json", json.dumps(
                value, default=_for_json, allow_nan=False, ensure_ascii=False, separators=(",", ":")
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"a list or a dict is stored as JSON, but {error}") from error
    raise InputError(f"a {type(value).__name__} cannot be a payload value; convert it to a text or a number")


def decode(kind: str, data: Any) -> object:
    """The reverse of `encode`. A time that `datetime` cannot hold exactly comes back as numpy's."""
    if kind == "json":
        return json.loads(data)
    if kind == "decimal":
        return Decimal(data)
    if kind == "date":
        return np.datetime64(data, "D").item() if -719162 <= data <= 2932896 else np.datetime64(data, "D")
    if data % 1000 and abs(data) < 2**63:
        return np.datetime64(data, "ns")
    try:
        return (_EPOCH + data // 1000 * _MICROSECOND).replace(tzinfo=UTC if kind == "utc" else None)
    except OverflowError:
        return np.datetime64(data // 1000, "us")
