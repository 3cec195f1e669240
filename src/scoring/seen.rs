use std::ops::Range;

use crate::types::Position;

/// The rows that a query has met, since a row is in several tables. Clearing costs what was set, not the index's size.
#[derive(Default)]
pub struct Seen {
    bits: Vec<u64>,
    positions: Vec<Position>,
    covered: Vec<Range<usize>>,
}

impl Seen {
    pub fn reset(&mut self, rows: usize) {
        self.covered.drain(..).for_each(|words| self.bits[words].fill(0));
        if self.bits.len() < rows.div_ceil(64) {
            self.bits = vec![0; rows.div_ceil(64)];
        } else if self.positions.len() > self.bits.len() / 4 {
            self.bits.fill(0);
            self.positions.clear();
        }
        self.positions.drain(..).for_each(|position| self.bits[position as usize / 64] = 0);
    }

    #[inline]
    pub fn contains(&self, position: Position) -> bool {
        self.bits[position as usize / 64] >> (position % 64) & 1 == 1
    }

    /// Adds a position below the `rows` of the last reset. Returns whether it is new.
    #[inline]
    pub fn insert(&mut self, position: Position) -> bool {
        let (word, bit) = (&mut self.bits[position as usize / 64], 1 << (position % 64));
        let is_new = *word & bit == 0;
        *word |= bit;
        if is_new {
            self.positions.push(position);
        }
        is_new
    }

    /// As [`Seen::insert`] for each, without a branch on whether it is new.
    #[inline]
    pub fn insert_all(&mut self, positions: impl ExactSizeIterator<Item = Position>) {
        let mut len = self.positions.len();
        self.positions.resize(len + positions.len(), 0);
        let (bits, all) = (&mut self.bits[..], &mut self.positions[..]);
        for position in positions {
            let (word, bit) = (&mut bits[position as usize / 64], 1 << (position % 64));
            all[len] = position;
            len += usize::from(*word & bit == 0);
            *word |= bit;
        }
        self.positions.truncate(len);
    }

    /// Has these rows count as met, but leaves them out of [`Seen::positions`].
    #[inline]
    pub fn cover(&mut self, rows: Range<usize>) {
        let words = rows.start / 64..rows.end.div_ceil(64);
        for (word, first) in self.bits[words.clone()].iter_mut().zip((64 * words.start..).step_by(64)) {
            let before = |end: usize| !u64::MAX.unbounded_shl(end.saturating_sub(first) as u32);
            *word |= before(rows.end) & !before(rows.start);
        }
        self.covered.push(words);
    }

    /// Adds positions that are all new.
    #[inline]
    pub fn extend(&mut self, positions: &[Position]) {
        positions.iter().for_each(|&position| self.bits[position as usize / 64] |= 1 << (position % 64));
        self.positions.extend(positions);
    }

    /// In the order in which they were first met.
    pub fn positions(&self) -> &[Position] {
        &self.positions
    }
}
