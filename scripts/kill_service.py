"""Kills `lshdb serve --write` again and again while clients write, and then checks every row. Needs Linux.

    kill_service.py [--command target/release/lshdb] [--kills 100] [--writers 8] [--seed 1]

Rows have no ids, so a write that is applied twice leaves two. It fails unless the store has each acknowledged row
exactly once, at the id that the reply gave, and no other. Each write also updates a row of the writer's own, which
must end with the last value.
"""

import argparse
import os
import random
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import lshdb

DIM = 64
TOKEN = "made-up-for-this-check"
# Rows in a write. The largest become parts at once, so that kills also meet the writing of parts and merges.
SIZES, WEIGHTS = (1, 20, 5000), (900, 99, 1)


def write(store: lshdb.Client, writer: int, seed: int, is_over: threading.Event) -> list[tuple[int, int]]:
    """Returns the first id and the number of rows of each write, all of which were acknowledged."""
    acknowledged: list[tuple[int, int]] = []
    sizes, values = random.Random(seed + writer), np.random.default_rng(seed + writer)
    while not is_over.is_set():
        rows, number = values.random((sizes.choices(SIZES, WEIGHTS)[0], DIM), np.float32), len(acknowledged)
        rows[:, :2] = writer, number
        with store.transaction() as changes:
            changes.update(writer, {"last": number})
            changes.append(rows)
        assert changes.committed and changes.committed.first_id is not None
        acknowledged.append((changes.committed.first_id, len(rows)))
    return acknowledged


def check(path: Path, acknowledged: list[list[tuple[int, int]]]) -> int:
    index = lshdb.open(path, verify=True)
    for writer, writes in enumerate(acknowledged):
        assert index.payloads(writer) == {"last": len(writes) - 1}, f"the last update of writer {writer} is lost"
        for number, (first, count) in enumerate(writes):
            marks = index.get(np.arange(first, first + count))[:, :2]
            assert (marks == (writer, number)).all(), f"write {number} of writer {writer} is not where its reply said"
    rows = sum(count for writes in acknowledged for _, count in writes)
    assert len(index) == rows + len(acknowledged), "a write was applied twice"
    return rows


def run(command: str, path: Path, kills: int, writers: int, seed: int) -> str:
    with lshdb.Store.create(path, dim=DIM, metric="l2") as empty:
        empty.append(np.zeros((writers, DIM)), payloads={"last": [-1] * writers})
    # The port stays bound throughout, so that no other program can get it between two services.
    with socket.socket() as reserved, ThreadPoolExecutor(writers) as pool:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"

        def start() -> "subprocess.Popen[str]":
            arguments, environment = (
                [command, "serve", str(path), "--write", "--listen", address],
                {"LSHDB_TOKEN": TOKEN},
            )
            service = subprocess.Popen(arguments, env=os.environ | environment, stderr=subprocess.PIPE, text=True)
            assert service.stderr
            assert (line := service.stderr.readline()).startswith("listening"), line
            return service

        def stop(service: "subprocess.Popen[str]") -> None:
            service.kill()
            assert "error" not in (log := service.communicate()[1]), log

        service, chance, is_over, url = start(), random.Random(seed), threading.Event(), f"http://{address}"
        try:
            store = lshdb.connect(url, token=TOKEN, retry=60)
            results = [pool.submit(write, store, writer, seed, is_over) for writer in range(writers)]
            for kill in range(kills):
                # One kill in five comes during the recovery from the last. The others wait until rows flow again.
                rows = len(store) if kill % 5 < 4 else -1
                while rows >= 0 and len(store) < rows + 20 and not any(result.done() for result in results):
                    time.sleep(0.005)
                time.sleep(chance.uniform(0, 0.2 if rows >= 0 else 0.01))
                stop(service)
                service = start()
            is_over.set()
            acknowledged = [result.result() for result in results]
        finally:
            is_over.set()
            stop(service)
    rows = check(path, acknowledged)
    writes = sum(map(len, acknowledged))
    return f"{kills} kills: {writes:,} writes of {rows:,} rows were acknowledged; none is lost or doubled"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--command", default="target/release/lshdb")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--writers", type=int, default=8)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(run(args.command, Path(folder) / "live", args.kills, args.writers, args.seed))


if __name__ == "__main__":
    main()
