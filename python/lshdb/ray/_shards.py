"""One search over indexes that are each held by an actor."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import ray
from numpy.typing import NDArray

import lshdb
from lshdb._tables import Location
from lshdb.errors import InputError


@dataclass(frozen=True)
class Found:
    """As `lshdb.Found`: nearest first, and equal distances in the order of their ids."""

    ids: NDArray[Any]
    distances: NDArray[np.float32]
    payloads: list[Any] | None


def _plain(found: lshdb.Found) -> Found:
    return Found(found.ids, found.distances, found.payloads)


class _Shard:
    def __init__(self, path: str, options: dict[str, Any]):
        self._path, self._options = path, options

    @cached_property
    def _index(self) -> lshdb.Index:
        """Opened on first use, so that a refusal reaches the caller as itself."""
        return lshdb.open(self._path, **self._options)

    def describe(self) -> tuple[int, tuple[str, int]]:
        return len(self._index), (self._index.metric, self._index.dim)

    def has_id_zero(self) -> bool:
        try:
            self._index.get(0)
        except InputError:
            return False
        return True

    def search(self, queries: Any, k: int, options: dict[str, Any]) -> Found:
        return _plain(self._index.search(queries, k, **options))

    def range_search(self, queries: Any, options: dict[str, Any]) -> list[Found]:
        return [_plain(found) for found in self._index.range_search(queries, **options)]

    def refresh(self) -> bool:
        return self._index.refresh()


def _clash(shared_id: object) -> InputError:
    return InputError(f"two shards have the id {shared_id!r}; build each with its own ids, or its own first_id")


def _shared(options: dict[str, Any]) -> dict[str, Any]:
    """Refuses the options whose answers cannot be merged by distance alone."""
    for name in ("id", "group_by", "after"):
        if options.get(name) is not None:
            raise InputError(f"shards cannot search with {name}; merge them into one index")
    return options


def _nearest(answers: Sequence[Found], k: int | None) -> Found:
    answers = [answer for answer in answers if answer.ids.size] or answers[:1]
    ids = np.concatenate([answer.ids for answer in answers], axis=-1)
    distances = np.concatenate([answer.distances for answer in answers], axis=-1)
    by_id = np.argsort(ids, axis=-1, kind="stable")
    sorted_ids, sorted_distances = np.take_along_axis(ids, by_id, -1), np.take_along_axis(distances, by_id, -1)
    if (is_repeat := sorted_ids[..., 1:] == sorted_ids[..., :-1]).any():
        raise _clash(sorted_ids[..., 1:][is_repeat].tolist()[0])
    by_distance = np.argsort(sorted_distances, axis=-1, kind="stable")
    order, payloads = np.take_along_axis(by_id, by_distance[..., :k], -1), None
    if answers[0].payloads is not None:
        every = np.concatenate([np.array(one.payloads, object).reshape(one.ids.shape) for one in answers], axis=-1)
        payloads = np.take_along_axis(every, order, -1).tolist()
    return Found(np.take_along_axis(ids, order, -1), np.take_along_axis(distances, order, -1), payloads)


class Shards:
    """Searches several indexes as one. An id that two of them hold is an error.

    Each is opened by an actor, with the options of `lshdb.open`, so its path or URL must work on every node. An actor
    that dies is started again, and its search is repeated: an answer never lacks a shard. `threads` is for each actor.
    """

    def __init__(self, paths: Iterable[Location], *, threads: int = 1, **options: Any):
        places = [] if isinstance(paths, str | os.PathLike) else [os.fspath(path) for path in paths]
        if not places:
            raise InputError("give a list of indexes")
        # An actor that reserved a core could keep the others from ever starting.
        shard = ray.remote(_Shard).options(
            num_cpus=0, scheduling_strategy="SPREAD", max_restarts=-1, max_task_retries=3
        )
        self._actors: list[Any] = [shard.remote(at if "://" in at else os.path.abspath(at), options) for at in places]
        self._threads = threads
        self._check()

    def _ask(self, method: str, *arguments: Any) -> list[Any]:
        if not self._actors:
            raise InputError("the shards are closed")
        return list(ray.get([getattr(actor, method).remote(*arguments) for actor in self._actors]))

    def _check(self) -> None:
        kinds = {kind for _, kind in self._ask("describe")}
        if len(kinds) > 1:
            self.close()
            raise InputError(f"the shards differ in metric or dimension: {sorted(kinds)}")
        # Rows without ids are numbered from 0. Comparing all ids would read them all, so other clashes show in answers.
        if sum(self._ask("has_id_zero")) > 1:
            self.close()
            raise _clash(0)

    def search(self, queries: Any, k: int = 10, **options: Any) -> Found:
        """As `Index.search`. A condition is given as text, with its `params`."""
        return _nearest(self._ask("search", ray.put(queries), k, {"threads": self._threads} | _shared(options)), k)

    def range_search(self, queries: Any, radius: float | None = None, **options: Any) -> list[Found]:
        """As `Index.range_search`."""
        options = {"radius": radius, "threads": self._threads} | _shared(options)
        answers = self._ask("range_search", ray.put(queries), options)
        return [_nearest(own, options.get("k")) for own in zip(*answers, strict=True)]

    def refresh(self) -> bool:
        """Moves each shard to what is now at its path. Returns whether any moved."""
        moved = any(self._ask("refresh"))
        self._check()
        return moved

    def __len__(self) -> int:
        return sum(rows for rows, _ in self._ask("describe"))

    def close(self) -> None:
        """Ends the actors."""
        while self._actors:
            ray.kill(self._actors.pop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
