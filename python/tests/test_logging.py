"""Events, through `logging` and through the command's -v."""

import logging
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from test_process import needs_fork, run_alone

import lshdb


def told(caplog):
    """The messages since the last call."""
    assert {record.name for record in caplog.records} <= {"lshdb"}
    messages = caplog.messages
    caplog.clear()
    return messages


def test_opens_commits_merges_and_refreshes_are_logged_as_their_calls_return(tmp_path, vectors, caplog):
    caplog.set_level(logging.INFO, "lshdb")
    path = tmp_path / "100% live"
    with lshdb.Store.create(path, dim=12, metric="l2") as store:
        assert told(caplog) == [f"opened {path} for writing"]
        reader = lshdb.open(path)
        assert told(caplog) == [f"opened {path}: 0 rows"]
        store.append(vectors)
        [commit] = told(caplog)
        assert commit.startswith(f"committed to {path}") and commit.endswith("200 appended, 0 replaced, 0 deleted")
        store.compact()
        began, ended = told(caplog)
        assert began == f"merging 200 rows in {path}" and ended.startswith(f"merged in {path}")
        assert reader.refresh() and not reader.refresh()
        assert told(caplog) == [f"refreshed {path}: 200 rows, from 0"]


def test_plans_follow_the_level_whenever_it_is_changed(path, caplog):
    rows = np.random.default_rng(1).standard_normal((6000, 8), dtype=np.float32)
    caplog.set_level(logging.INFO, "lshdb")
    lshdb.build(path, rows, metric="l2", payloads={"word": ["hush"] * 10 + ["other"] * 5990})
    index = lshdb.open(path)
    assert told(caplog)[0].startswith("built an index of 6000 rows")
    for _ in range(2):
        caplog.set_level(logging.INFO, "lshdb")
        index.search(rows[0])
        assert told(caplog) == []
        caplog.set_level(logging.DEBUG, "lshdb")
        for queries, options, expected in [
            (rows[0], {"route": "codes"}, "route codes, since it was asked for"),
            (rows[:600], {"recall": 1}, "route exact, since the recall is 1"),
            (rows[0], {"where": "word = 'hush'"}, "10 of a part's 6000 rows: route exact, since the rows are few"),
            (rows[0], {}, "since it is the cheapest"),
        ]:
            index.search(queries, **options)
            [plan] = told(caplog)
            assert expected in plan and "hush" not in plan


def test_a_merge_in_the_background_keeps_its_time(tmp_path, vectors, caplog):
    lshdb.build(tmp_path / "live", vectors, metric="l2", store=True)
    (part,) = (tmp_path / "live").glob("part-*")
    caplog.set_level(logging.INFO, "lshdb")
    with lshdb.Store.open(tmp_path / "live") as store:
        store.delete(range(150))
        deadline = time.monotonic() + 60
        while part.exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        done = time.time()
    [began] = [record for record in caplog.records if record.message.startswith("merging 50 rows")]
    assert began.created <= done


DAMAGED_STORE = """
    import logging, pathlib, time
    lshdb.build("live", rows, metric="l2", store=True)
    store = lshdb.Store.open("live")
    at = next(segment["offset"] for segment in store.info()["segments"] if segment["name"] == "vectors")
    with next(pathlib.Path("live").glob("part-*")).open("r+b") as file:
        file.seek(at)
        file.write(b"damage")
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows lets nobody write to a mapped file")
def test_nothing_is_shown_by_default(tmp_path, capfd):
    script = """
    store.delete(range(300))
    while not store.merge_failure:
        time.sleep(0.01)
    store.close(wait=False)
    """
    run_alone(DAMAGED_STORE + script, tmp_path)
    assert capfd.readouterr() == ("", "")


def test_a_store_that_is_dropped_amid_a_merge_does_not_hang_and_the_exit_tells_of_it(tmp_path, capfd):
    script = """
        import logging
        logging.basicConfig(level="DEBUG")
        lshdb.build("live", np.tile(rows, (20, 1)), metric="l2", store=True)
        store = lshdb.Store.open("live")
        store.delete(range(5000))
        del store
    """
    run_alone(script, tmp_path)
    shown = capfd.readouterr().err
    assert "a merge was stopped in" in shown or "merged in" in shown


@needs_fork
def test_a_forked_child_logs_its_own_events_and_not_those_that_wait_in_its_parent(tmp_path, capfd):
    script = """
        import logging
        logging.basicConfig(level="INFO")
        lshdb.build("live", rows, metric="l2", store=True)
        store = lshdb.Store.open("live")
        store.delete(range(300))
        del store
        if os.fork() == 0:
            lshdb.open("live")
        else:
            os.wait()
    """
    run_alone(script, tmp_path)
    shown = capfd.readouterr().err
    assert shown.count("a merge was stopped in") + shown.count("merged in") == 1
    assert shown.count("live: 200 rows") == 1


def test_the_command_that_python_installs_shows_events(index, path):
    arguments = [sys.executable, "-m", "lshdb", "info", "-v", path]
    ran = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert ran.stderr == f"info: opened {path}: 200 rows\n"
