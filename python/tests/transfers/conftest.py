import threading
from contextlib import ExitStack
from http.server import ThreadingHTTPServer

import numpy as np
import pytest
from file_server import Files

import lshdb


@pytest.fixture
def serve(cache, monkeypatch):
    """Starts a server that has `file` at its `url`. With `kind="s3"`, it is the endpoint."""
    with ExitStack() as servers:

        def start(handler=Files, file=None, kind="http", tls=None):
            server = servers.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.files, server.requests = {} if file is None else {"/bucket/a.lsh": file}, []
            server.origin = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
            server.url = "s3://bucket/a.lsh" if kind == "s3" else f"{server.origin}/bucket/a.lsh"
            if kind == "s3":
                keys = {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "hush", "SESSION_TOKEN": "hush"}
                for name, value in {**keys, "ENDPOINT_URL": server.origin, "ALLOW_HTTP": "true"}.items():
                    monkeypatch.setenv(f"AWS_{name}", value)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            servers.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def file(index, path):
    return path.read_bytes()


@pytest.fixture
def other(tmp_path, vectors):
    lshdb.build(tmp_path / "other.lsh", vectors[::-1], metric="l2", meta={"model": "two"})
    return lshdb.open(tmp_path / "other.lsh")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """More than the buffers of a socket hold."""
    path, rng = tmp_path_factory.mktemp("large") / "a.lsh", np.random.default_rng(1)
    lshdb.build(
        path, rng.random((300, 4)), metric="l2", payloads={"note": [rng.bytes(30_000).hex() for _ in range(300)]}
    )
    return lshdb.open(path)
