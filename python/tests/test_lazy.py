"""Indexes that are read from their server as they are needed: what that costs, and what may go wrong on the way."""

import itertools
import json
import multiprocessing
import os
import pickle
import random
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import lshdb

ROWS, DIM = 40_000, 96
either_server = pytest.mark.parametrize("proxy", ["http", "s3"], indirect=True)


def made_up(rows, seed):
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    centres, axes = fixed.standard_normal((300, 12)), fixed.standard_normal((12, DIM))
    latent = centres[rng.integers(300, size=rows)] + 0.4 * rng.standard_normal((rows, 12))
    return (latent @ axes + 0.3 * rng.standard_normal((rows, DIM))).astype(np.float32)


QUERIES = made_up(60, 2)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    path, numbers = tmp_path_factory.mktemp("lazy") / "a.lsh", np.arange(ROWS)
    payloads = {"shop": numbers % 200, "lang": [["en", "de", "fr"][n % 3] for n in numbers], "price": numbers / 7}
    lshdb.build(path, made_up(ROWS, 1), metric="l2", ids=[f"sku-{n}" for n in numbers], payloads=payloads)
    # Packing lays a file out anew, and so gives the one that the server will have.
    lshdb.open(path).pack(path.with_name("b.lsh"))
    return lshdb.open(path.with_name("b.lsh"))


@pytest.fixture
def url(proxy, local):
    local.pack(f"{proxy.folder}a.lsh")
    proxy.take()
    return f"{proxy.folder}a.lsh"


def answer(index, query, **options):
    found = index.search(query, **{"route": "buckets", "threads": 1} | options)
    return np.asarray(found.ids).tolist(), np.asarray(found.distances).tolist()


def size(index):
    return os.path.getsize(index.path)


def cached(cache):
    return [path for path in cache.rglob("*") if path.is_file() and path.stat().st_size]


@either_server
def test_a_first_answer_takes_three_round_trips_and_the_next_two(proxy, url, local, cache, rounds):
    firsts, nexts = [], []
    for first, second in QUERIES[:20].reshape(10, 2, DIM):
        shutil.rmtree(cache)
        with lshdb.open(url, lazy=True) as index:
            assert len(proxy.exchanges) == 2
            assert answer(index, first, route=None) == answer(local, first)
            firsts.append(1 + rounds())
            assert proxy.received() < size(local) / 6
            assert answer(index, second, route=None) == answer(local, second)
            nexts.append(rounds())
            assert all("if-match" in exchange.headers for exchange in proxy.take())
    assert sorted(firsts)[-2] == 3 and sorted(nexts)[-2] == 2, (firsts, nexts)


@pytest.mark.parametrize("proxy", ["s3"], indirect=True)
def test_an_upload_says_that_it_is_plain_bytes_so_that_no_server_compresses_it(proxy, local):
    local.pack(f"{proxy.folder}a.lsh")
    kinds = [exchange.headers.get("content-type") for exchange in proxy.take() if exchange.method == "PUT"]
    assert len(kinds) > 1 and set(kinds) == {"application/octet-stream"}


def test_an_index_in_steady_use_comes_to_need_no_server(proxy, url, local, caplog):
    caplog.set_level("INFO", logger="lshdb")
    index, deadline = lshdb.open(url, lazy=True), time.monotonic() + 60
    for query in made_up(200, 5):
        index.search(query)
    while not any("is warm" in message for message in caplog.messages):
        assert time.monotonic() < deadline and not index.refresh()
    proxy.meddle = lambda *_: None
    assert answer(index, QUERIES, route="exact") == answer(local, QUERIES, route="exact")


def test_a_cached_batch_gives_the_same_answers_without_a_request(proxy, url, local):
    index = lshdb.open(url, lazy=True)
    assert answer(index, QUERIES[:9]) == answer(local, QUERIES[:9]) and proxy.take()
    assert answer(index, QUERIES[:9]) == answer(local, QUERIES[:9]) and not proxy.take()
    assert answer(index, QUERIES[:11]) == answer(local, QUERIES[:11])


def test_a_batch_shares_its_round_trips(url, local, rounds):
    assert answer(lshdb.open(url, lazy=True), QUERIES) == answer(local, QUERIES)
    assert rounds() <= 5


CALLS = {
    "select": (5, lambda index: index.search(QUERIES[0], select="all", route="buckets").payloads),
    "many admitted": (7, lambda index: answer(index, QUERIES[0], where="lang = 'de'")),
    "few admitted": (7, lambda index: answer(index, QUERIES[0], where="shop = 7 AND price < 3000", route="exact")),
    "radius": (4, lambda index: index.range_search(QUERIES[0], 9, route="buckets")[0].ids.tolist()),
    "exact": (5, lambda index: answer(index, QUERIES[:30], route="exact")),
    "codes": (4, lambda index: answer(index, QUERIES[0], route="codes")),
    "by id": (12, lambda index: answer(index, None, id="sku-777")),
    "groups": (16, lambda index: answer(index, QUERIES[0], group_by="shop")),
    "get": (8, lambda index: index.get([f"sku-{n}" for n in range(0, ROWS, 400)]).tolist()),
    "contains": (8, lambda index: ["sku-5" in index, "sku-x" in index]),
    "count": (5, lambda index: index.count(where="price BETWEEN 10 AND 900 AND lang = 'fr'")),
    "facets": (4, lambda index: index.facets("lang")),
    "scan": (24, lambda index: pa.table(index.scan(where="shop = 3")).to_pydict()),
    "info": (6, lambda index: index.info()),
}


@pytest.mark.parametrize("call", CALLS)
def test_each_call_gives_what_the_file_does_in_few_round_trips(url, local, rounds, call):
    most, call = CALLS[call]
    assert repr(call(lshdb.open(url, lazy=True))) == repr(call(local))
    assert rounds() <= most


@pytest.mark.parametrize("where", ["shop = 7", "shop < 8", "price > 5000", "id LIKE 'sku-1%'"])
def test_a_filter_keeps_its_recall(url, local, where):
    found, truth = (
        lshdb.open(url, lazy=True).search(QUERIES, where=where),
        local.search(QUERIES, where=where, exact=True),
    )
    assert np.mean([len(set(a) & set(b)) for a, b in zip(found.ids, truth.ids, strict=True)]) >= 9.4


@pytest.mark.parametrize("kind", ["texts", "bits", "ip", "hyperplane"])
def test_other_kinds_of_index_are_searched_in_few_round_trips(proxy, path, rounds, kind):
    rng, vectors = np.random.default_rng(3), made_up(12_000, 1)
    rows, options = {
        "texts": lambda: ([" ".join(map(str, words)) for words in rng.integers(9999, size=(12_000, 30))], {}),
        "bits": lambda: (np.packbits(vectors > 0, axis=1), {"metric": "hamming"}),
        "ip": lambda: (vectors, {"metric": "ip"}),
        "hyperplane": lambda: (vectors, {"metric": "cosine", "family": "hyperplane"}),
    }[kind]()
    lshdb.build(path, rows, **options)
    lshdb.open(path).pack(url := f"{proxy.folder}a.lsh")
    asked = {"k": 1} if kind == "texts" else {}
    assert answer(lshdb.open(url, lazy=True), rows[:20], **asked) == answer(lshdb.open(path), rows[:20], **asked)
    assert rounds() <= 12


@pytest.mark.parametrize("asked", [{"exact": True, "route": None}, {}, {"where": "odd"}])
def test_a_search_that_measures_all_texts_fetches_them_together(proxy, path, rounds, asked):
    texts = [" ".join(map(str, words)) for words in np.random.default_rng(3).integers(9999, size=(6000, 100))]
    lshdb.build(path, texts, shingle="word:3", payloads={"odd": np.arange(len(texts)) % 2 == 1})
    lshdb.open(path).pack(url := f"{proxy.folder}a.lsh")
    assert answer(lshdb.open(url, lazy=True), texts[7], **asked) == answer(lshdb.open(path), texts[7], **asked)
    assert rounds() <= (3 if "exact" in asked else 12)


def test_the_cache_outlasts_its_process_and_the_commands_are_lazy(proxy, url, local, command, tmp_path):
    np.save(tmp_path / "query.npy", QUERIES[0])
    expected = command(f"search {local.path} query.npy --route buckets").stdout
    assert command(f"search {url} query.npy").stdout == expected and proxy.received() < size(local) / 6
    assert command(f"search {url} query.npy").stdout == expected and len(proxy.take()) == 2
    assert json.loads(command(f"info {url}").stdout)["rows"] == ROWS and proxy.received() < size(local) / 6
    assert command(f"count {url} --whole").stdout == f"{ROWS}\n" and proxy.received() >= size(local)


def test_a_warmed_index_needs_no_server_and_answers_as_the_file_does(proxy, url, local, caplog):
    caplog.set_level("INFO", logger="lshdb")
    index, deadline = lshdb.open(url, lazy=True, warm=True), time.monotonic() + 60
    while not any("is warm" in message for message in caplog.messages):
        assert time.monotonic() < deadline and not index.refresh()
    proxy.meddle = lambda *_: None
    assert answer(index, QUERIES, route=None) == answer(local, QUERIES, route=None)
    assert answer(index, QUERIES, route="exact") == answer(local, QUERIES, route="exact")


@pytest.mark.parametrize("limit", [0, 300_000, 4_000_000])
def test_a_file_larger_than_the_cache_stays_within_it(proxy, url, local, cache, limit):
    index = lshdb.open(url, lazy=True, cache=limit)
    assert answer(index, QUERIES[0], route="exact") == answer(local, QUERIES[0], route="exact")
    assert answer(index, QUERIES[:9]) == answer(local, QUERIES[:9])
    assert sum(path.stat().st_size for path in cached(cache)) <= limit
    fetched = []
    for _ in range(2):
        index = lshdb.open(url, lazy=True, cache=limit)
        proxy.take()
        assert answer(index, QUERIES[9]) == answer(local, QUERIES[9])
        fetched.append(proxy.received())
    assert fetched[1] < fetched[0] / 3 or limit < 4_000_000


def test_the_files_used_longest_ago_make_room_but_not_those_in_use(proxy, local, cache):
    limit, urls = int(2.5 * size(local)), [f"{proxy.folder}{name}.lsh" for name in "abcd"]

    def requests_of(url):
        proxy.take()
        with lshdb.open(url, lazy=True, cache=limit) as index:
            assert answer(index, QUERIES[0]) == answer(local, QUERIES[0])
        assert sum(path.stat().st_size for path in cached(cache)) <= limit
        time.sleep(0.02)  # Some file systems keep coarse times.
        return len(proxy.take())

    for url in urls:
        local.pack(url)
    a, b, c, d = urls
    assert [requests_of(url) == 2 for url in (a, b, a, c, a, b)] == [False, False, True, False, True, False]
    with lshdb.open(a, lazy=True, cache=limit):
        assert [requests_of(url) == 2 for url in (c, d, b, a)] == [False, False, False, True]


def scribble(path, step):
    with path.open("r+b") as file:
        for offset in range(0, path.stat().st_size, step):
            file.seek(offset)
            file.write(b"\xff\x00\x7f")


@pytest.mark.parametrize("limit", [None, "4M"])
@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("harm", ["some", "all", "cut", "removed"])
def test_a_damaged_cache_is_fetched_again(proxy, url, local, cache, harm, is_open, limit):
    if os.name == "nt" and is_open and harm in ("cut", "removed"):
        pytest.skip("Windows lets no file that is mapped be cut or removed")
    index, expected = lshdb.open(url, lazy=True, cache=limit), answer(local, QUERIES[:3])
    assert answer(index, QUERIES[:3]) == expected
    if not is_open:
        index.close()
    for path in cached(cache):
        {
            "some": lambda path: scribble(path, 60_000),
            "all": lambda path: scribble(path, 1000),
            "cut": lambda path: os.truncate(path, 5000),
            "removed": os.remove,
        }[harm](path)
    index = index if is_open else lshdb.open(url, lazy=True, cache=limit)
    assert answer(index, QUERIES[:3]) == expected
    assert answer(index, QUERIES[:3]) == expected
    proxy.take()
    assert answer(index, QUERIES[:3]) == expected and not proxy.take()


def search_some(index, start):
    return answer(index, QUERIES[start::4])


@pytest.mark.parametrize("limit", [None, "2M"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_processes_share_an_index_and_its_cache(url, local, limit):
    index, expected = lshdb.open(url, lazy=True, cache=limit), [search_some(local, start) for start in range(4)]
    index.search(QUERIES[0])
    assert "lazy" in str(pickle.dumps(index))
    children = []
    if hasattr(os, "fork"):
        check = lambda start: os._exit(search_some(index, start) != expected[start])  # noqa: E731
        children = [multiprocessing.get_context("fork").Process(target=check, args=[start]) for start in range(2)]
    for child in children:
        child.start()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(search_some, itertools.repeat(index), range(4))) == expected
    for child in children:
        child.join(60)
        assert child.exitcode == 0


def without(name, reply):
    return reply[0], [pair for pair in reply[1] if pair[0].lower() != name], reply[2]


def of_another_range(exchange, forward):
    status, headers, content = forward()
    return status, headers, content[1:] + content[:1]


FAULTS = {
    "throttled": lambda _, __: (503, [], b"<Error><Code>SlowDown</Code></Error>"),
    "too many": lambda _, __: (429, [], b""),
    "hung up": lambda _, __: None,
    "cut": lambda _, forward: (lambda s, h, c: (s, [*h, ("Content-Length", len(c))], c[: len(c) // 2]))(*forward()),
    "short": lambda _, forward: without("content-length", (lambda s, h, c: (s, h, c[:-1]))(*forward())),
    "wrong": of_another_range,
}


@either_server
@pytest.mark.parametrize("fault", FAULTS)
def test_a_server_that_fails_now_and_then_still_gives_the_right_answer(proxy, url, local, fault):
    index, rng, met = lshdb.open(url, lazy=True), random.Random(1), set()

    def meddle(exchange, forward):
        asked = exchange.headers["range"]
        is_spoilt = asked not in met and "cache-control" not in exchange.headers and (not met or rng.random() < 0.1)
        met.add(asked)
        return FAULTS[fault](exchange, forward) if is_spoilt else forward()

    proxy.meddle = meddle
    assert answer(index, QUERIES[:2]) == answer(local, QUERIES[:2])


@pytest.mark.parametrize("fault", ["wrong", "forbidden"])
def test_a_server_that_keeps_failing_gives_an_error_and_spoils_nothing(proxy, url, local, fault):
    index = lshdb.open(url, lazy=True)
    index.search(QUERIES[1])
    spoil = FAULTS.get(fault, lambda *_: (403, [], b""))
    proxy.meddle = lambda it, forward: forward() if it.headers["range"] == "bytes=0-63" else spoil(it, forward)
    with pytest.raises(lshdb.CorruptError if fault == "wrong" else lshdb.DiskError, match=r"a\.lsh"):
        index.search(QUERIES[0])
    proxy.behave()
    assert answer(index, QUERIES[0]) == answer(local, QUERIES[0])


def ignoring(name):
    def meddle(exchange, forward):
        exchange.headers.pop(name, None)
        return without("etag", forward()) if name == "if-match" else forward()

    return meddle


def test_a_server_that_ignores_ranges_is_downloaded_from(proxy, url, local):
    proxy.meddle = ignoring("range")
    assert answer(lshdb.open(url, lazy=True), QUERIES) == answer(local, QUERIES)


def test_a_server_that_knows_no_ranges_from_the_end_takes_one_more_request(proxy, url):
    proxy.meddle = lambda exchange, forward: (400, [], b"") if "=-" in exchange.headers["range"] else forward()
    assert len(lshdb.open(url, lazy=True)) == ROWS and len(proxy.take()) == 3


@pytest.mark.parametrize(("proxy", "has_tags"), [("s3", True), ("http", True), ("http", False)], indirect=["proxy"])
def test_a_replaced_file_is_an_error_until_a_refresh(proxy, url, local, tmp_path, has_tags):
    if not has_tags:
        proxy.meddle = ignoring("if-match")
    index = lshdb.open(url, lazy=True)
    assert answer(index, QUERIES[0]) == answer(local, QUERIES[0]) and not index.refresh()
    lshdb.build(tmp_path / "b.lsh", made_up(9000, 4), metric="l2")
    other = lshdb.open(tmp_path / "b.lsh")
    other.pack(url, force=True)
    assert answer(index, QUERIES[0]) == answer(local, QUERIES[0])
    with pytest.raises(lshdb.ChangedError, match="replaced"):
        index.search(QUERIES)
    assert index.refresh() and answer(index, QUERIES) == answer(other, QUERIES)


def test_a_file_replaced_by_one_of_its_size_is_not_mixed_in_even_without_tags(proxy, tmp_path):
    url, proxy.meddle = f"{proxy.folder}a.lsh", ignoring("if-match")
    for name, sign in [("a.lsh", 1), ("b.lsh", -1)]:
        lshdb.build(tmp_path / name, sign * made_up(50, 1), metric="l2", payloads={"note": [name * 9999] * 50})
    old, new = lshdb.open(tmp_path / "a.lsh"), lshdb.open(tmp_path / "b.lsh")
    assert size(old) == size(new)
    old.pack(url)
    index = lshdb.open(url, lazy=True)
    new.pack(url, force=True)
    with pytest.raises(lshdb.ChangedError, match="replaced"):
        index.search(QUERIES[0], select="all")


def test_the_same_file_under_a_new_tag_is_still_read(proxy, url, local):
    index = lshdb.open(url, lazy=True)
    proxy.behind.files["/a.lsh"] = proxy.behind.files["/a.lsh"][0], '"again"'
    assert answer(index, QUERIES[0]) == answer(local, QUERIES[0])


@pytest.mark.parametrize(
    ("harm", "error"),
    [
        (lambda file: file[:-100], "truncated"),
        (lambda file: file[:-70] + bytes(70), "footer"),
        (lambda file: b"<html>" + bytes(9999), "HTML"),
        (lambda file: b"", "empty"),
        (lambda file: file[:3_000_000] + bytes(len(file) - 6_000_000) + file[-3_000_000:], "damage in the"),
    ],
)
def test_damage_on_the_server_is_named(proxy, url, harm, error):
    proxy.behind.files["/a.lsh"] = harm(proxy.behind.files["/a.lsh"][0]), '"damaged"'
    with pytest.raises(lshdb.Error, match=error):
        lshdb.open(url, lazy=True).search(QUERIES)


@pytest.mark.skipif(os.name == "nt", reason="it needs Unix's signals")
def test_a_search_that_waits_for_its_server_hears_ctrl_c(proxy, url, local, request):
    # A script's background job starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    index, first, over = lshdb.open(url, lazy=True), threading.Lock(), threading.Event()

    def meddle(*_):
        if first.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        over.wait(50)

    proxy.meddle = meddle
    with pytest.raises(KeyboardInterrupt):
        index.search(QUERIES[0])
    assert len({exchange.headers["range"] for exchange in proxy.exchanges}) == len(proxy.exchanges)
    proxy.behave()
    over.set()
    assert answer(index, QUERIES[0]) == answer(local, QUERIES[0])


def test_a_digest_is_proven_even_if_lazy_is_asked_for(proxy, url, local):
    assert lshdb.open(url, lazy=True, digest=local.digest).digest == local.digest and proxy.received() >= size(local)


def test_a_new_version_takes_the_room_of_the_one_that_it_replaces(proxy, url, local, cache, tmp_path):
    index = lshdb.open(url, lazy=True, cache=int(1.2 * size(local)))
    lshdb.build(tmp_path / "b.lsh", made_up(4000, 4), metric="l2", payloads={"note": ["x" * 2000] * 4000})
    lshdb.open(tmp_path / "b.lsh").pack(url, force=True)
    assert index.refresh()
    (mirror,) = cached(cache)
    assert mirror.stat().st_size == pytest.approx(index.info()["bytes"], rel=0.01)


@pytest.mark.parametrize("call", ["scan", "facets", "export"])
def test_long_payloads_of_few_rows_are_fetched_together_and_alone(proxy, path, tmp_path, rounds, call):
    payloads = {"group": np.arange(4000) % 50, "page": [f"{n} " * 600 for n in range(4000)]}
    lshdb.build(path, made_up(4000, 1), metric="l2", payloads=payloads)
    lshdb.open(path).pack(url := f"{proxy.folder}a.lsh")
    call = {
        "scan": lambda index: pa.table(index.scan(where='"group" = 3')),
        "facets": lambda index: index.facets("page", where='"group" = 3'),
        "export": lambda index: index.export(tmp_path / "rows.parquet", where='"group" = 3', force=True),
    }[call]
    assert call(lshdb.open(url, lazy=True)) == call(lshdb.open(path))
    assert rounds() <= 12 and proxy.received() < os.path.getsize(path) / 4
