#!/usr/bin/env python3
"""Filtered search as a service does it, beside embedded Qdrant, zvec and LanceDB. Prints Markdown tables.

    filters.py DATA_DIR/NAME [lshdb] [store] [qdrant] [zvec] [lancedb] [--build]

The payloads are made up, with skewed frequencies, and `topic` follows the vectors. Every request brings its own values,
and is timed on its first use, from Python, in the CPU time of its thread. k is 10.

lshdb has its defaults. `store` is a store that takes a commit of one row between any two requests; the commits are not
timed, and taking the snapshot is. Each peer has an index on each column, and for each shape of request it gets the
least effort at which it reaches a recall of 0.95, or else its greatest. It is timed at that effort on the first 60
requests, after it has met them already. Beside peers, lshdb is also timed on those requests at no lower a recall than
the fastest peer delivered. `--build` also times a build without payloads.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import lshdb

K, RECALL, REQUESTS, PEER_REQUESTS = 10, 0.95, 200, 60

Term = tuple[str, str, Any]
"""A column, an operator and a value. A request's terms must all hold."""
Search = Callable[[np.ndarray, list[Term], int], Sequence[int]]
"""Takes a query, its terms and an effort."""


@dataclass
class Data:
    base: np.ndarray
    queries: np.ndarray
    metric: str
    table: pa.Table
    shapes: dict[str, list[tuple[list[Term], np.ndarray]]]
    """Each request's terms, and the rows that count as its nearest."""


def load(folder: Path) -> Data:
    base, queries = np.load(folder / "base.npy"), np.load(folder / "queries.npy")
    metric, rng, rows = (folder / "metric").read_text().strip(), np.random.default_rng(1), len(base)

    def skewed(values: int, size: Any) -> np.ndarray:
        weights = 1 / np.arange(1, values + 1)
        return np.asarray(rng.choice(values, size, p=weights / weights.sum()))

    tenant, tags, folders = skewed(2000, rows), skewed(5000, (rows, 4)), rng.integers(300, size=rows)
    price, stocked = rng.lognormal(3, 1, rows).round(2), rng.random(rows) < 0.8
    centres = base[rng.choice(rows, 100, replace=False)]
    topic = np.argmin((centres * centres).sum(1) / 2 - base @ centres.T, axis=1)
    columns = {
        "tenant": [f"t{value}" for value in tenant],
        "tags": [[f"g{tag}" for tag in own] for own in tags],
        "path": [f"/docs/{name}/{row}.md" for row, name in enumerate(folders)],
    }
    table = pa.table({**columns, "price": price, "stocked": stocked, "topic": topic})

    def draw(shape: str) -> tuple[list[Term], np.ndarray]:
        row, other, limit = rng.integers(rows), int(rng.integers(2000)), float(rng.uniform(15, 100))
        low, (a, b), topics = float(price[row]), tags[row, :2], rng.choice(100, 3, replace=False).tolist()
        high, own = low * float(rng.uniform(1.05, 3)), ("tenant", "=", f"t{tenant[row]}")
        match shape:
            case "one tenant":
                return [own], tenant == tenant[row]
            case "a range of prices":
                return [("price", ">=", low), ("price", "<=", high)], (price >= low) & (price <= high)
            case "three terms":
                admitted = (tenant == tenant[row]) & stocked & (price < limit)
                return [own, ("stocked", "=", True), ("price", "<", limit)], admitted
            case "all but one tenant":
                return [("tenant", "<>", f"t{other}")], tenant != other
            case "three far topics":
                return [("topic", "in", topics)], np.isin(topic, topics)
            case "two tags":
                return [("tags", "has all", [f"g{a}", f"g{b}"])], (tags == a).any(1) & (tags == b).any(1)
            case _:
                return [("path", "prefix", f"/docs/{folders[row]}/")], folders == folders[row]

    def request(shape: str, cost: np.ndarray) -> tuple[list[Term], np.ndarray]:
        terms, admitted = draw(shape)
        own = cost[admitted]
        last = np.partition(own, min(K, len(own)) - 1)[min(K, len(own)) - 1] if len(own) else 0
        return terms, np.flatnonzero(admitted)[own <= last + 1e-5 * abs(last)]

    costs = ((base * base).sum(1) / 2 if metric == "l2" else 0) - queries[:REQUESTS] @ base.T
    names = ["one tenant", "a range of prices", "three terms", "all but one tenant", "three far topics", "two tags"]
    shapes = {shape: [request(shape, cost) for cost in costs] for shape in [*names, "a prefix"]}
    return Data(base, queries, metric, table, shapes)


def in_sql(terms: list[Term], show: Callable[[Any], str], has_all: str) -> str:
    def term(column: str, operator: str, value: Any) -> str:
        if operator in ("in", "has all"):
            return (has_all if operator == "has all" else "{} IN ({})").format(column, show(value))
        return f"{column} LIKE {show(value + '%')}" if operator == "prefix" else f"{column} {operator} {show(value)}"

    return " AND ".join(term(*each) for each in terms)


def literal(value: Any) -> str:
    return ", ".join(map(repr, value)) if isinstance(value, list) else repr(value)


def with_parameters(terms: list[Term]) -> dict[str, Any]:
    params: list[Any] = []

    def mark(value: Any) -> str:
        params.append(value)
        return "?"

    return {"where": in_sql(terms, mark, "array_has_all({}, {})"), "params": params}


def qdrant(data: Data, folder: Path) -> tuple[Search, Sequence[int]]:
    import qdrant_edge as qe

    distance = {"cosine": qe.Distance.Cosine, "l2": qe.Distance.Euclid, "ip": qe.Distance.Dot}[data.metric]
    vectors = qe.EdgeVectorParams(size=data.base.shape[1], distance=distance)
    optimizers = qe.EdgeOptimizersConfig(default_segment_number=1)
    folder.mkdir()
    shard = qe.EdgeShard.create(str(folder), qe.EdgeConfig(vectors=vectors, optimizers=optimizers))
    types = qe.PayloadSchemaType
    schema = {"tenant": types.Keyword, "tags": types.Keyword, "path": qe.KeywordIndexParams(prefix=True)}
    for name, kind in {**schema, "price": types.Float, "stocked": types.Integer, "topic": types.Integer}.items():
        shard.update(qe.UpdateOperation.create_field_index(name, kind))
    # Its `MatchValue(True)` finds no row, so the column is one of integers.
    table = data.table.drop_columns("stocked").append_column("stocked", data.table["stocked"].cast(pa.int64()))
    for start in range(0, len(data.base), 1000):
        rows = zip(data.base[start : start + 1000].tolist(), table[start : start + 1000].to_pylist(), strict=True)
        shard.update(qe.UpdateOperation.upsert_points([qe.Point(row, *own) for row, own in enumerate(rows, start)]))
    shard.optimize()

    def conditions(column: str, operator: str, value: Any) -> list[Any]:
        if bound := {">=": "gte", "<=": "lte", "<": "lt"}.get(operator):
            return [qe.FieldCondition(column, range=qe.RangeFloat(**{bound: value}))]
        match = {"in": qe.MatchAny, "prefix": qe.MatchPrefix}.get(operator, qe.MatchValue)
        return [qe.FieldCondition(column, match=match(one)) for one in (value if operator == "has all" else [value])]

    def search(query: np.ndarray, terms: list[Term], effort: int) -> Sequence[int]:
        must = [each for term in terms for each in conditions(*term)]
        if terms[0][1] == ">=":
            must = [qe.FieldCondition("price", range=qe.RangeFloat(gte=terms[0][2], lte=terms[1][2]))]
        only = qe.Filter(must_not=must) if terms[0][1] == "<>" else qe.Filter(must=must)
        params = qe.SearchParams(hnsw_ef=effort)
        found = shard.search(qe.SearchRequest(qe.Query.Nearest(query.tolist()), K, filter=only, params=params))
        return [point.id for point in found]

    return search, (10, 16, 24, 32, 48, 64, 128, 256, 512)


def zvec(data: Data, folder: Path) -> tuple[Search, Sequence[int]]:
    import zvec as zv

    types, inverted = zv.DataType, zv.InvertIndexParam(enable_range_optimization=True)
    schema = {"tenant": types.STRING, "tags": types.ARRAY_STRING, "path": types.STRING, "price": types.DOUBLE}
    schema |= {"stocked": types.BOOL, "topic": types.INT64}
    fields = [zv.FieldSchema(name, kind, index_param=inverted) for name, kind in schema.items()]
    graph = zv.HnswIndexParam(getattr(zv.MetricType, data.metric.upper()), m=16, ef_construction=100)
    vectors = zv.VectorSchema("vector", types.VECTOR_FP32, data.base.shape[1], index_param=graph)
    rows = zv.create_and_open(str(folder), zv.CollectionSchema("rows", fields, vectors))
    for start in range(0, len(data.base), 1000):
        some = enumerate(data.table[start : start + 1000].to_pylist(), start)
        rows.insert([zv.Doc(str(row), vectors={"vector": data.base[row]}, fields=own) for row, own in some])
    rows.optimize()

    def search(query: np.ndarray, terms: list[Term], effort: int) -> Sequence[int]:
        where = in_sql(terms, literal, "{} CONTAIN_ALL ({})").replace("<>", "!=")
        asked = zv.Query("vector", vector=query, param=zv.HnswQueryParam(ef=effort))
        return [int(row.id) for row in rows.query(asked, topk=K, filter=where, output_fields=[])]

    return search, (10, 16, 24, 32, 48, 64, 128, 256, 512)


def lance(data: Data, folder: Path) -> tuple[Search, Sequence[int]]:
    import lancedb

    vectors = pa.FixedSizeListArray.from_arrays(data.base.ravel(), data.base.shape[1])
    whole = data.table.append_column("row", pa.array(np.arange(len(data.base)))).append_column("vector", vectors)
    table, metric = lancedb.connect(folder).create_table("rows", whole), data.metric.replace("ip", "dot")
    table.create_index(metric=metric, index_type="IVF_SQ", num_partitions=int(np.sqrt(len(data.base))))
    for name, kind in {"tenant": "BITMAP", "tags": "LABEL_LIST", "stocked": "BITMAP", "topic": "BITMAP"}.items():
        table.create_scalar_index(name, index_type=kind)
    for name in ("path", "price"):
        table.create_scalar_index(name, index_type="BTREE")

    def search(query: np.ndarray, terms: list[Term], effort: int) -> Sequence[int]:
        where = in_sql(terms, literal, "array_has_all({}, [{}])")
        asked = table.search(query).metric(metric).where(where, prefilter=True).nprobes(effort).refine_factor(2)
        found: list[int] = asked.select(["row", "_distance"]).limit(K).to_arrow()["row"].to_pylist()
        return found

    return search, (16, 32, 64, 128, 256, 1024)


def recall(found: Sequence[Any], requests: list[tuple[list[Term], np.ndarray]]) -> float:
    pairs = zip(found, requests, strict=False)
    return float(np.mean([np.isin(ids, true).sum() / min(K, len(true)) for ids, (_, true) in pairs if len(true)]))


def clocks() -> np.ndarray:
    """The lesser of the two times counts, so that neither other programs nor a peer's own threads make it seem slow."""
    return np.array([time.perf_counter(), time.process_time()])


def time_peer(data: Data, search: Search, efforts: Sequence[int]) -> dict[str, tuple[float, float]]:
    """Each shape's seconds and recall."""

    def run(requests: list[tuple[list[Term], np.ndarray]], effort: int) -> tuple[float, float]:
        start = clocks()
        found = [search(query, terms, effort) for query, (terms, _) in zip(data.queries, requests, strict=False)]
        return min(clocks() - start) / len(found), recall(found, requests)

    def tuned(requests: list[tuple[list[Term], np.ndarray]]) -> tuple[float, float]:
        return run(requests, next((effort for effort in efforts if run(requests, effort)[1] >= RECALL), efforts[-1]))

    return {shape: tuned(requests[:PEER_REQUESTS]) for shape, requests in data.shapes.items()}


def time_lshdb(data: Data, index: lshdb.Index, between: Callable[[], object]) -> dict[str, tuple[float, float]]:
    def run(requests: Sequence[dict[str, Any]]) -> tuple[float, list[Any]]:
        spent, found = 0.0, []
        for query, request in zip(data.queries, requests, strict=False):
            between()
            start = time.thread_time()
            found.append(index.search(query, K, **request).ids)
            spent += time.thread_time() - start
        return spent / len(found), found

    index.search(data.queries, K)
    results = {"no filter": (run([{}] * REQUESTS)[0], np.nan)}
    for shape, requests in data.shapes.items():
        spent, found = run([with_parameters(terms) for terms, _ in requests])
        results[shape] = spent, recall(found, requests)
    return results


def time_matched(
    data: Data, index: lshdb.Index, peers: list[dict[str, tuple[float, float]]]
) -> dict[str, tuple[float, float]]:
    """On the peers' requests, asked for the least recall that delivers that of each shape's fastest peer."""

    def run(requests: list[tuple[list[Term], np.ndarray]], asked: float) -> tuple[float, float]:
        conditions = [with_parameters(terms) for terms, _ in requests]
        # It meets them once before, as the peers do. It keeps no rows for a condition that its indexes answer.
        for query, condition in zip(data.queries, conditions, strict=False):
            index.search(query, K, recall=asked, **condition)
        start = clocks()
        found = [
            index.search(query, K, recall=asked, **it).ids for query, it in zip(data.queries, conditions, strict=False)
        ]
        return min(clocks() - start) / len(found), recall(found, requests)

    def matched(shape: str) -> tuple[float, float]:
        runs = (run(data.shapes[shape][:PEER_REQUESTS], asked) for asked in (0.95, 0.98, 0.99, 0.997, 0.999, 1.0))
        return next((it for it in runs if it[1] >= min(peer[shape] for peer in peers)[1]), (np.inf, 0.0))

    return {shape: matched(shape) for shape in data.shapes}


def time_store(data: Data, index: lshdb.Index, folder: Path) -> dict[str, tuple[float, float]]:
    index.unpack(folder)
    # The new rows are far from all others, so the true results stay as they are.
    row, payload = -100 * data.base.mean(0, keepdims=True), data.table[:1]
    with lshdb.Store.open(folder) as store:
        return time_lshdb(data, store, lambda: store.append(row, payloads=payload))


def build(data: Data, path: Path, payloads: pa.Table | None) -> float:
    start = time.process_time()
    lshdb.build(path, data.base, metric=data.metric, payloads=payloads, force=True)  # type: ignore[arg-type]
    return time.process_time() - start


def main() -> None:
    peers = {"qdrant": qdrant, "zvec": zvec, "lancedb": lance}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("systems", nargs="*", default=["lshdb", "store", *peers])
    parser.add_argument("--build", action="store_true")
    arguments = parser.parse_args()
    data, results = load(arguments.data), {}

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "index.lsh")
        bare = f"; without payloads, {build(data, path, None):.1f}" if arguments.build else ""
        print(f"A build takes {build(data, path, data.table):.1f} CPU-seconds{bare}.")
        for kind in ("payloads", "index"):
            segments = [it for it in lshdb.open(path).info()["segments"] if it["name"].startswith(f"{kind} of column")]
            print(f"Bytes a row in the {kind}: {sum(it['bytes'] for it in segments) / len(data.base):.1f}")
        for name in arguments.systems:
            if name in peers:
                results[name] = time_peer(data, *peers[name](data, Path(folder, name)))
            elif name == "store":
                results[name] = time_store(data, lshdb.open(path), Path(folder, name))
            else:
                results[name] = time_lshdb(data, lshdb.open(path), lambda: None)
        if timed := [results[name] for name in peers if name in results]:
            results["lshdb, at the best peer's recall"] = time_matched(data, lshdb.open(path), timed)

    def cell(spent: float, share: float) -> str:
        return f"{spent * 1e6:,.0f}" + ("" if np.isnan(share) else f" ({share:.3f})")

    print("\n| µs (recall) |", " | ".join(results), "|\n|" + "---|" * (len(results) + 1))
    for shape in ["no filter", *data.shapes]:
        print(f"| {shape} |", " | ".join(cell(*own[shape]) if shape in own else "" for own in results.values()), "|")
    means = (np.exp(np.mean([np.log(own[shape][0]) for shape in data.shapes])) for own in results.values())
    print("| Geometric mean |", " | ".join(cell(mean, np.nan) for mean in means), "|")


if __name__ == "__main__":
    main()
