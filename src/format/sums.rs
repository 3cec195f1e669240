//! The checksum tree of a segment: its data in blocks, the sums of those in blocks, and so on up to one root.

use std::ops::Range;

/// Bytes under one checksum: a page, so that checking a row reads little more than the row does.
pub const BLOCK: usize = 4096;
pub const SUM_BYTES: usize = 4;

/// The CRC-32 of each block of `bytes`.
pub fn block_sums(bytes: &[u8]) -> impl Iterator<Item = [u8; SUM_BYTES]> {
    bytes.chunks(BLOCK).map(|block| crc32fast::hash(block).to_le_bytes())
}

/// Where each level lies in the file, the data first. The last fits one block, whose sum is the root.
pub fn levels(data: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    std::iter::successors(Some(data), |level| {
        let blocks = (level.end - level.start).div_ceil(BLOCK as u64);
        (blocks > 1).then(|| level.end..level.end + blocks * SUM_BYTES as u64)
    })
}
