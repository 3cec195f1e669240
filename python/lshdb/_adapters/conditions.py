"""Tests on metadata as filters. None is ever unknown, so `~` admits the rows that lack the key too."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from lshdb._lshdb import Filter
from lshdb.errors import InputError

METADATA = "metadata"

# Each has the field at `{0}`, and its value as the parameter.
_TESTS = {
    "$eq": "{0} = $1",
    "$gt": "{0} > $1",
    "$gte": "{0} >= $1",
    "$lt": "{0} < $1",
    "$lte": "{0} <= $1",
    "$in": "{0} IN ($1)",
    "$contains": "array_has({0}, $1)",
    "$any": "array_has_any({0}, $1)",
    "$all": "array_has_all({0}, $1)",
    "$like": "{0} LIKE $1 ESCAPE '\\'",
    "$ilike": "{0} ILIKE $1 ESCAPE '\\'",
}
_OPPOSITES = {"$ne": "$eq", "$nin": "$in", "$not_contains": "$contains"}
_OTHERS = ("$between", "$exists", "$not")


def all_of(filters: Iterable[Filter]) -> Filter:
    return reduce(operator.and_, list(filters) or [~Filter.ids([])])


def any_of(filters: Iterable[Filter]) -> Filter:
    return reduce(operator.or_, list(filters) or [Filter.ids([])])


def _quoted(names: Iterable[str]) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{name} takes a list, not a {type(values).__name__}")
    return list(values)


class Conditions:
    """The filters for an index. `columns` are those that hold a key of the metadata each."""

    def __init__(self, columns: Sequence[str], has_metadata: bool):
        self._columns, self._has_metadata = columns, has_metadata

    def _fields(self, keys: Sequence[str]) -> list[str]:
        """Where a key may be. A dot in it is part of its name, or steps into a dict."""
        paths = dict.fromkeys([tuple(keys), tuple(".".join(keys).split("."))])
        return [
            _quoted(path if path[0] in self._columns else (METADATA, *path))
            for path in paths
            if path[0] in self._columns or self._has_metadata
        ]

    def test(self, keys: Sequence[str], name: str, value: Any) -> Filter:
        """Admits the rows whose value under these nested keys passes the operator `name`."""
        if name in _OPPOSITES:
            return ~self.test(keys, _OPPOSITES[name], value)
        if name == "$exists" or (name == "$eq" and value is None):
            is_there = any_of(Filter(f"{field} IS NOT NULL") for field in self._fields(keys))
            return is_there if value else ~is_there
        if name == "$not":
            return ~self._of_value(keys, value)
        if name == "$between":
            if len(bounds := _listed(name, value)) != 2:
                raise InputError("$between takes a list of two values")
            return self.test(keys, "$gte", bounds[0]) & self.test(keys, "$lte", bounds[1])
        if name not in _TESTS:
            raise InputError(f"a filter has no operator {name!r}; it has {', '.join([*_TESTS, *_OPPOSITES, *_OTHERS])}")
        value = _listed(name, value) if name in ("$in", "$any", "$all") else value
        tests = [Filter(f"({_TESTS[name].format(field)}) IS TRUE", [value]) for field in self._fields(keys)]
        has_none = name == "$in" and any(item is None for item in value)
        return any_of([*tests, self.test(keys, "$exists", False)] if has_none else tests)

    def _of_value(self, keys: Sequence[str], value: Any) -> Filter:
        if not isinstance(value, Mapping) or not value:
            return self.test(keys, "$eq", value)
        return all_of(
            self.test(keys, name, inner) if str(name).startswith("$") else self._of_value([*keys, str(name)], inner)
            for name, inner in value.items()
        )

    def of_dict(self, condition: Any) -> Filter:
        """A filter as MongoDB spells it, and as most of LangChain's stores do."""
        if not isinstance(condition, Mapping):
            raise InputError(f"a filter is a dict, SQL text or an lshdb.Filter, not a {type(condition).__name__}")

        def term(key: str, value: Any) -> Filter:
            if key in ("$and", "$or", "$nor", "$not"):
                conditions = [value] if isinstance(value, Mapping) else _listed(key, value)
                # It would admit every row, which a delete must not do by accident.
                if not any(conditions) and (conditions or key != "$or"):
                    raise InputError(f"{key} takes at least one condition")
                parts = map(self.of_dict, conditions)
                return all_of(parts) if key == "$and" else any_of(parts) if key == "$or" else ~any_of(parts)
            if key.startswith("$"):
                raise InputError(f"a filter has no operator {key!r} in place of a key; it has $and, $or, $nor and $not")
            return self._of_value([key], value)

        return all_of(term(str(key), value) for key, value in condition.items())
