//! Searching: gather candidates, rank them by their codes, measure the best.
//!
//! A hash knows nothing but distance, so that is a row's difficulty. It takes two efforts to find it: the probes
//! until it is met, and the number of bits by which a code may differ and its row still be measured.

use std::ops::Range;

use super::functions::{Functions, Hashed};
use super::probes::Probes;
use crate::format::{Calibration, Manifest, Shape, TIERS};
use crate::kernels::Kernel;
use crate::kinds::interface::{Efforts, Neighbours, Task};
use crate::kinds::shared::effort::Curve;
use crate::kinds::shared::{Plan, Postings, Table};
use crate::part::Part;
use crate::scoring::{Nearest, Seen};
use crate::types::{Position, Result, Route, grouped};

/// Probes whose cache misses overlap.
const PROBES_AT_ONCE: usize = 32;
const CODES_AT_ONCE: usize = 256;
const ROWS_AHEAD: usize = 4;
/// Beyond this many probes, a scan of all codes costs less in any index.
const MOST_PROBES: usize = 1 << 13;
/// Each round may probe this many times the buckets of those before.
const GROWTH: usize = 4;
/// The codes that a query's relative bits are counted against.
const NEAREST_CODES: usize = 32;
/// The distance that stands for the results is at least this share of the last one's.
const OF_LAST: f64 = 0.93;

#[derive(Clone, Copy)]
pub struct Effort<'a> {
    probes: Curve<'a>,
    bits: Curve<'a>,
    /// The same bits, over those of the query's own nearest codes. A step crosses more planes in some places than in
    /// others, and this takes that out.
    relative_bits: Curve<'a>,
}

impl<'a> Effort<'a> {
    /// `None` if it was not measured.
    pub fn new(calibration: &'a Calibration, plan: Plan) -> Option<Self> {
        // A row that one misses, the other often does too.
        let curve = |number| Curve::new(calibration, number, plan, 0.6);
        Some(Effort { probes: curve(0)?, bits: curve(1)?, relative_bits: curve(2)? })
    }
}

/// For each code in a scan of all, in units of one byte scanned.
pub fn scanning_cost(manifest: &Manifest) -> f64 {
    0.6 * manifest.shape.code_bytes() as f64
}

/// Finds a query's candidates, and the Hamming distance from its code to each of theirs.
#[derive(Default)]
pub struct Candidates {
    query: Hashed,
    probes: Probes,
    /// A row comes once for each bucket that it was met in: comparing its code again costs less than remembering it.
    met: Vec<Position>,
    seen: Seen,
    measured: Seen,
    /// Whether the candidates are all rows, in order, rather than those met.
    everything: bool,
    distances: Vec<u16>,
    codes: Vec<u8>,
    sample: Vec<u16>,
    near: Vec<u32>,
}

impl Candidates {
    /// Starts again, with no candidates. Buckets can be probed only if that is the route.
    fn aim(&mut self, part: &Part, functions: &Functions, query: &[f32], route: Route) {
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
    fn probe(&mut self, postings: &Postings, count: usize) -> Result<usize> {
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

    /// Makes every row a candidate. Returns the bits that the nearest codes are within.
    fn take_all(&mut self, postings @ Postings { part, .. }: &Postings) -> Result<f32> {
        const ROWS_AT_ONCE: usize = 8192;
        let (codes, width) = (postings.codes()?, part.manifest.shape.code_bytes());
        self.everything = true;
        self.distances.resize(part.manifest.hashed_rows(), 0);
        for (i, out) in self.distances.chunks_mut(ROWS_AT_ONCE).enumerate() {
            let start = i * ROWS_AT_ONCE * width;
            part.kernel.hamming(&self.query.code, &codes.read(start..start + out.len() * width)?, out);
        }
        let is_enough = |limit| part.kernel.count_codes(&self.distances, limit) >= NEAREST_CODES;
        Ok(least_where(1..part.manifest.shape.code_bits as u16, is_enough).into())
    }

    #[inline]
    fn position(&self, candidate: usize) -> Position {
        if self.everything { candidate as Position } else { self.met[candidate] }
    }

    /// About the least distance that `count` of the candidates' codes are within. A sample spares counting them all.
    fn limit_for(&mut self, kernel: Kernel, bits: u16, count: usize) -> u16 {
        let thinning = (self.distances.len() / 4096).clamp(1, count.clamp(1, 16));
        self.sample.clear();
        self.distances.chunks(8 * thinning).for_each(|run| self.sample.extend(&run[..run.len().min(8)]));
        least_where(0..bits, |limit| kernel.count_codes(&self.sample, limit) * thinning >= count)
    }

    /// Measures the candidates whose codes are within `limit`, nearest first, for as long as `bits` allows.
    fn measure(
        &mut self,
        part: &Part,
        nearest: &mut Nearest,
        limit: u16,
        bits: impl Fn(&Nearest) -> u16,
    ) -> Result<()> {
        let mut near = std::mem::take(&mut self.near);
        near.clear();
        part.kernel.select_codes(&self.distances, limit, 0, &mut near);
        self.seen.reset(part.manifest.hashed_rows());
        near.retain(|&candidate| {
            let position = self.position(candidate as usize);
            nearest.admits(position) && !self.measured.contains(position) && self.seen.insert(position)
        });
        let distance = |candidate: u32| self.distances[candidate as usize];
        let order = grouped(usize::from(limit) + 1, near.len(), |at| distance(near[at]).into());
        let candidate = |at: &u32| near[*at as usize];
        let position = |at: &u32| if self.everything { candidate(at) } else { self.met[candidate(at) as usize] };
        nearest.lap(|timing| &mut timing.scanning);
        part.request_rows(order.iter().map(position));
        order.iter().take(ROWS_AHEAD).for_each(|at| part.prefetch_row(position(at)));
        for (done, at) in order.iter().enumerate() {
            if done % ROWS_AHEAD == 0 && distance(candidate(at)) > bits(nearest) {
                break;
            }
            order.get(done + ROWS_AHEAD).into_iter().for_each(|ahead| part.prefetch_row(position(ahead)));
            self.measured.insert(position(at));
            nearest.visit(position(at))?;
        }
        nearest.lap(|timing| &mut timing.measuring);
        self.near = near;
        Ok(())
    }

    /// Returns false if the query could not be served this way.
    pub fn search(&mut self, task: Task, functions: &Functions, nearest: &mut Nearest) -> Result<bool> {
        let (Task { postings, plan, .. }, effort) = (task, Effort::new(task.calibration, task.plan));
        let (part, manifest) = (&postings.part, &postings.part.manifest);
        let (all_bits, tables) = (manifest.shape.code_bits as u16, manifest.shape.tables);
        let at = |curve: Curve, nearest: &Nearest| curve.at(nearest.typical(OF_LAST) as f32, 0.0).min(f32::MAX);
        let bits = |nearest: &Nearest| {
            effort.map_or(all_bits, |effort| (at(effort.bits, nearest).ceil() as u16).min(all_bits))
        };
        self.aim(part, functions, nearest.query(), plan.route);
        self.measured.reset(manifest.hashed_rows());
        nearest.lap(|timing| &mut timing.hashing);
        // More probes than there are lists would only visit the same ones again.
        let most_probes = MOST_PROBES.min(manifest.shape.buckets * tables);
        let (mut probed, mut wanted) = (0, tables);
        while plan.route == Route::Buckets && probed < wanted.min(most_probes) {
            let due = wanted.min(most_probes).min(GROWTH * probed + tables) - probed;
            let done = self.probe(postings, due)?;
            (probed, nearest.work.buckets) =
                (if done < due { most_probes } else { probed + done }, nearest.work.buckets + done);
            // The best few give a bound, which says how much further to go. One row may be met in every table.
            for count in [1, tables].map(|times| times * (3 * nearest.k().min(manifest.hashed_rows()) + 8)) {
                let limit = self.limit_for(part.kernel, all_bits, count);
                self.measure(part, nearest, limit.min(bits(nearest)), bits)?;
                if nearest.lacking() == 0 {
                    break;
                }
            }
            wanted = effort.map_or(usize::MAX, |effort| at(effort.probes, nearest).ceil() as usize);
            let spent = (4096 * probed + (manifest.shape.code_bytes() + 96) * self.met.len()) as f64;
            let scan = manifest.hashed_rows() as f64 * scanning_cost(manifest);
            // The bound tightens as the search goes on, so it is not given up at once.
            if !plan.is_forced && spent > scan / 16.0 && spent * wanted as f64 / probed as f64 > scan + spent {
                break;
            }
        }
        nearest.work.candidates += self.met.len();
        let mut unit = None;
        if plan.route == Route::Codes || nearest.lacking() > 0 || (probed < wanted && !plan.is_forced) {
            nearest.work.route = Route::Codes;
            nearest.work.candidates += manifest.hashed_rows();
            // Relative bits grow with the rank, so they say nothing of ranks beyond those measured.
            unit = Some(self.take_all(postings)?).filter(|_| plan.worst_rank <= TIERS[TIERS.len() - 1]);
        }
        let bits = |nearest: &Nearest| {
            let relative = effort.zip(unit).map(|(effort, unit)| (unit * at(effort.relative_bits, nearest)).ceil());
            bits(nearest).min(relative.map_or(all_bits, |bits| bits as u16))
        };
        let mut count = 4 * nearest.k() + 64;
        loop {
            // In a few steps, since the bound that the nearest codes give spares ranking most of the others.
            let limit = self.limit_for(part.kernel, all_bits, count).min(bits(nearest));
            self.measure(part, nearest, limit, bits)?;
            if limit >= bits(nearest) {
                return Ok(nearest.lacking() == 0);
            }
            count = count.saturating_mul(16);
        }
    }

    /// For each neighbour, its distance with the probes until it is met; with the bits in which it differs; and with
    /// those as relative bits.
    pub fn observe(&mut self, task: Task, functions: &Functions, query: &[f32], near: &Neighbours) -> Result<Efforts> {
        let postings @ Postings { part, .. } = task.postings;
        let (shape, mut holders, mut bits) = (part.manifest.shape, Vec::new(), Vec::new());
        self.aim(part, functions, query, Route::Buckets);
        functions.hash(part.kernel, shape, near.rows.iter(), &mut Hashed::default(), |hashed| {
            holders
                .extend(hashed.keys.iter().enumerate().map(|(table, &key)| (table, shape.bucket_of(key), bits.len())));
            let mut differing = [0];
            part.kernel.hamming(&self.query.code, &hashed.code, &mut differing);
            bits.push(f32::from(differing[0]));
        });
        holders.sort_unstable();
        let (mut probes, mut unmet) = (vec![f32::MAX; bits.len()], bits.len());
        for ((table, key), count) in self.probes.by_ref().zip(1..=MOST_PROBES) {
            let list = (table, shape.bucket_of(key));
            let held = &holders[holders.partition_point(|holder| (holder.0, holder.1) < list)..];
            for &(_, _, row) in held.iter().take_while(|holder| (holder.0, holder.1) == list) {
                unmet -= usize::from(probes[row] == f32::MAX);
                probes[row] = probes[row].min(count as f32);
            }
            if unmet == 0 {
                break;
            }
        }
        let unit = self.take_all(postings)?;
        let relative = bits.iter().map(|bits| bits / unit).collect();
        let paired = |efforts| near.distances.iter().map(|&distance| distance as f32).zip(efforts).collect();
        Ok([probes, bits, relative].map(paired).into())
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
