"""One commit of a store: the rows of its units, less the deleted ones."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from . import records
from .envelope import VERSION
from .errors import require
from .index import Index
from .journal import read_entries
from .records import Choice, decode
from .redb import Tables
from .roaring import bitmap
from .search import Content, Neighbour, Row, nearest


class Snapshot(ABC):
    """What a catalog's tables and journal give, wherever they and the parts are kept."""

    @abstractmethod
    def _read_part(self, name: bytes) -> Index: ...

    def _load(self, tables: Tables, journal: bytes = b"") -> None:
        head, listed, bitmaps = (tables.get(name, {}) for name in ("head", "units", "deleted"))
        require(head.get(0, b"").startswith(b"lshstore"), "the catalog is not an lshdb store's")
        version = records.uint(records.Cursor(head[0], 8))
        require(1 <= version <= VERSION, f"the store needs format version {version}")
        require({1, 2} <= head.keys() and "units" in tables and "deleted" in tables, "the catalog is incomplete")
        require(bitmaps.keys() <= listed.keys(), "rows are deleted from a unit that is not listed")
        settings, self.counters = decode(records.SETTINGS, head[1]), decode(records.COUNTERS, head[2])
        self.recipe, self.dim, self.metadata = settings.recipe, settings.dim, dict(settings.metadata)
        self.identity: bytes = settings.identity
        self.queries = self._part(self.counters.queries) if self.counters.queries else None
        units = {age: decode(records.UNIT, unit) for age, unit in listed.items()}
        deleted = {age: decode(bitmap, rows) for age, rows in bitmaps.items()}
        require(3 not in head or version >= 2, "a store of format version 1 lists a journal")
        self.journal = read_entries(journal, head[3], self.counters.generation) if 3 in head else []
        for entry in self.journal:
            self._replay(entry, units, deleted)

        self.rows: list[Row] = []
        self.unsealed: list[Row] = []
        self.parts: list[tuple[Index, set[int]]] = []  # Each with its deleted positions.
        for age in sorted(units):
            kind, unit = units[age]
            gone = deleted.get(age, set())
            if kind == "part":
                part = self._part(unit)
                self.parts.append((part, gone))
                rows = part.by_position
                # The bitmap counts positions, but the store's order is that of the input.
                self.rows += [rows[p] for p in np.argsort(part.ordinals) if p not in gone]
            else:
                rows = self._unsealed(unit)
                kept = [row for number, row in enumerate(rows) if number not in gone]
                self.rows += kept
                self.unsealed += kept
            require(max(gone, default=-1) < len(rows), "a deleted row is beyond its unit")
        is_text = self.counters.text_ids
        require(all(isinstance(row.id, str) == is_text for row in self.rows), "an id has the wrong type")

    def search_exact(self, query: Content, k: int) -> list[Neighbour]:
        return nearest(self.recipe, self.dim, self.rows, query, k)

    def search(self, query: Content, k: int) -> list[Neighbour]:
        """Unsealed rows have no postings, so each is a candidate."""
        rows = [part.by_position[p] for part, gone in self.parts for p in part.candidates(query) - gone]
        return nearest(self.recipe, self.dim, rows + self.unsealed, query, k)

    def _replay(self, entry: Any, units: dict[int, Choice], deleted: dict[int, set[int]]) -> None:
        counters = self.counters
        counters.generation += 1
        counters.next_id, counters.text_ids, counters.columns = entry.next_id, entry.text_ids, entry.columns
        for each in entry.deleted:
            require(each.age in units, "the journal deletes rows from a unit that is not listed")
            gone = deleted.setdefault(each.age, set())
            for row in each.rows:
                require(row not in gone, "the journal deletes a row twice")
                gone.add(row)
        if entry.appended:
            require(counters.generation not in units, "two units have the same age")
            units[counters.generation] = Choice("unsealed", entry.appended)

    def _part(self, listed: Any) -> Index:
        part, name = self._read_part(listed.name), f"part-{listed.name.hex()}.lsh"
        require(part.digest.hex() == listed.digest, f"{name} is not the part that the catalog lists")
        require((part.dim, part.recipe.metric) == (self.dim, self.recipe.metric), f"{name} does not fit the store")
        return part

    def _unsealed(self, unit: Any) -> list[Row]:
        require(unit.ids is not None and unit.dim == self.dim, "unsealed records do not fit the store")
        count, contents = len(unit.ids), unit.documents
        require(len(unit.values) == 4 * self.dim * count, "unsealed values have the wrong size")
        if self.dim:
            contents = np.frombuffer(unit.values, "<f4").reshape(count, self.dim)
            require(np.isfinite(contents).all(), "a row is not finite")
        require(
            {len(contents), *(len(c.values) for c in unit.payloads)} == {count}, "unsealed columns differ in length"
        )
        return [
            Row(unit.ids[i], contents[i], {c.name: c.values[i] for c in unit.payloads if c.values[i].kind != "null"})
            for i in range(count)
        ]
