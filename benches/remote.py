#!/usr/bin/env python3
"""Searching straight from object storage, beside LanceDB, and publishing a store.

    remote.py SCRATCH_DIR --data ~/data/minilm [--peer]      first answers, and speed with a warm cache
    remote.py SCRATCH_DIR --index made-up.lsh                the same for rows of scale.py, from a web server
    remote.py SCRATCH_DIR --publish 1000000                  the bytes that new rows cost in a store of so many

The server is SeaweedFS (`weed`, on the PATH), behind a proxy that adds 50 ms to each request and counts them. A first
answer starts with an empty cache and no connection: it opens the index and searches for 10 rows at recall 0.95. LanceDB
gets each of several indexes and settings, and is timed with the one that answers first among those that reach that.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path
from timeit import repeat
from typing import Any

import delay
import numpy as np
from numpy.typing import NDArray
from scale import DIM, made_up

import lshdb

sys.path.append(str(Path(__file__).parents[1] / "python/tests"))
from object_stores import KEY, SECRET, seaweed

K, RECALL, DELAY = 10, 0.95, 0.05
Vectors = NDArray[np.float32]
Search = Callable[[Vectors], Any]


def recall(found: list[Any], truth: NDArray[Any]) -> float:
    return float(np.mean([len(set(ids) & set(best[:K])) for ids, best in zip(found, truth, strict=False)])) / K


def first_answers(proxy: delay.Proxy, name: str, start: Callable[[], Search], queries: Vectors) -> float:
    """Prints what the first and the second answer cost, over pairs of the queries. Gives the first's median seconds."""
    proxy.delay, costs = DELAY, []
    for pair in queries.reshape(-1, 2, queries.shape[1]):
        shutil.rmtree(os.environ["LSHDB_CACHE"], ignore_errors=True)
        search = None
        for query in pair:
            proxy.traffic()
            began = time.perf_counter()
            (search := search or start())(query)
            spent, traffic = time.perf_counter() - began, proxy.traffic()
            costs.append([spent * 1e3, traffic.round_trips, traffic.requests, traffic.received / 1e6])
    proxy.delay = 0
    proxy.traffic()
    for which, own in [("first", np.array(costs[::2])), ("next", np.array(costs[1::2]))]:
        ms, trips, requests, megabytes = (
            f"{np.median(it):.3g} / {np.quantile(it, 0.95):.3g} / {max(it):.3g}" for it in own.T
        )
        print(f"{name}, {which} (median / 95% / most): {ms} ms; {trips} trips; {requests} requests; {megabytes} MB")
        print("  answers by their trips:", dict(sorted(Counter(own[:, 1].astype(int).tolist()).items())), end="")
        print(f"; over 5 MB: {np.sum(own[:, 3] > 5)}, and over 20: {np.sum(own[:, 3] > 20)}")
    return float(np.median(costs[::2], axis=0)[0])


def lancedb_first_answer(
    proxy: delay.Proxy, rows: Vectors, metric: str, queries: Vectors, truth: NDArray[Any]
) -> float:
    import lancedb
    import pyarrow as pa

    data = pa.table(
        {"id": np.arange(len(rows)), "vector": pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])}
    )
    metric, times = {"ip": "dot"}.get(metric, metric), []

    def start(kind: str, probes: int, refine: int) -> Search:
        table = lancedb.connect("s3://bucket/lance").open_table(kind)

        def search(query: Vectors) -> Any:
            asked = table.search(query).distance_type(metric).limit(K).nprobes(probes).select(["id", "_distance"])
            return (asked.refine_factor(refine) if refine else asked).to_arrow()["id"].to_pylist()

        return search

    for kind in ("IVF_PQ", "IVF_RQ", "IVF_SQ"):
        # The newer form of this call, with `config`, makes indexes that answer later.
        lancedb.connect("s3://bucket/lance").create_table(kind, data).create_index(metric=metric, index_type=kind)
        for probes, refine in product((5, 10, 20, 40), (0, 2, 5, 10)):
            search = start(kind, probes, refine)
            if (reached := recall([search(query) for query in queries[:100]], truth)) >= RECALL:
                name = f"LanceDB {kind}, {probes} probes, refine {refine}, recall {reached:.3f}"
                times.append(first_answers(proxy, name, partial(start, kind, probes, refine), queries[:14]))
                break
    return min(times)


def seconds(index: lshdb.Index, calls: Iterable[Vectors]) -> float:
    return min(repeat(lambda: [index.search(asked) for asked in calls], number=1, repeat=3))


def searching(
    proxy: delay.Proxy, url: str, local: lshdb.Index, queries: Vectors, truth: NDArray[Any], pairs: int
) -> float:
    first = first_answers(proxy, "lshdb", lambda: lshdb.open(url, lazy=True).search, queries[: 2 * pairs])

    for count in (20, 100):
        shutil.rmtree(os.environ["LSHDB_CACHE"])
        with lshdb.open(url, lazy=True) as lazy:
            some, proxy.delay = queries[:count], DELAY
            proxy.traffic()
            reached = recall([lazy.search(query).ids for query in some], truth)
            # Steady use has the rest of the file fetched, and the cache is warm once that has ended.
            while proxy.traffic().requests:
                time.sleep(1)
            print(f"{count:,} queries: recall {reached:.3f}. Again,", end="")
            for name, calls in [("one by one", list(some)), ("as a batch", [some])]:
                rounds = [[seconds(index, calls) for index in (local, lazy)] for _ in range(9)]
                print(f" {name} {np.median([own / cached for own, cached in rounds]):.2f}", end="")
            print(" of a local file's speed")
    proxy.delay = 0
    proxy.traffic()
    return first


def publishing(proxy: delay.Proxy, path: Path, rows: int) -> None:
    lshdb.build(path.with_suffix(".lsh"), made_up(rows, 1), metric="l2")
    lshdb.open(path.with_suffix(".lsh")).unpack(path)
    with lshdb.Store.open(path) as store:
        store.publish(url := "s3://bucket/live/")
        replica, ratios, speeds, queries = lshdb.open(url), [], [], made_up(200, 0)
        at_first = lshdb.open(path.with_suffix(".lsh"))
        for batch in range(100):
            store.append(made_up(1000, 2 + batch))
            proxy.traffic()
            store.publish(url)
            ratios.append(proxy.traffic().sent / (1000 * DIM * 4))
            if not replica.refresh() or len(replica) != len(store):
                raise SystemExit("the replica has not followed")
            store.settle()
            speeds.append(seconds(at_first, queries) / seconds(replica, queries))
    print("sent for each 1,000 rows, in their size:", *(f"{ratio:.1f}" for ratio in ratios))
    print(f"median {np.median(ratios):.1f}, mean {np.mean(ratios):.1f}, most {max(ratios):.1f}")
    print(f"a replica's speed, in that of the first million: median {np.median(speeds):.2f}, least {min(speeds):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scratch", type=Path)
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--data", type=Path)
    job.add_argument("--index", type=Path)
    job.add_argument("--publish", type=int)
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--pairs", type=int, default=100)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=args.scratch) as name,
        delay.serving(args.index) if args.index else seaweed(Path(name)) as port,
        delay.in_front_of(port) as proxy,
    ):
        folder = Path(name)
        settings = {
            "ACCESS_KEY_ID": KEY,
            "SECRET_ACCESS_KEY": SECRET,
            "ENDPOINT_URL": proxy.origin,
            "REGION": "us-east-1",
        }
        os.environ.update({f"AWS_{key}": value for key, value in settings.items()})
        os.environ.update(AWS_ALLOW_HTTP="true", LSHDB_CACHE=str(folder / "cache"))
        if args.publish:
            publishing(proxy, folder / "store", args.publish)
        elif args.index:
            local, queries = lshdb.open(args.index), made_up(1000, 1)
            searching(
                proxy,
                f"{proxy.origin}/index.lsh",
                local,
                queries,
                local.search(queries[:100], exact=True).ids,
                args.pairs,
            )
        else:
            rows, queries, truth = (np.load(args.data / f"{part}.npy") for part in ("base", "queries", "truth"))
            metric: Any = (args.data / "metric").read_text().strip()
            lshdb.build(folder / "index.lsh", rows, metric=metric)
            (local := lshdb.open(folder / "index.lsh")).pack(url := "s3://bucket/index.lsh")
            own = searching(proxy, url, local, queries, truth, args.pairs)
            if args.peer:
                print(
                    f"lshdb answers {lancedb_first_answer(proxy, rows, metric, queries, truth) / own:.1f} times as soon"
                )


if __name__ == "__main__":
    main()
