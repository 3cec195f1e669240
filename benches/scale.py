#!/usr/bin/env python3
"""A build that is larger than its memory budget, and searches of it with nothing in the page cache. Linux only.

    scale.py SCRATCH_DIR [--rows 10000000] [--memory 1G] [--command lshdb]

The rows are made up: 128 float32 values each, from 1,000 overlapping clusters in 24 dimensions, plus noise. The command
builds a tenth of them and then all, from .npy files, while its anonymous memory is sampled every 20 ms. A cold search
opens the evicted file and answers one query; the bytes are those that the kernel read from the disk for both.
"""

import argparse
import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np
from numpy.typing import NDArray

import lshdb

DIM, LATENT, PIECE = 128, 24, 100_000


def made_up(rows: int, seed: int) -> NDArray[np.float32]:
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    centres, axes = fixed.standard_normal((1000, LATENT), np.float32), fixed.standard_normal((LATENT, DIM), np.float32)
    spread = np.geomspace(1.5, 0.3, LATENT, dtype=np.float32)
    latent = centres[rng.integers(1000, size=rows)] + spread * rng.standard_normal((rows, LATENT), np.float32)
    return latent @ axes + rng.random((rows, DIM), np.float32)


def write_rows(path: Path, rows: int) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (rows, DIM)})
        for start in range(0, rows, PIECE):
            made_up(min(PIECE, rows - start), 2 + start).tofile(file)
        file.flush()
        os.fsync(file.fileno())


def counter(path: str, name: str) -> int:
    _, found, rest = Path(path).read_text().partition(name)
    return int(rest.split()[0]) if found else 0


def run(arguments: list[str]) -> tuple[float, int]:
    """Its seconds, and its peak anonymous memory in bytes."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, counter(f"/proc/{process.pid}/status", "RssAnon:") << 10)
            time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - start, peak


def cold(path: Path, query: NDArray[np.float32], io: str) -> tuple[int, float]:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before, start = counter("/proc/self/io", "read_bytes:"), time.perf_counter()
    lshdb.open(path, io=io).search(query)  # type: ignore[arg-type]
    return counter("/proc/self/io", "read_bytes:") - before, time.perf_counter() - start


def warm(path: Path, queries: NDArray[np.float32]) -> str:
    index = lshdb.open(path, warm=True)
    truth = index.search(queries, exact=True).ids
    found = (index.search(queries, recall=recall).ids for recall in (0.9, 0.95, 0.99))
    recalls = " / ".join(f"{(ids[:, :, None] == truth[:, None, :]).any(axis=1).mean():.3f}" for ids in found)
    single = min(repeat(lambda: [index.search(query) for query in queries], number=1, repeat=3)) / len(queries)
    opening = min(repeat(partial(lshdb.open, path), number=1, repeat=200))
    return f"recall {recalls} for 0.9 / 0.95 / 0.99; a query {single * 1e6:.0f} µs; opening {opening * 1e6:.0f} µs"


def measure(rows: int, folder: Path, command: str, memory: str) -> float:
    source, path, queries = folder / f"{rows}.npy", folder / f"{rows}.lsh", made_up(1000, 1)
    write_rows(source, rows)
    seconds, peak = run([command, "build", str(source), "-o", str(path), "--metric", "l2", "--memory", memory])
    source.unlink()
    size, checking = path.stat().st_size, run([command, "verify", str(path)])[0]
    print(f"{rows:,} rows: built in {seconds:.1f} s, peak {peak / 1e6:.0f} MB; {size / 1e9:.2f} GB", flush=True)
    print(f"  verified in {checking:.1f} s; {warm(path, queries)}", flush=True)
    for io in ("mmap", "pread"):
        read, spent = np.array([cold(path, query, io) for query in queries[:100]]).T
        shares = f"{read.mean() / 1e6:.2f} MB, {read.mean() / size:.3%} of the file, at most {read.max() / size:.3%}"
        print(f"  cold, {io}: {shares}; {np.median(spent) * 1e3:.1f} ms", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--memory", default="1G")
    parser.add_argument("--command", default="lshdb")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
        tenth, whole = (measure(rows, Path(folder), args.command, args.memory) for rows in (args.rows // 10, args.rows))
    print(f"ten times the rows take {whole / tenth:.1f} times as long")


if __name__ == "__main__":
    main()
