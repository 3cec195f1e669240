"""The reader in format-spec/ agrees with the golden files and the conformance vectors."""

import json
import struct

import numpy as np
import pytest
from reader import Index, verify
from reader.arithmetic import distance
from second_reader import GOLDEN, SPEC, golden, run_reader

NAMES = sorted(path.stem for path in GOLDEN.glob("*.json"))
CONFORMANCE = ["hyperplane", "majority", "minhash", "minhash-words", "pstable", "sphere", "sphere-shells", "voronoi"]


def content(case):
    if "vector" not in case:
        return case["text"] if "text" in case else case["set"]
    if isinstance(case["vector"], str):
        return np.frombuffer(bytes.fromhex(case["vector"]), "<f4")
    return np.array([int(bits, 16) for bits in case["vector"]], np.uint32).view(np.float32)


def describe_value(kind, value):
    if kind == "timestamp":
        return {kind: str(value[0]), "is_utc": value[1]}
    spell = {"integer": str, "float": lambda x: struct.pack("<d", x).hex(), "bytes": bytes.hex}
    return {kind: spell[kind](value) if kind in spell else value}


def describe_row(row):
    described = {"id": row.id, "payload": {name: describe_value(*value) for name, value in row.payload.items()}}
    if isinstance(row.content, np.ndarray):
        return described | {"vector": row.content.tobytes().hex()}
    return described | {"text" if isinstance(row.content, str) else "set": row.content}


def describe_answer(found):
    return {"ids": [each.id for each in found], "distances": b"".join(each.distance.tobytes() for each in found).hex()}


def describe_measures(measures):
    return [f"{bits:08x}" for bits in measures.view(np.uint32)]


def test_no_file_is_left_out():
    assert sorted(path.stem for path in GOLDEN.iterdir() if path.suffix != ".json") == NAMES
    assert sorted(path.stem for path in (SPEC / "conformance").glob("*.json")) == CONFORMANCE


@pytest.mark.parametrize("name", NAMES)
def test_golden_rows_keys_and_answers(name):
    source, expected = golden(name)
    verify(source)
    assert source.metadata == expected["meta"]
    assert [describe_row(row) for row in source.rows] == expected["rows"]
    index = source.parts[0][0] if name.startswith("store") else source
    assert expected["queries"]
    for query in expected["queries"]:
        buckets = query["keys"]["buckets"]
        assert index.hash(content(query)).keys[0].bucket == buckets[0]
        keys, codes = index.hash(content(query), buckets)  # Only voronoi takes the buckets as given.
        assert {"buckets": [key.bucket for key in keys], "codes": [code.data.hex() for code in codes]} == query["keys"]
        assert describe_answer(source.search_exact(content(query), 3)) == query["nearest"]


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith(("voronoi", "store"))])
def test_search_ranks_the_rows_that_share_a_bucket(name):
    index, expected = golden(name)
    live = index.by_position[: len(index.rows) - index.manifest.zero_rows]
    filed = {row.id: {(t, key.bucket) for t, key in enumerate(index.hash(row.content).keys)} for row in live}
    for query in expected["queries"][:2]:
        own = set(enumerate(query["keys"]["buckets"]))
        sharing = [each for each in index.search_exact(content(query), 1000) if filed[each.id] & own]
        assert index.search(content(query), 1000) == sharing != []


@pytest.mark.parametrize("name", CONFORMANCE)
def test_conformance_vectors(name):
    index = Index(SPEC / "conformance" / f"{name}.lsh")
    cases = json.loads((SPEC / "conformance" / f"{name}.json").read_bytes())
    assert cases
    for case in cases:
        keys, codes = index.hash(content(case), [key["values"][0] for key in case["keys"]])
        assert case["keys"] == [
            {"measures": describe_measures(k.measures), "values": k.values, "bytes": k.data.hex(), "bucket": k.bucket}
            for k in keys
        ], case["name"]
        assert case["codes"] == [{"measures": describe_measures(c.measures), "bytes": c.data.hex()} for c in codes]


@pytest.mark.parametrize("name", CONFORMANCE)
def test_conformance_indexes_are_valid(name):
    verify(Index(SPEC / "conformance" / f"{name}.lsh"))


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_distances_beyond_float32_squares(scale):
    q, x = np.float32([3 * scale, 0]), np.float32([0, 4 * scale])
    assert distance("l2", q, x) == 5 * scale
    assert distance("cosine", q, q + x) == np.float32(0.4)


@pytest.mark.parametrize("query", [[0, -0.0], [1], [1, np.nan]])
def test_bad_queries_are_refused(query):
    with pytest.raises(ValueError, match="query"):
        Index(GOLDEN / "tiny.lsh").search_exact(query, 1)


def test_command():
    good, bad = run_reader("golden/v1/store"), run_reader("README.md")
    assert good.returncode == 0
    assert good.stdout == "golden/v1/store: ok, voronoi cosine rows=111 dim=19 parts=1 unsealed_rows=6\n"
    assert (bad.returncode, bad.stderr) == (1, "README.md: not an lshdb file\n")
