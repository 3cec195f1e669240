"""Load `lshdb serve` with wrk on loopback while its index is replaced ten times. Needs Linux and wrk.

    serve.py [--command target/release/lshdb] [--seconds 20] [--rows 50000]

It fails if any request does, if a replacement is missed, or if memory grows.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

DIM = 128
REPLACEMENTS = 10


def resident_megabytes(pid: int) -> float:
    """The mapped index counts, so one that is never let go shows."""
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def prepare(command: str, folder: Path, rows: int) -> None:
    """Writes two indexes of the same clustered rows, and a script for wrk that takes turns with 100 queries."""
    rng = np.random.default_rng(1)
    vectors = rng.normal(size=(500, DIM))[rng.integers(0, 500, rows + 100)] + rng.normal(0, 0.5, (rows + 100, DIM))
    np.save(folder / "rows.npy", vectors[100:].astype(np.float32))
    for seed in "01":
        build = [command, "build", "rows.npy", "-o", f"{seed}.lsh", "--metric", "cosine", "--seed", seed]
        subprocess.run(build, cwd=folder, check=True, capture_output=True)
    bodies = ", ".join(f"'{json.dumps({'vector': query.round(4).tolist()})}'" for query in vectors[:100])
    request = 'n = n % #bodies + 1; return wrk.format("POST", "/search", nil, bodies[n])'
    (folder / "load.lua").write_text(f"bodies = {{{bodies}}}; n = 0\nfunction request() {request} end\n")
    shutil.copy(folder / "0.lsh", folder / "served.lsh")


def measure(server: "subprocess.Popen[str]", folder: Path, seconds: int) -> bool:
    assert server.stderr
    url = server.stderr.readline().split()[-1]
    assert server.stderr.readline().startswith("ready")
    wrk = ["wrk", "-t1", "-c16", f"-d{seconds}s", "--latency", "-s", "load.lua", url]
    memory, moves = [], 0
    with subprocess.Popen(wrk, cwd=folder, stdout=subprocess.PIPE, text=True) as load:
        started = time.monotonic()
        for turn in range(1, REPLACEMENTS + 1):
            shutil.copy(folder / f"{turn % 2}.lsh", folder / "next.lsh")
            time.sleep(max(0, started + turn * seconds / (REPLACEMENTS + 2) - time.monotonic()))
            memory.append(resident_megabytes(server.pid))
            (folder / "next.lsh").replace(folder / "served.lsh")
            moves += server.stderr.readline().startswith("moved") and load.poll() is None
        report = load.communicate()[0]
    memory.append(resident_megabytes(server.pid))
    print(report, f"replaced under load: {moves}", "resident MB: " + " ".join(f"{m:.0f}" for m in memory), sep="\n")
    is_level = memory[-1] - max(memory[:3]) < (folder / "0.lsh").stat().st_size / 2e6
    return (
        load.returncode == 0 and not re.search("Non-2xx|Socket errors", report) and moves == REPLACEMENTS and is_level
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--command", type=os.path.abspath, default="target/release/lshdb")
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--rows", type=int, default=50_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        prepare(args.command, Path(directory), args.rows)
        serve = [args.command, "serve", "served.lsh", "--listen", "127.0.0.1:0", "--poll", "100"]
        without_token = {name: value for name, value in os.environ.items() if name != "LSHDB_TOKEN"}
        with subprocess.Popen(serve, cwd=directory, env=without_token, stderr=subprocess.PIPE, text=True) as server:
            try:
                passed = measure(server, Path(directory), args.seconds)
            finally:
                server.terminate()
    sys.exit(None if passed and server.returncode == 0 else "failed")


if __name__ == "__main__":
    main()
