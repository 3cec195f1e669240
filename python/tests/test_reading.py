"""Searches by id, groups, pages, neighbours and scans: from Python, the command and the service."""

import json
import os
import pickle
import subprocess
import urllib.error
import urllib.request
from datetime import date

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lshdb

ROWS = 300
NUMBERS = np.arange(ROWS)
PAYLOADS = {"doc": [None if row % 50 == 7 else f"d{row % 37}" for row in range(ROWS)], "year": 2000 + NUMBERS % 5}
COMMAND = os.path.abspath(os.environ["LSHDB_COMMAND"]) if "LSHDB_COMMAND" in os.environ else "lshdb"


def rows_of(metric):
    """Rows with many ties in distance."""
    rng = np.random.default_rng(3)
    if metric == "jaccard":
        return [" ".join(rng.choice(["north", "east", "south", "west", "upward"], 4)) for _ in range(ROWS)]
    return rng.integers(1, 4, (ROWS, 3)).astype(np.uint8 if metric == "hamming" else np.float32)


@pytest.fixture(scope="module", params=["l2 file", "cosine store", "hamming store", "jaccard file", "jaccard store"])
def any_index(request, tmp_path_factory):
    """A store has several parts, and has lost every tenth row."""
    (metric, form), path = request.param.split(), tmp_path_factory.mktemp("reading") / "index"
    rows = rows_of(metric)
    if form == "file":
        lshdb.build(path, rows, metric=metric, payloads=PAYLOADS)
        return lshdb.open(path)
    with lshdb.Store.create(path, metric=metric, **{} if metric == "jaccard" else {"dim": 3}) as store:
        for some in (slice(0, 100), slice(100, ROWS)):
            store.append(rows[some], payloads={name: values[some] for name, values in PAYLOADS.items()})
            if some.start == 0:
                store.compact()
        store.delete(NUMBERS[9::10])
    return lshdb.open(path)


def ranking(index, query, **options):
    found = index.search(query, k=ROWS, exact=True, **options)
    return list(zip(found.ids.tolist(), found.distances.tolist(), strict=True))


def pairs(found):
    return list(zip(found.ids.tolist(), found.distances.tolist(), strict=True))


def pages(search, **options):
    found = search(**options)
    while found.cursor:
        yield found
        found = search(after=found.cursor, **options)


def grouped(rows, column, size):
    groups = {}
    for row in rows:
        groups.setdefault(column[row[0]], []).append(row)
    return [(value, rows[:size]) for value, rows in groups.items()]


@pytest.mark.parametrize("where", [None, "year > 2001"])
class TestEveryKindOfIndex:
    def test_a_search_by_id_leaves_its_row_out(self, any_index, where):
        everything = ranking(any_index, any_index.get(203), where=where)
        assert pairs(any_index.search(id=203, k=20, where=where)) == [row for row in everything if row[0] != 203][:20]
        assert pairs(any_index.search(id=203, k=ROWS, where=where, include_self=True)) == everything
        both = any_index.search(id=[203, 5], k=4, where=where)
        assert both.ids.tolist() == [any_index.search(id=id, k=4, where=where).ids.tolist() for id in (203, 5)]

    def test_pages_give_every_row_once_and_in_order(self, any_index, where):
        query = any_index.get(3)
        found = list(pages(any_index.search, queries=query, k=7, where=where, select="doc"))
        assert [row for page in found for row in pairs(page)] == ranking(any_index, query, where=where)
        assert all(page.payloads == [{"doc": PAYLOADS["doc"][id]} for id in page.ids] for page in found)
        by_id = [row for page in pages(any_index.search, id=3, k=11, where=where) for row in pairs(page)]
        assert by_id == [row for row in ranking(any_index, query, where=where) if row[0] != 3]

    @pytest.mark.parametrize(("column", "size"), [("doc", 1), ("doc", 3), ("year", 2)])
    def test_groups_are_the_nearest_and_can_be_paged(self, any_index, where, column, size):
        query = any_index.get(3)
        expected = grouped(ranking(any_index, query, where=where), PAYLOADS[column], size)
        found = list(pages(any_index.search, queries=query, k=4, where=where, group_by=column, group_size=size))
        assert len(found) == -(-len(expected) // 4)
        for page, start in zip(found, range(0, len(expected), 4), strict=True):
            assert pairs(page) == [row for _, rows in expected[start : start + 4] for row in rows]
            assert page.groups == [value for value, rows in expected[start : start + 4] for _ in rows]

    def test_neighbors_are_a_search_by_each_row(self, any_index, where):
        found, ids = any_index.neighbors(k=5, where=where), any_index.ids_where(where or "TRUE")
        each = any_index.search(id=ids, k=5, where=where)
        assert found.query_ids.tolist() == ids.tolist()
        assert (found.ids.tolist(), found.distances.tolist()) == (each.ids.tolist(), each.distances.tolist())

    def test_a_scan_is_what_an_export_holds(self, any_index, where, tmp_path):
        table, ids = pa.table(any_index.scan(where)), any_index.ids_where(where or "TRUE").tolist()
        assert table["id"].to_pylist() == ids
        assert table["doc"].to_pylist() == [PAYLOADS["doc"][id] for id in ids]
        stored = [bytes(row) if any_index.metric == "hamming" else row for row in any_index.get(ids)]
        assert all(np.array_equal(a, b) for a, b in zip(table.column(1).to_pylist(), stored, strict=True))
        assert any_index.export(tmp_path / "a.parquet", where=where)["rows"] == len(ids)
        assert pq.read_table(tmp_path / "a.parquet").to_pylist() == table.to_pylist()


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Enough rows for searches that are not exact, with the true distances of some queries."""
    rng, path = np.random.default_rng(5), tmp_path_factory.mktemp("reading") / "large.lsh"
    topics = rng.integers(30, size=20_060)
    rows = (rng.normal(size=(30, 48))[topics] + rng.normal(size=(20_060, 48))).astype(np.float32)
    payloads = {"topic": topics[:20_000], "doc": np.arange(20_000) // 40}
    lshdb.build(path, rows[:20_000], metric="l2", payloads=payloads, seed=1)
    index = lshdb.open(path)
    return index, rows[20_000:], index.search(rows[20_000:], k=20_000, exact=True).ids, payloads


def test_each_page_has_the_recall_asked_for(large):
    index, queries, truth, _ = large
    found, seen = index.search(queries, recall=0.9, explain=True), []
    for _ in range(6):
        seen.append(found.ids)
        found = index.search(queries, recall=0.9, after=found.cursor, explain=True)
        assert {work["route"] for work in found.explain} == {"buckets"}
        ranks = [np.flatnonzero(order == last)[0] + 1 for order, last in zip(truth, seen[-1][:, -1], strict=True)]
        due = [order[rank : rank + 10] for order, rank in zip(truth, ranks, strict=True)]
        assert np.mean([np.isin(*pair).mean() for pair in zip(due, found.ids, strict=True)]) >= 0.9
    assert all(len(set(ids)) == 60 for ids in np.hstack(seen))


@pytest.mark.parametrize(("column", "size"), [("doc", 1), ("doc", 3), ("topic", 1), ("topic", 2)])
def test_groups_have_the_recall_asked_for_even_where_a_few_fill_every_search(large, column, size):
    index, queries, truth, payloads = large
    found = index.search(queries[:20], group_by=column, group_size=size)
    due = [grouped(order[:, None].tolist(), payloads[column], size)[:10] for order in truth[:20]]
    due = [[row for _, rows in groups for (row,) in rows] for groups in due]
    assert found.ids.shape == (20, 10 * size)
    assert np.mean([np.isin(*pair).mean() for pair in zip(due, found.ids, strict=True)]) >= 0.95


def test_neighbors_have_the_recall_asked_for(large):
    index = large[0]
    found, some = index.neighbors(k=1, recall=0.9), np.arange(0, 20_000, 20)
    assert (found.ids[some] == index.search(id=some, k=1, exact=True).ids).mean() >= 0.9


def test_a_cursor_outlives_writes_and_the_row_that_it_ended_at(tmp_path):
    with lshdb.Store.create(tmp_path / "live", dim=1, metric="l2") as store:
        store.append(np.arange(10)[:, None], ids=[f"é {row}" for row in range(10)])
        first = pickle.loads(pickle.dumps(store.search([0], k=3)))
        assert first.cursor.isalnum()
        store.delete(["é 2", "é 3"])
        store.append([[0.5], [2.5]], ids=["before", "after"])
        assert store.search([0], k=2, after=first.cursor).ids.tolist() == ["after", "é 4"]
        assert store.range_search([0], 4, after=first.cursor)[0].ids.tolist() == ["after", "é 4"]


def test_values_that_a_condition_takes_as_equal_are_one_group(path):
    values = [1, 1.0, None, float("nan"), "1", [1], [1], date(2024, 5, 1), "2024-05-01", [1], True]
    lshdb.build(path, np.arange(len(values))[:, None], metric="l2", payloads={"v": values})
    found = lshdb.open(path).search([0], group_by="V", group_size=2)
    assert found.ids.tolist() == [0, 1, 2, 3, 4, 5, 6, 7, 8, 10]
    assert found.groups == [1, 1, None, None, "1", [1], [1], values[7], values[7], True]


def test_unequal_answers_come_as_an_array_for_each_and_zero_rows_have_none(path):
    lshdb.build(path, [[1, 0], [0, 0], [1, 0.1], [1, -0.1], [0, 1]], metric="cosine")
    found = lshdb.open(path).neighbors(threshold=0.99)
    assert found.query_ids.tolist() == [0, 2, 3, 4]
    assert [ids.tolist() for ids in found.ids] == [[2, 3], [0], [0], []]
    assert pa.table(lshdb.open(path).scan("id < 2"))["vector"].to_pylist() == [[1, 0], [0, 0]]


@pytest.fixture
def shop(path):
    lshdb.build(path, NUMBERS[:, None], metric="l2", payloads=PAYLOADS)
    return lshdb.open(path)


def test_duckdb_polars_and_a_build_read_a_scan(shop, tmp_path):
    rows = shop.scan("year = ?", [2001], select=["doc"])
    assert rows.columns == ["id", "doc"]
    assert duckdb.sql("SELECT count(*), max(id) FROM rows").fetchall() == [(60, 296)]
    assert pl.DataFrame(rows)["id"].to_list() == list(range(1, ROWS, 5))
    assert pa.table(shop.scan("id = 7", select=["vector", "doc"])).schema.types[2] == pa.string()
    assert pa.table(shop.scan("FALSE")).schema == pa.table(shop.scan()).schema
    lshdb.build(tmp_path / "copy.lsh", shop.scan(), metric="l2", payloads="all")
    assert pa.table(lshdb.open(tmp_path / "copy.lsh").scan()) == pa.table(shop.scan())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "either queries"),
        ({"queries": [0], "id": 1}, "either queries"),
        ({"id": 1, "group_by": "colour"}, "colour"),
        ({"id": 1, "group_size": 2}, "column to group by"),
        ({"id": 1, "group_by": "doc", "group_size": 0}, "group size must"),
        ({"id": 1, "after": "c00"}, "not one that a search gave"),
        ({"id": [1, 2], "after": [None, None]}, "no more pages"),
    ],
)
def test_wrong_options_are_refused(shop, options, words):
    with pytest.raises(lshdb.InputError, match=words):
        shop.search(**options)


def test_a_missing_id_and_a_cursor_that_does_not_fit_are_refused(shop):
    cursor = shop.search(id=1).cursor
    with pytest.raises(lshdb.MissingIdError, match="999"):
        shop.search(id=[1, 999])
    with pytest.raises(lshdb.InputError, match="its own cursor"):
        shop.search(id=[1, 2], after=cursor)
    with pytest.raises(lshdb.InputError, match="unchanged"):
        shop.search(id=1, after=cursor[:5] + "ab"[cursor[5] == "a"] + cursor[6:])


def test_a_scan_of_damaged_rows_fails(shop, path, tmp_path):
    data = bytearray(path.read_bytes())
    data[next(segment["offset"] for segment in shop.info()["segments"] if "vectors" in segment["name"])] ^= 1
    (tmp_path / "damaged.lsh").write_bytes(data)
    with pytest.raises(pa.ArrowException, match="damaged"):
        pa.table(lshdb.open(tmp_path / "damaged.lsh").scan())


def test_the_command_has_the_same_calls(shop, command, path):
    def lines(arguments):
        return [json.loads(line) for line in command(arguments).stdout.splitlines()]

    (first,) = lines("search a.lsh --id 5 -k 3")
    assert (first["ids"], first["cursor"]) == ([4, 6, 3], shop.search(id=5, k=3).cursor)
    assert lines(f"search a.lsh --id 5 -k 2 --after {first['cursor']}")[0]["ids"] == [7, 2]
    (groups,) = lines("search a.lsh --id 0 -k 2 --group-by year --group-size 2")
    assert (groups["ids"], groups["groups"]) == ([1, 6, 2, 7], [2001, 2001, 2002, 2002])
    graph = lines("neighbors a.lsh -k 2 --where year=2000")
    assert (len(graph), graph[1]) == (60, {"query": 1, "query_id": 5, "ids": [0, 10], "distances": [5, 5]})
    assert lines("scan a.lsh --where id<? --param 2 --select year") == [{"id": id, "year": 2000 + id} for id in (0, 1)]
    stream = subprocess.run([COMMAND, "scan", path, "--format", "arrow"], capture_output=True, check=True).stdout
    assert pa.ipc.open_stream(stream).read_all() == pa.table(shop.scan())


@pytest.mark.skipif(os.name == "nt", reason="the service is stopped by a signal")
def test_the_service_has_the_same_calls(shop, path):
    arguments = [COMMAND, "serve", path, "--listen", "127.0.0.1:0", "--max-k", "10", "--threads", "1"]
    environment = {name: value for name, value in os.environ.items() if name != "LSHDB_TOKEN"}
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            url = server.stderr.readline().split()[-1]
            assert "ready" in server.stderr.readline()

            def post(route, **body):
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with direct.open(url + route, json.dumps(body).encode()) as answer:
                    return answer.read()

            first = json.loads(post("/search", id=5, k=3))
            assert first["ids"] == [4, 6, 3]
            assert json.loads(post("/search", id=5, k=2, after=first["cursor"]))["ids"] == [7, 2]
            cut = json.loads(post("/search", vector=[0], radius=12))
            assert json.loads(post("/search", vector=[0], radius=12, after=cut["cursor"]))["ids"] == [10, 11, 12]
            groups = json.loads(post("/search", vector=[0], k=2, group_by="year", group_size=2))
            assert (groups["ids"], groups["groups"]) == ([0, 5, 1, 6], [2000, 2000, 2001, 2001])
            graph = [json.loads(line) for line in post("/neighbors", k=2, where="year = 2000").splitlines()]
            assert (len(graph), graph[1]) == (60, {"query_id": 5, "ids": [0, 10], "distances": [5, 5]})
            assert pa.ipc.open_stream(post("/scan")).read_all() == pa.table(shop.scan())
            assert json.loads(post("/scan", among=[3], select=["year"], format="jsonl")) == {"id": 3, "year": 2003}
            for route, body in [
                ("/search", {"id": 1, "k": 4, "group_by": "year", "group_size": 3}),
                ("/search", {"id": 1, "after": "nothing"}),
                ("/neighbors", {"id": 1}),
                ("/scan", {"select": ["colour"]}),
            ]:
                with pytest.raises(urllib.error.HTTPError, match="400") as refusal:
                    post(route, **body)
                refusal.value.close()
        finally:
            server.terminate()
