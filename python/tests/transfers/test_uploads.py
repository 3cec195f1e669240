"""Sending a file to servers that lose it, refuse it or have another."""

import os
import re
import signal
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from file_server import Files, content, either_kind, posix_only

import lshdb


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
