"""Setting payloads without giving the rows again."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import lshdb

RNG = np.random.default_rng(0)
ROWS = {
    "vectors": (RNG.standard_normal((6, 8)), {"metric": "l2"}),
    "rounded": (RNG.standard_normal((6, 8)), {"metric": "cosine", "store_as": "q4"}),
    "bits": (RNG.integers(256, size=(6, 8), dtype=np.uint8), {"metric": "hamming"}),
    "texts": ([f"the text of row {row}" for row in range(6)], {"metric": "jaccard"}),
}


def make(path, kind="vectors", is_store=True):
    rows, options = ROWS[kind]
    payloads = {"doc": list("aabbc"), "price": [1, 2, 3, 4, 5]}
    lshdb.build(path, rows[:5], ids=list("vwxyz"), payloads=payloads, store=is_store, **options)
    return lshdb.Store.open(path)


@pytest.mark.parametrize("is_store", [True, False])
@pytest.mark.parametrize("kind", ROWS)
def test_an_update_sets_its_columns_and_leaves_the_rest(kind, is_store, tmp_path):
    with make(tmp_path / "a", kind, is_store) as store:
        before = store.get(list("vwxyz"))
        assert store.update(["w", "z"], payloads={"price": np.array([20, 50])}).replaced == 2
        store.update("w", payloads={"tags": ["new", "sale"]})
        store.update(["v", "z"], [{"price": None}, {"doc": "d"}])
    index = lshdb.open(tmp_path / "a")
    index.verify(deep=True)
    assert_array_equal(index.get(list("vwxyz")), before)
    assert index.payloads(list("vwxz")) == [
        {"doc": "a", "price": None, "tags": None},
        {"doc": "a", "price": 20, "tags": ["new", "sale"]},
        {"doc": "b", "price": 3, "tags": None},
        {"doc": "d", "price": 50, "tags": None},
    ]
    assert index.search(before[1], k=1, where="price = 20").ids.tolist() == ["w"]
    assert (len(index), len(index.ids_where("price = 2"))) == (5, 0)


@pytest.mark.parametrize("is_store", [True, False])
@pytest.mark.parametrize("kind", ROWS)
def test_updates_and_conditions_see_the_earlier_steps_of_their_transaction(kind, is_store, tmp_path):
    with make(tmp_path / "a", kind, is_store) as store:
        row = store.get(["v"])
        with store.transaction() as changes:
            changes.append(row, ids=["n"], payloads={"doc": ["a"], "price": [6]})
            changes.update(["n", "w"], payloads={"doc": ["kept", "kept"]})
            changes.update("x", {"doc": "a"})
            changes.delete(where="doc = ?", params=["a"])
            changes.update("n", {"price": 7})
        assert changes.committed == lshdb.Committed(appended=1, replaced=4, deleted=2, first_id=None)
        assert sorted(store.ids_where("price > 0")) == list("nwyz")
        assert store.payloads("n") == {"doc": "kept", "price": 7}
        assert_array_equal(store.get(["n"]), row)


def test_a_table_or_a_file_gives_both_ids_and_values(tmp_path):
    with make(tmp_path / "a") as store:
        store.update(pd.DataFrame({"id": ["x", "y"], "price": [30, 40], "other": [0, 0]}))
        (tmp_path / "stock.csv").write_text("sku,stock\ny,9\n")
        store.update(tmp_path / "stock.csv", "stock", id_column="sku")
        assert store.payloads("y") == {"doc": "b", "price": 40, "stock": 9}


@pytest.mark.parametrize(
    ("ids", "payloads", "words"),
    [
        (["v", "gone"], {"price": [0, 0]}, "no row has the id.*gone"),
        (["v", "w"], {"price": [0]}, "2 rows but 1"),
        ([7], {"price": [0]}, "strings"),
        (["v"], {}, "no payload column"),
        (["v"], None, "give the payloads"),
    ],
)
def test_a_bad_update_changes_nothing(ids, payloads, words, tmp_path):
    with make(tmp_path / "a") as store:
        digest = store.digest
        with pytest.raises(lshdb.InputError, match=words):
            store.update(ids, payloads=payloads)
        assert (store.update([], payloads={"price": []}).replaced, store.digest) == (0, digest)


def test_an_update_of_more_rows_than_one_batch_keeps_each_with_its_vector(tmp_path):
    rows, ids = RNG.standard_normal((1100, 2048), np.float32), RNG.permutation(1100)
    with lshdb.Store.create(tmp_path / "a", dim=2048, metric="l2") as store:
        store.append(rows)
        store.update(ids, payloads={"twice": 2 * ids})
        assert_array_equal(store.get(range(1100)), rows)
        assert [row["twice"] for row in store.payloads(range(1100))] == list(range(0, 2200, 2))
