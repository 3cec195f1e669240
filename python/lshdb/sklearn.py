"""lshdb as a neighbours transformer of scikit-learn. It needs the extra `lshdb[sklearn]`."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.neighbors import KNeighborsTransformer
from sklearn.utils import check_scalar, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from lshdb import _lshdb
from lshdb._build import Builder
from lshdb.errors import InputError

__all__ = ["NeighborsTransformer"]

_METRICS = ("minkowski", "euclidean", "l2", "sqeuclidean", "cosine")
_BATCH_VALUES = 1 << 22


@contextmanager
def _scratch_file() -> Iterator[Path]:
    """An open index keeps its file after the name has gone, so a process that is killed later leaves nothing."""
    with TemporaryDirectory(prefix="lshdb-", ignore_cleanup_errors=True) as folder:
        yield Path(folder) / "fitted.lsh"


class _Fitted:
    """An index that has no path, and so pickles as its bytes."""

    def __init__(self, path: Path):
        self.index = _lshdb.open(path)

    def __getstate__(self) -> bytes:
        with _scratch_file() as path:
            self.index.pack(path)
            return path.read_bytes()

    def __setstate__(self, content: bytes) -> None:
        with _scratch_file() as path:
            path.write_bytes(content)
            self.index = _lshdb.open(path)


class NeighborsTransformer(KNeighborsTransformer):  # type: ignore[misc]
    """`KNeighborsTransformer` on an index, which `fit` builds in the temporary directory.

    `recall` is the expected share of the true neighbours that are found. `metric` is euclidean, under any of its names,
    "sqeuclidean" or "cosine". Every core is used unless `n_jobs` is given. `algorithm` and `leaf_size` have no effect.
    """

    def __init__(
        self,
        *,
        mode: Literal["distance", "connectivity"] = "distance",
        n_neighbors: int = 5,
        recall: float = 0.95,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ):
        super().__init__(
            mode=mode,
            n_neighbors=n_neighbors,
            algorithm=algorithm,
            leaf_size=leaf_size,
            metric=metric,
            p=p,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.recall = recall

    def _threads(self) -> int | None:
        return None if self.n_jobs is None else int(effective_n_jobs(self.n_jobs))

    def _batches(self, X: Any) -> Iterator[NDArray[Any]]:
        """The rows as the index takes them, a dense batch at a time."""
        for batch in gen_batches(X.shape[0], max(1, _BATCH_VALUES // X.shape[1])):
            rows = X[batch].toarray() if issparse(X) else X[batch]
            rows = rows if self._origin is None else rows - self._origin
            yield np.column_stack([rows, ~rows.any(axis=1)]) if self._marks_zero_rows else rows

    def fit(self, X: Any, y: object = None) -> Self:
        """Builds an index of the rows of `X`."""
        self._validate_params()
        if self.metric not in _METRICS or (self.metric == "minkowski" and self.p != 2) or self.metric_params:
            raise InputError(f"the metric must be one of {', '.join(_METRICS)}, with p=2 and no metric_params")
        if not 0 < self.recall <= 1:
            raise InputError(f"recall must be above 0 and at most 1, not {self.recall}")
        X = validate_data(self, X, accept_sparse="csr")
        is_cosine = self.metric == "cosine"
        self.effective_metric_ = self.metric if self.metric in ("cosine", "sqeuclidean") else "euclidean"
        self.effective_metric_params_: dict[str, Any] = {}
        self.n_samples_fit_ = self._n_features_out = X.shape[0]
        # Rounding to float32 would blur rows that lie far from the origin, as coordinates and times do.
        is_moved = not is_cosine and not issparse(X) and not np.can_cast(X.dtype, np.float32)
        self._origin = np.clip(0, X.min(axis=0), X.max(axis=0)).astype(np.float64) if is_moved else None
        # A zero row has no cosine, and no search would find it. On an axis of its own, it is at 1 from every other row.
        self._marks_zero_rows = False
        self._marks_zero_rows = is_cosine and not all(rows.any(axis=1).all() for rows in self._batches(X))
        dim, threads = X.shape[1] + self._marks_zero_rows, self._threads()
        with _scratch_file() as path:
            with Builder(path, dim=dim, metric="cosine" if is_cosine else "l2", threads=threads) as builder:
                for rows in self._batches(X):
                    builder.add(rows)
            self._fitted = _Fitted(path)
        return self

    def _search(self, rows: NDArray[Any], k: int) -> tuple[NDArray[Any], NDArray[Any]]:
        # Any rows are the nearest to a zero query, at a distance of 1.
        ids, distances = np.tile(np.arange(k), (len(rows), 1)), np.ones((len(rows), k))
        asked = rows.any(axis=1) if self.effective_metric_ == "cosine" else slice(None)
        found = self._fitted.index.search(rows[asked], k, recall=self.recall, threads=self._threads())
        ids[asked], distances[asked] = found
        return ids, distances

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances and numbers of the fitted rows nearest to each of `X`. Without it, to each fitted row."""
        check_is_fitted(self)
        k = check_scalar(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors", Integral, min_val=1)
        if X is not None:
            X = validate_data(self, X, accept_sparse="csr", reset=False)
        if k + (X is None) > self.n_samples_fit_:
            relation, rows = "<" if X is None else "<=", self.n_samples_fit_
            raise InputError(
                f"Expected n_neighbors {relation} n_samples_fit, but n_neighbors = {k}, n_samples = {rows}"
            )
        if X is None:
            ids, distances = self._fitted.index.neighbors(k, recall=self.recall, threads=self._threads())
        else:
            ids, distances = map(np.vstack, zip(*(self._search(rows, k) for rows in self._batches(X)), strict=True))
        ids, distances = ids.astype(np.intp), distances.astype(np.float64)
        distances = distances**2 if self.effective_metric_ == "sqeuclidean" else distances
        return (distances, ids) if return_distance else ids
