"""Servers that keep files, and a proxy in front of them that counts and spoils their replies."""

import hashlib
import http.client
import json
import re
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY, SECRET = "test-key", "test-secret"


def ask(port, method, path, body=None, headers=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.getheaders(), response.read()


@contextmanager
def seaweed(folder):
    """Runs an S3 server, and gives its port."""
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{server}.port{kind}" for server in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    with ExitStack() as held:
        ports = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names}
    options = "-ip=127.0.0.1 -ip.bind=127.0.0.1 -dir=. -s3 -s3.config=users.json -s3.port.iceberg=0 -master.peers=none"
    options += " -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=32 -volume.minFreeSpace=0"
    arguments = ["weed", "server", *options.split(), *(f"-{name}={port}" for name, port in ports.items())]
    with (folder / "log").open("w") as log, subprocess.Popen(arguments, cwd=folder, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + 120
            while not is_ready(ports):
                assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.1)
            yield ports["s3.port"]
        finally:
            server.kill()


def is_ready(ports):
    """Storing a file through the filer also makes the bucket."""
    try:
        return ask(ports["filer.port"], "PUT", "/buckets/bucket/ready", b"1")[0] == 201 and ask(
            ports["s3.port"], "GET", "/"
        )
    except OSError:
        return False


class WebServer:
    """Keeps files in memory, with ranges, tags and conditions."""

    def __init__(self):
        self.files, self.lock = {}, threading.Lock()

    def __call__(self, method, path, body, headers):
        path, headers = path.partition("?")[0], {name.lower(): value for name, value in headers.items()}
        with self.lock:
            file, tag = self.files.get(path, (None, None))
            if file is None and method != "PUT":
                return 404, [], b""
            if headers.get("if-match", tag) != tag or (headers.get("if-none-match") == "*" and file is not None):
                return 412, [], b""
            if method == "PUT":
                self.files[path] = body, f'"{hashlib.md5(body).hexdigest()}"'
            if method == "DELETE":
                del self.files[path]
        if method != "GET":
            return 204, [], b""
        if not (asked := re.fullmatch(r"bytes=(\d*)-(\d*)", headers.get("range", ""))):
            return 200, [("ETag", tag)], file
        start = int(asked[1]) if asked[1] else max(0, len(file) - int(asked[2]))
        part = file[start : int(asked[2]) + 1 if asked[1] and asked[2] else None]
        return 206, [("ETag", tag), ("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(file)}")], part


@dataclass
class Exchange:
    method: str
    path: str
    headers: dict
    sent: int
    received: int = 0


class Relay(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.exchanges.append(exchange := Exchange(self.command, self.path, headers, len(body)))
        reply = self.server.meddle(exchange, lambda: self.server.behind(self.command, self.path, body, headers))
        if reply is None:
            self.close_connection = True
            return
        status, headers, content = reply
        headers = {name.lower(): value for name, value in headers}
        kept = {name: headers[name] for name in ("etag", "last-modified", "content-range") if name in headers}
        length, exchange.received = int(headers.get("content-length", len(content))), len(content)
        self.send_response(status)
        for name, value in {**kept, "content-length": length}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
        self.close_connection = length != len(content)

    do_GET = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


class Proxy(ThreadingHTTPServer):
    """`meddle(exchange, forward)` gives each reply as a status, headers and a body, or `None` to hang up."""

    request_queue_size, block_on_close = 512, False

    def __init__(self, behind):
        super().__init__(("127.0.0.1", 0), Relay)
        self.behind, self.exchanges, self.origin = behind, [], f"http://127.0.0.1:{self.server_port}"
        self.behave()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def behave(self):
        self.meddle = lambda _, forward: forward()

    def take(self):
        """The exchanges since the last call."""
        taken, self.exchanges = self.exchanges, []
        return taken

    def received(self):
        return sum(exchange.received for exchange in self.take())


def use_s3(origin, monkeypatch):
    # With credentials in the environment, nothing looks for them in a cloud's metadata service.
    settings = {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "ENDPOINT_URL": origin, "ALLOW_HTTP": "true"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
