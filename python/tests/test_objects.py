"""Indexes and results behave as Python's own objects do."""

import copy
import json
import multiprocessing
import os
import pickle
from datetime import date
from pathlib import Path
from types import MappingProxyType

import numpy as np
import psutil
import pyarrow as pa
import pytest

import lshdb


def nearest(index, query):
    return index.search(query, k=3)


@pytest.fixture
def shop(path):
    payloads = {
        "day": [date(2024, 5, day) for day in (1, 2, 3, 4)],
        "mixed": [1, "two", None, [3]],
        "serial": [2**60 + 1, None, 3, 4],
        "kind": ["a", "a", "a", "b"],
        "rank": [7, 8, 9, 10],
    }
    lshdb.build(path, [[0], [1], [3], [7]], metric="l2", ids=list("pqrs"), payloads=payloads)
    return lshdb.open(path)


def test_a_result_unpacks(index, vectors):
    ids, distances = found = index.search(vectors[:5], k=2)
    assert ids is found.ids and distances is found.distances
    assert ids[:, 0].tolist() == [0, 1, 2, 3, 4]


def test_one_query_gives_a_table_of_its_results(shop):
    found = shop.search([0], k=4, select="all")
    table, frame = found.to_arrow(), found.to_pandas()
    assert table.column_names == list(frame) == ["_rank", "id", "distance", "day", "mixed", "serial", "kind", "rank"]
    assert table.schema.types[:4] == [pa.int64(), pa.string(), pa.float32(), pa.date32()]
    assert table["id"].to_pylist() == frame["id"].tolist() == list("pqrs")
    assert table["distance"].to_pylist() == frame["distance"].tolist() == [0, 1, 3, 7]
    assert table["serial"].to_pylist() == frame["serial"].tolist() == [2**60 + 1, None, 3, 4]
    assert [text and json.loads(text) for text in table["mixed"].to_pylist()] == frame["mixed"].tolist()
    assert table["mixed"].type == pa.table(shop.scan())["mixed"].type


def test_a_batch_gives_a_row_for_each_result(shop):
    assert shop.search([[0], [7]], k=2, select="kind").to_arrow().to_pydict() == {
        "query": [0, 0, 1, 1],
        "rank": [0, 1, 0, 1],
        "id": list("pqsr"),
        "distance": [0, 1, 0, 4],
        "kind": list("aaba"),
    }
    uneven = shop.search([[0], [7]], k=1, group_by="kind", group_size=2).to_pandas()
    assert uneven[["query", "id", "group"]].values.tolist() == [[0, "p", "a"], [0, "q", "a"], [1, "s", "b"]]
    pairs = shop.neighbors(radius=2).to_arrow()
    assert list(zip(pairs["query_id"].to_pylist(), pairs["id"].to_pylist(), strict=True)) == [
        *[("p", "q"), ("q", "p"), ("q", "r"), ("r", "q")]
    ]


@pytest.mark.parametrize("queries", [[0], [[0], [1]], np.empty((0, 1))])
def test_a_table_without_rows_has_its_columns(shop, queries):
    found = pickle.loads(pickle.dumps(shop.search(queries, where="kind = 'z'", select="day")))
    table = found.to_arrow()
    assert table.column_names[-4:] == list(found.to_pandas())[-4:] == ["rank", "id", "distance", "day"]
    assert (table.num_rows, table["id"].type) == (0, pa.string())


def test_closing_lets_go_of_the_file(index, path, vectors):
    def is_held():
        return str(path) in [file.path for file in psutil.Process().open_files()]

    with index as entered:
        assert entered is index and is_held() and not index.closed
        found = index.search(vectors[7], k=1)
    assert index.closed and not is_held()
    assert (found.ids.tolist(), index.path) == ([7], str(path))
    assert "not open" in repr(index)
    index.close()
    for call in (len, pickle.dumps, lshdb.Index.refresh, lshdb.Index.__enter__, lambda it: it.search(vectors[0])):
        with pytest.raises(lshdb.InputError, match="closed"):
            call(index)


def test_a_scan_outlives_its_index(index):
    with index:
        scan = index.scan()
    assert pa.table(scan).num_rows == 200


def test_paths_are_absolute_so_a_pickle_opens_anywhere(index, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with lshdb.Store.create("live", dim=1, metric="l2") as store:
        store.append([[1], [2]])
        sent = pickle.dumps([lshdb.open(path.name), store.snapshot()])
        with pytest.raises(lshdb.InputError, match="snapshot"):
            pickle.dumps(store)
    assert store.closed and Path(store.path) == tmp_path / "live"
    monkeypatch.chdir(tmp_path.parent)
    assert [(it.path, len(it)) for it in pickle.loads(sent)] == [(str(path), 200), (store.path, 2)]


def test_a_copy_keeps_the_options_and_can_refresh(index, path, vectors):
    twin = copy.copy(lshdb.open(path, io="pread", expect=MappingProxyType({"model": "one"}), progress=lambda *_: None))
    index.close()
    assert len(twin.search(vectors[0]).ids) == 10
    if os.path.exists("/proc/self/maps"):
        assert str(path) not in Path("/proc/self/maps").read_text()
    lshdb.build(path, vectors[:9], metric="l2", meta={"model": "one"}, force=True)
    assert twin.refresh() and len(twin) == 9
    lshdb.build(path, vectors, metric="l2", meta={"model": "two"}, force=True)
    with pytest.raises(lshdb.InputError, match="two"):
        twin.refresh()


def test_workers_search_the_same_index_or_raise(index, path, vectors):
    assert len(pickle.dumps(index)) < 500 + len(str(path))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply_async(nearest, (index, vectors[4])).get(60).ids[0] == 4
        lshdb.build(path, -vectors, metric="l2", force=True)
        with pytest.raises(lshdb.ChangedError, match=index.digest):
            pool.apply_async(nearest, (index, vectors[4])).get(60)
        assert pool.apply_async(lshdb.Index.refresh, (index,)).get(60)
    with pytest.raises(lshdb.ChangedError, match="since it was pickled"):
        pickle.loads(pickle.dumps(index))
