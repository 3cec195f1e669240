#!/usr/bin/env python3
"""How a store that grows compares with a fresh build, and what a durable append costs. Prints Markdown tables.

    store.py DATA_DIR/NAME [--only growth|appends] [--scratch DIR]

The data set comes from datasets.py. The scratch directory must be on the disk that is to be measured. LanceDB is
measured too if it is installed.
"""

import argparse
import importlib.util
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lshdb

Rows = NDArray[np.float32]
Times = NDArray[np.float64]
K, RECALL, BATCH = 10, 0.95, 1000
# By the rows in each: enough to take in several seals and merges.
APPENDS = {1: 2000, BATCH: 400}


def table(*columns: str) -> None:
    print("\n| " + " | ".join(columns) + " |\n|" + "---|" * len(columns))


def size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))


def speeds(indexes: list[lshdb.Index], queries: Rows) -> list[float]:
    """Queries a second, asked one at a time: the best of several rounds, in turns so that noise falls on all alike."""
    best = [0.0] * len(indexes)
    for _ in range(9):
        for at, index in enumerate(indexes):
            start = time.perf_counter()
            for query in queries:
                index.search(query, k=K, recall=RECALL)
            best[at] = max(best[at], len(queries) / (time.perf_counter() - start))
    return best


def growth(base: Rows, queries: Rows, metric: Any, folder: Path) -> None:
    """The order of the first coordinate makes every batch unlike the rows that the store was trained on."""
    rows = base[np.argsort(base[:, 0], kind="stable")]
    deleted = np.random.default_rng(1).permutation(len(rows))[: len(rows) // 5]
    kept = np.setdiff1d(np.arange(len(rows)), deleted)
    lshdb.build(folder / "fresh.lsh", rows[kept], ids=kept, metric=metric)
    cases = {
        "Fresh build of the rows that are left": (
            lshdb.open(folder / "fresh.lsh", warm=True),
            size(folder / "fresh.lsh"),
        )
    }
    # Each piece is left to settle. At worst, every part is just too large to be merged with those after it.
    at_worst = [int(len(rows) * share) for share in (0.804, 0.964, 0.995)]
    for name, ends in (("Grown without a pause", []), ("Grown to the most parts", at_worst)):
        with lshdb.Store.create(folder / "grown", dim=rows.shape[1], metric=metric, force=True) as store:
            for piece in np.split(rows, ends):
                for batch in np.split(piece, [] if ends else range(BATCH, len(piece), BATCH)):
                    store.append(batch)
                # Before the delete too, or a merge that is still due would take the deleted rows out.
                store.settle()
            store.delete(deleted)
            store.settle()
            cases[name] = (lshdb.open(folder / "grown", warm=True), size(folder / "grown"))
    with lshdb.Store.open(folder / "grown") as store:
        store.compact()
        cases["After `compact`"] = (lshdb.open(folder / "grown", warm=True), size(folder / "grown"))

    indexes = [index for index, _ in cases.values()]
    truth, rates = indexes[0].search(queries, k=K, exact=True).ids, speeds(indexes, queries)
    fresh_bytes = size(folder / "fresh.lsh")
    table("Index", "Rows in each part", f"Recall, {RECALL} asked", "Queries/s", "Of fresh", "MB", "Of fresh")
    for (name, (index, stored)), rate in zip(cases.items(), rates, strict=True):
        recall = (index.search(queries, k=K, recall=RECALL).ids[:, :, None] == truth[:, None, :]).any(axis=1).mean()
        parts = " + ".join(f"{part['rows']:,}" for part in index.info()["parts"]) or f"{len(index):,}"
        print(
            f"| {name} | {parts} | {recall:.3f} | {rate:,.0f} | {rate / rates[0]:.2f} | {stored / 1e6:.0f} "
            f"| {stored / fresh_bytes:.2f} |",
            flush=True,
        )


def timed(append: Callable[[Rows], object], batches: list[Rows]) -> Times:
    """Milliseconds for each append. One follows another without a pause."""
    clock = [time.perf_counter()]
    for batch in batches:
        append(batch)
        clock.append(time.perf_counter())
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


def appends(base: Rows, metric: Any, folder: Path) -> None:
    lshdb.build(folder / "base.lsh", base, metric=metric)
    table(
        "Rows", "Writer", "Median, ms", "Of plain", "p99, ms", "Of median", "Longest", "Median, first and last quarter"
    )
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
        floor = np.median(results["Plain write, two syncs"])
        for name, times in results.items():
            median, p99 = np.percentile(times, [50, 99])
            first, _, _, last = (np.median(quarter) for quarter in np.array_split(times, 4))
            print(
                f"| {rows:,} | {name} | {median:.2f} | {median / floor:.1f} | {p99:.1f} | {p99 / median:.1f} "
                f"| {times.max():.0f} | {first:.2f}, {last:.2f} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["growth", "appends"])
    parser.add_argument("--scratch", type=Path)
    args = parser.parse_args()
    base, metric = np.load(args.data / "base.npy"), (args.data / "metric").read_text().strip()
    with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
        if args.only != "appends":
            growth(base, np.load(args.data / "queries.npy"), metric, Path(folder))
        if args.only != "growth":
            appends(base, metric, Path(folder))


if __name__ == "__main__":
    main()
