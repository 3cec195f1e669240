"""Threads, signals and forks."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lshdb

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "large.lsh"
    rows = np.random.default_rng(5).standard_normal((4000, 256), dtype=np.float32)
    lshdb.build(path, rows, metric="l2")
    return lshdb.open(path), rows


@contextmanager
def once_the_gil_is_released(action):
    """Runs `action` on another thread, which can get the GIL only when this one gives it up of its own accord."""
    armed = []

    def wait():
        while not armed:
            time.sleep(0.0002)
        action()

    thread, interval = threading.Thread(target=wait), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        armed.append(True)
        yield
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize("call", ["one query", "batch", "verify", "finish"])
def test_another_thread_runs_during_a_call(large, path, call):
    (index, rows), ran = large, []
    builders = [lshdb.Builder(path.with_name(str(n)), dim=256, metric="l2") for n in range(5)]
    for builder in builders:
        builder.add(rows[:1000])
    calls = {
        "one query": [lambda: index.search(rows[0])] * 5000,
        "batch": [lambda: index.search(rows[:50], threads=1)] * 500,
        "verify": [index.verify] * 500,
        "finish": [builder.finish for builder in builders],
    }[call]
    with once_the_gil_is_released(lambda: ran.append(True)):
        while calls and not ran:
            calls.pop()()
        assert ran


def test_ctrl_c_stops_a_build_that_has_no_callback(index, path):
    builder = lshdb.Builder(path, dim=64, metric="l2", key_bits=12, threads=1, force=True)
    builder.add(np.random.default_rng(6).standard_normal((100_000, 64), dtype=np.float32))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), once_the_gil_is_released(lambda: signal.raise_signal(signal.SIGINT)):
            builder.finish()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (lshdb.open(path).digest, os.listdir(path.parent)) == (index.digest, [path.name])


def test_threads_that_share_an_index_get_the_answers_of_one(large):
    index, rows = large
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda row: index.search(row, route="buckets").ids, rows[:100]))
    assert_array_equal(answers, index.search(rows[:100], route="buckets").ids)


def run_alone(script, directory):
    """A fork inside pytest would copy pytest. The time limit turns a hang into a failure."""
    start = "import os, sys, numpy as np, lshdb\nrows = np.random.default_rng(7).standard_normal((500, 8))\n"
    subprocess.run([sys.executable, "-c", start + textwrap.dedent(script)], cwd=directory, check=True, timeout=120)


@needs_fork
def test_a_child_forked_after_a_search_can_search_and_build(tmp_path):
    script = """
        import signal
        lshdb.build("a.lsh", rows, metric="l2", threads=2)
        index = lshdb.open("a.lsh")
        right = index.search(rows, threads=2).ids
        if os.fork() == 0:
            signal.alarm(100)
            assert lshdb.build("b.lsh", rows, metric="l2", threads=2).digest == index.digest
            sys.exit(int((index.search(rows, threads=2).ids != right).any()))
        assert os.wait()[1] == 0
        assert (index.search(rows, threads=2).ids == right).all()
    """
    run_alone(script, tmp_path)


@needs_fork
def test_the_exit_of_a_child_does_no_harm_to_a_build_in_its_parent(tmp_path):
    script = """
        with lshdb.Builder("a.lsh", dim=8, metric="l2", threads=2) as builder:
            builder.add(rows)
            if os.fork() == 0:
                sys.exit(0)
            assert os.wait()[1] == 0
        assert len(lshdb.open("a.lsh", verify=True)) == 500
    """
    run_alone(script, tmp_path)
