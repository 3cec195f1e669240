"""Texts with their metadata as the rows of an index.

The metadata is one column of JSON, so that it can have any keys, and is replaced whole. In an index that was built
otherwise, each further column is a key of it too.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from operator import length_hint
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

import numpy as np

from lshdb import _lshdb
from lshdb._adapters.conditions import METADATA, Conditions
from lshdb._adapters.folder import Folder, folder_at
from lshdb._client import Client
from lshdb._lshdb import Filter, Index
from lshdb._store import Store
from lshdb.errors import InputError, MissingIdError

Readable = Index | Client
Place = str | os.PathLike[str] | Readable
Chooser = Callable[["Layout"], Filter | None]
"""Makes a filter for an index, once that is known."""

NODE, SOURCE = "_node", "_ref_doc_id"
"""The columns that only LlamaIndex has."""

_IDS_AT_ONCE = 10_000


class Options(TypedDict, total=False):
    """The optional keyword arguments of an adapter."""

    metric: Literal["cosine", "l2", "ip"] | None
    """That of a new store; cosine by default. If it is given, an index with another is refused."""
    text_column: str
    wait: float
    """The seconds that a write may wait for another process's."""
    store_as: Literal["f16", "i8", "q4"] | None


class Row(NamedTuple):
    id: str
    text: str
    metadata: dict[str, Any]
    payload: Mapping[str, Any]


class Hit(NamedTuple):
    row: Row
    distance: float
    similarity: float


_SIMILARITIES: dict[str, Callable[[float], float]] = {
    "cosine": lambda distance: 1 - distance,
    "l2": lambda distance: 1 / (1 + distance),
    "ip": lambda distance: -distance,
}


class Layout:
    """Where one index keeps what."""

    def __init__(self, index: Readable, text_column: str):
        self.index, self._text_column, self.columns = index, text_column, index.columns
        self._keys = [name for name in self.columns if name not in (text_column, METADATA, NODE, SOURCE)]
        self.conditions = Conditions(self._keys, METADATA in self.columns)
        self._are_integers: bool | None = None

    @property
    def _has_integer_ids(self) -> bool:
        # Before Python 3.12 `cached_property` holds a lock, which a forked child could wait for for ever.
        if self._are_integers is None:
            self._are_integers = self.index.ids_where(Filter.ids([])).dtype != object and len(self.index) > 0
        return self._are_integers

    def ids(self, ids: Sequence[str]) -> list[Any]:
        """A framework's ids are texts. Where the index has integers, those that spell one are converted."""
        if isinstance(ids, str):
            raise InputError("ids must be a list, not one text")
        texts = [id if isinstance(id, str) else str(id) for id in ids]
        if not self._has_integer_ids:
            return texts
        return [int(id) if id.isascii() and id.isdigit() and str(int(id) % 2**64) == id else id for id in texts]

    def among(self, ids: Sequence[str]) -> Filter:
        return Filter.ids([id for id in self.ids(ids) if isinstance(id, int) == self._has_integer_ids])

    def among_each(self, ids: Sequence[str]) -> list[Filter]:
        """The same in pieces, each of which fits in a request to the service."""
        listed = self.ids(ids)
        return [self.among(listed[start : start + _IDS_AT_ONCE]) for start in range(0, len(listed), _IDS_AT_ONCE)]

    def row(self, id: Any, payload: Mapping[str, Any]) -> Row:
        if self._text_column not in payload:
            raise InputError(
                f"the index has no column {self._text_column!r}; name one of {self.columns} as text_column"
            )
        text, metadata = payload[self._text_column], payload.get(METADATA)
        if not isinstance(metadata, dict):
            metadata = {} if metadata is None else {METADATA: metadata}
        metadata |= {key: payload[key] for key in self._keys if payload.get(key) is not None}
        return Row(str(id), "" if text is None else str(text), metadata, payload)

    def payloads(self, texts: Sequence[str], metadatas: Sequence[Mapping[str, Any]]) -> dict[str, Sequence[Any]]:
        """Every column is given, since an upsert would keep a row's old value in one that is not."""
        columns: dict[str, Sequence[Any]] = {name: [None] * len(texts) for name in self.columns}
        if self._keys:
            columns |= {key: [metadata.get(key) for metadata in metadatas] for key in self._keys}
            metadatas = [{key: value for key, value in it.items() if key not in self._keys} for it in metadatas]
        return columns | {self._text_column: texts, METADATA: metadatas}


class Collection:
    """The calls that the adapters make, on a path or on an index that is open already."""

    def __init__(self, place: Place, **options: Unpack[Options]):
        for name in options.keys() - Options.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if options.get("metric") not in (None, "cosine", "l2", "ip"):
            raise InputError(f'the metric is "cosine", "l2" or "ip", not {options["metric"]!r}')
        self._options, self._text_column = options, options.get("text_column", "text")
        self._place: Readable | Folder
        if isinstance(place, str | os.PathLike):
            self._place = _lshdb.open(place) if "://" in os.fspath(place) else folder_at(place)
        elif isinstance(place, Readable):
            self._place = place
        else:
            raise InputError(f"give a path, an index, a store or a client, not a {type(place).__name__}")
        self.latest()

    def _checked(self, index: Readable) -> Readable:
        if self._options.get("metric") not in (None, index.metric):
            raise InputError(f"the index has the metric {index.metric}, not {self._options['metric']}")
        return index

    def latest(self) -> Readable | None:
        index = self._place.latest() if isinstance(self._place, Folder) else self._place
        return None if index is None else self._checked(index)

    def _layout(self) -> Layout | None:
        index = self.latest()
        return None if index is None else Layout(index, self._text_column)

    @contextmanager
    def _writer(self, dim: int = 0) -> Iterator[Store | Client]:
        if isinstance(self._place, Folder):
            metric, store_as = self._options.get("metric") or "cosine", self._options.get("store_as")
            create = partial(Store.create, dim=dim, metric=metric, store_as=store_as)
            with self._place.writer(create, self._options.get("wait", 120)) as store:
                self._checked(store)
                yield store
        elif isinstance(self._place, Store | Client):
            yield self._place
        else:
            raise InputError("this index only reads; to write, give a local path, a Store or a client")

    def upsert(
        self,
        ids: Sequence[str],
        vectors: Any,
        texts: Sequence[str],
        metadatas: Sequence[Mapping[str, Any]],
        **columns: Sequence[Any],
    ) -> None:
        """Adds or replaces rows, in one commit."""
        if len(vectors) != len(ids):
            raise InputError(f"there are {len(ids)} texts but {len(vectors)} embeddings")
        if len(ids):
            # Before a store is made with the length of the first.
            if len(lengths := set(map(length_hint, vectors))) > 1:
                raise InputError(f"the embeddings differ in length, from {min(lengths)} to {max(lengths)}")
            with self._writer(np.size(vectors[0])) as store:
                layout = Layout(store, self._text_column)
                store.append(
                    vectors, layout.ids(ids), payloads=layout.payloads(texts, metadatas) | columns, upsert=True
                )

    def delete(self, choose: Chooser) -> None:
        """Deletes the rows that a filter admits. Without one, it deletes nothing."""
        if self.latest() is not None:
            with self._writer() as store:
                if (where := choose(Layout(store, self._text_column))) is not None:
                    store.delete(where=where)

    def search(self, vector: Any, k: int, choose: Chooser, **options: Any) -> list[Hit]:
        """The nearest rows."""
        if (layout := self._layout()) is None:
            return []
        found = layout.index.search(vector, k, where=choose(layout), select="all", **options)
        if found.ids.ndim != 1:
            raise InputError("a query is one embedding, not a list of them")
        rows = map(layout.row, found.ids.tolist(), found.payloads or [])
        similarity = _SIMILARITIES.get(layout.index.metric, _SIMILARITIES["cosine"])
        return [Hit(row, it, similarity(it)) for row, it in zip(rows, found.distances.tolist(), strict=True)]

    def get(self, ids: Sequence[str] | None, choose: Chooser) -> list[Row]:
        """The rows that have these ids, in their order, or any ids; and that a filter admits."""
        while (layout := self._layout()) is not None:
            chosen, present = choose(layout), []
            for where in [~Filter.ids([])] if ids is None else layout.among_each(ids):
                present += layout.index.ids_where(where if chosen is None else where & chosen).tolist()
            # Another thread or client may delete one between the two calls.
            with suppress(MissingIdError):
                rows = {
                    str(id): layout.row(id, it) for id, it in zip(present, layout.index.payloads(present), strict=True)
                }
                return [rows[id] for id in (rows if ids is None else dict.fromkeys(map(str, ids))) if id in rows]
        return []

    def close(self) -> None:
        if isinstance(self._place, Folder):
            self._place.close()
