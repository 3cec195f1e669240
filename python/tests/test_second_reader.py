"""The reader in format-spec/ agrees with the golden files, the conformance vectors and the engine."""

import json
import shutil
import struct
import subprocess
import sys
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest
from blake3 import blake3

import lshdb

SPEC = Path(__file__).resolve().parents[2] / "format-spec"
sys.path.insert(0, str(SPEC))

from reader import FormatError, Index, Store, verify  # noqa: E402
from reader.arithmetic import distance  # noqa: E402
from reader.index import KIND  # noqa: E402
from reader.records import decode  # noqa: E402
from reader.roaring import bitmap  # noqa: E402

GOLDEN = SPEC / "golden" / "v1"
NAMES = sorted(path.stem for path in GOLDEN.glob("*.json"))
CONFORMANCE = ["hyperplane", "majority", "minhash", "minhash-words", "pstable", "sphere", "sphere-shells", "voronoi"]
TINY = (GOLDEN / "tiny.lsh").read_bytes()


def golden(name):
    source = Store(GOLDEN / name) if name.startswith("store") else Index(GOLDEN / f"{name}.lsh")
    return source, json.loads((GOLDEN / f"{name}.json").read_bytes())


def content(case):
    if "vector" not in case:
        return case["text"] if "text" in case else case["set"]
    if isinstance(case["vector"], str):
        return np.frombuffer(bytes.fromhex(case["vector"]), "<f4")
    return np.array([int(bits, 16) for bits in case["vector"]], np.uint32).view(np.float32)


def describe_value(kind, value):
    if kind == "timestamp":
        return {kind: str(value[0]), "is_utc": value[1]}
    spell = {"integer": str, "float": lambda x: struct.pack("<d", x).hex(), "bytes": bytes.hex}
    return {kind: spell[kind](value) if kind in spell else value}


def describe_row(row):
    described = {"id": row.id, "payload": {name: describe_value(*value) for name, value in row.payload.items()}}
    if isinstance(row.content, np.ndarray):
        return described | {"vector": row.content.tobytes().hex()}
    return described | {"text" if isinstance(row.content, str) else "set": row.content}


def describe_answer(found):
    return {"ids": [each.id for each in found], "distances": b"".join(each.distance.tobytes() for each in found).hex()}


def describe_measures(measures):
    return [f"{bits:08x}" for bits in measures.view(np.uint32)]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def patched(at, value):
    """The tiny file with one byte changed, and the envelope's checksums made to hold."""
    file = bytearray(TINY)
    file[at] = value
    file[-60:-56] = struct.pack("<I", crc32(file[0x301:-64]))
    file[24:56] = file[-56:-24] = blake3(bytes(file[64:-64])).digest()
    file[60:64] = struct.pack("<I", crc32(file[:60]))
    file[-4:] = struct.pack("<I", crc32(file[-64:-4]))
    return bytes(file)


def open_bytes(directory, data):
    path = directory / "index.lsh"
    path.unlink(missing_ok=True)  # Some file systems flush a file that is overwritten.
    path.write_bytes(data)
    return Index(path)


def test_no_file_is_left_out():
    assert sorted(path.stem for path in GOLDEN.iterdir() if path.suffix != ".json") == NAMES
    assert sorted(path.stem for path in (SPEC / "conformance").glob("*.json")) == CONFORMANCE


@pytest.mark.parametrize("name", NAMES)
def test_golden_rows_keys_and_answers(name):
    source, expected = golden(name)
    verify(source)
    assert source.metadata == expected["meta"]
    assert [describe_row(row) for row in source.rows] == expected["rows"]
    index = source.parts[0][0] if name.startswith("store") else source
    assert expected["queries"]
    for query in expected["queries"]:
        buckets = query["keys"]["buckets"]
        assert index.hash(content(query)).keys[0].bucket == buckets[0]
        keys, codes = index.hash(content(query), buckets)  # Only voronoi takes the buckets as given.
        assert {"buckets": [key.bucket for key in keys], "codes": [code.data.hex() for code in codes]} == query["keys"]
        assert describe_answer(source.search_exact(content(query), 3)) == query["nearest"]


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith(("voronoi", "store"))])
def test_search_ranks_the_rows_that_share_a_bucket(name):
    index, expected = golden(name)
    live = index.by_position[: len(index.rows) - index.manifest.zero_rows]
    filed = {row.id: {(t, key.bucket) for t, key in enumerate(index.hash(row.content).keys)} for row in live}
    for query in expected["queries"][:2]:
        own = set(enumerate(query["keys"]["buckets"]))
        sharing = [each for each in index.search_exact(content(query), 1000) if filed[each.id] & own]
        assert index.search(content(query), 1000) == sharing != []


def test_growing_shingles_give_the_engines_keys_and_distances(path):
    letters = np.random.default_rng(0).choice(list("acé二 "), 3000)
    texts = ["".join(letters[:length]) for length in (3, 200, 700, 2900, 3000)] + ["a" * 900, "one two " * 99]
    lshdb.build(path, texts)
    index, found = Index(path), lshdb.open(path).search(texts, k=len(texts))
    verify(index)
    for text, distances in zip(texts, found.distances, strict=True):
        assert [each.distance for each in index.search_exact(text, len(texts))] == distances.tolist()


@pytest.mark.parametrize("width", [1, 12, 70])
def test_bit_strings_give_the_engines_buckets_and_distances(path, width):
    codes = np.random.default_rng(0).integers(0, 256, (300, width), np.uint8)
    lshdb.build(path, codes, metric="hamming")
    index, found = Index(path), lshdb.open(path).search(codes[:5], k=20, exact=True)
    verify(index)
    assert index.shape.buckets > 1
    for code, ids, distances in zip(codes[:5], found.ids, found.distances, strict=True):
        assert index.search_exact(code, 20) == list(zip(distances, ids, strict=True))


def test_search_of_a_store_sees_unsealed_rows_and_no_deleted_ones():
    store, _ = golden("store")
    ((part, deleted),) = store.parts
    assert deleted and store.unsealed
    for row in [*store.unsealed, store.rows[0], *(part.by_position[p] for p in deleted)]:
        found, exact = store.search(row.content, 1000), store.search_exact(row.content, 1000)
        assert found[0] == exact[0] and set(found) < set(exact)


@pytest.mark.parametrize("name", CONFORMANCE)
def test_conformance_vectors(name):
    index = Index(SPEC / "conformance" / f"{name}.lsh")
    cases = json.loads((SPEC / "conformance" / f"{name}.json").read_bytes())
    assert cases
    for case in cases:
        keys, codes = index.hash(content(case), [key["values"][0] for key in case["keys"]])
        assert case["keys"] == [
            {"measures": describe_measures(k.measures), "values": k.values, "bytes": k.data.hex(), "bucket": k.bucket}
            for k in keys
        ], case["name"]
        assert case["codes"] == [{"measures": describe_measures(c.measures), "bytes": c.data.hex()} for c in codes]


@pytest.mark.parametrize("name", CONFORMANCE)
def test_conformance_indexes_are_valid(name):
    verify(Index(SPEC / "conformance" / f"{name}.lsh"))


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_distances_beyond_float32_squares(scale):
    q, x = np.float32([3 * scale, 0]), np.float32([0, 4 * scale])
    assert distance("l2", q, x) == 5 * scale
    assert distance("cosine", q, q + x) == np.float32(0.4)


@pytest.mark.parametrize("query", [[0, -0.0], [1], [1, np.nan]])
def test_bad_queries_are_refused(query):
    with pytest.raises(ValueError, match="query"):
        Index(GOLDEN / "tiny.lsh").search_exact(query, 1)


def test_every_flipped_byte_and_every_cut_is_caught(tmp_path):
    verify(open_bytes(tmp_path, TINY))
    for at in range(len(TINY)):
        for damaged in (flipped(TINY, at), TINY[:at]):
            with pytest.raises(FormatError):
                open_bytes(tmp_path, damaged)


@pytest.mark.parametrize(
    ("at", "value", "problem"),
    [
        (0, 0, "not an lshdb file"),
        (8, 3, "file needs format version 3"),
        (12, 1, "unknown features"),
        (0x90, 1, "padding"),
        (0x240, 4, "root checksum"),
        (0x401, 99, "may not be skipped"),
        (0x405, 3, "segment 11.0 needs format version 3"),
        (0x418, 1, "out of place"),
    ],
)
def test_each_check_of_the_envelope_works_alone(tmp_path, at, value, problem):
    with pytest.raises(FormatError, match=problem):
        open_bytes(tmp_path, patched(at, value))


def test_block_checksums_are_checked(tmp_path):
    path = GOLDEN / "hyperplane-l2-f32.lsh"
    file, vectors = path.read_bytes(), Index(path).segment("vectors")
    with pytest.raises(FormatError, match="a block of segment 7"):
        open_bytes(tmp_path, flipped(file, file.index(vectors) + len(vectors)))


@pytest.mark.parametrize(
    ("name", "segment", "at", "problem"),
    [
        ("tiny", "codes", 0, "wrong code"),
        ("tiny", "codes", 7, "wrong code"),
        ("tiny", "postings", 64, "each row once"),
        ("tiny", "postings", 4, "wrong bucket|order of table 0"),
        ("tiny", "id order", 0, "id order"),
        ("minhash-characters", "id filter", 0, "id filter"),
        ("voronoi-ip-f16", "spreads", 0, "spreads"),
        ("voronoi-l2-u8", "postings", 64, "wrong code"),
        ("voronoi-l2-u8", "postings", 64 + 2 * 96, "factor or offset"),
        ("voronoi-l2-u8", "postings", 64 + 2 * 96 + 2, "factor or offset"),
    ],
)
def test_verify_sees_what_checksums_cannot(name, segment, at, problem):
    index, _ = golden(name)
    index.segments[KIND[segment], 0] = flipped(index.segment(segment), at)
    with pytest.raises(FormatError, match=problem):
        verify(index)


@pytest.mark.parametrize(
    ("pattern", "damage", "problem"),
    [
        ("catalog.redb", lambda data: b"", "empty"),
        ("catalog.redb", lambda data: data[:9] + bytes([data[9] | 2]) + data[10:], "not closed cleanly"),
        ("catalog.redb", lambda data: flipped(flipped(data, 100), 228), "commit slot"),
        ("catalog.redb", lambda data: data.replace(b"model", b"modem"), "page of the catalog fails"),
        ("part-*.lsh", lambda data: TINY, "not the part"),
    ],
)
def test_a_damaged_store_is_refused(tmp_path, pattern, damage, problem):
    (path,) = shutil.copytree(GOLDEN / "store", tmp_path / "store").glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(FormatError, match=problem):
        Store(path.parent)


def test_the_roaring_containers_that_the_golden_store_lacks():
    header = struct.pack("<HHB4H", 12347, 1, 0b01, 0, 2, 1, 32767)
    assert decode(bitmap, header + struct.pack("<3H", 1, 5, 2) + b"\x55" * 8192) == {5, 6, 7, *range(65536, 131072, 2)}


def test_command():
    def run(path):
        return subprocess.run([sys.executable, "-m", "reader", path], cwd=SPEC, capture_output=True, text=True)

    good, bad = run("golden/v1/store"), run("README.md")
    assert good.returncode == 0
    assert good.stdout == "golden/v1/store: ok, voronoi cosine rows=111 dim=19 parts=1 unsealed_rows=6\n"
    assert (bad.returncode, bad.stderr) == (1, "README.md: not an lshdb file\n")
