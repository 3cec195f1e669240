"""Writing to an index."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, Unpack

from lshdb import _lshdb
from lshdb._batches import Ids, Input, Payloads, Rows
from lshdb._build import IndexOptions
from lshdb._names import Metric
from lshdb._tables import Columns
from lshdb.errors import InputError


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

    def append(
        self,
        rows: Rows,
        ids: Ids | None = None,
        *,
        payloads: Payloads | None = None,
        upsert: bool = False,
        **columns: Unpack[Columns],
    ) -> None:
        """Adds rows. An id that the index has already fails the commit, unless `upsert` replaces its row."""
        try:
            for batch in Input(rows, self._store.metric, ids, payloads, columns, append_to=self._store):
                self._native.add(batch, upsert)
        except BaseException:
            self._native.abandon()
            raise

    def delete(
        self,
        ids: int | str | Ids | None = None,
        *,
        where: str | _lshdb.Filter | None = None,
        params: Sequence[Any] | Mapping[str, Any] | None = None,
    ) -> None:
        """Deletes the row with an id, the rows with each of several, or those that `where` admits.

        A condition is judged at the commit, on the rows that the earlier steps leave.
        """
        try:
            if where is not None and ids is None:
                self._native.delete_where(where, params)
            elif ids is not None and where is None and params is None:
                self._native.delete(ids)
            else:
                raise InputError("give either ids, or where with its params")
        except BaseException:
            self._native.abandon()
            raise

    def commit(self) -> Committed:
        """Makes the changes. They are durable when this returns."""
        self.committed = Committed(**self._store._commit(self._native))
        return self.committed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None and self.committed is None:
            self.commit()
        self._native.abandon()


class Store(_lshdb.Writer):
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
    def open(cls, path: str | os.PathLike[str], *, threads: int | None = None, memory: int | str | None = None) -> Self:
        """Opens a store or a file for writing. For a store this takes the lock, and recovers from any crash."""
        return cls(path, threads=threads, memory=memory)

    def transaction(self) -> Transaction:
        """Starts a list of changes that are committed together."""
        return Transaction(self)

    def append(
        self,
        rows: Rows,
        ids: Ids | None = None,
        *,
        payloads: Payloads | None = None,
        upsert: bool = False,
        **columns: Unpack[Columns],
    ) -> Committed:
        """Adds an array of shape (rows, dim), texts, sets, a table, or files.

        Rows without ids get the next free numbers. A table or file gives the payloads that the index has, unless
        `payloads` says otherwise.

        An id that the index has already is an error, unless `upsert` replaces its row.
        """
        transaction = self.transaction()
        transaction.append(rows, ids, payloads=payloads, upsert=upsert, **columns)
        return transaction.commit()

    def delete(
        self,
        ids: int | str | Ids | None = None,
        *,
        where: str | _lshdb.Filter | None = None,
        params: Sequence[Any] | Mapping[str, Any] | None = None,
    ) -> Committed:
        """Deletes the row with an id, the rows with each of several, or those that `where` admits at the commit."""
        transaction = self.transaction()
        transaction.delete(ids, where=where, params=params)
        return transaction.commit()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(wait=error is None)
