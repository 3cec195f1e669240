"""lshdb as a vector store of LlamaIndex. It needs the extra `lshdb[llama-index]`."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Unpack

from llama_index.core.bridge.pydantic import PrivateAttr
from llama_index.core.schema import BaseNode, MetadataMode, TextNode
from llama_index.core.vector_stores.types import (
    BasePydanticVectorStore,
    MetadataFilter,
    MetadataFilters,
    VectorStoreQuery,
    VectorStoreQueryResult,
)
from llama_index.core.vector_stores.utils import metadata_dict_to_node, node_to_metadata_dict

from lshdb._adapters.collection import NODE, SOURCE, Collection, Layout, Options, Place, Readable, Row
from lshdb._adapters.conditions import Conditions, all_of, any_of
from lshdb._lshdb import Filter
from lshdb.errors import InputError

__all__ = ["VectorStore"]

_OPERATORS = {"==": "$eq", "!=": "$ne", ">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte"}
_PATTERNS = {"text_match": "$like", "text_match_insensitive": "$ilike"}
_EMPTY: tuple[object, ...] = ("", [])
_LIST_OPERATORS = ("contains", "any", "all")
# Under these keys a filter sees the id of a node's source document, unless the metadata has the key itself.
_SOURCE_KEYS = ("ref_doc_id", "doc_id", "document_id")


def _is_empty(layout: Layout, key: str) -> Filter:
    terms = [layout.conditions.test([key], "$exists", False)]
    for empty in _EMPTY:
        # Comparing with a type that no row has is refused, and then no row is empty in that way.
        with suppress(InputError):
            layout.index.count(term := layout.conditions.test([key], "$eq", empty))
            terms.append(term)
    return any_of(terms)


def _term(layout: Layout, term: MetadataFilter) -> Filter:
    name, value = term.operator.value, term.value
    if name == "is_empty":
        return _is_empty(layout, term.key)
    if name in _PATTERNS:
        value = "%" + re.sub(r"[%_\\]", r"\\\g<0>", str(value)) + "%"
    operator = (_OPERATORS | _PATTERNS).get(name, f"${name}")
    own = layout.conditions.test([term.key], operator, value)
    is_text = all(isinstance(item, str) for item in (value if isinstance(value, list) else [value]))
    if term.key not in _SOURCE_KEYS or SOURCE not in layout.columns or not is_text or name in _LIST_OPERATORS:
        return own
    has_own = layout.conditions.test([term.key], "$exists", True)
    return (has_own & own) | (~has_own & Conditions([SOURCE], has_metadata=False).test([SOURCE], operator, value))


def _filter(layout: Layout, filters: MetadataFilters) -> Filter | None:
    """None if there is no term in it, however deep."""
    given = (_filter(layout, it) if isinstance(it, MetadataFilters) else _term(layout, it) for it in filters.filters)
    if not (terms := [term for term in given if term is not None]):
        return None
    if filters.condition in (None, "and"):
        return all_of(terms)
    return any_of(terms) if filters.condition == "or" else ~any_of(terms)


def _chosen(
    layout: Layout,
    node_ids: Sequence[str] | None = None,
    filters: MetadataFilters | None = None,
    sources: Sequence[str] | None = None,
) -> Filter | None:
    terms = [] if node_ids is None else [layout.among(node_ids)]
    if filters is not None and (chosen := _filter(layout, filters)) is not None:
        terms.append(chosen)
    if sources is not None:
        terms.append(Filter(f'"{SOURCE}" IN (?)', [list(sources)]) if SOURCE in layout.columns else any_of([]))
    return all_of(terms) if terms else None


def _rest(node: BaseNode) -> str:
    """The node's type, a space, and its JSON without what has a column of its own."""
    fields = node_to_metadata_dict(node.model_copy(update={"metadata": {}, "embedding": None}), remove_text=True)
    return f"{fields['_node_type']} {fields['_node_content']}"


def _node(row: Row) -> BaseNode:
    if row.payload.get(NODE) is None:
        return TextNode(id_=row.id, text=row.text, metadata=row.metadata)
    kind, content = row.payload[NODE].split(" ", 1)
    node = metadata_dict_to_node({"_node_type": kind, "_node_content": content}, row.text or None)
    node.metadata = row.metadata
    return node


class VectorStore(BasePydanticVectorStore):  # type: ignore[misc]
    """Nodes in the store at `path`, which the first write makes. Every write is one durable commit, and an upsert.

    In place of a path it takes an open `Index` or `Store`, or a client from `lshdb.connect`. A retriever's
    `vector_store_kwargs` are `mmr_threshold`, `mmr_prefetch_k`, `mmr_prefetch_factor`, and those of `Index.search`.
    """

    stores_text: bool = True
    _collection: Collection = PrivateAttr()

    def __init__(self, path: Place, **options: Unpack[Options]):
        super().__init__(stores_text=True)
        self._collection = Collection(path, **options)

    @classmethod
    def class_name(cls) -> str:
        return "LshdbVectorStore"

    @property
    def client(self) -> Readable | None:
        """The last commit, for counts, facets and scans; None until there is a store."""
        return self._collection.latest()

    def add(self, nodes: Sequence[BaseNode], **_: Any) -> list[str]:
        ids = [node.node_id for node in nodes]
        self._collection.upsert(
            ids,
            [node.get_embedding() for node in nodes],
            [node.get_content(MetadataMode.NONE) for node in nodes],
            [node.model_dump(mode="json", include={"metadata"})["metadata"] for node in nodes],
            **{NODE: [_rest(node) for node in nodes], SOURCE: [node.ref_doc_id for node in nodes]},
        )
        return ids

    def delete(self, ref_doc_id: str, **_: Any) -> None:
        """Deletes the nodes of a source document."""
        self._collection.delete(lambda layout: _chosen(layout, sources=[ref_doc_id]))

    def delete_nodes(self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None, **_: Any) -> None:
        """Deletes the nodes that have these ids and pass these filters. With neither, it deletes none."""
        self._collection.delete(lambda layout: _chosen(layout, node_ids, filters))

    def clear(self) -> None:
        self._collection.delete(lambda _: all_of([]))

    def get_nodes(self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None) -> list[BaseNode]:
        return [_node(row) for row in self._collection.get(node_ids, lambda layout: _chosen(layout, None, filters))]

    def query(self, query: VectorStoreQuery, **options: Any) -> VectorStoreQueryResult:
        if query.mode not in ("default", "mmr") or query.query_embedding is None:
            raise InputError('lshdb searches by an embedding, in the mode "default" or "mmr"')
        k, threshold = query.similarity_top_k, options.pop("mmr_threshold", query.mmr_threshold)
        factor, candidates = options.pop("mmr_prefetch_factor", None), options.pop("mmr_prefetch_k", None)
        if query.mode == "mmr":
            candidates = candidates or (factor and int(factor * k))
            options["diversity"] = 0.5 if threshold is None else 1 - threshold
            options["candidates"] = max(k, candidates) if candidates else None

        def choose(layout: Layout) -> Filter | None:
            # A retriever passes an empty list where it means no restriction.
            return _chosen(layout, query.node_ids or None, query.filters, query.doc_ids or None)

        hits = self._collection.search(query.query_embedding, k, choose, **options)
        nodes, similarities = [_node(hit.row) for hit in hits], [hit.similarity for hit in hits]
        return VectorStoreQueryResult(nodes=nodes, similarities=similarities, ids=[hit.row.id for hit in hits])

    # The base class would run these on the event loop, where a write can wait for a disk or a lock.

    async def async_add(self, nodes: Sequence[BaseNode], **_: Any) -> list[str]:
        return await asyncio.to_thread(self.add, nodes)

    async def adelete(self, ref_doc_id: str, **_: Any) -> None:
        await asyncio.to_thread(self.delete, ref_doc_id)

    async def adelete_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None, **_: Any
    ) -> None:
        await asyncio.to_thread(self.delete_nodes, node_ids, filters)

    async def aclear(self) -> None:
        await asyncio.to_thread(self.clear)

    async def aget_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None
    ) -> list[BaseNode]:
        return await asyncio.to_thread(self.get_nodes, node_ids, filters)

    async def aquery(self, query: VectorStoreQuery, **options: Any) -> VectorStoreQueryResult:
        return await asyncio.to_thread(self.query, query, **options)

    def close(self) -> None:
        """Waits for any merge, and lets go of the files. It is never needed to keep a write."""
        self._collection.close()
