//! The candidates of every table.

use std::sync::Mutex;

use super::candidates::{Candidates, CodeSieve, Crowding};
use super::components::Components;
use super::corpus::{Bits, Corpus, Work};
use super::sketch::Sketches;
use super::sorter::{Buckets, Sorter};
use crate::kernels::Ahead;
use crate::storage::spill::Spill;
use crate::types::{Result, lock};

/// What some tables gave.
pub struct Met {
    /// The pairs of ranks that are worth measuring, in no order.
    pub pairs: Spill,
    /// Those that overlap are one.
    pub crowds: Components,
}

/// What the threads share.
struct Shared<'a> {
    met: &'a mut Met,
    sorters: Vec<Sorter>,
}

pub struct Tables<'a> {
    pub corpus: &'a Corpus,
    pub distinct: &'a Bits,
    pub sketches: &'a Sketches,
}

impl Tables<'_> {
    pub fn join(&self, met: &mut Met, work: &Work) -> Result<()> {
        let shared = Mutex::new(Shared { met, sorters: Vec::new() });
        let joined = work.workers.map(0..self.sketches.tables, 1, |table| self.join_table(table.start, &shared, work));
        joined.into_iter().collect()
    }

    fn join_table(&self, table: usize, shared: &Mutex<Shared>, &Work { room, workers, pulse }: &Work) -> Result<()> {
        let Tables { corpus, distinct, sketches } = *self;
        let (codes, crowding) = (sketches.codes(), Crowding::of(corpus.metric.row_kind()));
        let (mut sieve, mut found) = (CodeSieve::new(corpus.kernel, codes, sketches.limit), Candidates::default());
        let mut join = |waiting: &mut Buckets| {
            waiting.drain(|bucket| found.add(&mut sieve, bucket, crowding, pulse))?;
            // A pair belongs to the first table in which it shares a bucket, so it is measured once.
            found.pairs.retain(|&[a, b]| (0..table).all(|before| sketches.key(a, before) != sketches.key(b, before)));
            if !found.pairs.is_empty() || !found.crowds.is_empty() {
                let Met { pairs, crowds } = &mut *lock(shared).met;
                found.crowds.drain(..).for_each(|crowd| crowds.link(crowd.into_iter().map(|row| corpus.rank(row))));
                let mut ranks = found.pairs.drain(..).map(|rows| rows.map(|row| corpus.rank(row)));
                ranks.try_for_each(|[a, b]| pairs.append(&[a.min(b), a.max(b)]))?;
            }
            pulse.check()
        };
        pulse.check()?;
        let (mut sorter, mut waiting) = (lock(shared).sorters.pop().unwrap_or_default(), Buckets::default());
        let most = room.bytes() / 16 / workers.count();
        sorter.each_bucket(sketches.keys(table, distinct), corpus.len(), most, |bucket| {
            waiting.push(bucket, |row| Ahead::from(&codes[row as usize][..1]).fetch());
            if waiting.is_full() { join(&mut waiting) } else { Ok(()) }
        })?;
        lock(shared).sorters.push(sorter);
        join(&mut waiting).and_then(|()| pulse.advance(1))
    }
}
