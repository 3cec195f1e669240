//! The rows that training sees, and those that are held out to measure recall.
//!
//! The queries that measure recall must be strangers to training, as real ones will be. A row's content decides which
//! kind it may be, so that this still holds when the parameters were trained by another build.

use rand::seq::SliceRandom;
use rand::{Rng, RngExt};
use xxhash_rust::xxh3::xxh3_64;

use super::spool::Spooled;
use crate::storage::spill::{Room, Spill};
use crate::types::Result;

/// One row in this many is never trained on.
pub const RESERVED: usize = 10;

/// With fewer, every row counts in training, and too few could be held out to measure anything.
const FEWEST_ROWS: usize = 100;

/// Ordinals from the whole input, in random order.
pub struct Sample {
    pub training: Vec<u32>,
    pub held_out: Vec<u32>,
}

impl Sample {
    /// Up to `training` and `queries` rows.
    pub fn draw(rows: &Spooled, training: usize, queries: usize, rng: &mut impl Rng) -> Self {
        let holds_out = queries > 0 && rows.hashed_rows() >= FEWEST_ROWS;
        let mut left = rows.hashed_rows();
        let mut wanted = (queries * RESERVED).max(training * RESERVED / (RESERVED - 1));
        let mut sample = Sample { training: Vec::new(), held_out: Vec::new() };
        for ordinal in (0..rows.len()).filter(|&ordinal| rows.is_hashed(ordinal)) {
            if rng.random_range(0..left as u32) < wanted as u32 {
                let is_reserved = holds_out && xxh3_64(rows.bytes(ordinal)).is_multiple_of(RESERVED as u64);
                if is_reserved { &mut sample.held_out } else { &mut sample.training }.push(ordinal as u32);
                wanted -= 1;
            }
            left -= 1;
        }
        if sample.training.is_empty() {
            std::mem::swap(&mut sample.training, &mut sample.held_out);
        }
        for (ordinals, most) in [(&mut sample.training, training), (&mut sample.held_out, queries)] {
            ordinals.shuffle(rng);
            ordinals.truncate(most);
        }
        sample
    }

    /// Lends `work` the rows to train on.
    pub fn lend<T>(&self, rows: &Spooled, room: &Room, work: impl FnOnce(&[&[f32]]) -> Result<T>) -> Result<T> {
        let dim = rows.dim;
        let ordinals = self.training.iter().map(|&ordinal| ordinal as usize);
        if rows.len() * dim * 4 <= room.bytes() {
            return work(&ordinals.map(|ordinal| rows.vector(ordinal)).collect::<Vec<_>>());
        }
        // Scattered over a large input, each would be a read from the disk. A copy takes one pass.
        let (mut rising, mut copy) = (self.training.clone(), Spill::new(room));
        rising.sort_unstable();
        rising.iter().try_for_each(|&ordinal| copy.append(rows.bytes(ordinal as usize)))?;
        let copy = copy.finish()?;
        let place = |ordinal: usize| rising.partition_point(|&other| (other as usize) < ordinal) * dim;
        work(&ordinals.map(|ordinal| &copy.values()[place(ordinal)..][..dim]).collect::<Vec<_>>())
    }
}
