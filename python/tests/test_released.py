"""What release 0.1.0 wrote opens whole, keeps its recipe, and takes writes."""

import shutil

import numpy as np
import pytest
from released.make import GENES, HERE, NOTES, VECTORS, WRITTEN, YEARS

import lshdb

IDS = [*list(NOTES)[1:], "gene 0", "gene 1"]
TEXTS = [*list(NOTES.values())[1:], *GENES]


def segment_names(index):
    return [segment["name"] for segment in index.info()["segments"]]


@pytest.mark.parametrize("name", ["versions.lsh", "versions-hyperplane.lsh"])
def test_a_file_holds_its_rows(name):
    index = lshdb.open(HERE / name)
    index.verify(deep=True)
    assert len(index) == len(VECTORS)
    assert (index.get(range(len(VECTORS))) == VECTORS).all()
    assert index.search(VECTORS[:100], k=1).ids.ravel().tolist() == list(range(100))


@pytest.mark.parametrize("name", ["versions.lsh", "versions-hyperplane.lsh"])
def test_a_file_of_near_copies_gives_new_queries_their_recall_before_and_after_retraining(name, tmp_path, command):
    queries = np.random.default_rng(0).normal(0, 25, (300, 32))
    shutil.copy(HERE / name, tmp_path / name)
    command(f"compact {name} --retrain")
    for index in (lshdb.open(HERE / name), lshdb.open(tmp_path / name)):
        last = index.search(queries, k=10, exact=True).distances[:, -1:]
        assert (index.search(queries, k=10, recall=0.95).distances <= last).mean() >= 0.94
    assert index.search(VECTORS[0], k=10, explain=True).explain[0]["route"] != "exact"


def test_a_file_holds_its_payloads_and_metadata():
    index = lshdb.open(HERE / "versions.lsh", expect={"model": "none"})
    assert [row["year"] for row in index.payloads(range(len(YEARS)))] == YEARS
    assert index.ids_where("year = 2000").tolist() == [row for row, year in enumerate(YEARS) if year == 2000]


def test_a_store_holds_its_rows_and_keeps_its_shingle_through_writes(tmp_path, command):
    def check(path):
        index = lshdb.open(path)
        index.verify(deep=True)
        assert (len(index), list(index.get(IDS))) == (len(IDS), TEXTS)
        assert index.payloads(["gene 0", "note 1"]) == [{"written": WRITTEN}, {"written": None}]
        assert (index.info()["shingle"], index.info()["format_version"]) == ("char:5", 1)
        assert index.search(GENES[0], threshold=0.9).ids.tolist() == ["gene 0", "gene 1"]

    check(HERE / "notes")
    shutil.copytree(HERE / "notes", tmp_path / "notes")
    with lshdb.Store.open(tmp_path / "notes") as store:
        store.append(["one more"], ids=["more"])
        store.delete("more")
        store.compact()
        store.pack(tmp_path / "notes.lsh")
    check(tmp_path / "notes")
    check(tmp_path / "notes.lsh")
    assert "shingles: char:5," in command("dedup notes --threshold 0.9 --keep kept").stderr
    assert lshdb.open(tmp_path / "kept").info()["shingle"] == "char:5"


@pytest.mark.parametrize("name", ["versions.lsh", "versions-hyperplane.lsh", "notes"])
def test_an_upgrade_gives_what_a_build_does_and_is_safe_to_repeat(name, tmp_path, command):
    (shutil.copytree if name == "notes" else shutil.copy)(HERE / name, tmp_path / name)
    old = lshdb.open(tmp_path / name)
    old.pack(tmp_path / "fresh.lsh", retrain=True)
    assert lshdb.upgrade(tmp_path / name)
    assert '"upgraded":false' in command(f"upgrade {name} --json").stdout.replace(" ", "")
    new = lshdb.open(tmp_path / name)
    new.verify(deep=True)
    fresh = lshdb.open(tmp_path / "fresh.lsh")
    assert segment_names(new) == segment_names(fresh) != segment_names(old)
    assert name == "notes" or new.digest == fresh.digest
    command(f"export {HERE / name} -o old.jsonl")
    command(f"export {name} -o new.jsonl")
    assert (tmp_path / "new.jsonl").read_bytes() == (tmp_path / "old.jsonl").read_bytes()
    assert new.info()["meta"] == old.info()["meta"]


def test_an_upgrade_that_is_interrupted_or_meets_damage_leaves_the_file_as_it_was(tmp_path, command):
    def stop(stage, done, total):
        if stage == "writing":
            raise KeyboardInterrupt

    path, original = tmp_path / "a.lsh", bytearray((HERE / "versions.lsh").read_bytes())
    path.write_bytes(original)
    with pytest.raises(KeyboardInterrupt):
        lshdb.upgrade(path, progress=stop)
    assert path.read_bytes() == original
    rows = next(segment for segment in lshdb.open(path).info()["segments"] if segment["name"] == "vectors")
    original[rows["offset"] + 99] ^= 1
    path.write_bytes(original)
    command("upgrade a.lsh", status=3)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (original, [path])


def test_calibrating_an_old_file_upgrades_it_too(tmp_path):
    shutil.copy(HERE / "versions.lsh", tmp_path / "a.lsh")
    index, queries = lshdb.open(tmp_path / "a.lsh"), np.random.default_rng(0).normal(0, 25, (300, 32))
    index.pack(tmp_path / "fresh.lsh", retrain=True)
    index.calibrate(queries)
    assert segment_names(index) == segment_names(lshdb.open(tmp_path / "fresh.lsh"))
    assert not lshdb.upgrade(tmp_path / "a.lsh")
