import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Self, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["Builder", "Found", "Index", "__version__", "open"]
__version__: str

@final
class Found:
    @property
    def ids(self) -> NDArray[Any]: ...
    @property
    def distances(self) -> NDArray[np.float32]: ...
    @property
    def explain(self) -> list[dict[str, Any]] | None: ...

@final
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
    def get(self, ids: int | str | Iterable[int] | Iterable[str]) -> NDArray[np.float32]: ...
    def info(self) -> dict[str, Any]: ...
    def verify(self, *, progress: bool | Callable[[str, int, int], object] | None = None) -> None: ...
    def refresh(self) -> bool: ...
    @property
    def dim(self) -> int: ...
    @property
    def metric(self) -> str: ...
    @property
    def digest(self) -> str: ...
    @property
    def meta(self) -> dict[str, str]: ...
    def __len__(self) -> int: ...

@final
class Builder:
    def __new__(
        cls,
        path: str | os.PathLike[str],
        dim: int,
        *,
        metric: str,
        progress: bool | Callable[[str, int, int], object] | None = None,
        **options: object,
    ) -> Self: ...
    def add(self, vectors: ArrayLike, ids: Iterable[Any] | None, more: int) -> None: ...
    def finish(self) -> dict[str, Any]: ...
    def abandon(self) -> None: ...

def open(
    path: str | os.PathLike[str],
    *,
    verify: bool = False,
    warm: bool = False,
    io: Literal["mmap", "pread"] = "mmap",
    expect: Mapping[str, str] | None = None,
    digest: str | None = None,
) -> Index: ...
