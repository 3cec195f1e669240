"""What release 0.1.0 wrote opens whole, keeps its recipe, and takes writes."""

import shutil

import numpy as np
import pytest
from released.make import GENES, HERE, NOTES, VECTORS, WRITTEN, YEARS

import lshdb

IDS = [*list(NOTES)[1:], "gene 0", "gene 1"]
TEXTS = [*list(NOTES.values())[1:], *GENES]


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
