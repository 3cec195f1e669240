"""Reads the u64 → bytes tables of a redb database, as its last commit left them."""

from collections.abc import Iterator
from itertools import pairwise

from xxhash import xxh3_128_intdigest

from .errors import require
from .records import Cursor, utf8

Tables = dict[str, dict[int, bytes]]

LEAF, BRANCH = 1, 2
NOT_CLOSED, TWO_PHASE = 0b1010, 0b100


def check(data: bytes, checksum: bytes, what: str) -> None:
    require(xxh3_128_intdigest(data).to_bytes(16, "little") == checksum, f"{what} of the catalog fails its checksum")


def read_tables(file: bytes) -> Tables:
    require(file.startswith(b"redb\x1a\n\xa9\r\n"), "the catalog is empty, or not a redb database")
    flags, page_size, header_pages, data_pages = Cursor(file, 9).unpack("B2xIII")
    # A commit in two phases picks its slot only once that is durable. After any other, only redb's recovery can choose.
    require(
        flags & TWO_PHASE or not flags & NOT_CLOSED, "the catalog was not closed cleanly, nor committed in two phases"
    )
    slot = Cursor(file, 192 if flags & 1 else 64).take(128)
    check(slot[:112], slot[112:], "the commit slot")
    version, has_root, root, checksum = Cursor(slot).unpack("B?6xQ16s")
    require(version == 3, f"the catalog needs redb's file format {version}")
    seen: set[int] = set()

    def walk(number: int, checksum: bytes, key_size: int | None, depth: int = 0) -> Iterator[tuple[bytes, bytes]]:
        require(number not in seen and depth < 64, "the catalog's pages are not a tree")
        seen.add(number)
        order, region = number >> 59, number >> 20 & 0xFFFFF
        first = 1 + region * (header_pages + data_pages) + header_pages + ((number & (0xFFFFF >> order)) << order)
        page = file[first * page_size : (first + (1 << order)) * page_size]
        cursor = Cursor(page)
        kind, count = cursor.unpack("BxH")
        require(kind in (LEAF, BRANCH) and count, "a page of the catalog is malformed")
        if kind == BRANCH:
            cursor.take(4)
            checksums, children = cursor.unpack("16s" * (count + 1)), cursor.unpack(f"{count + 1}Q")
        key_ends = () if key_size else cursor.unpack(f"{count}I")
        value_ends = cursor.unpack(f"{count}I") if kind == LEAF else ()
        if key_size:
            key_ends = tuple(cursor.at + key_size * (i + 1) for i in range(count))
        # Keys and values lie end to end, and the checksum stops where they do.
        edges = (cursor.at, *key_ends, *value_ends)
        check(page[: edges[-1]], checksum, "a page")
        if kind == LEAF:
            pieces = [cursor.take(end - start) for start, end in pairwise(edges)]
            yield from zip(pieces[:count], pieces[count:], strict=True)
        else:
            for child, child_checksum in zip(children, checksums, strict=True):
                yield from walk(child, child_checksum, key_size, depth + 1)

    tables = {}
    for name, definition in walk(root, checksum, None) if has_root else ():
        kind, length, has_rows, top, top_checksum, *widths = Cursor(definition).unpack("BQ?Q16s8x?I?")
        require(kind == 3 and widths == [True, 8, False], "a table of the catalog does not map u64 to bytes")
        table = {int.from_bytes(k, "little"): v for k, v in (walk(top, top_checksum, 8) if has_rows else ())}
        require(len(table) == length, "a table of the catalog has the wrong length")
        tables[utf8(name)] = table
    return tables
