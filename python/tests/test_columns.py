"""Whatever types a table has, its rows go in: as a frame, as Parquet and as Arrow."""

import struct
import uuid
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import lshdb

QUICK = {"metric": "l2", "family": "pstable", "tables": 1, "force": True}
ROWS = [[1.0, 2.0], [1.0, 2.0], [0.0, -7.5]]
KEEP = "--metric l2 --radius 0.1 --force --keep"
SPARK = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["frame", "a.parquet", "a.arrow"])
def saved(request):
    def save(table):
        if request.param == "frame":
            return table
        is_parquet = request.param.endswith("parquet")
        if isinstance(table, pl.DataFrame):
            (table.write_parquet if is_parquet else table.write_ipc)(request.param)
        else:
            (pq.write_table if is_parquet else pa.feather.write_feather)(pa.table(table), request.param)
        return request.param

    return save


def build(rows, **options):
    lshdb.build("a.lsh", rows, **(QUICK | options))
    return lshdb.open("a.lsh")


def vectors(rows, **options):
    index = build(rows, **options)
    ids = index.ids_where("id IS NOT NULL").tolist()
    return dict(zip(ids, index.get(ids).tolist(), strict=True))


def test_a_relation_of_many_batches_goes_in_whole_beside_others_of_its_connection():
    connection = duckdb.connect()
    rows = connection.sql("SELECT [n, 1]::FLOAT[2] AS vector FROM range(140000) t(n)")
    index = build(rows, payloads=connection.sql("SELECT n FROM range(140000) t(n)"))
    assert (len(index), index.payloads(139999)) == (140000, {"n": 139999})


def test_a_stream_that_fails_halfway_builds_nothing():
    def batches():
        yield from pa.table({"vector": ROWS}).to_batches()
        raise OSError("the line dropped")

    with pytest.raises(lshdb.InputError, match="the line dropped"):
        build(pa.RecordBatchReader.from_batches(pa.table({"vector": ROWS}).schema, batches()))
    assert not Path("a.lsh").exists()


def test_odd_columns_of_polars_matter_only_if_they_are_used(saved):
    wide = pl.Series([1, 2, 2**100], dtype=pl.Int128)
    odd = {
        "wide": wide,
        "inner": pl.Series([[1], [], None], dtype=pl.List(pl.Int128)),
        "kind": pl.Series(list("aba"), dtype=pl.Categorical),
    }
    empty = {"none": [None] * 3, "tags": [[], [], []], "record": [{"a": None, "b": 1}] * 3}
    rows = saved(pl.DataFrame({**odd, "long": ["more than twelve bytes"] * 3, **empty, "vector": ROWS}))
    assert vectors(rows) == dict(enumerate(ROWS))
    expected = {"none": None, "tags": [], "record": {"a": None, "b": 1}, "kind": "a"}
    assert build(rows, payloads=list(expected)).payloads(2) == expected
    with pytest.raises(lshdb.InputError, match='"wide"'):
        build(rows, payloads=["wide"])


def test_odd_columns_of_pandas_matter_only_if_they_are_used():
    odd = {"mixed": [1, "secret", 2.5], "objects": [object()] * 3, "complex": [1j] * 3, "huge": [2**70] * 3}
    frame = pd.DataFrame(
        {**odd, "sparse": pd.arrays.SparseArray([0, 0, 1]), "vector": [np.array([row]) for row in ROWS]}
    )
    frame.index = [1, "a", (2, 3)]
    frame = pd.concat([frame, frame[["huge"]]], axis=1)
    assert vectors(frame) == dict(enumerate(ROWS))
    assert build(frame, payloads=["sparse"]).payloads(2) == {"sparse": 1}
    with pytest.raises(lshdb.InputError, match=r'"mixed".*mixed or odd') as refusal:
        build(frame, payloads=["mixed"])
    assert "secret" not in str(refusal.value)
    with pytest.raises(lshdb.InputError, match='"vector"'):
        build(pd.DataFrame({"vector": [[1.0], "none"], "other": [[1], [2]]}))


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_every_layout_of_arrow_can_be_passed_over(compression):
    one, words = pa.array([1, 2, 3]), ["more than twelve bytes", None, "b"]
    odd = [
        pa.nulls(3),
        pa.array(words, pa.string_view()),
        pa.array([words] * 3, pa.list_view(pa.large_string())),
        pa.array([[("a", 1)]] * 3, pa.map_(pa.string(), pa.int8())),
        pa.array([(1, 2, 3)] * 3, pa.month_day_nano_interval()),
        pa.array(words).dictionary_encode(),
        pa.RunEndEncodedArray.from_arrays([3], ["a"]),
        pa.UnionArray.from_sparse(pa.array([0, 1, 0], pa.int8()), [one, pa.array(words)]),
        pa.UnionArray.from_dense(pa.array([0, 0, 0], pa.int8()), pa.array([0, 1, 2], pa.int32()), [one]),
    ]
    table = pa.table({**{f"odd {chr(97 + n)}": column for n, column in enumerate(odd)}, "vector": ROWS, "id": one})
    with pa.ipc.new_stream("a.arrows", table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as file:
        file.write_table(table, 2)
    assert vectors("a.arrows") == vectors(table) == dict(enumerate(ROWS, 1))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(30, 9, -10, name="id"),
        pd.Index([30, 20, 10], name="id"),
        pd.CategoricalIndex([30, 20, 10], name="ID"),
        pd.MultiIndex.from_arrays([[0.5, 1.5, 2.5], [30, 20, 10]], names=["time", "id"]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_an_index_of_pandas_gives_ids_and_no_dimension_and_outlasts_dedup(saved, command, index):
    rows = saved(pd.DataFrame(ROWS, columns=["x", "y"], index=index))
    assert vectors(rows) == dict(zip([30, 20, 10], ROWS, strict=True))
    if isinstance(rows, str):
        command(f"dedup {rows} {KEEP} kept-{rows}")
        assert vectors(f"kept-{rows}") == {30: ROWS[0], 10: ROWS[2]}
        read = pq.read_table if rows.endswith("parquet") else pa.feather.read_table
        assert read(f"kept-{rows}").to_pandas().index.tolist() == index[[0, 2]].tolist()


def test_a_range_of_pandas_is_used_only_by_name_and_only_while_it_fits(saved):
    frame = pd.DataFrame({"vector": ROWS}, index=pd.RangeIndex(5, 8, name="row"))
    assert build(saved(frame), payloads="all").payloads(0) == {"row": 5}
    assert list(vectors(saved(frame), id_column="row")) == [5, 6, 7]
    assert list(vectors(saved(frame.rename_axis(None)))) == [0, 1, 2]
    assert list(vectors(frame.rename_axis("id")["vector"])) == [5, 6, 7]
    with pytest.raises(lshdb.InputError, match=r"range of 3 labels.*2 rows"):
        build(saved(pa.table(frame).slice(1)), id_column="row")


def test_what_cannot_be_read_is_named(saved):
    rows = saved(pd.DataFrame({"vector": ROWS, "month": pd.period_range("2024-01", periods=3, freq="M")}))
    assert len(build(rows)) == 3
    with pytest.raises(lshdb.InputError, match=r'"month".*periods'):
        build(rows, payloads="all")
    with pytest.raises(lshdb.InputError, match="LazyFrame"):
        build(pl.LazyFrame({"vector": ROWS}))


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_text_or_set_is_an_empty_row(missing):
    for rows in [pd.Series([missing, "a text"], dtype=object), [missing, ["a", "set"]]]:
        assert lshdb.build("a.lsh", rows, force=True).zero_rows == 1
    with pytest.raises(lshdb.InputError, match="give a metric"):
        lshdb.build("a.lsh", [missing, [1, 2]], force=True)


def test_uuids_are_ids_and_payloads_and_outlast_dedup(command):
    ids = [uuid.UUID(int=n) for n in (1, 2, 3)]
    rows = ", ".join(f"('{name}'::UUID, {row}::FLOAT[])" for name, row in zip(ids, ROWS, strict=True))
    duckdb.sql(f"SELECT *, id AS twin FROM (VALUES {rows}) t(id, vector)").write_parquet("a.parquet")
    assert build("a.parquet", payloads="all").payloads(ids[2]) == {"twin": str(ids[2])}
    assert vectors("a.parquet") == vectors(ROWS, ids=ids) == vectors(pd.DataFrame({"id": ids, "vector": ROWS}))
    command(f"dedup a.parquet {KEEP} kept.parquet")
    assert duckdb.sql("SELECT id FROM 'kept.parquet'").fetchall() == [(ids[0],), (ids[2],)]


@pytest.mark.parametrize(
    "column",
    [
        pa.array(
            [{"type": 1, "values": ROWS[0]}] * 2 + [{"type": 0, "size": 2, "indices": [1], "values": [-7.5]}], SPARK
        ),
        pa.array([[Decimal(value) for value in row] for row in ROWS]),
        pa.array([[row] for row in ROWS]),
        pa.array([[row] for row in ROWS], pa.list_(pa.list_(pa.float32(), 2), 1)),
        pa.array([{"model": "m", "out": {"values": row}} for row in ROWS]),
    ],
    ids=["spark", "decimals", "list of one", "array of one", "nested"],
)
def test_vectors_are_found_however_they_are_wrapped(saved, column):
    assert vectors(saved(pa.table({"label": [0.5] * 3, "features": column}))) == dict(enumerate(ROWS))


def test_members_of_a_nested_column_go_by_dotted_names_and_do_not_displace_plain_columns(saved):
    data = [{"key": f"k{n}", "embedding": row, "lang": "en"} for n, row in enumerate(ROWS)]
    rows = saved(pa.table({"data": data, "boxes": [[[0.5]]] * 3, "plain": [[9.0]] * 3}))
    assert vectors(rows)[0] == [9.0]
    index = build(rows, id_column="data.key", vector_column="data.embedding", payloads="all")
    assert (index.get("k2").tolist(), index.columns) == (ROWS[2], ["boxes", "plain", "data.lang"])


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (pa.array([{"type": 0, "size": 2**31 - 1, "indices": [], "values": []}], SPARK), "1 to 65536"),
        (pa.array([{"type": 0, "size": 2, "indices": [2], "values": [1]}], SPARK), "below its size"),
        (pa.array([{"type": 0, "size": 2, "indices": [1, 1], "values": [1, 1]}], SPARK), "must rise"),
        (pa.array([{"type": 0, "size": 2, "indices": [0], "values": []}], SPARK), "an index for each"),
        (pa.array([ROWS]), "holds 3 vectors"),
        (pa.array([{"embedding": [1.0]}, None]), "row 1.*null"),
    ],
)
def test_a_flawed_vector_is_refused(saved, column, cause):
    with pytest.raises(lshdb.InputError, match=cause):
        build(saved(pa.table({"features": column})))


def test_int96_times_keep_their_years_and_their_nanoseconds(command):
    far, fine = [datetime(9999, 12, 31), None, datetime(1, 1, 2)], np.array([1, 2, 1001], "datetime64[ns]")
    table = pa.table({"vector": ROWS, "far": far, "fine": fine, "inner": [[time] for time in far]})
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False, row_group_size=2)
    row = build("a.parquet", payloads="all").payloads(2)
    assert (row["far"], row["fine"], "0001-01-02" in str(row["inner"])) == (far[2], fine[2], True)
    command(f"dedup a.parquet {KEEP} kept.parquet")
    assert pq.ParquetFile("kept.parquet").schema.equals(pq.ParquetFile("a.parquet").schema)
    assert build("kept.parquet", payloads="all").payloads(1) == row


def test_dedup_keeps_wide_integers_in_parquet_and_refuses_them_in_arrow(command):
    frame = pl.DataFrame({"vector": ROWS, "wide": pl.Series([1, 2, 2**100], dtype=pl.Int128), "none": [None] * 3})
    frame.write_parquet("a.parquet")
    frame.write_ipc("a.arrow")
    command(f"dedup a.parquet {KEEP} kept.parquet")
    assert pl.read_parquet("kept.parquet").equals(frame[[0, 2]])
    assert '"wide"' in command(f"dedup a.arrow {KEEP} kept.arrow", status=2).stderr


def stream_of(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def test_a_stream_that_would_be_misread_or_fill_the_memory_is_refused():
    table = pa.table({"vector": [[1.0] * 777]})
    whole, packed = stream_of(table), stream_of(table, compression="zstd")
    # The schema is the third member of its message, and its first member, the byte order, is left out while it is 0.
    swapped, message = bytearray(whole), 8 + struct.unpack_from("<I", whole, 8)[0]

    def slots(record):
        return record - struct.unpack_from("<i", whole, record)[0] + 4

    def member(record, number):
        at = record + struct.unpack_from("<H", whole, slots(record) + 2 * number)[0]
        return at + struct.unpack_from("<I", whole, at)[0]

    schema = member(message, 2)
    struct.pack_into("<H", swapped, slots(schema), member(schema, 1) - schema)
    bomb = packed.replace(struct.pack("<q", 777 * 8), struct.pack("<q", 1 << 40))
    for content, cause in [
        (swapped, "big-endian"),
        (whole * 2, "more after"),
        (whole[:-99], "truncated"),
        (bomb, "the limit"),
    ]:
        Path("a.arrows").write_bytes(content)
        with pytest.raises(lshdb.InputError, match=cause):
            build("a.arrows")


def test_rows_that_are_small_only_as_stored_come_a_few_at_a_time(saved):
    texts = pa.DictionaryArray.from_arrays([0] * 4000, ["x" * 1_000_000])
    sparse = pa.array([{"type": 0, "size": 65536, "indices": [], "values": []}] * 4000, SPARK)
    for column in [texts, sparse]:
        given = lshdb._batches.Input(
            saved(pa.table({"rows": column})), None if column is texts else "l2", None, None, {}
        )
        assert 0 < len(next(iter(given)).rows) < 20
