"""HDF5 and safetensors, as their own libraries write them."""

import h5py
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import lshdb

ROWS = np.array([[0, 1], [0, 1], [5, 1], [9, 1]], np.float32)
DEDUP = "--metric l2 --radius 0.1"


@pytest.mark.parametrize("block", [0, 512])
@pytest.mark.parametrize(
    "layout",
    [{"chunks": (200, 12)}, {"chunks": (7, 5), "shuffle": True}, {"chunks": (7, 12), "maxshape": (None, 12)}],
    ids=["one chunk", "fixed", "growing"],
)
def test_compressed_datasets_in_the_latest_layout_are_read(path, vectors, layout, block):
    source = path.with_suffix(".h5")
    with h5py.File(source, "w", libver="latest", userblock_size=block, track_order=block > 0) as file:
        dataset = file.create_dataset("train", data=vectors, compression="gzip", **layout)
        file["other"] = [1]
        for number in range(6):  # These push messages into further blocks of the header.
            dataset.attrs[f"note {number}"] = np.arange(40)
    lshdb.build(path, source, metric="l2")
    assert np.array_equal(lshdb.open(path).get(range(200)), vectors)


def test_a_chunk_index_that_cannot_be_read_is_named(path, vectors):
    with h5py.File(path.with_suffix(".h5"), "w", libver="latest") as file:
        file.create_dataset("train", data=vectors, compression="gzip", chunks=(7, 5), maxshape=(None, None))
    if h5py.version.hdf5_version_tuple < (2, 0):
        assert lshdb.build(path, path.with_suffix(".h5"), metric="l2").rows == 200
    else:
        with pytest.raises(lshdb.InputError, match="two unlimited axes"):
            lshdb.build(path, path.with_suffix(".h5"), metric="l2")


@pytest.mark.parametrize("ending", ["h5", "safetensors"])
def test_dedup_leaves_queries_whole_and_stale_neighbours_out(tmp_path, command, ending):
    def save(arrays):
        if ending == "safetensors":
            return save_file(arrays, tmp_path / "a.safetensors")
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.update(arrays)

    def kept(options=""):
        notes = command(f"dedup a.{ending} {DEDUP} --keep b.{ending} --force {options}").stderr
        if ending == "safetensors":
            return {name: len(array) for name, array in load_file(tmp_path / "b.safetensors").items()}, notes
        with h5py.File(tmp_path / "b.h5") as file:
            return {name: len(array) for name, array in file.items()}, notes

    save({"train": ROWS, "test": ROWS, "neighbors": np.zeros((4, 1), int), "distances": ROWS, "labels": np.arange(4)})
    lengths, notes = kept()
    assert lengths == {"train": 3, "test": 4, "labels": 3}
    assert '"neighbors"' in notes
    assert kept("--tensor test")[0] == {"train": 4, "test": 3, "neighbors": 3, "distances": 3, "labels": 3}


@pytest.mark.parametrize("kind", [h5py.vlen_dtype(int), h5py.ref_dtype, np.dtype([("name", h5py.string_dtype())])])
def test_dedup_refuses_values_that_point_into_their_file(tmp_path, command, kind):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["train"] = ROWS
        file.create_dataset("odd", (2,), kind)
    assert '"odd"' in command(f"dedup a.h5 {DEDUP} --keep b.h5", status=2).stderr
    assert not (tmp_path / "b.h5").exists()
    command(f"dedup a.h5 {DEDUP}")
