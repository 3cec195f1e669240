"""Pieces, budgets, salvage, and a cold page cache."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lshdb


def test_pieces_with_one_set_of_parameters_merge_into_the_file_of_one_build(tmp_path, vectors, index):
    params, pieces = tmp_path / "params.lsh", [tmp_path / "0.lsh", tmp_path / "1.lsh"]
    assert lshdb.train(params, vectors, metric="l2").rows == 0
    lshdb.build(pieces[0], vectors[:120], params=params, meta={"model": "one"}, memory="16M")
    lshdb.build(pieces[1], vectors[120:], params=lshdb.open(params), first_id=120, memory=16 << 20)
    merged = lshdb.merge([pieces[0], lshdb.open(pieces[1])], tmp_path / "all.lsh")
    assert (merged.digest, merged.hashed) == (index.digest, False)
    with pytest.raises(lshdb.InputError, match="list of indexes"):
        lshdb.merge(pieces[0], tmp_path / "b.lsh")
    for memory in ("lots", -1, 1000):
        with pytest.raises(lshdb.InputError, match="memory"):
            lshdb.merge(pieces, tmp_path / "b.lsh", memory=memory)


def test_salvage_names_the_rows_that_it_lost(tmp_path, path, vectors, index):
    [rows] = (segment for segment in index.info()["segments"] if segment["name"] == "vectors")
    damaged = bytearray(path.read_bytes())
    damaged[rows["offset"]] ^= 1
    (tmp_path / "damaged.lsh").write_bytes(damaged)
    salvaged = lshdb.salvage(tmp_path / "damaged.lsh", tmp_path / "new.lsh")
    kept = np.setdiff1d(np.arange(len(vectors)), [lost.id for lost in salvaged.lost])
    assert len(salvaged.lost) == -(-4096 // vectors[0].nbytes) and salvaged.built.rows == len(kept)
    assert np.array_equal(lshdb.open(tmp_path / "new.lsh").get(kept), vectors[kept])


def bytes_read(work):
    def count():
        return int(Path("/proc/self/io").read_text().split("read_bytes:")[1].split()[0])

    before = count()
    work()
    return count() - before


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="the system does not count reads")
def test_on_a_cold_cache_a_query_reads_few_pages_and_warm_reads_them_all(path):
    rng = np.random.default_rng(1)
    vectors = np.repeat(rng.standard_normal((400, 256), np.float32), 100, axis=0)
    size = lshdb.build(path, vectors + 0.5 * rng.standard_normal(vectors.shape, np.float32), metric="l2").bytes

    def cold(work):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return bytes_read(work)

    if cold(path.read_bytes) < size / 2:
        pytest.skip("the temporary directory is not on a disk")
    for io in ("mmap", "pread"):
        assert 0 < cold(lambda io=io: lshdb.open(path, io=io).search(vectors[0])) < size / 20
        assert cold(lambda io=io: lshdb.open(path, io=io, warm=True)) > size * 0.9


def test_the_package_holds_the_command(path, index, command):
    ran = subprocess.run([sys.executable, "-m", "lshdb", "info", path], capture_output=True, text=True, check=True)
    assert ran.stdout == command("info a.lsh").stdout
    assert (
        subprocess.run([sys.executable, "-m", "lshdb", "info", "absent"], capture_output=True, check=False).returncode
        == 2
    )
