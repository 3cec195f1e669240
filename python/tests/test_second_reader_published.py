"""The reader in format-spec/ reads a copy of a published store, and notices damage to it."""

import struct
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from blake3 import blake3
from reader import FormatError, Published, Store, verify
from reader.published import file_name, read_commit
from reader.records import Choice
from second_reader import assert_same_answers, flipped, run_reader

import lshdb

VECTORS = np.random.default_rng(0).normal(size=(400, 32)).astype(np.float32)


@pytest.fixture
def publish(tmp_path, proxy):
    """Publishes a store, and gives a new folder with the server's files."""

    def copy(store, **options):
        store.publish(proxy.folder, **options)
        folder = tmp_path / f"copy-{len(list(tmp_path.glob('copy-*')))}"
        folder.mkdir()
        for name, (file, _) in proxy.behind.files.items():
            (folder / name.lstrip("/")).write_bytes(file)
        return folder

    return copy


@pytest.fixture
def writer(tmp_path):
    """An open store with a part, deleted rows, and unsealed rows that need a bundle."""
    with lshdb.Store.create(tmp_path / "live", dim=32, metric="l2", meta={"model": "one"}) as store:
        store.append(VECTORS[:200])
        store.compact()
        store.append(VECTORS[200:202], payloads={"text": ["a" * 9000, "b"]})
        store.delete([3])
        yield store


def describe(store):
    return store.metadata, [(row.id, np.asarray(row.content).tolist(), row.payload) for row in store.rows]


def encode(value, field=""):
    """A `Commit` record, or a field of one."""
    if isinstance(value, int):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode(value >> 7)
    if isinstance(value, bytes):
        return encode(len(value)) + value if field in ("inline", "head", "tail") else value
    if isinstance(value, Choice):
        return encode(int(value.kind in ("bundled", "bundle"))) + encode(value.value, value.kind)
    if isinstance(value, list):
        return encode(len(value)) + b"".join(map(encode, value))
    return b"".join(encode(each, name) for name, each in vars(value).items())


def sealed(commit):
    record = encode(commit)
    return b"lshcommi" + struct.pack("<I", 2) + blake3(record).digest() + record


def assert_refused(path, data, problem):
    path.unlink()
    path.write_bytes(data)
    with pytest.raises(FormatError, match=problem):
        Published(path.parent)


def test_each_commit_has_the_rows_of_the_store(tmp_path, publish, writer):
    def read():
        published = Published(publish(writer))
        verify(published)
        assert describe(published) == describe(Store(tmp_path / "live"))
        assert_same_answers(published, writer, VECTORS[:2], 10)
        return published

    first = read()
    assert len(first.rows) == 201 and first.parts and first.unsealed and first.commit.bundles
    writer.update([5], payloads={"text": ["c" * 9000]})
    assert [bundle.object.sequence for bundle in read().commit.bundles] == [1, 2]
    writer.calibrate(VECTORS[300:])
    last = read()
    assert last.queries and last.commit.retired and last.commit.sequence == 3


def test_an_empty_store_and_one_of_texts(tmp_path, publish):
    with lshdb.Store.create(tmp_path / "live", metric="jaccard", meta={"notes": "n" * 9000}) as store:
        assert describe(Published(publish(store))) == ({"notes": "n" * 9000}, [])
        store.append(["one two three", "four five six"], ids=["a", "b"])
        assert describe(Published(publish(store)))[1] == [("a", "one two three", {}), ("b", "four five six", {})]


def test_every_flipped_byte_and_every_cut_of_a_commit_is_caught(publish, writer):
    file = (publish(writer) / "lshdb.commit").read_bytes()
    read_commit(file)
    for at in range(len(file)):
        for damaged in (flipped(file, at), file[:at]):
            with pytest.raises(FormatError):
                read_commit(damaged)
    for version, problem in [(1, "version 1 has no published stores"), (3, "needs format version 3")]:
        with pytest.raises(FormatError, match=problem):
            read_commit(file[:8] + struct.pack("<I", version) + file[12:])


@pytest.mark.parametrize(
    ("pattern", "problem"),
    [("lshdb.commit", "match its id"), ("*-bundle-*", r"bundle-\w+ does not match its hash"), ("*-part-*", "checksum")],
)
def test_a_damaged_or_missing_file_is_refused(publish, writer, pattern, problem):
    (path,) = publish(writer).glob(pattern)
    file = path.read_bytes()
    assert_refused(path, flipped(file, 100), problem)
    assert_refused(path, file + b"\0", "the commit says|match its id")
    path.unlink()
    with pytest.raises(FormatError, match=f"{path.name} is missing|lost its commit"):
        Published(path.parent)


def bundled(commit):
    """The value of the unsealed unit."""
    return commit.units[-1].value.value


def with_other_digest(commit):
    name = commit.parts[0].object.content.value
    commit.units[0].value = Choice("inline", b"\0" + name + encode(64) + b"0" * 64)


def with_other_part(commit):
    commit.parts.append(deepcopy(commit.parts[0]))
    commit.parts[1].object.content = Choice("part", bytes(16))


FORGERIES = [
    (lambda c: setattr(c, "sequence", 0), "sequence is out of range"),
    (lambda c: setattr(c, "sequence", 2**63), "sequence is out of range"),
    (lambda c: setattr(c, "identity", bytes(16)), "identity"),
    (lambda c: setattr(c, "generation", c.generation + 1), "generation"),
    (lambda c: c.head.append(SimpleNamespace(key=3, value=Choice("inline", bytes(16)))), "commit lists a journal"),
    (lambda c: c.head.append(c.head[-1]), "a key twice"),
    (lambda c: c.head.pop(), "incomplete"),
    (lambda c: setattr(bundled(c), "bundle", 1), "bundle that is not listed"),
    (lambda c: setattr(bundled(c), "start", bundled(c).start + 1), "beyond its bundle"),
    (lambda c: setattr(bundled(c), "hash", bytes(16)), "value does not match its hash"),
    (lambda c: c.units.append(SimpleNamespace(key=99, value=c.units[-1].value)), "larger than it"),
    (lambda c: setattr(c.bundles[0], "size", 2**30 + 1), "bundles are too large"),
    (lambda c: setattr(c.bundles[0], "object", c.parts[0].object), "listed as a bundle"),
    (lambda c: setattr(c.parts[0].object, "sequence", 9), "no commit so far"),
    (lambda c: setattr(c.parts[0], "size", c.parts[0].size + 1), "the commit says"),
    (lambda c: setattr(c.parts[0], "head", c.parts[0].head[:-1]), "wrong head"),
    (lambda c: setattr(c.parts[0], "tail", c.parts[0].tail[1:]), "wrong tail"),
    (lambda c: c.parts.clear(), "part that the commit does not"),
    (lambda c: c.parts.append(c.parts[0]), "a part twice"),
    (with_other_part, "part that its tables do not"),
    (with_other_digest, "not the part"),
    (lambda c: c.retired.append(SimpleNamespace(object=c.parts[0].object, since=0)), "retired file"),
]


def test_a_resealed_commit_is_noticed(publish, writer):
    path = publish(writer) / "lshdb.commit"
    file = path.read_bytes()
    assert sealed(read_commit(file)) == file
    for forge, problem in FORGERIES:
        forge(commit := read_commit(file))
        assert_refused(path, sealed(commit), problem)


def test_the_commit_is_read_again_if_a_file_has_been_removed(publish, writer, monkeypatch):
    stale = [(publish(writer) / "lshdb.commit").read_bytes()]
    writer.compact()
    folder, read_bytes = publish(writer), Path.read_bytes
    for retired in Published(folder).commit.retired:
        (folder / file_name(retired.object)).unlink()
    monkeypatch.setattr(Path, "read_bytes", lambda path: stale.pop() if stale else read_bytes(path))
    assert Published(folder).commit.sequence == 2 and not stale


def test_command(publish, writer):
    folder = publish(writer)
    good = run_reader(folder)
    assert good.stdout == f"{folder}: ok, voronoi l2 rows=201 dim=32 parts=1 unsealed_rows=2 sequence=1 bundles=1\n"
    (bundle,) = folder.glob("*-bundle-*")
    bundle.unlink()
    bad = run_reader(folder)
    assert (bad.returncode, bad.stderr) == (1, f"{folder}: {bundle.name} is missing\n")
