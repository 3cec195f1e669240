"""Files with what format 2 adds open whole."""

import shutil

import numpy as np
import pytest
from released.make_format_2 import BITS, HERE, PAYLOADS, TEXTS, VECTORS

import lshdb

LIVE = [row for row in range(300) if row not in (0, 295)]


def opened(path, **options):
    index = lshdb.open(path, **options)
    index.verify(deep=True)
    return index


def test_bit_strings_and_texts_are_found():
    for name, rows in [("bits.lsh", BITS), ("texts.lsh", TEXTS)]:
        index = opened(HERE / name)
        assert np.array_equal(index.get(range(len(rows))), rows)
        assert index.search(rows, k=1, route="buckets").ids.ravel().tolist() == list(range(len(rows)))


def test_rows_of_four_bits_keep_their_values_and_their_columns():
    index = opened(HERE / "q4.lsh")
    assert np.array_equal(index.get(range(300)), np.load(HERE / "q4.npy"))
    assert index.ids_where("year = 2000").tolist() == [row for row, year in enumerate(PAYLOADS["year"]) if year == 2000]
    assert index.facets("tags") == {"a": 225, "b": 150, "c": 75}


def test_a_store_has_the_commits_of_its_journal_and_takes_more(tmp_path):
    index = opened(HERE / "journaled")
    assert len(index) == len(LIVE) and np.array_equal(index.get(LIVE), VECTORS[LIVE])
    with lshdb.Store.open(shutil.copytree(HERE / "journaled", tmp_path / "live")) as store:
        assert store.append(VECTORS[:1]).first_id == 300 and len(store) == len(LIVE) + 1


@pytest.mark.parametrize("lazy", [False, True])
def test_a_published_store_opens_and_is_published_over_by_the_store_that_sent_it(proxy, tmp_path, lazy):
    proxy.behind.files = {f"/{path.name}": (path.read_bytes(), '"old"') for path in (HERE / "published").iterdir()}
    replica = opened(proxy.folder, lazy=lazy)
    assert len(replica) == len(LIVE) and np.array_equal(replica.get(LIVE), VECTORS[LIVE])
    with lshdb.Store.open(shutil.copytree(HERE / "journaled", tmp_path / "live")) as store:
        store.delete(1)
        assert store.publish(proxy.folder)["sent_files"] == 1
    assert replica.refresh() and len(replica) == len(LIVE) - 1
