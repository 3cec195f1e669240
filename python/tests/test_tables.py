"""Tables of pyarrow, pandas and polars give the index that plain arrays and lists give."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lshdb

ROWS = 5000
VECTORS = np.random.default_rng(1).standard_normal((ROWS, 3), dtype=np.float32)
IDS = [f"{row:05}" for row in range(ROWS)]
PAYLOADS = {
    "lang": ["en", None] * (ROWS // 2),
    "n": list(range(ROWS)),
    "day": [date(2024, 2, 29)] * ROWS,
    "at": [datetime(2024, 1, 1, 12, tzinfo=UTC)] * ROWS,
    "price": [Decimal("1.10")] * ROWS,
    "tags": [["a", "b"], []] * (ROWS // 2),
}
QUICK = {"metric": "l2", "family": "pstable", "tables": 1, "force": True}


def stream(table):
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(700))


@pytest.fixture(params=[pa.table, pd.DataFrame, pl.DataFrame, lambda columns: stream(pa.table(columns))])
def table(request):
    return request.param


def test_a_table_gives_the_same_file_as_its_columns(path, table):
    def digest(rows, **options):
        return lshdb.build(path, rows, **QUICK, **options).digest

    expected = digest(VECTORS, ids=IDS, payloads=PAYLOADS)
    assert digest(table({"id": IDS, "vector": VECTORS.tolist(), **PAYLOADS}), payloads="all") == expected
    assert digest(VECTORS, ids=IDS, payloads=table(PAYLOADS)) == expected
    unclear = {"sku": IDS, "id": PAYLOADS["n"], "a": (2 * VECTORS).tolist(), "b": VECTORS.tolist(), **PAYLOADS}
    assert digest(table(unclear), id_column="sku", vector_column="b", payloads=list(PAYLOADS)) == expected
    assert digest(table(unclear), vector_column="b", ids=IDS, payloads=PAYLOADS) == expected
    with pytest.raises(lshdb.InputError, match=r'"a".*"b"'):
        digest(table(unclear))
    with pytest.raises(lshdb.InputError, match="5000 rows but 5001"):
        digest(table(unclear), vector_column="b", ids=[*IDS, "x"])


def test_texts_in_a_table_are_stored_and_deduplicated(path, table):
    columns = {"id": [7, 8, 9], "text": ["one long line", "One long line", "another"], "score": [1.0, 2.0, None]}
    with lshdb.Store.create(path, metric="jaccard") as store:
        store.append(table(columns))
        assert (store.get(9), store.columns) == ("another", [])
        assert lshdb.dedup(table(columns), threshold=0.9, against=store).duplicate_of.tolist() == [7, 7, 9]
    assert lshdb.dedup(table(columns), threshold=0.9, prefer="score").groups == [[8, 7]]


@pytest.mark.parametrize("series", [pd.Series, pl.Series, pa.array])
def test_single_columns_serve_as_rows_ids_and_payloads(path, series):
    lshdb.build(path, series(["a", "b"]), ids=series([5, 6]), payloads={"day": series([date(2024, 1, 1), None])})
    index = lshdb.open(path)
    assert index.search(series(["b", "a"]), k=1, select="day").payloads == [
        [{"day": None}],
        [{"day": date(2024, 1, 1)}],
    ]
    assert (
        lshdb.build(path, series(VECTORS[:9].tolist()), **QUICK).digest
        == lshdb.build(path, VECTORS[:9], **QUICK).digest
    )
    with pytest.raises(lshdb.InputError, match="one column of a table"):
        index.search(pd.DataFrame({"text": ["a"]}))


def test_the_labels_and_missing_values_of_pandas_are_not_taken_for_data(path):
    frame = pd.DataFrame({"n": pd.array([1, None, 3], "Int64"), "at": pd.to_datetime([1, None, 3])}, index=[9, 2, 4])
    for payloads in [frame, dict(frame.items())]:
        lshdb.build(path, VECTORS[:3], payloads=payloads, **QUICK)
        assert lshdb.open(path).payloads([0, 1]) == [{"n": 1, "at": np.datetime64(1, "ns")}, {"n": None, "at": None}]


def test_a_bad_table_names_its_cause(path):
    rows = pa.table({"vector": [[1.0, 2.0]] * 3000 + [None]})
    for given, options, cause in [
        (rows, QUICK, "row 3000.*null"),
        (rows, {}, "give a metric"),
        (rows.slice(0, 0), QUICK, "no rows"),
        (VECTORS, {**QUICK, "id_column": "id"}, "id_column is for tables"),
    ]:
        with pytest.raises(lshdb.InputError, match=cause):
            lshdb.build(path, given, **options)
    assert list(path.parent.iterdir()) == []
    assert lshdb.build(path, pa.table({"vector": [[0.1]]}), metric="l2").rounded


def test_an_export_builds_the_same_file_again(path):
    built = lshdb.build(path, VECTORS, ids=IDS, payloads=PAYLOADS, **QUICK)
    index, exported = lshdb.open(path), path.with_suffix(".parquet")
    assert index.export(exported)["rows"] == ROWS
    with pytest.raises(lshdb.ExistsError):
        index.export(exported)
    assert lshdb.build(path, pl.read_parquet(exported), payloads="all", **QUICK).digest == built.digest
