"""Writing to an index."""

import os
from dataclasses import dataclass
from types import TracebackType
from typing import Self, Unpack

from numpy.typing import ArrayLike

from lshdb import _lshdb
from lshdb._batches import Ids, batches
from lshdb._build import IndexOptions, Metric


@dataclass(frozen=True)
class Committed:
    """What a commit did."""

    appended: int
    replaced: int
    deleted: int
    """An id that no row has is no error, and is not counted."""
    first_id: int | None
    """If rows came without ids, the number that the first one got."""


class Transaction:
    """Changes that are made all at once, in order, or not at all. Made by `Store.transaction`.

    In a `with` block it commits at the end, unless the block raises. If one of its calls raises, it is abandoned.
    """

    committed: Committed | None = None
    """What the commit did, once there has been one."""

    def __init__(self, store: "Store"):
        self._store = store
        self._native = store._changes()

    def append(self, vectors: ArrayLike, ids: Ids | None = None, *, upsert: bool = False) -> None:
        """Adds rows. An id that the index has already fails the commit, unless `upsert` replaces its row."""
        try:
            for batch in batches(vectors, ids):
                self._native.add(batch.rows, batch.ids, upsert)
        except BaseException:
            self._native.abandon()
            raise

    def delete(self, ids: int | str | Ids) -> None:
        """Deletes the row with an id, or the rows with each of several."""
        try:
            self._native.delete(ids)
        except BaseException:
            self._native.abandon()
            raise

    def commit(self) -> Committed:
        """Makes the changes. They are durable when this returns."""
        self.committed = Committed(**self._store._commit(self._native))
        return self.committed

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None and self.committed is None:
            self.commit()
        self._native.abandon()


class Store(_lshdb.Writer):
    """The writer of an index. It is also an `Index` that always shows the last commit.

    A write is durable when it returns. On a store, writes are incremental and parts are merged in the background; there
    is one writer at a time, and any number of readers. On a file, each commit builds a new file.
    """

    @classmethod
    def create(cls, path: str | os.PathLike[str], *, dim: int, metric: Metric, **options: Unpack[IndexOptions]) -> Self:
        """Makes an empty store: a directory at `path`."""
        return cls(path, dim=dim, metric=metric, **options)

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, threads: int | None = None) -> Self:
        """Opens a store or a file for writing. For a store this takes the lock, and recovers from any crash."""
        return cls(path, threads=threads)

    def transaction(self) -> Transaction:
        """Starts a list of changes that are committed together."""
        return Transaction(self)

    def append(self, vectors: ArrayLike, ids: Ids | None = None, *, upsert: bool = False) -> Committed:
        """Adds an array of shape (rows, dim). Rows without ids get the next free numbers.

        An id that the index has already is an error, unless `upsert` replaces its row.
        """
        transaction = self.transaction()
        transaction.append(vectors, ids, upsert=upsert)
        return transaction.commit()

    def delete(self, ids: int | str | Ids) -> Committed:
        """Deletes the row with an id, or the rows with each of several."""
        transaction = self.transaction()
        transaction.delete(ids)
        return transaction.commit()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close(wait=error is None)
