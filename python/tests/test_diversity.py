"""Maximal marginal relevance, beside its definition."""

import json
import shutil

import numpy as np
import pytest

import lshdb

DISTANCES = {
    "l2": lambda a, b: np.linalg.norm(a - b),
    "cosine": lambda a, b: 1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b),
    "ip": lambda a, b: -(a @ b),
    "hamming": lambda a, b: float(np.unpackbits(a ^ b).sum()),
    "jaccard": lambda a, b: 1 - len(a & b) / len(a | b),
}


def rows_of(metric):
    rng = np.random.default_rng(5)
    if metric == "jaccard":
        return [set(rng.integers(400, size=rng.integers(100, 300)).tolist()) for _ in range(120)]
    if metric == "hamming":
        return rng.integers(256, size=(120, 16), dtype=np.uint8)
    # The first half fits bytes, so that the parts of a store differ in their type.
    return np.vstack([rng.integers(1, 9, (60, 300)), 8 * rng.random((60, 300))]).astype(np.float32)


def chosen(rows, distance, query, left, k, diversity):
    taken, left = left[:1], left[1:]

    def cost(row):
        gap = min(distance(rows[row], rows[other]) for other in taken)
        return (1 - diversity) * distance(query, rows[row]) - diversity * gap

    while left and len(taken) < k:
        taken.append(min(left, key=cost))
        left.remove(taken[-1])
    return taken


@pytest.mark.parametrize("metric", DISTANCES)
def test_results_are_those_of_the_definition(path, metric):
    rows = rows_of(metric)
    with lshdb.Store.create(path, dim=0 if metric == "jaccard" else rows.shape[1], metric=metric) as store:
        for half in (slice(0, 60), slice(60, 120)):
            store.append(rows[half], payloads={"n": range(half.start, half.stop)})
        nearest = store.search(id=3, k=80, where="n <> 9", exact=True)
        plain = dict(zip(*(it.tolist() for it in nearest), strict=True))
        for diversity in (0, 0.25, 0.75, 1):
            found = store.search(id=3, k=6, where="n <> 9", select="n", exact=True, diversity=diversity, candidates=80)
            ids = found.ids.tolist()
            assert ids == chosen(rows, DISTANCES[metric], rows[3], list(plain), 6, diversity)
            assert diversity == 0.25 or (ids == list(plain)[:6]) == (diversity == 0)
            assert found.distances.tolist() == [plain[row] for row in ids]
            assert (found.payloads, found.cursor) == ([{"n": row} for row in ids], None)


def test_batches_and_the_command_agree_with_single_queries(index, vectors, command):
    batch = index.search(vectors[:40], k=4, diversity=0.6).ids
    assert batch.tolist() == [index.search(row, k=4, diversity=0.6, candidates=20).ids.tolist() for row in vectors[:40]]
    printed = json.loads(command("search a.lsh --id 7 --include-self -k 4 --diversity 0.6 --candidates 20").stdout)
    assert printed["ids"] == batch[7].tolist() != index.search(vectors[7], k=4).ids.tolist()


def test_candidates_come_from_a_server_in_few_round_trips(path, proxy, cache, rounds):
    rows = np.random.default_rng(1).standard_normal((8000, 96), np.float32)
    lshdb.build(path, rows, metric="l2", ids=[f"{row:0200}" for row in range(8000)])
    lshdb.open(path).pack(f"{proxy.folder}a.lsh")
    shutil.rmtree(cache)
    options = {"diversity": 0.5, "candidates": 100, "exact": True}
    distant = lshdb.open(f"{proxy.folder}a.lsh", lazy=True)
    distant.search(rows[0], k=100, exact=True)
    assert rounds() > 0
    assert distant.search(rows[0], **options).ids.tolist() == lshdb.open(path).search(rows[0], **options).ids.tolist()
    assert rounds() <= 16


def test_fewer_rows_than_k_all_come(index, vectors):
    assert sorted(index.search(vectors[0], where="id < 3", diversity=0.5).ids) == [0, 1, 2]
    assert len(index.search(vectors[0], where="id > 999", diversity=0.5).ids) == 0


def test_options_that_do_not_fit_are_refused(index, vectors):
    cursor = index.search(vectors[0]).cursor
    for options, cause in [
        ({"diversity": 1.5}, "from 0 to 1"),
        ({"diversity": float("nan")}, "from 0 to 1"),
        ({"candidates": 50}, "need a diversity"),
        ({"diversity": 0.5, "candidates": 9}, "at least k"),
        ({"diversity": 0.5, "candidates": 10**6}, "at most 10000"),
        ({"diversity": 0.5, "after": cursor}, "groups or pages"),
        ({"diversity": 0.5, "group_by": "x"}, "groups or pages"),
    ]:
        with pytest.raises(lshdb.InputError, match=cause):
            index.search(vectors[0], **options)
