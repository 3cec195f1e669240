#!/usr/bin/env python3
"""Near-duplicate vectors against FAISS's exact range search, and how the time for texts grows with their number.

    joins.py DATA_DIR/NAME TEXTS.jsonl [--threshold 0.9]

Vectors: CPU time on one thread, from the array to the pairs. FAISS searches for every twentieth row, and its time is
multiplied by twenty; the true pairs come from an exact search. Texts: ten times as many are made by rewriting the
corpus in ten permuted alphabets, which keeps its share of duplicates; wall time on every core, best of three.
"""

import argparse
import json
import os
import string
import tempfile
import time
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np

import lshdb


def vectors(data: Path, threshold: float) -> None:
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # where set, they slow FAISS's BLAS
        os.environ.pop(name, None)
    import faiss

    base = np.load(data / "base.npy")
    start = time.process_time()
    found = set(map(tuple, lshdb.dedup(base, metric="cosine", threshold=threshold, threads=1).pairs.tolist()))
    own = time.process_time() - start

    faiss.omp_set_num_threads(1)
    flat = faiss.IndexFlatIP(base.shape[1])
    flat.add(base)
    start = time.process_time()
    flat.range_search(base[::20], threshold)
    exact = 20 * (time.process_time() - start)

    with tempfile.TemporaryDirectory(dir=data) as folder:
        lshdb.build(Path(folder, "index.lsh"), base, metric="cosine")
        near = lshdb.open(Path(folder, "index.lsh")).range_search(base, threshold=threshold, exact=True)
    truth = {(a, b) for a, one in enumerate(near) for b in one.ids.tolist() if a < b}
    print(f"{len(truth)} pairs; lshdb finds {len(found & truth) / len(truth):.4f} and {len(found - truth)} others")
    print(f"CPU time: lshdb {own:.2f} s, FAISS {exact:.1f} s, 1/{exact / own:.0f}")


def texts(path: Path) -> None:
    corpus = [json.loads(line)["text"].lower() for line in path.read_text().splitlines()]
    rng, letters = np.random.default_rng(1), string.ascii_lowercase
    alphabets = [str.maketrans(letters, "".join(rng.permutation(list(letters)))) for _ in range(10)]
    spent = []
    for copies in (1, 10):
        rewritten = [text.translate(alphabet) for alphabet in alphabets[:copies] for text in corpus]
        spent.append(min(repeat(partial(lshdb.dedup, rewritten, threshold=0.7), number=1, repeat=3)))
        print(f"{len(rewritten):,} texts: {spent[-1]:.2f} s, {len(lshdb.dedup(rewritten, threshold=0.7).pairs)} pairs")
    print(f"ten times the texts take {spent[1] / spent[0]:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--threshold", type=float, default=0.9)
    args = parser.parse_args()
    texts(args.texts)
    vectors(args.data, args.threshold)


if __name__ == "__main__":
    main()
