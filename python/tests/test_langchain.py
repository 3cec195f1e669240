"""LangChain's own tests of a vector store, and what applications do with one."""

import asyncio
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_tests.integration_tests.vectorstores import VectorStoreIntegrationTests

import lshdb
from lshdb.langchain import VectorStore

EMBEDDING = DeterministicFakeEmbedding(size=8)
METADATA = {
    "a": {"year": 2020, "lang": "en", "tags": ["x", "y"], "source": {"author": "Ann"}, 'say "it"': 1, "id": 7},
    "b": {"year": 2021.5, "lang": "de", "tags": ["y"], "source": {"author": "Bo"}, "Lang": "en", "text": "own"},
    "c": {"year": "unknown", "lang": None, "tags": [], "source.author": "Ann", "x') OR (1=1": True, "what? $1": 2},
    "d": {},
}


class TestAsLangChainDoes(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, tmp_path):
        return VectorStore(tmp_path, self.get_embeddings())


def filled(place):
    return VectorStore.from_texts(list(METADATA), EMBEDDING, list(METADATA.values()), ids=list(METADATA), path=place)


def found(store, **options):
    return "".join(sorted(document.id for document in store.similarity_search("query", k=20, **options)))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return filled(tmp_path_factory.mktemp("shared") / "not" / "yet")


FILTERS = [
    ({}, "abcd"),
    ({"lang": "en"}, "a"),
    ({"Lang": "en"}, "b"),
    ({"lang": None}, "cd"),
    ({"lang": {"$ne": "en"}}, "bcd"),
    ({"lang": {"$in": ["de", None]}}, "bcd"),
    ({"lang": {"$nin": ("en", "de")}}, "cd"),
    ({"lang": {"$in": []}}, ""),
    ({"lang": {"$exists": True}}, "ab"),
    ({"lang": {"$ilike": "E%"}}, "a"),
    ({"year": {"$gte": 2020, "$lt": 2021}}, "a"),
    ({"year": {"$between": [2020, 2022]}, "lang": "de"}, "b"),
    ({"year": {"$not": {"$gt": 2020}}}, "acd"),
    ({"year": "unknown"}, "c"),
    ({"tags": {"$contains": "y"}}, "ab"),
    ({"tags": {"$not_contains": "x"}}, "bcd"),
    ({"tags": {"$all": ["x", "y"]}}, "a"),
    ({"tags": ["y"]}, "b"),
    ({"source.author": "Ann"}, "ac"),
    ({"source": {"author": {"$in": ["Bo"]}}}, "b"),
    ({"$or": [{'say "it"': 1}, {"x') OR (1=1": True}]}, "ac"),
    ({"$and": [{"what? $1": 2}, {"$not": {"id": 7}}]}, "c"),
    ({"$or": []}, ""),
    ({"id": 7}, "a"),
    ({"text": "own"}, "b"),
    ({"never seen": 1}, ""),
    ({"": 1}, ""),
    ("metadata.year > 2020 OR text = 'd'", "bd"),
    (lshdb.Filter.ids(["a", "z"]), "a"),
]


@pytest.mark.parametrize(("condition", "expected"), FILTERS, ids=str)
def test_filters(shared, condition, expected):
    assert found(shared, filter=condition) == expected


def test_a_client_of_the_service_does_as_a_folder_does(shared, serve):
    store = filled(serve(dim=8, metric="cosine"))
    assert [found(store, filter=condition) for condition, _ in FILTERS] == [expected for _, expected in FILTERS]
    assert store.max_marginal_relevance_search("query", 3) == shared.max_marginal_relevance_search("query", 3)
    store.delete(["a", "b"], filter={"lang": {"$ne": "en"}})
    assert store.get_by_ids(list("dcba")) == shared.get_by_ids(list("dca"))


def test_metadata_comes_back_as_it_went_in_and_is_replaced_whole(path):
    store = filled(path)
    assert [(it.id, it.metadata) for it in store.get_by_ids(["d", "z", "c", "b", "a"])] == list(METADATA.items())[::-1]
    many = {f"key {number}": 2**60 + number for number in range(2000)}
    store.add_texts(["first", "second"], [{"old": 1}, many | {"day": date(2024, 5, 1)}], ids=["a", "a"])
    assert store.get_by_ids(["a"]) == [Document("second", id="a", metadata=many | {"day": "2024-05-01"})]
    assert found(store, filter={"day": {"$gt": date(2024, 4, 30)}, "key 1999": 2**60 + 1999}) == "a"


def test_mistakes_are_refused_and_change_nothing(path):
    store = filled(path)
    for call, cause in [
        (lambda: found(store, filter={"lang": {"$regex": "e"}}), "no operator"),
        (lambda: found(store, filter={"$xor": []}), "no operator"),
        (lambda: found(store, filter={"lang": {"$in": "en"}}), "takes a list"),
        (lambda: found(store, filter={"lang": 5}), "cannot compare"),
        (lambda: found(store, filter=lambda document: True), "a filter is a dict"),
        (lambda: store.delete(), "ids or a filter"),
        (lambda: store.delete(filter={}), "ids or a filter"),
        (lambda: store.delete("ab"), "must be a list"),
        (lambda: store.add_texts(["x", "y"], ids=["x"]), "one for each"),
        (lambda: store.add_embeddings([("x", [1.0, 2.0])]), "8 dimensions"),
        (lambda: VectorStore(path, EMBEDDING, metric="l2"), "has the metric cosine"),
        (lambda: VectorStore(path.parent, EMBEDDING), "holds no store"),
        (lambda: VectorStore(lshdb.open(path), EMBEDDING).delete(["a"]), "only reads"),
    ]:
        with pytest.raises(lshdb.InputError, match=cause):
            call()
    for call in (lambda: found(store, filters={"lang": "en"}), lambda: store.delete(["a"], where={"lang": "de"})):
        with pytest.raises(TypeError):
            call()
    assert found(store) == "abcd"


def test_deletes_by_ids_a_filter_or_both(path):
    store = filled(path)
    store.delete([])
    store.delete(["a", "b"], filter={"lang": "de"})
    assert found(store) == "acd"
    store.delete(filter={"source.author": "Ann"})
    assert found(store) == "d"
    store.delete(filter="TRUE")
    assert found(store, filter={"lang": "en"}) == found(store) == ""


def test_mmr_and_scores_are_those_of_langchains_own_store(path):
    texts = [f"text {number}" for number in range(60)]
    ours, theirs = VectorStore(path, EMBEDDING), InMemoryVectorStore(EMBEDDING)
    for store in (ours, theirs):
        store.add_texts(texts, ids=texts)
    for weight in (0.1, 0.5, 1.0):
        options = {"search_type": "mmr", "search_kwargs": {"k": 5, "fetch_k": 25, "lambda_mult": weight}}
        assert ours.as_retriever(**options).invoke("query") == theirs.as_retriever(**options).invoke("query")
    cosines = [score for _, score in theirs.similarity_search_with_score("query")]
    assert [1 - distance for _, distance in ours.similarity_search_with_score("query")] == pytest.approx(cosines)
    least = {"score_threshold": (cosines[1] + cosines[2]) / 2}
    retriever = ours.as_retriever(search_type="similarity_score_threshold", search_kwargs=least)
    assert retriever.invoke("query") == asyncio.run(retriever.ainvoke("query")) == theirs.similarity_search("query", 2)


def test_the_indexing_api_keeps_it_in_step(path):
    store, records = VectorStore(path, EMBEDDING), InMemoryRecordManager("test")
    for texts in ("abc", "bcd"):
        index([Document(text) for text in texts], records, store, cleanup="full", key_encoder="sha256")
    assert store.index.facets("text") == dict.fromkeys("bcd", 1)


def test_a_file_that_was_built_otherwise_gives_its_columns_as_metadata(path):
    payloads = {"body": ["one", "two"], "lang": ["en", None]}
    lshdb.build(path, EMBEDDING.embed_documents(payloads["body"]), metric="l2", payloads=payloads)
    with pytest.raises(lshdb.InputError, match="text_column"):
        found(VectorStore(path, EMBEDDING))
    store = VectorStore(path, EMBEDDING, text_column="body")
    assert store.similarity_search("two") == [Document("two", id="1"), Document("one", id="0", metadata={"lang": "en"})]
    assert (found(store, filter={"lang": "en"}), found(store, filter={"other": 1})) == ("0", "")
    store.add_texts(["new", "last"], [{"other": 1}, {"lang": "de"}], ids=["0", "5"])
    assert [it.metadata for it in store.get_by_ids(["0", "5", "x"])] == [{"other": 1}, {"lang": "de"}]
    assert lshdb.open(path).facets("lang") == {"de": 1}


def test_a_small_store_is_free_after_each_write_and_may_be_removed(path):
    early, store = VectorStore(path, EMBEDDING, wait=0), filled(path)
    with lshdb.Store.open(path) as writer:
        VectorStore(writer, EMBEDDING).delete(["a"])
        assert found(early) == "bcd"
        with pytest.raises(lshdb.LockedError):
            early.delete(["b"])
    shutil.rmtree(path)
    assert found(store) == ""
    pickle.loads(pickle.dumps(store)).add_texts(["again"], ids=["e"])
    assert found(early) == "e"


def add_some(store, name, start):
    start.wait()
    for number in range(10):
        store.add_texts([f"{name}{number}"], ids=[f"{name}{number}"])
        assert store.similarity_search(f"{name}{number}", k=1, exact=True)[0].id == f"{name}{number}"


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("rows", [0, 6000])
def test_processes_and_threads_write_to_one_folder(path, rows):
    store, context = VectorStore(path, EMBEDDING), multiprocessing.get_context("fork")
    store.add_embeddings(("old", vector) for vector in np.random.default_rng(1).standard_normal((rows, 8)))
    start = context.Barrier(4, timeout=120)
    processes = [context.Process(target=add_some, args=(store, name, start)) for name in "pq"]
    threads = [threading.Thread(target=add_some, args=(VectorStore(path, EMBEDDING), name, start)) for name in "st"]
    for worker in processes + threads:
        worker.start()
    for worker in processes + threads:
        worker.join(240)
    assert [process.exitcode for process in processes] == [0, 0]
    assert len(store.index) == rows + 40
    store.close()
    lshdb.Store.open(path).close()


@pytest.mark.skipif(os.name == "nt", reason="only Unix tells a writer that another waits")
def test_a_process_that_keeps_writing_lets_another_have_its_turn(path):
    store = VectorStore(path, EMBEDDING)
    store.add_embeddings(("old", vector) for vector in np.random.default_rng(1).standard_normal((6000, 8)))
    script = f"import lshdb; lshdb.Store.open({str(path)!r}, wait=60).append([[1.0] * 8], ids=['other'])"
    is_over = threading.Event()

    def keep_writing(name):
        while not is_over.is_set():
            store.add_texts([name], ids=[name])

    with ThreadPoolExecutor(3) as threads:
        writers = threads.map(keep_writing, "abc")
        status = subprocess.run([sys.executable, "-c", script], check=False).returncode
        is_over.set()
    assert (status, list(writers), len(store.index)) == (0, [None] * 3, 6004)


@pytest.mark.parametrize("condition", [{"$and": []}, {"$nor": []}, {"$and": [{}]}, {"$or": [{"$and": []}]}])
def test_a_filter_without_any_condition_deletes_nothing(path, condition):
    store = VectorStore(path, EMBEDDING)
    store.add_texts(["one"])
    with pytest.raises(lshdb.InputError, match="at least one condition"):
        store.delete(filter=condition)
    assert len(store.index) == 1


def test_embeddings_of_two_lengths_make_no_store(path):
    store = VectorStore(path, EMBEDDING)
    with pytest.raises(lshdb.InputError, match="from 2 to 8"):
        store.add_embeddings([("a", [1.0, 2.0]), ("b", [1.0] * 8)])
    assert store.add_texts(["c"], ids=["c"]) == ["c"]


def test_more_ids_than_a_request_holds_are_got_through_a_client(serve):
    store = VectorStore(serve(dim=8, metric="cosine"), EMBEDDING)
    store.add_texts(["one", "two"], ids=["a", "b"])
    ids = ["b", *(f"{number:0100}" for number in range(50_000)), "a"]
    assert [document.page_content for document in store.get_by_ids(ids)] == ["two", "one"]


def test_a_script_that_never_closes_leaves_a_merged_store(path):
    script = f"""
import numpy as np
from lshdb._adapters.collection import Collection
collection, rng = Collection({str(path)!r}), np.random.default_rng(1)
for start in range(0, 9000, 3000):
    ids = [str(row) for row in range(start, start + 3000)]
    collection.upsert(ids, rng.standard_normal((3000, 8)), ids, [{{}}] * 3000)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert [part["rows"] for part in lshdb.open(path).info()["parts"]] == [9000]
