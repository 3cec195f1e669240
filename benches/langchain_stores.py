#!/usr/bin/env python3
"""Adding documents and filtered queries through LangChain, beside Chroma. Prints Markdown tables.

    langchain_stores.py DATA_DIR/NAME [lshdb] [chroma] [--rows 100000] [--batch 5000]

Both stores are on the disk, under cosine, with their defaults, and get the same calls. The embeddings are ready, and
are handed over as lists of floats, as a model's are; making those lists is not timed. Texts and metadata are made up.
Chroma takes at most 5,461 documents in a call. lshdb's time for adding includes closing, which waits until its index is
merged and trained.

Each query is one `similarity_search` for ten documents, with a filter that has new values. Recall is against exact
search. Chroma delivers more than lshdb's default of 0.95, so lshdb is also asked for 0.999.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings

import lshdb.langchain

K, QUERIES, WARM_UP = 10, 40, 3

Request = tuple[dict[str, Any] | None, np.ndarray]
"""A filter, and whether it admits each row."""


class Ready(Embeddings):  # type: ignore[misc]
    """Gives the vectors that it was last handed."""

    vectors: list[list[float]]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self.vectors

    def embed_query(self, text: str) -> list[float]:
        return self.vectors[0]


def open_chroma(path: str, embedding: Ready) -> Any:
    from chromadb.config import Settings
    from langchain_chroma import Chroma

    return Chroma(
        embedding_function=embedding,
        persist_directory=path,
        client_settings=Settings(anonymized_telemetry=False, is_persistent=True, persist_directory=path),
        collection_configuration={"hnsw": {"space": "cosine"}},
    )


STORES: dict[str, Callable[[str, Ready], Any]] = {"lshdb": lshdb.langchain.VectorStore, "chroma": open_chroma}


class Clock:
    def __init__(self) -> None:
        self.seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - began


def made_up(rows: int) -> tuple[list[Document], dict[str, list[Request]]]:
    rng, weights = np.random.default_rng(1), 1 / np.arange(1, 201)
    tenant, source = rng.choice(200, rows, p=weights / weights.sum()), np.arange(rows) // 50
    year, lang = rng.integers(1990, 2026, rows), rng.choice(["en", "de", "fr"], rows, p=[0.7, 0.2, 0.1])
    words = np.array(["".join(rng.choice(list("etaoinshrdlu"), rng.integers(2, 10))) for _ in range(5000)])
    documents = [
        Document(
            " ".join(text),
            id=str(row),
            metadata={
                "tenant": f"t{tenant[row]}",
                "source": f"/docs/{source[row]}.md",
                "year": int(year[row]),
                "lang": str(lang[row]),
            },
        )
        for row, text in enumerate(words[rng.integers(5000, size=(rows, 50))].tolist())
    ]

    def requests(row: int) -> dict[str, Request]:
        since, own, sources = int(year[row]), f"t{tenant[row]}", rng.choice(source, 5).tolist()
        return {
            "One tenant of 200, skewed": ({"tenant": own}, tenant == tenant[row]),
            "From a year on": ({"year": {"$gte": since}}, year >= since),
            "A language and a year": (
                {"$and": [{"lang": str(lang[row])}, {"year": since}]},
                (lang == lang[row]) & (year == since),
            ),
            "Five sources": ({"source": {"$in": [f"/docs/{it}.md" for it in sources]}}, np.isin(source, sources)),
            "No filter": (None, np.ones(rows, bool)),
        }

    drawn = [requests(row) for row in rng.integers(rows, size=WARM_UP + QUERIES)]
    return documents, {shape: [each[shape] for each in drawn] for shape in drawn[0]}


def add(store: Any, embedding: Ready, documents: list[Document], base: np.ndarray, batch: int) -> tuple[float, float]:
    """The seconds on the clock, and those of the CPU."""
    clock, spent, began = Clock(), 0.0, time.process_time()
    for start in range(0, len(documents), batch):
        before = time.thread_time()
        embedding.vectors = base[start : start + batch].tolist()
        spent += time.thread_time() - before
        with clock.running():
            store.add_documents(documents[start : start + batch])
    with clock.running():
        getattr(store, "close", lambda: None)()
    return clock.seconds, time.process_time() - began - spent


def ask(
    store: Any, embedding: Ready, requests: list[Request], queries: np.ndarray, cosines: np.ndarray, **options: Any
) -> list[float]:
    """The milliseconds of a query, and the recall."""
    clock, recalls = Clock(), []
    for number, (condition, admitted) in enumerate(requests):
        embedding.vectors = [queries[number].tolist()]
        with (clock if number >= WARM_UP else Clock()).running():
            found = [int(document.id) for document in store.similarity_search("", k=K, filter=condition, **options)]
        best = np.sort(cosines[number][admitted])[-K:]
        recalls.append((admitted[found] & (cosines[number][found] >= best[0] - 1e-6)).sum() / len(best))
    return [1000 * clock.seconds / QUERIES, float(np.mean(recalls[WARM_UP:]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("stores", nargs="*", default=list(STORES))
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--batch", type=int, default=5000)
    arguments = parser.parse_args()
    base = np.load(arguments.data / "base.npy", mmap_mode="r")[: arguments.rows]
    queries = np.load(arguments.data / "queries.npy")[: WARM_UP + QUERIES]
    cosines = (queries / np.linalg.norm(queries, axis=1, keepdims=True)) @ base.T / np.linalg.norm(base, axis=1)
    documents, shapes = made_up(len(base))
    table: dict[str, list[str]] = {}
    for name in arguments.stores:
        with tempfile.TemporaryDirectory() as folder:
            store = STORES[name](folder, embedding := Ready())
            seconds, cpu = add(store, embedding, documents, base, arguments.batch)
            size = sum(file.stat().st_size for file in Path(folder).rglob("*"))
            cells = {"Adding, s": f"{seconds:.1f}", "Adding, CPU s": f"{cpu:.1f}", "On disk, MB": f"{size / 1e6:.0f}"}
            for shape, requests in shapes.items():
                efforts: list[dict[str, Any]] = [{}, {"recall": 0.999}] if name == "lshdb" else [{}]
                figures = [ask(store, embedding, requests, queries, cosines, **options) for options in efforts]
                cells[f"{shape}, ms (recall)"] = "; ".join("{:.2f} ({:.3f})".format(*each) for each in figures)
        for label, cell in cells.items():
            table.setdefault(label, []).append(cell)
    print(f"| {len(base):,} documents | {' | '.join(arguments.stores)} |\n|---|{'---|' * len(arguments.stores)}")
    for label, row in table.items():
        print(f"| {label} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
