"""Checks every byte of a file, and cuts it into segments."""

import struct
from zlib import crc32

from blake3 import blake3

from .errors import require

VERSION = 2
MAGIC = b"\x89LSH\r\n\x1a\n"
BLOCK = 4096

Segments = dict[tuple[int, int], bytes]


def unwrap(file: bytes) -> tuple[bytes, Segments]:
    """The digest, and each segment's data by its kind and its table or column."""
    require(file.startswith(MAGIC), "not an lshdb file")
    require(len(file) >= 64, "the header is cut short")
    version, features, size, digest, zero, crc = struct.unpack_from("<IIQ32sII", file, 8)
    # The checksum goes first, so that a damaged version is not taken for a later one.
    require(crc == crc32(file[:60]), "the header fails its checksum")
    require(version <= VERSION, f"the file needs format version {version}")
    require(not features, f"the file needs the unknown features {features:#x}")
    require(version and not zero, "the header is malformed")
    require(size == len(file) >= 128, f"the file has {len(file)} bytes, and its header says {size}")

    count, directory_crc, *rest, crc = struct.unpack("<II32s12s8sI", file[-64:])
    require(crc == crc32(file[-64:-4]), "the footer fails its checksum")
    require(rest == [digest, bytes(12), b"lshdbend"], "the footer is not this file's")
    start = size - 64 - 32 * count
    require(0 < count <= 4096 and start >= 64, "the number of segments is impossible")
    require(directory_crc == crc32(file[start:-64]), "the directory fails its checksum")

    segments: Segments = {}
    end = 64
    for kind, number, needs, offset, length, root, zero in struct.iter_unpack("<HHIQQII", file[start:-64]):
        name = f"segment {kind}.{number}"
        require(needs <= VERSION, f"{name} needs format version {needs}")
        require(1 <= kind <= 20 or not needs, f"{name} is unknown, and may not be skipped")
        require(not zero and (kind, number) not in segments, f"{name} has a malformed entry")
        require(end <= offset <= start - length and offset % 64 == 0, f"{name} is out of place")
        require(segments or (kind, offset) == (1, 64), "the manifest is not first")
        require(not any(file[end:offset]), f"the padding before {name} is not zero")
        level = segments[kind, number] = file[offset : offset + length]
        end = offset + length
        while len(level) > BLOCK:
            level = b"".join(struct.pack("<I", crc32(level[i : i + BLOCK])) for i in range(0, len(level), BLOCK))
            require(file.startswith(level, end, start), f"a block of {name} fails its checksum")
            end += len(level)
        require(root == crc32(level), f"{name} fails its root checksum")
    require(not any(file[end:start]), "the padding before the directory is not zero")
    require(blake3(file[64:-64]).digest() == digest, "the file does not match its digest")
    return digest, segments
