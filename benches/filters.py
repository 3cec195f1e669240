#!/usr/bin/env python3
"""Recall and speed under filters, beside LanceDB's, on one cosine data set from datasets.py. Prints a Markdown table.

    filters.py DATA_DIR/NAME

Each filter keeps a share of the rows: drawn at random, or whole clusters (the rows nearest to each of 100 drawn rows).
Queries are not drawn from the kept clusters. lshdb is asked for recall 0.95, and answers single queries on one thread,
best of three passes. LanceDB has an IVF-SQ index and a scalar index on each column, filters first, may use every core,
and is given the fewest probes at which it reaches that recall on 100 queries.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from timeit import repeat
from typing import Any

import lancedb
import numpy as np
import pyarrow as pa

import lshdb

K, RECALL, CLUSTERS = 10, 0.95, 100
SHARES = (0.5, 0.05, 0.001)


def recall(found: Any, truth: np.ndarray) -> float:
    return float(np.mean([len(set(a) & set(b)) for a, b in zip(found, truth.tolist(), strict=False)])) / K


def with_lshdb(index: lshdb.Index, queries: np.ndarray, where: lshdb.Filter | None) -> list[Any]:
    return [index.search(query, K, recall=RECALL, where=where).ids for query in queries]


def with_lancedb(table: Any, queries: np.ndarray, where: str, probes: int) -> list[Any]:
    def one(query: np.ndarray) -> Any:
        search = table.search(query).metric("cosine").where(where, prefilter=True).nprobes(probes).refine_factor(2)
        return search.select(["row", "_distance"]).limit(K).to_arrow()["row"].to_pylist()

    return [one(query) for query in queries]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    base, queries, rng = np.load(data / "base.npy"), np.load(data / "queries.npy"), np.random.default_rng(1)
    cluster = (base @ base[rng.choice(len(base), CLUSTERS, replace=False)].T).argmax(axis=1)
    ranks = {"random": rng.permutation(len(base)), "clustered": cluster.argsort(kind="stable").argsort()}

    with tempfile.TemporaryDirectory(dir=data) as folder:
        vectors = pa.FixedSizeListArray.from_arrays(base.ravel(), base.shape[1])
        columns = {"row": np.arange(len(base)), "vector": vectors, **ranks}
        table = lancedb.connect(folder).create_table("rows", pa.table(columns))
        table.create_index(metric="cosine", index_type="IVF_SQ", num_partitions=int(np.sqrt(len(base))))
        for name in ranks:
            table.create_scalar_index(name)
        lshdb.build(Path(folder, "index.lsh"), base, metric="cosine", payloads=ranks)
        index = lshdb.open(Path(folder, "index.lsh"))

        print("| Rows kept | Recall | Queries a second | Of unfiltered | LanceDB recall | LanceDB queries a second |")
        print("|---|---|---|---|---|---|")
        for name, rank in ranks.items():
            for share in SHARES:
                kept, where = np.flatnonzero(rank < int(share * len(base))), f"{name} < {int(share * len(base))}"
                truth = kept[np.argpartition(-queries @ base[kept].T, K, axis=1)[:, :K]]
                runs = (partial(with_lshdb, index, queries, only) for only in (None, lshdb.Filter(where)))
                plain, spent = (min(repeat(run, number=1, repeat=3)) for run in runs)
                own = recall((ids.tolist() for ids in with_lshdb(index, queries, lshdb.Filter(where))), truth)
                for probes in (10, 20, 40, 80, 160, 400):
                    if (other := recall(with_lancedb(table, queries[:100], where, probes), truth)) >= RECALL:
                        break
                rate = 100 / min(repeat(partial(with_lancedb, table, queries[:100], where, probes), number=1, repeat=2))
                ours = f"{own:.3f} | {len(queries) / spent:,.0f} | {plain / spent:.2f}"
                print(f"| {share:.1%}, {name} | {ours} | {other:.3f} | {rate:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
