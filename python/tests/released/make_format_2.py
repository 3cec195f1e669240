"""The rows of the indexes in `format-2/`. They were written once, by `python -m released.make_format_2`."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from object_stores import Proxy, WebServer

import lshdb

HERE = Path(__file__).parent / "format-2"

# Unlike the newer generators, this one promises the same numbers for ever.
random = np.random.RandomState(2)
BITS = random.randint(0, 256, (300, 12)).astype(np.uint8)
VECTORS = random.normal(0, 1, (300, 40)).astype(np.float32)
PAYLOADS = {
    "year": random.randint(1990, 2025, 300).tolist(),
    "tags": [["a", "b", "c"][: row % 4] for row in range(300)],
}
TEXTS = ["".join(random.choice(list("ACGT"), 3000)) for _ in range(3)] + [f"note number {row}" for row in range(40)]

if __name__ == "__main__":
    HERE.mkdir()
    lshdb.build(HERE / "bits.lsh", BITS, metric="hamming")
    lshdb.build(HERE / "q4.lsh", VECTORS, metric="cosine", store_as="q4", payloads=PAYLOADS)
    np.save(HERE / "q4.npy", lshdb.open(HERE / "q4.lsh").get(range(300)))
    lshdb.build(HERE / "texts.lsh", TEXTS)
    with TemporaryDirectory() as scratch, Proxy(server := WebServer()) as proxy:
        lshdb.build(live := Path(scratch) / "live", VECTORS[:200], metric="l2", store=True)
        with lshdb.Store.open(live) as store:
            store.append(VECTORS[200:290])
            store.append(VECTORS[290:])
            store.delete([0, 295])
            store.publish(f"{proxy.origin}/")
            shutil.copytree(live, HERE / "journaled", ignore=shutil.ignore_patterns(".*"))
        proxy.shutdown()
    (HERE / "published").mkdir()
    for name, (content, _) in server.files.items():
        (HERE / "published" / name[1:]).write_bytes(content)
