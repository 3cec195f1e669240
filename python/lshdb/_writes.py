"""The calls that write, which a store and a client of the service share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self, Unpack

import numpy as np

from lshdb import _lshdb
from lshdb._batches import Batch, Ids, Input, Payloads, Rows, as_column
from lshdb._names import DOCUMENT_METRIC
from lshdb._tables import Columns, Table, is_table
from lshdb.errors import InputError


@dataclass(frozen=True)
class Committed:
    """What a commit did."""

    appended: int
    replaced: int
    """By an upsert or an update."""
    deleted: int
    """An id that no row has is no error, and is not counted."""
    first_id: int | None
    """If rows came without ids, the number that the first one got."""


class Changes(Protocol):
    """Where a transaction keeps its steps."""

    def add(self, batch: Batch, upsert: bool) -> None: ...
    def update(self, batch: Batch) -> None: ...
    def delete(self, ids: int | str | Ids) -> None: ...
    def delete_where(
        self, condition: str | _lshdb.Filter, params: Sequence[Any] | Mapping[str, Any] | None
    ) -> None: ...
    def abandon(self) -> None: ...


def _updates(store: "Writes", ids: Any, payloads: Any, columns: Columns) -> Input:
    """Ids and payloads as batches, whose rows are empty texts."""
    if is_table(ids) or isinstance(ids, os.PathLike):
        return Input(ids, DOCUMENT_METRIC, None, payloads, columns, append_to=store._index_for_tables, is_update=True)
    if payloads is None:
        raise InputError("give the payloads to set, or in place of the ids a table or a Path that has both")
    if isinstance(ids, str | bytes) or not np.iterable(ids):
        ids, payloads = [ids], [payloads] if isinstance(payloads, Mapping) else payloads
    ids = as_column(ids, "ids")
    return Input([""] * len(ids), DOCUMENT_METRIC, ids, payloads, columns)


class _Step:
    """Abandons a transaction if the block raises, since it may hold half of a step by then."""

    def __init__(self, native: Changes):
        self._native = native

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self._native.abandon()


class Transaction:
    """Changes that are made all at once, in order, or not at all. Made by `Store.transaction`.

    In a `with` block it commits at the end, unless the block raises. If one of its calls raises, it is abandoned.
    """

    committed: Committed | None = None
    """What the commit did, once there has been one."""

    def __init__(self, store: "Writes"):
        self._store = store
        self._native = store._changes()
        self._step = _Step(self._native)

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
        with self._step:
            for batch in Input(
                rows, self._store.metric, ids, payloads, columns, append_to=self._store._index_for_tables
            ):
                self._native.add(batch, upsert)

    def update(
        self,
        ids: int | str | Ids | Table | os.PathLike[str],
        payloads: Payloads | Mapping[str, Any] | None = None,
        **columns: Unpack[Columns],
    ) -> None:
        """Sets payloads, as `Store.update` does. An id that no row has by then fails the commit."""
        with self._step:
            for batch in _updates(self._store, ids, payloads, columns):
                self._native.update(batch)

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
        with self._step:
            if where is not None and ids is None:
                self._native.delete_where(where, params)
            elif ids is not None and where is None and params is None:
                self._native.delete(ids)
            else:
                raise InputError("give either ids, or where with its params")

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


class Writes:
    """Appends, updates and deletes, each made of a transaction."""

    if TYPE_CHECKING:

        @property
        def metric(self) -> str: ...
        def _changes(self) -> Changes: ...
        def _commit(self, changes: Any) -> dict[str, Any]: ...

    def _index_for_tables(self) -> object:
        """What tells the readers of tables and files which columns and ids the index has."""
        return self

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

    def update(
        self,
        ids: int | str | Ids | Table | os.PathLike[str],
        payloads: Payloads | Mapping[str, Any] | None = None,
        **columns: Unpack[Columns],
    ) -> Committed:
        """Sets some columns of the rows with these ids. The rows themselves, and their other columns, stay.

        `payloads` is as for `append`, or with one id, a dict of its values. In place of the ids, a table or a `Path`
        gives both ids and payloads: those that the index has, unless `payloads` names others.

        An id that no row has is an error.
        """
        transaction = self.transaction()
        transaction.update(ids, payloads, **columns)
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
