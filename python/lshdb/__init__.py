"""A storage engine for locality-sensitive hash indexes: one checksummed file, mapped and searched at once."""

from lshdb._build import Builder, BuildOptions, Built, IndexOptions, build
from lshdb._lshdb import Agreement, Found, Index, __version__, open, plan
from lshdb._store import Committed, Store, Transaction
from lshdb.analysis import Evaluation, Plan
from lshdb.errors import (
    ChangedError,
    CorruptError,
    DiskError,
    Error,
    ExistsError,
    InputError,
    LockedError,
    MissingIdError,
    NotFoundError,
    OutcomeUnknownError,
    UnsupportedError,
)

__all__ = [
    "Agreement",
    "BuildOptions",
    "Builder",
    "Built",
    "ChangedError",
    "Committed",
    "CorruptError",
    "DiskError",
    "Error",
    "Evaluation",
    "ExistsError",
    "Found",
    "Index",
    "IndexOptions",
    "InputError",
    "LockedError",
    "MissingIdError",
    "NotFoundError",
    "OutcomeUnknownError",
    "Plan",
    "Store",
    "Transaction",
    "UnsupportedError",
    "__version__",
    "build",
    "open",
    "plan",
]
