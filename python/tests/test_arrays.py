"""Any array, in memory or in a file that NumPy wrote, gives the same result as clean float32."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lshdb


def unaligned(rows):
    return np.frombuffer(b"\0" + rows.tobytes(), np.float32, offset=1).reshape(rows.shape)


def column_of_lists(rows):
    column = np.empty(len(rows), object)
    column[:] = rows.tolist()
    return column


TYPES = [">f4", "<f8", ">f8", "<f2", ">f2", "u1", "i1", "<u2", ">i2", "<i4", ">u4", "<i8", ">u8"]
ARRAYS = {
    **{name: lambda rows, name=name: rows.astype(name) for name in TYPES},
    "fortran": np.asfortranarray,
    "fortran big-endian float64": lambda rows: np.asfortranarray(rows.astype(">f8")),
    "every other row": lambda rows: rows.repeat(2, axis=0)[::2],
    "every other column": lambda rows: rows.repeat(2, axis=1)[:, ::2],
    "backwards": lambda rows: rows[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
}
IN_MEMORY = {
    **ARRAYS,
    "lists": np.ndarray.tolist,
    "list of arrays": list,
    "column of lists": column_of_lists,
    "long double": lambda rows: rows.astype(np.longdouble),
    "nothing masked": np.ma.array,
}


@pytest.fixture
def clean(tmp_path, counts):
    lshdb.build(tmp_path / "clean.lsh", counts, metric="l2")
    return lshdb.open(tmp_path / "clean.lsh")


@pytest.mark.parametrize("form", IN_MEMORY)
def test_any_array_builds_and_searches_as_float32_does(path, counts, clean, form):
    rows = IN_MEMORY[form](counts)
    built = lshdb.build(path, rows, metric="l2")
    assert (built.digest, built.rounded) == (clean.digest, False)
    assert_array_equal(clean.search(rows).distances, clean.search(counts).distances)
    assert_array_equal(clean.search(rows[3]).distances, clean.search(counts[3]).distances)


def test_a_memory_map_of_many_batches_keeps_its_rows_with_their_ids(tmp_path, path):
    rows = np.random.default_rng(4).standard_normal((700, 4096), dtype=np.float32)
    np.save(tmp_path / "rows.npy", rows)
    ids = [f"row {number}" for number in range(len(rows))]
    lshdb.build(path, np.load(tmp_path / "rows.npy", mmap_mode="r"), metric="l2", ids=ids)
    assert_array_equal(lshdb.open(path).get(ids), rows)


@pytest.mark.parametrize("value", [0.1, 2**24 + 1, 2**60 + 1, np.uint64(2**64 - 1)])
def test_rounding_to_float32_is_reported(path, value):
    assert lshdb.build(path, [[value]], metric="l2").rounded


@pytest.mark.parametrize("form", ARRAYS)
def test_the_command_reads_any_array_that_numpy_saves(tmp_path, command, counts, clean, form):
    np.save(tmp_path / "rows.npy", ARRAYS[form](counts))
    assert json.loads(command("build rows.npy -o a.lsh --metric l2 --json").stdout)["digest"] == clean.digest
    lines = command("search a.lsh rows.npy").stdout.splitlines()
    assert [json.loads(line)["ids"] for line in lines] == clean.search(counts).ids.tolist()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_the_command_reads_every_version_of_the_npy_format(tmp_path, command, counts, clean, version):
    with open(tmp_path / "rows.npy", "wb") as file:
        np.lib.format.write_array(file, counts, version)
    assert clean.digest in command("build rows.npy -o a.lsh --metric l2").stderr


@pytest.mark.parametrize(
    "ids",
    [
        np.array([2**64 - 1, 2**53 + 1, 0], np.uint64),
        np.array([[3], [2], [1]], ">i4"),
        np.array(["007", "two\nlines", " é🦀"]),
        np.array(["a", "bb", "é"], ">U5"),
        np.array([b"007", b"7", "é".encode()]),
    ],
)
def test_the_command_reads_ids_that_numpy_saves(tmp_path, path, command, ids):
    np.save(tmp_path / "rows.npy", np.eye(3, dtype=bool))
    np.save(tmp_path / "ids.npy", ids)
    command("build rows.npy --ids ids.npy -o a.lsh --metric l2")
    given = [each.decode() if isinstance(each, bytes) else each for each in ids.ravel().tolist()]
    assert lshdb.open(path).search(np.eye(3), k=1).ids[:, 0].tolist() == given


@pytest.mark.parametrize(
    ("save", "array", "cause"),
    [
        (np.save, column_of_lists(np.eye(2)), "Python objects"),
        (np.save, np.zeros(2, [("id", "u8"), ("vector", "f4", 3)]), "records"),
        (np.save, np.eye(2, dtype=complex), "c16"),
        (np.save, np.array([["1", "2"]]), "U1"),
        (np.save, np.zeros((2, 3, 4)), "shape"),
        (np.save, np.float32(1), "shape"),
        (np.savez, np.eye(2), ".npz"),
        (np.savetxt, np.eye(2), "not a .npy file"),
    ],
)
def test_the_command_says_why_a_file_holds_no_vectors(tmp_path, command, save, array, cause):
    with open(tmp_path / "rows.npy", "wb") as file:
        save(file, array)
    assert cause in command("build rows.npy -o a.lsh --metric l2", status=2).stderr


def test_the_command_does_not_take_the_floats_of_savetxt_for_string_ids(tmp_path, command):
    np.save(tmp_path / "rows.npy", np.eye(3))
    np.savetxt(tmp_path / "ids.txt", [10, 20, 30])
    assert "line 1" in command("build rows.npy --ids ids.txt -o a.lsh --metric l2", status=2).stderr
