"""Writing to a store or a file."""

import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from test_process import needs_fork, run_alone

import lshdb


@pytest.fixture(params=["store", "file"])
def store(request, index, tmp_path):
    (index.unpack if request.param == "store" else index.pack)(tmp_path / "live")
    with lshdb.Store.open(tmp_path / "live") as store:
        yield store


def test_a_write_is_visible_to_the_writer_at_once_and_to_a_reader_when_it_refreshes(store, vectors, tmp_path):
    reader, snapshot = lshdb.open(tmp_path / "live"), store.snapshot()
    assert store.append(vectors[:2] + 50) == lshdb.Committed(appended=2, replaced=0, deleted=0, first_id=200)
    assert store.append(vectors[2:3] + 50, ids=[7], upsert=True).replaced == 1
    assert (store.delete(200).deleted, store.delete(np.array([200, 0])).deleted) == (1, 1)
    assert sorted(store.search(vectors[0] + 50, k=2).ids) == [7, 201]
    assert reader.search(vectors[0], k=1).ids[0] == 0
    assert (reader.refresh(), reader.refresh(), 0 in reader, 0 in snapshot) == (True, False, False, True)
    assert_array_equal(reader.get([7]), vectors[2:3] + 50)


def test_a_transaction_is_made_whole_or_not_at_all(store, vectors):
    def replace_first(ids):
        with store.transaction() as transaction:
            transaction.delete(0)
            transaction.append(vectors[:2], ids=ids)
        return transaction

    with pytest.raises(ValueError, match="already"):
        replace_first([0, 1])
    with pytest.raises(ValueError, match="2 rows but 1 ids"):
        replace_first([0])
    assert (len(store), 0 in store) == (200, True)
    transaction = replace_first([0, 500])
    assert (transaction.committed.deleted, len(store)) == (1, 201)
    with pytest.raises(ValueError, match="already been committed"):
        transaction.commit()


def test_a_transaction_whose_call_raised_cannot_be_committed_in_part(store, vectors):
    transaction = store.transaction()
    transaction.delete(0)
    with pytest.raises(ValueError, match="column 3"):
        transaction.append(np.where(np.arange(12) == 3, np.nan, vectors))
    with pytest.raises(ValueError, match="abandoned"):
        transaction.commit()
    assert len(store) == 200


def test_threads_may_write_and_search_at_once(store, vectors):
    def append_and_find(row):
        return store.append(row[None] + 50).first_id == store.search(row + 50, k=1).ids[0]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(append_and_find, vectors[:20]))


def test_compact_calibrate_and_pack_keep_the_rows_and_the_metadata(store, vectors, tmp_path):
    store.delete(range(50))
    store.compact()
    store.calibrate(vectors + 0.1)
    assert store.pack(tmp_path / "packed.lsh").rows == 150
    packed = lshdb.open(tmp_path / "packed.lsh", verify=True, expect={"model": "one"})
    assert_array_equal(packed.get(range(50, 200)), vectors[50:])


def test_a_store_has_one_writer_until_it_is_closed(tmp_path, vectors):
    with lshdb.Store.create(tmp_path / "live", dim=12, metric="cosine") as store:
        assert store.search(vectors[0]).ids.shape == (0,)
        store.append(vectors[:2], ids=["007", "b"])
        with pytest.raises(lshdb.Error, match=f"process {os.getpid()}"):
            lshdb.Store.open(tmp_path / "live")
    with pytest.raises(ValueError, match="closed"):
        store.append(vectors)
    store.close()
    with pytest.raises(lshdb.Error, match="exists"):
        lshdb.Store.create(tmp_path / "live", dim=12, metric="cosine")
    with lshdb.Store.open(tmp_path / "live") as store:
        assert list(store.search(vectors[0]).ids) == ["007", "b"]


@needs_fork
@pytest.mark.parametrize("ending", ["sys.exit(0)", "store.close(); os._exit(0)"])
def test_a_forked_child_can_search_but_not_write_and_its_exit_does_no_harm(tmp_path, ending):
    script = f"""
        import signal
        with lshdb.Store.create("live", dim=8, metric="l2") as store:
            for turn in range(5):
                # Enough to start a merge, which the fork then catches half done.
                store.append(np.tile(rows, (70, 1)) if turn == 2 else rows)
                if os.fork() == 0:
                    signal.alarm(100)
                    assert store.search(rows[3], k=1).distances[0] == 0
                    try:
                        store.delete(0)
                    except lshdb.Error as error:
                        assert "forked" in str(error)
                        {ending}
                    os._exit(1)
                assert os.wait()[1] == 0
        assert len(lshdb.open("live", verify=True)) == 74 * 500
    """
    run_alone(script, tmp_path)


@needs_fork
def test_a_child_that_lives_on_does_not_keep_the_lock_of_a_closed_store(tmp_path):
    script = """
        store, (wait, go) = lshdb.Store.create("live", dim=8, metric="l2"), os.pipe()
        if os.fork() == 0:
            os.close(go)
            os.read(wait, 1)
            sys.exit(0)
        store.close()
        with lshdb.Store.open("live") as store:
            store.append(rows)
            os.close(go)
            assert os.wait()[1] == 0
            store.append(rows)
        assert len(lshdb.open("live", verify=True)) == 1000
    """
    run_alone(script, tmp_path)


@needs_fork
def test_a_user_who_cannot_write_opens_the_store_of_a_killed_writer():
    write = "s = lshdb.Store.create('live', dim=2, metric='l2'); s.append([[1, 2]]); os.kill(os.getpid(), 9)"
    with tempfile.TemporaryDirectory() as folder:
        assert subprocess.run([sys.executable, "-c", f"import os, lshdb; {write}"], cwd=folder).returncode == -9
        for path in [Path(folder), *Path(folder).rglob("*")]:
            path.chmod(0o555 if path.is_dir() else 0o444)
        script = """
            # No mode holds root back.
            if os.getuid() == 0:
                os.setuid(65534)
            assert not os.access("live/catalog.redb", os.W_OK)
            assert len(lshdb.open("live", verify=True)) == 1
        """
        run_alone(script, folder)


def test_of_those_who_create_a_store_at_once_one_does_and_the_others_are_told(tmp_path):
    start = threading.Barrier(4, timeout=60)

    def create(path):
        start.wait()
        with suppress(lshdb.ExistsError, lshdb.LockedError):
            lshdb.Store.create(path, dim=2, metric="l2").close()
            return "created"
        return "told"

    with ThreadPoolExecutor(4) as threads:
        for path in (tmp_path / str(number) for number in range(40)):
            assert sorted(threads.map(create, [path] * 4)) == ["created", "told", "told", "told"]
            assert len(lshdb.open(path)) == 0
