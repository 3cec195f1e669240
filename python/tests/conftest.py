import contextlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from object_stores import Proxy, WebServer, ask, seaweed, use_s3

import lshdb

sys.path.append(str(Path(__file__).resolve().parents[2] / "format-spec"))  # for the package `reader`
pytest.register_assert_rewrite("second_reader")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.lsh"


@pytest.fixture
def vectors():
    return np.random.default_rng(1).standard_normal((200, 12), dtype=np.float32)


@pytest.fixture
def index(path, vectors):
    lshdb.build(path, vectors, metric="l2", meta={"model": "one"})
    return lshdb.open(path)


@pytest.fixture
def counts():
    """Small whole numbers, which every numeric type holds exactly."""
    return np.random.default_rng(2).integers(1, 100, (60, 7)).astype(np.float32)


@pytest.fixture
def command(tmp_path):
    """Runs the lshdb command in the test's directory: the one that LSHDB_COMMAND names, or the one on the PATH."""
    program = os.environ.get("LSHDB_COMMAND", "lshdb")
    program = os.path.abspath(program) if os.sep in program else program

    def run(arguments, status=0):
        ran = subprocess.run([program, *arguments.split()], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert ran.returncode == status, ran.stderr
        return ran

    return run


@pytest.fixture
def serve(tmp_path):
    """Makes a store, and returns a client of the service that writes to it."""
    program, token = os.environ.get("LSHDB_COMMAND", "lshdb"), "made-up-for-this-test"
    with contextlib.ExitStack() as stack:

        def start(*options, **recipe):
            lshdb.Store.create(tmp_path / "served", **recipe).close()
            arguments = [program, "serve", tmp_path / "served", "--write", "--listen", "127.0.0.1:0", *options]
            environment = os.environ | {"LSHDB_TOKEN": token}
            process = stack.enter_context(
                subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, text=True)
            )
            stack.callback(process.kill)
            start.url = process.stderr.readline().split()[-1]
            return stack.enter_context(lshdb.connect(start.url, token=token + "\n"))

        start.token = token
        yield start


@pytest.fixture
def cache(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LSHDB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    if not shutil.which("weed") and not os.environ.get("LSHDB_REQUIRE_TOOLS"):
        pytest.skip("SeaweedFS is not installed")
    with seaweed(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def proxy(request, cache, monkeypatch):
    """A proxy whose `folder` is an empty one on a web server or, with the parameter "s3", on an S3 server."""
    port = request.getfixturevalue("s3_port") if getattr(request, "param", "http") == "s3" else None
    with Proxy((lambda *asked: ask(port, *asked)) if port else WebServer()) as proxy:
        proxy.folder = f"s3://bucket/{time.time_ns()}/" if port else f"{proxy.origin}/"
        use_s3(proxy.origin, monkeypatch)
        yield proxy
        proxy.shutdown()


@pytest.fixture
def rounds(caplog):
    """Gives the round trips that lazy reads have made since it was last called."""
    caplog.set_level("DEBUG", logger="lshdb")

    def count():
        trips = sum("a round trip" in message for message in caplog.messages)
        caplog.clear()
        return trips

    return count


@pytest.fixture(scope="session")
def ray(tmp_path_factory):
    if os.name == "nt":
        pytest.skip("Ray is not installed on Windows")
    home = tmp_path_factory.mktemp("home")
    # Without this file, Ray asks the metadata services of three clouds where it is, even with its statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system, this means loopback
        import ray

        import lshdb.ray  # noqa: F401

        ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20)
    yield ray
    ray.shutdown()
