//! Searching: gather candidates, rank them by their codes, measure the best.

use std::ops::Range;

use super::functions::{Functions, Hashed};
use super::probes::Probes;
use crate::format::Shape;
use crate::kernels::Kernel;
use crate::kinds::shared::{Plan, Postings, Table};
use crate::part::Part;
use crate::scoring::{Nearest, Seen};
use crate::types::{Position, Result, Route};

/// Probes whose cache misses overlap.
const PROBES_AT_ONCE: usize = 32;
const CODES_AT_ONCE: usize = 256;
const ROWS_AHEAD: usize = 4;

/// Finds a query's candidates, and the Hamming distance from its code to each of theirs.
#[derive(Default)]
pub struct Candidates {
    query: Hashed,
    probes: Probes,
    /// A row comes once for each bucket that it was met in: comparing its code again costs less than remembering it.
    met: Vec<Position>,
    seen: Seen,
    /// Whether the candidates are all rows, in order, rather than those met.
    everything: bool,
    distances: Vec<u16>,
    codes: Vec<u8>,
    sample: Vec<u16>,
    counts: Vec<u32>,
    near: Vec<u32>,
    best: Vec<Position>,
}

impl Candidates {
    /// Starts again, with no candidates. Buckets can be probed only if that is the route.
    pub fn aim(&mut self, part: &Part, functions: &Functions, query: &[f32], route: Route) {
        let shape = part.manifest.shape;
        let shape = if route == Route::Buckets { shape } else { Shape { tables: 0, ..shape } };
        functions.hash(part.kernel, shape, std::iter::once(query), &mut self.query, |_| {});
        self.probes.aim(&self.query.keys, |table, steps| functions.steps(shape, &self.query, table, steps));
        self.met.clear();
        self.everything = false;
        // A scan of all codes overwrites them all.
        self.distances.truncate(if route == Route::Buckets { 0 } else { usize::MAX });
    }

    /// Adds the rows of the next `count` buckets. Returns how many buckets there were.
    pub fn probe(&mut self, postings: &Postings, count: usize) -> Result<usize> {
        let part = &postings.part;
        let (shape, rows) = (part.manifest.shape, part.manifest.hashed_rows());
        let mut lists: Vec<(usize, u32, Range<usize>)> = Vec::with_capacity(PROBES_AT_ONCE);
        let mut probed = 0;
        loop {
            lists.clear();
            for (table, key) in self.probes.by_ref().take(PROBES_AT_ONCE.min(count - probed)) {
                postings.tables[table].prefetch_start(shape.bucket_of(key));
                lists.push((table, shape.bucket_of(key), 0..0));
            }
            if lists.is_empty() {
                break;
            }
            probed += lists.len();
            if part.is_cold() {
                Table::request(lists.iter().map(|&(table, bucket, _)| (&postings.tables[table], bucket)))?;
            }
            for (table, bucket, entries) in &mut lists {
                *entries = postings.tables[*table].bucket(*bucket)?;
                postings.tables[*table].segment.prefetch(entries.start..entries.end.min(entries.start + 512));
            }
            for (table, _, entries) in &lists {
                postings.tables[*table].add_positions(entries.clone(), rows, &mut self.met)?;
            }
        }
        let (codes, width) = (postings.codes()?, shape.code_bytes());
        let done = self.distances.len();
        self.distances.resize(self.met.len(), 0);
        postings.request_codes(&self.met[done..]);
        if codes.is_all_checked() {
            let (positions, out) = (&self.met[done..], &mut self.distances[done..]);
            part.kernel.hamming_at(&self.query.code, &codes.read(0..codes.len())?, positions, out);
            return Ok(probed);
        }
        for (positions, out) in
            self.met[done..].chunks(CODES_AT_ONCE).zip(self.distances[done..].chunks_mut(CODES_AT_ONCE))
        {
            self.codes.clear();
            for &position in positions {
                self.codes.extend(&*codes.read(position as usize * width..(position as usize + 1) * width)?);
            }
            part.kernel.hamming(&self.query.code, &self.codes, out);
        }
        Ok(probed)
    }

    /// Makes every row a candidate.
    pub fn take_all(&mut self, postings @ Postings { part, .. }: &Postings) -> Result<()> {
        const ROWS_AT_ONCE: usize = 8192;
        let (codes, width) = (postings.codes()?, part.manifest.shape.code_bytes());
        self.everything = true;
        self.distances.resize(part.manifest.hashed_rows(), 0);
        for (i, out) in self.distances.chunks_mut(ROWS_AT_ONCE).enumerate() {
            let start = i * ROWS_AT_ONCE * width;
            part.kernel.hamming(&self.query.code, &codes.read(start..start + out.len() * width)?, out);
        }
        Ok(())
    }

    /// By candidate, in the order in which they were met.
    pub fn distances(&self) -> &[u16] {
        &self.distances
    }

    #[inline]
    pub fn position(&self, candidate: usize) -> Position {
        if self.everything { candidate as Position } else { self.met[candidate] }
    }

    /// Leaves in `best` the `count` candidates with the nearest codes, in order; among equals, the first met.
    fn rank(&mut self, kernel: Kernel, rows: usize, bits: usize, count: usize) {
        /// One run of candidates in this many is the sample.
        const THINNING: usize = 16;
        let Candidates { distances, sample, counts, near, met, seen, everything, .. } = self;
        // A sample suggests how near is near enough, so that most candidates are passed over without being counted.
        sample.clear();
        distances.chunks(8 * THINNING).for_each(|run| sample.extend(&run[..run.len().min(8)]));
        let (mut wanted, mut limit) = (count / THINNING * 5 / 4 + 4, 0);
        loop {
            limit = least_where(limit..bits as u16, |limit| kernel.count_codes(sample, limit) >= wanted);
            near.clear();
            kernel.select_codes(distances, limit, 0, near);
            if !*everything {
                seen.reset(rows);
                near.retain(|&candidate| seen.insert(met[candidate as usize]));
            }
            if near.len() >= count || usize::from(limit) == bits {
                break;
            }
            (wanted, limit) = (wanted * 3 / 2, limit + 1);
        }
        counts.clear();
        counts.resize(usize::from(limit) + 1, 0);
        near.iter().for_each(|&candidate| counts[usize::from(distances[candidate as usize])] += 1);
        let mut start = 0;
        counts.iter_mut().for_each(|slot| start += std::mem::replace(slot, start));
        let mut best = std::mem::take(&mut self.best);
        best.resize(count.min(self.near.len()), 0);
        for &candidate in &self.near {
            let distance = usize::from(self.distances[candidate as usize]);
            if let Some(place) = best.get_mut(self.counts[distance] as usize) {
                *place = self.position(candidate as usize);
                self.counts[distance] += 1;
            }
        }
        self.best = best;
    }

    /// Returns false if the query could not be served this way.
    pub fn search(
        &mut self,
        postings: &Postings,
        functions: &Functions,
        plan: Plan,
        nearest: &mut Nearest,
    ) -> Result<bool> {
        let part = &postings.part;
        self.aim(part, functions, nearest.query(), plan.route);
        nearest.lap(|timing| &mut timing.hashing);
        if plan.route == Route::Buckets {
            // More probes than there are lists would only visit the same ones again.
            let lists = part.manifest.shape.buckets * postings.tables.len();
            nearest.work.buckets += self.probe(postings, (plan.effort.probe.ceil() as usize).min(lists))?;
        }
        if plan.route == Route::Codes || self.distances.len() < nearest.lacking() {
            nearest.work.route = Route::Codes;
            self.take_all(postings)?;
        }
        nearest.work.candidates += self.distances.len();
        self.rank(
            part.kernel,
            part.manifest.hashed_rows(),
            part.manifest.shape.code_bytes() * 8,
            (plan.effort.rerank.ceil() as usize).max(nearest.lacking()),
        );
        let ranked = self.best.len();
        self.best.retain(|&position| nearest.admits(position));
        nearest.hidden = nearest.k() * (ranked - self.best.len()) / self.best.len().max(1);
        nearest.lap(|timing| &mut timing.scanning);
        part.request_rows(self.best.iter().copied());
        self.best.iter().take(ROWS_AHEAD).for_each(|&position| part.prefetch_row(position));
        for (i, &position) in self.best.iter().enumerate() {
            if let Some(&ahead) = self.best.get(i + ROWS_AHEAD) {
                part.prefetch_row(ahead);
            }
            nearest.visit(position)?;
        }
        Ok(nearest.lacking() == 0 || nearest.is_crowded())
    }
}

/// The least of `range` that passes a test which all greater ones pass too, or else its end.
fn least_where(mut range: Range<u16>, passes: impl Fn(u16) -> bool) -> u16 {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if passes(middle) { range.start..middle } else { middle + 1..range.end };
    }
    range.start
}
