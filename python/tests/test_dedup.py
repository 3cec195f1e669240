"""Dedup of real corpora: shards, marks in other programs' formats, a test set, and a store that grows."""

import gzip
import json
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lshdb

TEXTS = ["the quick brown fox jumps", "an unrelated line", "", "The quick brown fox jumps!"]


def words(rng, count):
    return " ".join(f"w{number}" for number in rng.choices(range(100_000), k=count))


def write_shards(folder, texts, is_parquet):
    folder.mkdir()
    for shard, some in enumerate(np.array_split(np.arange(len(texts)), 5)):
        rows = [{"id": f"p{row}", "text": texts[row]} for row in some]
        if is_parquet:
            pq.write_table(pa.Table.from_pylist(rows), folder / f"{shard}.parquet")
        else:
            (folder / f"{shard}.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode(), 1))


@pytest.fixture(scope="module")
def pages():
    """Twelve megabytes, of which the last third are the first with a word more."""
    rng = random.Random(1)
    texts = [words(rng, 600) for _ in range(2000)]
    return texts + [f"{text} more" for text in texts[:1000]]


def test_shards_past_the_memory_give_the_groups_of_a_list(tmp_path, command, pages):
    write_shards(tmp_path / "shards", pages, is_parquet=True)
    write_shards(tmp_path / "lines", pages, is_parquet=False)
    options, expected = {"threshold": 0.8, "shingle": "word:5", "memory": "16M"}, [[n, 2000 + n] for n in range(1000)]
    stages = set()
    assert lshdb.dedup(pages, **options, progress=lambda stage, *_: stages.add(stage)).groups == expected
    assert stages >= {"reading", "searching", "measuring", "grouping"}
    assert lshdb.dedup(pa.table({"text": pages}).to_reader(), **options).groups == expected
    named = {(f"p{a}", f"p{b}") for a, b in expected}
    assert set(map(tuple, lshdb.dedup(tmp_path / "lines", **options).groups)) == named
    lines = command("dedup shards --threshold 0.8 --shingle word:5 --memory 16M --mark out").stdout.splitlines()
    assert {(line["duplicate_of"], line["id"]) for line in map(json.loads, lines)} == named
    assert pq.read_table(tmp_path / "out/3.parquet")["duplicate_of"].to_pylist()[199:202] == [None, "p0", "p1"]


@pytest.mark.parametrize("ids", [[7, 2**63, 9, 3], list("abcd")])
def test_marks_are_columns_that_pandas_reads(tmp_path, command, ids):
    frame = pd.DataFrame({"id": ids, "text": TEXTS, "tags": [["x"], [], None, ["y"]]}).rename_axis("row")
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=3)
    frame.to_feather(tmp_path / "a.arrow", chunksize=3)
    for name, read in [("parquet", pd.read_parquet), ("arrow", pd.read_feather)]:
        command(f"dedup a.{name} --threshold 0.8 --mark b.{name}")
        marked = read(tmp_path / f"b.{name}")
        pd.testing.assert_frame_equal(marked.iloc[:, :3], read(tmp_path / f"a.{name}"))
        assert marked["duplicate_of"].dropna().to_dict() == {3: ids[0]}
        assert marked["group_size"].tolist() == [2, 1, 1, 2]


def test_sets_of_any_kind_are_hashed_alike():
    class Word(str):
        pass

    items = [f"é{number}" for number in range(100)]
    shrunk = {*items, *map(str, range(500))}
    shrunk.difference_update(map(str, range(500)))
    rows = [frozenset(items), shrunk, items, {*items[1:], Word(items[0])}, {*items[:50], 7}]
    assert lshdb.dedup(rows, threshold=1).groups == [[0, 1, 2, 3]]
    with pytest.raises(lshdb.InputError, match=r"row 1.*Unicode"):
        lshdb.dedup([{"a"}, {"b", "\ud800"}], threshold=0.8)


def test_contains_finds_questions_inside_pages(path, pages):
    lshdb.build(path, [" ".join(pages[5].split()[100:120]), "what is in no page at all"], ids=["in", "out"])
    found = lshdb.dedup(pages[:50], against=path, contains=0.9, shingle="word:5")
    assert (found.dropped.tolist(), found.duplicate_of.tolist(), found.distances.tolist()) == ([5], ["in"], [0])
    for options, cause in [({"contains": 0.5}, "against"), ({"against": path, "contains": 1, "radius": 0}, "place")]:
        with pytest.raises(lshdb.InputError, match=cause):
            lshdb.dedup(TEXTS, **options)


def test_into_takes_a_path_or_an_open_store(tmp_path, vectors):
    table = pa.table({"id": list("abcd"), "text": TEXTS, "score": [1, 2, 3, 4], "lang": ["en"] * 4})
    found = lshdb.dedup(table, threshold=0.8, into=tmp_path / "crawl", prefer="score", payloads=["lang"])
    assert (found.groups, found.empty_rows.tolist(), found.committed.appended) == ([["d", "a"]], ["c"], 2)
    with lshdb.Store.open(tmp_path / "crawl") as store:
        assert (store.columns, store.info()["threshold"]) == (["lang"], 0.8)
        assert lshdb.dedup(table, threshold=0.8, into=store).committed.appended == 0
        with pytest.raises(lshdb.LockedError):
            lshdb.dedup(table, threshold=0.8, into=tmp_path / "crawl")
    # The traceback keeps the frames of the failed call, and must not keep its lock.
    with pytest.raises(lshdb.InputError, match="upsert") as failure:
        lshdb.dedup(["wholly new"], ids=["b"], threshold=0.8, into=tmp_path / "crawl")
    assert lshdb.dedup(
        ["wholly new"], ids=["b"], threshold=0.8, into=tmp_path / "crawl", upsert=True
    ).committed.replaced
    del failure
    for appended in (200, 0):
        found = lshdb.dedup(np.tile(vectors, (2, 1)), metric="cosine", threshold=0.99, into=tmp_path / "vectors")
        assert found.committed.appended == appended


def test_the_report_shows_the_rows_of_a_stream(tmp_path):
    stream = pa.table({"id": list("abcd"), "text": TEXTS}).to_reader()
    lshdb.dedup(stream, threshold=0.8, report=tmp_path / "a.html")
    assert "<mark>jumps!</mark>" in (tmp_path / "a.html").read_text("utf-8")
    with pytest.raises(lshdb.ExistsError):
        lshdb.dedup(TEXTS, threshold=0.8, report=tmp_path / "a.html")


@pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")
def test_into_can_be_run_again_after_a_signal_at_any_time(tmp_path, command, pages):
    (tmp_path / "a.txt").write_text("\n".join(pages[1500:2500] + pages[:500]))
    arguments, program = "dedup a.txt --threshold 0.8 --shingle word:5 --into", os.environ.get("LSHDB_COMMAND", "lshdb")
    started = time.monotonic()
    command(f"{arguments} whole")
    spent, expected = time.monotonic() - started, lshdb.open(tmp_path / "whole").get(list(range(1000)))
    for step in range(1, 5):
        words = [os.path.abspath(program) if os.sep in program else program, *arguments.split(), f"crawl{step}"]
        with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            time.sleep(spent * step / 4)
            process.send_signal(signal.SIGKILL if step % 3 else signal.SIGINT)
        command(f"{arguments} crawl{step}")
        index = lshdb.open(tmp_path / f"crawl{step}")
        assert (len(index), index.get(list(range(1000)))) == (1000, expected)
