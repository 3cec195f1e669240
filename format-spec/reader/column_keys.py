"""The keys of a payload, as columns.md defines them."""

import json
import math
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from .errors import FormatError
from .records import Choice
from .times import spelled_time, starts_with_year

MEMBER, ITEMS = b"\xf0", b"\xe0"
SPELLED_TIME = 7
NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE)


class ColumnKey(NamedTuple):
    data: bytes  # First, so that keys sort by it. The other fields follow from it.
    path: bytes
    is_item: bool
    time_text: bytes | None  # Only in class 7.


def whole(n: int) -> bytes:
    size = ((~n if n < 0 else n).bit_length() + 7) // 8
    return bytes([0x7F - size if n < 0 else 0x80 + size]) + (n % (1 << 8 * size)).to_bytes(size, "big")


def real(x: float) -> bytes:
    bits = int.from_bytes(struct.pack(">d", x), "big")
    return (bits ^ (2**64 - 1 if bits >> 63 else 2**63)).to_bytes(8, "big")


def time(nanoseconds: int) -> bytes:
    return b"".join(map(whole, divmod(nanoseconds, 10**9)))


def utf8_of(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # JSON can spell half a pair.


def classify(kind: str, value: Any) -> tuple[int, bytes]:
    """The class and bytes of a value that is not looked into."""
    match kind:
        case "null":
            return 0, b""
        case "bool":
            return 1, bytes([value])
        case "integer":
            return 2, whole(value)
        case "float":
            return (0, b"") if math.isnan(value) else (3, real(value))
        case "decimal" if len(value) < 128 and NUMBER.fullmatch(value):
            return 4, real(float(value)) + value.encode()
        case "date":
            return 5, whole(value)
        case "timestamp":
            return 6, time(value[0]) + bytes([value[1]])
        case "text":
            data = utf8_of(value)
            if not starts_with_year(value):
                return 9, data[:128]
            if (spelled := spelled_time(value)) is None:
                return 8, data[:128]
            if len(data) < 128:
                return SPELLED_TIME, time(spelled) + data
        case "bytes":
            return 10, value[:128]
    return {"listed": 11, "list": 12, "record": 13}.get(kind, 14), b""


def key(path: bytes, value: Choice, is_item: bool = False) -> ColumnKey:
    number, data = classify(*value)
    time_text = utf8_of(value.value) if number == SPELLED_TIME else None
    return ColumnKey(path + bytes([number]) + data, path, is_item, time_text)


def json_integer(digits: str) -> Choice:
    if digits == "-0":
        return Choice("float", -0.0)
    fits = len(digits) <= 20 and -(2**63) <= int(digits) < 2**64
    return Choice("integer", int(digits)) if fits else Choice("decimal", digits)


def tagged(parsed: Any) -> Choice:
    kinds = {type(None): "null", bool: "bool", float: "float", str: "text", list: "list", dict: "record"}
    return parsed if isinstance(parsed, Choice) else Choice(kinds[type(parsed)], parsed)


def keys(value: Choice, path: bytes = b"") -> Iterator[ColumnKey]:
    """A key may come more than once."""
    if value.kind == "json" and len(value.value.encode()) <= 65536:
        try:
            value = tagged(json.loads(value.value, parse_int=json_integer))
        except (ValueError, RecursionError):
            raise FormatError("a payload's JSON is malformed") from None
    if value.kind == "list":
        items = [tagged(item) for item in value.value]
        if len(items) <= (16 if any(item.kind in ("float", "list", "record") for item in items) else 1024):
            yield from (key(path + ITEMS, item, is_item=True) for item in items)
            value = Choice("listed")
    elif value.kind == "record":
        for name, member in value.value.items():
            step = utf8_of(name)
            if member is not None and len(path) + 2 + len(step) <= 255:
                yield from keys(tagged(member), path + MEMBER + bytes([len(step)]) + step)
    yield key(path, value)
