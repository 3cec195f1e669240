#!/usr/bin/env python3
"""Four ways to make a 64-bit code, and the trained spheres that lshdb makes by default.

    methods.py [DATA_DIR/NAME ...] [--candidates 1000] [--queries 300] [--spheres]

Runs on Gaussian clusters, and then on each data set from datasets.py. All rows are ranked by the Hamming distance
between their code and the query's, and recall@100 is the share of the true 100 among the first `--candidates`. Rows
tied at the cut count in proportion. The deviation is that of the 64 bits' shares of ones, over all rows.

With --spheres, it checks the default `sphere` build of each data set instead: over all rows, the least and greatest
share of any sphere and the largest correlation within a key or the code; then the drift that `eval` finds in the set's
queries, as they are and shifted. Exits with 1 if a share or a correlation is out of bounds, or the drift is misjudged.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from datasets import exact_neighbours

import lshdb

BITS = 64
METHODS: dict[str, lshdb.BuildOptions] = {
    "random hyperplanes": {"family": "hyperplane", "planes": "random"},
    "PCA planes": {"family": "hyperplane", "planes": "pca"},
    "spheres, sampled centres": {"family": "sphere", "centres": "sampled", "rounds": 0},
    "spheres, k-means centres": {"family": "sphere", "centres": "kmeans", "rounds": 0},
    "spheres, trained (the default)": {"family": "sphere"},
}
SHIFT = 0.3


@dataclass
class Data:
    name: str
    metric: Any
    base: np.ndarray
    queries: np.ndarray
    truth: np.ndarray


def gaussian_clusters(queries: int) -> Data:
    """200,000 rows of 256 dimensions, about 1,000 centres. Centres and noise are both standard normal."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((200_000 + queries, 256), dtype=np.float32)
    rows += rng.standard_normal((1000, 256), dtype=np.float32)[rng.integers(1000, size=len(rows))]
    base, asked = rows[queries:], rows[:queries]
    return Data("Gaussian clusters", "l2", base, asked, exact_neighbours(base, asked, "l2"))


def load(folder: Path, queries: int) -> Data:
    base, asked, truth = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("base", "queries", "truth"))
    return Data(folder.name, (folder / "metric").read_text().strip(), base, asked[:queries], truth[:queries])


def codes(index: lshdb.Index, vectors: np.ndarray) -> np.ndarray:
    def pieces() -> Iterator[str]:
        for start in range(0, len(vectors), 4096):
            yield from (row["codes"][0]["bytes"] for row in index.hash(vectors[start : start + 4096]))

    return np.frombuffer(bytes.fromhex("".join(pieces())), dtype="<u8")


def recall(stored: np.ndarray, query: np.uint64, truth: np.ndarray, candidates: int) -> float:
    distances = np.bitwise_count(stored ^ query)
    counts = np.bincount(distances)
    nearer = np.cumsum(counts) - counts
    taken = np.clip((candidates - nearer) / np.maximum(counts, 1), 0, 1)
    return float(taken[distances[truth]].mean())


def compare(data: Data, path: Path, candidates: int) -> None:
    # Planes through the origin are refused under l2, and zero rows have no code under cosine. Neither the metric nor
    # the other rows change a random plane, so that index is made of one row, and a zero row gets the ones of a tie.
    has_direction = np.any(data.base, axis=1)
    for name, options in METHODS.items():
        is_random = options.get("planes") == "random"
        rows = data.queries[:1] if is_random else data.base
        metric: Any = "cosine" if is_random else data.metric
        sizes: lshdb.BuildOptions = {"tables": 1, "code_bits": BITS, "force": True}
        lshdb.build(path, rows, metric=metric, **(options | sizes))
        index = lshdb.open(path)
        stored = np.full(len(data.base), np.iinfo(np.uint64).max, dtype="<u8")
        hashed = has_direction if metric == "cosine" and not has_direction.all() else slice(None)
        stored[hashed] = codes(index, data.base[hashed])
        shares = np.unpackbits(stored.view(np.uint8)).reshape(-1, BITS).mean(axis=0)
        cases = zip(codes(index, data.queries), data.truth, strict=True)
        found = np.mean([recall(stored, query, truth, candidates) for query, truth in cases])
        print(f"| {data.name} | {name} | {found:.3f} | {shares.std():.3f} |", flush=True)


def check_spheres(data: Data, path: Path) -> bool:
    lshdb.build(path, data.base, metric=data.metric, family="sphere", force=True)
    index = lshdb.open(path)
    words = index.bit_balance(data.base)
    shares = np.concatenate([word["shares"] for word in words])
    correlation = max(word["largest_correlation"] for word in words)

    def symptoms(vectors: np.ndarray) -> list[str]:
        drift = index.eval(vectors)["drift"]
        return [sign["symptom"] for sign in drift["signs"] if sign["drifted"]] if drift else []

    # Each column moves up or down by a share of its own deviation.
    shift = SHIFT * data.queries.std(axis=0) * np.random.default_rng(0).choice([-1, 1], index.dim)
    same, shifted = symptoms(data.queries), symptoms(data.queries + shift)
    figures = f"{len(shares)} | {shares.min():.3f} | {shares.max():.3f} | {correlation:.3f}"
    print(f"| {data.name} | {figures} | {', '.join(same) or 'none'} | {', '.join(shifted) or 'none'} |", flush=True)
    return bool(np.abs(shares - 0.5).max() <= 0.02 and correlation <= 0.95 and not same and "shifted mean" in shifted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="*")
    parser.add_argument("--candidates", type=int, default=1000)
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("--spheres", action="store_true")
    args = parser.parse_args()
    if args.spheres and not args.data:
        parser.error("--spheres needs a data set")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "index.lsh")
        if args.spheres:
            sound = [check_spheres(load(data, args.queries), path) for data in args.data]
            sys.exit(not all(sound))
        compare(gaussian_clusters(args.queries), path, args.candidates)
        for data in args.data:
            compare(load(data, args.queries), path, args.candidates)


if __name__ == "__main__":
    main()
