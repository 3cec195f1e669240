"""A value means the same whichever way it came."""

import json
import pickle
import uuid
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lshdb

ROWS = [[0.5], [1.5], [2.5]]
QUICK = {"metric": "l2", "family": "pstable", "tables": 1, "force": True}
KEYS = [uuid.UUID(int=0xABC << shift) for shift in (0, 50, 100)]


@pytest.fixture
def stored(path):
    def build(values):
        lshdb.build(path, ROWS, payloads={"v": values}, **QUICK)
        return lshdb.open(path)

    return build


def values_of(index):
    return [row["v"] for row in index.payloads([0, 1, 2])]


def admitted(index, where, *params):
    return index.ids_where(where, params).tolist()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_float_is_the_number_that_it_prints_as(stored, dtype):
    expected = [0.1, 0.7, 12.3]
    array = np.array(expected, dtype)
    arrow = pa.array(array)
    columns = [array, np.repeat(array, 2)[::2], list(array), arrow, pa.chunked_array([arrow]), pd.Series(array)]
    columns += [pd.Series(arrow, dtype=pd.ArrowDtype(arrow.type)), pl.Series(arrow)]
    if dtype != np.float16:
        columns += [arrow.dictionary_encode(), pd.Series(array).convert_dtypes(), pd.array(array)]
    for column in columns:
        index = stored(column)
        assert values_of(index) == expected, type(column)
    assert admitted(index, "v = 0.1") == admitted(index, "v <= ?", array[0]) == [0]
    assert admitted(index, "v IN (?)", array[1:]) == admitted(index, "v >= 0.7") == [1, 2]
    lists = array.reshape(3, 1)
    for column in [lists, list(lists), [[value] for value in array], pa.FixedSizeListArray.from_arrays(arrow, 1)]:
        assert values_of(stored(column)) == [[value] for value in expected]


def test_every_float16_and_many_float32_print_as_numpy_prints_them(path):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    singles = np.random.default_rng(1).integers(0, 1 << 32, 5000, np.uint32).view(np.float32)
    for floats in (halves[np.isfinite(halves)], singles[np.isfinite(singles)]):
        lshdb.build(path, ROWS[:1], payloads=pa.table({"v": pa.array([floats])}), **QUICK)
        read = np.array(lshdb.open(path).payloads(0)["v"])
        assert np.array_equal(read.astype(floats.dtype), floats)
        # Where two spellings are equally short and near, either may be chosen.
        assert np.mean(read == floats.astype(str).astype(float)) > 0.98


@pytest.mark.parametrize(
    "value",
    [
        KEYS[1],
        timedelta(minutes=1, milliseconds=500),
        time(9, 30, 0, 250_000),
        [datetime(2024, 5, 1, 12, tzinfo=UTC)],
        {"raw": b"\xff", "price": Decimal("1.50"), "scores": [float("nan"), 1e-7], "é": 'a "b"'},
    ],
    ids=repr,
)
def test_an_object_is_stored_as_the_same_value_in_a_table_is(stored, value):
    assert stored([value] * 3).digest == stored(pa.array([value] * 3)).digest


def test_uuids_are_texts_that_uuids_find(stored, command, tmp_path):
    table = pa.table({"vector": ROWS, "v": pa.array([key.bytes for key in KEYS], pa.uuid())})
    pq.write_table(table, tmp_path / "rows.parquet", store_schema=False)
    command("build rows.parquet -o b.lsh --metric l2 --payload v")
    for index in [stored(KEYS), stored(table["v"]), lshdb.open(tmp_path / "b.lsh")]:
        assert values_of(index) == [str(key) for key in KEYS]
        assert admitted(index, "v = ?", KEYS[1]) == admitted(index, f"v = UUID '{KEYS[1].hex.upper()}'") == [1]
        assert admitted(index, "v IN (?)", set(KEYS[1:])) == [1, 2]
    assert values_of(stored(pa.ListArray.from_arrays([0, 1, 2, 3], table["v"].chunk(0))))[0] == [str(KEYS[0])]


@pytest.mark.parametrize("value", [None, [], [None], {"a": None, "b": []}], ids=repr)
def test_what_polars_has_no_type_for_is_stored(stored, path, command, tmp_path, value):
    frame = pl.DataFrame({"vector": ROWS, "v": [value] * 3})
    frame.write_parquet(tmp_path / "rows.parquet")
    frame.write_ipc(tmp_path / "rows.arrow")
    assert values_of(stored(frame["v"])) == [value] * 3
    lshdb.build(path, frame, payloads="all", **QUICK)
    assert values_of(lshdb.open(path)) == [value] * 3
    for name in ("rows.parquet", "rows.arrow"):
        command(f"build {name} -o a.lsh --metric l2 --payload v --force")
        assert values_of(lshdb.open(path)) == [value] * 3


def test_the_items_of_a_list_parameter_keep_their_types(stored):
    for values in ([Decimal("0.1"), Decimal("0.2"), 2**63 + 1], [b"a", b"b", b"c"], [0.5, float("inf"), 1e300]):
        assert admitted(stored(values), "v IN (?)", values[1:]) == [1, 2]
    lists = [[Decimal(n)] for n in range(3)]
    assert admitted(stored(lists), "v = ?", lists[1]) == [1]


def test_nesting_has_a_limit_and_a_list_that_holds_itself_meets_it(stored):
    deepest = json.loads("[" * 127 + "]" * 127)
    assert values_of(stored([deepest, [2**80], None])) == [deepest, [2**80], None]
    endless = []
    endless.append({"again": endless})
    with pytest.raises(lshdb.InputError, match=r"row 1.*127 deep"):
        stored([1, endless, 3])


@pytest.mark.parametrize(
    "prefer",
    [
        [9, 10, "unknown"],
        ["9", "10", "unknown"],
        [Decimal("9.5"), 10, 9.75],
        ["2024-01-01T01:00+02:00", "2023-12-31T23:30Z", "NA"],
        [datetime(2024, 1, 1).date(), datetime(2024, 1, 1, 1), ""],
        ["alice", "bob", "7"],
    ],
    ids=repr,
)
def test_rows_are_preferred_by_what_their_values_mean(prefer):
    assert lshdb.dedup(["the same"] * 3, threshold=0.9, prefer=prefer).keep.tolist() == [1]


def copied(value):
    return pickle.loads(pickle.dumps(value))


def test_results_filters_and_errors_survive_pickling(stored, path):
    index = stored([Decimal("1.5"), KEYS[0], 7])
    for found in [index.search(ROWS, select="v", explain=True), *index.range_search(ROWS[:1], 1)]:
        copy = copied(found)
        assert (repr(copy), copy.payloads, copy.explain) == (repr(found), found.payloads, found.explain)
    both = lshdb.Filter("v IN (:values)", {"values": [Decimal("1.5"), 7]}) & lshdb.Filter.ids([1, 2])
    assert index.ids_where(copied(both)).tolist() == [2]
    agreement = lshdb.Agreement("0f", "ff", 8)
    assert copied(agreement).differing_bits == 4
    built, salvaged = lshdb.build(path, ROWS, **QUICK), lshdb.salvage(path, path.with_name("saved.lsh"))
    with lshdb.Store.open(path) as store:
        for result in [built, salvaged, store.append(ROWS), store.info(), lshdb.plan(threshold=0.9)]:
            assert copied(result) == result
    for kind in [kind for kind in vars(lshdb.errors).values() if isinstance(kind, type)]:
        assert (type(copied(kind("why"))), str(copied(kind("why")))) == (kind, "why")


def test_duplicates_are_pickled_with_their_pairs_unless_those_are_too_many():
    few = copied(lshdb.dedup(["the same", "other", "the same"], threshold=0.9, ids=list("abc")))
    assert (few.keep.tolist(), few.groups, few.pairs.tolist()) == (["a", "b"], [["a", "c"]], [["a", "c"]])
    many = copied(lshdb.dedup(["the same"] * 5000, threshold=0.9))
    assert many.keep.tolist() == [0]
    with pytest.raises(lshdb.InputError, match="pickle"):
        _ = many.pairs


@pytest.mark.parametrize("is_store", [False, True])
def test_an_upsert_changes_the_columns_that_it_brings_and_no_others(path, is_store):
    lshdb.build(path, ROWS, payloads={"lang": ["en", "de", "fr"], "year": [1, 2, 3]}, metric="l2", store=is_store)
    with lshdb.Store.open(path) as store:

        def table():
            return [tuple(row.values()) for row in store.payloads([0, 1, 2])]

        store.append(ROWS[::-1], ids=[0, 1, 2], upsert=True)
        assert (table(), store.get(0).tolist()) == ([("en", 1), ("de", 2), ("fr", 3)], ROWS[2])
        store.append(ROWS, ids=[0, 1, 2], payloads=[{"year": 7}, {"lang": None}, None], upsert=True)
        assert table() == [("en", 7), (None, 2), ("fr", 3)]
        store.append(pa.table({"id": [2], "vector": ROWS[:1], "lang": ["it"], "secret": ["s"]}), upsert=True)
        assert table() == [("en", 7), (None, 2), ("it", 3)]
