import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, Unpack, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from lshdb._batches import Batch, Document, Ids, Rows
from lshdb._build import Built
from lshdb._names import PlannedFamily
from lshdb._save import SaveOptions
from lshdb.analysis import Evaluation, Plan

_Progress = bool | Callable[[str, int, int], object] | None
_Params = Sequence[Any] | Mapping[str, Any] | None
_Piece = tuple[NDArray[Any] | list[Any], NDArray[Any] | None, dict[str, Any], bool]
_Links = tuple[NDArray[np.int64], NDArray[np.float32]]

__all__ = [
    "UNREADABLE_KEY",
    "Agreement",
    "Builder",
    "Changes",
    "Deduper",
    "Filter",
    "Found",
    "Index",
    "Joined",
    "Scan",
    "Table",
    "TypedColumns",
    "Writer",
    "__version__",
    "as_id_array",
    "bit_strings",
    "command",
    "filter_json",
    "hand_over_events",
    "links",
    "matches",
    "merge",
    "open",
    "pack_bits",
    "parquet_files",
    "plan",
    "queries_json",
    "read_payloads",
    "salvage",
    "shaped_ids",
    "step_json",
    "untagged",
]
UNREADABLE_KEY: str
__version__: str

@final
class Found:
    @property
    def ids(self) -> NDArray[Any]: ...
    @property
    def distances(self) -> NDArray[np.float32]: ...
    @property
    def payloads(self) -> list[Any] | None: ...
    @property
    def explain(self) -> list[dict[str, Any]] | None: ...
    @property
    def groups(self) -> list[Any] | None: ...
    @property
    def query_ids(self) -> NDArray[Any] | None: ...
    @property
    def cursor(self) -> Any: ...
    @property
    def _columns(self) -> list[str]: ...
    def __iter__(self) -> Iterator[NDArray[Any]]: ...
    def to_arrow(self) -> Any: ...
    def to_pandas(self) -> Any: ...
    @staticmethod
    def _from_fields(
        ids: Any,
        distances: Any,
        payloads: Any,
        explain: Any,
        groups: Any,
        query_ids: Any,
        cursor: Any,
        columns: Sequence[str] = ...,
    ) -> Found: ...

@final
class Scan:
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...
    @property
    def columns(self) -> list[str]: ...

@final
class TypedColumns:
    def __new__(cls, columns: dict[str, list[Any]]) -> Self: ...
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...

@final
class Filter:
    def __new__(cls, condition: str, params: _Params = None) -> Self: ...
    @staticmethod
    def ids(ids: int | str | Ids) -> Filter: ...
    def __and__(self, other: Filter, /) -> Filter: ...
    def __or__(self, other: Filter, /) -> Filter: ...
    def __ror__(self, other: Filter, /) -> Filter: ...
    def __invert__(self) -> Filter: ...
    def __rand__(self, other: Filter, /) -> Filter: ...

@disjoint_base
class Index:
    def search(
        self,
        queries: Rows | Document | None = None,
        k: int = 10,
        *,
        recall: float = ...,
        where: str | Filter | None = None,
        params: _Params = None,
        select: str | Sequence[str] | None = None,
        threshold: float | None = None,
        exact: bool = False,
        route: Literal["links", "buckets", "codes", "exact"] | None = None,
        threads: int | None = None,
        explain: bool = False,
        id: int | str | Ids | None = None,
        include_self: bool = False,
        group_by: str | None = None,
        group_size: int | None = None,
        after: str | Sequence[str] | None = None,
        diversity: float | None = None,
        candidates: int | None = None,
    ) -> Found: ...
    def range_search(
        self,
        queries: Rows | Document | None = None,
        radius: float | None = None,
        *,
        threshold: float | None = None,
        k: int | None = None,
        where: str | Filter | None = None,
        params: _Params = None,
        select: str | Sequence[str] | None = None,
        recall: float = ...,
        exact: bool = False,
        route: Literal["links", "buckets", "codes", "exact"] | None = None,
        threads: int | None = None,
        explain: bool = False,
        id: int | str | Ids | None = None,
        include_self: bool = False,
        group_by: str | None = None,
        group_size: int | None = None,
        after: str | Sequence[str] | None = None,
    ) -> list[Found]: ...
    def neighbors(
        self,
        k: int | None = None,
        *,
        radius: float | None = None,
        threshold: float | None = None,
        recall: float = ...,
        where: str | Filter | None = None,
        params: _Params = None,
        select: str | Sequence[str] | None = None,
        include_self: bool = False,
        group_by: str | None = None,
        group_size: int | None = None,
        exact: bool = False,
        threads: int | None = None,
        progress: _Progress = None,
    ) -> Found: ...
    def scan(
        self, where: str | Filter | None = None, params: _Params = None, *, select: str | Sequence[str] | None = None
    ) -> Scan: ...
    def hash(self, rows: Rows | Document) -> list[dict[str, Any]]: ...
    def bit_balance(self, rows: Rows | Document) -> list[dict[str, Any]]: ...
    def eval(
        self,
        queries: Rows | None = None,
        k: int = 10,
        *,
        threshold: float | None = None,
        recall: float = ...,
        min_recall: float | None = None,
        sample: int = ...,
        route: Literal["links", "buckets", "codes", "exact"] | None = None,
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
    def get(self, ids: int | str | Iterable[int] | Iterable[str]) -> Any: ...
    def payloads(self, ids: int | str | Ids, select: str | Sequence[str] | None = None) -> Any: ...
    def count(self, where: str | Filter | None = None, params: _Params = None) -> int: ...
    def facets(
        self, column: str, where: str | Filter | None = None, params: _Params = None, *, limit: int | None = None
    ) -> dict[Any, int]: ...
    def ids_where(self, where: str | Filter, params: _Params = None) -> NDArray[Any]: ...
    def info(self) -> dict[str, Any]: ...
    def verify(
        self,
        *,
        deep: bool = False,
        threads: int | None = None,
        memory: int | str | None = None,
        progress: _Progress = None,
    ) -> None: ...
    def refresh(self) -> bool: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: BaseException | None, traceback: object, /) -> None: ...
    @property
    def closed(self) -> bool: ...
    @property
    def path(self) -> str: ...
    @property
    def columns(self) -> list[str]: ...
    @property
    def dim(self) -> int: ...
    @property
    def metric(self) -> str: ...
    @property
    def digest(self) -> str: ...
    @property
    def meta(self) -> dict[str, str]: ...
    def pack(self, path: str | os.PathLike[str], **options: Unpack[SaveOptions]) -> Built: ...
    def unpack(self, path: str | os.PathLike[str], **options: Unpack[SaveOptions]) -> Built: ...
    def publish(
        self, url: str, *, force: bool = False, keep: float | None = None, progress: _Progress = None
    ) -> dict[str, int]: ...
    def export(
        self,
        path: str | os.PathLike[str],
        *,
        format: Literal["parquet", "jsonl", "npy"] | None = None,
        force: bool = False,
        progress: _Progress = None,
        where: str | Filter | None = None,
        params: _Params = None,
        select: str | Sequence[str] | None = None,
    ) -> dict[str, Any]: ...
    def __contains__(self, id: int | str, /) -> bool: ...
    def __len__(self) -> int: ...

@final
class Changes:
    def add(self, batch: Batch, upsert: bool) -> None: ...
    def update(self, batch: Batch) -> None: ...
    def delete(self, ids: int | str | Iterable[int] | Iterable[str]) -> None: ...
    def delete_where(self, condition: str | Filter, params: Sequence[Any] | Mapping[str, Any] | None) -> None: ...
    def abandon(self) -> None: ...

@disjoint_base
class Writer(Index):
    def __new__(
        cls,
        path: str | os.PathLike[str],
        *,
        dim: int | None = None,
        metric: str | None = None,
        wait: float = 0.0,
        **options: object,
    ) -> Self: ...
    def snapshot(self) -> Index: ...
    def compact(self, *, retrain: bool = False, progress: _Progress = None) -> None: ...
    def upgrade(self, *, progress: _Progress = None) -> bool: ...
    @property
    def merge_failure(self) -> str | None: ...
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
    def add(self, batch: Batch, more: int) -> None: ...
    def finish(self) -> dict[str, Any]: ...
    def train(self, total_rows: int | None) -> dict[str, Any]: ...
    def abandon(self) -> None: ...

@final
class Deduper:
    def __new__(cls, dim: int, metric: str, options: dict[str, Any], progress: _Progress) -> Self: ...
    def add(self, rows: NDArray[Any] | list[Any]) -> None: ...
    def sample(self) -> NDArray[np.float32]: ...
    def plan_on(self, sample: NDArray[np.float32]) -> None: ...
    def sketch(self) -> tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.uint8], int]: ...
    def finish(self, prefer: Iterable[Any] | None) -> Joined: ...

@final
class Joined:
    def duplicate_of(self) -> NDArray[np.int64]: ...
    def empty_rows(self) -> list[int]: ...
    def pairs(self) -> _Links: ...

@final
class Table:
    def __new__(cls, table: object, metric: str | None, options: dict[str, Any]) -> Self: ...
    @staticmethod
    def of_files(
        paths: Sequence[str | os.PathLike[str]],
        metric: str | None,
        options: dict[str, Any],
        output: str | os.PathLike[str] | None,
    ) -> Table: ...
    def dim(self) -> int | None: ...
    def metric(self) -> str | None: ...
    def rows(self) -> int | None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> _Piece: ...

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

def pack_bits(items: NDArray[np.uint8], kind: str) -> NDArray[np.uint8]: ...
def bit_strings(values: list[Any]) -> NDArray[np.uint8]: ...
def as_id_array(ids: Iterable[Any]) -> NDArray[Any]: ...
def filter_json(filter: str | Filter | None, params: _Params) -> str | None: ...
def queries_json(queries: Rows | Document, metric: str, dim: int) -> tuple[str, list[str], bool]: ...
def shaped_ids(ids: int | str | Ids) -> tuple[list[Any], list[int]]: ...
def step_json(batch: Batch, first_row: int, metric: str, upsert: bool | None) -> str: ...
def untagged(json: str) -> Any: ...
def command(arguments: Sequence[str]) -> int: ...
def hand_over_events() -> None: ...
def links(keys: NDArray[np.uint32], codes: NDArray[np.uint8], limit: int) -> NDArray[np.uint32]: ...
def merge(
    indexes: Sequence[Index | str | os.PathLike[str]], output: str | os.PathLike[str], options: dict[str, Any]
) -> Built: ...
def salvage(
    path: str | os.PathLike[str], output: str | os.PathLike[str], options: dict[str, Any]
) -> tuple[Built, list[tuple[int | str | None, int | None, str | None]], list[str]]: ...
def matches(
    index: Index, batch: Batch, first_row: int, options: dict[str, Any]
) -> tuple[_Links, NDArray[Any], list[int]]: ...
def parquet_files(paths: Sequence[str]) -> list[tuple[str, dict[str, Any]]]: ...
def read_payloads(table: object) -> list[dict[str, list[Any]]]: ...
def plan(
    *,
    threshold: float | None = None,
    radius: float | None = None,
    recall: float = ...,
    far: float | None = None,
    rows: int = ...,
    family: PlannedFamily | None = None,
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
    lazy: bool = False,
    cache: int | str | None = None,
    progress: _Progress = None,
) -> Index: ...
