//! A Bloom filter of a file's ids, so that an append learns in one read that an id is new.

use xxhash_rust::xxh3::xxh3_64;

/// With five bits set for each, about one stranger in 200 passes.
const IDS_PER_WORD: usize = 4;

/// The 64-bit words in the filter of `rows` ids.
pub fn words(rows: usize) -> usize {
    rows / IDS_PER_WORD + 1
}

/// The word that an id falls in, and its bits there. An integer id is its eight bytes.
#[inline]
pub fn probe(id: &[u8], words: usize) -> (usize, u64) {
    let hash = xxh3_64(id);
    ((((hash >> 32) * words as u64) >> 32) as usize, (0..5).fold(0, |bits, i| bits | 1 << (hash >> (6 * i) & 63)))
}
