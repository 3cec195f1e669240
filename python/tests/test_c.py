"""Programs are compiled against the header, linked to the library that lies beside the command, and run."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import lshdb

ROOT = Path(__file__).parents[2]
BUILT = Path(os.environ.get("LSHDB_COMMAND", ROOT / "target/debug/lshdb")).absolute().parent
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
LINKING = [f"-L{BUILT}", f"-Wl,-rpath,{BUILT}"]

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the compilers' options are those of Unix")


def run(folder, *arguments, **environment):
    ran = subprocess.run(arguments, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def compile_and_run(folder, source, *arguments):
    compiler = ["c++", "-std=c++11"] if source.suffix == ".cpp" else ["cc", "-std=c99"]
    run(folder, *compiler, *STRICT, "-pthread", f"-I{ROOT}/include", source, *LINKING, "-llshdb", "-o", "program")
    return run(folder, folder / "program", *arguments)


def test_every_call_does_what_the_header_says(tmp_path, proxy):
    source, numbers, options = ROOT / "c/tests/calls.c", np.arange(100), {"metric": "l2", "meta": {"model": "one"}}
    declared = set(re.findall(r"\b(lshdb_\w+)\(", (ROOT / "include/lshdb.h").read_text("utf-8")))
    assert declared == set(re.findall(r"\b(lshdb_\w+)\(", source.read_text("utf-8")))
    payloads = {"parity": ["even", "odd"] * 50, "square": numbers**2}
    lshdb.build(tmp_path / "line.lsh", np.column_stack([numbers, 0 * numbers]), payloads=payloads, **options)
    lshdb.build(tmp_path / "next.lsh", [[1, 1]], ids=[500], **options)
    lshdb.build(tmp_path / "bits.lsh", np.array([[0], [255]], np.uint8), metric="hamming")
    lshdb.build(tmp_path / "texts.lsh", ["The quick brown fox", {"red", -7}], ids=["füchse", "a\0b"])
    rows = np.random.default_rng(1).standard_normal((100, 2), np.float32)
    lshdb.build(tmp_path / "damaged.lsh", rows, **options)
    sound = (tmp_path / "damaged.lsh").read_bytes()
    (tmp_path / "damaged.lsh").write_bytes(sound.replace(rows[50].tobytes(), bytes(8)))
    far = lshdb.build(f"{proxy.folder}far.lsh", np.arange(8000 * 64).reshape(-1, 64), metric="l2")
    shutil.rmtree(os.environ["LSHDB_CACHE"])
    proxy.take()
    assert compile_and_run(tmp_path, source, f"{proxy.folder}far.lsh") == f"{lshdb.__version__}\n"
    assert 0 < proxy.received() < far.bytes / 2


def tool(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


@pytest.mark.parametrize("language", ["c", "cpp", "go", "java"])
def test_the_manuals_programs_find_what_python_does(tmp_path, language):
    rows, query = np.random.default_rng(1).standard_normal((50, 384)), np.pad([1, 2, 3], (0, 381))
    payloads = {"lang": ["en", "de"] * 25, "year": range(2000, 2050), "title": ["A"] * 50}
    lshdb.build(tmp_path / "products.lsh", rows, metric="cosine", payloads=payloads)
    source = tmp_path / f"Search.{language}"
    source.write_text(re.search(rf"^```{language}\n(.*?)^```", (ROOT / "docs/c.md").read_text("utf-8"), re.M | re.S)[1])
    if language == "go":
        flags = {"CGO_ENABLED": "1", "CGO_CFLAGS": f"-I{ROOT}/include", "CGO_LDFLAGS": " ".join(LINKING)}
        printed = run(tmp_path, tool("LSHDB_TEST_GO"), "run", source, **flags)
    elif language == "java":
        printed = run(tmp_path, "java", "-cp", tool("LSHDB_TEST_JNA"), f"-Djna.library.path={BUILT}", source)
    else:
        printed = compile_and_run(tmp_path, source)
    ids, distances = lshdb.open(tmp_path / "products.lsh").search(query, k=3, where="lang = 'en' AND year >= 2020")
    assert [int(line.split()[0]) for line in printed.splitlines()] == ids.tolist()
    assert [float(line.split()[1]) for line in printed.splitlines()] == pytest.approx(distances, rel=1e-5)
