"""The records, in the order and with the names that the specification gives them."""

import struct
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .arithmetic import Array
from .errors import FormatError, require


class Cursor:
    """Reads bytes in order, and never past their end."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def take(self, count: int) -> bytes:
        require(0 <= count <= len(self.data) - self.at, "a record is cut short")
        self.at += count
        return self.data[self.at - count : self.at]

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout)))


class Choice(NamedTuple):
    kind: str
    value: Any = None


Decoder = Callable[[Cursor], Any]


def decode(decoder: Decoder, data: bytes) -> Any:
    cursor = Cursor(data)
    value = decoder(cursor)
    require(cursor.at == len(data), "a record has bytes left over")
    return value


def uint(cursor: Cursor, bits: int = 64) -> int:
    value = 0
    for shift in range(0, bits, 7):
        byte = cursor.take(1)[0]
        value |= (byte & 127) << shift
        if byte < 128 and value >> bits == 0:
            return value
    raise FormatError("an integer is too long")


def signed(cursor: Cursor) -> int:
    # Payloads hold both −2⁶³ and 2⁶⁴ − 1, so 64 bits are too few.
    value = uint(cursor, 128)
    return (value >> 1) ^ -(value & 1)


def boolean(cursor: Cursor) -> bool:
    byte = cursor.take(1)[0]
    require(byte < 2, "a bool is neither 0 nor 1")
    return byte == 1


def utf8(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise FormatError("a string is not UTF-8") from None


def f32(cursor: Cursor) -> np.float32:
    return np.float32(cursor.unpack("f")[0])


def f64(cursor: Cursor) -> float:
    return float(cursor.unpack("d")[0])


def f32s(cursor: Cursor) -> Array:
    return np.frombuffer(cursor.take(4 * uint(cursor)), "<f4")


def raw(cursor: Cursor) -> bytes:
    return cursor.take(uint(cursor))


def fixed(count: int) -> Decoder:
    return lambda c: c.take(count)


def string(cursor: Cursor) -> str:
    return utf8(raw(cursor))


def option(item: Decoder) -> Decoder:
    return lambda c: item(c) if boolean(c) else None


def many(item: Decoder) -> Decoder:
    # Every item takes a byte, so a false count runs out of input before it runs out of memory.
    return lambda c: [item(c) for _ in range(uint(c))]


def rest(item: Decoder) -> Decoder:
    """Items without a count, up to the end."""

    def read(cursor: Cursor) -> list[Any]:
        items = []
        while cursor.at < len(cursor.data):
            items.append(item(cursor))
        return items

    return read


def record(**fields: Decoder) -> Decoder:
    return lambda c: SimpleNamespace(**{name: field(c) for name, field in fields.items()})


def choice(**alternatives: Decoder | None) -> Decoder:
    def read(cursor: Cursor) -> Choice:
        place = uint(cursor)
        require(place < len(alternatives), f"choice {place} is none of {', '.join(alternatives)}")
        kind, fields = list(alternatives.items())[place]
        return Choice(kind, fields(cursor) if fields else None)

    return read


def names(listed: str) -> Decoder:
    read = choice(**dict.fromkeys(listed.split()))
    return lambda c: read(c).kind


def untagged(**alternatives: Decoder) -> Decoder:
    """A choice whose alternatives Python's own types tell apart."""
    read = choice(**alternatives)
    return lambda c: read(c).value


# The formatter would give each field a line, and hide the likeness to the specification.
# fmt: off
MAP = many(lambda c: (string(c), string(c)))

SPHERE_OPTIONS = record(standardise=boolean, reduce=uint, whiten=boolean, centres=names("kmeans sampled uniform"),
                        separation=f64, rounds=uint, share=f64, margin=f64, shells=boolean)
RECIPE = record(metric=names("cosine l2 ip jaccard hamming"),
                family=names("voronoi hyperplane sphere pstable minhash majority"),
                tables=option(uint), key_bits=option(uint), code_bits=option(uint), seed=uint,
                planes=option(names("random centred pca rotated-pca")), band_width=option(f64), spheres=SPHERE_OPTIONS,
                shingle=option(choice(char=uint, word=uint, growing=uint)), threshold=option(f64),
                store_as=option(names("f16 i8 q4")))
MANIFEST = record(recipe=RECIPE, dim=uint, element=names("u8 i8 f16 bf16 f32 scaled-i8 q4"), rows=uint, zero_rows=uint,
                  ids=choice(numbered=uint, integers=None, strings=None), next_id=uint,
                  shape=record(tables=uint, key_bits=uint, code_bits=uint, buckets=uint), is_flat=boolean)
EFFORTS = many(record(route=names("buckets codes exact"), k=uint,
                      points=many(record(recall=f32, reach=f32, depth=f32, cost=f32))))
CALIBRATION = record(curves=many(many(record(difficulty=f32, efforts=lambda c: [f32(c) for _ in range(30)]))),
                     candidates=f32, offsets=f32s)
VALUE = choice(null=None, bool=boolean, integer=signed, float=f64, text=string, bytes=raw, date=signed,
               timestamp=lambda c: (signed(c), boolean(c)), decimal=string, json=string)
DOCUMENT = untagged(text=string, set=many(untagged(integer=signed, text=string)))

SPACE = record(unit_length=boolean, scale=f32, origin=f32s)
MATRIX = record(rows=uint, width=uint, values=raw)
SPHERES = record(squares=f32s, spheres=many(record(centre=uint, inner=f32, outer=f32, deviation=f32)), margin=f32)
BANDS = record(code_width=f32, key_width=f32, shifts=f32s, multipliers=many(uint))
PARAMETERS = choice(
    voronoi=record(space=SPACE, signs=f32s, centres=record(width=uint, scales=f32s, values=raw), squares=f32s),
    tables=record(space=SPACE, preparation=option(choice(scales=f32s, axes=MATRIX)), functions=MATRIX,
                  cuts=choice(signs=None, spheres=SPHERES, bands=BANDS)),
    minhash=record(masks=many(uint), multipliers=many(uint)),
    majority=raw)

LISTED = record(name=fixed(16), digest=string)
SETTINGS = record(identity=fixed(16), dim=uint, recipe=RECIPE, metadata=MAP)
COUNTERS = record(generation=uint, next_id=uint, text_ids=option(boolean), columns=many(string), queries=option(LISTED))
RECORDS = record(dim=uint, values=raw, documents=many(DOCUMENT), ids=option(many(untagged(integer=uint, text=string))),
                 payloads=many(record(name=string, values=many(VALUE))))
UNIT = choice(part=LISTED, unsealed=RECORDS)
RECEIPT = record(key=fixed(16), sequence=uint, digest=fixed(8), appended=uint, replaced=uint, deleted=uint,
                 first_id=option(uint))
ENTRY = record(next_id=uint, text_ids=option(boolean), columns=many(string),
               deleted=many(record(age=uint, rows=many(uint))), appended=option(RECORDS), receipts=rest(RECEIPT))

BUNDLED = record(bundle=uint, start=uint, size=uint, hash=fixed(16))
TABLE = many(record(key=uint, value=choice(inline=raw, bundled=BUNDLED)))
OBJECT = record(content=choice(part=fixed(16), bundle=fixed(16)), sequence=uint)
COMMIT = record(sequence=uint, nonce=fixed(16), identity=fixed(16), generation=uint,
                head=TABLE, units=TABLE, deleted=TABLE, bundles=many(record(object=OBJECT, size=uint)),
                parts=many(record(object=OBJECT, size=uint, head=raw, tail=raw)),
                retired=many(record(object=OBJECT, since=uint)))
# fmt: on
