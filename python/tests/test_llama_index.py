"""LlamaIndex's indexes and retrievers on the adapter."""

import asyncio
import zlib

import numpy as np
import pytest
from llama_index.core import Document, StorageContext, VectorStoreIndex
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.ingestion import IngestionPipeline
from llama_index.core.schema import IndexNode, MediaResource, Node, NodeRelationship, RelatedNodeInfo, TextNode
from llama_index.core.storage.docstore import SimpleDocumentStore
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, SimpleVectorStore, VectorStoreQuery

import lshdb
from lshdb.llama_index import VectorStore


class Hashed(MockEmbedding):
    def _get_text_embedding(self, text):
        return np.random.default_rng(zlib.crc32(text.encode())).standard_normal(self.embed_dim).tolist()

    def _get_query_embedding(self, query):
        return self._get_text_embedding(query)

    async def _aget_query_embedding(self, query):
        return self._get_text_embedding(query)


MODEL = Hashed(embed_dim=8)
METADATA = {
    "a": {"year": 2020, "title": "50% Off", "tags": ["x", "y"], "file name": "a.md", "deep": {"er": [1, None]}},
    "b": {"year": 2021.5, "title": "500 offers", "tags": ["y"], "file name": ""},
    "c": {"year": 2023, "title": "back\\slash", "tags": [], "doc_id": "own"},
    "d": {"year": None},
}


def nodes():
    def source(id):
        return {NodeRelationship.SOURCE: RelatedNodeInfo(node_id="first" if id in "ab" else "second")}

    return [
        TextNode(id_=id, text=id, metadata=it, relationships=source(id), embedding=MODEL.get_text_embedding(id))
        for id, it in METADATA.items()
    ]


def index_on(store):
    context = StorageContext.from_defaults(vector_store=store)
    return VectorStoreIndex(nodes(), storage_context=context, embed_model=MODEL, transformations=[MODEL])


def reopened(path):
    return VectorStoreIndex.from_vector_store(VectorStore(path), MODEL, transformations=[MODEL])


def found(index, **options):
    return "".join(sorted(it.node_id for it in index.as_retriever(similarity_top_k=9, **options).retrieve("query")))


def where(key, operator, value=None):
    return MetadataFilter(key=key, operator=operator, value=value)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    return index_on(VectorStore(tmp_path_factory.mktemp("nodes"))), index_on(SimpleVectorStore())


def test_a_retriever_gives_what_the_reference_store_does(both):
    ours, theirs = (index.as_retriever(similarity_top_k=3) for index in both)
    results, expected = ours.retrieve("query"), theirs.retrieve("query")
    assert [it.node for it in results] == [it.node for it in expected]
    assert [it.score for it in results] == pytest.approx([it.score for it in expected], abs=1e-6)
    assert asyncio.run(ours.aretrieve("query")) == results


@pytest.mark.parametrize(
    ("terms", "condition", "expected"),
    [
        ([], "and", "abcd"),
        ([where("year", "==", 2020)], "and", "a"),
        ([where("year", "!=", 2020)], "and", "bcd"),
        ([where("year", ">", 2020), where("year", "<=", 2022)], "and", "b"),
        ([where("year", "<", 2021), where("year", ">=", 2023)], "or", "ac"),
        ([where("year", "<", 2021), where("year", ">=", 2023)], "not", "bd"),
        ([where("file name", "in", ["a.md", "z.md"])], "and", "a"),
        ([where("file name", "nin", ["a.md"])], "and", "bcd"),
        ([where("tags", "contains", "y")], "and", "ab"),
        ([where("tags", "any", ["x", "z"])], "and", "a"),
        ([where("tags", "all", ["y"])], "and", "ab"),
        ([where("title", "text_match", "50%")], "and", "a"),
        ([where("title", "text_match", "k\\s")], "and", "c"),
        ([where("title", "text_match_insensitive", "OFF")], "and", "ab"),
        ([where("tags", "is_empty")], "and", "cd"),
        ([where("file name", "is_empty")], "and", "bcd"),
        ([where("year", "is_empty")], "and", "d"),
        ([where("never seen", "==", 1)], "and", ""),
        ([where("ref_doc_id", "==", "second")], "and", "cd"),
        ([where("document_id", "nin", ["second"])], "and", "ab"),
    ],
)
def test_filters_admit_what_they_do_in_the_reference_store(both, terms, condition, expected):
    filters = MetadataFilters(filters=terms, condition=condition)
    assert [found(index, filters=filters) for index in both] == [expected, expected]


def test_nested_filters_and_source_documents(both):
    inner = MetadataFilters(filters=[where("deep.er", "contains", 1), where("doc_id", "==", "own")], condition="or")
    assert found(both[0], filters=MetadataFilters(filters=[inner, where("year", ">", 0)])) == "ac"
    assert found(both[0], doc_ids=["second"]) == "cd"
    query = VectorStoreQuery(MODEL.get_text_embedding("a"), similarity_top_k=9, node_ids=["d", "z"])
    assert both[0].vector_store.query(query).ids == ["d"]
    with pytest.raises(lshdb.InputError, match="mode"):
        found(both[0], vector_store_query_mode="hybrid")


def test_a_client_of_the_service_holds_nodes_too(both, serve):
    index = index_on(VectorStore(serve(dim=8, metric="cosine")))
    assert index.as_retriever().retrieve("query") == both[0].as_retriever().retrieve("query")
    index.delete_ref_doc("first")
    assert found(index, filters=MetadataFilters(filters=[where("tags", "is_empty")])) == found(index) == "cd"
    index.vector_store.clear()
    assert found(index) == ""


def test_mmr_passes_over_a_near_copy(path):
    store, vectors = VectorStore(path), {"best": [1, 0.1], "copy": [1, 0.11], "other": [1, -0.5]}
    store.add([TextNode(id_=id, text=id, embedding=vector) for id, vector in vectors.items()])
    query = VectorStoreQuery([1, 0], similarity_top_k=2, mode="mmr")
    assert store.query(query).ids == ["best", "other"]
    assert store.query(query, mmr_threshold=1).ids == store.query(query, mmr_prefetch_k=2).ids == ["best", "copy"]


def test_a_store_is_empty_then_reopened_changed_and_cleared(path):
    index = reopened(path)
    index.delete_ref_doc("first")
    assert found(index) == "" and index.vector_store.get_nodes() == [] and not path.exists()
    store = index_on(VectorStore(path)).vector_store
    assert found(index) == found(reopened(path)) == "abcd"
    index.insert_nodes([TextNode(id_="b", text="new", metadata={"fresh": True})])
    assert [(it.text, it.metadata, it.ref_doc_id) for it in store.get_nodes(["b"])] == [("new", {"fresh": True}, None)]
    index.delete_ref_doc("first")
    assert found(index) == "bcd"
    store.delete_nodes()
    store.delete_nodes([])
    store.delete_nodes(filters=MetadataFilters(filters=[MetadataFilters(filters=[], condition="or")]))
    asyncio.run(store.adelete_nodes(["b", "c"], MetadataFilters(filters=[where("year", ">", 0)])))
    assert [it.node_id for it in store.get_nodes()] == ["b", "d"]
    store.clear()
    assert found(index) == ""


def test_each_kind_of_node_comes_back(path):
    given = [
        TextNode(id_="a", text="text", metadata={"k": 1}, excluded_llm_metadata_keys=["k"], start_char_idx=3),
        IndexNode(id_="b", text="pointer", index_id="elsewhere"),
        Node(id_="c", text_resource=MediaResource(text="resource")),
    ]
    store = VectorStore(path)
    asyncio.run(store.async_add([node.model_copy(update={"embedding": [1.0, 2.0]}) for node in given]))
    assert store.get_nodes(["a", "b", "c"]) == given


def test_a_pipeline_replaces_a_document_that_changed(path):
    store = VectorStore(path)
    pipeline = IngestionPipeline(transformations=[MODEL], vector_store=store, docstore=SimpleDocumentStore())
    for text in ("old", "new"):
        pipeline.run(documents=[Document(id_="page", text=text)])
    assert store.client.facets("text") == {"new": 1}
