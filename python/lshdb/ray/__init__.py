"""Building, deduplicating and searching on a Ray cluster. It needs the extra `lshdb[ray]`.

Every task is a pure function of its input and returns its result through Ray, so one that is run again does no harm.
"""

from lshdb.ray._build import build
from lshdb.ray._dedup import dedup
from lshdb.ray._shards import Found, Shards

__all__ = ["Found", "Shards", "build", "dedup"]
