use std::ops::Range;
use std::sync::{Arc, OnceLock};

use zerocopy::IntoBytes;

use super::bits::{self, MARK_ROWS, Word};
use super::row_set::{RowSet, Size};
use crate::format::Manifest;
use crate::storage::rounds;
use crate::types::{Error, Position, Result};

/// The rows of a part that a search may return: those that are not deleted, and that pass its filter.
///
/// A mask is either **settled**, so that it is all in memory and its counts are exact, or made for one search. Then it
/// reads the column indexes as it is asked, and its counts are upper bounds.
pub struct Mask {
    set: RowSet,
    size: Size,
    hashed_rows: usize,
    /// The part's rows, and those of them that are not zero rows.
    ends: (usize, usize),
    /// What made it, if a filter did.
    pub filtering: Option<Filtering>,
    /// Why a row could not be tested.
    failure: OnceLock<Error>,
}

/// How a filter narrowed a part.
#[derive(Clone, Copy)]
pub struct Filtering {
    /// The rows that a search without the filter could return.
    pub rows_before: usize,
    /// Whether payloads were read to make the mask, for want of an index.
    pub read_payloads: bool,
}

impl Mask {
    /// Every row, or none, except those at `others`, which are in range.
    pub fn new(manifest: &Manifest, admits: bool, others: impl IntoIterator<Item = Position>) -> Self {
        let mut words = vec![if admits { u64::MAX } else { 0 }; manifest.rows.div_ceil(64)];
        for position in others {
            let (word, bit) = (&mut words[position as usize / 64], 1 << (position % 64));
            *word = if admits { *word & !bit } else { *word | bit };
        }
        let spare = if admits { words.len() * 64 - manifest.rows } else { 0 };
        let count = words.iter().map(|word| word.count_ones() as usize).sum::<usize>() - spare;
        Mask::of(manifest, RowSet::Bits(Arc::new(words), count), None)
    }

    /// One that [`Mask::new`] made, less some rows that it admits. It takes no longer the more rows are hidden already.
    pub fn without(&self, manifest: &Manifest, positions: &[Position]) -> Option<Self> {
        let RowSet::Bits(words, count) = &self.set else { return None };
        let mut words = Vec::clone(words);
        positions.iter().for_each(|&position| words[position as usize / 64] &= !(1 << (position % 64)));
        Some(Mask::of(manifest, RowSet::Bits(Arc::new(words), count - positions.len()), None))
    }

    /// It is settled if the set is.
    pub fn of(manifest: &Manifest, set: RowSet, filtering: Option<Filtering>) -> Self {
        let (size, ends) = (set.size(manifest.rows), (manifest.rows, manifest.hashed_rows()));
        let zero_rows = match set {
            RowSet::Listed(_) | RowSet::Bits(..) if manifest.zero_rows > 0 => set
                .words(std::iter::once(ends.1 as Position..ends.0 as Position))
                .map_or(0, |words| Word::count(&words)),
            _ => 0,
        };
        let hashed_rows = (size.most - zero_rows).min(ends.1);
        Mask { set, size, hashed_rows, ends, filtering, failure: OnceLock::new() }
    }

    pub fn set(&self) -> &RowSet {
        &self.set
    }

    /// A row that cannot be tested is not admitted, and [`Mask::check`] then fails.
    #[inline]
    pub fn admits(&self, position: Position) -> bool {
        match &self.set {
            RowSet::Bits(words, _) => bits::has(words.as_bytes(), position),
            set => self.noting(set.contains(position)),
        }
    }

    fn noting<T: Default>(&self, outcome: Result<T>) -> T {
        // A job that has missed is done again, with this mask.
        outcome.map_err(|error| rounds::has_missed() || self.failure.set(error).is_ok()).unwrap_or_default()
    }

    /// Fails if a row could not be tested. All who share the mask are told.
    pub fn check(&self) -> Result<()> {
        Err(match self.failure.get() {
            None => return Ok(()),
            Some(Error::Corrupt { path, damage }) => Error::Corrupt { path: path.clone(), damage: damage.clone() },
            Some(Error::Changed { path }) => Error::Changed { path: path.clone() },
            Some(Error::Replaced { path }) => Error::Replaced { path: path.clone() },
            Some(Error::Interrupted) => Error::Interrupted,
            Some(Error::Io { action, path, source }) => {
                Error::Io { action, path: path.clone(), source: std::io::Error::new(source.kind(), source.to_string()) }
            }
            Some(other) => Error::Input(other.to_string()),
        })
    }

    /// The bits of a mask that [`Mask::new`] made.
    pub fn as_bytes(&self) -> &[u8] {
        if let RowSet::Bits(words, _) = &self.set { words.as_bytes() } else { &[] }
    }

    /// The rows admitted.
    pub fn rows(&self) -> usize {
        self.size.most
    }

    /// Those of them that are not zero rows.
    pub fn hashed_rows(&self) -> usize {
        self.hashed_rows
    }

    /// The same, but an estimate where that is only a bound. It is 0 only if there are none.
    pub fn expected_rows(&self) -> usize {
        (self.size.expected.round() as usize).max(1).min(self.hashed_rows)
    }

    /// Whether its counts are exact.
    pub fn is_counted(&self) -> bool {
        self.size.least == self.size.most
    }

    /// The rows that are read to list those that it admits.
    pub fn listing_cost(&self) -> usize {
        self.size.listing
    }

    /// The positions admitted that are not zero rows, in any order.
    pub fn list(&self) -> Result<Vec<Position>> {
        let mut positions = self.set.list(self.ends.0)?;
        if self.ends.1 < self.ends.0 {
            bits::keep(&mut positions, |position| (position as usize) < self.ends.1);
        }
        Ok(positions)
    }

    /// The same, in order. If they cannot be read there are none, and [`Mask::check`] then fails.
    pub fn positions(&self) -> impl Iterator<Item = Position> + Clone + use<> {
        let mut positions = self.noting(self.list());
        positions.sort_unstable();
        positions.into_iter()
    }

    /// Where it may admit rows.
    pub fn occupancy(&self) -> Result<Occupancy> {
        let mut marks = vec![false; self.ends.0.div_ceil(MARK_ROWS)];
        self.set.mark(&mut marks).map(|()| Occupancy(marks))
    }
}

pub struct Occupancy(Vec<bool>);

impl Occupancy {
    /// False only if the mask admits none of these rows.
    #[inline]
    pub fn may_hold(&self, rows: &Range<Position>) -> bool {
        let marks = &self.0[rows.start as usize / MARK_ROWS..(rows.end as usize).div_ceil(MARK_ROWS)];
        marks.iter().fold(false, |any, mark| any | mark)
    }
}
