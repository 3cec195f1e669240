"""What clients get from `lshdb serve`, and what they can cost it. Needs Linux.

    clients.py cpu INDEX QUERIES.npy    the service's CPU time for a query, against the library's
    clients.py writers                  single rows committed a second, by one writer and by sixteen
    clients.py stalls                   memory, and the waits of other clients, while some misbehave

`writers` fails below a ratio of 5, and `stalls` if another client is not answered or memory passes its bound.
"""

import argparse
import base64
import contextlib
import json
import multiprocessing
import resource
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from load import TOKEN, Service, load, receive, request, serving

import lshdb

DIM = 384
ROUNDS = 3
MOST_MEGABYTES = 400


def cpu(args: argparse.Namespace) -> bool:
    index, queries = lshdb.open(args.index, verify=True), np.load(args.queries)[:1000].astype(np.float32)
    spellings: dict[str, Callable[[Any], object]] = {
        "numbers of 17 digits": lambda query: query.tolist(),
        "base64": lambda query: base64.b64encode(query.tobytes()).decode(),
    }

    def library() -> float:
        started = time.process_time()
        for query in queries:
            index.search(query, exact=args.exact)
        return (time.process_time() - started) / len(queries)

    def served(requests: list[bytes], clients: int) -> tuple[float, float]:
        before = service.cpu_seconds()
        answered = load(service, clients, args.seconds, lambda _, number: requests[number % len(requests)])
        return (service.cpu_seconds() - before) / answered, answered / args.seconds

    with serving(args.command, args.index) as service:
        print("| Vectors as | Clients | Library, µs | Service, µs | Ratio | Requests/s |")
        for name in args.spellings or spellings:
            bodies = [json.dumps({"vector": spellings[name](query), "exact": args.exact}) for query in queries]
            requests, queries = [request("/search", body) for body in bodies], queries[: 20 if args.exact else None]
            for clients in (1, 16, 64):
                rounds = [(library(), library(), *served(requests, clients))[1:] for _ in range(ROUNDS)]
                own, cost, rate = map(statistics.median, zip(*rounds, strict=True))
                print(f"| {name} | {clients} | {own * 1e6:.0f} | {cost * 1e6:.0f} | {cost / own:.2f} | {rate:,.0f} |")
    return True


def python_writer(url: str, start: float, seconds: float) -> int:
    rows, count = np.random.default_rng().standard_normal((1000, 1, DIM), np.float32), 0
    with lshdb.connect(url, token=TOKEN) as store:
        time.sleep(max(0, start - time.monotonic()))
        while time.monotonic() < start + seconds:
            count += store.append(rows[count % len(rows)]).appended
    return count


def writers(args: argparse.Namespace) -> bool:
    rows = np.random.default_rng(1).standard_normal((20_000, DIM), np.float32)
    bodies = [json.dumps({"vectors": [base64.b64encode(row.tobytes()).decode()]}) for row in rows]

    def append(client: int, number: int) -> bytes:
        once = f"Idempotency-Key: {client}\r\nIdempotency-Sequence: {number}\r\n"
        return request("/append", bodies[number % len(bodies)], once)

    def by_sockets(service: Service, count: int) -> int:
        return load(service, count, args.seconds, append)

    def by_processes(service: Service, count: int) -> int:
        with multiprocessing.get_context("fork").Pool(count) as pool:
            return sum(pool.starmap(python_writer, [(service.url, time.monotonic() + 0.5, args.seconds)] * count, 1))

    def measure(write: Callable[[Service, int], int], count: int) -> tuple[float, float]:
        """Each run has a new store, whose sealing and merging go on meanwhile."""
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            lshdb.Store.create(path := Path(folder) / "live", dim=DIM, metric="cosine").close()
            with serving(args.command, path, "--write") as service, service.connect() as connection:
                written = write(service, count)
                connection.sendall(request("/metrics"))
                commits = int(receive(connection).split(b"\nlshdb_commits_total ")[1].split()[0])
            assert len(lshdb.open(path)) >= written
        return written / args.seconds, written / commits

    print("| Writers are | One, rows/s | Sixteen, rows/s | Ratio | Rows a commit |")
    ratios = []
    for name, write in [("connections of a light client", by_sockets), ("processes with lshdb.connect", by_processes)]:
        rounds = [(measure(write, 1)[0], *measure(write, 16)) for _ in range(ROUNDS)]
        one, sixteen, shared = map(statistics.median, zip(*rounds, strict=True))
        ratios.append(sixteen / one)
        print(f"| {name} | {one:,.0f} | {sixteen:,.0f} | {sixteen / one:.1f} | {shared:.1f} |", flush=True)
    return bool(ratios[0] >= 5)


def stalls(args: argparse.Namespace) -> bool:
    rng = np.random.default_rng(1)
    vectors, words = (
        rng.standard_normal((50_000, 96), np.float32),
        [f"{word:x}" for word in rng.integers(0, 1 << 24, 50_000)],
    )
    texts = [" ".join(words[word] for word in row) for row in rng.integers(0, len(words), (10_000, 500))]
    near = request("/search", json.dumps({"id": 1, "k": 1, "include_self": True, "threshold": 0.9}))
    large = request("/get", json.dumps({"ids": list(range(25_600))}))
    long = request("/search", json.dumps({"texts": texts[:256], "exact": True, "explain": True}))
    wide = request("/search", json.dumps({"ids": list(range(25)), "radius": 2}))
    half = request("/search", " " * 4_000_000)[:-1]
    cases = [
        ("40 clients read nothing of a 28 MB answer", "vectors", 40, large, False),
        ("400 do so", "vectors", 400, large, False),
        ("40 clients read nothing of a scan", "vectors", 40, request("/scan", "{}"), False),
        ("300 clients send all but a byte of 4 MB", "vectors", 300, half, False),
        ("1,100 connections are idle, with 1,024 files allowed", "vectors", 1100, b"", False),
        ("Two clients leave long searches of texts", "texts", 2, long, True),
        ("Eight clients wait for long searches of texts", "texts", 8, long, False),
        ("40 clients ask for a radius that holds every row", "vectors", 40, wide, False),
    ]

    @contextlib.contextmanager
    def misbehaving(service: Service, count: int, sent: bytes) -> Iterator[Callable[[], None]]:
        """Gives a call that sends as much more as the service will take."""
        with contextlib.ExitStack() as stack:
            unsent = {stack.enter_context(service.connect()): memoryview(sent) for _ in range(count)}

            def push() -> None:
                for connection, rest in unsent.items():
                    with contextlib.suppress(OSError):
                        unsent[connection] = rest[connection.send(rest, socket.MSG_DONTWAIT) :] if rest else rest

            for _ in range(10):
                push()
                time.sleep(0.02)
            yield push

    def wait(service: Service, sent: bytes) -> float:
        """Until an answer, on a new connection. After a 503 it asks again."""
        started = time.monotonic()
        while time.monotonic() < started + 10:
            with contextlib.suppress(AssertionError, OSError), service.connect() as connection:
                connection.settimeout(10)
                connection.sendall(sent)
                receive(connection)
                return time.monotonic() - started
            time.sleep(0.05)
        return float("inf")

    def few_files() -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print("| While | Heap, MB | Longest `/health`, ms | Median search, ms | Longest, ms | Cores busy |")
    passed = True
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        lshdb.build(Path(folder) / "vectors", vectors, metric="cosine")
        lshdb.build(Path(folder) / "texts", texts)
        for name, index, count, sent, leaves in cases:
            with contextlib.ExitStack() as stack:
                service = stack.enter_context(serving(args.command, Path(folder) / index, before=few_files))
                others = stack.enter_context(contextlib.ExitStack())
                push = others.enter_context(misbehaving(service, count, sent))
                if leaves:
                    others.close()
                samples, began, cpu_before = [], time.monotonic(), service.cpu_seconds()
                while time.monotonic() < began + args.seconds:
                    samples.append((wait(service, request("/health")), wait(service, near), service.heap_megabytes()))
                    push()
                    time.sleep(0.05)
                busy = (service.cpu_seconds() - cpu_before) / (time.monotonic() - began)
            health, search, heap = np.array(samples).T * [[1e3], [1e3], [1]]
            figures = (
                f"{heap.max():,.0f} | {health.max():,.0f} | {np.median(search):,.1f} | {search.max():,.0f} | {busy:.1f}"
            )
            print(f"| {name} | {figures} |", flush=True)
            passed &= bool(heap.max() < MOST_MEGABYTES and np.isfinite([health, search]).all())
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--command", default="target/release/lshdb")
    parser.add_argument("--seconds", type=float, default=3, help="for each measurement")
    parser.add_argument("--folder", default=".", help="where stores are made: on a real disk")
    jobs = parser.add_subparsers(required=True)
    for job in (cpu, writers, stalls):
        jobs.add_parser(job.__name__).set_defaults(job=job)
    jobs.choices["cpu"].add_argument("index", type=Path)
    jobs.choices["cpu"].add_argument("queries", type=Path)
    jobs.choices["cpu"].add_argument("--exact", action="store_true")
    jobs.choices["cpu"].add_argument("--spellings", nargs="*")
    args = parser.parse_args()
    sys.exit(None if args.job(args) else "failed")


if __name__ == "__main__":
    main()
