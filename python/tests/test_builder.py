"""Building in batches, hearing of progress, and stopping."""

import os

import pytest

import lshdb


def test_batches_make_the_file_that_one_array_does(index, path, vectors):
    other = path.with_name("b.lsh")
    with lshdb.Builder(other, dim=12, metric="l2", meta={"model": "one"}) as builder:
        for batch in [vectors[:0], vectors[:1], vectors[1:]]:
            builder.add(batch)
        assert not other.exists()
    assert other.read_bytes() == path.read_bytes()


def test_a_builder_that_has_finished_takes_no_more(path, vectors):
    with lshdb.Builder(path, dim=12, metric="l2") as builder:
        builder.add(vectors)
        assert builder.finish().rows == 200
    with pytest.raises(lshdb.InputError, match="finished"):
        builder.add(vectors)


def test_a_block_that_raises_or_abandons_leaves_nothing(path, vectors):
    with pytest.raises(ZeroDivisionError), lshdb.Builder(path, dim=12, metric="l2") as builder:
        builder.add(vectors)
        raise ZeroDivisionError
    with lshdb.Builder(path, dim=12, metric="l2") as builder:
        builder.add(vectors)
        builder.abandon()
    assert os.listdir(path.parent) == []


def test_a_block_that_swallows_a_failed_add_does_not_end_as_if_it_had_built(path, vectors):
    with pytest.raises(lshdb.InputError, match="abandoned"), lshdb.Builder(path, dim=12, metric="l2") as builder:
        builder.add(vectors)
        with pytest.raises(lshdb.InputError, match="dimensions"):
            builder.add(vectors[:, :5])
    assert os.listdir(path.parent) == []


def test_progress_reports_each_stage_in_order(path, vectors):
    reports = []
    lshdb.build(path, vectors, metric="l2", progress=lambda *report: reports.append(report))
    lshdb.open(path).verify(progress=lambda *report: reports.append(report))
    stages = list(dict.fromkeys(stage for stage, _, _ in reports))
    assert stages == ["reading", "training", "hashing", "writing", "calibrating", "verifying"]
    assert all(0 <= done <= total for _, done, total in reports)
    assert reports[-1][1:] == (path.stat().st_size,) * 2


def test_bars_are_not_drawn_where_there_is_no_terminal(path, vectors, capfd):
    lshdb.build(path, vectors, metric="l2", progress=True)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("stage", ["reading", "training", "hashing", "writing", "calibrating"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_what_the_callback_raises_stops_the_build_and_leaves_the_old_index(index, path, vectors, stage, error):
    def stop(now, done, total):
        if now == stage:
            raise error

    with pytest.raises(error):
        lshdb.build(path, vectors, metric="cosine", force=True, progress=stop)
    assert (lshdb.open(path).digest, os.listdir(path.parent)) == (index.digest, [path.name])
