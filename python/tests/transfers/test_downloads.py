"""Fetching a whole file from servers that cut, stall or lie, and the copies that are kept."""

import os
import threading

import pytest
from file_server import Files, content, either_kind, posix_only, starts

import lshdb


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
