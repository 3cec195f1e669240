"""Secrets, settings and certificates: what goes to which server, and what messages show."""

import base64
import os
import shlex
import shutil
import ssl
import subprocess

import numpy as np
import pytest
from file_server import Files, either_kind

import lshdb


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
