"""Train once on a sample, build the pieces in tasks, and merge them."""

import hashlib
import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import ray
from numpy.typing import NDArray

import lshdb
from lshdb._build import IndexOptions, split_columns
from lshdb._names import Metric
from lshdb._tables import Columns, Location
from lshdb.ray._pieces import Piece, Reading, Source, cut, describe


class _Options(IndexOptions, Columns, total=False):
    pass


def _sample_size(rows: int, key_bits: int | None) -> int:
    """A little more than training looks at, in any family."""
    return max(60_000, 110 * (2 ** min(key_bits, 20) if key_bits else 4 * math.isqrt(rows)))


@ray.remote
def _sample(piece: Piece, share: float) -> list[Any]:
    rng = np.random.default_rng(piece.first_row)
    return [table.filter(rng.random(table.num_rows) < share) for table in piece.tables()]


@ray.remote
def _build(piece: Piece, reading: Reading, params: bytes, options: dict[str, Any]) -> NDArray[np.uint8]:
    with tempfile.TemporaryDirectory(prefix="lshdb-") as folder, piece.blamed():
        trained, built = Path(folder, "params.lsh"), Path(folder, "piece.lsh")
        trained.write_bytes(params)
        with lshdb.Builder(built, params=trained, threads=1, **options) as builder:
            for table in piece.tables():
                builder._add(reading.of(table))
        return np.fromfile(built, np.uint8)


@contextmanager
def _work_folder(output: Location) -> Iterator[Path]:
    """Its name follows from the output's, so that what a killed driver left goes with the next build."""
    is_url = "://" in os.fspath(output)
    beside = Path(tempfile.gettempdir()) if is_url else Path(output).absolute().parent
    name = f"{os.path.expanduser('~')} {output}" if is_url else Path(output).name
    folder = beside / f".lshdb-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def build(
    path: Location,
    source: Source,
    *,
    metric: Metric | None = None,
    payloads: str | Sequence[str] | None = None,
    rows_per_piece: int | None = None,
    **options: Unpack[_Options],
) -> lshdb.Built:
    """Makes one index file from a Ray Dataset, or from Parquet files that every worker can read.

    The options are those of `lshdb.build` for a table. `path` is on this machine, or is a URL; nothing appears there
    until the whole file does. `memory` is the budget of each task, and of the merge.
    """
    columns, hashing = split_columns(options)
    first_id, meta = hashing.pop("first_id", 0), hashing.pop("meta", None)
    saving = {name: hashing.pop(name) for name in ("force", "threads", "memory") if name in hashing}
    pieces, reading = cut(source, rows_per_piece), Reading(metric, payloads, columns)
    dim, metric, has_ids = ray.get(describe.remote(pieces[0], reading))
    # What would refuse the file at the end does so now, and other writers of it are kept out of the folder.
    with (
        lshdb.Builder(path, dim=dim, metric=metric, meta=meta, **saving, **hashing) as claim,
        _work_folder(path) as folder,
    ):
        total, params = sum(piece.rows for piece in pieces), folder / "params.lsh"
        share = _sample_size(total, hashing.get("key_bits")) / total
        with lshdb.Builder(params, dim=dim, metric=metric, **saving, **hashing) as trainer:
            samples = [_sample.remote(piece, share) for piece in pieces]
            while samples:
                for table in ray.get(samples.pop(0)):
                    # The payloads are not trained on, but naming them helps to tell which columns are the rows.
                    for batch in reading.of(table) if table.num_rows else ():
                        trainer._native.add(batch._replace(payloads={}), 0)
            trainer.train(total_rows=total)

        trained, files = ray.put(params.read_bytes()), [folder / f"{piece.first_row}.lsh" for piece in pieces]
        shared = {"dim": dim, "metric": metric, "meta": meta, "memory": saving.get("memory")}
        running = {}
        for piece, file in zip(pieces, files, strict=True):
            own = {"first_id": first_id + (0 if has_ids else piece.first_row)}
            running[_build.remote(piece, reading, trained, shared | own)] = file
        while running:
            [done], _ = ray.wait(list(running))
            running.pop(done).write_bytes(ray.get(done))
        claim.abandon()
        return lshdb.merge(files, path, **saving)
