"""A writer whose store is moved, removed, linked to, or belongs to somebody else."""

import os
import shutil
import stat
import struct
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from test_process import run_alone

import lshdb

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no modes, and moves no open directory")
needs_root = pytest.mark.skipif(os.name == "nt" or os.geteuid() != 0, reason="only root can give a file away")
both_forms = pytest.mark.parametrize("is_store", [True, False], ids=["store", "file"])
# Enough to become a part at once, and to be merged.
MANY = np.random.default_rng(3).standard_normal((25_000, 12), dtype=np.float32)


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(path, rows, is_store=True, **options):
    lshdb.build(path, MANY[:rows], metric="l2", store=is_store, **options)


def count(path):
    return len(lshdb.open(path, verify=True))


def content(directory):
    return {file.name: file.read_bytes() for file in Path(directory).iterdir()}


def access(path):
    found = os.stat(path)
    return found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)


@both_forms
def test_a_condition_is_judged_when_its_transaction_commits(is_store):
    make("live", 3, is_store, payloads={"state": ["old", "old", "new"]})
    with lshdb.Store.open("live") as store, store.transaction() as changes:
        changes.delete(where="state = ?", params=["old"])
        changes.append(MANY[:1], [7], payloads={"state": ["old"]})
        store.append(MANY[:2], [0, 2], payloads={"state": ["new", "old"]}, upsert=True)
    assert changes.committed.deleted == 2
    assert sorted(lshdb.open("live").ids_where("id >= 0")) == [0, 7]


def test_a_condition_that_cannot_be_judged_fails_its_whole_transaction():
    make("live", 3)
    with lshdb.Store.open("live") as store:
        changes = store.transaction()
        changes.delete(0)
        changes.delete(where="colour = 1")
        with pytest.raises(lshdb.InputError, match="colour"):
            changes.commit()
        assert len(store) == 3


@pytest.mark.parametrize("how", ["store moved", "parent moved", "link changed", "chdir"])
def test_a_writer_stays_with_its_store_and_leaves_the_next_one_of_that_name_alone(how, tmp_path):
    for name in ["one", "two"]:
        os.mkdir(name)
    make("one/live", 5)
    make("two/live", 9)
    os.symlink("one", "current")
    os.chdir("one" if how == "chdir" else ".")
    store = lshdb.Store.open("live" if how == "chdir" else "current/live")
    own, other = tmp_path / "one/live", tmp_path / "two/live"
    if how == "chdir":
        os.chdir("../two")
    elif how == "link changed":
        os.remove("current")
        os.symlink("two", "current")
    else:
        first, second = (own, other) if how == "store moved" else (own.parent, other.parent)
        for old, new in [(first, "aside"), (second, first), ("aside", second)]:
            os.rename(old, new)
        own, other = other, own
    before = content(other)
    with store:
        store.append(MANY)
        store.delete([0, 1])
        store.compact()
        store.append(MANY[:1])
        store.verify()
        assert (store.refresh(), len(store)) == (False, 25_004)
    assert (count(own), content(other)) == (25_004, before)
    assert ".writer.lshdb-lock" not in content(own)


@pytest.mark.parametrize("lost", ["directory", "*", "catalog.redb", "part-*", ".writer*"])
def test_a_writer_acknowledges_nothing_once_its_files_are_removed(lost):
    make("live", 5)
    store = lshdb.Store.open("live")
    if lost == "directory":
        shutil.rmtree("live")
    for file in Path().glob(f"live/{lost}"):
        file.unlink()
    for write in [lambda: store.append(MANY[:1]), lambda: store.append(MANY), lambda: store.delete(0), store.compact]:
        with pytest.raises(lshdb.Error, match="removed"):
            write()


def test_a_writer_whose_directory_was_emptied_leaves_the_next_store_and_its_lock_alone():
    old = lshdb.Store.create("live", dim=12, metric="l2")
    for file in Path("live").iterdir():
        file.unlink()
    with lshdb.Store.create("live", dim=12, metric="l2") as new:
        with pytest.raises(lshdb.Error, match="removed"):
            old.compact()
        old.close()
        new.append(MANY[:4])
        assert Path("live/.writer.lshdb-lock").exists()
    assert count("live") == 4


@pytest.mark.parametrize("how", ["restored", "cut"])
def test_a_writer_acknowledges_nothing_once_its_catalog_is_overwritten(how):
    make("live", 5)
    backup = Path("live/catalog.redb").read_bytes()
    with lshdb.Store.open("live") as store:
        os.utime("live/catalog.redb")
        store.append(MANY[:1])
        Path("live/catalog.redb").write_bytes(backup if how == "restored" else b"")
        with pytest.raises(lshdb.Error, match="replaced"):
            store.append(MANY[:1])
    if how == "restored":
        assert count("live") == 5


def test_the_writer_of_a_file_follows_other_writers_but_not_a_stranger():
    make("a.lsh", 5, is_store=False)
    first, second = lshdb.Store.open("a.lsh"), lshdb.Store.open("a.lsh")
    second.append(MANY[:1])
    first.append(MANY[:1])
    os.link("a.lsh", "backup.lsh")
    first.append(MANY[:1])
    first.append(MANY[:1])
    os.rename("a.lsh", "moved.lsh")
    make("a.lsh", 2, is_store=False)
    with pytest.raises(lshdb.Error, match="moved"):
        first.append(MANY[:1])
    assert [count(name) for name in ["backup.lsh", "moved.lsh", "a.lsh"]] == [7, 9, 2]


def test_a_file_that_is_renamed_into_place_during_a_rewrite_is_not_written_over():
    make("a.lsh", 50, is_store=False)
    make("new.lsh", 2, is_store=False)

    def deploy(*_):
        if os.path.exists("new.lsh"):
            os.rename("new.lsh", "a.lsh")

    with pytest.raises(lshdb.Error, match="moved"):
        lshdb.Store.open("a.lsh").compact(retrain=True, progress=deploy)
    assert (count("a.lsh"), os.listdir()) == (2, ["a.lsh"])


@both_forms
def test_every_write_through_a_chain_of_links_reaches_what_they_name(is_store, command):
    os.mkdir("data")
    os.symlink("real", "data/inner")
    os.symlink("data/inner", "outer")
    np.save("rows.npy", MANY[:4])
    build = f"build rows.npy -o outer --metric l2 {'--store' * is_store}"
    for line, rows in [(build, 4), ("append outer rows.npy", 8), ("delete outer 1", 7), (f"{build} --force", 4)]:
        command(line)
        assert (count("data/real"), os.path.islink("outer"), os.path.islink("data/inner")) == (rows, True, True)


def test_no_output_reaches_into_its_own_store_through_a_link(command):
    make("live", 5)
    os.symlink("live/catalog.redb", "out.npy")
    for line in ["pack live -o out.npy --force", "export live -o out.npy --force"]:
        assert "inside" in command(line, status=2).stderr
    assert count("live") == 5


def test_a_part_is_neither_written_to_nor_salvaged_without_its_catalog(command):
    make("live", 5)
    command("delete live 0")
    (part,) = Path("live").glob("part-*")
    for line in [f"delete {part} 1", f"salvage {part} -o out.lsh"]:
        assert "part of a store" in command(line, status=2).stderr
    shutil.copy(part, "copy.lsh")
    assert lshdb.salvage("copy.lsh", "out.lsh").built.rows == 5


@both_forms
@pytest.mark.parametrize("mode", [0o600, 0o660, 0o664])
def test_every_file_that_a_write_makes_is_for_the_same_users_from_the_start(is_store, mode):
    os.mkdir("live")
    path = "live" if is_store else "live/a.lsh"
    make(path, 50, is_store)
    wanted = (4321, 8765, mode) if os.geteuid() == 0 else (os.geteuid(), os.getegid(), mode)
    for file in Path("live").iterdir():
        os.chown(file, *wanted[:2])
        file.chmod(mode)
    seen = {}

    def look(*_):
        seen.update({file.name: access(file) for file in Path("live").iterdir()})

    with lshdb.Store.open(path) as store:
        store.append(MANY[:1])
        store.compact(retrain=True, progress=look)
        look()
    make(path, 50, is_store, force=True, progress=look)
    look()
    assert any(name.endswith("draft") for name in seen)
    assert set(seen.values()) == {wanted}


@needs_root
def test_a_writer_outside_the_files_group_does_not_open_the_file_to_its_own():
    with tempfile.TemporaryDirectory() as folder:
        make(f"{folder}/a.lsh", 5, is_store=False)
        os.chown(folder, 4321, 4321)
        os.chown(f"{folder}/a.lsh", 4321, 8765)
        os.chmod(f"{folder}/a.lsh", 0o640)
        run_alone("os.setgroups([]); os.setgid(4321); os.setuid(4321); lshdb.Store.open('a.lsh').delete(0)", folder)
        assert access(f"{folder}/a.lsh") == (4321, 4321, 0o600)


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs Linux's ACLs")
def test_a_replaced_file_keeps_its_acl_and_inherits_no_other():
    name, nobody = "system.posix_acl_access", 2**32 - 1
    # The owner reads and writes, user 4321 reads, and neither the group nor the others do.
    entries = [(1, 6, nobody), (2, 4, 4321), (4, 0, nobody), (16, 4, nobody), (32, 0, nobody)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    for path in ["with.lsh", "without.lsh"]:
        make(path, 5, is_store=False)
    try:
        os.setxattr("with.lsh", name, acl)
    except OSError:
        pytest.skip("the file system has no ACLs")
    os.setxattr(".", "system.posix_acl_default", acl)
    for path in ["with.lsh", "without.lsh"]:
        lshdb.Store.open(path).delete(0)
    assert (os.getxattr("with.lsh", name), name in os.listxattr("without.lsh")) == (acl, False)


def test_a_merge_that_fails_is_logged_and_then_done_without_being_asked(caplog):
    make("live", 300)
    (part,) = Path("live").glob("part-*")
    sound = part.read_bytes()

    def eventually(holds):
        deadline = time.monotonic() + 60
        while not holds():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    with lshdb.Store.open("live") as store, part.open("r+b", buffering=0) as file:
        at = next(segment["offset"] for segment in store.info()["segments"] if segment["name"] == "vectors")
        os.pwrite(file.fileno(), bytes([sound[at] ^ 1]), at)
        store.delete(range(150))
        eventually(lambda: store.merge_failure)
        store.append(MANY[:1])
        assert "a merge failed" in caplog.text
        assert part.name in caplog.text
        os.pwrite(file.fileno(), sound[at : at + 1], at)
        eventually(lambda: not part.exists())
    assert count("live") == 151
