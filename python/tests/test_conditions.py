"""Random conditions on random tables admit the rows that DuckDB's do, by column indexes and without them."""

import random
from collections import Counter
from datetime import date, timedelta

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import lshdb

LONG = "x" * 127
"""An index keeps only the first 128 bytes of a text, so those that start with this are told apart by their rows."""
WORDS = ["", "a", "ab", "abc", "Ab", "b%", "b_", "bc", "é", "Éa", "İ", "ß", "it's", "1999 a", "\x01"]
WORDS += [LONG + end for end in ("", "a", "é", "ab", "ac")]
PATTERN_PIECES = ["%", "%", "_", "a", "A", "b", "c", "é", "i", "!%", "!_", "/1", "/", LONG]
COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]


class Tables:
    """Makes values, and conditions whose constants are drawn as the values are."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        word = lambda: rng.choice(WORDS) if rng.random() < 0.7 else f"/{rng.randrange(12)}/{rng.randrange(30)}"  # noqa: E731
        self.scalars = {
            "few": lambda: min(rng.randrange(4), rng.randrange(4)),
            "whole": lambda: rng.choice([rng.randrange(-300, 300), 2**53 + rng.randrange(4), -(2**62)]),
            "price": lambda: rng.choice([round(rng.gauss(0, 9), 1), 0.0, 1e300]),
            "word": word,
            "flag": lambda: rng.random() < 0.8,
            "day": lambda: date(1970, 1, 1) + timedelta(rng.randrange(-40, 40)),
            "source.year": lambda: rng.randrange(1990, 2030),
            "source.author.name": word,
            "source.rare": lambda: rng.randrange(40),
        }
        self.lists = {"tags": word, "codes": lambda: int(rng.paretovariate(0.7)) % 90, "source.langs": word}

    def maybe(self, make, share=0.15):
        return None if self.rng.random() < share else make()

    def value(self, name, share=0.15):
        if name in self.scalars:
            return self.maybe(self.scalars[name], share)
        length = 1100 if name == "codes" and self.rng.random() < 0.005 else self.rng.randrange(5)
        return self.maybe(lambda: [self.maybe(self.lists[name], 0.05) for _ in range(length)], share)

    def source(self):
        author = self.maybe(lambda: {"name": self.value("source.author.name")})
        rare, langs = self.value("source.rare", 0.8), self.value("source.langs")
        return {"year": self.value("source.year"), "author": author, "rare": rare, "langs": langs}

    def table(self, rows):
        names = [name for name in (*self.scalars, *self.lists) if "." not in name]
        columns = {name: [self.value(name) for _ in range(rows)] for name in names}
        return pa.table({**columns, "source": [self.maybe(self.source) for _ in range(rows)]})

    def on_scalar(self):
        rng = self.rng
        name, make = rng.choice([*self.scalars.items(), ("id", lambda: rng.randrange(700))])
        negation = rng.choice(["", "NOT "])
        return rng.choice([
            (f"{name} {rng.choice(COMPARISONS)} ?", [self.maybe(make, 0.03)]),
            (f"? {rng.choice(COMPARISONS)} {name}", [make()]),
            (f"{name} {negation}BETWEEN ? AND ?", [make(), make()]),
            (f"{name} {negation}IN ({', '.join('?' * 6)})", [self.maybe(make, 0.03) for _ in range(6)]),
            (f"{name} = ANY(?)", [[make(), make()]]),
            (f"{name} IS {negation}NULL", []),
            (f"few {rng.choice(COMPARISONS)} source.rare", []),
        ])  # fmt: skip

    def on_text(self):
        rng = self.rng
        name = rng.choice(["word", "source.author.name"])
        pattern = "".join(rng.choices(PATTERN_PIECES, k=rng.randrange(4))) + rng.choice(["", "%"])
        if rng.random() < 0.2:
            return f"starts_with({name}, ?)", [self.scalars[name]()[: rng.choice([0, 1, 2, 128, 129])]]
        return f"{name} {rng.choice(['LIKE', 'ILIKE', 'NOT LIKE', 'NOT ILIKE'])} ? ESCAPE '!'", [pattern]

    def on_list(self):
        rng = self.rng
        name, make = rng.choice(list(self.lists.items()))
        some = [make(), *(self.maybe(make, 0.1) for _ in range(rng.choice([0, 1, 2, 12])))]
        return rng.choice([
            (f"? {rng.choice(COMPARISONS)} {rng.choice(['ANY', 'ALL'])}({name})", [make()]),
            (f"array_has({name}, ?)", [make()]),
            (f"array_has_any({name}, ?)", [some]),
            (f"array_has_all({name}, ?)", [some[:2]]),
            (f"{name} IS NULL", []),
        ])  # fmt: skip

    def condition(self, depth):
        rng = self.rng
        if depth == 0:
            return rng.choice([self.on_scalar, self.on_scalar, self.on_text, self.on_list])()
        (first, params), (second, more) = self.condition(rng.randrange(depth)), self.condition(depth - 1)
        return rng.choice([
            (f"({first}) AND ({second})", params + more),
            (f"({first}) OR ({second})", params + more),
            (f"NOT ({second})", more),
            (f"({second}) IS {rng.choice(['TRUE', 'NOT TRUE', 'FALSE', 'NOT FALSE'])}", more),
        ])  # fmt: skip


def in_a_file(path, vectors, table):
    lshdb.build(path, vectors, metric="l2", payloads=table)
    return lshdb.open(path), []


def in_a_store(path, vectors, table):
    """An indexed part with deleted rows, and one that is too small for indexes."""
    lshdb.build(path.with_suffix(".lsh"), vectors[:-25], metric="l2", payloads=table[:-25])
    lshdb.open(path.with_suffix(".lsh")).unpack(path)
    deleted = list(range(3, len(vectors), 7))
    with lshdb.Store.open(path) as store:
        store.append(vectors[-25:], payloads=table[-25:])
        store.delete(deleted)
    return lshdb.open(path), deleted


@pytest.mark.parametrize(("seed", "rows", "make"), [(1, 700, in_a_file), (2, 150, in_a_store), (3, 2500, in_a_store)])
def test_random_conditions_agree_with_duckdb(tmp_path, seed, rows, make):
    tables = Tables(seed)
    table, vectors = tables.table(rows), np.arange(rows, dtype="f4")[:, None]
    index, deleted = make(tmp_path / "index", vectors, table)
    index.verify(deep=True)
    duck = duckdb.connect(config={"threads": 1})
    duck.register("given", table.append_column("id", pa.array(range(rows))))
    duck.execute("CREATE TABLE live AS FROM given WHERE NOT list_contains(?::BIGINT[], id)", [deleted])
    sizes = Counter()
    for number in range(250):
        where, params = tables.condition(number % 4)
        expected = [row for (row,) in duck.execute(f"SELECT id FROM live WHERE {where} ORDER BY id", params).fetchall()]
        assert index.count(where, params) == len(expected), (where, params)
        assert index.search([-1], k=rows, where=where, params=params).ids.tolist() == expected, (where, params)
        assert index.ids_where(where, params).tolist() == expected, (where, params)
        sizes[min(2, 3 * len(expected) // rows)] += bool(expected)
        if number % 5 == 0:
            name = tables.rng.choice([*tables.scalars, *tables.lists])
            value = f"unnest(list_distinct({name}))" if name in tables.lists else name
            counting = (
                f"SELECT v, count(*) FROM (SELECT {value} AS v FROM live WHERE {where}) WHERE v IS NOT NULL GROUP BY v"
            )
            facets = index.facets(name, where, params)
            assert facets == dict(duck.execute(counting, params).fetchall()), (name, where, params)
            assert list(facets.values()) == sorted(facets.values(), reverse=True)
            assert list(index.facets(name, where, params, limit=3).items()) == list(facets.items())[:3]
    assert min(sizes[size] for size in range(3)) > 10, "the conditions admit few rows, many, and most"


def test_facets_join_equal_numbers_and_give_records_as_json(tmp_path):
    values = [1, 1.0, 2.5, [1, 1.0, "a"], "a", {"b": 1}, None, []] * 5
    lshdb.build(tmp_path / "a.lsh", np.zeros((len(values), 1)), metric="l2", payloads={"v": values})
    index = lshdb.open(tmp_path / "a.lsh")
    assert list(index.facets("v").items()) == [(1, 15), ("a", 10), (2.5, 5), ('{"b":1}', 5)]
    assert index.facets("v.b") == {1: 5}
    one, text = lshdb.Filter("v = 1"), lshdb.Filter("v = 'a'")
    assert [index.count(), index.count(one | text), index.count(~one)] == [40, 15, 5]
    with pytest.raises(lshdb.InputError, match="no column"):
        index.facets("w")
