"""A mapped file that is cut short or overwritten in the middle of a call. Each case has a process of its own."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest
from test_process import run_alone

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds its nameless files in /proc")

START = """
    import faulthandler, mmap, pytest, shutil, threading
    rows = np.random.default_rng(7).standard_normal((5200, 8), dtype=np.float32)
    def build(path, rows=rows, **options):
        lshdb.build(path, rows, metric="l2", payloads={"n": rows[:, 0]}, force=True, **options)
    def until_it_is_cut(path, call):
        threading.Timer(0.05, os.truncate, [path, 4096]).start()
        with pytest.raises(lshdb.ChangedError):
            while True:
                call()
"""


def run(script, directory):
    run_alone(textwrap.dedent(START) + textwrap.dedent(script), directory)


def test_every_call_that_reads_a_file_which_is_cut_short_raises_and_a_refresh_recovers(tmp_path):
    script = """
        build("sound.lsh")
        calls = [
            lambda: index.search(rows[:500]),
            lambda: index.search(rows[:500], exact=True, select="all"),
            lambda: index.ids_where("n > ?", [np.random.rand()]),
            lambda: index.get(range(5200)),
            lambda: index.info(),
            lambda: index.verify(deep=True),
            lambda: index.export("out.npy", force=True),
            lambda: index.pack("out.lsh", force=True, retrain=True),
            lambda: lshdb.merge([index], "out.lsh", force=True),
            lambda: lshdb.dedup(rows[:500], against=index, radius=1),
        ]
        right = lshdb.open("sound.lsh").search(rows[:50]).ids
        for call in calls:
            shutil.copy("sound.lsh", "a.lsh")
            index = lshdb.open("a.lsh")
            until_it_is_cut("a.lsh", call)
            shutil.copy("sound.lsh", "a.lsh")
            assert index.refresh()
            assert (index.search(rows[:50]).ids == right).all()
    """
    run(script, tmp_path)


def test_a_file_that_is_overwritten_back_and_forth_gives_no_mixed_answer(tmp_path):
    script = """
        build("a.lsh")
        sound = open("a.lsh", "rb").read()
        index, file = lshdb.open("a.lsh"), os.open("a.lsh", os.O_WRONLY)
        search = lambda: index.search(rows[:300], where="n > 0.5", exact=False, threads=1).ids
        right = search()
        index = lshdb.open("a.lsh")
        index.search(rows, exact=True)

        def meddle():
            for _ in range(40):
                # The size stays, and a call may begin and end on the same header.
                for body in [sound[4096:] + sound[:4096], sound]:
                    os.pwrite(file, body, 0)
                    threading.Event().wait(0.004)

        other = threading.Thread(target=meddle)
        other.start()
        while other.is_alive():
            try:
                assert (search() == right).all()
            except (lshdb.ChangedError, lshdb.CorruptError):
                pass
        assert (search() == right).all()
    """
    run(script, tmp_path)


@pytest.mark.parametrize("size", [0, 4096])
def test_a_single_search_notices_what_was_done_to_the_file_since_the_last(tmp_path, size):
    script = f"""
        build("a.lsh")
        index = lshdb.open("a.lsh")
        search = lambda: index.search(rows[0], exact=True).ids.tolist()
        right, sound = search(), open("a.lsh", "rb").read()
        os.utime("a.lsh")
        assert search() == right
        with open("a.lsh", "r+b") as file:
            file.write(sound.replace(rows[0].tobytes(), rows[1].tobytes()))
        pytest.raises(lshdb.CorruptError, search)
        faulthandler.enable()
        os.truncate("a.lsh", {size})
        pytest.raises(lshdb.ChangedError, search)
    """
    run(script, tmp_path)


def test_touching_renaming_or_removing_a_file_during_a_call_is_no_error(tmp_path):
    script = """
        build("a.lsh")
        index = lshdb.open("a.lsh")
        right = index.search(rows[:2000]).ids
        for change in ["touch a.lsh", "chmod 600 a.lsh", "mv a.lsh b.lsh", "rm b.lsh"]:
            other = threading.Thread(target=os.system, args=[change])
            other.start()
            while other.is_alive():
                assert (index.search(rows[:2000]).ids == right).all()
    """
    run(script, tmp_path)


# A dedup holds its vectors in memory, unless they take over a third of it.
@pytest.mark.parametrize(
    "job", ["lshdb.build('a.lsh', ", "lshdb.dedup(threshold=0.9, memory='16M', rows="], ids=["build", "dedup"]
)
def test_a_temporary_file_that_cannot_be_read_back_fails_its_job(tmp_path, job):
    script = f"""
        import pyarrow as pa
        nameless = []
        values = np.random.default_rng(1).standard_normal((6, 2000 * 128), dtype=np.float32)
        values += 20 * values[0]  # Near copies, whose rows a dedup must read again.
        tables = [pa.record_batch({{"vector": pa.FixedSizeListArray.from_arrays(some, 128)}}) for some in values]
        def batches():
            yield from tables
            paths = [f"/proc/self/fd/{{number}}" for number in range(3, 50)]
            nameless.extend(open(path, "r+b") for path in paths if os.path.isfile(path) and not os.stat(path).st_nlink)
        def fail(*_):
            mapped = [int(line.split()[4]) for line in open("/proc/self/maps")]
            for file in nameless:
                if os.fstat(file.fileno()).st_ino in mapped:
                    file.truncate(0)
        with pytest.raises(lshdb.DiskError, match="temporary file"):
            {job}pa.RecordBatchReader.from_batches(tables[0].schema, batches()), metric="cosine", progress=fail)
        assert os.listdir() == []
        lshdb.build("a.lsh", rows[:100], metric="l2")
    """
    run(script, tmp_path)


# Python's handler, and when it is set or taken away.
HANDLERS = {
    "none": ("", ""),
    "before": ("faulthandler.enable()", ""),
    "after": ("", "faulthandler.enable()"),
    "removed": ("faulthandler.enable()", "faulthandler.disable()"),
    "after, and removed": ("", "faulthandler.enable(); index.search(rows[0]); faulthandler.disable()"),
}


@pytest.mark.parametrize("handler", HANDLERS)
def test_our_faults_are_errors_and_others_still_end_the_process(tmp_path, handler):
    before, after = HANDLERS[handler]
    script = f"""
        {before}
        build("a.lsh", rows[:1000])
        index = lshdb.open("a.lsh")
        {after}
        until_it_is_cut("a.lsh", lambda: index.search(rows[:2000]))
        print("survived", flush=True)
        with open("a.lsh", "rb") as file:
            foreign = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        os.truncate("a.lsh", 0)
        foreign[0]
    """
    start = "import os, resource, numpy as np, lshdb\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
    program = [sys.executable, "-c", start + textwrap.dedent(START) + textwrap.dedent(script)]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONFAULTHANDLER"}
    ran = subprocess.run(
        program, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120, check=False
    )
    assert (ran.stdout, ran.returncode) == ("survived\n", -signal.SIGBUS), ran.stderr
    assert ran.stderr.count("Bus error") == (handler in ("before", "after"))
