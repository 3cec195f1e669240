#!/usr/bin/env python3
"""Where a query's time goes, and what a second thread and each kernel give. Prints Markdown tables.

    anatomy.py DATA_DIR/NAME ...

All at k = 10 and recall 0.95, best of five passes. Threads are compared on a batch of 20,000 queries, and kernels on
single queries.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np

import lshdb

COUNTS = ("buckets", "candidates", "sketches", "rows_read")
STAGES = ("hashing", "scanning", "measuring")


def seconds(work: Callable[[], object]) -> float:
    return min(repeat(work, number=1, repeat=5))


def singly(index: lshdb.Index, queries: np.ndarray) -> None:
    for query in queries:
        index.search(query)


def measure(data: Path, path: Path) -> str:
    queries = np.load(data / "queries.npy")
    lshdb.build(path, np.load(data / "base.npy"), metric=(data / "metric").read_text().strip(), force=True)  # type: ignore[arg-type]
    index = lshdb.open(path)
    single = seconds(partial(singly, index, queries))
    explained = index.search(queries, explain=True, threads=1).explain or []
    work = [np.mean([one[count] for one in explained]) for count in COUNTS]
    times = [np.mean([one["microseconds"][stage] for one in explained]) for stage in STAGES]
    many = np.tile(queries, (10, 1))
    one, two = (seconds(partial(index.search, many, threads=threads)) for threads in (1, 2))
    os.environ["LSHDB_KERNEL"] = "avx2"
    avx2 = seconds(partial(singly, lshdb.open(path), queries))
    del os.environ["LSHDB_KERNEL"]
    counts, stages = (" / ".join(f"{value:,.0f}" for value in work), " / ".join(f"{time:.1f}" for time in times))
    rates = f"{one / two:.2f} | {single / avx2:.2f}"
    return f"| `{data.name}` | {counts} | {stages} | {rates} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    args = parser.parse_args()
    print("| Set | Buckets / codes / sketches / rows | Hashing / scanning / measuring, µs | Two threads | AVX2 |")
    print("|---|---|---|---|---|")
    for data in args.data:
        with tempfile.TemporaryDirectory(dir=data) as folder:
            print(measure(data, Path(folder, "index.lsh")), flush=True)


if __name__ == "__main__":
    main()
