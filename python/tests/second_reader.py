"""What the tests of the reader in format-spec/ share."""

import json
import struct
import subprocess
import sys
from pathlib import Path
from zlib import crc32

from blake3 import blake3
from reader import Index, Store
from reader.envelope import BLOCK
from reader.index import KIND

SPEC = Path(__file__).resolve().parents[2] / "format-spec"
GOLDEN = SPEC / "golden" / "v1"
TINY = (GOLDEN / "tiny.lsh").read_bytes()


def golden(name):
    source = Store(GOLDEN / name) if name.startswith("store") else Index(GOLDEN / f"{name}.lsh")
    return source, json.loads((GOLDEN / f"{name}.json").read_bytes())


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def resealed(path, name, at, value):
    """The file with `value` at a place in a segment, and every checksum made to hold."""
    file = bytearray(path.read_bytes())
    directory = len(file) - 64 - 32 * struct.unpack("<I", file[-64:-60])[0]
    entry = next(e for e in range(directory, len(file) - 64, 32) if struct.unpack_from("<H", file, e)[0] == KIND[name])
    start, length = struct.unpack_from("<QQ", file, entry + 8)
    assert file[start + at : start + at + len(value)] != value
    file[start + at : start + at + len(value)] = value
    level, end = file[start : start + length], start + length
    while len(level) > BLOCK:
        level = b"".join(struct.pack("<I", crc32(level[i : i + BLOCK])) for i in range(0, len(level), BLOCK))
        file[end : end + len(level)] = level
        end += len(level)
    struct.pack_into("<I", file, entry + 24, crc32(level))
    file[-60:-56] = struct.pack("<I", crc32(file[directory:-64]))
    file[24:56] = file[-56:-24] = blake3(bytes(file[64:-64])).digest()
    file[60:64] = struct.pack("<I", crc32(file[:60]))
    file[-4:] = struct.pack("<I", crc32(file[-64:-4]))
    target = path.with_name("resealed.lsh")
    target.unlink(missing_ok=True)
    target.write_bytes(file)
    return Index(target)


def assert_same_answers(source, engine, queries, k):
    found = engine.search(queries, k=k, exact=True)
    for query, ids, distances in zip(queries, found.ids, found.distances, strict=True):
        assert source.search_exact(query, k) == list(zip(distances, ids, strict=True))


def run_reader(path):
    return subprocess.run([sys.executable, "-m", "reader", path], cwd=SPEC, capture_output=True, text=True)
