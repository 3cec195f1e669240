"""Derives again all that a builder derived from the rows, and compares."""

from collections.abc import Iterable
from itertools import accumulate, pairwise

import numpy as np
from xxhash import xxh3_64_intdigest

from .arithmetic import lane_sum
from .columns import column_index
from .errors import require
from .families import Key, Minhash, Voronoi, code_size
from .index import KIND, Index
from .links import verify_links
from .records import Choice
from .search import point
from .snapshot import Snapshot
from .store import Store


def verify(source: Index | Snapshot) -> None:
    if isinstance(source, Index):
        return verify_index(source)
    for part in [part for part, _ in source.parts] + ([source.queries] if source.queries else []):
        verify_index(part)
    ids = [row.id for row in source.rows]
    require(len(set(ids)) == len(ids), "two rows have the same id")
    verify_next_id(ids, source.counters.next_id)
    require(
        {name for row in source.rows for name in row.payload} <= set(source.counters.columns), "a column is unlisted"
    )
    if isinstance(source, Store):
        source.receipts()


def verify_index(index: Index) -> None:
    is_zero = [point(index.recipe, row.content) is None for row in index.by_position]
    live = len(is_zero) - index.manifest.zero_rows
    require(
        live >= 0 and is_zero == [p >= live for p in range(len(is_zero))], "the zero rows are miscounted or not last"
    )
    filed = [buckets_by_position(index, table, live) for table in range(index.shape.tables)]
    order = list(zip(filed[0], index.ordinals[:live], strict=True))
    require(order == sorted(order), "the rows are not in the order of table 0")
    verify_column_indexes(index)
    if index.has("first rows"):
        verify_first_rows(index)
    if index.has("bucket starts"):
        verify_bucket_starts(index)
    if index.has("links"):
        verify_links(index)
    verify_calibration(index)
    require(not index.has("key filter") or isinstance(index.family, Minhash), "only minhash has a key filter")
    if isinstance(index.family, Voronoi):
        verify_blocks(index, index.family)
    else:
        verify_keys_and_codes(index, filed, live)
    verify_ids(index)


def buckets_by_position(index: Index, table: int, live: int) -> list[int]:
    entries = [(b, entry.position) for b, bucket in enumerate(index.postings[table]) for entry in bucket]
    require(entries == sorted(entries), f"a bucket of table {table} is out of order")
    entries.sort(key=lambda entry: entry[1])
    require([p for _, p in entries] == list(range(live)), f"table {table} does not hold each row once")
    return [b for b, _ in entries]


def verify_keys_and_codes(index: Index, filed: list[list[int]], live: int) -> None:
    size, all_keys = code_size(index.shape.code_bits), []
    for p, stored in enumerate(index.array("codes", np.uint8, live * size).reshape(live, size)):
        keys, (code,) = index.hash(index.by_position[p].content)
        require([key.bucket for key in keys] == [table[p] for table in filed], f"position {p} is in the wrong bucket")
        require(stored.tobytes() == code.data.ljust(size, b"\0"), f"position {p} has the wrong code")
        all_keys.append(keys)
    if index.has("key filter"):
        needed = key_filter(index, all_keys)
        words = index.array("key filter", "<u8", len(needed)).tolist()
        # A writer may set further bits.
        require(
            all(word & bits == bits for word, bits in zip(words, needed, strict=True)), "the key filter lacks a key"
        )


def bloom_filter(members: Iterable[bytes], size: int) -> list[int]:
    words = [0] * size
    for h in map(xxh3_64_intdigest, members):
        for i in range(5):
            words[((h >> 32) * size) >> 32] |= 1 << ((h >> 6 * i) & 63)
    return words


def key_filter(index: Index, rows: list[list[Key]]) -> list[int]:
    """The words of every table, for rows with these keys."""
    size = -(-index.shape.buckets // 2)
    return [word for t in range(index.shape.tables) for word in bloom_filter((keys[t].data for keys in rows), size)]


def verify_blocks(index: Index, family: Voronoi) -> None:
    require(np.array_equal(family.squares, [lane_sum(c * c) for c in family.centres]), "a centre has the wrong square")
    spreads = np.zeros(index.shape.buckets, np.float32)
    for table, buckets in enumerate(index.postings):
        for b, bucket in enumerate(buckets):
            for p, stored_code, stored_pair in bucket:
                code, pair, length = family.posting(np.asarray(index.by_position[p].content), b, index.recipe.metric)
                require(stored_code == code, f"position {p} has the wrong code in table {table}")
                require(stored_pair == pair.tobytes(), f"position {p} has the wrong factor or offset in table {table}")
                if table == 0:
                    spreads[b] = max(spreads[b], length)
    if index.recipe.metric == "ip":
        require(np.array_equal(index.array("spreads", "<f4", len(spreads)), spreads), "the spreads are wrong")


def verify_first_rows(index: Index) -> None:
    firsts = [0, *accumulate(map(len, index.postings[0]))][:-1]
    require(index.array("first rows", "<u4", len(firsts)).tolist() == firsts, "the first rows are wrong")


def verify_bucket_starts(index: Index) -> None:
    padded = -(-4 * (len(index.postings[0]) + 1) // 64) * 64
    starts = b"".join(index.segment("postings", table)[:padded] for table in range(len(index.postings)))
    require(index.segment("bucket starts") == starts, "the bucket starts are wrong")


def verify_column_indexes(index: Index) -> None:
    indexed = sorted(number for kind, number in index.segments if kind == KIND["column index"])
    require(indexed in ([], list(range(len(index.columns)))), "the column indexes are not one a column")
    for column in indexed:
        name = index.columns[column]
        expected = column_index([row.payload.get(name, Choice("null")) for row in index.by_position])
        require(index.segment("column index", column) == expected, f"the index of the column {name!r} is wrong")


def verify_calibration(index: Index) -> None:
    if (calibration := index.calibration) is None:
        return
    if isinstance(index.family, Voronoi):
        counts = [0, 1, 2] if index.recipe.metric == "ip" else [0, 1, 3, 5] if index.has("links") else [0, 1]
    else:
        counts = [0, {"minhash": 0, "majority": 1}.get(index.recipe.family, 4)]
    require(len(calibration.curves) in counts, "the calibration has the wrong number of curves")
    numbers = [calibration.candidates, *calibration.offsets]
    for bands in calibration.curves:
        require(all(a.difficulty <= b.difficulty for a, b in pairwise(bands)), "the calibration is out of order")
        numbers += [number for band in bands for number in (band.difficulty, *band.efforts)]
    require(np.isfinite(numbers).all(), "the calibration is not finite")


def verify_ids(index: Index) -> None:
    ids = [row.id for row in index.by_position]
    order = sorted(range(len(ids)), key=ids.__getitem__)
    require(all(ids[a] != ids[b] for a, b in pairwise(order)), "two rows have the same id")
    require(index.array("id order", "<u4", len(ids)).tolist() == order, "the id order is wrong")
    verify_next_id(ids, index.manifest.next_id)
    if index.manifest.ids.kind != "numbered":
        members = (each.encode() if isinstance(each, str) else each.to_bytes(8, "little") for each in ids)
        words = bloom_filter(members, len(ids) // 4 + 1)
        require(index.array("id filter", "<u8", len(words)).tolist() == words, "the id filter is wrong")


def verify_next_id(ids: list[int | str], next_id: int) -> None:
    integers = [each for each in ids if isinstance(each, int)]
    require(all(each < next_id or each == next_id == 2**64 - 1 for each in integers), "the next id is taken")
