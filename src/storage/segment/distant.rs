//! Reading a segment of a file on a server.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::Segment;
use crate::format::{BLOCK, SUM_BYTES};
use crate::storage::{Distant, rounds};
use crate::types::{Error, Result};

/// The least that is fetched around a read that no hint foretold, and the most.
const WINDOWS: Range<usize> = 16 << 10..8 << 20;
/// The bytes that take about as long as a round trip, on a slow link.
const BYTES_PER_ROUND: usize = 256 << 10;
/// How often a block that fails its checksum is fetched again.
const MOST_TRIES: usize = 3;

impl Segment {
    fn in_file(&self, depth: usize, range: &Range<usize>) -> Range<usize> {
        let level = self.level(depth);
        let whole = level.blocks_around(range);
        level.start + whole.start..level.start + whole.end
    }

    /// Adds the blocks around `range`, and their checksums, to the next round.
    pub(super) fn want(&self, file: &Arc<dyn Distant>, first_depth: usize, mut range: Range<usize>) {
        for depth in first_depth..=self.sums.len() {
            let blocks = range.start / BLOCK..range.end.div_ceil(BLOCK);
            if blocks.clone().all(|block| self.level(depth).is_checked(block)) {
                break;
            }
            rounds::want(file, file.absent(self.in_file(depth, &range)));
            range = blocks.start * SUM_BYTES..blocks.end * SUM_BYTES;
        }
    }

    /// Whether `range` can be read without waiting for a server, as far as its own blocks go.
    pub fn is_at_hand(&self, range: Range<usize>) -> bool {
        let is_here = |file: &Arc<dyn Distant>| file.absent(self.in_file(0, &range)).next().is_none();
        self.check_range(&range).is_ok() && self.source.distant.as_ref().is_none_or(is_here)
    }

    /// What to fetch for a read that no hint foretold, since more like it will follow.
    fn surroundings(&self, range: &Range<usize>) -> Range<usize> {
        let around = |window: usize| range.start / window * window..range.end.next_multiple_of(window).min(self.len());
        // Once its rounds have cost as much as fetching a large piece would have, that is fetched.
        if self.surprises.add_up_to(self.len().min(WINDOWS.end).div_ceil(BYTES_PER_ROUND)) {
            return around(WINDOWS.end);
        }
        // The more that has been read just before it, the likelier that this is a scan.
        let start = range.start / BLOCK * BLOCK;
        let windows = std::iter::successors(Some(WINDOWS.start), |window| Some(2 * window));
        let scanned =
            windows.take_while(|&it| 4 * it <= WINDOWS.end && it <= start && self.is_at_hand(start - it..start));
        scanned
            .last()
            .map_or(around(WINDOWS.start), |scanned| start..range.end.max(start + 4 * scanned).min(self.len()))
    }

    pub(super) fn fetch_distant(
        &self,
        file: &Arc<dyn Distant>,
        depth: usize,
        range: Range<usize>,
        in_place: bool,
    ) -> Result<Cow<'_, [u8]>> {
        self.bound(self.level(depth), &range)?;
        let in_file = self.in_file(depth, &range);
        if let Some(page) = file.absent(in_file.clone()).next() {
            let is_surprise = depth == 0 && !rounds::is_wanted(file, page);
            self.want(file, depth, range.clone());
            if is_surprise {
                self.want(file, depth, self.surroundings(&range));
            }
            rounds::wait()?;
        }
        let in_place = in_place && !self.source.has_faulted() && file.is_mapped(in_file.clone());
        let mut damage = match self.fetch_here(depth, range.clone(), in_place) {
            Err(damage @ Error::Corrupt { .. }) => damage,
            read => return read,
        };
        let start = self.level(depth).blocks_around(&range).start;
        for _ in 0..MOST_TRIES {
            let blocks = file.copy_afresh(in_file.clone())?;
            match self.check(depth, self.level(depth), start, &blocks, false) {
                Ok(()) => {
                    log::info!("fetched again: {damage}");
                    file.mend(in_file.start, &blocks);
                    return Ok(blocks[range.start - start..range.end - start].to_vec().into());
                }
                Err(again @ Error::Corrupt { .. }) => damage = again,
                Err(other) => return Err(other),
            }
        }
        Err(if file.is_current()? { damage } else { Error::Replaced { path: self.source.path().to_owned() } })
    }
}
