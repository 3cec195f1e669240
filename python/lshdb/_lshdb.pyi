import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Self, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from lshdb._build import Built
from lshdb.analysis import Evaluation, Plan

_Progress = bool | Callable[[str, int, int], object] | None

__all__ = ["Agreement", "Builder", "Changes", "Found", "Index", "Writer", "__version__", "open", "plan"]
__version__: str

@final
class Found:
    @property
    def ids(self) -> NDArray[Any]: ...
    @property
    def distances(self) -> NDArray[np.float32]: ...
    @property
    def explain(self) -> list[dict[str, Any]] | None: ...

@disjoint_base
class Index:
    def search(
        self,
        queries: ArrayLike,
        k: int = 10,
        *,
        recall: float = ...,
        exact: bool = False,
        route: Literal["buckets", "codes", "exact"] | None = None,
        threads: int | None = None,
        explain: bool = False,
    ) -> Found: ...
    def range_search(
        self,
        queries: ArrayLike,
        radius: float,
        *,
        k: int | None = None,
        recall: float = ...,
        exact: bool = False,
        route: Literal["buckets", "codes", "exact"] | None = None,
        threads: int | None = None,
        explain: bool = False,
    ) -> list[Found]: ...
    def hash(self, vectors: ArrayLike) -> list[dict[str, Any]]: ...
    def bit_balance(self, vectors: ArrayLike) -> list[dict[str, Any]]: ...
    def eval(
        self,
        queries: ArrayLike | None = None,
        k: int = 10,
        *,
        recall: float = ...,
        min_recall: float | None = None,
        sample: int = ...,
        route: Literal["buckets", "codes", "exact"] | None = None,
        compare: bool = False,
        report: str | os.PathLike[str] | None = None,
        force: bool = False,
        threads: int | None = None,
        progress: _Progress = None,
    ) -> Evaluation: ...
    def calibrate(
        self,
        queries: ArrayLike,
        *,
        threads: int | None = None,
        progress: _Progress = None,
    ) -> None: ...
    def get(self, ids: int | str | Iterable[int] | Iterable[str]) -> NDArray[np.float32]: ...
    def info(self) -> dict[str, Any]: ...
    def verify(self, *, progress: _Progress = None) -> None: ...
    def refresh(self) -> bool: ...
    @property
    def dim(self) -> int: ...
    @property
    def metric(self) -> str: ...
    @property
    def digest(self) -> str: ...
    @property
    def meta(self) -> dict[str, str]: ...
    def pack(
        self,
        path: str | os.PathLike[str],
        *,
        force: bool = False,
        threads: int | None = None,
        progress: _Progress = None,
    ) -> Built: ...
    def unpack(
        self,
        path: str | os.PathLike[str],
        *,
        force: bool = False,
        threads: int | None = None,
        progress: _Progress = None,
    ) -> Built: ...
    def __contains__(self, id: int | str, /) -> bool: ...
    def __len__(self) -> int: ...

@final
class Changes:
    def add(self, rows: ArrayLike, ids: Iterable[Any] | None, upsert: bool) -> None: ...
    def delete(self, ids: int | str | Iterable[int] | Iterable[str]) -> None: ...
    def abandon(self) -> None: ...

@disjoint_base
class Writer(Index):
    def __new__(
        cls, path: str | os.PathLike[str], *, dim: int | None = None, metric: str | None = None, **options: object
    ) -> Self: ...
    def snapshot(self) -> Index: ...
    def compact(self, *, retrain: bool = False, progress: _Progress = None) -> None: ...
    def settle(self) -> None: ...
    def close(self, *, wait: bool = True) -> None: ...
    def _changes(self) -> Changes: ...
    def _commit(self, changes: Changes) -> dict[str, Any]: ...

@final
class Builder:
    def __new__(
        cls,
        path: str | os.PathLike[str],
        dim: int,
        *,
        metric: str,
        progress: _Progress = None,
        **options: object,
    ) -> Self: ...
    def add(self, vectors: ArrayLike, ids: Iterable[Any] | None, more: int) -> None: ...
    def finish(self) -> dict[str, Any]: ...
    def abandon(self) -> None: ...

@final
class Agreement:
    def __new__(cls, a: bytes | str, b: bytes | str, bits: int) -> Self: ...
    @property
    def differing_bits(self) -> int: ...
    @property
    def share(self) -> float: ...
    @property
    def estimated_angle(self) -> float: ...
    @property
    def estimated_cosine(self) -> float: ...

def plan(
    *,
    threshold: float | None = None,
    radius: float | None = None,
    recall: float = ...,
    far: float | None = None,
    rows: int = ...,
    family: Literal["hyperplane", "pstable", "minhash"] | None = None,
    key_bits: int | None = None,
    tables: int | None = None,
    band_width: float | None = None,
) -> Plan: ...
def open(
    path: str | os.PathLike[str],
    *,
    verify: bool = False,
    warm: bool = False,
    io: Literal["mmap", "pread"] = "mmap",
    expect: Mapping[str, str] | None = None,
    digest: str | None = None,
) -> Index: ...
