"""Files on an S3 server and on a web server. The S3 tests need SeaweedFS's `weed` on the PATH."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from object_stores import ask, use_s3

import lshdb


class Front(BaseHTTPRequestHandler):
    """Passes requests on to `server.answer`, counts downloads, and spoils them as `server.spoil` says."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, content = self.server.answer(self.command, self.path, body, dict(self.headers))
        length = dict(headers).get("Content-Length", len(content))
        is_for_header = self.headers.get("Range") == "bytes=0-63"
        if self.command == "GET" and status < 300 and not is_for_header:
            self.server.downloads += 1
            content, length = self.server.spoil(content)
        self.send_response(status)
        for name, value in [
            *(pair for pair in headers if pair[0] in ("ETag", "Last-Modified", "Content-Range")),
            ("Content-Length", length),
        ]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


def web_server():
    """The least that a web server does: no ranges, no tags and no dates."""
    files = {}

    def answer(method, path, body, _):
        path = path.partition("?")[0]
        if method == "PUT":
            files[path] = body
        content = files.get(path, b"")
        return 200 if path in files else 404, [], content if method == "GET" else b""

    return answer


@pytest.fixture(params=["s3", "http"])
def server(request, cache, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Front) as server:
        server.downloads, server.spoil = 0, lambda content: (content, len(content))
        origin = f"http://127.0.0.1:{server.server_port}"
        if request.param == "s3":
            port = request.getfixturevalue("s3_port")
            server.answer, server.url = lambda *asked: ask(port, *asked), f"s3://bucket/{time.time_ns()}/é #1.lsh"
            use_s3(origin, monkeypatch)
        else:
            server.answer, server.url = web_server(), f"{origin}/a.lsh?signature=hush"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_published_index_is_fetched_once_and_again_only_when_it_changes(server, cache, index, vectors):
    assert index.pack(server.url).digest == index.digest
    with ThreadPoolExecutor(4) as pool:
        [remote, *_] = pool.map(lshdb.open, [server.url] * 4)
    assert np.array_equal(remote.search(vectors).ids, index.search(vectors).ids)
    downloads = server.downloads
    assert (lshdb.open(server.url).digest, remote.refresh(), server.downloads) == (index.digest, False, downloads)
    assert downloads >= 1 and "hush" not in repr(remote)

    with pytest.raises(lshdb.ExistsError):
        lshdb.build(server.url, vectors[::-1], metric="l2")
    built = lshdb.build(server.url, vectors[::-1], metric="l2", force=True)
    assert (remote.refresh(), remote.digest, server.downloads) == (True, built.digest, downloads + 1)
    assert len(os.listdir(cache)) == 1 and (os.name == "nt" or cache.stat().st_mode & 0o077 == 0)

    server.answer = lambda *_: (403, [], b"")
    assert lshdb.open(server.url, digest=built.digest).digest == built.digest
    with pytest.raises(lshdb.DiskError, match="cannot fetch") as refusal:
        lshdb.open(server.url)
    assert "hush" not in str(refusal.value)


def test_a_file_of_several_parts_arrives_whole(server):
    vectors = np.random.default_rng(1).standard_normal((1100, 4096), dtype=np.float32)
    assert lshdb.build(server.url, vectors, metric="l2", key_bits=1).bytes > 16 << 20
    assert np.array_equal(lshdb.open(server.url).get(range(1100)), vectors)


@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_an_upload_in_parts_retries_a_part_and_loses_a_race_at_its_last_step(
    server, index, vectors, cache, monkeypatch
):
    passed_on, seen = server.answer, []

    def answer(method, path, *rest):
        seen.append(step := (method, "partNumber=2" in path, "uploadId" in path))
        if step == ("PUT", True, True) and seen.count(step) <= 5:
            return 503, [], b""
        if step == ("POST", False, True):
            monkeypatch.setenv("LSHDB_CACHE", str(cache / "of the winner"))
            index.pack(server.url)
        return passed_on(method, path, *rest)

    server.answer = answer
    with pytest.raises(lshdb.ExistsError, match="kept in"):
        lshdb.build(server.url, vectors, metric="l2", payloads={"note": ["x" * 90_000] * len(vectors)})
    assert lshdb.open(server.url).digest == index.digest and ("DELETE", False, True) in seen


def flipped(content):
    at = len(content) * 2 // 3
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :], len(content)


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (lambda content: (content[:1], len(content)), lshdb.DiskError),
        (lambda content: (content[:1000], 1000), lshdb.CorruptError),
        (flipped, lshdb.CorruptError),
        (lambda _: (b"<html>Sign in</html>", 20), lshdb.InputError),
    ],
    ids=["interrupted", "short", "altered", "a page"],
)
def test_an_interrupted_or_altered_download_is_never_used(server, cache, index, vectors, spoil, error):
    index.pack(server.url)
    remote = lshdb.open(server.url)
    built = lshdb.build(server.url, vectors[::-1], metric="l2", force=True)
    [cached], sound, server.spoil = cache.iterdir(), server.spoil, spoil
    for call in (remote.refresh, lambda: lshdb.open(server.url)):
        with pytest.raises(error):
            call()
    assert list(cache.iterdir()) == [cached]
    assert remote.digest == lshdb.open(cached, verify=True).digest == index.digest
    server.spoil = sound
    assert lshdb.open(server.url).digest == built.digest


def test_a_damaged_copy_in_the_cache_is_fetched_again(server, cache, index):
    index.pack(server.url)
    lshdb.open(server.url)
    [cached] = cache.iterdir()
    sound = cached.read_bytes()
    for damaged, verify in ((sound[:100], False), (flipped(sound)[0], True)):
        cached.write_bytes(damaged)
        lshdb.open(server.url, verify=verify)
        assert cached.read_bytes() == sound


def test_the_command_publishes_and_searches_and_refuses_what_needs_a_local_path(server, command, index):
    url = server.url.replace(" ", "")
    assert "no such file" in command(f"info {url}", status=2).stderr
    published = command(f"pack a.lsh -o {url}")
    assert command(f"search {url} --id 3").stdout == command("search a.lsh --id 3").stdout
    assert "hush" not in published.stderr + command(f"verify {url}").stderr
    assert "hush" not in command(f"salvage a.lsh -o {url[:2].upper()}{url[2:]} --force").stderr
    assert "itself" in command(f"pack {url} -o {url} --force", status=2).stderr
    local = ["delete {} 3", "unpack a.lsh -o {}", "export a.lsh -o {}", "build {} -o b.lsh", "eval a.lsh --report {}"]
    for arguments in local:
        refusal = command(arguments.format(url), status=2).stderr
        assert "local path" in refusal and "hush" not in refusal


@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_credentials_in_an_s3_url_are_refused_unseen(server):
    with pytest.raises(lshdb.InputError, match="AWS_ACCESS_KEY_ID") as refusal:
        lshdb.open("s3://key:hush@bucket/a.lsh")
    assert "hush" not in str(refusal.value)


def test_the_command_verifies_what_is_on_the_server_and_not_the_cached_copy(server, command, index):
    url = server.url.replace(" ", "")
    index.pack(url)
    command(f"verify {url}")
    server.spoil = flipped
    command(f"info {url}")
    assert "damage in the" in command(f"verify {url}", status=3).stderr


def test_a_download_is_logged_without_its_secrets(server, index, caplog):
    caplog.set_level("DEBUG", "lshdb")
    index.pack(server.url)
    lshdb.open(server.url)
    shown = server.url.partition("?")[0]
    assert caplog.messages == [f"downloading {shown}", f"opened {shown}: 200 rows"]
