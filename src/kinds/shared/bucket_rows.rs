//! Rows lie in the order of the first table's buckets, so a position alone says where a row's posting is.

use std::ops::Range;

use crate::types::Position;

pub struct BucketRows {
    /// For each bucket and for the end: its first row, and where its entries start in the table.
    starts: Vec<(Position, usize)>,
    /// The bucket of each position that is a multiple of `1 << shift`.
    guesses: Vec<u32>,
    shift: u32,
}

impl BucketRows {
    /// `starts` rise from 0, and there are at least two.
    pub(super) fn new(starts: Vec<(Position, usize)>) -> Self {
        let (buckets, rows) = (starts.len() - 1, starts[starts.len() - 1].0 as usize);
        let (shift, mut bucket) = ((rows / buckets / 8).max(1).ilog2(), 0);
        let guess = |position: usize| {
            bucket += starts[bucket + 1..].iter().take_while(|next| next.0 as usize <= position).count();
            bucket as u32
        };
        BucketRows { guesses: (0..rows).step_by(1 << shift).map(guess).collect(), starts, shift }
    }

    pub fn buckets(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn rows_per_bucket(&self) -> usize {
        self.starts[self.buckets()].0 as usize / self.buckets()
    }

    #[inline]
    pub fn rows(&self, bucket: u32) -> Range<Position> {
        self.starts[bucket as usize].0..self.starts[bucket as usize + 1].0
    }

    /// Where a bucket's entries start in the table.
    #[inline]
    pub fn first_entry(&self, bucket: u32) -> usize {
        self.starts[bucket as usize].1
    }

    /// The bucket of a row that is no zero row.
    #[inline]
    pub fn bucket_of(&self, position: Position) -> u32 {
        let is_before = |bucket: u32| self.starts[bucket as usize + 1].0 <= position;
        let mut bucket = self.guesses[(position >> self.shift) as usize];
        // One step is needed too often to predict, and a second seldom.
        bucket += u32::from(is_before(bucket));
        while is_before(bucket) {
            bucket += 1;
        }
        bucket
    }
}
