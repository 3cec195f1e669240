"""lshdb as a vector store of LangChain. It needs the extra `lshdb[langchain]`."""

import asyncio
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, Unpack

from langchain_core import vectorstores
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings

from lshdb._adapters.collection import Collection, Hit, Layout, Options, Place, Readable, Row
from lshdb._adapters.conditions import all_of
from lshdb._lshdb import Filter
from lshdb.errors import InputError

__all__ = ["VectorStore"]

Condition = Mapping[str, Any] | str | Filter | None
Params = Sequence[Any] | Mapping[str, Any] | None


def _filter(layout: Layout, condition: Condition, params: Params) -> Filter | None:
    if isinstance(condition, str):
        return Filter(condition, params)
    if params is not None:
        raise InputError("params need SQL text as the filter")
    if condition is None or isinstance(condition, Filter):
        return condition
    return None if condition == {} else layout.conditions.of_dict(condition)


def _document(row: Row) -> Document:
    return Document(row.text, id=row.id, metadata=row.metadata)


class VectorStore(vectorstores.VectorStore):  # type: ignore[misc]
    """Documents in the store at `path`, which the first write makes. Every write is one durable commit, and an upsert.

    In place of a path it takes an open `Index` or `Store`, or a client from `lshdb.connect`.

    Searches take a `filter`: a dict as MongoDB spells it, SQL text with `params`, or an `lshdb.Filter`. They also take
    a `score_threshold` on the relevance, and the options of `Index.search`, such as `recall`.
    """

    def __init__(self, path: Place, embedding: Embeddings, **options: Unpack[Options]):
        self._collection, self._embedding = Collection(path, **options), embedding

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        path: Place | None = None,
        **options: Any,
    ) -> Self:
        """Adds texts to the store at `path`."""
        if path is None:
            raise InputError("give the store's folder as path=")
        store = cls(path, embedding, **options)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    @property
    def embeddings(self) -> Embeddings:
        return self._embedding

    @property
    def index(self) -> Readable | None:
        """The last commit, for counts, facets and scans; None until there is a store."""
        return self._collection.latest()

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **_: Any,
    ) -> list[str]:
        """Embeds and adds texts. One without an id gets a UUID."""
        texts = list(texts)
        return self._add(texts, self._embedding.embed_documents(texts) if texts else [], metadatas, ids)

    def add_embeddings(
        self,
        text_embeddings: Iterable[tuple[str, Sequence[float]]],
        metadatas: list[dict[str, Any]] | None = None,
        ids: list[str] | None = None,
    ) -> list[str]:
        """Adds pairs of a text and its embedding."""
        pairs = list(text_embeddings)
        return self._add([text for text, _ in pairs], [vector for _, vector in pairs], metadatas, ids)

    def _add(
        self, texts: list[str], vectors: Any, metadatas: list[dict[str, Any]] | None, ids: Sequence[str | None] | None
    ) -> list[str]:
        ids = [None] * len(texts) if ids is None else ids
        metadatas = [metadata or {} for metadata in metadatas or [{}] * len(texts)]
        if isinstance(ids, str) or not len(texts) == len(ids) == len(metadatas):
            raise InputError(f"ids and metadatas must be lists with one for each of the {len(texts)} texts")
        given = [str(uuid.uuid4() if id is None else id) for id in ids]
        self._collection.upsert(given, vectors, texts, metadatas)
        return given

    def delete(self, ids: list[str] | None = None, **options: Any) -> bool:
        """Deletes the documents that have these ids, that pass a `filter`, or with both, that do both."""
        return self._delete(ids, **options)

    def _delete(self, ids: list[str] | None, filter: Condition = None, params: Params = None) -> bool:
        if ids is None and not filter:
            raise InputError('give ids or a filter; to delete every document, pass filter="TRUE"')

        def choose(layout: Layout) -> Filter:
            terms = [None if ids is None else layout.among(ids), _filter(layout, filter, params)]
            return all_of(term for term in terms if term is not None)

        self._collection.delete(choose)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return [_document(row) for row in self._collection.get(ids, lambda _: None)]

    def _search(
        self,
        vector: Sequence[float],
        k: int,
        filter: Condition = None,
        params: Params = None,
        score_threshold: float | None = None,
        **options: Any,
    ) -> list[Hit]:
        hits = self._collection.search(vector, k, lambda layout: _filter(layout, filter, params), **options)
        return [hit for hit in hits if score_threshold is None or hit.similarity >= score_threshold]

    def similarity_search(self, query: str, k: int = 4, filter: Condition = None, **options: Any) -> list[Document]:
        return self.similarity_search_by_vector(self._embedding.embed_query(query), k, filter, **options)

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, filter: Condition = None, **options: Any
    ) -> list[Document]:
        return [_document(hit.row) for hit in self._search(embedding, k, filter, **options)]

    def similarity_search_with_score(
        self, query: str, k: int = 4, filter: Condition = None, **options: Any
    ) -> list[tuple[Document, float]]:
        """Each document with its distance: smaller is nearer."""
        return self.similarity_search_with_score_by_vector(self._embedding.embed_query(query), k, filter, **options)

    def similarity_search_with_score_by_vector(
        self, embedding: list[float], k: int = 4, filter: Condition = None, **options: Any
    ) -> list[tuple[Document, float]]:
        """Each document with its distance: smaller is nearer."""
        return [(_document(hit.row), hit.distance) for hit in self._search(embedding, k, filter, **options)]

    def _similarity_search_with_relevance_scores(
        self, query: str, k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        hits = self._search(self._embedding.embed_query(query), k, **options)
        return [(_document(hit.row), min(max(hit.similarity, 0.0), 1.0)) for hit in hits]

    async def _asimilarity_search_with_relevance_scores(
        self, query: str, k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        return await asyncio.to_thread(self._similarity_search_with_relevance_scores, query, k, **options)

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        vector = self._embedding.embed_query(query)
        return self.max_marginal_relevance_search_by_vector(vector, k, fetch_k, lambda_mult, **options)

    def max_marginal_relevance_search_by_vector(
        self, embedding: list[float], k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        options |= {"diversity": 1 - lambda_mult, "candidates": max(k, fetch_k)}
        return self.similarity_search_by_vector(embedding, k, **options)

    def close(self) -> None:
        """Waits for any merge, and lets go of the files. It is never needed to keep a write."""
        self._collection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
