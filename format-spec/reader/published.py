"""A published store, from a folder that holds a copy of its files."""

import struct
from pathlib import Path
from typing import Any

from blake3 import blake3

from .envelope import VERSION
from .errors import FormatError, require
from .index import Index
from .records import COMMIT, Cursor, decode
from .snapshot import Snapshot

COMMIT_NAME = "lshdb.commit"
MOST = 1 << 30


def file_name(listed: Any) -> str:
    """The name of an `Object`."""
    kind, name = listed.content
    return f"{listed.sequence}-{kind}-{name.hex()}{'.lsh' if kind == 'part' else ''}"


def read_commit(file: bytes) -> Any:
    """The record, with every check that needs no other file."""
    require(file.startswith(b"lshcommi"), "not the commit of a published store")
    version, commit_id = Cursor(file, 8).unpack("I32s")
    require(version <= VERSION, f"the commit needs format version {version}")
    require(version >= 2, f"format version {version} has no published stores")
    require(len(file) <= MOST, "the commit is too large")
    require(blake3(file[44:]).digest() == commit_id, "the commit does not match its id")
    commit = decode(COMMIT, file[44:])
    require(1 <= commit.sequence < 2**63, "the commit's sequence is out of range")
    require(sum(bundle.size for bundle in commit.bundles) <= MOST, "the bundles are too large")
    for kind, files in (("bundle", commit.bundles), ("part", commit.parts)):
        for each in files:
            require(each.object.content.kind == kind, f"{file_name(each.object)} is listed as a {kind}")
            require(1 <= each.object.sequence <= commit.sequence, f"no commit so far brought {file_name(each.object)}")
    in_use = {file_name(each.object) for each in commit.bundles + commit.parts}
    require(in_use.isdisjoint(file_name(each.object) for each in commit.retired), "a retired file is still listed")

    taken = [0] * len(commit.bundles)
    for kind, value in (entry.value for entry in commit.head + commit.units + commit.deleted):
        if kind == "bundled":
            require(value.bundle < len(taken), "a value is in a bundle that is not listed")
            size = commit.bundles[value.bundle].size
            taken[value.bundle] += value.size
            require(value.start + value.size <= size, "a value is beyond its bundle")
            require(taken[value.bundle] <= size, "the values in a bundle are larger than it")
    return commit


def read_table(entries: list[Any], bundles: list[bytes]) -> dict[int, bytes]:
    table: dict[int, bytes] = {}
    for entry in entries:
        require(entry.key > next(reversed(table), -1), "a table of the commit has a key twice, or out of order")
        kind, value = entry.value
        if kind == "inline":
            table[entry.key] = value
        else:
            table[entry.key] = bundles[value.bundle][value.start : value.start + value.size]
            require(blake3(table[entry.key]).digest(16) == value.hash, "a bundled value does not match its hash")
    return table


class Published(Snapshot):
    """A snapshot of the folder's commit. Files that it does not list, or has retired, are left alone."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        require((self.path / COMMIT_NAME).is_file(), "not a published store, or one that has lost its commit")
        file = (self.path / COMMIT_NAME).read_bytes()
        while True:
            try:
                self._open(file)
                return
            except FileNotFoundError as error:
                # A later commit may have retired the file.
                earlier, file = file, (self.path / COMMIT_NAME).read_bytes()
                if file == earlier:
                    raise FormatError(f"{Path(error.filename).name} is missing") from None

    def _open(self, file: bytes) -> None:
        self.commit = commit = read_commit(file)
        bundles = [self._read_bundle(listed) for listed in commit.bundles]
        tables = {name: read_table(getattr(commit, name), bundles) for name in ("head", "units", "deleted")}
        require(3 not in tables["head"], "the commit lists a journal")
        self._unread = {listed.object.content.value: listed for listed in commit.parts}
        require(len(self._unread) == len(commit.parts), "the commit lists a part twice")
        self._load(tables)
        require(not self._unread, "the commit lists a part that its tables do not")
        require(commit.identity == self.identity, "the commit's identity is not the store's")
        require(commit.generation == self.counters.generation, "the commit's generation is not the store's")

    def _read(self, listed: Any) -> bytes:
        name = file_name(listed.object)
        file = (self.path / name).read_bytes()
        require(len(file) == listed.size, f"{name} has {len(file)} bytes, and the commit says {listed.size}")
        return file

    def _read_bundle(self, listed: Any) -> bytes:
        file, name = self._read(listed), file_name(listed.object)
        require(blake3(file).digest(16) == listed.object.content.value, f"{name} does not match its hash")
        return file

    def _read_part(self, name: bytes) -> Index:
        require(name in self._unread, "the tables list a part that the commit does not")
        listed = self._unread.pop(name)
        file = self._read(listed)
        part = Index(file)
        (segments,) = struct.unpack("<I", file[-64:-60])
        head, tail = file[: 64 + len(part.segment("manifest"))], file[-64 - 32 * segments :]
        require(listed.head == head, f"the commit has the wrong head for {file_name(listed.object)}")
        require(listed.tail == tail, f"the commit has the wrong tail for {file_name(listed.object)}")
        return part
