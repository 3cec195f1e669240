"""Making a new index of the rows of others."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypedDict, Unpack

from lshdb import _lshdb
from lshdb._build import Built
from lshdb.errors import InputError


class SaveOptions(TypedDict, total=False):
    """The optional keyword arguments of `merge`, `salvage`, `Index.pack` and `Index.unpack`."""

    force: bool
    retrain: bool
    threads: int | None
    memory: int | str | None
    progress: bool | Callable[[str, int, int], object] | None


class Lost(NamedTuple):
    """A row that could not be rescued. What is not known of it is None."""

    id: int | str | None
    row: int | None
    """Its place in the input of its file."""
    part: str | None
    """In a store, the name of that file."""


@dataclass(frozen=True)
class Salvaged:
    """What `salvage` made, and what it could not."""

    built: Built
    lost: list[Lost]
    notes: list[str]
    """What else was lost: metadata, names of columns, the order of rows, or a whole part of a store."""


def merge(
    indexes: Iterable[_lshdb.Index | str | os.PathLike[str]],
    output: str | os.PathLike[str],
    **options: Unpack[SaveOptions],
) -> Built:
    """Writes the rows of several indexes, in order, as one file.

    If they were built with the same `params`, nothing is hashed again, unless the rows have outgrown those or `retrain`
    asks for it. A clash of ids, metric, dimension or metadata is an error.
    """
    if isinstance(indexes, str | os.PathLike | _lshdb.Index):
        raise InputError("give a list of indexes, and then the file to write")
    return _lshdb.merge(list(indexes), output, dict(options))


def salvage(path: str | os.PathLike[str], output: str | os.PathLike[str], **options: Unpack[SaveOptions]) -> Salvaged:
    """Builds a new file at `output` from every intact row of the damaged file or store at `path`."""
    built, lost, notes = _lshdb.salvage(path, output, dict(options))
    return Salvaged(built, [Lost(*row) for row in lost], notes)
