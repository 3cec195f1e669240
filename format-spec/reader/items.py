"""Turns a text or a set into the hashes of its items."""

import re
from unicodedata import normalize

from xxhash import xxh3_64_intdigest

from .errors import require
from .records import Choice

Document = str | list[int | str]

DEFAULT_SHINGLE = Choice("char", 5)

# Unicode's White_Space. `str.split` would also split at U+001C to U+001F.
WORD = re.compile("[^\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+")


def shingles(text: str, shingle: Choice) -> list[str]:
    require(shingle.value, "the shingle is empty")
    words = WORD.findall(normalize("NFKC", normalize("NFKC", text).casefold()))
    units, glue = (words, " ") if shingle.kind == "word" else (list(" ".join(words)), "")
    n = min(shingle.value, len(units))
    return [glue.join(units[i : i + n]) for i in range(len(units) - n + 1)] if units else []


def growing_hashes(runs: list[str]) -> set[int]:
    text = (runs[0] + "".join(run[-1] for run in runs[1:])).encode() if runs else b""
    hashes: set[int] = set()
    start, repeats = 0, 0
    for run in runs:
        longer = [xxh3_64_intdigest(text[start : start + (len(run.encode()) << times)]) for times in range(6)]
        repeats += longer[0] in hashes
        hashes.update([each for each in (longer if repeats > 256 else longer[:1]) if each not in hashes][:1])
        start += len(run[0].encode())
    return hashes


def item_hashes(document: Document, shingle: Choice | None) -> set[int]:
    if isinstance(document, str) and shingle and shingle.kind == "growing":
        return growing_hashes(shingles(document, shingle))
    return {
        xxh3_64_intdigest(item.encode())
        if isinstance(item, str)
        else xxh3_64_intdigest(item.to_bytes(16, "little", signed=True), seed=1)
        for item in (shingles(document, shingle or DEFAULT_SHINGLE) if isinstance(document, str) else document)
    }
