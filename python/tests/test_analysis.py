"""Planning, evaluating and calibrating, under the same words as the command."""

import json
import math
import threading
import typing

import numpy as np
import pytest

import lshdb


def assert_is(value, kind):
    """Holds a result to the keys of its declared type, at every depth."""
    if typing.is_typeddict(kind):
        hints = typing.get_type_hints(kind)
        assert value.keys() == hints.keys()
        for key, hint in hints.items():
            assert_is(value[key], hint)
    elif inner := next(filter(typing.is_typeddict, typing.get_args(kind)), None):
        assert value
        for item in value if isinstance(value, list) else [value]:
            assert_is(item, inner)


def test_a_plan_is_the_one_that_the_command_gives(command):
    plan = lshdb.plan(threshold=0.5, key_bits=4, tables=8)
    assert_is(plan, lshdb.Plan)
    assert (plan["near"]["candidate"], plan["far"]["candidate"]) == pytest.approx((0.828040, 0.403281), abs=1e-6)
    ran = command("plan --radius 2 --recall 0.9 --far 5 --rows 777 --band-width 6")
    assert lshdb.plan(radius=2, recall=0.9, far=5, rows=777, band_width=6) == json.loads(ran.stdout)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"family": "sphere"}, "eval"), ({"threshold": 2}, "threshold"), ({"radius": 1, "tables": -1}, "tables")],
)
def test_a_bad_plan_is_bad_input(options, words):
    with pytest.raises(lshdb.InputError, match=words):
        lshdb.plan(**options)


def test_an_evaluation_is_the_one_that_the_command_gives(index, vectors, tmp_path, command):
    np.save(tmp_path / "queries.npy", vectors[:50] + 2)
    ours = index.eval(vectors[:50] + 2, k=3, recall=0.7, min_recall=0.5, sample=40, route="codes", compare=True)
    assert_is(ours, lshdb.Evaluation)
    ran = command("eval a.lsh queries.npy -k 3 --recall 0.7 --min-recall 0.5 --sample 40 --route codes")
    theirs = json.loads(ran.stdout)
    for key in ("queries", "k", "asked", "recall", "passed", "collisions", "drift"):
        assert ours[key] == theirs[key]
    assert (ours["queries"], ours["passed"], ours["ladder"][0]["route"]) == (40, True, "codes")
    assert "shifted mean" in [sign["symptom"] for sign in ours["drift"]["signs"] if sign["drifted"]]


def test_eval_lets_other_threads_run_and_can_be_stopped(index):
    ticks, done = [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(None)

    ticker = threading.Thread(target=tick)
    ticker.start()
    before = len(ticks)
    index.eval(compare=True)
    during = len(ticks) - before
    done.set()
    ticker.join()
    assert during > 3
    with pytest.raises(ZeroDivisionError):
        index.eval(progress=lambda *_: 1 / 0)


def test_a_report_replaces_a_file_only_when_forced_and_never_the_index(index, path, tmp_path):
    report = tmp_path / "report.html"
    report.write_text("old")
    with pytest.raises(lshdb.ExistsError):
        index.eval(report=report)
    with pytest.raises(lshdb.InputError, match="over the index"):
        index.eval(report=path, force=True)
    assert report.read_text() == "old"
    index.eval(report=report, force=True)
    assert "<svg" in report.read_text()
    index.verify()


def test_calibrating_moves_the_index_to_the_rewritten_file(index, path, vectors):
    before = index.digest
    with pytest.raises(lshdb.InputError, match="100"):
        index.calibrate(vectors[:5])
    index.calibrate(vectors.astype(np.float64) + 1)
    assert before != index.digest == lshdb.open(path).digest


def test_two_codes_give_an_agreement_an_angle_and_a_cosine(path):
    pair = [[1, 0], [0.5, math.sqrt(0.75)]]
    lshdb.build(path, pair, metric="cosine", family="hyperplane", code_bits=4096)
    a, b = (row["codes"][0]["bytes"] for row in lshdb.open(path).hash(pair))
    agreement = lshdb.Agreement(a, bytes.fromhex(b), 4096)
    estimates = agreement.share, agreement.estimated_angle, agreement.estimated_cosine
    assert estimates == pytest.approx((2 / 3, math.pi / 3, 1 / 2), abs=0.07)
    assert lshdb.Agreement(b"\xf5", "04", 4).differing_bits == 1
    for bad in [(b"\0", b"\0", 9), ("zz", "00", 1), (None, b"\0", 1), (b"\0", b"\0", -1)]:
        with pytest.raises(lshdb.InputError):
            lshdb.Agreement(*bad)
