#!/usr/bin/env python3
"""Measure search among bit strings, beside the binary indexes of FAISS and USearch.

    hamming.py DATA_DIR/NAME CACHE_DIR [SYSTEM ...] [--rows N] [--queries N] [--build-only]

The rows and queries of a set from datasets.py are centred, and hashed to 256 bits by random
projections. A result counts if it is no further than the true k-th row, so ties cost nothing.
Each system climbs its ladder of settings to the first that reaches the recall, and is timed there:
one thread, one query a call ("single") and all in one call ("batch"), in queries per second, best
of three passes. "lshdb" climbs like the others; "lshdb-asked" is given the recall and nothing else.
Codes, truth and the peers' indexes are kept in CACHE_DIR; lshdb's is built again each time.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from peers import BEAMS, PROBES, Lshdb, Peer

BITS = 256
TRUTH_K = 100


class Faiss(Peer):
    ladders = [[None]]

    def create(self, rows: int) -> Any:
        import faiss

        return faiss.IndexBinaryFlat(BITS)

    def tune(self, setting: Any) -> None:
        pass

    def build(self, base: np.ndarray, path: Path) -> None:
        import faiss

        index = self.create(len(base))
        index.train(base[: 40 * getattr(index, "nlist", 1)])
        index.add(base)
        faiss.write_index_binary(index, str(path))

    def open(self, path: Path) -> None:
        import faiss

        faiss.omp_set_num_threads(1)
        self.index, self.setting = faiss.read_index_binary(str(path)), None

    def search(self, queries: np.ndarray, k: int, setting: Any) -> Any:
        if setting != self.setting:
            self.tune(setting)
            self.setting = setting
        return self.index.search(queries, k)[1]


class FaissIvf(Faiss):
    ladders = [sorted({*PROBES, 10, 14, 20, 28, 40, 56, 80, 112})]

    def create(self, rows: int) -> Any:
        import faiss

        return faiss.index_binary_factory(BITS, f"BIVF{int(4 * np.sqrt(rows))}")

    def tune(self, setting: Any) -> None:
        self.index.nprobe = setting


class FaissHnsw(Faiss):
    ladders = [sorted({*BEAMS, 17, 24, 34, 48, 68, 96, 136})]

    def create(self, rows: int) -> Any:
        import faiss

        return faiss.IndexBinaryHNSW(BITS, 16)

    def tune(self, setting: Any) -> None:
        self.index.hnsw.efSearch = setting


class FaissMultiHash(Faiss):
    ladders = [[0, 1, 2, 3]]

    def create(self, rows: int) -> Any:
        import faiss

        key_bits = rows.bit_length()
        return faiss.IndexBinaryMultiHash(BITS, BITS // key_bits, key_bits)

    def tune(self, setting: Any) -> None:
        self.index.nflip = setting


class Usearch(Peer):
    ladders = FaissHnsw.ladders

    def build(self, base: np.ndarray, path: Path) -> None:
        from usearch.index import Index

        index = Index(ndim=BITS, metric="hamming", dtype="b1", connectivity=16)
        index.add(np.arange(len(base)), base)
        index.save(str(path))

    def open(self, path: Path) -> None:
        from usearch.index import Index

        self.index = Index.restore(str(path))

    def search(self, queries: np.ndarray, k: int, setting: Any) -> Any:
        self.index.expansion_search = setting
        return self.index.search(queries, k, threads=1).keys.reshape(len(queries), -1)


SYSTEMS: dict[str, type[Peer]] = {
    "lshdb": Lshdb,
    "lshdb-asked": Lshdb,
    "faiss-flat": Faiss,
    "faiss-ivf": FaissIvf,
    "faiss-hnsw": FaissHnsw,
    "usearch": Usearch,
    "faiss-multihash": FaissMultiHash,
}


def hashed(data: Path, rows: int, cache: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The codes of the rows and of the queries, and the distances to each query's nearest rows."""
    import faiss

    path = cache / "codes.npz"
    if not path.exists():
        base, queries = np.load(data / "base.npy", mmap_mode="r")[:rows], np.load(data / "queries.npy")
        centre = base.mean(axis=0, dtype=np.float64).astype(np.float32)
        planes = np.random.default_rng(1).standard_normal((base.shape[1], BITS), np.float32)
        base, queries = (
            np.concatenate([np.packbits((some - centre) @ planes > 0, axis=1) for some in np.array_split(whole, 32)])
            for whole in (base, queries)
        )
        np.savez(path, base=base, queries=queries, truth=faiss.knn_hamming(queries, base, TRUTH_K)[0])
    with np.load(path) as saved:
        return saved["base"], saved["queries"], saved["truth"]


def seconds(work: Callable[[], object], passes: int = 3) -> float:
    times: list[float] = []
    while len(times) < passes and sum(times) < 2:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(peer: Peer, base: np.ndarray, queries: np.ndarray, truth: np.ndarray, k: int, target: float) -> str:
    def recall(setting: object) -> float:
        found = peer.search(queries, k, setting).astype(np.int64)
        distances = np.bitwise_count(base[found] ^ queries[:, None]).sum(axis=2)
        return float(((found >= 0) & (distances <= truth[:, k - 1 : k])).mean())

    (ladder,) = peer.ladders
    for setting in ladder:
        if (reached := recall(setting)) >= target:
            break
    rows = [queries[i : i + 1] for i in range(len(queries))]
    single = seconds(lambda: [peer.search(row, k, setting) for row in rows])
    batch = seconds(partial(peer.search, queries, k, setting))
    short = "" if reached >= target else "  short of the recall"
    return f"{setting!s:>10}{reached:>10.3f}{len(rows) / single:>10.0f}{len(rows) / batch:>10.0f}{short}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("systems", nargs="*", metavar="SYSTEM", help=", ".join(SYSTEMS))
    parser.add_argument("-k", type=int, default=10)
    parser.add_argument("--recall", type=float, default=0.95)
    parser.add_argument("--rows", type=int, default=1_000_000, help="at most so many")
    parser.add_argument("--queries", type=int, default=1000)
    parser.add_argument("--build-only", action="store_true")
    args = parser.parse_args()
    cache = args.cache / f"{args.data.name}-{args.rows}"
    cache.mkdir(parents=True, exist_ok=True)
    base, queries, truth = hashed(args.data, args.rows, cache)
    queries, truth = queries[: args.queries], truth[: args.queries]

    print(f"{args.data.name}: {len(base)} codes of {BITS} bits, k={args.k}, recall {args.recall}")
    print(" " * 17 + "".join(f"{c:>10}" for c in ("build s", "size/raw", "setting", "recall", "single", "batch")))
    built: set[Path] = set()
    for system in args.systems or SYSTEMS:
        peer = SYSTEMS[system]("hamming", BITS)
        path = cache / f"{system.removesuffix('-asked')}.index"
        note = path.with_suffix(".seconds")
        if not note.exists() or (isinstance(peer, Lshdb) and path not in built):
            path.unlink(missing_ok=True)
            note.write_text(str(seconds(partial(peer.build, base, path), passes=1)))
            built.add(path)
        line = f"{system:17}{float(note.read_text()):>10.1f}{path.stat().st_size / base.nbytes:>10.2f}"
        if not args.build_only:
            if system == "lshdb-asked":
                peer.ladders = [[args.recall]]
            peer.open(path)
            line += measure(peer, base, queries, truth, args.k, args.recall)
        print(line, flush=True)


if __name__ == "__main__":
    main()
