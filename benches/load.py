"""Starting `lshdb serve`, and loading it over loopback with a client that takes little of the machine. Needs Linux."""

import contextlib
import os
import selectors
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

TOKEN = "made-up-for-this-benchmark"


@dataclass
class Service:
    pid: int
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port))

    def cpu_seconds(self) -> float:
        """Of all its threads, in the program and in the kernel."""
        ticks = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def heap_megabytes(self) -> float:
        """What is resident, without the mapped index."""
        return int(Path(f"/proc/{self.pid}/status").read_text().split("RssAnon:")[1].split()[0]) / 1e3


@contextlib.contextmanager
def serving(command: str, index: Path, *options: str, before: Callable[[], None] | None = None) -> Iterator[Service]:
    """`before` runs in the new process."""
    arguments = [command, "serve", str(index), "--listen", "127.0.0.1:0", *options]
    environment = os.environ | {"LSHDB_TOKEN": TOKEN}
    with subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, text=True, preexec_fn=before) as process:
        try:
            assert process.stderr
            port = int(process.stderr.readline().rpartition(":")[2])
            assert (line := process.stderr.readline()).startswith("ready"), line
            yield Service(process.pid, port)
        finally:
            process.kill()


def request(path: str, body: str = "", headers: str = "") -> bytes:
    """`headers` are whole lines."""
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
    return f"{head}{headers}Content-Length: {len(body.encode())}\r\n\r\n{body}".encode()


def receive(connection: socket.socket) -> bytes:
    """The body of an answer, whose status must be 200."""
    head, _, start = connection.recv(1 << 16).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200"), head + start
    body, length = bytearray(start), int(head.partition(b"content-length: ")[2].partition(b"\r")[0])
    while len(body) < length:
        more = connection.recv(1 << 20)
        assert more, "the answer broke off"
        body += more
    return bytes(body)


def load(service: Service, clients: int, seconds: float, nth: Callable[[int, int], bytes]) -> int:
    """Has each client send a request whenever its last one is answered. Returns the number answered.

    `nth` makes a request from the number of its client and its own.
    """
    with contextlib.ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        connections = [stack.enter_context(service.connect()) for _ in range(clients)]
        for client, connection in enumerate(connections):
            selector.register(connection, selectors.EVENT_READ, client)
            connection.sendall(nth(client, client))
        answered, end = 0, time.perf_counter() + seconds
        while time.perf_counter() < end:
            for key, _ in selector.select(1):
                receive(connections[key.data])
                connections[key.data].sendall(nth(key.data, clients + answered))
                answered += 1
        return answered
