//! Sets of positions as bitmaps, in little-endian words.

use std::ops::Range;

use crate::storage::rounds;
use crate::types::{Position, Result};

/// The rows that one mark stands for, where a set says roughly where its rows are.
pub const MARK_ROWS: usize = 32;

#[inline]
pub fn has(bitmap: &[u8], position: Position) -> bool {
    bitmap[position as usize / 8] >> (position % 8) & 1 == 1
}

/// Some of the 64 rows from `first` on.
#[derive(Debug, Clone, Copy)]
pub struct Word {
    pub first: Position,
    pub bits: u64,
}

impl Word {
    /// Words with all the rows in a range.
    #[inline]
    pub fn covering(range: Range<Position>) -> impl Iterator<Item = Word> {
        let word = move |first: Position| Word { first, bits: u64::MAX >> 64u32.saturating_sub(range.end - first) };
        (0..range.len().div_ceil(64) as Position).map(move |i| word(range.start + 64 * i))
    }

    #[inline]
    pub fn len(self) -> usize {
        self.bits.count_ones() as usize
    }

    pub fn count(words: &[Word]) -> usize {
        words.iter().map(|word| word.len()).sum()
    }

    #[inline]
    pub fn positions(mut self) -> impl ExactSizeIterator<Item = Position> {
        (0..self.bits.count_ones()).map(move |_| {
            let position = self.first + self.bits.trailing_zeros();
            self.bits &= self.bits - 1;
            position
        })
    }

    /// Each stretch of `ROWS` rows that has any of its own.
    #[inline]
    pub fn split<const ROWS: usize>(mut self) -> impl Iterator<Item = Word> {
        std::iter::from_fn(move || {
            let offset = Some(self.bits.trailing_zeros() / ROWS as u32 * ROWS as u32).filter(|_| self.bits != 0)?;
            let bits = self.bits >> offset & ((1 << ROWS) - 1);
            self.bits ^= bits << offset;
            Some(Word { first: self.first + offset, bits })
        })
    }

    /// The bits of its rows in a bitmap, of which `bytes` are those from its first row's on.
    #[inline]
    pub fn in_bitmap(self, bytes: &[u8]) -> u64 {
        let padded = || std::array::from_fn(|i| bytes.get(i).copied().unwrap_or(0));
        (u128::from_le_bytes(bytes.first_chunk().copied().unwrap_or_else(padded)) >> (self.first % 8)) as u64
    }

    /// The bits of its rows in a sorted list. The search starts from `next`, where that for the word before it ended.
    #[inline]
    pub fn in_list<T>(self, list: &[T], position: impl Fn(&T) -> Position, next: &mut usize) -> u64 {
        let is_before = |at: &T| position(at) < self.first;
        let (mut start, mut step) = (if list[..*next].last().is_none_or(is_before) { *next } else { 0 }, 1);
        while list.get(start + step - 1).is_some_and(is_before) {
            (start, step) = (start + step, step * 4);
        }
        *next = start + list[start..list.len().min(start + step - 1)].partition_point(is_before);
        let offsets =
            list[*next..].iter().map(|at| position(at).wrapping_sub(self.first)).take_while(|&offset| offset < 64);
        offsets.fold(0, |bits, offset| bits | 1 << offset)
    }

    /// The bits of those of its rows that pass a test.
    #[inline]
    pub fn passing(self, test: impl Fn(Position) -> Result<bool>) -> Result<u64> {
        self.positions().try_fold(0, |bits, position| Ok(bits | u64::from(test(position)?) << (position - self.first)))
    }
}

/// Leaves each word that has any rows with only those that `bits_of` gives it.
#[inline]
pub fn narrow(words: &mut [Word], mut bits_of: impl FnMut(Word) -> Result<u64>) -> Result<()> {
    rounds::each(words.iter_mut().filter(|word| word.bits != 0), |word| bits_of(*word).map(|bits| word.bits &= bits))
}

/// Takes out of each word the rows that `narrow` would leave it.
pub fn remove(words: &mut [Word], narrow: impl FnOnce(&mut [Word]) -> Result<()>) -> Result<()> {
    let mut inside = words.to_vec();
    narrow(&mut inside).map(|()| words.iter_mut().zip(inside).for_each(|(word, inside)| word.bits &= !inside.bits))
}

/// Leaves each word with the rows that `narrow` would leave it for any of `sets`.
pub fn narrow_to_any<T>(words: &mut [Word], sets: &[T], narrow: impl Fn(&T, &mut [Word]) -> Result<()>) -> Result<()> {
    remove(words, |outside| sets.iter().try_for_each(|set| remove(outside, |words| narrow(set, words))))
}

/// Sets the mark of each stretch of rows that has a bit set.
pub fn mark(bitmap: &[u8], marks: &mut [bool]) {
    let stretches = bitmap.as_chunks::<{ MARK_ROWS / 8 }>().0;
    marks.iter_mut().zip(stretches).for_each(|(mark, bits)| *mark |= *bits != [0; MARK_ROWS / 8]);
}

/// As [`Vec::retain`], but with no branch on the outcome, so that the reads of many tests overlap.
#[inline]
pub fn keep<T: Copy>(items: &mut Vec<T>, mut is_kept: impl FnMut(T) -> bool) {
    let (all, mut len) = (&mut items[..], 0);
    for i in 0..all.len() {
        all[len] = all[i];
        len += usize::from(is_kept(all[i]));
    }
    items.truncate(len);
}

/// As [`keep`], for a test that can fail.
pub fn try_keep(positions: &mut Vec<Position>, is_kept: impl Fn(Position) -> Result<bool>) -> Result<()> {
    let mut outcome = Ok(());
    keep(positions, |position| {
        (outcome.is_ok() || rounds::is_worth_going_on())
            && is_kept(position).unwrap_or_else(|error| {
                outcome = Err(error);
                false
            })
    });
    outcome
}
