"""Payloads come back as they went in, and filters mean what they mean in SQLite."""

import random
import sqlite3
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pytest

import lshdb

SAME = [
    *[None, True, -(2**63), 2**64 - 1, 0.1, float("inf"), "", "é\0\n", b"\xff\0", Decimal("-1.10")],
    *[date(1, 1, 1), datetime(1969, 12, 31, 23, 59, 59, 999_999), datetime(9999, 1, 1, tzinfo=UTC)],
    *[np.datetime64(1, "ns"), np.datetime64("12000-01-01"), [1, "a", None], {"a": {"b": [0.5]}}],
]
CONVERTED = [
    (np.int8(-3), -3),
    (np.float32(0.5), 0.5),
    (np.bool_(True), True),
    (np.str_("a"), "a"),
    (np.datetime64("NaT", "s"), None),
    (np.datetime64("2024-05"), date(2024, 5, 1)),
    (np.datetime64("1500-01-01T00:00:01"), datetime(1500, 1, 1, 0, 0, 1)),
    (datetime(2024, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))), datetime(2024, 1, 1, tzinfo=UTC)),
    (bytearray(b"a"), b"a"),
    (np.arange(2), [0, 1]),
    ({"b", "a"}, ["a", "b"]),
]


@pytest.fixture
def shop(path):
    payloads = [{"lang": "en", "year": 2019}, {"lang": "de"}, None, {"year": 2021, "lang": "en"}]
    lshdb.build(path, [[0], [1], [2], [3]], metric="l2", ids=list("abcd"), payloads=payloads)
    return lshdb.open(path)


def test_every_type_comes_back_from_a_file_and_a_store(path):
    given, expected = SAME + [value for value, _ in CONVERTED], SAME + [value for _, value in CONVERTED]
    rows = np.arange(len(given)).reshape(-1, 1)
    lshdb.build(path, rows, metric="l2", payloads={"value": given})
    with lshdb.Store.create(path.with_name("live"), dim=1, metric="l2") as store:
        store.append(rows, payloads=[{"value": value} for value in given])
        for index in [lshdb.open(path), store]:
            for payloads in [index.payloads(rows[:, 0]), index.search([0], k=99, select="value").payloads]:
                assert [(type(row["value"]), row["value"]) for row in payloads] == [(type(v), v) for v in expected]


def test_columns_stay_with_their_rows_across_batches(path):
    rows = np.random.default_rng(1).integers(0, 9, (300, 8192), np.uint8)
    columns = {"n": np.arange(300), "day": np.arange(300).astype("datetime64[D]"), "name": map(str, range(300))}
    with lshdb.Builder(path, dim=8192, metric="l2", family="pstable", tables=1, code_bits=8) as builder:
        builder.add(rows, payloads=columns)
    assert lshdb.open(path).payloads(299) == {"n": 299, "day": date(1970, 10, 27), "name": "299"}


@pytest.mark.parametrize(
    ("payloads", "cause"),
    [
        ([{"a": 1}], "2 rows but 1 payloads"),
        ({"a": [1, 2, 3]}, "2 rows but 3 values of 'a'"),
        ({"a": "xy"}, "one for each row"),
        (["a", "b"], "a dict for each row"),
        ({1: [1, 2]}, "name must be a string"),
        ({"a": [1, object()]}, 'row 1 of "a".*object'),
        ({"a": [2**64, 1]}, "row 0.*64 bits"),
        ({"a": ["\ud800", ""]}, "Unicode"),
        ({"a": [1, [{"b": object()}]]}, 'row 1 of "a".*object'),
        ({"a": np.array([1, 2], "timedelta64[M]")}, "timedelta64 of years, months"),
    ],
)
def test_bad_payloads_are_refused(path, payloads, cause):
    with pytest.raises(lshdb.InputError, match=cause):
        lshdb.build(path, [[0], [1]], metric="l2", payloads=payloads)
    assert not path.exists()


def test_results_have_the_shape_of_the_rows_that_qualify(shop):
    found = shop.search([[0], [9]], where="lang = ?", params=["en"], select=["year"])
    assert (found.ids.tolist(), found.distances.shape) == ([["a", "d"], ["d", "a"]], (2, 2))
    assert found.payloads == [[{"year": 2019}, {"year": 2021}], [{"year": 2021}, {"year": 2019}]]
    assert shop.search([1], k=1, select="all").payloads == [{"lang": "de", "year": None}]
    assert shop.search([[1]], k=1, select="lang").payloads == [[{"lang": "de"}]]
    nothing = shop.search([[0], [1]], where="year > 3000", select="all")
    assert (nothing.ids.shape, nothing.payloads, shop.search([0]).payloads) == ((2, 0), [[], []], None)
    near = shop.range_search([[0], [9]], 1, where="lang IS NOT NULL", select="lang")
    assert [found.payloads for found in near] == [[{"lang": "en"}, {"lang": "de"}], []]
    assert (shop.columns, shop.payloads(["c"], "year")) == (["lang", "year"], [{"year": None}])


def test_filters_can_be_kept_joined_and_made_of_ids(shop):
    known = lshdb.Filter("lang IN (:langs)", {"langs": {"en", "de"}})
    assert shop.search([0], where=known).ids.tolist() == ["a", "b", "d"]
    assert shop.ids_where(known & lshdb.Filter.ids({"c", "d", "x"})).tolist() == ["d"]
    for options, cause in [
        ({"where": known, "params": [1]}, "need SQL text"),
        ({"params": [1]}, "need SQL text"),
        ({"where": ["a"]}, "Filter.ids"),
        ({"where": "lang = ?", "params": "en"}, "list of values"),
        ({"where": "year = ?", "params": ["2019"]}, "cannot compare"),
        ({"select": ["colour"]}, "colour"),
    ]:
        with pytest.raises(lshdb.InputError, match=cause):
            shop.search([0], **options)
    with pytest.raises(lshdb.MissingIdError):
        shop.payloads("x")


def test_a_store_deletes_by_a_filter_and_never_everything_by_accident(shop, path):
    with lshdb.Store.open(path) as store:
        for wrong in [{}, {"where": None}, {"ids": ["a"], "where": "TRUE"}, {"where": ""}]:
            with pytest.raises(lshdb.InputError):
                store.delete(**wrong)
        assert store.delete(where="lang = ?", params=["en"]).deleted == 2
        assert store.ids_where("TRUE").tolist() == ["b", "c"]


NUMBERS = [None, -2, 0, 1, 3, 0.5, 1.0, -2.5, 2**53 + 1, float(2**53)]
TEXTS = [None, "", "a", "A", "ab", "é", "it's"]
COLUMNS = {"n": NUMBERS, "m": NUMBERS, "s": TEXTS, "t": TEXTS, "flag": [None, True, False]}


def condition(rng, params, depth):
    """A random condition. It is left to each parser to know what binds more tightly."""
    if depth > 0 and rng.random() < 0.8:
        form = rng.choice(["{} AND {}", "{} OR {}", "NOT {}", "({})", "({}) IS TRUE", "({}) IS NOT FALSE"])
        return form.format(*(condition(rng, params, depth - 1) for _ in range(form.count("{}"))))
    names = rng.choice(["nm", "st"])

    def constant():
        value = rng.choice(COLUMNS[names[0]])
        if rng.random() < 0.4:
            params.append(value)
            return "?"
        return "'{}'".format(value.replace("'", "''")) if isinstance(value, str) else str(value).replace("None", "NULL")

    def operand():
        return rng.choice(names) if rng.random() < 0.3 else constant()

    name, negation = rng.choice(names), rng.choice(["", "NOT "])
    forms = [
        lambda: f"{name} {rng.choice(['=', '==', '<>', '!=', '<', '<=', '>', '>='])} {operand()}",
        lambda: f"{operand()} < {name}",
        lambda: f"{name} {negation}IN ({', '.join(constant() for _ in range(rng.randint(1, 4)))})",
        lambda: f"{name} {negation}BETWEEN {operand()} AND {operand()}",
        lambda: f"{name} IS {negation}NULL",
        lambda: rng.choice(["flag", "flag = FALSE", "flag IS FALSE", "flag IS NOT TRUE", "id < 70", "NULL"]),
    ]
    return rng.choice(forms)()


def test_random_conditions_admit_the_rows_that_sqlite_selects(path):
    rng = random.Random(1)
    rows = [{name: rng.choice(values) for name, values in COLUMNS.items()} for _ in range(200)]
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE rows (id, n, m, s, t, flag)")
    database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", [(i, *r.values()) for i, r in enumerate(rows)])
    database.execute("DELETE FROM rows WHERE id % 9 = 0")
    with lshdb.Store.create(path, dim=1, metric="l2") as store:
        store.append(np.arange(150).reshape(-1, 1), payloads=rows[:150])
        store.compact()
        store.append(np.arange(150, 200).reshape(-1, 1), payloads=rows[150:])
        store.delete(range(0, 200, 9))
        sizes = set()
        for _ in range(1500):
            params = []
            where = condition(rng, params, 4)
            expected = [id for (id,) in database.execute(f"SELECT id FROM rows WHERE {where} ORDER BY id", params)]
            assert store.search([0], k=200, where=where, params=params).ids.tolist() == expected, (where, params)
            sizes.add(len(expected))
    assert len(sizes) > 100
