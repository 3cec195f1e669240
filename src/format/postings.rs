//! A table's postings: where each bucket starts, then the buckets' entries.
//!
//! An entry is one position, or a block of sixteen rows with their codes.

use crate::kernels::{BLOCK_ROWS, block_bytes};
use crate::types::Position;

/// The position of the rows that fill up a bucket's last block.
pub const PADDING: Position = Position::MAX;

/// The bytes before the first entry: a 32-bit start for each bucket and one for the end, padded to a cache line.
pub fn starts_bytes(buckets: usize) -> usize {
    ((buckets + 1) * 4).next_multiple_of(64)
}

/// The starts of buckets that hold the given numbers of entries.
pub fn encode_starts(entries: impl ExactSizeIterator<Item = usize>) -> Vec<u8> {
    let (len, mut end) = (starts_bytes(entries.len()), 0);
    let mut bytes = vec![0; 4];
    for count in entries {
        end += count as u32;
        bytes.extend(end.to_le_bytes());
    }
    bytes.resize(len, 0);
    bytes
}

/// A block under construction.
pub struct BlockMut<'a> {
    codes: &'a mut [u8],
    scalars: &'a mut [[u8; 4]],
}

impl<'a> BlockMut<'a> {
    /// Appends a block of padding rows to `out`.
    pub fn append(out: &'a mut Vec<u8>, code_bits: usize) -> Self {
        let start = out.len();
        out.resize(start + block_bytes(code_bits), 0);
        let (codes, scalars) = out[start..].split_at_mut(BLOCK_ROWS * code_bits / 8);
        let scalars = scalars.as_chunks_mut().0;
        scalars[..BLOCK_ROWS].fill(f32::INFINITY.to_le_bytes());
        scalars[BLOCK_ROWS..].fill(PADDING.to_le_bytes());
        BlockMut { codes, scalars }
    }

    pub fn set<'c>(&mut self, at: usize, row: BlockRow<impl IntoIterator<Item = &'c u8>>) {
        self.codes.as_chunks_mut::<BLOCK_ROWS>().0.iter_mut().zip(row.code).for_each(|(out, &byte)| out[at] = byte);
        (self.scalars[at], self.scalars[BLOCK_ROWS + at]) = (row.scalars, row.position.to_le_bytes());
    }
}

/// One row of a block.
pub struct BlockRow<C> {
    pub position: Position,
    /// The factor and the offset.
    pub scalars: [u8; 4],
    pub code: C,
}

/// A block's rows, without its padding.
pub fn block_rows(block: &[u8]) -> impl Iterator<Item = BlockRow<impl Iterator<Item = &u8>>> {
    let (codes, scalars) = block.split_at(block.len() - 8 * BLOCK_ROWS);
    let scalars = scalars.as_chunks().0;
    let row = move |row: usize| BlockRow {
        position: Position::from_le_bytes(scalars[BLOCK_ROWS + row]),
        scalars: scalars[row],
        code: codes[row..].iter().step_by(BLOCK_ROWS),
    };
    (0..BLOCK_ROWS).map(row).filter(|row| row.position != PADDING)
}

/// The positions of the rows in a bucket of the first table, which lie together.
#[inline]
pub fn positions_spanned(blocks: &[u8], code_bits: usize) -> std::ops::Range<Position> {
    let (words, block) = (blocks.as_chunks::<4>().0, block_bytes(code_bits) / 4);
    let Some(&first) = words.get(block - BLOCK_ROWS) else { return 0..0 };
    let padding = words[words.len() - BLOCK_ROWS..].iter().filter(|&&word| word == PADDING.to_le_bytes()).count();
    let first = Position::from_le_bytes(first);
    first..first.saturating_add((words.len() / block * BLOCK_ROWS - padding) as Position)
}
