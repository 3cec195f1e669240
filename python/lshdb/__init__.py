"""A storage engine for locality-sensitive hash indexes: one checksummed file, mapped and searched at once."""

from lshdb import _events  # noqa: F401  A process may lose the right to import before its first event.
from lshdb._build import Builder, BuildOptions, Built, IndexOptions, build, train
from lshdb._client import Client, connect
from lshdb._dedup import Duplicates, dedup
from lshdb._lshdb import Agreement, Filter, Found, Index, Scan, __version__, open, plan
from lshdb._save import Lost, Salvaged, SaveOptions, merge, salvage
from lshdb._store import Store, upgrade
from lshdb._tables import Columns
from lshdb._writes import Committed, Transaction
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
    ServiceError,
    UnsupportedError,
)

__all__ = [
    "Agreement",
    "BuildOptions",
    "Builder",
    "Built",
    "ChangedError",
    "Client",
    "Columns",
    "Committed",
    "CorruptError",
    "DiskError",
    "Duplicates",
    "Error",
    "Evaluation",
    "ExistsError",
    "Filter",
    "Found",
    "Index",
    "IndexOptions",
    "InputError",
    "LockedError",
    "Lost",
    "MissingIdError",
    "NotFoundError",
    "OutcomeUnknownError",
    "Plan",
    "Salvaged",
    "SaveOptions",
    "Scan",
    "ServiceError",
    "Store",
    "Transaction",
    "UnsupportedError",
    "__version__",
    "build",
    "connect",
    "dedup",
    "merge",
    "open",
    "plan",
    "salvage",
    "train",
    "upgrade",
]
