"""The command, on files that other programs wrote, and theirs on its exports."""

import datetime
import decimal
import json

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file, save_file


def fixed(rows):
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


def listed(rows, kind):
    return pa.table({"embedding": pa.array(rows.tolist(), kind)})


def framed(rows):
    return pd.DataFrame({"label": "x", "embedding": list(rows)})


def stream(path, table):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=64)


def hdf5(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **options)


def folder(path, rows):
    table = pa.table({"v": fixed(rows), "part": np.arange(len(rows)) // 50})
    pyarrow.dataset.write_dataset(table, path, format="parquet", partitioning=["part"], use_threads=False)


def parquet(codec):
    return lambda path, rows: pq.write_table(pa.table({"v": fixed(rows)}), path, compression=codec, row_group_size=64)


WRITERS = {
    "numpy.txt": np.savetxt,
    "numpy.csv.gz": lambda path, rows: np.savetxt(path, rows, delimiter=","),
    "fortran.npy": lambda path, rows: np.save(path, np.asfortranarray(rows.astype(">f8"))),
    **{f"{codec}.parquet": parquet(codec) for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]},
    "list.parquet": lambda path, rows: pq.write_table(listed(rows, pa.list_(pa.float64())), path),
    "large.feather": lambda path, rows: pyarrow.feather.write_feather(listed(rows, pa.large_list(pa.float32())), path),
    "view.arrows": lambda path, rows: stream(path, listed(rows, pa.list_view(pa.float32()))),
    "folder": folder,
    "pandas.parquet": lambda path, rows: framed(rows).set_index(np.arange(len(rows)) ** 2).to_parquet(path),
    "wide.parquet": lambda path, rows: pd.DataFrame(rows).add_prefix("dim_").to_parquet(path),
    "pandas.csv": lambda path, rows: pd.DataFrame(rows).to_csv(path),
    "german.csv": lambda path, rows: pd.DataFrame(rows).to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
    "lists.tsv": lambda path, rows: pd.DataFrame({"v": rows.tolist()}).to_csv(path, sep="\t"),
    "pandas.jsonl": lambda path, rows: framed(rows).to_json(path, orient="records", lines=True, double_precision=15),
    "polars.parquet": lambda path, rows: pl.DataFrame({"v": rows}).write_parquet(path),
    "polars.arrow": lambda path, rows: pl.DataFrame({"v": rows, "label": "x"}).write_ipc(path, compression="zstd"),
    "polars.csv": lambda path, rows: pl.DataFrame(rows).write_csv(path),
    "polars.ndjson": lambda path, rows: pl.DataFrame({"v": rows}).write_ndjson(path),
    "benchmark.hdf5": lambda path, rows: hdf5(path, {"train": rows, "test": rows[:3], "neighbors": [[0]]}),
    "chunks.h5": lambda path, rows: hdf5(path, {"a/b": rows.astype(">f8")}, compression="gzip", chunks=(16, 5)),
    "lzf.h5": lambda path, rows: hdf5(path, {"v": rows}, compression="lzf", shuffle=True),
    "a.safetensors": lambda path, rows: save_file({"bias": rows[0], "weight": rows}, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_makes_the_same_index_as_the_clean_npy(command, tmp_path, vectors, name):
    np.save(tmp_path / "clean.npy", vectors)
    WRITERS[name](tmp_path / name, vectors)
    command("build clean.npy -o clean.lsh --metric l2")
    command(f"build {name} -o a.lsh --metric l2")
    assert (tmp_path / "a.lsh").read_bytes() == (tmp_path / "clean.lsh").read_bytes()


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint8", "int32", "uint64"])
def test_every_type_of_number_reads_the_same(command, tmp_path, counts, dtype):
    rows = counts.astype(dtype)
    pq.write_table(pa.table({"v": fixed(rows)}), tmp_path / "a.parquet")
    hdf5(tmp_path / "a.h5", {"v": rows})
    save_file({"v": rows}, tmp_path / "a.safetensors")
    command("build a.parquet a.h5 a.safetensors -o a.lsh --metric l2")
    command("export a.lsh -o out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), np.tile(counts, (3, 1)), strict=True)


def test_a_benchmark_file_gives_its_train_rows_and_test_queries(command, tmp_path, counts):
    hdf5(tmp_path / "a.hdf5", {"train": counts, "test": counts[5:7], "distances": [[0.5]]})
    command("build a.hdf5 -o a.lsh --metric l2")
    assert [json.loads(line)["ids"] for line in command("search a.lsh a.hdf5 -k 1").stdout.splitlines()] == [[5], [6]]
    assert '"train"' in command("search a.lsh a.hdf5 --tensor tset", status=2).stderr


TYPED = pa.table(
    {
        "id": ["007", "<script>"],
        "vector": fixed(np.eye(2, dtype=np.float32)),
        "flag": [True, None],
        "count": pa.array([2**64 - 1, 0], pa.uint64()),
        "score": [0.1, float("inf")],
        "lang": pa.array(["en", None]).dictionary_encode(),
        "blob": [b"\x00\xff", b""],
        "day": [datetime.date(2024, 5, 1), None],
        "at": pa.array([1_714_564_800_123, -1], pa.timestamp("ms", "UTC")),
        "price": [decimal.Decimal("19.90"), decimal.Decimal("-0.05")],
    }
)


def test_an_export_has_the_values_and_types_that_went_in(command, tmp_path):
    pq.write_table(TYPED, tmp_path / "a.parquet")
    command("build a.parquet -o a.lsh --metric l2 --payload all")
    command("export a.lsh -o out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == TYPED.to_pylist()
    assert pl.read_parquet(tmp_path / "out.parquet").to_dicts() == TYPED.to_pylist()
    assert list(pd.read_parquet(tmp_path / "out.parquet")["id"]) == ["007", "<script>"]


def test_nested_payloads_are_json(command, tmp_path):
    nested = {"tags": ["a", "b"], "place": {"city": "Oslo", "visits": [2**60]}}
    pq.write_table(pa.Table.from_pylist([{"text": "hello", **nested}]), tmp_path / "a.parquet")
    command("build a.parquet -o a.lsh --payload all")
    assert json.loads(command("search a.lsh --id 0 --include-self --select all").stdout)["payloads"] == [nested]
    command("export a.lsh -o out.parquet")
    assert json.loads(pd.read_parquet(tmp_path / "out.parquet")["place"][0]) == nested["place"]
    assert json.loads(pl.read_parquet(tmp_path / "out.parquet")["tags"][0]) == nested["tags"]


@pytest.mark.parametrize(
    ("name", "write", "read"),
    [
        ("parquet", lambda path, table: pq.write_table(table, path, compression="zstd"), pq.read_table),
        ("feather", lambda path, table: pyarrow.feather.write_feather(table, path), pyarrow.feather.read_table),
        ("arrows", stream, lambda path: pa.ipc.open_stream(path).read_all()),
    ],
)
def test_dedup_keeps_every_column_of_a_table(command, tmp_path, name, write, read):
    table = TYPED.take([0, 0, 1]).replace_schema_metadata({"made by": "me"})
    write(tmp_path / f"a.{name}", table)
    command(f"dedup a.{name} --metric cosine --threshold 0.9 --keep b.{name}")
    kept, original = read(tmp_path / f"b.{name}"), read(tmp_path / f"a.{name}")
    assert kept.to_pylist() == TYPED.to_pylist()
    assert (kept.schema, kept.schema.metadata) == (original.schema, original.schema.metadata)


def test_dedup_keeps_a_data_frame(command, tmp_path):
    frame = pd.DataFrame({"text": ["same", "same", "other"], "kind": pd.Categorical(["x", "y", "x"])}, list("abc"))
    frame.to_parquet(tmp_path / "a.parquet")
    command("dedup a.parquet --threshold 0.9 --keep b.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "b.parquet"), frame.drop("b"), check_categorical=False)


def test_dedup_drops_the_same_rows_from_every_array_that_has_them(command, tmp_path):
    arrays = {"v": np.float16([[1, 0], [1, 0], [0, 1]]), "labels": np.arange(3), "other": np.arange(4)}
    expected = {"v": arrays["v"][::2], "labels": np.array([0, 2]), "other": arrays["other"]}
    save_file(arrays, tmp_path / "a.safetensors", metadata={"model": "one"})
    hdf5(tmp_path / "a.h5", {**arrays, "names": ["a", "b", "c"]})
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file.attrs["distance"] = "angular"
    for name in ["safetensors", "h5"]:
        command(f"dedup a.{name} --metric l2 --radius 0.1 --keep b.{name}")
    with h5py.File(tmp_path / "b.h5") as file:
        assert (list(file["names"].asstr()), file.attrs["distance"]) == (["a", "c"], "angular")
        for name, array in expected.items():
            np.testing.assert_array_equal(file[name][()], array, strict=True)
            np.testing.assert_array_equal(load_file(tmp_path / "b.safetensors")[name], array, strict=True)
