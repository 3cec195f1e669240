"""The service's answers, as the objects that an index returns."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lshdb import _lshdb
from lshdb._http import Transport
from lshdb.errors import ServiceError

Answer = dict[str, Any]


def value(tagged: Any) -> Any:
    """Of what JSON has, only an object can stand for a value of another type."""
    return _lshdb.untagged(json.dumps(tagged)) if isinstance(tagged, dict) else tagged


def payload(tagged: dict[str, Any]) -> dict[str, Any]:
    return {name: value(item) for name, item in tagged.items()}


def objects(items: list[Any]) -> NDArray[Any]:
    """An array with one axis, whatever the items are."""
    return np.fromiter(items, object, len(items))


def as_found(answers: list[Answer], id_type: Any, columns: list[str], is_flat: bool, k: int = 0) -> _lshdb.Found:
    """The answers to a batch, or if `is_flat` the one to a query that came by itself. No answers have `k` columns."""

    def array(name: str, dtype: Any) -> NDArray[Any]:
        each = [np.array(answer[name], dtype) for answer in answers]
        if is_flat or not each:
            return each[0] if is_flat else np.empty((0, k), dtype)
        return np.stack(each) if len({len(one) for one in each}) == 1 else objects(each)

    def lists(name: str, convert: Any) -> Any:
        each = [list(map(convert, answer[name])) for answer in answers if name in answer]
        return None if not each else each[0] if is_flat else each

    cursors = [answer.get("cursor") for answer in answers]
    query_ids = [answer["query_id"] for answer in answers if "query_id" in answer]
    return _lshdb.Found._from_fields(
        array("ids", id_type),
        array("distances", np.float32),
        lists("payloads", payload),
        [answer["explain"] for answer in answers if "explain" in answer] or None,
        lists("groups", value),
        np.array(query_ids, id_type) if query_ids else None,
        cursors[0] if is_flat else cursors,
        columns,
    )


class ClientScan:
    """Some rows and columns, from `Client.scan`. Each reading asks the service again, and needs pyarrow."""

    def __init__(self, transport: Transport, body: str):
        self._transport, self._body = transport, body

    def _schema_and_batches(self) -> Iterator[Any]:
        from http.client import HTTPException

        import pyarrow  # It is optional.

        with self._transport.stream("/scan", self._body) as response:
            try:
                reader = pyarrow.ipc.open_stream(response)
                yield reader.schema
                yield from reader
            except (OSError, HTTPException) as error:
                raise ServiceError(f"the scan was cut short: {error!r}") from error

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        import pyarrow

        stream = self._schema_and_batches()
        return pyarrow.RecordBatchReader.from_batches(next(stream), stream).__arrow_c_stream__()

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return list(next(self._schema_and_batches()).names)
