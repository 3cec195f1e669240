"""The commits that a store's journal holds beyond the catalog's tables."""

import struct
from typing import Any
from zlib import crc32

from .errors import require
from .records import ENTRY, Cursor, decode

START, MOST = 4096, 2 << 20


def read_entries(file: bytes, salt: bytes, generation: int) -> list[Any]:
    """The entries that count, where the tables are at `generation`."""
    require(len(salt) == 16, "the journal's salt is malformed")
    require(len(file) >= 20, "the journal is missing, or too short")
    base, length, crc = struct.unpack_from("<QQI", file)
    require(crc == crc32(salt + file[:16]), "the journal's header fails its checksum")
    require(base <= generation, "the journal is ahead of the catalog")
    if base < generation:
        return []
    cursor = Cursor(file[START : START + length])
    require(len(cursor.data) == length <= MOST, "the journal's entries are cut short, or too long")
    entries: list[Any] = []
    while cursor.at < length:
        size, crc = cursor.unpack("II")
        data, makes = cursor.take(size), base + len(entries) + 1
        require(crc == crc32(salt + struct.pack("<Q", makes) + data), "an entry of the journal fails its checksum")
        entries.append(decode(ENTRY, data))
    return entries
