"""Rows, and their ranking by exact distance."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .arithmetic import Array, distance
from .items import Document, item_hashes
from .records import Choice

Content = Array | Document


class Row(NamedTuple):
    id: int | str
    content: Content
    payload: dict[str, Choice]  # Without its nulls.


class Neighbour(NamedTuple):
    distance: np.float32
    id: int | str


def point(recipe: Any, content: Content) -> Any:
    """What is hashed and measured: a vector, the hashes of a document's items, or None for a zero row."""
    if isinstance(content, np.ndarray):
        return content if recipe.metric != "cosine" or content.any() else None
    return item_hashes(content, recipe.shingle) or None


def query_point(recipe: Any, dim: int, query: Content) -> Any:
    if recipe.metric != "jaccard":
        query = np.asarray(query, np.float32)
        if query.shape != (dim,) or not np.isfinite(query).all():
            raise ValueError(f"a query must have {dim} finite values")
    elif isinstance(query, np.ndarray):
        raise ValueError("a query must be a text or a list of items")
    if (q := point(recipe, query)) is None:
        raise ValueError("a zero or empty query has no neighbours")
    return q


def nearest(recipe: Any, dim: int, rows: Iterable[Row], query: Content, k: int) -> list[Neighbour]:
    q, found = query_point(recipe, dim, query), []
    for row in rows:
        if (x := point(recipe, row.content)) is not None:
            d = np.float32(1 - len(q & x) / len(q | x)) if isinstance(x, set) else distance(recipe.metric, q, x)
            found.append(Neighbour(d, row.id))
    # Python orders strings by code point, which is also the order of their UTF-8.
    return sorted(found)[:k]
