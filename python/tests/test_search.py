"""Opening, searching and reading an index."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lshdb


@pytest.mark.parametrize("metric", ["cosine", "l2", "ip"])
def test_answers_equal_brute_force(path, vectors, metric):
    rows, queries = vectors[:170].astype(np.float64), vectors[170:].astype(np.float64)
    dots = queries @ rows.T
    distances = {
        "cosine": 1 - dots / np.outer(np.linalg.norm(queries, axis=1), np.linalg.norm(rows, axis=1)),
        "l2": np.linalg.norm(queries[:, None] - rows, axis=2),
        "ip": -dots,
    }[metric]
    lshdb.build(path, rows, metric=metric)
    found = lshdb.open(path).search(queries, k=5)
    assert_array_equal(found.ids, distances.argsort()[:, :5])
    assert_allclose(found.distances, np.sort(distances)[:, :5], rtol=1e-5)


def test_recall_exact_and_route_reach_the_engine(path):
    rows = np.random.default_rng(3).standard_normal((8200, 24), dtype=np.float32)
    lshdb.build(path, rows[200:], metric="l2")
    index, queries = lshdb.open(path), rows[:200]
    truth = index.search(queries, exact=True).distances

    def recall(**options):
        return (index.search(queries, **options).distances <= truth[:, -1:]).mean()

    assert 0.45 < recall(recall=0.5) < 0.95 < recall(recall=0.99)
    assert recall(recall=0.5, route="exact") == recall(recall=0.5, exact=True) == recall(recall=1) == 1


@pytest.mark.parametrize(
    ("rows", "k", "shape"),
    [(0, 3, (3,)), (slice(1), 3, (1, 3)), (slice(40), 3, (40, 3)), (slice(0), 3, (0, 3)), (slice(2), 999, (2, 200))],
)
def test_results_have_a_row_for_each_query_and_no_padding(index, vectors, rows, k, shape):
    found = index.search(vectors[rows], k=k)
    assert (found.ids.shape, found.ids.dtype) == (shape, np.uint64)
    assert (found.distances.shape, found.distances.dtype) == (shape, np.float32)


def test_an_index_without_rows_finds_nothing(path, vectors):
    assert lshdb.build(path, vectors[:0], metric="l2").rows == 0
    assert lshdb.open(path).search(vectors[:2]).ids.shape == (2, 0)


def test_zero_rows_are_counted_and_take_no_place_in_the_results(path):
    built = lshdb.build(path, [[0, 0], [1, 0], [0, 1]], metric="cosine")
    index = lshdb.open(path)
    assert (built.rows, built.zero_rows, len(index), index.info()["zero_rows"]) == (3, 1, 3, 1)
    assert index.search([[1, 2]], k=3).ids.tolist() == [[2, 1]]


def test_get_returns_rows_bit_for_bit_in_the_order_asked(index, vectors):
    for ids in [7, np.int32(7), np.array(7), [9, 2, 9], np.array([9, 2], np.uint64), range(3), []]:
        rows = index.get(ids)
        assert (rows.shape, rows.dtype, rows.tobytes()) == (vectors[ids].shape, np.float32, vectors[ids].tobytes())


def test_get_takes_the_ids_of_a_batch_of_results(index, vectors):
    ids = index.search(vectors[:4], k=3).ids
    assert_array_equal(index.get(ids), vectors[ids], strict=True)


@pytest.mark.parametrize(
    "ids",
    [
        [2**64 - 1, 2**53 + 1, 0],
        np.array([2**64 - 1, 2**53 + 1, 0], np.uint64),
        np.array([5, 4, 3, 2, 1], ">u8")[::2],
        np.array([30, 20, 10], np.int16),
        ["007", 'say "hi"\n', "<script>é🦀"],
        np.array(["007", "7", "é"]),
        np.array(["007", "7", "é"], object),
    ],
)
def test_ids_come_back_exactly(path, ids):
    rows, listed = np.eye(3), ids.tolist() if isinstance(ids, np.ndarray) else ids
    for given in [ids, iter(ids)]:
        lshdb.build(path, rows, metric="l2", ids=given, force=True)
        index = lshdb.open(path)
        assert index.search(rows, k=1).ids[:, 0].tolist() == listed
        assert_array_equal(index.get(ids), rows)
        assert_array_equal(index.get(ids[1]), rows[1])


def test_info_and_the_properties_describe_the_build(path, vectors):
    options = {"family": "hyperplane", "tables": 3, "key_bits": 5, "code_bits": 128, "seed": 9, "meta": {"a": "é"}}
    built = lshdb.build(str(path), vectors, metric="cosine", first_id=1000, threads=1, **options)
    index = lshdb.open(str(path), verify=True, warm=True, io="pread", expect={"a": "é"}, digest=built.digest)
    facts = {"rows": 200, "dim": 12, "metric": "cosine", "stored_as": "f32", "digest": built.digest, **options}
    assert {name: index.info()[name] for name in facts} == facts
    assert (len(index), index.dim, index.metric, index.meta) == (200, 12, "cosine", {"a": "é"})
    assert (index.digest, built.bytes) == (built.digest, path.stat().st_size)
    assert index.search(vectors[5], k=1).ids.tolist() == [1005]
    assert "200 rows" in repr(index)


def test_refresh_moves_to_a_sound_replacement_only(index, path, vectors):
    assert index.refresh() is False
    new = path.with_name("new.lsh")
    lshdb.build(new, vectors[:150], metric="l2")
    damaged = bytearray(new.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    path.with_name("damaged.lsh").write_bytes(damaged)
    os.replace(path.with_name("damaged.lsh"), path)
    with pytest.raises(lshdb.CorruptError):
        index.refresh()
    os.replace(new, path)
    assert index.search(vectors[199], k=1).ids.tolist() == [199]
    assert index.refresh() is True
    assert len(index) == 150


def test_a_change_of_directory_moves_neither_a_build_nor_a_refresh(tmp_path, monkeypatch, vectors):
    monkeypatch.chdir(tmp_path)
    lshdb.build("a.lsh", vectors, metric="l2")
    index = lshdb.open("a.lsh")
    with lshdb.Builder("a.lsh", dim=12, metric="l2", force=True) as builder:
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir("elsewhere")
        builder.add(vectors[:5])
    assert (index.refresh(), len(index), os.listdir()) == (True, 5, [])
