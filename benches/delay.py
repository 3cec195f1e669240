"""A proxy that makes a server on this machine seem far away, and counts what passes, in a process of its own."""

import asyncio
import multiprocessing
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from pathlib import Path


@dataclass
class Request:
    start: float
    end: float
    sent: int = 0
    received: int = 0


@dataclass
class Traffic:
    round_trips: int
    """The longest chain of requests of which each began after the one before had ended."""
    requests: int
    sent: int
    received: int

    @classmethod
    def of(cls, requests: list[Request]) -> "Traffic":
        trips, free = 0, 0.0
        for request in sorted(requests, key=lambda request: request.end):
            if request.start >= free:
                trips, free = trips + 1, request.end
        return cls(trips, len(requests), sum(it.sent for it in requests), sum(it.received for it in requests))


class Relay:
    def __init__(self, port: int, control: Connection):
        self.port, self.control, self.delay = port, control, 0.0
        self.requests: list[Request] = []

    async def connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port, limit=1 << 20)
        request = Request(0, 0, received=1)

        async def ask() -> None:
            nonlocal request
            while data := await reader.read(1 << 20):
                if request.received:
                    self.requests.append(request := Request(time.monotonic(), time.monotonic()))
                    await asyncio.sleep(self.delay)
                request.sent += len(data)
                to_server.write(data)
                await to_server.drain()
            to_server.close()

        async def answer() -> None:
            while data := await from_server.read(1 << 20):
                request.end, request.received = time.monotonic(), request.received + len(data)
                writer.write(data)
            writer.close()

        with suppress(OSError):
            await asyncio.gather(ask(), answer())

    def report(self) -> None:
        self.delay = self.control.recv()
        self.control.send(Traffic.of(self.requests))
        self.requests = []

    async def serve(self) -> None:
        server = await asyncio.start_server(self.connect, "127.0.0.1", 0, backlog=1024)
        asyncio.get_running_loop().add_reader(self.control.fileno(), self.report)
        self.control.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    def run(self) -> None:
        asyncio.run(self.serve())


@dataclass
class Proxy:
    origin: str
    control: Connection
    delay: float = 0.0
    """The seconds that are added to each request, from the next call of `traffic` on."""

    def traffic(self) -> Traffic:
        """What has passed since the last call."""
        self.control.send(self.delay)
        traffic: Traffic = self.control.recv()
        return traffic


class FileHandler(BaseHTTPRequestHandler):
    """Answers requests for ranges of one file."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    file: Path

    def do_GET(self) -> None:
        size, (first, last) = self.file.stat().st_size, self.headers["Range"].removeprefix("bytes=").split("-")
        start, end = (int(first), min(int(last) + 1, size)) if first else (size - int(last), size)
        self.send_response_only(206)
        self.send_header("Content-Range", f"bytes {start}-{end - 1}/{size}")
        self.send_header("Content-Length", str(end - start))
        self.end_headers()
        with self.file.open("rb") as file:
            self.connection.sendfile(file, start, end - start)


@contextmanager
def serving(file: Path) -> Iterator[int]:
    """A web server that has one file, and its port. It spares a large file the upload."""
    FileHandler.file, ThreadingHTTPServer.request_queue_size = file, 1024
    with ThreadingHTTPServer(("127.0.0.1", 0), FileHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@contextmanager
def in_front_of(port: int) -> Iterator[Proxy]:
    own, other = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=Relay(port, other).run, daemon=True)
    process.start()
    try:
        yield Proxy(f"http://127.0.0.1:{own.recv()}", own)
    finally:
        process.kill()
