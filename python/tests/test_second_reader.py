"""The reader in format-spec/ agrees with the golden files, the conformance vectors and the engine."""

import json
import shutil
import struct
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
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
from reader.checks import verify_calibration, verify_first_rows  # noqa: E402
from reader.envelope import BLOCK  # noqa: E402
from reader.index import KIND  # noqa: E402
from reader.links import verify_links  # noqa: E402
from reader.records import decode  # noqa: E402
from reader.redb import read_tables  # noqa: E402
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
        ("catalog.redb", lambda data: data[:9] + bytes([data[9] & ~4 | 2]) + data[10:], "not closed cleanly"),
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


@pytest.mark.parametrize(("metric", "dim"), [("l2", 64), ("cosine", 45), ("ip", 19)])
def test_q4_rows_are_the_engines(path, metric, dim):
    rng = np.random.default_rng(0)
    shapes = [rng.normal(size=(60, dim)), rng.standard_cauchy((60, dim)), rng.random((60, dim)), np.zeros((1, dim))]
    vectors = np.concatenate([*shapes, rng.normal(3, 0.5, (20, dim)), rng.exponential(size=(20, dim))], dtype="f4")
    lshdb.build(path, vectors, metric=metric, store_as="q4")
    index, engine = Index(path), lshdb.open(path)
    verify(index)
    assert index.manifest.element == "q4"
    assert np.array([row.content for row in index.rows]).tobytes() == engine.get(list(range(len(vectors)))).tobytes()
    assert_same_answers(index, engine, vectors[:3], 20)


@pytest.mark.parametrize(("head", "problem"), [(b"\x80\x7f", "not finite"), (b"\x00\x42", "position 0 has the wrong")])
def test_a_resealed_q4_step_is_noticed(path, head, problem):
    lshdb.build(path, np.random.default_rng(0).normal(size=(50, 32)), metric="l2", store_as="q4")
    with pytest.raises(FormatError, match=problem):
        verify(resealed(path, "vectors", 16, head))


@pytest.mark.parametrize("family", ["voronoi", "hyperplane", "sphere", "pstable"])
def test_a_resealed_calibration_is_noticed(path, family):
    lshdb.build(path, np.random.default_rng(0).normal(size=(200, 8)), metric="l2", family=family)
    verify_calibration(Index(path))
    with pytest.raises(FormatError, match="calibration is not finite"):
        verify_calibration(resealed(path, "calibration", 6, struct.pack("<f", np.nan)))


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("linked") / "index.lsh"
    vectors = rng.normal(size=(31_000, 20)) @ rng.normal(size=(20, 160)) + rng.normal(size=(31_000, 160))
    lshdb.build(path, vectors.astype(np.float32), metric="l2")
    return path


def test_sketches_links_and_first_rows_are_the_engines(linked):
    index = Index(linked)
    verify_links(index, range(0, 31_000, 61))
    verify_first_rows(index)
    verify_calibration(index)
    assert len(index.calibration.curves) in (3, 5)


def test_a_resealed_sketch_link_or_first_row_is_noticed(linked):
    index = Index(linked)
    links, halves = index.segment("links"), index.shape.code_bits // 2
    for at in (0, halves, halves + 4, halves + 6):
        with pytest.raises(FormatError, match="position 0 has the wrong sketch"):
            verify_links(resealed(linked, "links", at, bytes([links[at] ^ 1])))
    with pytest.raises(FormatError, match="leads to no row"):
        verify(resealed(linked, "links", halves + 8, struct.pack("<I", 31_000)))
    with pytest.raises(FormatError, match="first rows"):
        verify(resealed(linked, "first rows", 0, b"\1"))


TIMES = [
    *("2024-05-31", "2024/5/31", "1969-12-31 23:59:59.25", "2024-05-31T12:00", "2024-05-31 3:00 PM", "20240531T120000"),
    *(f"2024-05-31T12:00:00{zone}" for zone in ("Z", " UTC", "+02", "-0230", "+02:00")),
    *("2024-05-31T12Z", "2024-05-31  1:2:3,5 GMT", "20240531T1200", "2016-12-31T23:59:60", "-12024-05-31"),
    *("20240531t120000", "2024-05-31 12", "2024-05-31T24:00", "2024-05-31T12:00+02:00 UTC"),
    *("2024-05-31T12:00Z utc", "2024-05-31T12:00Zutc", "2024-05-31T12:00+02 utc"),
    *("2024-05", "2023-02-29", " +2024", "01/02/2024", "2024-05-31" + " " * 130),
]
VALUES = [
    *(None, True, False, 0, -1, 255, 256, -256, -257, -(2**63), 2**64 - 1, 0.0, -0.0, -1.5, np.inf, np.nan),
    *(Decimal("1.10"), Decimal("-3"), Decimal("1" * 130), date(1960, 1, 2), date(2024, 5, 31)),
    *(datetime(1969, 1, 1, 0, 0, 0, 5), datetime(2024, 5, 31, tzinfo=UTC), "", "a" + "é" * 70, b"", b"\xff" * 130),
    *([], [1, 1, None, "a", 0.5, [2], {"b": 3}], [0.5] * 16, [0.5] * 17, list(range(1024)), list(range(1025))),
    *({}, {"a": None, "b": {"c": [True, "2024-05-31"], "d": 2**70}}, {"n" * 253: 1, "n" * 254: 2}, ["x" * 70_000]),
]


def test_column_indexes_are_the_engines(path):
    rows = range(600)
    payloads = {
        "mixed": [VALUES[i] if i < len(VALUES) else None for i in rows],
        "times": [TIMES[i % len(TIMES)] for i in rows],
        "days": [f"2024-05-{1 + i % 31:02}" for i in rows],
        "distinct": [i * i for i in rows],
        "records": [{"few": i % 4, "tags": [i % 7, i % 90]} | ({"half": i % 9} if i % 2 else {}) for i in rows],
    }
    lshdb.build(path, np.random.default_rng(0).normal(size=(600, 4)), metric="l2", payloads=payloads)
    index = Index(path)
    assert all(index.has("column index", column) for column in range(len(payloads)))
    verify(index)


def test_a_resealed_column_index_is_noticed(path):
    lshdb.build(path, np.random.default_rng(0).normal(size=(40, 4)), metric="l2", payloads={"n": list(range(40))})
    verify(Index(path))
    with pytest.raises(FormatError, match="index of the column 'n'"):
        verify(resealed(path, "column index", 0, struct.pack("<I", 40)))


@pytest.fixture
def writer(tmp_path):
    """An open store, with a part and with commits in its journal."""
    vectors = np.random.default_rng(0).normal(size=(206, 8)).astype(np.float32)
    with lshdb.Store.create(tmp_path / "live", dim=8, metric="l2") as store:
        store.append(vectors[:200])
        store.compact()
        store.append(vectors[200:202])
        store.append(vectors[202:204])
        store.append(vectors[204:], payloads={"tag": ["a", "b"]})
        store.delete([3, 204])
        store.update([201], payloads={"tag": ["c"]})
        yield store


def test_a_store_is_read_beside_its_writer(tmp_path, writer):
    store = Store(tmp_path / "live")
    verify(store)
    assert store.parts and store.journal
    assert [row.id for row in store.rows] == [0, 1, 2, *range(4, 201), 202, 203, 205, 201]
    assert {row.id: row.payload["tag"].value for row in store.rows if row.payload} == {205: "b", 201: "c"}
    assert_same_answers(store, writer, np.ones((1, 8), np.float32), 204)


def test_a_store_is_read_after_its_writer_was_killed(path):
    script = """
import os, signal, sys, lshdb
store = lshdb.Store.create(sys.argv[1], dim=2, metric="l2")
for i, name in enumerate("abcde"):
    store.append([[i, 1]], ids=[name])
store.delete(["a", "d"])
os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -9
    store = Store(path)
    verify(store)
    assert store.journal
    assert [(row.id, row.content[0]) for row in store.rows] == [("b", 1), ("c", 2), ("e", 4)]
    assert_same_answers(store, lshdb.open(path), np.ones((1, 2), np.float32), 3)


def test_a_damaged_or_resealed_journal_is_noticed(tmp_path, writer):
    copy = shutil.copytree(tmp_path / "live", tmp_path / "copy")
    journal, whole = (copy / "catalog.journal").read_bytes(), Store(copy)
    salt = read_tables((copy / "catalog.redb").read_bytes())["head"][3]
    base, length = struct.unpack_from("<QQ", journal)

    def sealed(base, record=b""):
        crc = crc32(salt + struct.pack("<Q", whole.counters.generation + 1) + record)
        entries = journal[4096 : 4096 + length] + (struct.pack("<II", len(record), crc) + record if record else b"")
        header = struct.pack("<QQ", base, len(entries))
        return (header + struct.pack("<I", crc32(salt + header))).ljust(4096, b"\0") + entries

    def read(data):
        (copy / "catalog.journal").write_bytes(data)
        return Store(copy)

    assert read(sealed(base - 1)).counters.generation == base < whole.counters.generation
    age = min(read_tables((copy / "catalog.redb").read_bytes())["units"])
    for data, problem in [
        (b"", "too short"),
        (flipped(journal, 8), "header fails"),
        (flipped(journal, 4096 + length - 1), "entry of the journal fails"),
        (journal[: 4096 + length - 1], "cut short"),
        (sealed(base + 1), "ahead"),
        (sealed(base, bytes([0, 1, 0, 0, 1, 99, 1, 0, 0])), "not listed"),
        (sealed(base, bytes([0, 1, 0, 0, 1, age, 2, 0, 0, 0])), "twice"),
        (sealed(base, bytes([0, 1, 0, 0, 1, age, 1, 255, 127, 0])), "beyond its unit"),
    ]:
        with pytest.raises(FormatError, match=problem):
            read(data)


def test_command():
    def run(path):
        return subprocess.run([sys.executable, "-m", "reader", path], cwd=SPEC, capture_output=True, text=True)

    good, bad = run("golden/v1/store"), run("README.md")
    assert good.returncode == 0
    assert good.stdout == "golden/v1/store: ok, voronoi cosine rows=111 dim=19 parts=1 unsealed_rows=6\n"
    assert (bad.returncode, bad.stderr) == (1, "README.md: not an lshdb file\n")
