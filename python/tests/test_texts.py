"""Texts and sets in indexes, and `dedup` of every kind of row."""

import numpy as np
import pytest

import lshdb

TEXTS = ["the quick brown fox jumps", "an unrelated line", "", "The quick brown fox jumps!", "an unrelated  line"]


def test_texts_imply_jaccard_and_are_searched_one_or_many(path):
    assert lshdb.build(path, iter(TEXTS), payloads={"n": range(5)}, threshold=0.8).zero_rows == 1
    index = lshdb.open(path)
    assert (index.metric, index.dim, index.info()["threshold"]) == ("jaccard", 0, 0.8)
    assert index.search(TEXTS[0], threshold=0.9, select="n").payloads == [{"n": 0}, {"n": 3}]
    assert index.search(np.array(TEXTS[:2]), k=2).ids.tolist() == [[0, 3], [1, 4]]
    assert [found.ids.tolist() for found in index.range_search([TEXTS[3], "x"], threshold=1)] == [[3], []]
    assert (index.get(3), index.get([2, 4]), index.get(np.array([[1]]))) == (TEXTS[3], ["", TEXTS[4]], [[TEXTS[1]]])
    assert index.hash(TEXTS[1]) == index.hash([TEXTS[4]]) != index.hash(TEXTS[0])
    assert index.eval(TEXTS[:2])["recall"] == 1
    for queries, options, cause in [
        (TEXTS[:2], {"threshold": 0.5}, "range_search"),
        (TEXTS, {}, "query 2"),
        (np.ones((1, 3)), {}, "strings or 64-bit integers"),
        ([b"bytes"], {}, "row 0: expected a text or a set, found bytes"),
        ([None], {}, "NoneType"),
    ]:
        with pytest.raises(lshdb.InputError, match=cause):
            index.search(queries, **options)


def test_a_store_takes_sets_of_any_container(path):
    with lshdb.Store.create(path, metric="jaccard") as store:
        store.append([{1, 2, 3, 4, 5}, ["a", "b", "a"], (2**64 - 1, -1)])
        store.append(np.array([[4, 5, 6, 7, 8]]))
        found = store.search(frozenset({1, 2, 3, 4, 5}), k=2)
        assert (found.ids.tolist(), found.distances.tolist()) == ([0, 3], [0, 0.75])
        assert store.get([1, 2]) == [{"a", "b"}, {2**64 - 1, -1}]


def test_the_order_of_a_set_does_not_change_the_file(path):
    # These collide in a small table, so each set keeps the order in which it was filled.
    sets = [set([0, 8, 16]), set([16, 8, 0])]
    assert list(sets[0]) != list(sets[1])
    assert len({lshdb.build(path, [items], force=True).digest for items in sets}) == 1


@pytest.mark.parametrize("rows", [np.ones((2, 3)), [[1, 2], [3, 4]], [1.5, 2.5]])
def test_numbers_need_a_metric(path, rows):
    with pytest.raises(lshdb.InputError, match="give a metric"):
        lshdb.build(path, rows)
    with pytest.raises(lshdb.InputError, match="give a metric"):
        lshdb.dedup(rows, threshold=0.9)


def test_dedup_names_rows_by_number_or_by_id():
    found = lshdb.dedup(TEXTS, threshold=0.8)
    assert sorted(zip(found.pairs.tolist(), found.distances > 0, strict=True)) == [([0, 3], True), ([1, 4], False)]
    assert (found.groups, found.keep.tolist(), found.empty_rows.tolist()) == ([[0, 3], [1, 4]], [0, 1, 2], [2])
    named = lshdb.dedup(TEXTS, threshold=0.8, ids=list("abcde"), prefer=map(len, TEXTS))
    assert (named.groups, named.keep.tolist()) == ([["d", "a"], ["e", "b"]], ["c", "d", "e"])
    assert (sorted(named.pairs.tolist()), named.is_kept.sum()) == ([["a", "d"], ["b", "e"]], 3)
    assert lshdb.dedup(TEXTS, threshold=0.8, shingle="word:1").groups == [[1, 4]]
    nothing = lshdb.dedup([], threshold=0.8)
    assert (nothing.pairs.shape, nothing.groups, len(nothing.keep)) == ((0, 2), [], 0)


def test_a_text_and_the_set_of_its_shingles_are_the_same_row():
    rows = ["abcdefg", frozenset({"abcde", "bcdef", "cdefg"}), {1, 2}, "ABCDEFG", [2, 1, 1], {"1", "2"}]
    assert lshdb.dedup(rows, threshold=1).groups == [[0, 1, 3], [2, 4]]


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float64, np.ndarray.tolist])
def test_dedup_of_vectors_finds_the_pairs_of_brute_force(vectors, layout):
    rows = np.concatenate([vectors, 3 * vectors[:50] + 0.1 * vectors[50:100]])
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    expected = np.argwhere(np.triu(unit @ unit.T >= 0.98, 1)).tolist()
    assert len(expected) >= 50
    assert sorted(lshdb.dedup(layout(rows), metric="cosine", threshold=0.98).pairs.tolist()) == expected


def test_against_an_index_rows_are_paired_with_its_ids(path):
    lshdb.build(path, TEXTS[:2], ids=[7, 2**64 - 1])
    rows = ["filler"] * 5000 + TEXTS[2:]
    for against in [path, lshdb.open(path)]:
        found = lshdb.dedup(rows, threshold=0.8, against=against)
        assert found.pairs.tolist() == [[5001, 7], [5002, 2**64 - 1]]
        assert (len(found.keep), found.empty_rows.tolist(), found.groups[0]) == (5001, [5000], [7, 5001])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "threshold or a radius"),
        ({"threshold": 0.8, "radius": 0.2}, "threshold or a radius"),
        ({"threshold": 80}, "0 to 1"),
        ({"threshold": 0.8, "prefer": [1]}, "5 rows but 1 values"),
        ({"threshold": 0.8, "ids": [0, 1, 2, 3, "a"]}, "all integers or all strings"),
        ({"threshold": 0.8, "ids": [0, 1, 2, 3, 3]}, "same id"),
        ({"threshold": 0.8, "shingle": "5"}, "char:N"),
        ({"threshold": 0.8, "metric": "cosine"}, "real numbers"),
    ],
)
def test_a_bad_dedup_raises(options, cause):
    with pytest.raises(lshdb.InputError, match=cause):
        lshdb.dedup(TEXTS, **options)


def test_one_text_is_not_taken_for_its_characters():
    with pytest.raises(lshdb.InputError, match="put it in a list"):
        lshdb.dedup("one text", threshold=0.8)
