"""The reader in format-spec/ reads a store's catalog, journal and receipts."""

import json
import shutil
import struct
import subprocess
import sys
from urllib.parse import urlsplit
from zlib import crc32

import numpy as np
import pytest
from blake3 import blake3
from object_stores import ask
from reader import FormatError, Store, verify
from reader.records import ENTRY, decode
from reader.redb import read_tables
from reader.roaring import bitmap
from second_reader import GOLDEN, TINY, assert_same_answers, flipped, golden

import lshdb


def test_search_of_a_store_sees_unsealed_rows_and_no_deleted_ones():
    store, _ = golden("store")
    ((part, deleted),) = store.parts
    assert deleted and store.unsealed
    for row in [*store.unsealed, store.rows[0], *(part.by_position[p] for p in deleted)]:
        found, exact = store.search(row.content, 1000), store.search_exact(row.content, 1000)
        assert found[0] == exact[0] and set(found) < set(exact)


@pytest.mark.parametrize(
    ("pattern", "damage", "problem"),
    [
        ("catalog.redb", lambda data: b"", "empty"),
        ("catalog.redb", lambda data: data[:9] + bytes([data[9] & ~4 | 2]) + data[10:], "not closed cleanly"),
        ("catalog.redb", lambda data: flipped(flipped(data, 100), 228), "commit slot"),
        ("catalog.redb", lambda data: data.replace(b"model", b"modem"), "page of the catalog fails"),
        ("part-*.lsh", lambda data: TINY, "not the part"),
    ],
)
def test_a_damaged_store_is_refused(tmp_path, pattern, damage, problem):
    (path,) = shutil.copytree(GOLDEN / "store", tmp_path / "store").glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(FormatError, match=problem):
        Store(path.parent)


def test_the_roaring_containers_that_the_golden_store_lacks():
    header = struct.pack("<HHB4H", 12347, 1, 0b01, 0, 2, 1, 32767)
    assert decode(bitmap, header + struct.pack("<3H", 1, 5, 2) + b"\x55" * 8192) == {5, 6, 7, *range(65536, 131072, 2)}


@pytest.fixture
def writer(tmp_path):
    """An open store, with a part and with commits in its journal."""
    vectors = np.random.default_rng(0).normal(size=(206, 8)).astype(np.float32)
    with lshdb.Store.create(tmp_path / "live", dim=8, metric="l2") as store:
        store.append(vectors[:200])
        store.compact()
        store.append(vectors[200:202])
        store.append(vectors[202:204])
        store.append(vectors[204:], payloads={"tag": ["a", "b"]})
        store.delete([3, 204])
        store.update([201], payloads={"tag": ["c"]})
        yield store


def test_a_store_is_read_beside_its_writer(tmp_path, writer):
    store = Store(tmp_path / "live")
    verify(store)
    assert store.parts and store.journal
    assert [row.id for row in store.rows] == [0, 1, 2, *range(4, 201), 202, 203, 205, 201]
    assert {row.id: row.payload["tag"].value for row in store.rows if row.payload} == {205: "b", 201: "c"}
    assert_same_answers(store, writer, np.ones((1, 8), np.float32), 204)


def test_a_store_is_read_after_its_writer_was_killed(path):
    script = """
import os, signal, sys, lshdb
store = lshdb.Store.create(sys.argv[1], dim=2, metric="l2")
for i, name in enumerate("abcde"):
    store.append([[i, 1]], ids=[name])
store.delete(["a", "d"])
os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -9
    store = Store(path)
    verify(store)
    assert store.journal
    assert [(row.id, row.content[0]) for row in store.rows] == [("b", 1), ("c", 2), ("e", 4)]
    assert_same_answers(store, lshdb.open(path), np.ones((1, 2), np.float32), 3)


def test_a_damaged_or_resealed_journal_is_noticed(tmp_path, writer):
    copy = shutil.copytree(tmp_path / "live", tmp_path / "copy")
    journal, whole = (copy / "catalog.journal").read_bytes(), Store(copy)
    salt = read_tables((copy / "catalog.redb").read_bytes())["head"][3]
    base, length = struct.unpack_from("<QQ", journal)

    def sealed(base, record=b""):
        crc = crc32(salt + struct.pack("<Q", whole.counters.generation + 1) + record)
        entries = journal[4096 : 4096 + length] + (struct.pack("<II", len(record), crc) + record if record else b"")
        header = struct.pack("<QQ", base, len(entries))
        return (header + struct.pack("<I", crc32(salt + header))).ljust(4096, b"\0") + entries

    def read(data):
        (copy / "catalog.journal").write_bytes(data)
        return Store(copy)

    assert read(sealed(base - 1)).counters.generation == base < whole.counters.generation
    entry, receipt = bytes([0, 1, 0, 0, 0, 0]), bytes(29)
    assert len(read(sealed(base, entry + 2 * receipt)).journal[-1].receipts) == 2
    age = min(read_tables((copy / "catalog.redb").read_bytes())["units"])
    for data, problem in [
        (b"", "too short"),
        (flipped(journal, 8), "header fails"),
        (flipped(journal, 4096 + length - 1), "entry of the journal fails"),
        (journal[: 4096 + length - 1], "cut short"),
        (sealed(base + 1), "ahead"),
        (sealed(base, bytes([0, 1, 0, 0, 1, 99, 1, 0, 0])), "not listed"),
        (sealed(base, bytes([0, 1, 0, 0, 1, age, 2, 0, 0, 0])), "twice"),
        (sealed(base, bytes([0, 1, 0, 0, 1, age, 1, 255, 127, 0])), "beyond its unit"),
        (sealed(base, entry + receipt + b"\0"), "record is cut short"),
    ]:
        with pytest.raises(FormatError, match=problem):
            read(data)


def describe_receipts(store):
    return [(r.key, r.sequence, r.appended, r.replaced, r.deleted, r.first_id) for r in store.receipts()]


def test_receipts_are_read_from_the_journal_and_the_table(tmp_path, serve):
    client = serve(dim=2, metric="l2")
    client.append(np.random.default_rng(0).normal(size=(600, 2)))
    client.compact()
    for key, sequence, path, body in [
        ("a", 1, "/delete", {"ids": [0]}),
        ("b", 2, "/append", {"vectors": [[1, 2], [3, 4]]}),
        ("c", 3, "/delete", {"ids": [999]}),
        ("a", 300, "/update", {"ids": [1], "payloads": [{"tag": "x"}]}),
    ]:
        headers = {"Authorization": f"Bearer {serve.token}", "Idempotency-Key": key, "Idempotency-Sequence": sequence}
        assert ask(urlsplit(serve.url).port, "POST", path, json.dumps(body), headers)[0] == 200
    a, b, c = (blake3(key).digest(16) for key in (b"a", b"b", b"c"))
    expected = [(b, 2, 2, 0, 0, 600), (c, 3, 0, 0, 0, None), (a, 300, 0, 1, 0, None)]

    live = Store(tmp_path / "served")
    assert live.tables["receipts"] and any(entry.receipts for entry in live.journal)
    # A copy of a store whose writer is idle is what killing the writer leaves.
    lshdb.Store.open(shutil.copytree(live.path, tmp_path / "closed")).close()
    closed = Store(tmp_path / "closed")
    assert not closed.journal
    for store in (live, closed):
        verify(store)
        assert describe_receipts(store)[1:] == expected
        assert [row.id for row in store.rows] == [*range(2, 602), 1]


@pytest.mark.parametrize(
    ("table", "problem"),
    [({0: bytes(28)}, "cut short"), ({2**63: bytes(29)}, "too high"), ({0: bytes(29), 1: bytes(29)}, "does not count")],
)
def test_verify_sees_a_wrong_table_of_receipts(table, problem):
    store, _ = golden("store-texts")
    store.tables["receipts"] = table
    with pytest.raises(FormatError, match=problem):
        verify(store)


def test_only_the_last_receipts_count():
    store, _ = golden("store-texts")
    store.tables["receipts"] = {n: n.to_bytes(29, "little") for n in range(65_536)}
    store.journal = [decode(ENTRY, bytes(5) + (65_536).to_bytes(29, "little"))]
    assert [int.from_bytes(receipt.key, "little") for receipt in store.receipts()] == list(range(1, 65_537))
