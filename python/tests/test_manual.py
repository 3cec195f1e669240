"""Every example in the manual runs. Blocks marked `shell` need tools, data or servers from outside, and do not.

The Rust ones are copies of code in tests/lshdb/manual.rs.
"""

import json
import os
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from object_stores import use_s3

import lshdb

ROOT = Path(__file__).parents[2]
ROWS, DIM = 200, 384


def blocks(language):
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for number, block in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)):
            yield pytest.param(block, id=f"{page.name}-{number}")


@pytest.fixture(scope="module")
def given():
    """What the examples take for granted."""
    rng = np.random.default_rng(1)
    vectors, ids = rng.standard_normal((ROWS, DIM), np.float32), [f"sku-{row}" for row in range(ROWS)]
    texts = [f"The quick brown fox number {row % 150} of {row % 150 * 7919}" for row in range(ROWS)]
    columns = {"lang": ["en", "de"] * 100, "year": list(range(1900, 2100)), "title": texts, "price": rng.random(ROWS)}
    embedding = pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIM)
    return {
        "lshdb": lshdb,
        **dict.fromkeys(["vectors", "queries", "sample", "first_half"], vectors),
        **dict.fromkeys(["texts", "titles", "new_titles", "todays_texts"], texts),
        **{"second_half": -vectors, "query": vectors[0], "two_rows": vectors[:2], "batches": np.split(vectors, 2)},
        **{"ids": ids, "langs": columns["lang"], "years": columns["year"], "scores": columns["price"]},
        "frame": pa.table({"sku": ids, "embedding": embedding, **columns}),
    }


def for_frameworks(block, texts):
    """Models that need no download. The frameworks are slow to import, so only their own blocks do that."""
    if "lshdb.langchain" in block:
        from langchain_core.embeddings import DeterministicFakeEmbedding

        return {"embedding": DeterministicFakeEmbedding(size=DIM)}
    if "lshdb.llama_index" in block:
        from llama_index.core.embeddings import MockEmbedding
        from llama_index.core.schema import TextNode

        nodes = [TextNode(text=text, metadata={"lang": "en"}) for text in texts]
        return {"embed_model": MockEmbedding(embed_dim=DIM), "nodes": nodes}
    return {}


@pytest.fixture(scope="module")
def template(tmp_path_factory, given):
    folder, vectors = tmp_path_factory.mktemp("manual"), given["vectors"]
    for name in ("vectors", "queries", "more", "fixed", "some-queries", "other-queries"):
        np.save(folder / f"{name}.npy", vectors)
    (folder / "ids.txt").write_text("\n".join(given["ids"]))
    (folder / "numbers.txt").write_text("\n".join(map(str, range(ROWS))))
    table = given["frame"].rename_columns({"sku": "id"})
    for name in ("embeddings.parquet", "products.parquet", "embeddings/0.parquet"):
        (folder / name).parent.mkdir(exist_ok=True)
        pq.write_table(table, folder / name)
    for half in (0, 1):
        (folder / "rows").mkdir(exist_ok=True)
        pq.write_table(table.slice(100 * half, 100), folder / f"rows/{half}.parquet")
    for name in ("articles", "today"):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in given["texts"]))
    lshdb.build(folder / "products.lsh", table, metric="cosine", payloads="all")
    lshdb.build(folder / "yesterday.lsh", given["texts"][:50])
    return folder


@pytest.fixture
def folder(block, template, tmp_path, monkeypatch):
    """The template, without what the block makes."""
    shutil.copytree(template, tmp_path / "work")
    monkeypatch.chdir(tmp_path / "work")
    for name in re.findall(r'(?:-o |build\("|export\(")([\w.]+)', re.sub(r"#.*", "", block)):
        Path(name).unlink(missing_ok=True)


@pytest.mark.parametrize("block", list(blocks("sh")))
def test_the_commands_run(block, folder):
    program = Path(shutil.which(os.environ.get("LSHDB_COMMAND", "lshdb")) or os.environ["LSHDB_COMMAND"])
    path = f"{program.parent}{os.pathsep}{os.environ['PATH']}"
    arguments = [shutil.which("bash"), "-euo", "pipefail", "-c", block]
    ran = subprocess.run(arguments, env=os.environ | {"PATH": path}, capture_output=True, check=False)
    assert ran.returncode == 0, ran.stderr.decode()


@pytest.mark.parametrize("block", list(blocks("python")))
def test_the_python_runs(block, folder, given, request):
    if "lshdb.ray" in block:
        request.getfixturevalue("ray")
    given = given | for_frameworks(block, given["texts"])
    if "lshdb.connect" in block:
        serve = request.getfixturevalue("serve")
        serve(dim=DIM, metric="cosine")
        block, given = block.replace("http://localhost:7420", serve.url), given | {"token": serve.token}
    if re.search('^[^#]*"s3://', block, re.M):
        request.getfixturevalue("cache")
        use_s3(f"http://127.0.0.1:{request.getfixturevalue('s3_port')}", request.getfixturevalue("monkeypatch"))
        lshdb.open("products.lsh").pack("s3://bucket/products.lsh", force=True)
        lshdb.open("products.lsh").unpack("live")
        given = given | {"store": lshdb.Store.open("live")}
    exec(block, given | ({"index": lshdb.open("products.lsh")} if os.path.exists("products.lsh") else {}))


@pytest.mark.parametrize("block", list(blocks("rust")))
def test_the_rust_is_what_the_tests_run(block):
    assert textwrap.indent(block, "    ") in (ROOT / "tests/lshdb/manual.rs").read_text("utf-8")
