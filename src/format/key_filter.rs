//! A Bloom filter of each table's keys, so that a search learns in one read that no row has a key.
//!
//! Its size follows from the shape alone, so the filter of pieces that are merged is the union of theirs.

use super::{Shape, id_filter};

/// The 64-bit words for one table. There are two to four rows to a bucket, so a key has 8 to 16 bits.
pub fn words(shape: Shape) -> usize {
    shape.buckets.div_ceil(2)
}

pub fn bytes(shape: Shape) -> usize {
    8 * shape.tables * words(shape)
}

/// The word of the segment that a key falls in, and its bits there.
#[inline]
pub fn probe(shape: Shape, table: usize, key: u64) -> (usize, u64) {
    let (word, bits) = id_filter::probe(&key.to_le_bytes(), words(shape));
    (table * words(shape) + word, bits)
}
