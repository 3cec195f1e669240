"""The reader in format-spec/ notices damage to a file, even where the checksums hold."""

import struct
from zlib import crc32

import pytest
from blake3 import blake3
from reader import FormatError, Index, verify
from reader.index import KIND
from second_reader import GOLDEN, TINY, flipped, golden


def patched(at, value):
    """The tiny file with one byte changed, and the envelope's checksums made to hold."""
    file = bytearray(TINY)
    file[at] = value
    file[-60:-56] = struct.pack("<I", crc32(file[0x301:-64]))
    file[24:56] = file[-56:-24] = blake3(bytes(file[64:-64])).digest()
    file[60:64] = struct.pack("<I", crc32(file[:60]))
    file[-4:] = struct.pack("<I", crc32(file[-64:-4]))
    return bytes(file)


def open_bytes(directory, data):
    path = directory / "index.lsh"
    path.unlink(missing_ok=True)  # Some file systems flush a file that is overwritten.
    path.write_bytes(data)
    return Index(path)


def test_every_flipped_byte_and_every_cut_is_caught(tmp_path):
    verify(open_bytes(tmp_path, TINY))
    for at in range(len(TINY)):
        for damaged in (flipped(TINY, at), TINY[:at]):
            with pytest.raises(FormatError):
                open_bytes(tmp_path, damaged)


@pytest.mark.parametrize(
    ("at", "value", "problem"),
    [
        (0, 0, "not an lshdb file"),
        (8, 3, "file needs format version 3"),
        (12, 1, "unknown features"),
        (0x90, 1, "padding"),
        (0x240, 4, "root checksum"),
        (0x401, 99, "may not be skipped"),
        (0x405, 3, "segment 11.0 needs format version 3"),
        (0x418, 1, "out of place"),
    ],
)
def test_each_check_of_the_envelope_works_alone(tmp_path, at, value, problem):
    with pytest.raises(FormatError, match=problem):
        open_bytes(tmp_path, patched(at, value))


def test_block_checksums_are_checked(tmp_path):
    path = GOLDEN / "hyperplane-l2-f32.lsh"
    file, vectors = path.read_bytes(), Index(path).segment("vectors")
    with pytest.raises(FormatError, match="a block of segment 7"):
        open_bytes(tmp_path, flipped(file, file.index(vectors) + len(vectors)))


@pytest.mark.parametrize(
    ("name", "segment", "at", "problem"),
    [
        ("tiny", "codes", 0, "wrong code"),
        ("tiny", "codes", 7, "wrong code"),
        ("tiny", "postings", 64, "each row once"),
        ("tiny", "postings", 4, "wrong bucket|order of table 0"),
        ("tiny", "id order", 0, "id order"),
        ("minhash-characters", "id filter", 0, "id filter"),
        ("voronoi-ip-f16", "spreads", 0, "spreads"),
        ("voronoi-l2-u8", "postings", 64, "wrong code"),
        ("voronoi-l2-u8", "postings", 64 + 2 * 96, "factor or offset"),
        ("voronoi-l2-u8", "postings", 64 + 2 * 96 + 2, "factor or offset"),
    ],
)
def test_verify_sees_what_checksums_cannot(name, segment, at, problem):
    index, _ = golden(name)
    index.segments[KIND[segment], 0] = flipped(index.segment(segment), at)
    with pytest.raises(FormatError, match=problem):
        verify(index)
