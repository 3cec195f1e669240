#!/usr/bin/env python3
"""Dedup of a real corpus by the command: beside datatrove, under boilerplate, past memory, and into a store.

    corpus.py TEXTS.jsonl JOB... [--rows 8000] [--gigabytes 5] [--every 1]

datatrove    Every `--every`th text, in four gzipped shards, from the files to the files that are kept. The peer runs
             the four stages of its MinHash example with their defaults, on as many workers as there are cores.
boilerplate  `--rows` pages and ten times as many, alike at about 0.7 by their headers, at a threshold of 0.8. Their
             words are drawn from the texts. Then as many more: against an index, as queries, and into a store.
points       The same for vectors and bit strings about one point: near-copies, and rows just beyond the threshold.
large        The texts in as many permuted alphabets as make `--gigabytes`, which keeps their share of duplicates.
into         A batch into an empty store, and into one that has a hundred such batches.
contains     Questions cut from the texts and then edited, against an exact count.

Times are wall times, the best of three where a run is short. Linux only, for the memory and the temporary files.
"""

import argparse
import gzip
import json
import os
import random
import shutil
import string
import subprocess
import tempfile
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

WORDS = ("--threshold", "0.8", "--shingle", "word:5")


def write(path: Path, texts: Iterable[str]) -> Path:
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(lines, 1) if path.suffix == ".gz" else lines)
    return path


def command(*arguments: str | Path) -> list[str]:
    return [os.environ.get("LSHDB_COMMAND", "lshdb"), *map(str, arguments)]


def run(*arguments: str | Path, times: int = 1) -> tuple[float, list[bytes]]:
    """The seconds that the command takes, and the lines that it prints."""
    spent, lines = [], []
    for _ in range(times):
        start = time.perf_counter()
        lines = subprocess.run(command(*arguments), capture_output=True, check=True).stdout.splitlines()
        spent.append(time.perf_counter() - start)
    return min(spent), lines


def rewritten(text: str, seed: int) -> str:
    """In another alphabet, so that it is like the texts of the same seed alone."""
    letters = "".join(random.Random(seed).sample(string.ascii_lowercase, 26))
    table = bytes.maketrans(string.ascii_letters.encode(), (letters + letters.upper()).encode())
    return text.encode().translate(table).decode()


def datatrove(texts: list[str], folder: Path, args: argparse.Namespace) -> None:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    # Rows are chosen by their starts, so that a text and its near-duplicates mostly stay together.
    texts = [text for text in texts if sum(text[:100].encode()) % args.every == 0]
    for shard in range(4):
        write(folder / f"in/{shard}.jsonl.gz", texts[shard::4])
    own, dropped = run("dedup", folder / "in", *WORDS, "--keep", folder / "kept", "--force", times=3)

    config = minhash.MinhashConfig()
    given, signatures, buckets, ids, kept = (str(folder / name) for name in ("in", "signed", "buckets", "ids", "left"))
    stages = [
        ([JsonlReader(given), minhash.MinhashDedupSignature(signatures, config)], 4),
        ([minhash.MinhashDedupBuckets(signatures, buckets, config=config)], config.num_buckets),
        ([minhash.MinhashDedupCluster(buckets, ids, config=config)], 1),
        ([JsonlReader(given), minhash.MinhashDedupFilter(ids), JsonlWriter(kept)], 4),
    ]
    start, cores = time.perf_counter(), len(os.sched_getaffinity(0))
    for number, (pipeline, tasks) in enumerate(stages):
        logs = str(folder / f"logs{number}")
        LocalPipelineExecutor(pipeline, tasks, min(cores, tasks), logs, start_method="fork").run()
    peer = time.perf_counter() - start
    left = sum(gzip.decompress(path.read_bytes()).count(b"\n") for path in Path(kept).iterdir())
    print(f"{len(texts):,} texts, {sum(map(len, texts)) / 1e6:.0f} MB, {cores} cores")
    print(f"lshdb {own:.2f} s, drops {len(dropped):,}; datatrove {peer:.1f} s, drops {len(texts) - left:,}")
    print(f"{peer / own:.0f} times as fast")


def growth(name: str, files: list[tuple[Path, Path]], built: tuple[str, ...], near: tuple[str, ...]) -> None:
    """Each of `files` is some rows, and as many others. `built` are an index's options, and `near` the threshold."""
    spent, index, store = defaultdict(list), files[0][0].with_name("index.lsh"), files[0][0].with_name("store")
    options = built if near[1] in built else built + near
    for first, second in files:
        spent["dedup"].append(run("dedup", first, *options, times=3)[0])
        run("build", first, "-o", index, "--force", *built)
        spent["--against"].append(run("dedup", second, *options, "--against", index, times=2)[0])
        spent["search"].append(run("search", index, second, *near, "-k", "10", times=2)[0])
        run("dedup", first, *options, "--into", store)
        spent["--into"].append(run("dedup", second, *options, "--into", store)[0])
        shutil.rmtree(store)
    ratios = (f"{job} {few:.2f} s and {many:.2f} s, {many / few:.1f} times" for job, (few, many) in spent.items())
    print(f"{name}: {'; '.join(ratios)}", flush=True)


def boilerplate(texts: list[str], folder: Path, args: argparse.Namespace) -> None:
    rng = random.Random(1)
    words = [word for text in texts[:: max(1, len(texts) // 2000)] for word in text.split() if word.isalpha()]

    def prose(characters: int) -> str:
        return " ".join(rng.choices(words, k=characters // 3))[:characters]

    cases = [("one header", 1 << 60, (180, 180)), ("a header for each 200 pages", 200, (180, 180))]
    for name, pages_per_header, lengths in [*cases, ("one header, and bodies of 60 to 300", 1 << 60, (60, 300))]:
        files = []
        for rows in (args.rows, 10 * args.rows):
            headers = [prose(820) for _ in range(max(1, rows // pages_per_header))]
            pages = [f"{rng.choice(headers)} {prose(rng.randint(*lengths))}" for _ in range(2 * rows)]
            files.append(
                (write(folder / f"{rows}.jsonl", pages[:rows]), write(folder / f"{rows}b.jsonl", pages[rows:]))
            )
        for shingle in ("char:5+", "word:5"):
            growth(f"{name}, {shingle}", files, ("--threshold", "0.8", "--shingle", shingle), ("--threshold", "0.8"))


def points(_: list[str], folder: Path, args: argparse.Namespace) -> None:
    rng = np.random.default_rng(1)
    centre = rng.choice([-1.0, 1.0], 256)
    for name, cosine, flipped in [("near-copies", 0.99, 0.02), ("just beyond the threshold", 0.85, 0.12)]:
        files = defaultdict(list)
        for rows in (args.rows, 10 * args.rows):
            vectors = centre[:128] * cosine**0.5 + rng.normal(size=(2 * rows, 128)) * (1 - cosine) ** 0.5
            bits = np.packbits((centre > 0) ^ (rng.random((2 * rows, 256)) < flipped), axis=1)
            for metric, both in [("cosine", vectors.astype(np.float32)), ("hamming", bits)]:
                files[metric].append((folder / f"{metric}{rows}.npy", folder / f"{metric}{rows}b.npy"))
                for path, half in zip(files[metric][-1], np.split(both, 2), strict=True):
                    np.save(path, half)
        for metric, near in [("cosine", ("--threshold", "0.92")), ("hamming", ("--radius", "24"))]:
            growth(f"{name}, {metric}", files[metric], ("--metric", metric), near)


def large(texts: list[str], folder: Path, args: argparse.Namespace) -> None:
    # Rewriting must spare JSON's own letters, so no escape has any, and the name is in capitals.
    plain = (" ".join(text.lower().replace("\\", "/").split()) for text in texts)
    lines = "".join(json.dumps({"TEXT": text}, ensure_ascii=False) + "\n" for text in plain).encode()
    lines, size = lines.replace(b"\\u", b" "), 0
    (folder / "in").mkdir()
    while size < args.gigabytes * 1e9:
        table = bytes.maketrans(string.ascii_lowercase.encode(), rewritten(string.ascii_lowercase, size).encode())
        size += (folder / f"in/{size:012}.jsonl").write_bytes(lines.translate(table))
    start, memory, on_disk = time.perf_counter(), 0, 0
    words = command("dedup", folder / "in", *WORDS, "--text-column", "TEXT")
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):
                files = [path.stat() for path in Path(f"/proc/{process.pid}/fd").iterdir()]
                on_disk = max(on_disk, sum(file.st_size for file in files if file.st_nlink == 0))
                memory = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10
            time.sleep(0.05)
    spent = time.perf_counter() - start
    print(f"{size / 1e9:.1f} GB in {spent:.1f} s: {memory / 1e6:.0f} MB of memory, {on_disk / 1e6:.0f} MB of files")


def into(texts: list[str], folder: Path, args: argparse.Namespace) -> None:
    batch = random.Random(1).sample(texts, args.rows // 8)
    for seed in range(100):
        write(folder / f"earlier/{seed}.jsonl", (rewritten(text, seed) for text in batch))
    run("dedup", folder / "earlier", *WORDS, "--into", folder / "full")
    spent = defaultdict(list)
    for seed in range(100, 103):
        # A tenth of the batch is in the full store already.
        write(folder / "new.jsonl", (rewritten(text, seed if row % 10 else 0) for row, text in enumerate(batch)))
        shutil.rmtree(folder / "empty", ignore_errors=True)
        for store in ("empty", "full"):
            spent[store].append(run("dedup", folder / "new.jsonl", *WORDS, "--into", folder / store)[0])
    print(f"{len(batch):,} texts:", "; ".join(f"{name} {[round(s, 3) for s in own]} s" for name, own in spent.items()))
    print(f"{sum(spent['full']) / sum(spent['empty']):.2f} times as long")


def contains(texts: list[str], folder: Path, _: argparse.Namespace) -> None:
    def shingles(text: str) -> set[tuple[str, ...]]:
        words = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).split()
        return set(zip(*(words[start:] for start in range(5)), strict=False))

    rng, questions, holders = random.Random(1), [], defaultdict(list)
    for words in (text.split() for text in rng.sample(texts, 2000)):
        if len(words) > 60:
            question = words[rng.randrange(len(words) - 60) :][: rng.randint(15, 60)]
            questions.append(" ".join("EDITED" if rng.random() < 0.1 else word for word in question))
    sets = [shingles(question) for question in questions]
    for number, own in enumerate(sets):
        for item in own:
            holders[item].append(number)
    truth = set()
    for row, text in enumerate(texts):
        counts = Counter(number for item in shingles(text) & holders.keys() for number in holders[item])
        truth |= {(number, row) for number, count in counts.items() if 2 * count >= len(sets[number])}
    run("build", write(folder / "test.jsonl", questions), "-o", folder / "test.lsh", "--shingle", "word:5")
    pages = write(folder / "pages.jsonl", texts)
    spent, lines = run("dedup", pages, "--against", folder / "test.lsh", "--contains", "0.5", "--pairs")
    found = {(pair["a"], pair["b"]) for pair in map(json.loads, lines)}
    print(
        f"{len(questions):,} questions, {len(truth):,} pairs: {len(truth - found)} missed, {len(found - truth)} false"
    )
    print(f"{spent:.2f} s")


JOBS = {job.__name__: job for job in (datatrove, boilerplate, points, large, into, contains)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts", type=Path)
    parser.add_argument("jobs", nargs="+", choices=JOBS, metavar="JOB")
    parser.add_argument("--rows", type=int, default=8000)
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--every", type=int, default=1)
    args = parser.parse_args()
    with args.texts.open(encoding="utf-8") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    for job in args.jobs:
        with tempfile.TemporaryDirectory() as folder:
            JOBS[job](texts, Path(folder), args)


if __name__ == "__main__":
    main()
