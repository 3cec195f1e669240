"""Writing to an index."""

import os
from collections.abc import Callable
from typing import Self, Unpack

from lshdb import _lshdb
from lshdb._build import IndexOptions
from lshdb._names import Metric
from lshdb._writes import Writes


class Store(_lshdb.Writer, Writes):
    """The writer of an index. It is also an `Index` that always shows the last commit.

    A write is durable when it returns. On a store, writes are incremental and parts are merged in the background; there
    is one writer at a time, and any number of readers. On a file, each commit builds a new file.
    """

    @classmethod
    def create(
        cls, path: str | os.PathLike[str], *, dim: int = 0, metric: Metric, **options: Unpack[IndexOptions]
    ) -> Self:
        """Makes an empty store: a directory at `path`. For texts and sets it has no `dim`."""
        return cls(path, dim=dim, metric=metric, **options)

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        *,
        wait: float = 0,
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> Self:
        """Opens a store or a file for writing. For a store this takes the lock, and recovers from any crash.

        If another writer has the lock, it queues for up to `wait` seconds, and then raises `LockedError`. A file is
        locked only during a write, so there each write may wait that long.
        """
        return cls(path, wait=wait, threads=threads, memory=memory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(wait=error is None)


def upgrade(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: bool | Callable[[str, int, int], object] | None = None,
) -> bool:
    """Rewrites a file or store of an earlier release with all that this one adds. Returns whether there was any need.

    Ids, order, payloads and metadata stay. Readers see the old index or the new.
    """
    store = Store.open(path, threads=threads, memory=memory)
    try:
        return store.upgrade(progress=progress)
    finally:
        store.close(wait=False)
