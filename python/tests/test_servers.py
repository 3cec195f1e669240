"""Transfers with servers that cut, stall, redirect, lie or want a password. Each runs on the loopback address."""

import base64
import os
import re
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

import lshdb

posix_only = pytest.mark.skipif(os.name == "nt", reason="it needs Unix's modes or signals")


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


either_kind = pytest.mark.parametrize("kind", ["http", "s3"])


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


def content(index):
    return Path(repr(index).split('"')[1]).read_bytes()


def starts(server):
    """Where each request for more than the header began."""
    ranges = [headers.get("Range", "bytes=0-") for _, _, headers in server.requests]
    return [int(asked[6:].partition("-")[0]) for asked in ranges if asked != "bytes=0-63"]


@either_kind
def test_a_download_goes_on_from_each_cut_however_many_there_are(serve, index, file, kind):
    class Cuts(Files):
        def send(self, body):
            super().send(body[:500])

    server = serve(Cuts, file, kind)
    assert lshdb.open(server.url).digest == index.digest
    assert starts(server) == list(range(0, len(file), 500)) and len(file) > 10_000


@pytest.mark.parametrize("habit", ["no ranges", "no length", "short ranges"])
def test_a_cut_download_finishes_whatever_the_habits_of_the_server(serve, index, file, habit):
    class Cuts(Files):
        knows_ranges = habit != "no ranges"

        def reply(self, status, body=b"", **headers):
            if habit == "no length":
                headers["Content_Length"] = None
            if habit == "short ranges" and status == 206:
                body, start = body[:1000], starts(self.server)[-1] if len(body) > 64 else 0
                headers["Content_Range"] = f"bytes {start}-{start + len(body) - 1}/{len(file)}"
            super().reply(status, body, **headers)

        def send(self, body):
            super().send(body[: 1000 * len(starts(self.server))] if len(starts(self.server)) < 4 else body)

    assert lshdb.open(serve(Cuts, file).url).digest == index.digest


def test_a_server_that_replies_in_chunks_and_knows_no_ranges_serves_both_ways(serve, index):
    class Chunks(Files):
        knows_ranges = False

        def reply(self, status, body=b"", **_):
            chunks = [body[at : at + 50] for at in range(0, len(body), 50)] + [b""]
            body = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)
            super().reply(status, body, Content_Length=None, Transfer_Encoding="chunked")

    url = serve(Chunks).url
    index.pack(url)
    remote = lshdb.open(url)
    assert (remote.digest, remote.refresh()) == (index.digest, False)


@either_kind
@pytest.mark.parametrize("after_request", [1, 2], ids=["before the header is compared", "just after"])
def test_a_file_that_is_replaced_during_its_download_is_never_mixed(serve, file, other, kind, after_request):
    class Replaces(Files):
        def send(self, body):
            if len(self.server.requests) == after_request:
                self.server.files[self.name] = content(other)
            super().send(body[:3000] if len(self.server.requests) == 1 else body)

    assert lshdb.open(serve(Replaces, file, kind).url).digest == other.digest


@either_kind
def test_a_stalled_download_resumes_and_a_silent_server_is_given_up(serve, index, file, kind, monkeypatch):
    class Stalls(Files):
        def send(self, body):
            is_first = len(self.server.requests) == 1
            super().send(body[:1000] if is_first else body)
            if is_first:
                self.rfile.read()

    class Silent(Files):
        def get(self):
            self.rfile.read()

    monkeypatch.setenv("LSHDB_TIMEOUT", "1")
    server = serve(Stalls, file, kind)
    assert (lshdb.open(server.url).digest, starts(server)[:2]) == (index.digest, [0, 1000])
    with pytest.raises(lshdb.DiskError, match="silent for 1 s"):
        lshdb.open(serve(Silent, kind=kind).url)


def test_only_silence_counts_against_the_timeout(serve, large, monkeypatch):
    pause, eighth = threading.Event().wait, len(content(large)) // 8 + 1

    class Slow(Files):
        def do_PUT(self):
            left, pieces = int(self.headers["Content-Length"]), []
            while left:
                pause(0.3)
                pieces.append(self.rfile.read(min(left, eighth)))
                left -= len(pieces[-1])
            self.server.files[self.path] = b"".join(pieces)
            self.reply(201)

        def send(self, body):
            for at in range(0, len(body), eighth):
                pause(0.2 if at else 0)
                super().send(body[at : at + eighth])

    monkeypatch.setenv("LSHDB_TIMEOUT", "1")
    url = serve(Slow).url
    large.pack(url)
    assert lshdb.open(url).digest == large.digest


@either_kind
@pytest.mark.parametrize("then", ["the same", "replaced", "spoilt"])
def test_the_next_open_goes_on_from_a_download_that_failed(serve, cache, large, other, kind, then):
    class Expires(Files):
        def get(self):
            return self.reply(403) if len(self.server.requests) == 2 else super().get()

        def send(self, body):
            super().send(body[: 9 << 20] if len(self.server.requests) == 1 else body)

    server = serve(Expires, content(large), kind)
    with pytest.raises(lshdb.DiskError, match="403"):
        lshdb.open(server.url)
    [partial] = cache.iterdir()
    if then == "replaced":
        server.files["/bucket/a.lsh"] = content(other)
    if then == "spoilt":
        partial.write_bytes(content(large)[:4096].ljust(8 << 20))
    assert lshdb.open(server.url).digest == (other if then == "replaced" else large).digest
    assert [start > 0 for start in starts(server)[1:]] == {"the same": [1], "replaced": [0], "spoilt": [1, 0]}[then]
    assert len(os.listdir(cache)) == 1


def test_a_reply_without_end_does_not_fill_the_disk(serve, cache, file):
    class Endless(Files):
        def get(self):
            self.reply(200, self.server.files[self.name], Content_Length=None)
            for _ in range(200):
                self.send(b"x" * (1 << 20))
            self.server.requests.clear()

    for start, error in [(b"<html>", lshdb.InputError), (file, lshdb.CorruptError)]:
        server = serve(Endless, start)
        with pytest.raises(error):
            lshdb.open(server.url)
        assert server.requests and not os.listdir(cache)


def kept(refusal):
    return Path(re.search(r"kept in (.*?);", str(refusal.value))[1])


@pytest.mark.parametrize(
    ("kind", "habit"),
    [("http", habit) for habit in ("drops", "shortens", "keeps the old", "login", "refuses", "page")]
    + [("s3", "shortens"), ("s3", "refuses")],
)
def test_an_upload_that_did_not_arrive_fails_and_keeps_the_index(serve, index, other, kind, habit):
    class Loses(Files):
        def get(self):
            return self.reply(403) if habit == "page" else super().get()

        def put(self):
            if habit == "shortens":
                self.server.files[self.name] = self.body[:-1]
            status = {"login": 302, "refuses": 403}.get(habit, 200)
            self.reply(status, b"<p>Hello</p>", Location="/login", Content_Type="text/html", ETag='"1"')

    server = serve(Loses, content(other) if habit == "keeps the old" else None, kind)
    with pytest.raises(lshdb.DiskError, match="cannot publish") as refusal:
        index.pack(server.url, force=True)
    assert kept(refusal).read_bytes() == content(index)
    assert all(path != "/login" for _, path, _ in server.requests)


def test_each_failed_upload_keeps_its_own_index_which_can_be_sent_later(serve, index, other, command):
    class Full(Files):
        def put(self):
            self.reply(507)

    url, saved = serve(Full).url, []
    for source in (index, other):
        with pytest.raises(lshdb.DiskError, match="507") as refusal:
            source.pack(url)
        saved.append(kept(refusal))
    assert [lshdb.open(path).digest for path in saved] == [index.digest, other.digest]
    server = serve()
    command(f"pack {saved[0]} -o {server.url}")
    assert server.files["/bucket/a.lsh"] == content(index)


@either_kind
def test_an_upload_whose_answer_is_lost_is_a_success(serve, index, file, kind):
    class HangsUp(Files):
        def put(self):
            if self.name in self.server.files:
                return super().put()
            self.server.files[self.name] = self.body
            return self.connection.shutdown(socket.SHUT_RDWR)

    server = serve(HangsUp, kind=kind)
    index.pack(server.url)
    assert server.files["/bucket/a.lsh"] == file


@either_kind
def test_credentials_that_may_only_write_need_force(serve, index, file, kind):
    class WriteOnly(Files):
        def get(self):
            self.reply(403)

    server = serve(WriteOnly, kind=kind)
    with pytest.raises(lshdb.DiskError, match="not known to be free"):
        index.pack(server.url)
    index.pack(server.url, force=True)
    assert server.files["/bucket/a.lsh"] == file


@either_kind
def test_a_publish_that_loses_a_race_overwrites_nothing(serve, index, kind):
    class Raced(Files):
        def put(self):
            self.server.files[self.name] = b"the winner"
            super().put()

    server = serve(Raced, kind=kind)
    with pytest.raises(lshdb.ExistsError) as refusal:
        index.pack(server.url)
    assert (server.files["/bucket/a.lsh"], kept(refusal).read_bytes()) == (b"the winner", content(index))


@either_kind
def test_a_server_that_refuses_conditions_is_published_to_but_not_over_an_empty_file(serve, index, file, kind):
    class Old(Files):
        def put(self):
            return self.reply(501) if "If-None-Match" in self.headers else super().put()

    with pytest.raises(lshdb.ExistsError):
        index.pack(serve(Old, b"", kind).url)
    server = serve(Old, kind=kind)
    index.pack(server.url)
    assert server.files["/bucket/a.lsh"] == file


@pytest.mark.parametrize("kind", ["http", "s3"])
def test_secrets_go_to_their_own_server_and_to_no_other(serve, index, kind):
    storage = serve()

    class Redirects(Files):
        def get(self):
            to = storage.url if self.name.startswith("/moved") else "/moved/a.lsh"
            self.reply(307 if self.command == "PUT" else 302, Location=to)

        put = get

    front = serve(Redirects, kind=kind)
    url = front.url if kind == "s3" else front.url.replace("//", "//me:hush%40%2F@") + "?signature=hush"
    index.pack(url)
    assert lshdb.open(url).digest == index.digest
    start = "AWS4" if kind == "s3" else "Basic " + base64.b64encode(b"me:hush@/").decode()
    assert all(headers["Authorization"].startswith(start) for _, _, headers in front.requests)
    assert not any("Authorization" in headers or "hush" in f"{path}{headers}" for _, path, headers in storage.requests)


@either_kind
@pytest.mark.parametrize("status", [302, 400, 403])
def test_no_message_shows_a_secret(serve, command, index, kind, status):
    class Echoes(Files):
        def get(self):
            echo = f"<Error><Code>No</Code><Message>No</Message><Asked>{self.path}{self.headers}</Asked></Error>"
            self.reply(status, echo.encode(), Location=self.path)

        put = get

    server = serve(Echoes, kind=kind)
    url = server.url if kind == "s3" else server.url.replace("//", "//me:hush@") + "?signature=hush"
    assert "hush" not in command(f"pack a.lsh -o {url} --force", status=1).stderr


@pytest.mark.parametrize("scheme", ["http", "s3"])
@pytest.mark.parametrize("password", ["hush/hush", "hush#hush", "hush?hush"])
def test_a_password_that_breaks_its_url_is_not_shown(serve, command, tmp_path, vectors, scheme, password):
    np.save(tmp_path / "rows.npy", vectors)
    url = serve(kind=scheme).url.replace("//", f"//me:{password}@")
    for arguments in (f"info {url}", f"build rows.npy --metric l2 -o {url}", f"build {url} -o b.lsh"):
        assert "hush" not in command(arguments, status=2).stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_ENDPOINT_URL", value)
        for value in ("", "127.0.0.1:1", "http://", "http://127.0.0.1:99999", "{} ", "{}/a b", "{}?hush", "{}#hush")
    ]
    + [
        ("AWS_ENDPOINT_URL_S3", "http://me:hush@127.0.0.1:1"),
        ("AWS_ALLOW_HTTP", "perhaps"),
        ("AWS_ALLOW_HTTP", "false"),
        ("AWS_REGION", "us east 1"),
        ("AWS_DEFAULT_REGION", "us-east-1\r"),
        ("AWS_ACCESS_KEY_ID", "hush\n"),
        ("AWS_SECRET_ACCESS_KEY", "hush\n"),
        ("AWS_SESSION_TOKEN", "hush\nhush"),
        ("LSHDB_TIMEOUT", "soon"),
    ],
)
def test_a_bad_setting_is_named_and_not_shown(serve, index, file, monkeypatch, name, value):
    server = serve(file=file, kind="s3")
    monkeypatch.setenv(name, value.format(server.origin))
    for call in (lshdb.open, index.pack):
        with pytest.raises(lshdb.InputError, match=name) as refusal:
            call(server.url)
        assert "hush" not in str(refusal.value)
    assert not server.requests


@pytest.mark.parametrize("place", ["bucket", "bucket/", "bucket/a/"])
def test_a_file_is_not_sent_to_the_url_of_a_folder(serve, index, place):
    serve(kind="s3")
    with pytest.raises(lshdb.InputError, match="names no file"):
        index.pack(f"s3://{place}")


@pytest.mark.parametrize("place", ["", "/a", "b{t/a", "bucket:9000/a", "bucket/a//b", "b/{}"])
def test_a_bad_s3_url_is_refused(serve, place):
    server = serve(kind="s3")
    with pytest.raises(lshdb.InputError):
        lshdb.open("s3://" + place.replace("{}", "a" * 70_000))
    assert not server.requests


def certified(folder, issuer):
    """A server's TLS context, and the file of the authority that signed its certificate."""
    if not shutil.which("openssl") and not os.environ.get("LSHDB_REQUIRE_TOOLS"):
        pytest.skip("OpenSSL is not installed")
    (folder / "config").write_text("[req]\ndistinguished_name=name\nstring_mask=default\n[name]\n")
    new = "openssl req -config config -x509 -newkey rsa:2048 -nodes -days 2"
    authority = "-keyout ca.key -out ca.pem -addext basicConstraints=CA:TRUE"
    server = "-keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
    for arguments in (f"{new} {authority} -subj '{issuer}'", f"{new} {server} -subj /CN=server"):
        subprocess.run(shlex.split(arguments), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return context, folder / "ca.pem"


@pytest.fixture
def no_certificates(tmp_path, monkeypatch):
    if os.name == "nt" or os.uname().sysname == "Darwin":
        pytest.skip("this system always has a certificate store")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "missing"))


@either_kind
def test_https_trusts_the_named_authority_only(serve, no_certificates, tmp_path, monkeypatch, index, kind):
    tls, authority = certified(tmp_path, "/CN=ours")
    server = serve(kind=kind, tls=tls)
    with pytest.raises(lshdb.DiskError, match="UnknownIssuer"):
        index.pack(server.url)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    index.pack(server.url)
    assert lshdb.open(server.url).digest == index.digest


def test_without_a_certificate_store_the_public_authorities_are_known(serve, no_certificates, tmp_path, index, file):
    assert lshdb.open(serve(file=file).url).digest == index.digest
    # Only a client that has the key of this authority can tell that the signature is not by it.
    tls, _ = certified(tmp_path, "/C=US/O=Amazon/CN=Amazon Root CA 1")
    with pytest.raises(lshdb.DiskError, match="BadSignature"):
        lshdb.open(serve(file=file, tls=tls).url)


def test_https_is_not_left_for_http(serve, no_certificates, tmp_path, monkeypatch, file):
    plain, (tls, authority) = serve(file=file), certified(tmp_path, "/CN=ours")

    class Redirects(Files):
        def get(self):
            self.reply(307, Location=plain.url)

    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    with pytest.raises(lshdb.DiskError, match="from https to http"):
        lshdb.open(serve(Redirects, tls=tls).url)
    assert not plain.requests


def test_a_query_that_chooses_the_file_has_its_own_copy_and_one_that_signs_shares_it(serve, cache, index, other):
    class ByQuery(Files):
        def get(self):
            self.reply(200, content(other if "id=2" in self.path else index))

    server = serve(ByQuery)
    for query, expected in [("id=1", index), ("id=2", other), ("id=1", index), ("id=2&signature=new", other)]:
        assert lshdb.open(f"{server.url}?{query}").digest == expected.digest
    assert (len(starts(server)), len(os.listdir(cache))) == (2, 2)


def test_versions_that_are_fetched_under_ever_new_signatures_do_not_pile_up(serve, cache, path, vectors):
    server = serve()
    for version in range(10):
        built = lshdb.build(path, vectors[version:], metric="l2", force=True)
        server.files["/bucket/a.lsh"] = path.read_bytes()
        assert lshdb.open(f"{server.url}?signature={version}").digest == built.digest
    assert len(os.listdir(cache)) == 8


@posix_only
@pytest.mark.parametrize("mode", [0o755, 0o1777])
def test_a_cache_that_others_can_enter_shows_them_nothing(serve, cache, file, mode):
    cache.mkdir()
    cache.chmod(mode)
    lshdb.open(serve(file=file).url)
    assert [path.stat().st_mode & 0o077 for path in cache.rglob("*")] == [0, 0]
    assert cache.stat().st_mode & 0o7777 == mode


@posix_only
def test_a_link_in_place_of_the_users_own_directory_is_refused(serve, cache, tmp_path, file):
    cache.mkdir()
    cache.chmod(0o777)
    (cache / f"lshdb-{os.geteuid()}").symlink_to(tmp_path)
    with pytest.raises(lshdb.InputError, match="another user"):
        lshdb.open(serve(file=file).url)


@posix_only
@pytest.mark.parametrize("name", ["HUP", "INT", "TERM"])
@pytest.mark.parametrize("is_ignored", [True, False])
def test_a_signal_stops_a_job_unless_it_was_ignored(serve, tmp_path, path, index, name, is_ignored):
    number = getattr(signal, f"SIG{name}")

    class Signals(Files):
        def put(self):
            started.wait()
            job.send_signal(number)
            # A job that hears the signal hangs up.
            self.connection.settimeout(0.5 if is_ignored else 60)
            with suppress(TimeoutError):
                return self.rfile.read()
            return super().put()

    server, started = serve(Signals), threading.Event()
    before = signal.signal(number, signal.SIG_IGN if is_ignored else signal.SIG_DFL)
    try:
        job = subprocess.Popen([os.environ.get("LSHDB_COMMAND", "lshdb"), "pack", path, "-o", server.url])
    finally:
        signal.signal(number, before)
    started.set()
    assert (job.wait(), len(server.files)) == ((0, 1) if is_ignored else (1, 0))
