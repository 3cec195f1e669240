//! Getting round damage to a segment's checksums. One block of them speaks for four megabytes of data.

use std::ops::Range;

use super::Source;
use crate::format::{BLOCK, SUM_BYTES, block_sums};

/// The sum that each block of the data must have. `levels` are the places of the data and of each level above it.
///
/// A block of sums is trusted if the level above confirms it, either as it is stored or as it follows from the level
/// below. Any other becomes zeros, which fail the blocks below it: data and sums that only agree with each other may
/// be those of an older file, half overwritten.
pub fn trusted_sums(source: &Source, levels: &[Range<usize>], root: [u8; SUM_BYTES]) -> Vec<u8> {
    let read = |level: &Range<usize>, start: usize, len: usize| {
        let range = level.start + start..level.end.min(level.start + start + len);
        source.copy(range.start as u64..range.end as u64).unwrap_or_else(|_| vec![0; range.len()])
    };
    levels.windows(2).rev().fold(root.to_vec(), |above, pair| {
        let blocks = (0..pair[1].len()).step_by(BLOCK).zip(above.chunks(SUM_BYTES));
        let mend = |(start, sum): (usize, &[u8])| {
            let holds = |block: &Vec<u8>| block_sums(block).all(|found| found == sum);
            let stored = read(&pair[1], start, BLOCK);
            let below = || read(&pair[0], start / SUM_BYTES * BLOCK, BLOCK / SUM_BYTES * BLOCK);
            let lost = vec![0; stored.len()];
            let afresh = || Some(block_sums(&below()).flatten().collect()).filter(holds);
            Some(stored).filter(holds).or_else(afresh).unwrap_or(lost)
        };
        blocks.flat_map(mend).collect()
    })
}
