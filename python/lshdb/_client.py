"""A client of `lshdb serve`, with the calls of `Store`."""

import json
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from lshdb import _lshdb
from lshdb._answers import Answer, ClientScan, as_found, objects, payload, value
from lshdb._batches import Batch, Document, Ids, Rows
from lshdb._http import Transport
from lshdb._names import DOCUMENT_METRIC
from lshdb._writes import Writes
from lshdb.errors import InputError, MissingIdError

Where = str | _lshdb.Filter | None
Params = Sequence[Any] | Mapping[str, Any] | None
Select = str | Sequence[str] | None

# How the service begins its refusal of an answer that is too large.
_TOO_LARGE = "the answer is over"
# The most that JSON takes for a float32, with its comma.
_BYTES_PER_VALUE = 16


class SearchOptions(TypedDict, total=False):
    """As for `Index.search`. The service decides on the threads."""

    recall: float
    where: Where
    params: Params
    select: Select
    threshold: float | None
    exact: bool
    route: Literal["links", "buckets", "codes", "exact"] | None
    threads: int | None
    explain: bool
    id: int | str | Ids | None
    include_self: bool
    group_by: str | None
    group_size: int | None
    after: str | Sequence[str] | None
    diversity: float | None
    candidates: int | None


def _plain(item: Any) -> Any:
    if isinstance(item, np.generic | np.ndarray):
        return item.tolist()
    raise InputError(f"a {type(item).__name__} is not an option's value")


def _body(where: Where = None, params: Params = None, select: Select = None, **fields: Any) -> str:
    """An object of the fields that are not None. Nothing in it is spelled twice, so objects join as text."""
    fields["select"] = [select] if isinstance(select, str) and select != "all" else select
    given = json.dumps({name: item for name, item in fields.items() if item is not None}, default=_plain)
    return _joined(given, _lshdb.filter_json(where, params) or "{}")


def _joined(*parts: str) -> str:
    return "{" + ",".join(part[1:-1] for part in parts if part != "{}") + "}"


def _pieces(items: list[str], most: int, most_bytes: int) -> Iterator[slice]:
    """At least one run of the items, each of at most so many, in at most so many bytes."""
    start = size = 0
    for at, item in enumerate(items):
        own = len(item.encode()) + 1
        if at > start and (at - start >= most or size + own > most_bytes):
            yield slice(start, at)
            start, size = at, 0
        size += own
    yield slice(start, len(items))


def _in_halves(piece: slice, ask: Callable[[slice], list[Any]]) -> list[Any]:
    """What `ask` gets for a run of items, asking for fewer at a time while the answer is too large."""
    try:
        return ask(piece)
    except InputError as error:
        if not str(error).startswith(_TOO_LARGE) or piece.stop - piece.start < 2:
            raise
    middle = (piece.start + piece.stop) // 2
    return _in_halves(slice(piece.start, middle), ask) + _in_halves(slice(middle, piece.stop), ask)


class _Changes:
    """The steps of a transaction, as JSON, which are sent together at its commit."""

    def __init__(self, metric: str, most_bytes: int):
        self._metric, self._most_bytes = metric, most_bytes
        self._steps: list[str] | None = []
        self._rows = self._bytes = 0

    def _open(self) -> list[str]:
        if self._steps is None:
            raise InputError("the transaction has already been committed, or was abandoned")
        return self._steps

    def _push(self, step: str) -> None:
        self._open().append(step)
        self._bytes += len(step)
        if self._bytes > self._most_bytes:
            raise InputError(
                f"the service takes {self._most_bytes} bytes in one write; write in pieces, or raise --max-write"
            )

    def add(self, batch: Batch, upsert: bool | None) -> None:
        self._push(_lshdb.step_json(batch, self._rows, self._metric, upsert))
        self._rows += len(batch.rows)

    def update(self, batch: Batch) -> None:
        self.add(batch, None)

    def delete(self, ids: int | str | Ids) -> None:
        self._push(json.dumps({"delete": {"ids": _lshdb.shaped_ids(ids)[0]}}))

    def delete_where(self, condition: str | _lshdb.Filter, params: Params) -> None:
        fields = _body(condition, params)
        # A filter of ids has no `where` of its own.
        self._push(
            '{"delete":' + (fields if isinstance(condition, str) else '{"where":{"and":[' + fields + "]}}") + "}"
        )

    def abandon(self) -> None:
        self._steps = None

    def take(self) -> str:
        steps, self._steps = self._open(), None
        return '{"steps":[' + ",".join(steps) + "]}"


class Client(Writes):
    """An index behind `lshdb serve`, from `connect`. Its calls are those of `Store`, and always see the last commit.

    Threads may share it, and it survives a fork and pickling. A read beyond the limits of one request is made of
    several, which may see different commits. A write is always one.
    """

    def __init__(self, url: str, *, token: str | None = None, timeout: float | None = 120, retry: float = 30):
        self._transport = Transport(url, token, timeout, retry)
        self._schema: dict[str, Any] = self._describe()

    def _ask(self, path: str, body: str | None = None) -> Any:
        return json.loads(self._transport.read(path, body))

    def _describe(self) -> dict[str, Any]:
        schema: dict[str, Any] = self._ask("/schema")
        self._schema = schema
        return schema

    def _index_for_tables(self) -> object:
        schema = self._describe()
        return schema["metric"], schema["ids"] == "string", schema["columns"], schema["text_columns"]

    def _changes(self) -> _Changes:
        return _Changes(self.metric, self._schema["limits"]["max_write"])

    def _commit(self, changes: _Changes) -> dict[str, Any]:
        return dict(json.loads(self._transport.write("/transaction", changes.take())))

    def _id_type(self, ids: Iterator[Any]) -> Any:
        """That of the first of some ids, or else of the index's."""
        first = next(ids, None)
        kind = (self._schema["ids"] or self._describe()["ids"]) if first is None else None
        return object if kind == "string" or isinstance(first, str) else np.uint64

    def _found(self, answers: list[Answer], select: Select, is_flat: bool, k: int = 0) -> _lshdb.Found:
        ids = [id for answer in answers for id in (*answer["ids"][:1], answer.get("query_id")) if id is not None]
        columns: Sequence[str] = []
        if select is not None and not any(answer["ids"] for answer in answers):
            columns = self.columns if select == "all" else [select] if isinstance(select, str) else select
        return as_found(answers, self._id_type(iter(ids)), list(columns), is_flat, k)

    def _search(self, queries: Rows | Document | None, given: SearchOptions, **sizes: Any) -> tuple[list[Answer], bool]:
        """An answer for each query, and whether one came by itself."""
        for name in given.keys() - SearchOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        options: dict[str, Any] = {**given, **sizes, "threads": None, "tagged": True}
        stored, after = options.pop("id", None), options.pop("after", None)
        ids: list[Any] = []
        if (queries is None) == (stored is None):
            raise InputError("give either queries, or the id of a stored row")
        if queries is None:
            ids, shape = _lshdb.shaped_ids(stored)
            name, subjects, is_flat = "ids", [json.dumps(id) for id in ids], not shape
        else:
            name, subjects, is_flat = _lshdb.queries_json(queries, self.metric, self.dim)
        cursors = [after] if isinstance(after, str) else after
        if cursors and (len(cursors) != len(subjects) or None in cursors):
            raise InputError("after takes a cursor, or a list with one for each query; None has no more pages")
        rest, limits = _body(**options), self._schema["limits"]

        def ask(piece: slice, cursors: Sequence[str] | None) -> list[Answer]:
            # A lone query can share a batch with other clients'.
            is_lone = piece.stop - piece.start == 1
            listed = ",".join(subjects[piece])
            field = f'{{"{name[:-1]}":{listed}}}' if is_lone else f'{{"{name}":[{listed}]}}'
            answer = self._ask("/search", _joined(field, rest, _body(after=cursors)))
            return [answer] if is_lone else answer["results"]

        each = operator.index(options["k"] or limits["max_k"]) * (options.get("group_size") or 1)
        if options.get("diversity") is not None:
            each = options.get("candidates") or limits["max_k"]
        most = min(limits["max_queries"], limits["max_results"] // max(each, 1))
        room = limits["max_body"] - len(rest.encode()) - len(_body(after=cursors)) - 32
        answers: list[Answer] = []
        try:
            for piece in _pieces(subjects, most, room):
                answers += _in_halves(piece, lambda piece: ask(piece, cursors and cursors[piece]))
        except InputError:
            # If an id is to blame, this raises the error that says so.
            self._rows(ids, [], False)
            raise
        for number, answer in enumerate(answers):
            # Without k, all rows within the radius are wanted, and the service gives them a page at a time.
            while answer.get("truncated"):
                more = ask(slice(number, number + 1), [answer["cursor"]])[0]
                answer |= more | {key: answer[key] + more[key] for key in more if isinstance(more[key], list)}
        return answers, is_flat

    def search(
        self, queries: Rows | Document | None = None, k: int = 10, **options: Unpack[SearchOptions]
    ) -> _lshdb.Found:
        """As `Index.search`."""
        answers, is_flat = self._search(queries, options, k=k)
        if options.get("threshold") is not None and not is_flat:
            raise InputError("a threshold leaves each query its own count; use range_search")
        return self._found(answers, options.get("select"), is_flat, 0 if answers else min(k, len(self)))

    def range_search(
        self,
        queries: Rows | Document | None = None,
        radius: float | None = None,
        *,
        k: int | None = None,
        **options: Unpack[SearchOptions],
    ) -> list[_lshdb.Found]:
        """As `Index.range_search`."""
        if radius is None and options.get("threshold") is None:
            raise InputError("give either a threshold or a radius")
        answers = self._search(queries, options, k=k, radius=radius)[0]
        return [self._found([answer], options.get("select"), True) for answer in answers]

    def neighbors(
        self, k: int | None = None, *, radius: float | None = None, **options: Unpack[SearchOptions]
    ) -> _lshdb.Found:
        """As `Index.neighbors`."""
        fields: dict[str, Any] = {**options, "k": k, "radius": radius, "threads": None, "tagged": True}
        answers = [json.loads(line) for line in self._transport.read("/neighbors", _body(**fields)).splitlines()]
        for answer in filter(lambda answer: answer.get("truncated"), answers):
            answer |= self._search(None, options | {"id": answer["query_id"]}, k=k, radius=radius)[0][0]
        return self._found(answers, options.get("select"), False)

    def scan(self, where: Where = None, params: Params = None, *, select: Select = None) -> ClientScan:
        """As `Index.scan`."""
        return ClientScan(self._transport, _body(where, params, select))

    def _rows(self, ids: list[Any], select: Select, has_content: bool) -> list[Any]:
        limits, texts = self._schema["limits"], [json.dumps(id) for id in ids]
        rest = _body(select=select, rows=has_content, tagged=True)
        row_bytes = self.dim * _BYTES_PER_VALUE if has_content else 0
        most = min(limits["max_results"], limits["max_response"] // max(row_bytes, 1))

        def ask(piece: slice) -> list[Any]:
            return list(self._ask("/get", _joined('{"ids":[' + ",".join(texts[piece]) + "]}", rest))["rows"])

        pieces = _pieces(texts, most, limits["max_body"] - len(rest) - 32)
        rows = [row for piece in pieces for row in _in_halves(piece, ask)]
        if None in rows:
            raise MissingIdError(f"no row has the id {ids[rows.index(None)]}")
        return rows

    def get(self, ids: int | str | Ids) -> Any:
        """As `Index.get`."""
        listed, shape = _lshdb.shaped_ids(ids)
        rows = self._rows(listed, [], True)
        if self.metric == DOCUMENT_METRIC:
            documents = [row["text"] if "text" in row else frozenset(map(value, row["set"])) for row in rows]
            return objects(documents).reshape(shape).tolist()
        if self.metric == "hamming":
            return np.array(bytearray.fromhex("".join(row["vector"] for row in rows)), np.uint8).reshape(
                *shape, self.dim
            )
        return np.array([row["vector"] for row in rows], np.float32).reshape(*shape, self.dim)

    def payloads(self, ids: int | str | Ids, select: Select = None) -> Any:
        """As `Index.payloads`."""
        listed, shape = _lshdb.shaped_ids(ids)
        return objects([payload(row["payload"]) for row in self._rows(listed, select, False)]).reshape(shape).tolist()

    def count(self, where: Where = None, params: Params = None) -> int:
        """As `Index.count`."""
        return int(self._ask("/count", _body(where, params))["count"])

    def facets(
        self, column: str, where: Where = None, params: Params = None, *, limit: int | None = None
    ) -> dict[Any, int]:
        """As `Index.facets`."""
        answer = self._ask("/facets", _body(where, params, column=column, limit=limit, tagged=True))
        if answer["truncated"] and limit is None:
            raise InputError(
                f"the column has more than the {len(answer['facets'])} values that the service lists; give a limit"
            )
        counts: dict[Any, int] = {}
        for facet in answer["facets"]:
            key = value(facet["value"])
            key = json.dumps(key, ensure_ascii=False, separators=(",", ":")) if isinstance(key, dict | list) else key
            counts[key] = counts.get(key, 0) + facet["count"]
        return counts

    def ids_where(self, where: str | _lshdb.Filter, params: Params = None) -> NDArray[Any]:
        """As `Index.ids_where`."""
        lines = self._transport.read("/scan", _body(where, params, [], format="jsonl")).splitlines()
        # Large integers come as strings, so the ids do not tell their type.
        ids, id_type = (next(iter(json.loads(line).values())) for line in lines), self._id_type(iter(()))
        return np.array(sorted(ids if id_type is object else map(int, ids)), id_type)

    def info(self) -> dict[str, Any]:
        """As `Index.info`."""
        return dict(self._ask("/info"))

    def compact(self, *, retrain: bool = False) -> None:
        """As `Store.compact`. Other clients go on reading and writing meanwhile."""
        self._transport.read("/compact", _body(retrain=retrain), is_patient=True)

    def refresh(self) -> bool:
        """Learns the metric and the dimension again, in case the index was replaced. Returns whether they changed."""
        before = (self.metric, self.dim)
        self._describe()
        return before != (self.metric, self.dim)

    def close(self) -> None:
        """Closes the connections. The service goes on."""
        self._transport.close()

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._transport.is_closed

    @property
    def metric(self) -> str:
        """How distance is measured."""
        return str(self._schema["metric"])

    @property
    def dim(self) -> int:
        """The length of each row; 0 for texts and sets."""
        return int(self._schema["dim"])

    @property
    def columns(self) -> list[str]:
        """The names of the payload columns."""
        return list(self._describe()["columns"])

    @property
    def digest(self) -> str:
        """As `Index.digest`."""
        return str(self.info()["digest"])

    @property
    def meta(self) -> dict[str, str]:
        """The notes stored with the index."""
        return dict(self.info()["meta"])

    def __len__(self) -> int:
        return self.count()

    def __contains__(self, id: int | str) -> bool:
        try:
            self.payloads([id], [])  # type: ignore[arg-type]
        except MissingIdError:
            return False
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<lshdb.Client {self._transport.url!r}: rows of {self.dim}, {self.metric}>"


def connect(url: str, *, token: str | None = None, timeout: float | None = 120, retry: float = 30) -> Client:
    """Connects to `lshdb serve`. To write, that must have `--write`, and `token` must be its token.

    The service may be silent for `timeout` seconds. While it is away or too busy, a call is sent again for up to
    `retry` seconds. A write is applied once, however often it is sent. One that is never answered raises
    `OutcomeUnknownError`.
    """
    return Client(url, token=token, timeout=timeout, retry=retry)
