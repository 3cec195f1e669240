"""The transformer beside scikit-learn's own, and under the programs that take one."""

import os
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline

import lshdb
from lshdb.sklearn import NeighborsTransformer


def run(script, **environment):
    ran = subprocess.run([sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_every_estimator_check_passes():
    # Without this variable, which scipy reads on import, one check is skipped.
    script = """
from sklearn.utils.estimator_checks import check_estimator
from lshdb.sklearn import NeighborsTransformer
for options in ({}, {"metric": "cosine", "mode": "connectivity"}):
    results = check_estimator(NeighborsTransformer(**options), on_fail=None)
    assert len(results) > 40 and not (left := [it for it in results if it["status"] != "passed"]), left
"""
    run(script, SCIPY_ARRAY_API="1")


def test_umap_keeps_the_digits_apart():
    script = """
import numpy as np, umap
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors
from lshdb.sklearn import NeighborsTransformer
rows, labels = (it[:120] for it in load_digits(n_class=3, return_X_y=True))
distances, ids = NeighborsTransformer(n_neighbors=8).fit(rows).kneighbors(rows)
# The rows that UMAP is given hold nothing, so all that it knows comes from the neighbours.
noise = np.random.default_rng(1).random(rows.shape)
mapped = umap.UMAP(n_neighbors=8, n_epochs=20, random_state=1, precomputed_knn=(ids, distances)).fit_transform(noise)
assert (labels[NearestNeighbors(n_neighbors=3).fit(mapped).kneighbors()[1]] == labels[:, None]).mean() > 0.9
"""
    # On so few rows, compiling would take far longer than running.
    run(script, NUMBA_DISABLE_JIT="1")


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("metric", ["minkowski", "sqeuclidean", "cosine"])
def test_graphs_are_those_of_scikit_learn(vectors, metric, mode):
    ours, theirs = (kind(metric=metric, mode=mode) for kind in (NeighborsTransformer, KNeighborsTransformer))
    ours.set_params(recall=1)
    for graph in (
        lambda it: it.fit_transform(vectors[:150]),
        lambda it: it.transform(vectors[150:]),
        lambda it: it.kneighbors_graph(n_neighbors=3, mode=mode),
    ):
        found, expected = graph(ours), graph(theirs)
        assert type(found) is type(expected) and found.indices.tolist() == expected.indices.tolist()
        np.testing.assert_allclose(found.data, expected.data, rtol=1e-5, atol=1e-5)
    assert ours.transform(csr_array(vectors)).indices.tolist() == theirs.transform(vectors).indices.tolist()


def test_rows_far_from_the_origin_keep_their_neighbours(vectors):
    expected = KNeighborsTransformer().fit(vectors).kneighbors()[1]
    assert (NeighborsTransformer(recall=1).fit(vectors.astype(float) + 1e9).kneighbors()[1] == expected).all()


def test_zero_rows_are_at_one_from_all_others_under_cosine():
    rows = np.array([[1.0, 0], [0, 0], [-1, 0]])
    distances, ids = NeighborsTransformer(metric="cosine", n_neighbors=3).fit(rows).kneighbors(rows)
    assert (ids.tolist(), distances.tolist()) == ([[0, 1, 2], [1, 0, 2], [2, 1, 0]], [[0, 1, 2], [0, 1, 1], [0, 1, 2]])
    without = NeighborsTransformer(metric="cosine", n_neighbors=2).fit(rows[::2])
    assert without.kneighbors(rows)[0].tolist() == [[0, 2], [1, 1], [0, 2]]
    assert without.kneighbors(rows[1:2])[0].tolist() == [[1, 1]]


def test_a_pipeline_pickles_whole_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    rows, labels = load_digits(return_X_y=True)
    pipeline = make_pipeline(NeighborsTransformer(), KNeighborsClassifier(metric="precomputed"))
    saved = pickle.dumps(pipeline.fit(rows[:1500], labels[:1500]))
    del pipeline
    assert pickle.loads(saved).score(rows[1500:], labels[1500:]) > 0.94
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("options", [{"metric": "manhattan"}, {"p": 1}, {"recall": 0}, {"n_neighbors": 200}])
def test_what_it_cannot_do_is_refused(vectors, options):
    with pytest.raises(lshdb.InputError):
        NeighborsTransformer(**options).fit_transform(vectors)
