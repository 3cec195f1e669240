"""A store that is published on a server, and its replicas."""

import itertools
import json
import os
import shutil
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import lshdb

DIM = 64
either_server = pytest.mark.parametrize("proxy", ["http", "s3"], indirect=True)
either_way = pytest.mark.parametrize("lazy", [False, True])
PROGRAM = os.environ.get("LSHDB_COMMAND", "lshdb")


def rows(count, seed):
    return np.random.default_rng(seed).standard_normal((count, DIM), np.float32)


def append(store, count, seed):
    store.append(rows(count, seed), payloads={"batch": [seed] * count})


@pytest.fixture
def store(tmp_path):
    with lshdb.Store.create(tmp_path / "live", dim=DIM, metric="l2", meta={"model": "one"}) as store:
        append(store, 4500, 1)
        yield store


def content(index):
    found = index.search(rows(5, 9), exact=True, select="all")
    return len(index), index.digest, index.meta, index.facets("batch"), found.ids.tolist(), found.distances.tolist()


def sent(proxy):
    return sum(exchange.sent for exchange in proxy.take())


@either_server
@either_way
def test_a_replica_follows_each_commit_and_only_what_is_new_travels(proxy, store, lazy):
    assert store.publish(proxy.folder)["rows"] == 4500
    replica = lshdb.open(proxy.folder, lazy=lazy, expect={"model": "one"})
    assert content(replica) == content(store) and not replica.refresh()
    assert store.publish(proxy.folder)["sent_files"] == 0
    for change, size in [
        (lambda: append(store, 150, 2), 150 * DIM * 4),
        (lambda: append(store, 150, 3), 150 * DIM * 4),
        (lambda: store.delete(range(0, 4700, 47)), 1000),
        (lambda: store.update([5], payloads={"batch": [7]}), 1000),
    ]:
        change()
        proxy.take()
        assert store.publish(proxy.folder)["sent_bytes"] == sent(proxy) <= 1.2 * size + 2000
        assert replica.refresh() and content(replica) == content(store)
        assert proxy.received() <= 1.2 * size + 2000
    assert not replica.refresh() and proxy.received() == 64
    assert content(lshdb.open(proxy.folder.rstrip("/"), lazy=lazy)) == content(store)


@pytest.mark.parametrize("count", [300, 1000])
def test_a_published_store_sends_its_rows_again_only_when_many_parts_have_gathered(proxy, store, count):
    store.publish(proxy.folder)
    replica, ratios = lshdb.open(proxy.folder), []
    for seed in range(18):
        append(store, count, seed)
        store.settle()
        ratios.append(store.publish(proxy.folder)["sent_bytes"] / (count * DIM * 4))
    assert sorted(ratios)[-2] < 1.5 and np.mean(ratios) < 3, ratios
    assert replica.refresh() and content(replica) == content(store) and len(replica.info()["parts"]) < 6


def test_a_large_append_is_trained_before_it_is_sent(proxy, store):
    for seed in (2, 3):
        append(store, 20_000, seed)
        store.publish(proxy.folder)
        store.settle()
        assert store.publish(proxy.folder)["sent_files"] == 0


def test_a_store_whose_parts_were_refused_is_still_tidied(proxy, store):
    proxy.meddle = lambda it, forward: (403, [], b"") if it.method == "PUT" else forward()
    with pytest.raises(lshdb.DiskError, match="403"):
        store.publish(proxy.folder)
    append(store, 1000, 2)
    store.settle()
    assert len(store.info()["parts"]) == 1


def test_an_empty_store_and_one_of_texts_are_published(proxy, tmp_path):
    with lshdb.Store.create(tmp_path / "texts", metric="jaccard") as store:
        store.publish(url := f"{proxy.folder}texts?signature=hush")
        replica = lshdb.open(url, lazy=True)
        assert len(replica) == 0 and "hush" not in str(replica.path)
        store.append(["the quick brown fox", "a slow green turtle"], ids=["fox", "turtle"])
        store.compact()
        store.publish(url)
    assert replica.refresh() and list(replica.search("the quick brown fax", k=1).ids) == ["fox"]
    assert all(exchange.path.endswith("?signature=hush") for exchange in proxy.take())


def test_the_parts_of_a_lazy_replica_share_their_round_trips(proxy, store, rounds):
    append(store, 12_000, 2)
    store.publish(proxy.folder)
    append(store, 4100, 4)
    store.publish(proxy.folder)
    replica = lshdb.open(proxy.folder, lazy=True)
    assert len(replica.info()["parts"]) > 1
    shutil.rmtree(os.environ["LSHDB_CACHE"])
    proxy.take(), rounds()
    replica = lshdb.open(proxy.folder, lazy=True)
    assert len(proxy.take()) == 1
    assert replica.search(rows(4100, 4)[7]).ids[0] == 4500 + 12_000 + 7 and rounds() == 3


@either_server
def test_old_parts_go_only_after_their_time(proxy, store, cache):
    store.publish(proxy.folder)
    old, before = lshdb.open(proxy.folder, lazy=True), content(store)
    slow, eager = lshdb.open(proxy.folder, lazy=True, cache=0), lshdb.open(proxy.folder)
    store.delete([1])
    store.compact()
    assert store.publish(proxy.folder, keep=0)["removed_files"] == 0
    assert store.publish(proxy.folder)["removed_files"] == 0 and content(old) == before
    assert store.publish(proxy.folder, keep=0)["removed_files"] == 1
    with pytest.raises(lshdb.ChangedError, match="refresh"):
        content(slow)
    assert content(eager) == before
    assert slow.refresh() and eager.refresh() and content(slow) == content(eager) == content(store)
    assert len(list(cache.rglob("*.lsh"))) == 1


@either_server
def test_a_copy_of_a_store_cannot_undo_its_commits(proxy, store, tmp_path):
    store.publish(proxy.folder)
    earlier = store.snapshot()
    with lshdb.Store.open(shutil.copytree(store.path, tmp_path / "copy")) as copy:
        append(store, 1, 2)
        store.publish(proxy.folder)
        for seed in (3, 4, 5):
            append(copy, 1, seed)
        with pytest.raises(lshdb.ExistsError, match="another copy"):
            copy.publish(proxy.folder)
        with pytest.raises(lshdb.ExistsError, match="a later commit"):
            earlier.publish(proxy.folder)
        with lshdb.Store.create(tmp_path / "other", dim=2, metric="l2") as other, pytest.raises(lshdb.ExistsError):
            other.publish(proxy.folder)
        replica = lshdb.open(proxy.folder)
        assert content(replica) == content(store)
        copy.publish(proxy.folder, force=True)
        assert replica.refresh() and content(replica) == content(copy)
    with pytest.raises(lshdb.ExistsError, match="another copy"):
        store.publish(proxy.folder)


@either_server
@pytest.mark.parametrize("is_first", [True, False])
def test_of_two_publishers_that_race_one_is_told(proxy, store, tmp_path, is_first):
    if not is_first:
        store.publish(proxy.folder)
    both_ready, first_done = Barrier(2, timeout=60), Barrier(2, timeout=60)

    def meddle(exchange, forward):
        if exchange.method != "PUT" or not exchange.path.endswith("commit"):
            return forward()
        if both_ready.wait() == 0:
            return (forward(), first_done.wait())[0]
        return (first_done.wait(), forward())[1]

    with lshdb.Store.open(shutil.copytree(store.path, tmp_path / "copy")) as copy, ThreadPoolExecutor(2) as threads:
        append(store, 100, 2)
        append(copy, 100, 3)
        proxy.meddle = meddle
        outcomes = {threads.submit(it.publish, proxy.folder).exception: it for it in (store, copy)}
        (winner,) = (it for failure, it in outcomes.items() if failure() is None)
        assert {type(failure()) for failure in outcomes} == {type(None), lshdb.ExistsError}
        assert content(lshdb.open(proxy.folder)) == content(winner)


def publish_until_killed(proxy, store, survived, arrives):
    """Runs the command, and kills it at the request after those `survived`. Gives its exit status."""
    requests = itertools.count()

    def meddle(_, forward):
        if next(requests) < survived:
            return forward()
        if arrives:
            forward()
        return publisher.kill()

    proxy.meddle = meddle
    with subprocess.Popen([PROGRAM, "publish", store.path, proxy.folder, "--keep=0"]) as publisher:
        status = publisher.wait(60)
    proxy.behave()
    return status


@pytest.mark.parametrize(("proxy", "arrives"), [("http", False), ("s3", True)], indirect=["proxy"])
def test_a_publisher_killed_at_any_request_leaves_the_old_commit_or_the_new(proxy, store, arrives):
    store.delete(range(200, 4500))
    store.publish(proxy.folder)
    store.delete([0])
    store.compact()
    store.publish(proxy.folder)
    replica, outcomes = lshdb.open(proxy.folder, lazy=True), []
    for survived in range(99):
        store.delete([1 + survived])
        store.compact()
        append(store, 100, survived)
        old, new = content(replica), content(store)
        status = publish_until_killed(proxy, store, survived, arrives)
        replica.refresh()
        assert content(replica) == content(lshdb.open(proxy.folder)) and content(replica) in (old, new)
        outcomes.append(content(replica) == new)
        store.publish(proxy.folder, keep=0)
        replica.refresh()
        assert content(replica) == new
        if status == 0:
            break
    assert len(outcomes) > 8 and not outcomes[0] and outcomes[-2:] == [arrives, True]


def test_what_a_failed_publish_sent_is_used_again_or_removed(proxy, store):
    proxy.meddle = lambda it, forward: (403, [], b"") if it.method == "PUT" and "commit" in it.path else forward()
    for change in (lambda: None, lambda: (store.delete([1]), store.compact())):
        change()
        with pytest.raises(lshdb.DiskError, match="403"):
            store.publish(proxy.folder)
    proxy.behave()
    assert store.publish(proxy.folder)["sent_files"] == 1
    assert store.publish(proxy.folder, keep=0)["removed_files"] == 1 and len(proxy.behind.files) == 2


@either_server
def test_a_commit_whose_answer_is_lost_is_a_success(proxy, store):
    lost = []

    def meddle(exchange, forward):
        reply = forward()
        return lost.append(exchange) if exchange.method == "PUT" and "commit" in exchange.path and not lost else reply

    proxy.meddle = meddle
    store.publish(proxy.folder)
    assert lost and content(lshdb.open(proxy.folder)) == content(store)


def test_a_server_without_tags_is_published_to_again_only_by_force(proxy, store):
    proxy.meddle = lambda _, forward: (lambda s, h, c: (s, [it for it in h if it[0] != "ETag"], c))(*forward())
    store.publish(proxy.folder)
    append(store, 1, 2)
    with pytest.raises(lshdb.ExistsError, match="ETag"):
        store.publish(proxy.folder)
    store.publish(proxy.folder, force=True)
    assert content(lshdb.open(proxy.folder)) == content(store)


@either_way
@pytest.mark.parametrize("name", ["commit", "bundle", "part"])
def test_damage_on_the_server_is_an_error_and_the_replica_stays_as_it_was(proxy, store, name, lazy):
    store.publish(proxy.folder)
    replica, before, old = lshdb.open(proxy.folder, lazy=lazy), content(store), set(proxy.behind.files)
    store.delete([1])
    store.compact()
    append(store, 100, 2)
    store.publish(proxy.folder)
    (path,) = (path for path in proxy.behind.files if name in path and (path not in old or name == "commit"))
    file = bytearray(proxy.behind.files[path][0])
    file[len(file) // 2] ^= 1
    proxy.behind.files[path] = bytes(file), '"damaged"'
    with pytest.raises(lshdb.CorruptError):
        replica.refresh()
        content(replica)
    assert (lazy and name == "part") or content(replica) == before


@pytest.mark.parametrize("name", ["part", "bundle"])
def test_force_sends_again_what_the_server_has_lost(proxy, store, name):
    append(store, 100, 2)
    store.publish(proxy.folder)
    del proxy.behind.files[next(path for path in proxy.behind.files if name in path)]
    with pytest.raises(lshdb.Error, match=name):
        lshdb.open(proxy.folder)
    store.publish(proxy.folder, force=True)
    assert content(lshdb.open(proxy.folder)) == content(store)


def test_the_time_of_an_old_part_starts_when_the_commit_is_sent(proxy, store):
    store.publish(proxy.folder)
    store.delete([1])
    store.compact()
    proxy.meddle = lambda it, forward: (time.sleep(4 * (it.method == "PUT" and "part" in it.path)), forward())[1]
    store.publish(proxy.folder)
    assert store.publish(proxy.folder, keep=4)["removed_files"] == 0


def test_a_replica_leaves_alone_what_another_is_downloading(proxy, store):
    store.publish(proxy.folder)
    lshdb.open(proxy.folder)
    first = proxy.behind.files["/lshdb.commit"]
    store.delete([1])
    store.compact()
    store.publish(proxy.folder)

    def open_the_first_commit_meanwhile(exchange, forward):
        if "part" in exchange.path:
            proxy.behave()
            proxy.behind.files["/lshdb.commit"], latest = first, proxy.behind.files["/lshdb.commit"]
            assert len(lshdb.open(proxy.folder)) == 4500
            proxy.behind.files["/lshdb.commit"] = latest
        return forward()

    proxy.meddle = open_the_first_commit_meanwhile
    assert content(lshdb.open(proxy.folder)) == content(store)


def test_a_damaged_part_is_not_published(proxy, store):
    (part,) = (name for name in os.listdir(store.path) if name.endswith(".lsh"))
    with open(os.path.join(store.path, part), "r+b") as file:
        file.seek(500_000)
        file.write(b"damage")
    with pytest.raises(lshdb.CorruptError):
        store.publish(proxy.folder)
    assert not proxy.behind.files


def test_what_cannot_be_published_or_opened_is_refused(proxy, store, index, tmp_path):
    with pytest.raises(lshdb.InputError, match="pack"):
        index.publish(proxy.folder)
    with pytest.raises(lshdb.InputError, match="URL"):
        store.publish(tmp_path / "folder")
    with pytest.raises(lshdb.InputError, match="keep"):
        store.publish(proxy.folder, keep=-1)
    with pytest.raises(lshdb.NotFoundError, match="no store is published"):
        lshdb.open(proxy.folder)
    store.publish(proxy.folder)
    with pytest.raises(lshdb.InputError, match="local path"):
        lshdb.Store.open(proxy.folder)


@either_way
def test_the_service_follows_a_published_store(proxy, store, command, lazy):
    assert json.loads(command(f"publish live {proxy.folder} --json").stdout)["rows"] == 4500
    arguments = [PROGRAM, "serve", proxy.folder, "--listen=127.0.0.1:0", "--poll=20", *["--lazy"] * lazy]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as service:
        try:
            origin = service.stderr.readline().split()[-1]

            def nearest(vector):
                body = json.dumps({"vector": vector.tolist(), "k": 1}).encode()
                request = urllib.request.Request(f"{origin}/search", body, {"Content-Type": "application/json"})
                try:
                    with urllib.request.urlopen(request) as reply:
                        return json.load(reply)["ids"]
                except urllib.error.HTTPError as error:
                    assert error.code == 503
                    return None

            assert any(nearest(rows(4500, 1)[9]) == [9] for _ in range(20_000))
            append(store, 1, 2)
            command(f"publish live {proxy.folder}")
            assert any(nearest(rows(1, 2)[0]) == [4500] for _ in range(20_000))
        finally:
            service.kill()
