"""Bit strings in each form that users have them in, against brute force."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lshdb


def clustered(rows, width):
    rng = np.random.default_rng(width)
    centres = rng.integers(0, 256, (rows // 20, width), np.uint8)
    return centres[rng.integers(0, len(centres), rows)] ^ np.packbits(rng.random((rows, 8 * width)) < 0.06, axis=1)


def distances(queries, codes):
    return np.unpackbits(queries[:, None] ^ codes, axis=2).sum(axis=2)


def words(codes):
    return codes.view(">u8").astype(np.uint64)


CODES = clustered(60, 8)
CODES[0], CODES[1], CODES[2, -2:], CODES[3, :-1] = 0, 255, 0, 0
HEX = [row.tobytes().hex() for row in CODES]
ARRAYS = {
    "uint8": lambda codes: codes,
    "int8": lambda codes: (codes.astype(int) - 128).astype(np.int8),
    "bool": lambda codes: np.unpackbits(codes, axis=1).astype(bool),
    "int64": lambda codes: codes.astype(np.int64),
    "uint64": words,
    "big-endian": lambda codes: codes.view(">u8"),
}
COLUMNS = {
    "bytes": [row.tobytes() for row in CODES],
    "hex": HEX,
    "0x": [hex(int(text, 16)) for text in HEX],
    "integers": words(CODES).ravel().tolist(),
    "uint64": words(CODES).ravel(),
    "int64": words(CODES).ravel().view(np.int64),
    "lists": CODES.tolist(),
}


def assert_holds(path, codes):
    index = lshdb.open(path)
    stored = index.get(np.arange(len(codes)))
    assert (index.metric, len(index), stored.dtype) == ("hamming", len(codes), np.uint8)
    assert np.array_equal(stored, codes)
    return index


@pytest.mark.parametrize("form", ARRAYS)
@pytest.mark.parametrize("order", "CF")
def test_arrays_in_memory_in_files_and_in_lists(path, tmp_path, form, order):
    codes = clustered(60, 24)
    array = np.asarray(ARRAYS[form](codes), order=order)
    np.save(tmp_path / "a.npy", array)
    native = array.ravel().astype(array.dtype.newbyteorder("="))
    table = pa.table({"codes": pa.FixedSizeListArray.from_arrays(native, array.shape[1])})
    for rows in (array, tmp_path / "a.npy", table, table["codes"]):
        assert not lshdb.build(path, rows, metric="hamming", force=True).rounded
        index = assert_holds(path, codes)
    truth = np.sort(distances(codes, codes))[:, :5]
    assert np.array_equal(index.search(array, k=5, exact=True).distances, truth)
    assert np.array_equal(index.search(array[7], k=5, exact=True).distances, truth[7])


@pytest.mark.parametrize("form", COLUMNS)
def test_a_value_for_each_row(path, tmp_path, form):
    values = COLUMNS[form]
    frame = pd.DataFrame({"title": "word", "year": 2020, "phash": values})
    frame.to_parquet(tmp_path / "a.parquet")
    sources = [values, frame["phash"], frame, tmp_path / "a.parquet"]
    if form != "bytes":
        frame.to_csv(tmp_path / "a.csv", index=False)
        frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
        sources += [tmp_path / "a.csv", tmp_path / "a.jsonl"]
    for rows in sources:
        lshdb.build(path, rows, metric="hamming", force=True)
        index = assert_holds(path, CODES)
    truth = np.sort(distances(CODES, CODES))[:, :3]
    assert np.array_equal(index.search(values[:8], k=3, exact=True).distances, truth[:8])
    assert np.array_equal(index.search(values[1], k=3, exact=True).distances, truth[1])


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        (np.full((3, 8), 0.25), "packbits"),
        (np.full((3, 2), 2**40), "uint64"),
        (np.zeros(8, np.uint8), "reshape"),
        (["ab", "abc"], "row 1: .* hex"),
        ([b"ab", b"abc"], "row 1 has 3 bytes"),
        ([b"ab", None], "row 1: .* missing"),
        ([2**70], "64"),
        (pa.table({"hash": [1.0, 2.0]}), "no bit string"),
        (pa.table({"hash": [1], "fingerprint": [2]}), "not clear"),
        (np.zeros((1, 5000), np.uint8), "4096"),
    ],
)
def test_what_is_no_bit_string_is_refused(path, rows, problem):
    with pytest.raises(lshdb.InputError, match=problem):
        lshdb.build(path, rows, metric="hamming")


def test_lines_of_hex_have_no_header_and_digits_are_not_guessed_at(path, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(HEX[1:]))
    lshdb.build(path, tmp_path / "a.txt", metric="hamming")
    assert_holds(path, CODES[1:])
    (tmp_path / "a.csv").write_text("hash\n1234567812345678\n")
    with pytest.raises(lshdb.InputError, match="decimal or hex"):
        lshdb.build(path, tmp_path / "a.csv", metric="hamming", force=True)


@pytest.mark.parametrize("name", ["out.parquet", "out.jsonl", "out.npy"])
def test_an_export_builds_the_same_rows(path, tmp_path, command, name):
    lshdb.build(path, CODES, metric="hamming")
    command(f"export a.lsh -o {name}")
    command(f"build {name} -o b.lsh" + " --metric hamming" * (name != "out.parquet"))
    assert_holds(tmp_path / "b.lsh", CODES)


def test_the_commands(tmp_path, command):
    codes = clustered(6000, 8)
    np.save(tmp_path / "a.npy", words(codes).ravel().view(np.int64))
    np.save(tmp_path / "q.npy", codes[:200])
    assert "64 bits" in command("build a.npy -o a.lsh --metric hamming").stderr
    found = json.loads(command(f"search a.lsh --hex {codes[5].tobytes().hex()} --radius 6 --exact --json").stdout)
    assert sorted(found["ids"]) == np.flatnonzero(distances(codes[5:6], codes) <= 6).tolist()
    for arguments in ["info a.lsh", "hash a.lsh q.npy", "verify a.lsh --deep", "eval a.lsh q.npy --compare"]:
        command(arguments)
    command("dedup a.npy --metric hamming --radius 4 --keep kept.npy")
    found = lshdb.dedup(codes, metric="hamming", radius=4)
    assert len(found.dropped) > 500
    assert np.array_equal(np.load(tmp_path / "kept.npy"), np.load(tmp_path / "a.npy")[found.keep])
    assert np.array_equal(lshdb.dedup(codes[:9], radius=0, against=tmp_path / "a.lsh").dropped, np.arange(9))
    assert "radius" in command("dedup a.npy --metric hamming --threshold 0.9", status=2).stderr


def test_a_store_filters_and_merges(tmp_path):
    codes, alive = clustered(9000, 32), np.arange(9000) % 5 != 0
    with lshdb.Store.create(tmp_path / "live", dim=32, metric="hamming") as store:
        for rows in np.split(np.arange(9000), [6000, 8990]):
            store.append(codes[rows], payloads={"shelf": rows % 3})
        store.delete(np.flatnonzero(~alive))
        codes[1] = ~codes[1]
        store.append([codes[1].tobytes()], ids=[1], upsert=True)
        queries, admitted = codes[:40], alive & (np.arange(9000) % 3 == 1)
        truth = np.sort(distances(queries, codes[admitted]))[:, :4]
        for _ in range(2):
            assert np.array_equal(store.search(queries, k=4, where="shelf = 1", exact=True).distances, truth)
            assert (store.search(queries, k=4, where="shelf = 1").distances <= truth[:, -1:]).mean() >= 0.93
            store.snapshot().verify(deep=True)
            store.compact()


def test_ray_builds_and_joins(ray, path, tmp_path):
    codes = clustered(2000, 8)
    pq.write_table(pa.table({"hash": words(codes).ravel()}), tmp_path / "a.parquet", row_group_size=500)
    lshdb.ray.build(path, tmp_path / "a.parquet", metric="hamming", rows_per_piece=500)
    assert_holds(path, codes)
    found = lshdb.ray.dedup(tmp_path / "a.parquet", metric="hamming", radius=4, rows_per_piece=500)
    assert found.groups == lshdb.dedup(codes, metric="hamming", radius=4).groups != []
