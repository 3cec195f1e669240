//! Searching: gather candidates, rank them by their codes, measure the best.

use std::ops::Range;

use super::effort::{Effort, Scale, has_favoured_directions, wider_limit};
use super::functions::{Functions, Hashed};
use super::probes::Probes;
use super::weights::Weights;
use crate::format::{Manifest, Shape, TIERS};
use crate::kernels::Kernel;
use crate::kinds::interface::{Efforts, Neighbours, Task};
use crate::kinds::shared::effort::Curve;
use crate::kinds::shared::{Postings, Table};
use crate::part::Part;
use crate::scoring::{Nearest, Seen, Work};
use crate::types::{Position, Result, Route, grouped};

/// Probes whose cache misses overlap.
const PROBES_AT_ONCE: usize = 32;
const CODES_AT_ONCE: usize = 256;
const BYTES_AHEAD: usize = 8 << 10;
/// Beyond this many probes, a scan of all codes costs less in any index.
const MOST_PROBES: usize = 1 << 13;
/// Each round may probe this many times the buckets of those before.
const GROWTH: usize = 4;
/// The codes that a query's relative bits are counted against.
const NEAREST_CODES: usize = 32;
/// The distance that stands for the results is at least this share of the last one's.
const OF_LAST: f64 = 0.93;

const MOST_WIDENINGS: usize = 4;

/// How much a code may differ from the query's, and its row still be measured.
#[derive(Clone, Copy, Default)]
struct Limits {
    bits: u16,
    weight: u16,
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
    /// The candidates that are within some number of bits; the weight of each; and those of them that are light enough.
    near: Vec<u32>,
    weighed: Vec<u16>,
    light: Vec<u32>,
    weights: Weights,
}

impl Candidates {
    /// Starts again, with no candidates. Buckets can be probed only if that is the route.
    fn aim(&mut self, part: &Part, functions: &Functions, query: &[f32], route: Route) {
        let shape = part.manifest.shape;
        let shape = if route == Route::Buckets { shape } else { Shape { tables: 0, ..shape } };
        functions.hash(part.kernel, shape, std::iter::once(query), &mut self.query, |_| {});
        self.probes.aim(&self.query.keys, |table, steps| functions.steps(shape, &self.query, table, steps));
        self.weights.aim(&self.query.gaps[..shape.code_bits], shape.code_bytes());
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
        let (codes, done) = (postings.codes()?, self.distances.len());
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
            gather(postings, positions, &mut self.codes)?;
            part.kernel.hamming(&self.query.code, &self.codes, out);
        }
        Ok(probed)
    }

    /// Makes every row a candidate.
    fn take_all(&mut self, postings @ Postings { part, .. }: &Postings, work: &mut Work) -> Result<()> {
        const ROWS_AT_ONCE: usize = 8192;
        let (codes, width) = (postings.codes()?, part.manifest.shape.code_bytes());
        self.everything = true;
        (work.route, work.candidates) = (Route::Codes, work.candidates + part.manifest.hashed_rows());
        self.distances.resize(part.manifest.hashed_rows(), 0);
        for (i, out) in self.distances.chunks_mut(ROWS_AT_ONCE).enumerate() {
            let start = i * ROWS_AT_ONCE * width;
            part.kernel.hamming(&self.query.code, &codes.read(start..start + out.len() * width)?, out);
        }
        Ok(())
    }

    #[inline]
    fn position(&self, candidate: usize) -> Position {
        if self.everything { candidate as Position } else { self.met[candidate] }
    }

    /// About the least distance that `count` of the candidates' codes are within, or else `bits`. A sample spares counting them all.
    fn limit_for(&mut self, kernel: Kernel, bits: u16, count: usize) -> u16 {
        let thinning = (self.distances.len() / 4096).clamp(1, count.clamp(1, 16));
        self.sample.clear();
        self.distances.chunks(8 * thinning).for_each(|run| self.sample.extend(&run[..run.len().min(8)]));
        least_where(0..bits, |limit| kernel.count_codes(&self.sample, limit) * thinning >= count)
    }

    /// Chooses the candidates whose codes are within `limit` bits.
    fn select(&mut self, kernel: Kernel, limit: u16) {
        self.near.clear();
        kernel.select_codes(&self.distances, limit, 0, &mut self.near);
    }

    /// The bits that the nearest codes are within, if they are among those chosen.
    fn unit(&mut self) -> Option<f32> {
        self.sample.clear();
        self.sample.extend(self.near.iter().map(|&candidate| self.distances[candidate as usize].max(1)));
        (self.sample.len() >= NEAREST_CODES).then(|| (*self.sample.select_nth_unstable(NEAREST_CODES - 1).1).into())
    }

    /// Measures the chosen candidates, lightest first, for as long as `heaviest` allows.
    fn measure(
        &mut self,
        postings: &Postings,
        nearest: &mut Nearest,
        heaviest: impl Fn(&Nearest) -> u16,
    ) -> Result<()> {
        let (part, mut near) = (&postings.part, std::mem::take(&mut self.near));
        self.seen.reset(part.manifest.hashed_rows());
        near.retain_mut(|candidate| {
            *candidate = self.position(*candidate as usize);
            let is_due = nearest.admits(*candidate) && !self.measured.contains(*candidate);
            is_due && (self.everything || self.seen.insert(*candidate))
        });
        self.weighed.resize(near.len(), 0);
        for (positions, out) in near.chunks(CODES_AT_ONCE).zip(self.weighed.chunks_mut(CODES_AT_ONCE)) {
            gather(postings, positions, &mut self.codes)?;
            self.weights.weigh(part.kernel, &self.query.code, &self.codes, out);
        }
        let (most, light) = (heaviest(nearest).min(self.weighed.iter().copied().max().unwrap_or(0)), &mut self.light);
        light.clear();
        part.kernel.select_codes(&self.weighed, most, 0, light);
        let mut order = grouped(usize::from(most) + 1, light.len(), |at| self.weighed[light[at] as usize].into());
        order.iter_mut().for_each(|at| *at = light[*at as usize]);
        let (position, ahead) = (|at: &u32| near[*at as usize], (BYTES_AHEAD / part.manifest.row_bytes()).clamp(4, 16));
        nearest.lap(|timing| &mut timing.scanning);
        part.request_rows(order.iter().map(position));
        order.iter().take(ahead).for_each(|at| part.prefetch_row(position(at)));
        for (done, at) in order.iter().enumerate() {
            if done % 8 == 0 && self.weighed[*at as usize] > heaviest(nearest) {
                break;
            }
            order.get(done + ahead).into_iter().for_each(|later| part.prefetch_row(position(later)));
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
        self.aim(part, functions, nearest.query(), plan.route);
        let scale = Scale::of(task, &self.query);
        let at =
            |curve: Curve, nearest: &Nearest| curve.at(scale.difficulty(nearest.typical(OF_LAST)), 0.0).min(f32::MAX);
        let bits = |nearest: &Nearest| {
            effort.map_or(all_bits, |effort| (at(effort.bits, nearest).ceil() as u16).min(all_bits))
        };
        let heaviest = |nearest: &Nearest| effort.map_or(u16::MAX, |effort| at(effort.weight, nearest).ceil() as u16);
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
                self.select(part.kernel, limit.min(bits(nearest)));
                self.measure(postings, nearest, heaviest)?;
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
        if plan.route == Route::Codes || nearest.lacking() > 0 || (probed < wanted && !plan.is_forced) {
            self.take_all(postings, &mut nearest.work)?;
        }
        let sparseness = nearest.mask().map_or(1, |mask| manifest.hashed_rows() / mask.expected_rows().max(1));
        let mut count = (6 * nearest.k() + 128).saturating_mul(sparseness);
        let (mut unit, mut least, mut widenings) = (None, Limits::default(), 0);
        loop {
            // Relative bits grow with the rank, so they say nothing of ranks beyond those measured.
            let relative = effort.filter(|_| self.everything && plan.worst_rank <= TIERS[TIERS.len() - 1]);
            let heaviest = move |nearest: &Nearest| heaviest(nearest).max(least.weight);
            let bits = move |nearest: &Nearest, unit: Option<f32>| {
                let relative =
                    relative.zip(unit).map(|(effort, unit)| (unit * at(effort.relative_bits, nearest)).ceil());
                relative.map_or(all_bits, |bits| bits as u16).min(bits(nearest)).max(least.bits)
            };
            // In a few steps, since the bound that the nearest codes give spares ranking most of the others.
            let limit = self.limit_for(part.kernel, bits(nearest, unit), count);
            self.select(part.kernel, limit);
            unit = unit.or_else(|| relative.and_then(|_| self.unit()));
            self.measure(postings, nearest, heaviest)?;
            count = count.saturating_mul(32);
            if limit < bits(nearest, unit) {
                continue;
            }
            let used = Limits { bits: limit, weight: heaviest(nearest) };
            let is_judged = widenings < MOST_WIDENINGS && has_favoured_directions(&manifest.recipe);
            let wider = if is_judged { self.wider_limits(task, nearest, used)? } else { None };
            let Some(wider) = wider else { return Ok(nearest.lacking() == 0) };
            (least, widenings) = (wider, widenings + 1);
            if !self.everything && !plan.is_forced {
                self.take_all(postings, &mut nearest.work)?;
            }
        }
    }

    /// Wider limits than those `used`, if the results' codes come so near to them that too many more must lie past them.
    fn wider_limits(&mut self, task: Task, nearest: &mut Nearest, used: Limits) -> Result<Option<Limits>> {
        let Part { kernel, manifest, .. } = &*task.postings.part;
        self.near.clear();
        self.near.extend(nearest.ranked()?.iter().map(|&(_, position)| position));
        gather(task.postings, &self.near, &mut self.codes)?;
        self.sample.resize(self.near.len(), 0);
        self.weighed.resize(self.near.len(), 0);
        kernel.hamming(&self.query.code, &self.codes, &mut self.sample);
        self.weights.weigh(*kernel, &self.query.code, &self.codes, &mut self.weighed);
        let bits = wider_limit(&mut self.sample, used.bits, task.plan.missed).min(manifest.shape.code_bits as u16);
        let weight = wider_limit(&mut self.weighed, used.weight, task.plan.missed);
        Ok((bits > used.bits || weight > used.weight).then_some(Limits { bits, weight }))
    }

    /// For each neighbour, its difficulty with the probes until it is met; with the bits in which it differs; with those as
    /// relative bits; and with their weight.
    pub fn observe(&mut self, task: Task, functions: &Functions, query: &[f32], near: &Neighbours) -> Result<Efforts> {
        let postings @ Postings { part, .. } = task.postings;
        let (shape, mut holders, mut bits) = (part.manifest.shape, Vec::new(), Vec::new());
        let mut weights = Vec::new();
        self.aim(part, functions, query, Route::Buckets);
        functions.hash(part.kernel, shape, near.rows.iter(), &mut Hashed::default(), |hashed| {
            holders
                .extend(hashed.keys.iter().enumerate().map(|(table, &key)| (table, shape.bucket_of(key), bits.len())));
            let mut differing = [0];
            part.kernel.hamming(&self.query.code, &hashed.code, &mut differing);
            bits.push(f32::from(differing[0]));
            self.weights.weigh(part.kernel, &self.query.code, &hashed.code, &mut differing);
            weights.push(f32::from(differing[0]));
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
        self.take_all(postings, &mut { Work::NONE })?;
        let is_enough = |limit| part.kernel.count_codes(&self.distances, limit) >= NEAREST_CODES;
        let unit = f32::from(least_where(1..shape.code_bits as u16, is_enough));
        let (relative, scale) = (bits.iter().map(|bits| bits / unit).collect(), Scale::of(task, &self.query));
        let paired = |efforts| near.distances.iter().map(|&distance| scale.difficulty(distance)).zip(efforts).collect();
        Ok([probes, bits, relative, weights].map(paired).into())
    }
}

/// Replaces `out` with the codes at some positions.
fn gather(postings: &Postings, positions: &[Position], out: &mut Vec<u8>) -> Result<()> {
    let (codes, width) = (postings.codes()?, postings.part.manifest.shape.code_bytes());
    positions.iter().for_each(|&position| codes.prefetch(position as usize * width..position as usize * width + 1));
    out.clear();
    for &position in positions {
        let code = codes.read(position as usize * width..(position as usize + 1) * width)?;
        // A copy of a known length needs no call.
        match code.first_chunk::<32>().filter(|_| width == 32) {
            Some(usual) => out.extend_from_slice(usual),
            None => out.extend_from_slice(&code),
        }
    }
    Ok(())
}

/// The least of `range` that passes a test which all greater ones pass too, or else its end.
fn least_where(mut range: Range<u16>, passes: impl Fn(u16) -> bool) -> u16 {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if passes(middle) { range.start..middle } else { middle + 1..range.end };
    }
    range.start
}
