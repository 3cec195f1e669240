"""The rows of the indexes beside this file. Release 0.1.0 (commit 0ea802c) wrote them by running it, once."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

import lshdb

HERE = Path(__file__).parent

# Unlike the newer generators, this one promises the same numbers for ever.
random = np.random.RandomState(0)
# Each of 600 points in twelve versions.
VECTORS = (np.repeat(random.normal(0, 25, (600, 32)), 12, axis=0) + random.normal(0, 2, (7200, 32))).round()
YEARS = random.randint(1990, 2025, len(VECTORS)).tolist()

GENES = ["".join(random.choice(list("ACGT"), 6000)) for _ in range(2)]
NOTES = {f"note {number}": f"the text of note number {number}" for number in range(50)}
WRITTEN = datetime(2024, 5, 1, 12, tzinfo=UTC)

if __name__ == "__main__":
    lshdb.build(HERE / "versions.lsh", VECTORS, metric="l2", payloads={"year": YEARS}, meta={"model": "none"})
    lshdb.build(HERE / "versions-hyperplane.lsh", VECTORS, metric="cosine", family="hyperplane", tables=4)
    lshdb.build(HERE / "notes", list(NOTES.values()), ids=list(NOTES), store=True)
    with lshdb.Store.open(HERE / "notes") as store:
        store.delete("note 0")
        store.append(GENES, ids=["gene 0", "gene 1"], payloads={"written": [WRITTEN, None]})
