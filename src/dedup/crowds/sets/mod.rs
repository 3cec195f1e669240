//! Crowds of texts, sets and bit strings. Their pairs are found exactly, by the [remainders](crate::scoring::Remainder)
//! of their rows.
//!
//! No row of such a crowd has a candidate outside it, so each is settled by itself, and takes memory only meanwhile.

mod chains;
mod kept;
mod sweep;

use self::sweep::{Sweep, Wanted};
use crate::dedup::components::Labels;
use crate::dedup::corpus::{Corpus, Edge, Work};
use crate::dedup::measure::Measured;
use crate::kinds::SetRows;
use crate::types::{Result, Workers};

pub struct SetCrowds {
    pub labels: Labels,
    rows: SetRows,
    /// The ranks of each crowd that has any pair.
    with_pairs: Vec<Vec<u32>>,
}

impl SetCrowds {
    /// Adds to `measured` only the edges that drop a row: each from the earliest row that is kept and near it.
    pub fn join(labels: Labels, corpus: &Corpus, rows: SetRows, measured: &mut Measured, work: &Work) -> Result<Self> {
        /// The pairs of a crowd's kept rows that are measured, to show what lies beyond the threshold.
        const MISSES: usize = 2;
        let (mut crowds, mut is_dropped) = (labels.groups(), vec![false; corpus.len()]);
        let mut sweeps = Sweeps { corpus, rows, wanted: Wanted::Earliest, crowds: &crowds, large: None };
        while let Some(edges) = sweeps.next(work)? {
            edges.iter().for_each(|edge| is_dropped[edge.later as usize] = true);
            measured.edges.append(&edges[..])?;
        }
        let misses = crowds.iter().flat_map(|ranks| {
            let kept = ranks[1..].iter().filter(|&&rank| !is_dropped[rank as usize]);
            kept.take(MISSES).map(|&rank| [ranks[0], rank])
        });
        measured.add(corpus, &Vec::from_iter(misses), work)?;
        crowds.retain(|ranks| ranks.iter().any(|&rank| is_dropped[rank as usize]));
        Ok(SetCrowds { labels, rows, with_pairs: crowds })
    }

    /// Every pair, those that drop a row among them.
    pub fn pairs<'a>(&'a self, corpus: &'a Corpus) -> Sweeps<'a> {
        Sweeps { corpus, rows: self.rows, wanted: Wanted::All, crowds: &self.with_pairs, large: None }
    }
}

/// Goes through some crowds in order: a large one on every core, and small ones side by side.
pub struct Sweeps<'a> {
    corpus: &'a Corpus,
    rows: SetRows,
    wanted: Wanted,
    crowds: &'a [Vec<u32>],
    large: Option<Sweep<'a>>,
}

impl Sweeps<'_> {
    /// Some more edges, until there are none.
    pub fn next(&mut self, work: &Work) -> Result<Option<Vec<Edge>>> {
        const MOST_ROWS_IF_SMALL: usize = 512;
        if let Some(edges) = self.large.as_mut().map(|large| large.step(work)).transpose()?.flatten() {
            return Ok(Some(edges));
        }
        let Sweeps { corpus, rows, wanted, crowds, .. } = *self;
        let (alone, room) = (Workers::new(1, 1)?, work.room.share(work.workers.count()));
        let mut edges = 0;
        let fits = |ranks: &&Vec<u32>| {
            let before = edges;
            edges += if wanted == Wanted::All { ranks.len().saturating_pow(2) / 2 } else { ranks.len() };
            ranks.len() <= MOST_ROWS_IF_SMALL && before <= work.room.bytes() / 64
        };
        let count = crowds.iter().take_while(fits).count();
        let Some((some, rest)) = crowds.split_at_checked(count.max(1)) else { return Ok(None) };
        (self.crowds, self.large) = (rest, None);
        if count == 0 {
            self.large = Some(Sweep::new(corpus, rows, wanted, &some[0], work)?);
            return Ok(Some(Vec::new()));
        }
        let settle = |crowd: std::ops::Range<usize>| {
            let work = Work { room: &room, workers: &alone, pulse: work.pulse };
            let (mut sweep, mut edges) = (Sweep::new(corpus, rows, wanted, &some[crowd.start], &work)?, Vec::new());
            while let Some(more) = sweep.step(&work)? {
                edges.extend(more);
            }
            edges.sort_unstable_by_key(|edge| (edge.later, edge.earlier));
            Ok(edges)
        };
        let settled = work.workers.map(0..count, 1, settle).into_iter().collect::<Result<Vec<Vec<Edge>>>>()?;
        Ok(Some(settled.concat()))
    }
}
