#!/usr/bin/env python3
"""The recall that each family delivers, against the recall asked for, on one data set from datasets.py.

    recall.py DATA_DIR/NAME [FAMILY ...] [--metric ip] [--route buckets]

The truth is the set's own, computed in float64; under another metric it is computed here in the same way. The radius
is the median distance to the 10th neighbour, and its recall is over all pairs within it. Exits with 1 if any recall
falls more than 0.01 short.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from datasets import exact_neighbours

import lshdb

ASKED = (0.90, 0.95, 0.99)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("families", nargs="*", default=["voronoi"])
    parser.add_argument("--metric")
    parser.add_argument("--route")
    args = parser.parse_args()
    base, queries = np.load(args.data / "base.npy"), np.load(args.data / "queries.npy")
    metric = args.metric or (args.data / "metric").read_text().strip()
    truth = exact_neighbours(base, queries, metric) if args.metric else np.load(args.data / "truth.npy")

    shortfall = 0.0
    for family in args.families:
        with tempfile.TemporaryDirectory() as folder:
            lshdb.build(Path(folder, "index.lsh"), base, metric=metric, family=family)
            index = lshdb.open(Path(folder, "index.lsh"))
            radius = float(np.median(index.search(queries, k=10, exact=True).distances[:, -1]))
            within = sum(len(found.ids) for found in index.range_search(queries, radius, exact=True))
            columns = []
            for k in (1, 10, 100, None):
                delivered = []
                for asked in ASKED:
                    if k is None:
                        near = index.range_search(queries, radius, recall=asked, route=args.route)
                        delivered.append(sum(len(found.ids) for found in near) / within)
                    else:
                        ids = index.search(queries, k=k, recall=asked, route=args.route).ids.astype(np.int64)
                        delivered.append(float((ids[:, :, None] == truth[:, None, :k]).any(axis=1).mean()))
                    shortfall = max(shortfall, asked - delivered[-1])
                columns.append(" / ".join(f"{recall:.3f}" for recall in delivered))
        print(f"| {args.data.name}, {metric} | `{family}` | " + " | ".join(columns) + " |", flush=True)
    sys.exit(shortfall > 0.01)


if __name__ == "__main__":
    main()
