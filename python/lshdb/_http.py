"""Requests to `lshdb serve`, sent again until they are answered."""

import json
import os
import random
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from lshdb.errors import DiskError, Error, InputError, OutcomeUnknownError, ServiceError

if TYPE_CHECKING:
    from http.client import HTTPConnection, HTTPResponse

_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 1.0
# The service, or a proxy before it, may have acted on a request that gets one of these.
_UNCERTAIN = (500, 502, 504)


@dataclass
class _Line:
    """A connection, with one request at a time. Its writes are numbered, so a store need remember only the last."""

    connection: "HTTPConnection"
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    sequence: int = 0


def _refusal(response: "HTTPResponse") -> Error:
    body = response.read()
    try:
        message = str(json.loads(body)["error"])
    except (ValueError, KeyError, TypeError):
        message = f"the answer was {response.status} {response.reason}, and did not come from lshdb"
    if response.status == 401:
        return InputError("the service refuses the token, or needs one; pass it as token=")
    if response.status in (400, 403, 413):
        return InputError(message)
    return DiskError(message) if response.status == 507 else ServiceError(message)


class Transport:
    """Any number of threads may use it at once, and a forked child makes connections of its own."""

    def __init__(self, url: str, token: str | None, timeout: float | None, retry: float):
        try:
            self._parts = urlsplit(url)
            is_sound = self._parts.scheme in ("http", "https") and self._parts.hostname and self._parts.port != 0
        except ValueError:
            is_sound = False
        if not is_sound or self._parts.query or "@" in self._parts.netloc:
            raise InputError("the URL must be like http://HOST:PORT, with any token given apart")
        self._headers = {"Content-Type": "application/json"}
        if token is not None:
            # It is often read from a file, with the end of its line.
            if not (token.strip().isascii() and token.strip().isprintable()):
                raise InputError("a token is ASCII, on one line")
            self._headers["Authorization"] = f"Bearer {token.strip()}"
        self.url, self.token, self.timeout, self.retry = url, token, timeout, retry
        self.is_closed = False
        self._idle: dict[int, list[_Line]] = {}
        self._has_answered = False

    def __reduce__(self) -> tuple[object, ...]:
        return Transport, (self.url, self.token, self.timeout, self.retry), {"_has_answered": self._has_answered}

    def close(self) -> None:
        self.is_closed = True
        idle, self._idle = self._idle, {}
        for line in (line for lines in idle.values() for line in lines):
            line.connection.close()

    def __del__(self) -> None:
        if hasattr(self, "_idle"):
            self.close()

    @contextmanager
    def _line(self) -> Iterator[_Line]:
        import http.client  # It takes longer to import than all of lshdb.

        if self.is_closed:
            raise InputError("the client is closed")
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            line = idle.pop()
        except IndexError:
            is_secure = self._parts.scheme == "https"
            line = _Line((http.client.HTTPSConnection if is_secure else http.client.HTTPConnection)(self._parts.netloc))
        try:
            yield line
        except BaseException:
            # It may be in the middle of an answer. Closing it also tells the service to stop the work.
            line.connection.close()
            raise
        finally:
            if self.is_closed:
                line.connection.close()
            idle.append(line)

    def read(self, path: str, body: str | None = None, *, is_patient: bool = False) -> bytes:
        """If `is_patient`, the answer may take any time."""
        with self._line() as line:
            return self._exchange(line, path, body, {}, None if is_patient else self.timeout)[1]

    def write(self, path: str, body: str) -> bytes:
        with self._line() as line:
            line.sequence += 1
            once = {"Idempotency-Key": line.key, "Idempotency-Sequence": str(line.sequence)}
            return self._exchange(line, path, body, once, self.timeout)[1]

    @contextmanager
    def stream(self, path: str, body: str) -> Iterator["HTTPResponse"]:
        """An answer to read bit by bit. If it is cut short, reading it raises."""
        with self._line() as line:
            try:
                yield self._exchange(line, path, body, {}, self.timeout, is_stream=True)[0]
            finally:
                line.connection.close()

    def _send(self, line: _Line, path: str, body: bytes | None, once: dict[str, str]) -> "HTTPResponse":
        method, target = "GET" if body is None else "POST", self._parts.path.rstrip("/") + path
        # The service may refuse a request without reading it all, and say why.
        with suppress(ConnectionError):
            line.connection.request(method, target, body, self._headers | once)
        return line.connection.getresponse()

    def _exchange(
        self,
        line: _Line,
        path: str,
        text: str | None,
        once: dict[str, str],
        timeout: float | None,
        is_stream: bool = False,
    ) -> tuple["HTTPResponse", bytes]:
        """`once` has the headers that make it a write."""
        from http.client import HTTPException

        body, connection = None if text is None else text.encode(), line.connection
        pause, deadline, may_be_done = 0.0, None, False
        while True:
            status, is_sent = None, False
            try:
                if connection.sock is None:
                    connection.timeout = self.timeout
                    connection.connect()
                connection.sock.settimeout(timeout)
                is_sent = True
                response = self._send(line, path, body, once)
                self._has_answered = True
                if response.status == 200:
                    return response, b"" if is_stream else response.read()
                failure, status = _refusal(response), response.status
                is_passing = status in (408, 502, 503) or (status == 504 and bool(once))
            except (OSError, HTTPException) as error:
                failure = ServiceError(f"{self.url} did not answer: {error or type(error).__name__}")
                # Where no service has ever answered, the URL is most likely wrong.
                is_passing = self._has_answered and not (is_sent and isinstance(error, TimeoutError) and not once)
            connection.close()
            may_be_done |= bool(once) and is_sent and (status is None or status in _UNCERTAIN)
            deadline = deadline or time.monotonic() + self.retry
            if not is_passing or (pause and time.monotonic() >= deadline):
                # A write that was made is acknowledged before it is judged again, so 400 says that it was not.
                if may_be_done and status != 400:
                    raise OutcomeUnknownError(f"the write is there whole, or not at all: {failure}")
                raise failure
            # The first failure is most often a connection that was closed while it was idle.
            time.sleep(pause * random.SystemRandom().uniform(0.5, 1))
            pause = min(max(2 * pause, _FIRST_PAUSE), _LONGEST_PAUSE)
