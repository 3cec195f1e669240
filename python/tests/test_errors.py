"""Each failure raises its own class, names its cause, and leaves an existing index as it was."""

import os
import pickle

import numpy as np
import pytest

import lshdb

ROWS = np.eye(3)


@pytest.mark.parametrize(
    ("error", "built_in"),
    [
        (lshdb.InputError, ValueError),
        (lshdb.ExistsError, FileExistsError),
        (lshdb.MissingIdError, LookupError),
        (lshdb.DiskError, OSError),
        (lshdb.NotFoundError, FileNotFoundError),
        (lshdb.CorruptError, Exception),
    ],
)
def test_errors_are_also_the_built_ins_and_cross_between_processes(error, built_in):
    copy = pickle.loads(pickle.dumps(error("cause")))
    assert isinstance(copy, lshdb.Error) and isinstance(copy, built_in) and str(copy) == "cause"


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([[1, 2], [3, np.nan]], {}, "row 1, column 1 is NaN"),
        ([[1, 2], [1e300, 4]], {}, r"row 1, column 0 is 1e\+300"),
        ([[1, 2], [3]], {}, "equal length"),
        ([[1, 2], None], {}, "equal length"),
        ([["1", "2"]], {}, "real numbers"),
        (ROWS * 1j, {}, "real numbers"),
        (np.ma.masked_equal(ROWS, 0), {}, "masked"),
        ([1, 2], {}, "reshape"),
        (np.zeros((2, 3, 4)), {}, r"\(2, 3, 4\)"),
        (np.zeros((2, 0)), {}, "dimensions"),
        (ROWS, {"ids": [1, 2]}, "3 rows but 2 ids"),
        (ROWS, {"ids": [1, 2, 1]}, "rows 0 and 2"),
        (ROWS, {"ids": [1, "2", 3]}, "all integers or all strings"),
        (ROWS, {"ids": [1, -2, 3]}, "-2"),
        (ROWS, {"ids": [1, 2**64, 3]}, str(2**64)),
        (ROWS, {"ids": [1.0, 2.0, 3.0]}, "1.0"),
        (ROWS, {"ids": [True, False, 3]}, "True"),
        (ROWS, {"ids": ["a", None, "c"]}, "None"),
        (ROWS, {"ids": "abc"}, "sequence"),
        (ROWS, {"ids": {1, 2, 3}}, "sequence"),
        (ROWS, {"ids": 3}, "sequence"),
        (ROWS, {"ids": {"a": 2, "b": 0, "c": 1}}, "sequence"),
        (ROWS, {"metric": "euclid"}, "cosine, l2, ip"),
        (ROWS, {"metric": "ip", "family": "hyperplane"}, "voronoi"),
        (ROWS, {"meta": {"epoch": 3}}, "strings"),
        (ROWS, {"seed": -1}, "seed"),
        (ROWS, {"tables": 0}, "tables"),
    ],
)
def test_a_bad_build_raises_and_leaves_the_old_index(index, path, rows, options, cause):
    with pytest.raises(lshdb.InputError, match=cause):
        lshdb.build(path, rows, **{"metric": "l2", "force": True, **options})
    assert (lshdb.open(path).digest, os.listdir(path.parent)) == (index.digest, [path.name])


@pytest.mark.parametrize("bad", [np.nan, 1e300])
def test_a_bad_value_in_a_later_batch_is_named_by_its_row_in_the_whole(path, bad):
    rows = np.ones((80_000, 16))
    rows[70_000, 5] = bad
    with pytest.raises(lshdb.InputError, match="row 70000, column 5"):
        lshdb.build(path, rows, metric="l2")


@pytest.mark.parametrize(
    ("queries", "options", "cause"),
    [
        (np.ones(5), {}, "12 dimensions.* 5"),
        (np.ones((2, 5)), {}, "12 dimensions.* 5"),
        (np.ones((12, 1)), {}, "12 dimensions.* 1"),
        (np.full(12, np.inf, np.float32), {}, "column 0"),
        ("a text", {}, "real numbers"),
        (np.ones(12), {"k": 0}, "k must be"),
        (np.ones(12), {"k": -1}, "k cannot be -1"),
        (np.ones(12), {"recall": 95}, "recall"),
        (np.ones(12), {"route": "scenic"}, "buckets"),
    ],
)
def test_a_bad_search_raises(index, queries, options, cause):
    with pytest.raises(lshdb.InputError, match=cause):
        index.search(queries, **options)


def test_get_names_an_id_that_is_missing_or_is_no_id(index):
    for ids, cause in [([1, 200], "200"), ("7", "kind")]:
        with pytest.raises(lshdb.MissingIdError, match=cause):
            index.get(ids)
    for ids in [-1, 1.0, None, b"ab", bytearray(b"ab"), np.ones(200, bool)]:
        with pytest.raises(lshdb.InputError, match="an id must be"):
            index.get(ids)


def test_what_stands_in_the_way_of_a_build_has_its_own_class(index, path):
    with pytest.raises(lshdb.ExistsError, match="force=True"):
        lshdb.build(path, ROWS, metric="l2")
    with pytest.raises(lshdb.NotFoundError, match="absent"):
        lshdb.build(path.parent / "absent" / "a.lsh", ROWS, metric="l2")
    with lshdb.Builder(path, dim=3, metric="l2", force=True), pytest.raises(lshdb.LockedError, match=str(os.getpid())):
        lshdb.build(path, ROWS, metric="l2", force=True)


def test_a_file_that_is_absent_or_not_the_one_expected_is_refused(index, path):
    with pytest.raises(lshdb.NotFoundError, match="absent"):
        lshdb.open(path.with_name("absent.lsh"))
    for options, cause in [({"expect": {"model": "two"}}, "two"), ({"digest": "0" * 64}, index.digest)]:
        with pytest.raises(lshdb.InputError, match=cause):
            lshdb.open(path, **options)
    with pytest.raises(lshdb.InputError, match="not an lshdb index"):
        lshdb.open(__file__)


@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_damage_raises_corrupt_error_from_every_call_that_meets_it(index, path, vectors, io):
    content, copy = bytearray(path.read_bytes()), path.with_name("copy.lsh")
    offset = next(segment["offset"] for segment in index.info()["segments"] if segment["name"] == "vectors")
    content[offset] ^= 1
    copy.write_bytes(content)
    damaged = lshdb.open(copy, io=io)
    calls = [lambda: damaged.search(vectors), lambda: damaged.get(range(200)), lambda: lshdb.open(copy, verify=True)]
    for call in [*calls, damaged.verify]:
        with pytest.raises(lshdb.CorruptError, match=f"vectors.* byte {offset}"):
            call()


def test_a_file_overwritten_in_place_raises_changed_error_until_a_refresh(index, path, vectors):
    lshdb.build(path.with_name("new.lsh"), vectors[:5], metric="l2")
    path.write_bytes(path.with_name("new.lsh").read_bytes())
    with pytest.raises(lshdb.ChangedError):
        index.search(vectors[0])
    assert index.refresh()
    assert len(index.search(vectors[0]).ids) == 5
