//! The remainders of the rows that a crowd has kept so far, in whichever index finds their neighbours soonest. Each index
//! is exact, so the choice changes no result.

use std::ops::Range;

use super::chains::Chains;
use crate::dedup::corpus::{Corpus, Edge};
use crate::kernels::Kernel;
use crate::kinds::SetRows;
use crate::scoring::{Overlap, Remainder, Slices, Slicing, Trial};
use crate::types::{Pulse, Result};

/// Fewer rows need no index. With more, it is chosen anew whenever they have grown by a factor.
const FEWEST_INDEXED: usize = 8;
const GROWTH: usize = 16;
/// With fewer rows to come, any slices will do.
const FEWEST_PLANNED: usize = 4096;
/// What a row costs besides its items.
const ROW_BYTES: usize = 80;

enum Finder {
    Each,
    Slices(Slices),
    Chains(Chains),
}

pub struct Kept {
    kernel: Kernel,
    sets: SetRows,
    radius: f32,
    most_bytes: usize,
    /// After their ranks, which rise.
    rows: Vec<(u32, Remainder)>,
    items: usize,
    finder: Finder,
}

impl Kept {
    pub fn new(corpus: &Corpus, sets: SetRows, most_bytes: usize) -> Self {
        let (kernel, radius) = (corpus.kernel, corpus.radius);
        Kept { kernel, sets, radius, most_bytes, rows: Vec::new(), items: 0, finder: Finder::Each }
    }

    pub fn clear(&mut self) {
        (self.rows, self.items, self.finder) = (Vec::new(), 0, Finder::Each);
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn rows(&self) -> &[(u32, Remainder)] {
        &self.rows
    }

    pub fn is_full(&self) -> bool {
        let index = match &self.finder {
            Finder::Each => 0,
            Finder::Slices(slices) => slices.bytes(),
            Finder::Chains(_) => Chains::BYTES_PER_ITEM * self.items,
        };
        index + size_of::<u64>() * self.items + ROW_BYTES * self.len() > self.most_bytes
    }

    /// At most `to_come` rows follow.
    pub fn push(&mut self, row: (u32, Remainder), to_come: usize) {
        self.items += row.1.items.len();
        self.rows.push(row);
        let times = self.len() / FEWEST_INDEXED;
        let is_due = self.len().is_multiple_of(FEWEST_INDEXED) && times == GROWTH.pow(times.ilog(GROWTH));
        let first = if is_due && self.choose_finder(to_come) { 0 } else { self.len() - 1 };
        for (_, remainder) in &self.rows[first..] {
            match &mut self.finder {
                Finder::Each => {}
                Finder::Slices(slices) => slices.push(remainder),
                Finder::Chains(chains) => chains.push(remainder),
            }
        }
    }

    /// Returns whether it is a new one, which has no rows yet.
    fn choose_finder(&mut self, to_come: usize) -> bool {
        let (allowance, size) = (self.sets.allowance, self.items.div_ceil(self.len()).max(1));
        let rows = (self.len() + to_come).min(GROWTH * self.len());
        let most_items = (self.most_bytes / (Chains::BYTES_PER_ITEM + size_of::<u64>())).min(Chains::MOST_ITEMS);
        let mut slicing = Some(Slicing::plain(size));
        if rows >= FEWEST_PLANNED {
            let (all, step) = ((0..self.len(), self.len()), 8 * self.len() / rows);
            let trial = Trial::new((self.kernel, allowance), all, step, |at| &self.rows[at].1);
            let (cost, cheapest) = trial.cheapest();
            slicing = (self.items > most_items || cost < trial.listing((self.len() + rows) / 2)).then_some(cheapest);
        }
        self.finder = match (slicing, &self.finder) {
            (Some(slicing), Finder::Slices(slices)) if slices.slicing == slicing => return false,
            (Some(slicing), _) => Finder::Slices(Slices::new(self.kernel, slicing, allowance)),
            (None, _) => Finder::Chains(Chains::new(allowance, rows.saturating_mul(size).min(most_items))),
        };
        true
    }

    /// The edges to some rows from those before them, starting with number `first`: all, or the earliest for each.
    /// They are by their later ranks, and then by their earlier.
    pub fn search(
        &self,
        asked: &[(u32, Remainder)],
        first: usize,
        is_one_enough: bool,
        pulse: &Pulse,
    ) -> Result<Vec<Edge>> {
        let mut search =
            Search { kept: self, asked, is_one_enough, overlap: Overlap::default(), edges: Vec::new(), pulse };
        let among = |query: usize| match self.rows.last() {
            Some(last) if last.0 < asked[query].0 => first..self.len(),
            _ => first..self.rows.partition_point(|row| row.0 < asked[query].0),
        };
        match &self.finder {
            Finder::Each => (0..asked.len()).try_for_each(|query| search.measure(query, among(query)).map(drop))?,
            Finder::Chains(chains) => (0..asked.len()).try_for_each(|query| {
                let candidates = chains.candidates(&asked[query].1, among(query), is_one_enough);
                search.measure(query, candidates.into_iter()).map(drop)
            })?,
            Finder::Slices(slices) => search.scan(slices, first, among)?,
        }
        search.edges.sort_by_key(|edge| edge.later);
        Ok(search.edges)
    }
}

struct Search<'a> {
    kept: &'a Kept,
    asked: &'a [(u32, Remainder)],
    is_one_enough: bool,
    overlap: Overlap,
    edges: Vec<Edge>,
    pulse: &'a Pulse,
}

impl Search<'_> {
    /// Returns whether the query needs no more.
    #[inline]
    fn measure(&mut self, query: usize, candidates: impl Iterator<Item = usize>) -> Result<bool> {
        let (later, own) = &self.asked[query];
        for (earlier, other) in candidates.map(|number| &self.kept.rows[number]) {
            self.pulse.check()?;
            let differences = own.sizes().differences(other.sizes(), self.overlap.of((query, own), other));
            let distance = (self.kept.sets.distance)(differences, own.set + other.set);
            if distance <= self.kept.radius {
                self.edges.push(Edge { earlier: *earlier, later: *later, distance });
                if self.is_one_enough {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn scan(&mut self, slices: &Slices, first: usize, among: impl Fn(usize) -> Range<usize>) -> Result<()> {
        let probes = slices.probes(self.asked.iter().map(|row| &row.1)).into_iter().enumerate();
        let probes = probes.map(|(query, probe)| (query, among(query), probe));
        let mut probes: Vec<_> = probes.collect();
        for tile in slices.tiles_from(first) {
            self.pulse.check()?;
            for (query, among, probe) in &mut probes {
                let passing = slices.passing(tile, probe, self.kept.sets.allowance);
                if self.measure(*query, passing.filter(|number| among.contains(number)))? {
                    among.end = 0;
                }
            }
            probes.retain(|(_, among, _)| among.end > slices.rows_of(tile).end);
        }
        Ok(())
    }
}
