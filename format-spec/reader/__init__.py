"""A second reader of the lshdb format, written from its specification alone."""

from .checks import verify
from .errors import FormatError
from .index import Index
from .published import Published
from .store import Store

__all__ = ["FormatError", "Index", "Published", "Store", "verify"]
