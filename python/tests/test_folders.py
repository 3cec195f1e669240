"""A folder gives its current rows, with the columns that its subfolders name, to the command and to Python alike."""

import json
import os
from pathlib import Path

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import lshdb

QUICK = {"metric": "l2", "family": "pstable", "tables": 1, "force": True}


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rows(command):
    """The payloads by id, which the command and Python agree on."""

    def build(source, payloads="all"):
        command(f"build {source} -o a.lsh --metric l2 --family pstable --tables 1 --force --payload {payloads}")
        named = payloads if payloads == "all" else payloads.split(",")
        built = lshdb.build("b.lsh", [Path(name) for name in source.split()], payloads=named, **QUICK)
        assert (Path("a.lsh").read_bytes(), built.rows) == (Path("b.lsh").read_bytes(), len(lshdb.open("a.lsh")))
        index = lshdb.open("a.lsh")
        ids = index.ids_where("id IS NOT NULL").tolist()
        return dict(zip(ids, index.payloads(ids), strict=True))

    return build


def table(ids, **columns):
    return pa.table({"id": ids, "vector": [[float(n), 1.0] for n in ids], **columns})


def write(path, rows):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(rows, path)
    elif path.suffix == ".arrow":
        with pa.ipc.new_stream(path, rows.schema) as writer:
            writer.write_table(rows)
    elif path.suffix == ".csv":
        rows.to_pandas().to_csv(path, index=False)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows.to_pylist()))


def test_partitions_are_typed_unescaped_and_may_be_null(rows):
    columns = {"year": [9, 10, None], "place": ["a/b c", None, "é=%+"], "zip": ["007", "12", "12"]}
    pq.write_to_dataset(table([1, 2, 3], **columns), "rows", partition_cols=list(columns))
    expected = dict(enumerate(pa.table(columns).to_pylist(), 1))
    assert rows("rows") == rows(" ".join(map(str, Path("rows").iterdir()))) == expected
    assert [list(row) for row in rows("rows", "zip,year").values()] == [["zip", "year"]] * 3


@pytest.mark.parametrize("ending", ["parquet", "arrow", "csv", "jsonl"])
def test_every_table_format_takes_partitions_and_keeps_them(rows, command, ending):
    write(f"rows/lang=de/a.{ending}", table([1], n=[5]))
    write(f"rows/lang=en/a.{ending}", table([2, 30], n=[6, 7], lang=["en-GB", "en-US"]))
    expected = {1: {"lang": "de", "n": 5}, 2: {"lang": "en-GB", "n": 6}, 30: {"lang": "en-US", "n": 7}}
    assert rows("rows") == rows("rows", "lang,n") == expected
    del expected[2]
    for number, source in enumerate(["rows", "rows/lang=de rows/lang=en"]):
        command(f"dedup {source} --metric l2 --radius 1.5 --keep kept{number}")
        assert rows(f"kept{number}") == expected


def test_a_partition_reaches_arrays_appends_ids_and_preferences(command):
    for year in (9, 10):
        os.makedirs(f"rows/year={year}")
        np.save(f"rows/year={year}/a.npy", np.ones((1, 2)))
    assert lshdb.dedup("rows", metric="l2", radius=0.1, prefer="year", id_column="year").keep.tolist() == [10]
    lshdb.build("a.lsh", "rows/year=9", payloads=["year"], **QUICK)
    command("append a.lsh rows/year=10/a.npy")
    with lshdb.Store.open("a.lsh") as store:
        store.append(Path("rows").glob("*/*.npy"))
        assert [row["year"] for row in store.payloads([0, 1, 2, 3])] == [9, 10, 10, 9]


def test_a_link_to_a_folder_does_not_repeat_its_rows(rows):
    write("rows/a/a.parquet", table([1]))
    os.symlink("..", "rows/a/up")
    os.symlink("a", "rows/latest")
    assert list(rows("rows")) == [1]


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_delta_table_gives_its_current_rows(rows, command, checkpoint):
    deltalake.write_deltalake("rows", table([1, 2, 3], shop=["12", "12", "a b/c"]), partition_by=["shop"])
    deltalake.DeltaTable("rows").delete("id = 1")
    if checkpoint:
        deltalake.DeltaTable("rows").create_checkpoint()
        os.remove(f"rows/_delta_log/{0:020}.json")
    deltalake.write_deltalake("rows", table([4, 5], shop=[None, "12"]), mode="append")
    deltalake.DeltaTable("rows").delete("id = 2")
    write("rows/shop=12/never-committed.parquet", table([6]))
    assert rows("rows") == {3: {"shop": "a b/c"}, 4: {"shop": None}, 5: {"shop": "12"}}
    assert rows("rows/shop=12") == {5: {"shop": "12"}}
    command("dedup rows --metric l2 --radius 0.1 --keep kept")
    assert sorted(rows("kept")) == [3, 4, 5]


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ({"add": {"path": "x.parquet", "deletionVector": {"cardinality": 1}}}, "deletion vectors"),
        ({"add": {"path": "s3://bucket/x.parquet"}}, "outside"),
        ({"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}}, "column mapping"),
        ({"protocol": {"minReaderVersion": 3, "readerFeatures": ["catalogManaged"]}}, "catalogManaged"),
        (None, "lacks version 1"),
    ],
)
def test_a_delta_table_whose_files_are_not_its_rows_is_refused(action, cause):
    deltalake.write_deltalake("rows", table([1]))
    Path(f"rows/_delta_log/{1 if action else 2:020}.json").write_text(json.dumps(action or {}))
    with pytest.raises(lshdb.InputError, match=f"Delta.*{cause}"):
        lshdb.build("a.lsh", "rows", **QUICK)


@pytest.mark.parametrize(
    ("mark", "kind"),
    [
        ("metadata/00001-a.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark"),
    ],
)
def test_other_tables_with_a_log_are_refused_from_above_and_from_inside(mark, kind):
    write("lake/rows/data/day=1/a.parquet", table([1]))
    write(f"lake/rows/{mark}", table([1]))
    for source in ["lake", "lake/rows", "lake/rows/data", "lake/rows/data/day=1"]:
        with pytest.raises(lshdb.InputError, match=kind):
            lshdb.build("a.lsh", source, format="parquet", **QUICK)


def test_a_saved_hugging_face_dataset_gives_the_files_that_it_lists(rows):
    def save(folder, ids, **state):
        write(f"{folder}/data-00000-of-00001.arrow", table(ids))
        write(f"{folder}/data-00001-of-00002.arrow", table([98]))
        write(f"{folder}/cache-0123456789abcdef.arrow", pa.table({"indices": [0]}))
        Path(f"{folder}/dataset_info.json").write_text("{}")
        files = [{"filename": "data-00000-of-00001.arrow"}]
        Path(f"{folder}/state.json").write_text(json.dumps({"_data_files": files, **state}))

    save("rows/train", [2, 1])
    save("rows/test", [3])
    save("rows/stale", [99])
    Path("rows/dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    assert (sorted(rows("rows/train")), sorted(rows("rows"))) == ([1, 2], [1, 2, 3])
    os.remove("rows/stale/state.json")
    assert sorted(rows("rows/stale")) == [98, 99]
    save("old", [1], _indices_data_files=[{"filename": "indices.arrow"}])
    os.remove("rows/test/data-00000-of-00001.arrow")
    for source, cause in [("old", "flatten_indices"), ("rows", "not in it")]:
        with pytest.raises(lshdb.InputError, match=cause):
            lshdb.build("a.lsh", source, **QUICK)


def test_python_tells_paths_from_texts_and_takes_the_options_of_files():
    Path("a.dat").write_bytes("7|café\n".encode("cp1252"))
    options = {"format": "csv", "delimiter": "|", "header": False, "encoding": "cp1252", "id_type": "string"}
    lshdb.build("a.lsh", "a.dat", id_column="1", **options)
    assert lshdb.open("a.lsh").get("7") == "café"
    lshdb.build("b.lsh", ["a.dat"])
    assert lshdb.open("b.lsh").get(0) == "a.dat"
    write("a.parquet", table(list(range(50))))
    assert lshdb.train("c.lsh", "a.parquet", **QUICK).rows == 0
    for source, cause in [
        ([Path("a.parquet"), "text"], "either"),
        ("a.parquet", "also be the output"),
        ("no.csv", "no.csv"),
    ]:
        with pytest.raises(lshdb.InputError, match=cause):
            lshdb.build("a.parquet", source, **QUICK)
    assert pq.read_table("a.parquet").num_rows == 50
