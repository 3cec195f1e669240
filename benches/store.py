#!/usr/bin/env python3
"""How a store that grows compares with a fresh build, and what a durable commit costs. Prints Markdown tables.

    store.py DATA_DIR/NAME [--only PART ...] [--rows N] [--scratch DIR]

growth   Appends 1,000 rows at a time, deletes a fifth in each of three ways, closes, and compares with a fresh file.
rest     The same comparison for the worst states that merging leaves alone.
steady   Searches with a new filter each, on a store that takes a commit between any two.
appends  The time of a durable append, beside two plain syncs, and LanceDB if it is installed.

The data set comes from datasets.py. The scratch directory must be on the disk that is to be measured.
"""

import argparse
import importlib.util
import logging
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lshdb

Rows = NDArray[np.float32]
Times = NDArray[np.float64]
K, RECALL, BATCH = 10, 0.95, 1000
# The fresh file is timed at each of these, to find its speed at the recall that the store delivers.
ASKED = (0.9, RECALL, 0.975, 0.99)
# A store at rest has less than one row in this many deleted, or outside its first part.
RESTING_RATIO = 48
# By the rows in each: enough to take in several seals and merges.
APPENDS = {1: 2000, BATCH: 150}


@dataclass
class Bench:
    base: Rows
    queries: Rows
    metric: Any
    folder: Path

    def fresh(self, name: str, ids: NDArray[Any], **options: Any) -> Path:
        lshdb.build(self.folder / name, self.base[ids], ids=ids, metric=self.metric, force=True, **options)
        return self.folder / name

    def copy(self, store: Path) -> lshdb.Store:
        """Parts never change, so a copy can share their files."""
        shutil.rmtree(self.folder / "copy", ignore_errors=True)
        (self.folder / "copy").mkdir()
        for file in store.iterdir():
            (os.link if file.name.startswith("part-") else shutil.copy)(file, self.folder / "copy" / file.name)
        return lshdb.Store.open(self.folder / "copy")

    def deletions(self, index: lshdb.Index, count: int) -> dict[str, NDArray[Any]]:
        """Three ways to choose so many of an index's rows, which are numbered from 0."""
        rng, depth = np.random.default_rng(1), min(1000, 8 * count // len(self.queries) + K)
        by_rank = np.append(index.search(self.queries, k=depth).ids.T.astype(int), rng.permutation(len(index)))
        nearest = by_rank[np.sort(np.unique(by_rank, return_index=True)[1])[:count]]
        return {"at random": rng.permutation(len(index))[:count], "oldest": np.arange(count), "nearest": nearest}


class MergedRows(logging.Handler):
    """Counts the rows of the merges that are begun."""

    rows = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.rows += sum(map(int, re.findall(r"^merging (\d+) rows", record.getMessage())))


def table(*columns: str) -> None:
    print("\n| " + " | ".join(columns) + " |\n|" + "---|" * len(columns))


def one_by_one(index: lshdb.Index, recall: float, queries: Rows) -> None:
    for query in queries:
        index.search(query, k=K, recall=recall)


def compare(name: str, path: Path, fresh: lshdb.Index, queries: Rows) -> None:
    """Times are the thread's own, and the best of several rounds, taken in turns so that noise falls on all alike."""
    store = lshdb.open(path, warm=True)
    cases = [(store, RECALL), *((fresh, asked) for asked in ASKED)]
    pieces = np.array_split(queries, 8)
    best = np.full((len(cases), 2, len(pieces)), np.inf)
    for _ in range(6):
        for at, (index, asked) in enumerate(cases):
            search = partial(index.search, k=K, recall=asked, threads=1)
            ways = [timed(way, pieces, time.thread_time) for way in (partial(one_by_one, index, asked), search)]
            best[at] = np.minimum(best[at], ways)
    times = best.sum(axis=2)
    last = fresh.search(queries, k=K, exact=True).distances[:, -1:]
    own, *recalls = ((index.search(queries, k=K, recall=asked).distances <= last).mean() for index, asked in cases)
    single, batch = (np.interp(own, recalls, times[1:, way]) / times[0, way] for way in (0, 1))
    parts = " + ".join(f"{part['rows']:,}" for part in store.info()["parts"])
    opening = timed(lambda _: lshdb.open(path), [queries] * 9).min() * 1000
    each = times[0, 0] / len(queries) * 1000
    print(f"| {name} | {parts} | {own:.3f} | {each:.1f} | {single:.2f} | {batch:.2f} | {opening:.0f} |", flush=True)


COMPARED = ("Rows in each part", "Recall", "Search, µs", "Single, of fresh", "Batch, of fresh", "Open, µs")


def growth(bench: Bench) -> None:
    rows, grown, merged = len(bench.base), bench.folder / "grown", MergedRows()
    logging.getLogger("lshdb").addHandler(merged)
    logging.getLogger("lshdb").setLevel(logging.INFO)
    start = time.perf_counter()
    with lshdb.Store.create(grown, dim=bench.base.shape[1], metric=bench.metric) as store:
        for batch in np.split(bench.base, range(BATCH, rows, BATCH)):
            store.append(batch)
        appended = time.perf_counter() - start
    closed = time.perf_counter() - start
    print(f"\nAppended {rows / appended:,.0f} rows a second, or {rows / closed:,.0f} with the wait to close.")
    print(f"Merges took up each row {merged.rows / rows:.1f} times.")
    table("A fifth deleted", *COMPARED)
    for name, ids in bench.deletions(lshdb.open(grown), rows // 5).items():
        fresh = lshdb.open(bench.fresh("fresh.lsh", np.setdiff1d(np.arange(rows), ids)), warm=True)
        store = bench.copy(grown)
        store.delete(ids)
        store.close(wait=False)
        compare(f"{name.capitalize()}, not merged", bench.folder / "copy", fresh, bench.queries)
        lshdb.Store.open(bench.folder / "copy").close()
        compare(f"{name.capitalize()}, closed", bench.folder / "copy", fresh, bench.queries)


def rest(bench: Bench) -> None:
    """Each change is just too small to pay for merging the first part again."""
    rows = len(bench.base)
    stale = rows // (RESTING_RATIO + 2)
    whole = bench.fresh("whole", np.arange(rows), store=True)
    older = bench.fresh("older", np.arange(rows - stale), store=True)
    table("At rest", *COMPARED)
    with bench.copy(older) as store:
        for batch in np.split(bench.base[-stale:], range(BATCH, stale, BATCH)):
            store.append(batch)
    fresh = lshdb.open(whole, warm=True)
    compare(f"{stale:,} rows appended", bench.folder / "copy", fresh, bench.queries)
    for name, ids in bench.deletions(fresh, stale).items():
        with bench.copy(whole) as store:
            store.delete(ids)
        fresh = lshdb.open(bench.fresh("fresh.lsh", np.setdiff1d(np.arange(rows), ids)), warm=True)
        compare(f"{stale:,} deleted, {name}", bench.folder / "copy", fresh, bench.queries)


def steady(bench: Bench) -> None:
    """The first row waits for two plain syncs in place of a commit, since any wait leaves the caches colder."""
    rng, rows, queries = np.random.default_rng(2), len(bench.base), bench.queries[:500]
    payloads = {"tenant": rng.integers(1000, size=rows), "price": rng.uniform(0, 100, rows)}
    built = bench.fresh("filtered", np.arange(rows), store=True, payloads=payloads)
    requests: dict[str, Callable[[], dict[str, Any]]] = {
        "None": dict,
        "`tenant = ?`": lambda: {"where": "tenant = ?", "params": [int(rng.integers(1000))]},
        "`price < ?`": lambda: {"where": "price < ?", "params": [rng.uniform(5, 95)]},
    }
    commits: dict[str, Callable[[lshdb.Store, int], object]] = {
        "Two plain syncs": lambda _, row: plain([bench.base[row : row + 1]], bench.folder),
        "A delete": lambda store, row: store.delete(row),
        "An append": lambda store, row: store.append(bench.base[row : row + 1], payloads=[{"tenant": 1, "price": 2.5}]),
        "An update": lambda store, row: store.update(row, {"price": 7.5}),
    }
    table("Between searches; their mean, µs", *requests)
    for name, commit in commits.items():
        store, order, means = bench.copy(built), iter(rng.permutation(rows).tolist()), []
        for request in requests.values():
            spent = 0.0
            for query in queries:
                store.search(query, k=K, **request())
            for query in queries[::-1]:
                commit(store, next(order))
                options, start = request(), time.thread_time()
                store.search(query, k=K, **options)
                spent += time.thread_time() - start
            means.append(f"{spent / len(queries) * 1e6:.0f}")
        store.close(wait=False)
        print(f"| {name} | {' | '.join(means)} |", flush=True)


def timed(call: Callable[[Rows], object], batches: list[Rows], now: Callable[[], float] = time.perf_counter) -> Times:
    """Milliseconds for the call on each batch. One follows another without a pause."""
    clock = [now()]
    for batch in batches:
        call(batch)
        clock.append(now())
    return np.diff(clock) * 1000


def plain(batches: list[Rows], folder: Path) -> Times:
    """The least that a durable log does: write the rows and sync, then write a header and sync."""
    with (folder / "plain").open("wb", buffering=0) as file:

        def append(batch: Rows) -> None:
            file.write(batch.data)
            os.fsync(file.fileno())
            os.pwrite(file.fileno(), file.tell().to_bytes(8), 0)
            os.fsync(file.fileno())

        return timed(append, batches)


def lance(batches: list[Rows], folder: Path) -> Times:
    import lancedb
    import pyarrow as pa

    def as_table(batch: Rows) -> Any:
        return pa.table({"vector": pa.FixedSizeListArray.from_arrays(batch.ravel(), batch.shape[1])})

    rows = lancedb.connect(folder / "lance").create_table("rows", as_table(batches[0]))
    return timed(lambda batch: rows.add(as_table(batch)), batches)


def ours(batches: list[Rows], start: Path | None, metric: Any, folder: Path) -> Times:
    if start is None:
        store = lshdb.Store.create(folder / "live", dim=batches[0].shape[1], metric=metric, force=True)
    else:
        lshdb.open(start).unpack(folder / "live", force=True)
        store = lshdb.Store.open(folder / "live")
    times = timed(store.append, batches)
    store.close(wait=False)
    return times


def appends(bench: Bench) -> None:
    base, metric, folder = bench.base, bench.metric, bench.folder
    lshdb.build(folder / "base.lsh", base, metric=metric)
    table("Rows", "Writer", "Commits/s", "Of plain", "Median, ms", "p99, ms", "Longest")
    for rows, count in APPENDS.items():
        batches = [base[start : start + rows] for start in np.arange(count) * rows % (len(base) - rows)]
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            results = {
                "Plain write, two syncs": plain(batches, Path(scratch)),
                "lshdb, from empty": ours(batches, None, metric, Path(scratch)),
                f"lshdb, from {len(base):,} rows": ours(batches, folder / "base.lsh", metric, Path(scratch)),
            }
            if importlib.util.find_spec("lancedb"):
                results["LanceDB, from empty; it does not sync"] = lance(batches[:500], Path(scratch))
        floor = results["Plain write, two syncs"].mean()
        for name, times in results.items():
            median, p99 = np.percentile(times, [50, 99])
            print(
                f"| {rows:,} | {name} | {1000 / times.mean():,.0f} | {floor / times.mean():.2f} | {median:.2f} "
                f"| {p99:.1f} | {times.max():.0f} |",
                flush=True,
            )


def main() -> None:
    parts = {part.__name__: part for part in (growth, rest, steady, appends)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    parser.add_argument("--rows", type=int, help="where the growth stops")
    parser.add_argument("--scratch", type=Path)
    args = parser.parse_args()
    base, queries = np.load(args.data / "base.npy")[: args.rows], np.load(args.data / "queries.npy")
    for name in args.only:
        with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
            parts[name](Bench(base, queries, (args.data / "metric").read_text().strip(), Path(folder)))


if __name__ == "__main__":
    main()
