"""The reader in format-spec/ derives what the engine wrote in a file, and notices any other content."""

import struct
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest
from reader import FormatError, Index, verify
from reader.checks import key_filter, verify_bucket_starts, verify_calibration, verify_first_rows
from reader.index import KIND
from reader.links import verify_links
from second_reader import assert_same_answers, golden, resealed

import lshdb


def test_growing_shingles_give_the_engines_keys_and_distances(path):
    letters = np.random.default_rng(0).choice(list("acé二 "), 3000)
    texts = ["".join(letters[:length]) for length in (3, 200, 700, 2900, 3000)] + ["a" * 900, "one two " * 99]
    lshdb.build(path, texts)
    index, found = Index(path), lshdb.open(path).search(texts, k=len(texts))
    verify(index)
    for text, distances in zip(texts, found.distances, strict=True):
        assert [each.distance for each in index.search_exact(text, len(texts))] == distances.tolist()


@pytest.mark.parametrize("rows", [1, 3, 300])
def test_the_key_filter_is_the_engines(path, rows):
    sets = np.random.default_rng(0).integers(0, 1000, (rows, 8)).tolist()
    lshdb.build(path, [*sets, []], metric="jaccard")
    index = Index(path)
    verify(index)
    words = key_filter(index, [index.hash(items).keys for items in sets])
    assert index.array("key filter", "<u8", len(words)).tolist() == words


def test_a_resealed_key_filter_may_gain_a_bit_but_not_lose_one(path):
    lshdb.build(path, ["one two three", "four five six", "seven eight"])
    words = Index(path).segment("key filter")
    at = len(words.rstrip(b"\0")) - 1
    verify(resealed(path, "key filter", at, b"\xff"))
    with pytest.raises(FormatError, match="key filter lacks a key"):
        verify(resealed(path, "key filter", at, bytes([words[at] & words[at] - 1])))


@pytest.mark.parametrize(("name", "problem"), [("minhash-words", "wrong size"), ("tiny", "only minhash")])
def test_a_key_filter_that_does_not_fit_is_noticed(name, problem):
    index, _ = golden(name)
    index.segments[KIND["key filter"], 0] = b"\xff" * 8
    with pytest.raises(FormatError, match=problem):
        verify(index)


@pytest.mark.parametrize("width", [1, 12, 70])
def test_bit_strings_give_the_engines_buckets_and_distances(path, width):
    codes = np.random.default_rng(0).integers(0, 256, (300, width), np.uint8)
    lshdb.build(path, codes, metric="hamming")
    index, found = Index(path), lshdb.open(path).search(codes[:5], k=20, exact=True)
    verify(index)
    assert index.shape.buckets > 1
    for code, ids, distances in zip(codes[:5], found.ids, found.distances, strict=True):
        assert index.search_exact(code, 20) == list(zip(distances, ids, strict=True))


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
    verify_bucket_starts(index)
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
    with pytest.raises(FormatError, match="bucket starts"):
        verify_bucket_starts(resealed(linked, "bucket starts", 0, b"\1"))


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
