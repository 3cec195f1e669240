//! A set of a part's rows, described by its sources and not worked out, so that each use reads only what it needs.

use std::ops::Range;
use std::sync::Arc;

use zerocopy::IntoBytes;

use super::bits::{self, MARK_ROWS, Word};
use super::keyed::Keyed;
use crate::types::{Position, Result};

pub type RowTest = Arc<dyn Fn(Position) -> Result<bool> + Send + Sync>;

/// Methods take the number of rows in the part.
#[derive(Clone)]
pub enum RowSet {
    All,
    /// In order, and each once.
    Listed(Arc<Vec<Position>>),
    /// A bit for each position, and the number of rows.
    Bits(Arc<Vec<u64>>, usize),
    Keyed(Keyed),
    /// The rows that pass a test of their payloads or ids, and their number if that is known.
    Tested(RowTest, Option<usize>),
    Not(Box<RowSet>),
    /// The one that is quickest to list comes first.
    And(Vec<RowSet>),
    Or(Vec<RowSet>),
}

/// What counts say of a set.
#[derive(Debug, Clone, Copy)]
pub struct Size {
    pub least: usize,
    pub most: usize,
    /// If its sources are independent.
    pub expected: f64,
    /// The rows that are read to list it.
    pub listing: usize,
}

impl Size {
    pub fn exactly(count: usize) -> Self {
        Size { least: count, most: count, expected: count as f64, listing: count }
    }

    fn complement(self, rows: usize) -> Self {
        Size { least: rows - self.most, most: rows - self.least, expected: rows as f64 - self.expected, listing: rows }
    }

    fn and(self, other: Size, rows: usize) -> Self {
        Size {
            least: (self.least + other.least).saturating_sub(rows),
            most: self.most.min(other.most),
            expected: self.expected * other.expected / rows.max(1) as f64,
            listing: self.listing.min(other.listing),
        }
    }
}

/// Takes out of `positions` those in `some`, which has them in the same order.
fn subtract(positions: &mut Vec<Position>, some: &[Position]) {
    let mut next = 0;
    bits::keep(positions, |position| {
        let is_taken = some.get(next) == Some(&position);
        next += usize::from(is_taken);
        !is_taken
    });
}

impl RowSet {
    pub fn none() -> Self {
        RowSet::Listed(Arc::default())
    }

    pub fn is_none(&self) -> bool {
        matches!(self, RowSet::Listed(positions) if positions.is_empty())
    }

    /// The rows at these positions, which are in range, in any order, and may repeat.
    pub fn of(mut positions: Vec<Position>, rows: usize) -> Self {
        // A bitmap of all rows is made only if it takes less time than sorting these.
        if positions.len() <= rows / 1024 + 16 {
            positions.sort_unstable();
            positions.dedup();
            return RowSet::Listed(Arc::new(positions));
        }
        let mut words = vec![0u64; rows.div_ceil(64)];
        positions.iter().for_each(|&position| words[position as usize / 64] |= 1 << (position % 64));
        let count = words.iter().map(|word| word.count_ones() as usize).sum();
        RowSet::Bits(Arc::new(words), count)
    }

    pub fn keyed(keyed: Keyed) -> Self {
        if keyed.count() == 0 { RowSet::none() } else { RowSet::Keyed(keyed) }
    }

    pub fn complement(self) -> Self {
        match self {
            RowSet::All => RowSet::none(),
            RowSet::Not(inner) => *inner,
            _ if self.is_none() => RowSet::All,
            _ => RowSet::Not(Box::new(self)),
        }
    }

    /// The rows that are in all of `sets`, or else in any.
    pub fn join(is_and: bool, sets: impl IntoIterator<Item = RowSet>) -> Self {
        let mut terms: Vec<RowSet> = Vec::new();
        let flattened = sets.into_iter().flat_map(|set| match (set, is_and) {
            (RowSet::And(inner), true) | (RowSet::Or(inner), false) => inner,
            (set, _) => vec![set],
        });
        for mut set in flattened {
            // Conditions on one field become one set of its keys, as the two ends of a range do.
            let merged = terms.iter().enumerate().find_map(|(at, term)| match (term, &set) {
                (RowSet::Keyed(a), RowSet::Keyed(b)) if a.is_beside(b) => {
                    Some((at, if is_and { a.intersection(b)? } else { a.union(b) }))
                }
                _ => None,
            });
            if let Some((at, keyed)) = merged {
                terms.remove(at);
                set = RowSet::keyed(keyed);
            }
            match (matches!(set, RowSet::All), set.is_none()) {
                (false, false) => terms.push(set),
                (is_all, _) if is_all == is_and => {}
                _ => return set,
            }
        }
        match (terms.len(), is_and) {
            (0, true) => RowSet::All,
            (0, false) => RowSet::none(),
            (1, _) => terms.remove(0),
            (_, true) => RowSet::And(terms),
            (_, false) => RowSet::Or(terms),
        }
    }

    /// Makes a set that is complete fit to test rows. Returns the rows that it had to list for that.
    pub fn prepare(&mut self, rows: usize) -> Result<usize> {
        match self {
            RowSet::Keyed(keyed) => {
                if keyed.prepare()? {
                    return Ok(0);
                }
                let mut positions = Vec::new();
                keyed.list(&mut positions)?;
                let listed = positions.len();
                *self = RowSet::of(positions, rows);
                Ok(listed)
            }
            RowSet::Not(inner) => inner.prepare(rows),
            RowSet::And(sets) | RowSet::Or(sets) => {
                let listed = sets.iter_mut().map(|set| set.prepare(rows)).sum();
                sets.sort_by_cached_key(|set| (set.size(rows).listing, set.reads_payloads()));
                listed
            }
            _ => Ok(0),
        }
    }

    /// As [`Keyed::request`], for each of its sources.
    pub fn request(&self) {
        match self {
            RowSet::Keyed(keyed) => keyed.request(),
            RowSet::Not(inner) => inner.request(),
            RowSet::And(sets) | RowSet::Or(sets) => sets.iter().for_each(RowSet::request),
            _ => {}
        }
    }

    /// Whether some of it is known only from the payloads of the rows.
    pub fn reads_payloads(&self) -> bool {
        match self {
            RowSet::Tested(_, count) => count.is_none(),
            RowSet::Not(inner) => inner.reads_payloads(),
            RowSet::And(sets) | RowSet::Or(sets) => sets.iter().any(RowSet::reads_payloads),
            _ => false,
        }
    }

    pub fn size(&self, rows: usize) -> Size {
        match self {
            RowSet::All => Size::exactly(rows),
            RowSet::Listed(positions) => Size::exactly(positions.len()),
            RowSet::Bits(_, count) => Size::exactly(*count),
            RowSet::Keyed(keyed) => {
                let (count, size) = (keyed.count(), Size::exactly(keyed.count().min(rows)));
                Size { least: if keyed.may_repeat() { 0 } else { size.least }, listing: count, ..size }
            }
            RowSet::Tested(_, Some(count)) => Size { listing: rows, ..Size::exactly(*count) },
            RowSet::Tested(_, None) => Size { least: 0, most: rows, expected: rows as f64 / 2.0, listing: rows },
            RowSet::Not(inner) => inner.size(rows).complement(rows),
            RowSet::And(sets) => sets.iter().fold(Size::exactly(rows), |all, set| all.and(set.size(rows), rows)),
            RowSet::Or(sets) => sets.iter().map(|set| set.size(rows)).fold(Size::exactly(0), |any, size| Size {
                listing: any.listing + size.listing,
                ..any.complement(rows).and(size.complement(rows), rows).complement(rows)
            }),
        }
    }

    /// The number of its rows, which are listed only if counts do not give it.
    pub fn count(&self, rows: usize) -> Result<usize> {
        let size = self.size(rows);
        match self {
            _ if size.least == size.most => return Ok(size.least),
            RowSet::Not(inner) => return Ok(rows.saturating_sub(inner.count(rows)?)),
            RowSet::And(sets) => {
                // Where few rows are deleted, it is those that are tested.
                let hides_few = |set: &RowSet| matches!(set, RowSet::Bits(_, count) if rows - count < size.listing / 2);
                let (live, others): (Vec<_>, Vec<_>) = sets.iter().partition(|set| hides_few(set));
                if let (&[live], &[set]) = (&live[..], &others[..]) {
                    let mut hidden = live.clone().complement().list(rows)?;
                    set.retain(&mut hidden)?;
                    return Ok(set.count(rows)?.saturating_sub(hidden.len()));
                }
            }
            _ => {}
        }
        Ok(if self.is_dense(rows) { Word::count(&self.all_words(rows)?) } else { self.list(rows)?.len() })
    }

    /// The same rows, worked out, so that no use of them reads the file.
    pub fn settled(self, rows: usize) -> Result<Self> {
        match self {
            RowSet::All | RowSet::Listed(_) | RowSet::Bits(..) => Ok(self),
            _ => Ok(RowSet::of(self.list(rows)?, rows)),
        }
    }

    #[inline]
    pub fn contains(&self, position: Position) -> Result<bool> {
        match self {
            RowSet::All => Ok(true),
            RowSet::Listed(positions) => Ok(positions.binary_search(&position).is_ok()),
            RowSet::Bits(words, _) => Ok(bits::has(words.as_bytes(), position)),
            RowSet::Keyed(keyed) => keyed.contains(position),
            RowSet::Tested(test, _) => test(position),
            RowSet::Not(inner) => Ok(!inner.contains(position)?),
            RowSet::And(sets) => sets.iter().try_fold(true, |all, set| Ok(all && set.contains(position)?)),
            RowSet::Or(sets) => sets.iter().try_fold(false, |any, set| Ok(any || set.contains(position)?)),
        }
    }

    /// Keeps those of `positions` that are in the set, in their order.
    pub fn retain(&self, positions: &mut Vec<Position>) -> Result<()> {
        let outside = |sets: &[RowSet]| -> Result<_> {
            let mut rest = positions.clone();
            for set in sets {
                let mut inside = rest.clone();
                set.retain(&mut inside)?;
                subtract(&mut rest, &inside);
            }
            Ok(rest)
        };
        match self {
            RowSet::All => {}
            RowSet::Bits(words, _) => bits::keep(positions, |position| bits::has(words.as_bytes(), position)),
            RowSet::Listed(_) | RowSet::Tested(..) => bits::try_keep(positions, |position| self.contains(position))?,
            RowSet::Keyed(keyed) => keyed.retain(positions)?,
            RowSet::Not(inner) => *positions = outside(std::slice::from_ref(inner))?,
            RowSet::And(sets) => sets.iter().try_for_each(|set| set.retain(positions))?,
            RowSet::Or(sets) => {
                let outside = outside(sets)?;
                subtract(positions, &outside);
            }
        }
        Ok(())
    }

    /// Its rows in each of some ranges in turn, as words of which none is empty.
    pub fn words(&self, ranges: impl Iterator<Item = Range<Position>>) -> Result<Vec<Word>> {
        let mut words = Vec::with_capacity(4 * ranges.size_hint().1.unwrap_or(0));
        ranges.for_each(|range| words.extend(Word::covering(range)));
        self.narrow(&mut words)?;
        bits::keep(&mut words, |word| word.bits != 0);
        Ok(words)
    }

    fn all_words(&self, rows: usize) -> Result<Vec<Word>> {
        self.words(std::iter::once(0..rows as Position))
    }

    /// Leaves some words with only the rows that are in the set.
    fn narrow(&self, words: &mut [Word]) -> Result<()> {
        match self {
            RowSet::All => Ok(()),
            RowSet::Listed(positions) => {
                let mut next = 0;
                bits::narrow(words, |word| Ok(word.in_list(positions, |&at| at, &mut next)))
            }
            RowSet::Bits(all, _) => {
                bits::narrow(words, |word| Ok(word.in_bitmap(&all.as_bytes()[word.first as usize / 8..])))
            }
            RowSet::Keyed(keyed) => keyed.narrow(words),
            RowSet::Tested(test, _) => bits::narrow(words, |word| word.passing(&**test)),
            RowSet::Not(inner) => bits::remove(words, |words| inner.narrow(words)),
            RowSet::And(sets) => sets.iter().try_for_each(|set| set.narrow(words)),
            RowSet::Or(sets) => bits::narrow_to_any(words, sets, RowSet::narrow),
        }
    }

    /// Whether testing all rows, 64 at a time, is quicker than listing those of its sources.
    fn is_dense(&self, rows: usize) -> bool {
        match self {
            RowSet::Listed(_) | RowSet::Keyed(_) => false,
            RowSet::And(_) | RowSet::Or(_) => self.size(rows).listing > rows / 16,
            _ => true,
        }
    }

    /// Its rows, each once, in any order.
    pub fn list(&self, rows: usize) -> Result<Vec<Position>> {
        let mut out = Vec::new();
        match self {
            RowSet::Listed(positions) => return Ok(positions.to_vec()),
            RowSet::Keyed(keyed) if !keyed.may_repeat() => return keyed.list(&mut out).map(|()| out),
            RowSet::Keyed(keyed) => keyed.list(&mut out)?,
            RowSet::And(sets) if !self.is_dense(rows) => {
                out = sets[0].list(rows)?;
                return sets[1..].iter().try_for_each(|set| set.retain(&mut out)).map(|()| out);
            }
            RowSet::Or(sets) if !self.is_dense(rows) => {
                sets.iter().try_for_each(|set| set.list(rows).map(|some| out.extend(some)))?;
            }
            _ => {
                self.all_words(rows)?.into_iter().for_each(|word| out.extend(word.positions()));
                return Ok(out);
            }
        }
        RowSet::of(out, rows).list(rows)
    }

    /// Sets the mark of every stretch of [`MARK_ROWS`] rows that has one of its own, and perhaps of others.
    pub fn mark(&self, marks: &mut [bool]) -> Result<()> {
        match self {
            RowSet::Listed(positions) => positions.iter().for_each(|&at| marks[at as usize / MARK_ROWS] = true),
            RowSet::Bits(words, _) => bits::mark(words.as_bytes(), marks),
            RowSet::Keyed(keyed) => keyed.mark(marks)?,
            RowSet::And(sets) => sets[0].mark(marks)?,
            RowSet::Or(sets) => sets.iter().try_for_each(|set| set.mark(marks))?,
            RowSet::All | RowSet::Tested(..) | RowSet::Not(_) => marks.fill(true),
        }
        Ok(())
    }
}
