"""A web server on the loopback address, whose subclasses cut, stall, redirect, lie or want a password."""

import os
import re
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

posix_only = pytest.mark.skipif(os.name == "nt", reason="it needs Unix's modes or signals")
either_kind = pytest.mark.parametrize("kind", ["http", "s3"])


class Files(BaseHTTPRequestHandler):
    """Keeps files, with ranges and conditional writes. It has no HEAD, and gives no tags or dates."""

    protocol_version = "HTTP/1.1"
    knows_ranges = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):
            super().handle()

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.name = self.path.partition("?")[0]
        self.server.requests.append((self.command, self.path, self.headers))
        getattr(self, self.command.lower())()

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Connection": "close", "Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.send(body)

    def send(self, body):
        self.wfile.write(body)

    def get(self):
        file = self.server.files.get(self.name)
        asked = self.knows_ranges and re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if file is None:
            self.reply(404)
        elif not asked:
            self.reply(200, file)
        elif (start := int(asked[1])) >= len(file):
            self.reply(416)
        else:
            part = file[start : int(asked[2] or len(file)) + 1]
            self.reply(206, part, Content_Range=f"bytes {start}-{start + len(part) - 1}/{len(file)}")

    def put(self):
        if self.headers.get("If-None-Match") == "*" and self.name in self.server.files:
            return self.reply(412)
        self.server.files[self.name] = self.body
        return self.reply(201, ETag='"1"')


def content(index):
    return Path(repr(index).split('"')[1]).read_bytes()


def starts(server):
    """Where each request for more than the header began."""
    ranges = [headers.get("Range", "bytes=0-") for _, _, headers in server.requests]
    return [int(asked[6:].partition("-")[0]) for asked in ranges if asked != "bytes=0-63"]
