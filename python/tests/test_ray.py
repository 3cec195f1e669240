"""A local Ray cluster builds, deduplicates and searches as one machine does."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lshdb


def clustered(rows, seed):
    rng, centres = np.random.default_rng(seed), np.random.default_rng(0).standard_normal((50, 16))
    return (centres[rng.integers(0, 50, rows)] + 0.6 * rng.standard_normal((rows, 16))).astype(np.float32)


def as_table(vectors, **columns):
    return pa.table({"vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]), **columns})


def as_files(table, folder):
    folder.mkdir()
    step = -(-table.num_rows // 8)
    for i in range(8):
        pq.write_table(table.slice(i * step, step), folder / f"part-{i}.parquet")
    return folder


def kill_a_worker_in(task, running):
    """Ray names a worker's process after its task."""
    import psutil

    while not running.done():
        for process in psutil.Process().children(recursive=True):
            try:
                if "".join(process.cmdline()).startswith(f"ray::{task}"):
                    process.send_signal(signal.SIGKILL)
                    return True
            except psutil.Error:
                continue
        time.sleep(0.005)
    return False


def test_a_build_whose_worker_is_killed_holds_every_row_once_and_gives_the_recall(ray, tmp_path, path):
    vectors, queries = clustered(40_000, 1), clustered(500, 2)
    files = as_files(as_table(vectors, shelf=np.arange(len(vectors)) % 7), tmp_path / "rows")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(lshdb.ray.build, path, files, metric="l2", payloads=["shelf"], meta={"model": "one"})
        assert kill_a_worker_in("_build", running)
        built = running.result()

    index = lshdb.open(path)
    index.verify(deep=True)
    assert (built.rows, built.hashed, index.meta) == (len(vectors), False, {"model": "one"})
    assert np.array_equal(index.get(np.arange(len(vectors))), vectors)
    assert index.payloads(39_999) == {"shelf": 39_999 % 7}
    found, truth = index.search(queries, route="buckets").ids, index.search(queries, exact=True).ids
    assert (found[:, :, None] == truth[:, None, :]).any(axis=1).mean() >= 0.94
    assert sorted(os.listdir(tmp_path)) == ["a.lsh", "rows"]


def test_a_dataset_is_built_in_its_own_order(ray, path):
    vectors = clustered(600, 1)
    dataset = ray.data.from_numpy(np.split(vectors, 6)).map_batches(lambda batch: {"vector": 2 * batch["data"]})
    lshdb.ray.build(path, dataset, metric="cosine", family="hyperplane", first_id=5)
    assert np.array_equal(lshdb.open(path).get(5 + np.arange(600)), 2 * vectors)


@pytest.mark.parametrize("form", ["files", "tables", "tables and frames"])
@pytest.mark.parametrize("columns", [{}, {"vector_column": "width..depth"}])
def test_blocks_are_read_by_the_names_of_their_columns_whatever_their_order(ray, tmp_path, path, form, columns):
    vectors = np.tile(clustered(100, 1)[:, :3], (3, 1))
    whole = pa.table({"id": np.arange(300), "tag": ["a", "b", "c"] * 100, "shelf": np.arange(300) % 7})
    for name, values in zip(["width", "height", "depth"], vectors.T, strict=True):
        whole = whole.append_column(name, pa.array(values))
    orders = [[0, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0], [4, 2, 3, 0, 5, 1]]
    blocks = [whole.slice(100 * i, 100).select(order) for i, order in enumerate(orders)]

    def source(blocks):
        if form == "files":
            for i, block in enumerate(blocks):
                pq.write_table(block, tmp_path / f"{i}.parquet")
            return sorted(tmp_path.glob("*.parquet"))
        rest = ray.data.from_arrow(blocks[2]) if form == "tables" else ray.data.from_pandas(blocks[2].to_pandas())
        return ray.data.from_arrow(blocks[:2]).union(rest)

    lshdb.ray.build(path, source(blocks), metric="l2", payloads=["tag", "shelf"], **columns)
    index = lshdb.open(path)
    assert np.array_equal(index.get(np.arange(300)), vectors)
    assert index.payloads(np.arange(300)) == whole.select(["tag", "shelf"]).to_pylist()
    bare = source([block.drop_columns(["tag", "shelf"]) for block in blocks])
    groups = lshdb.ray.dedup(bare, metric="l2", radius=1e-4, **columns).groups
    assert sorted(map(sorted, groups)) == [[row, row + 100, row + 200] for row in range(100)]


def test_a_build_that_fails_says_why_and_leaves_the_old_index(ray, tmp_path, path, index):
    vectors, old = clustered(800, 1), path.read_bytes()
    files = as_files(as_table(vectors, id=np.arange(800) % 799), tmp_path / "rows")
    with pytest.raises(lshdb.ExistsError):
        lshdb.ray.build(path, files, metric="l2")
    with pytest.raises(lshdb.InputError, match="both have the id 0"):
        lshdb.ray.build(path, files, metric="l2", force=True)
    with pytest.raises(lshdb.InputError, match="metric"):
        lshdb.ray.build(path, files, force=True)
    assert path.read_bytes() == old
    assert sorted(os.listdir(tmp_path)) == ["a.lsh", "rows"]


def texts():
    """Chains of edits, a crowd, exact copies and empty rows, spread over all the files."""
    rng = np.random.default_rng(1)
    rows = ["".join(rng.choice(list("abcdefgh "), 80)) for _ in range(1500)] + ["", " "]
    for _ in range(2500):
        text, at = rows[rng.integers(len(rows))], rng.integers(80)
        rows.append(text[:at] + rng.choice(["", "x", "yz"]) + text[at:])
    rows += [f"{rows[0]} {number}" for number in range(300)]
    return pa.table({"text": rng.permutation(rows), "id": [f"t{row}" for row in range(len(rows))]})


def boilerplate():
    """Pages under three headers, with bodies of any length, of which some are much like an earlier one."""
    rng, rows = np.random.default_rng(2), []
    headers = rng.integers(0, 1 << 30, (3, 100)).tolist()
    for row in range(2400):
        own = rng.integers(0, 1 << 30, rng.integers(12, 30)).tolist()
        rows.append(rows[rng.integers(row)][:112] + own[12:] if row % 3 == 2 else headers[row % 7 % 3] + own)
    return pa.table({"text": [" ".join(map(str, row)) for row in rows + rows[:300]], "score": rng.random(2700)})


def near_vectors():
    rng, vectors = np.random.default_rng(1), clustered(3000, 1)
    near = vectors[rng.integers(0, 1000, 2000)] + rng.normal(0, 0.2, (2000, 16)).astype(np.float32)
    rows = rng.permutation(np.concatenate([vectors, near, vectors[:50], np.zeros((2, 16), np.float32)]))
    return as_table(rows, score=rng.random(len(rows)))


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (texts, {"threshold": 0.8}),
        (texts, {"threshold": 1}),
        (boilerplate, {"threshold": 0.82, "shingle": "word:1", "recall": 0.6, "prefer": "score"}),
        # At so low a recall, only the very same hashing finds the very same pairs.
        (near_vectors, {"metric": "cosine", "threshold": 0.97, "recall": 0.6, "prefer": "score"}),
        (near_vectors, {"metric": "l2", "radius": 1.0, "recall": 0.6}),
    ],
)
def test_dedup_finds_the_groups_and_pairs_of_one_machine(ray, tmp_path, make, options):
    table = make()
    local, shared = lshdb.dedup(table, **options), lshdb.ray.dedup(as_files(table, tmp_path / "rows"), **options)
    assert len(local.groups) > 300
    assert shared.groups == local.groups
    assert shared.empty_rows.tolist() == local.empty_rows.tolist()
    assert sorted(shared.pairs.tolist()) == sorted(local.pairs.tolist())


def test_shards_answer_as_one_index_although_an_actor_dies(ray, tmp_path, path):
    vectors, queries = np.tile(clustered(150, 1), (2, 1)), clustered(20, 2)
    ids, payloads = [f"r{299 - row}" for row in range(300)], [{"shelf": row % 3} for row in range(300)]
    lshdb.build(path, vectors, metric="l2", ids=ids, payloads=payloads)
    paths = [tmp_path / "0.lsh", tmp_path / "1.lsh"]
    for shard, rows in zip(paths, [slice(0, 295), slice(295, 300)], strict=True):
        lshdb.build(shard, vectors[rows], metric="l2", ids=ids[rows], payloads=payloads[rows])
    whole, options = lshdb.open(path), {"where": "shelf < ?", "params": [2], "select": "all"}

    def plain(found):
        return found.ids.tolist(), found.distances.tolist(), found.payloads

    with lshdb.ray.Shards(paths) as shards:
        assert len(shards) == 300
        assert plain(shards.search(queries, 7, **options)) == plain(whole.search(queries, 7, **options))
        ray.kill(shards._actors[1], no_restart=False)
        assert plain(shards.search(vectors[-1])) == plain(whole.search(vectors[-1]))
        near = (index.range_search(queries, 4.0, **options) for index in (shards, whole))
        assert [plain(found) for found in next(near)] == [plain(found) for found in next(near)]
        lshdb.build(paths[1], vectors[:1], metric="l2", ids=["new"], force=True)
        assert (shards.refresh(), len(shards)) == (True, 296)
        lshdb.build(paths[1], vectors[:1], metric="ip", force=True)
        with pytest.raises(lshdb.InputError, match="differ in metric"):
            shards.refresh()


def test_shards_that_share_ids_are_refused(ray, tmp_path, path, index, vectors):
    lshdb.build(tmp_path / "b.lsh", vectors, metric="l2", first_id=199)
    with pytest.raises(lshdb.InputError, match="two shards have the id 0"):
        lshdb.ray.Shards([path, path])
    with lshdb.ray.Shards([path, tmp_path / "b.lsh"]) as shards, pytest.raises(lshdb.InputError, match="id 199"):
        shards.search(vectors[0], 200)


def test_what_a_killed_driver_left_goes_with_the_next_build(ray, tmp_path, path, monkeypatch):
    files = as_files(as_table(clustered(80, 1)), tmp_path / "rows")
    with monkeypatch.context() as patch:
        patch.setattr("shutil.rmtree", lambda *_, **__: None)
        lshdb.ray.build(path, files, metric="l2")
    assert len(os.listdir(tmp_path)) == 3
    lshdb.ray.build(path, files, metric="l2", force=True)
    assert sorted(os.listdir(tmp_path)) == ["a.lsh", "rows"]


def test_folders_give_the_rows_that_they_give_one_machine(ray, tmp_path):
    import deltalake
    import pandas as pd

    frame = pd.DataFrame(clustered(60, 1)[:, :2], columns=["x", "y"], index=pd.RangeIndex(100, 160, name="id"))
    (tmp_path / "hive/year=9").mkdir(parents=True)
    frame.to_parquet(tmp_path / "hive/year=9/a.parquet", row_group_size=25)
    deltalake.write_deltalake(tmp_path / "delta", frame.reset_index().assign(year=9), partition_by=["year"])
    deltalake.DeltaTable(tmp_path / "delta").delete("id < 110")
    for source, first in [(tmp_path / "hive", 100), ((tmp_path / "hive").as_uri(), 100), (tmp_path / "delta", 110)]:
        lshdb.ray.build(tmp_path / "a.lsh", source, metric="l2", payloads="all", force=True)
        index = lshdb.open(tmp_path / "a.lsh")
        assert (index.dim, sorted(index.ids_where("year = 9"))) == (2, list(range(first, 160)))
    with pytest.raises(lshdb.InputError, match="Delta"):
        lshdb.ray.build(tmp_path / "b.lsh", (tmp_path / "delta").as_uri(), metric="l2")
