"""`lshdb.connect` gives what a `Store` gives, and the service what its description says."""

import contextlib
import datetime
import decimal
import http.client
import json
import multiprocessing
import os
import pickle
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import numpy as np
import pyarrow as pa
import pytest

import lshdb

COMMAND = os.environ.get("LSHDB_COMMAND", "lshdb")
ARROW = "application/vnd.apache.arrow.stream"
# Small enough that the client must split its reads.
TIGHT = ["--max-k", "12", "--max-queries", "5", "--max-results", "40", "--max-response", "3000", "--max-body", "3000"]


@pytest.fixture
def twins(serve, tmp_path):
    """Returns a function that makes a call on a store and on a client, and checks that both give the same."""
    with contextlib.ExitStack() as stack:

        def start(*options, **recipe):
            both = stack.enter_context(lshdb.Store.create(tmp_path / "local", **recipe)), serve(*options, **recipe)

            def same(call, raises=None):
                if raises:
                    for store in both:
                        with pytest.raises(raises):
                            call(store)
                    return None
                expected, found = map(call, both)
                assert plain(found) == plain(expected)
                return found

            return same

        yield start


def plain(result):
    """Something to compare, in which types and shapes count."""
    if isinstance(result, lshdb.Found):
        cursor = result.cursor if result.query_ids is None else None
        return plain([result.ids, result.distances, result.payloads, result.groups, result.query_ids, cursor])
    if isinstance(result, np.ndarray):
        return result.dtype, result.shape, plain(list(result)) if result.dtype == object else result.tolist()
    if isinstance(result, dict):
        return [(key, plain(item)) for key, item in result.items()]
    return [plain(item) for item in result] if isinstance(result, list) else (type(result), result)


def test_writes_and_reads_of_vectors(twins, vectors):
    same = twins(*TIGHT, dim=12, metric="l2")
    same(lambda it: it.search(vectors[:2]))
    payloads = {"year": np.arange(200) % 7, "note": ["x" * (row % 50) for row in range(200)]}
    assert same(lambda it: it.append(vectors, payloads=payloads)).appended == 200
    same(lambda it: it.append(vectors[:2] + 1, [5, 2**63], payloads=[{"year": 9}, None], upsert=True))
    same(lambda it: it.append(vectors[:0]))
    same(lambda it: it.update(3, {"year": None}))
    same(lambda it: it.update(np.array([7, 8]), [{"note": "new"}, {"year": 1}]))
    same(lambda it: it.delete([0, 999]))
    same(lambda it: it.delete(where="year = :y", params={"y": 6}))
    same(lambda it: it.delete(where=lshdb.Filter.ids([1, 2])))
    narrow = (lshdb.Filter("year < ?", [3]) | lshdb.Filter.ids([4]) | lshdb.Filter("year = 9")) & ~lshdb.Filter(
        "note = ''"
    )
    for call in [
        lambda it: it.search(vectors[9], np.int64(3), select="all", recall=np.float32(0.5)),
        lambda it: it.search(vectors[:23], 12, select="note"),
        lambda it: it.search(vectors[:0], 4),
        lambda it: it.search(vectors[:9], 2, diversity=0.5),
        lambda it: it.search(vectors[:2], where="year > 99", select=["year"]).to_arrow(),
        lambda it: it.search(id=[3, 2**63], k=2, where=pickle.loads(pickle.dumps(narrow))),
        lambda it: it.search(id=5, k=2, group_by="year", group_size=2, include_self=True),
        lambda it: it.search(vectors[:7], 3, after=it.search(vectors[:7], 3).cursor),
        lambda it: it.search(vectors[0], 3, explain=True).explain[0]["route"],
        lambda it: [[one.ids, one.distances, one.payloads] for one in it.range_search(vectors[:7], 4.5, select="year")],
        lambda it: it.neighbors(2, where=narrow),
        lambda it: it.neighbors(radius=4.5, where="year < 2"),
        lambda it: it.get(it.ids_where("TRUE")),
        lambda it: [it.get(5), it.get(np.array([[3, 4]])), it.get([]), it.payloads(7), it.payloads([5, 8], "year")],
        lambda it: [
            it.count(narrow),
            it.facets("year", "note > ?", ["xx"]),
            it.facets("note", limit=2),
            it.ids_where("FALSE"),
        ],
        lambda it: [len(it), 3 in it, 0 in it, it.dim, it.metric, it.columns, it.meta, it.info()["rows"]],
        lambda it: [pa.table(it.scan(narrow)), it.scan(select="year").columns],
        lambda it: [it.compact(), it.digest],
    ]:
        same(call)
    same(lambda it: it.get([3, 0]), lshdb.MissingIdError)
    same(lambda it: it.search(id=0), lshdb.MissingIdError)
    same(lambda it: it.search(vectors[0], colour=1), TypeError)
    for call in [
        lambda it: it.append(vectors[:1], [3]),
        lambda it: it.append(vectors[:1, :5]),
        lambda it: it.append(vectors[:1] * np.nan),
        lambda it: it.update(0, {"year": 1}),
        lambda it: it.search(vectors[0, :5]),
        lambda it: it.search(vectors[0], 0),
        lambda it: it.count("colour = 1"),
        lambda it: it.delete(),
    ]:
        same(call, lshdb.InputError)


def test_every_type_of_value_and_a_transaction(twins):
    same = twins(metric="jaccard")
    moment = datetime.datetime(2024, 5, 1, 12, 30, 1, 5)
    values = [
        None,
        True,
        2**64 - 1,
        -3,
        1.0,
        1e-7,
        np.float32(0.1),
        float("inf"),
        "é\n\u2028",
        b"\0\xff",
        moment.date(),
        moment,
    ]
    values += [
        moment.replace(tzinfo=datetime.UTC),
        decimal.Decimal("1.50"),
        [1, "a", 2**70],
        {"a": {"b": None}},
        {"$date": "2024-05-01"},
    ]
    rows = [f"text number {row}" if row % 2 else {row, "item", 2**63} for row in range(len(values))]
    ids = [f"{row:02}" if row % 2 else str(row) for row in range(len(values))]
    same(lambda it: it.append(rows, ids, payloads={"any": values}))
    same(lambda it: [it.payloads(ids), it.get(ids), it.facets("any"), it.ids_where("TRUE")])
    same(lambda it: [it.search(rows[1], 3, select="all"), it.search(rows[:4], 2), it.search(rows[2], threshold=0.9)])
    same(lambda it: it.ids_where('"any" IN (?)', [[moment.date(), b"\0\xff"]]))

    def replace(store, fails):
        with store.transaction() as changes:
            changes.delete(where='"any" IS NULL')
            changes.append(["new"], ["n"])
            changes.update("missing" if fails else "n", {"other": 1})
        return changes.committed

    same(lambda it: replace(it, True), lshdb.InputError)
    assert same(lambda it: replace(it, False)) == lshdb.Committed(1, 1, 1, None)


def test_bits_tables_and_files(twins, tmp_path):
    same = twins(dim=8, metric="hamming")
    same(lambda it: it.append(np.array([1, 2**63], np.uint64), ["1", "b"], payloads={"zip": ["01", "x"]}))
    (tmp_path / "more.csv").write_text("id,bits,zip,other\n7,00000000000000ff,12,5\n8,ff000000000000ff,34,6\n")
    same(lambda it: it.append(tmp_path / "more.csv", vector_column="bits"))
    same(lambda it: it.update(pa.table({"id": [7], "zip": ["56"], "other": [1]})))
    assert same(lambda it: it.payloads(["7", "8"])) == [{"zip": "56"}, {"zip": "34"}]
    same(lambda it: [it.get(["1", "8"]), it.search(np.array([3], np.uint64), 2), it.search("00000000000000f0", 1)])


def exchange(serve, path, body=None, media_type="application/json"):
    with contextlib.closing(http.client.HTTPConnection(serve.url.removeprefix("http://"))) as connection:
        headers = {"Authorization": f"Bearer {serve.token}", "Content-Type": media_type}
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.headers.get_content_type(), response.read()


def test_arrow_streams(serve):
    store = serve("--max-write", "100000", dim=2, metric="l2")

    def post(path, compression=None, cut=None, **columns):
        table, sink = pa.table(columns), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
            writer.write_table(table, max_chunksize=2)
        return json.loads(exchange(serve, path, sink.getvalue().to_pybytes()[:cut], ARROW)[2])

    day = datetime.date(2024, 5, 1)
    assert post("/append", "zstd", id=[1, 2, 3], vector=[[1.0, 0], [2, 0], [3, 0]], day=[day] * 3)["appended"] == 3
    assert post("/append?upsert=true&id_column=n&payloads=a", n=[2], vector=[[5.0, 5]], a=["x"], b=[1])["replaced"] == 1
    assert post("/update", id=[3], a=["y"])["replaced"] == post("/delete", id=[1, 9])["deleted"] == 1
    done = post("/transaction?where=a+%3D+%3F&params=%5B%22y%22%5D", id=[3], vector=[[7.0, 7]])
    assert (done["deleted"], done["appended"]) == (1, 1)
    assert "truncated" in post("/append", cut=-30, id=[4, 5, 6], vector=[[1.0, 0]] * 3)["error"]
    assert "limit" in post("/append", "zstd", id=[4], vector=[[1.0, 0]], a=["x" * 10**6])["error"]
    assert "2 dimensions" in post("/append", id=[4], vector=[[1.0]])["error"]
    assert pa.table(store.scan()).to_pylist() == [
        {"id": 2, "vector": [5, 5], "day": day, "a": "x"},
        {"id": 3, "vector": [7, 7], "day": None, "a": None},
    ]


def test_requests_and_answers_are_as_described(serve):
    serve(dim=2, metric="l2")
    description = json.loads(exchange(serve, "/openapi.json")[2])
    where = {"or": [{"where": "a = ?", "params": [1]}, {"among": [1]}]}
    requests = [
        ("/append", {"vectors": [[1, 0], "AAAAQAAAAAA=", [3, 0]], "payloads": {"a": [1, 2, {"$date": "2024-05-01"}]}}),
        ("/update", {"ids": [0], "payloads": [{"b": "x"}]}),
        ("/delete", {"ids": 7}),
        ("/transaction", {"steps": [{"delete": {"where": "a = 9"}}, {"append": {"vectors": [[4, 0]], "ids": [8]}}]}),
        ("/compact", {"retrain": False}),
        ("/search", {"vector": [0, 0], "radius": 9, "select": "all", "group_by": "a", "explain": True, "tagged": True}),
        ("/search", {"ids": [0, 1], "where": where}),
        ("/search", {"vector": [0]}),
        ("/neighbors", {"k": 1}),
        ("/scan", {"format": "jsonl"}),
        ("/scan", {}),
        ("/count", {"where": where}),
        ("/facets", {"column": "a"}),
        ("/get", {"ids": [0, 9]}),
        *((path, None) for path in ["/info", "/schema", "/health", "/ready", "/metrics", "/openapi.json"]),
    ]
    # A field that the description lacks is an error here, though a client should pass over it.
    for schema in description["components"]["schemas"].values():
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)

    def validate(value, content):
        jsonschema.Draft202012Validator(content["schema"] | {"components": description["components"]}).validate(value)

    failures = 0
    for path, body in requests:
        operation = description["paths"][path]["get" if body is None else "post"]
        status, media_type, answer = exchange(serve, path, None if body is None else json.dumps(body))
        failures += status != 200
        if body is not None:
            validate(body, operation["requestBody"]["content"]["application/json"])
        content = operation["responses"].get(str(status), description["components"]["responses"]["Failure"])["content"][
            media_type
        ]
        for text in {"application/json": [answer], "application/jsonl": answer.splitlines()}.get(media_type, []):
            validate(json.loads(text), content)
    assert failures == 1 and {path for path, _ in requests} == description["paths"].keys()


@contextlib.contextmanager
def losing_answers(url, lost):
    """A proxy that passes each request on, and for each true item of `lost` hangs up in place of answering."""

    def relay(client):
        with (
            client,
            socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as service,
            client.makefile("rb") as requests,
        ):
            while line := requests.readline():
                head = line + b"".join(iter(requests.readline, b"\r\n")) + b"\r\n"
                length = head.partition(b"Content-Length: ")[2].partition(b"\r")[0]
                service.sendall(head + requests.read(int(length or 0)))
                answer = service.recv(1 << 16)
                if next(lost):
                    return
                client.sendall(answer)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                relay(listener.accept()[0])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_a_write_whose_answer_is_lost_is_sent_again_and_applied_once(serve):
    store = serve(dim=1, metric="l2")
    with (
        losing_answers(serve.url, iter([False, True, True, False, False])) as url,
        lshdb.connect(url, token=serve.token) as far,
    ):
        assert [far.append([[1]]).first_id, far.append([[1]]).first_id] == [0, 1]
    with (
        losing_answers(serve.url, iter([False, True, True])) as url,
        lshdb.connect(url, token=serve.token, retry=0) as far,
        pytest.raises(lshdb.OutcomeUnknownError),
    ):
        far.append([[1]])
    assert len(store) == 3


def append_ten(store):
    return [store.append([[1]]).first_id for _ in range(10)]


@pytest.mark.skipif(os.name == "nt", reason="it forks")
def test_threads_and_forked_children_share_a_client(serve):
    store = serve(dim=1, metric="l2")
    append_ten(store)
    children = [multiprocessing.get_context("fork").Process(target=append_ten, args=[store]) for _ in range(2)]
    for child in children:
        child.start()
    with ThreadPoolExecutor(4) as pool:
        ids = [id for some in pool.map(append_ten, [store] * 3 + [pickle.loads(pickle.dumps(store))]) for id in some]
    for child in children:
        child.join(120)
    assert (len(set(ids)), len(store)) == (40, 70)


def test_what_is_wrong_with_a_connection_is_said(serve):
    store = serve("--max-write", "200", dim=1, metric="l2")
    for token in (None, "another-token-altogether"):
        with pytest.raises(lshdb.InputError, match="token"):
            lshdb.connect(serve.url, token=token)
    for url in ("localhost:7420", "http://", "http://a:b@localhost", "http://localhost:port"):
        with pytest.raises(lshdb.InputError, match="HOST:PORT"):
            lshdb.connect(url)
    with socket.socket() as deaf, pytest.raises(lshdb.ServiceError, match="did not answer"):
        deaf.bind(("127.0.0.1", 0))
        lshdb.connect(f"http://127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(lshdb.InputError, match="--max-write"):
        store.append(np.ones((99, 1)))
    store.close()
    with pytest.raises(lshdb.InputError, match="closed"):
        len(store)


def test_a_writer_waits_for_the_lock(tmp_path):
    first = lshdb.Store.create(tmp_path / "live", dim=1, metric="l2")
    with pytest.raises(lshdb.LockedError):
        lshdb.Store.open(tmp_path / "live", wait=0.02)
    with pytest.raises(lshdb.InputError, match="seconds"):
        lshdb.Store.open(tmp_path / "live", wait=-1)
    threading.Timer(0.05, first.close).start()
    lshdb.Store.open(tmp_path / "live", wait=float("inf")).close()


@pytest.mark.skipif(sys.platform != "linux", reason="the script shares a port as Linux does")
def test_no_acknowledged_row_is_lost_or_doubled_when_the_service_is_killed():
    script = Path(__file__).parents[2] / "scripts/kill_service.py"
    ran = subprocess.run([sys.executable, script, "--command", COMMAND, "--kills", "6"], capture_output=True, text=True)
    assert ran.returncode == 0 and "6 kills" in ran.stdout, ran.stderr
