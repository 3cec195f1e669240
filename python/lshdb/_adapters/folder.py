"""A store that several objects and processes use by its path, and that need not exist yet.

A framework never closes its vector store, so the lock is taken for a write and let go once the merges are done.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

from lshdb import _lshdb
from lshdb._store import Store
from lshdb.errors import Error, ExistsError, InputError, LockedError

# All that a directory can hold while another process is making a store of it.
_FIRST_FILES = {".writer.lshdb-lock", ".unfinished.lshdb-store", ".catalog.redb.lshdb-draft"}
# The merges of a store of up to this many rows take milliseconds, so a write waits for them and leaves nothing running.
_FEW_ROWS = 5000
_LONGEST_REST = 1.0
# A process that keeps writing lets another have its turn after so many seconds.
_TURN = 1.0


class Folder:
    """There is one for each path in a process, so that no object waits for a lock that its own process holds."""

    def __init__(self, path: str):
        self.path = path
        self._reader: _lshdb.Index | None = None
        self._forget_writer()

    def _forget_writer(self) -> None:
        self._reading, self._writing = threading.Lock(), threading.Lock()
        self._writer: Store | None = None
        self._releaser: threading.Thread | None = None
        self._closed = threading.Condition(self._writing)
        self._rests_at = self._opened_at = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return folder_at, (self.path,)

    def _exists(self) -> bool:
        try:
            with os.scandir(self.path) as entries:
                return any(entry.name not in _FIRST_FILES for entry in entries)
        except NotADirectoryError:
            return True
        except FileNotFoundError:
            return False

    def latest(self) -> _lshdb.Index | None:
        """The last commit of any process, or None if there is no store yet."""
        with self._reading:
            reader = self._reader
            if not self._exists():
                reader = None
            elif reader is None or reader.closed:
                reader = _lshdb.open(self.path)
            else:
                reader.refresh()
            self._reader = reader
            return reader

    @contextmanager
    def writer(self, create: Callable[[str], Store], wait: float) -> Iterator[Store]:
        """The writer for one write. If there is no store yet, `create` makes it."""
        deadline = time.monotonic() + wait
        with self._writing:
            exists = self._exists()
            if not exists:
                self._close(wait=False)
            is_new = self._writer is None
            if self._writer is None:
                self._writer, self._opened_at = self._open(exists, create, deadline), time.monotonic()
            writer, began, is_sound = self._writer, time.monotonic(), False
            try:
                yield writer
                is_sound = True
            except InputError:
                is_sound = True
                raise
            finally:
                # A load of many batches keeps its writer, since tidying after each would multiply the merging.
                self._rests_at = (now := time.monotonic()) + min(now - began, _LONGEST_REST)
                is_over = now - self._opened_at >= _TURN and writer._is_awaited()
                if not is_sound or is_over or len(writer) <= _FEW_ROWS or os.path.isfile(self.path):
                    self._close(wait=is_sound)
                elif is_new:
                    self._releaser = threading.Thread(target=self._release, args=(writer,), name="lshdb", daemon=False)
                    self._releaser.start()

    def _open(self, exists: bool, create: Callable[[str], Store], deadline: float) -> Store:
        while not exists:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            try:
                return create(self.path)
            except (ExistsError, LockedError):
                # Another process is making it too.
                if not (exists := self._exists()) and time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
        return Store.open(self.path, wait=max(deadline - time.monotonic(), 0))

    def _close(self, wait: bool) -> None:
        writer, self._writer = self._writer, None
        self._closed.notify_all()
        if writer is not None:
            # A merge that fails is logged, and loses nothing. The write before it must not seem to have failed.
            with suppress(Error):
                writer.close(wait=wait)

    def _release(self, writer: Store) -> None:
        """Closes the writer once it has rested and its merges are done. This process can go on writing meanwhile."""
        settled_at = None
        while True:
            with self._writing:
                if self._writer is not writer:
                    return
                rests_at = self._rests_at
                if settled_at == rests_at:
                    return self._close(wait=False)
                if (pause := rests_at - time.monotonic()) > 0:
                    self._closed.wait(pause)
                    continue
            with suppress(Error):
                writer.settle()
            settled_at = rests_at

    def close(self) -> None:
        """Waits for the merges, and lets go of the lock and the files. The next call opens them again."""
        with self._writing:
            self._close(wait=True)
            releaser, self._releaser, self._reader = self._releaser, None, None
        # While it waits for the merges, it has the writer too.
        if releaser is not None:
            releaser.join()


_FOLDERS: WeakValueDictionary[str, Folder] = WeakValueDictionary()


def folder_at(path: str | os.PathLike[str]) -> Folder:
    path = os.path.abspath(path)
    return _FOLDERS.setdefault(path, Folder(path))


def _after_fork() -> None:
    for folder in _FOLDERS.values():
        folder._forget_writer()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
