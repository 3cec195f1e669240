//! One crowd's rows go by in order, and each is compared with those that were kept before it. Those are few where the rows
//! are alike.
//!
//! Once the kept rows fill the memory, the later ones are only compared with them. What is left takes another pass.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::kept::Kept;
use crate::dedup::corpus::{Corpus, Edge, Work};
use crate::dedup::crowds::sample::spread;
use crate::dedup::measure::Measurer;
use crate::kinds::SetRows;
use crate::scoring::{Remainder, Subtracter};
use crate::types::{ItemSet, Result};

/// The rows that make a centre, and the bytes past which fewer do.
const CENTRE_ROWS: usize = 15;
const CENTRE_BYTES: usize = 512 << 10;
/// The rows that one thread compares at once, so that what they all read comes from memory once.
const MOST_AT_ONCE: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// For each row, the earliest that is kept and near it. A row that has one is not kept.
    Earliest,
    All,
}

pub struct Sweep<'a> {
    corpus: &'a Corpus,
    rows: SetRows,
    wanted: Wanted,
    centre: ItemSet,
    kept: Kept,
    /// The ranks of this pass, how many of them are done, and those that are left for the next.
    ranks: Vec<u32>,
    done: usize,
    left: Vec<u32>,
}

fn load(corpus: &Corpus, rows: SetRows, rank: u32, measurer: &mut Measurer, out: &mut Vec<u64>) -> Result<()> {
    match corpus.holds_documents() {
        true => (rows.items)(measurer.items(rank)?.as_bytes(), out),
        false => (rows.items)(corpus.vector(corpus.row(rank)).as_bytes(), out),
    }
    Ok(())
}

impl<'a> Sweep<'a> {
    pub fn new(corpus: &'a Corpus, rows: SetRows, wanted: Wanted, ranks: &[u32], work: &Work) -> Result<Self> {
        let (mut measurer, mut sample, mut bytes) = (Measurer::new(corpus), Vec::new(), 0);
        for at in spread(0..ranks.len(), ((ranks.len() / 8) | 1).clamp(3, CENTRE_ROWS)) {
            if bytes < CENTRE_BYTES {
                let mut items = Vec::new();
                load(corpus, rows, ranks[at], &mut measurer, &mut items)?;
                sample.push(items);
                bytes += corpus.size(ranks[at]);
            }
        }
        let (centre, kept) = (ItemSet::common_to_most(&sample), Kept::new(corpus, rows, work.room.bytes() / 4 * 3));
        Ok(Sweep { corpus, rows, wanted, centre, kept, ranks: ranks.to_vec(), done: 0, left: Vec::new() })
    }

    /// The rows that go by together.
    fn wave(&self, &Work { room, workers, .. }: &Work) -> Range<usize> {
        let most = (MOST_AT_ONCE * workers.count()).min(self.done.max(128));
        // A remainder may have an item for each byte, and each of the centre's. A row may have an edge from every kept one.
        let edges = if self.wanted == Wanted::All { self.kept.len() + most } else { 1 };
        let mut bytes = 0;
        let fits = |&&rank: &&u32| {
            bytes += 12 * (self.corpus.size(rank) + self.centre.len()) + 2 * size_of::<Edge>() * edges;
            bytes <= room.bytes() / 4
        };
        let count = self.ranks[self.done..].iter().take(most).take_while(fits).count().max(workers.count());
        self.done..self.ranks.len().min(self.done + count)
    }

    /// The edges to some more rows, until all are done.
    pub fn step(&mut self, work: &Work) -> Result<Option<Vec<Edge>>> {
        if self.done == self.ranks.len() {
            (self.ranks, self.done) = (std::mem::take(&mut self.left), 0);
            self.kept.clear();
        }
        let (wave, &Work { workers, pulse, .. }) = (self.wave(work), work);
        if wave.is_empty() {
            return Ok(None);
        }
        self.done = wave.end;
        let (ranks, to_come, is_full) = (&self.ranks[wave.clone()], self.ranks.len() - wave.start, self.kept.is_full());
        let piece = ranks.len().div_ceil(workers.count());
        let subtract = |some: Range<usize>| {
            let (mut measurer, mut subtracter) = (Measurer::new(self.corpus), Subtracter::default());
            let mut items = Vec::new();
            let remainder = |&rank: &u32| {
                pulse.check().and_then(|()| load(self.corpus, self.rows, rank, &mut measurer, &mut items))?;
                Ok((rank, subtracter.remainder(&self.centre, &items)))
            };
            ranks[some].iter().map(remainder).collect::<Result<Vec<(u32, Remainder)>>>()
        };
        let mut rows = Vec::with_capacity(ranks.len());
        for some in workers.map(0..ranks.len(), piece.div_ceil(4), subtract) {
            rows.extend(some?);
        }

        let before = self.kept.len();
        if self.wanted == Wanted::All && !is_full {
            rows.drain(..).for_each(|row| self.kept.push(row, to_come));
        }
        let asked = if rows.is_empty() { &self.kept.rows()[before..] } else { &rows[..] };
        let is_one_enough = self.wanted == Wanted::Earliest;
        let search = |some: Range<usize>| self.kept.search(&asked[some], 0, is_one_enough, pulse);
        let mut edges = workers.map(0..asked.len(), piece, search).into_iter().collect::<Result<Vec<_>>>()?.concat();

        // The wave's own rows come after all those, so they matter only to a row that has no edge yet.
        rows.retain(|row| !is_one_enough || edges.binary_search_by_key(&row.0, |edge| edge.later).is_err());
        let left_before = self.left.len();
        for row in rows {
            if is_full {
                self.left.push(row.0);
            } else if let Some(&edge) = self.kept.search(std::slice::from_ref(&row), before, true, pulse)?.first() {
                edges.push(edge);
            } else {
                self.kept.push(row, to_come);
            }
        }
        pulse.advance(ranks.len() - (self.left.len() - left_before)).map(|()| Some(edges))
    }
}
