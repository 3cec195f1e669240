"""The types of what `lshdb.plan` and `Index.eval` return. They are the JSON that the commands write."""

from typing import Any, Literal, TypedDict

from lshdb._names import PlannedMeasure


class Odds(TypedDict):
    """That a pair at this similarity or distance has the same hash value, key in one table, and key in any table."""

    at: float
    one_value: float
    one_table: float
    candidate: float


class Plan(TypedDict):
    """Sizes, and the odds that they give when a query probes only its own bucket in each table."""

    family: str
    measure: PlannedMeasure
    key_bits: int
    tables: int
    band_width: float | None
    near: Odds | None
    far: Odds | None
    rows: int
    expected_candidates: float | None
    curve: list[Odds]


class Rung(TypedDict):
    """What searches at one recall delivered and cost, as means over the queries."""

    asked: float
    recall: float
    standard_error: float
    worst_tenth: float
    found_nothing: float
    route: Literal["links", "buckets", "codes", "exact"]
    buckets: float
    candidates: float
    rows_read: float
    microseconds: float


class Collisions(TypedDict):
    """The collisions of pairs at about one distance, beside the family's formula if it has one."""

    distance: float
    pairs: int
    one_value: float
    one_value_formula: float | None
    candidate: float
    candidate_formula: float | None


class Sign(TypedDict):
    """One symptom of drift, looked for."""

    symptom: Literal["shifted mean", "changed spread", "bits' shares moved", "neighbours further"]
    size: float
    limit: float
    drifted: bool
    finding: str


class Drift(TypedDict):
    """New vectors against the stored rows."""

    drifted: bool
    signs: list[Sign]


class Contender(Rung):
    """One family on one route."""

    family: str
    planes: str | None
    build_seconds: float
    bytes: int


class Comparison(TypedDict):
    """The families on a sample of the rows, the fastest first."""

    rows: int
    contenders: list[Contender]


class Evaluation(TypedDict):
    """What `Index.eval` measured. `recall` is what was delivered when `asked` was asked for."""

    path: str
    queries: int
    stored_queries: bool
    k: int
    threshold: float | None
    queries_with_results: int
    asked: float
    recall: float | None
    min_recall: float | None
    passed: bool | None
    advice: list[str]
    ladder: list[Rung]
    collisions: list[Collisions]
    drift: Drift | None
    comparison: Comparison | None
    info: dict[str, Any]
