//! The pairs within each bucket.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::Edge;
use super::candidates::{CodeList, Codes, Sorter};
use super::corpus::Corpus;
use super::sketch::Sketches;
use crate::kernels::Ahead;
use crate::storage::Mapping;
use crate::storage::spill::{Job, Spill, sort_records};
use crate::types::{Result, Stage, lock};

/// The buckets whose pairs were too many to list. Groups do not need them all.
pub struct Crowds {
    ranks: Mapping,
    /// Each one's table, and its place in `ranks`.
    places: Vec<(usize, Range<usize>)>,
}

impl Crowds {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (usize, &[u32])> {
        self.places.iter().map(|(table, place)| (*table, &self.ranks.values()[place.clone()]))
    }
}

/// What the threads of a join share.
struct Shared {
    edges: Spill,
    crowds: (Spill, Vec<(usize, Range<usize>)>),
    sorters: Vec<Sorter>,
}

pub struct Joiner {
    pub corpus: Corpus,
    pub sketches: Sketches,
    pub radius: f32,
}

impl Joiner {
    pub fn codes(&self) -> Codes<'_> {
        Codes { kernel: self.corpus.kernel, codes: self.sketches.codes(), limit: self.sketches.limit }
    }

    pub fn edge(&self, earlier: u32, later: u32) -> Option<Edge> {
        let distance = self.corpus.distance(earlier, later);
        (distance <= self.radius).then_some(Edge { earlier, later, distance })
    }

    /// A pair belongs to the first table in which it shares a bucket, so it is measured once.
    fn own_edge(&self, table: usize, earlier: u32, later: u32) -> Option<Edge> {
        let is_first = (0..table).all(|before| self.sketches.key(earlier, before) != self.sketches.key(later, before));
        is_first.then(|| self.edge(earlier, later)).flatten()
    }

    /// The edges of all buckets, by their later rank; and the crowds, whose edges are not among them.
    pub fn join(&self, &Job { room, workers, progress }: &Job) -> Result<(Mapping, Crowds)> {
        let shared =
            Mutex::new(Shared { edges: Spill::new(room), crowds: (Spill::new(room), Vec::new()), sorters: Vec::new() });
        let (tables, most) = (self.sketches.tables, room.bytes() / 16 / workers.count());
        for start in (0..tables).step_by(4 * workers.count()) {
            progress.report(Stage::Searching, start, tables)?;
            let some = start..tables.min(start + 4 * workers.count());
            let joined = workers.map(some, 1, |table| self.join_table(table.start, most, &shared));
            joined.into_iter().collect::<Result<()>>()?;
        }
        let Shared { edges, crowds: (ranks, mut places), sorters } =
            shared.into_inner().unwrap_or_else(PoisonError::into_inner);
        drop(sorters);
        let ranks = ranks.finish()?;
        places.sort_by_key(|(table, place)| (*table, ranks.values::<u32>()[place.start]));
        let edges = sort_records(room, workers, edges.finish()?.values(), |edge: &Edge| (edge.later, edge.earlier))?;
        Ok((edges, Crowds { ranks, places }))
    }

    fn join_table(&self, table: usize, most: usize, shared: &Mutex<Shared>) -> Result<()> {
        /// Buckets wait until they hold this many rows, whose codes come from memory meanwhile.
        const ROWS_AHEAD: usize = 128;
        let (codes, mut sorter) = (self.codes(), lock(shared).sorters.pop().unwrap_or_default());
        let (mut list, mut pairs, mut edges) = (CodeList::default(), Vec::new(), Vec::new());
        let mut join = |(ranks, ends): &mut (Vec<u32>, Vec<usize>)| {
            let mut start = 0;
            for bucket in ends.drain(..).map(|end| &ranks[std::mem::replace(&mut start, end)..end]) {
                if list.pairs(codes, bucket, &mut pairs) {
                    edges.extend(pairs.iter().filter_map(|&[earlier, later]| self.own_edge(table, earlier, later)));
                } else {
                    let (spill, places) = &mut lock(shared).crowds;
                    places.push((table, spill.len() / 4..spill.len() / 4 + bucket.len()));
                    spill.append(bucket)?;
                }
            }
            ranks.clear();
            let found = if edges.is_empty() { Ok(()) } else { lock(shared).edges.append(&edges[..]) };
            edges.clear();
            found
        };
        let mut waiting = (Vec::new(), Vec::new());
        sorter.each_bucket(self.sketches.keys(table, &self.corpus), most, |bucket| {
            bucket.iter().take(ROWS_AHEAD).for_each(|&rank| Ahead::from(&codes.codes[rank as usize][..1]).fetch());
            waiting.0.extend(bucket);
            waiting.1.push(waiting.0.len());
            if waiting.0.len() < ROWS_AHEAD { Ok(()) } else { join(&mut waiting) }
        })?;
        lock(shared).sorters.push(sorter);
        join(&mut waiting)
    }

    pub fn list_crowd(&self, (table, ranks): (usize, &[u32]), take: &mut impl FnMut(Edge) -> Result<()>) -> Result<()> {
        let mut list = CodeList::default();
        for &rank in ranks {
            let candidates = list.candidates(self.codes(), rank);
            candidates.filter_map(|earlier| self.own_edge(table, earlier, rank)).try_for_each(&mut *take)?;
            list.add(self.codes(), rank);
        }
        Ok(())
    }
}
