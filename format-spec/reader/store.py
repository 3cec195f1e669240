"""A store in its own directory."""

from pathlib import Path
from typing import Any

from .errors import FormatError, require
from .index import Index
from .records import RECEIPT, decode
from .redb import read_tables
from .snapshot import Snapshot

MOST_RECEIPTS = 65_536


def read_files(path: Path) -> tuple[bytes, bytes]:
    """The catalog and the journal, which is empty if there is none."""
    catalog = path / "catalog.redb"
    require(catalog.is_file(), "not an lshdb store, or one that has lost its catalog")
    earlier, copy = None, catalog.read_bytes()
    while copy != earlier:
        earlier, copy = copy, catalog.read_bytes()
    try:
        return copy, (path / "catalog.journal").read_bytes()
    except FileNotFoundError:
        return copy, b""


class Store(Snapshot):
    """A snapshot of the last commit. A writer may be open, or have been killed."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        files = read_files(self.path)
        while True:
            try:
                catalog, journal = files
                self.tables = read_tables(catalog)
                self._load(self.tables, journal)
                return
            except (FormatError, FileNotFoundError):
                # What looks like damage may be a writer that has moved on.
                earlier, files = files, read_files(self.path)
                if files == earlier:
                    raise

    def receipts(self) -> list[Any]:
        """Those that count, oldest first. Opening passes over their table, so only this finds it malformed."""
        table = self.tables.get("receipts", {})
        require(max(table, default=0) < 2**63, "a receipt's number is too high")
        listed = [decode(RECEIPT, table[number]) for number in sorted(table)]
        last = {receipt.key: receipt for receipt in listed}
        require(len(last) == len(listed) <= MOST_RECEIPTS, "the catalog keeps a receipt that does not count")
        for entry in self.journal:
            for receipt in entry.receipts:
                last.pop(receipt.key, None)
                last[receipt.key] = receipt
        return list(last.values())[-MOST_RECEIPTS:]

    def _read_part(self, name: bytes) -> Index:
        path = self.path / f"part-{name.hex()}.lsh"
        require(path.is_file(), f"{path.name} is missing")
        return Index(path)
