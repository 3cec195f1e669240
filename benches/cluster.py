#!/usr/bin/env python3
"""A build and a dedup on a local Ray cluster, beside the same in one process.

    cluster.py DATA_DIR/NAME TEXTS.jsonl

Each input is first written as eight Parquet files. One worker is killed while it builds a piece.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

import lshdb


def as_files(table: Any, folder: Path) -> Path:
    folder.mkdir()
    step = -(-table.num_rows // 8)
    for i in range(8):
        pyarrow.parquet.write_table(table.slice(i * step, step), folder / f"{i}.parquet")
    return folder


def kill_a_builder() -> bool:
    import psutil

    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "".join(process.cmdline()).startswith("ray::_build"):
                time.sleep(1)
                process.kill()
                return True
    return False


def build(data: Path, folder: Path) -> None:
    base, metric = np.load(data / "base.npy"), (data / "metric").read_text().strip()
    table = pa.table({"vector": pa.FixedSizeListArray.from_arrays(base.ravel(), base.shape[1])})
    files, path, start, is_killed = as_files(table, folder / "rows"), folder / "ray.lsh", time.perf_counter(), False
    with ThreadPoolExecutor() as pool:
        running = pool.submit(lshdb.ray.build, path, files, metric=metric)  # type: ignore[arg-type]
        while not (is_killed or running.done()):
            is_killed = kill_a_builder()
            time.sleep(0.2)
        built = running.result()
    print(f"built {built.rows:,} rows in {time.perf_counter() - start:.1f} s; a worker was killed: {is_killed}")

    index, queries, truth = lshdb.open(path), np.load(data / "queries.npy"), np.load(data / "truth.npy")[:, None, :10]
    print(
        f"every row is there once: {len(index) == len(base) and np.array_equal(index.get(np.arange(len(base))), base)}"
    )
    for recall in (0.9, 0.95, 0.99):
        found = index.search(queries, recall=recall).ids.astype(np.int64)
        print(f"recall {(found[:, :, None] == truth).any(axis=1).mean():.3f} for {recall}")
    for retrain in (False, True):
        start = time.perf_counter()
        lshdb.merge([path], folder / "merged.lsh", retrain=retrain, force=True)
        print(f"a merge, retrain={retrain}: {time.perf_counter() - start:.1f} s")


def dedup(texts: Path, folder: Path) -> None:
    table = pyarrow.json.read_json(texts).select(["text"])
    files, start = as_files(table, folder / "texts"), time.perf_counter()
    shared, middle = lshdb.ray.dedup(files, threshold=0.7).groups, time.perf_counter()
    local = lshdb.dedup(table, threshold=0.7).groups
    print(f"dedup: {middle - start:.1f} s on Ray, {time.perf_counter() - middle:.1f} s in one process")
    print(f"{len(shared):,} groups; they are the same: {shared == local}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("texts", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.data) as folder:
        # On loopback, without statistics; and with the file that keeps Ray from asking the clouds where it is.
        os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0", HOME=folder)
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        import ray

        import lshdb.ray  # noqa: F401

        ray.init(address="local", include_dashboard=False)
        build(args.data, Path(folder))
        dedup(args.texts, Path(folder))
        ray.shutdown()


if __name__ == "__main__":
    main()
