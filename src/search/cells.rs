//! Searching `voronoi` buckets: nearest centre first, until the next is too far beyond the k-th result.

use super::repacked::Repacked;
use super::seen::Seen;
use super::{Nearest, Part, Plan};
use crate::format::Effort;
use crate::hash::Voronoi;
use crate::kernels::{BLOCK_ROWS, Hit, Points, SignTable, block_bytes};
use crate::types::{Metric, Position, Result, Route};

/// The variance of `signs · v` about its scaled true value, for each unit of `|v|²`: 1 − 2/π.
const SIGN_VARIANCE: f32 = 0.363;
/// Centres put in order before anything is known of the k-th distance.
const FIRST_CENTRES: usize = 8;
/// The start of the next bucket is fetched during a scan. The hardware follows the rest.
const PREFETCH_BYTES: usize = 1024;
const ROWS_AHEAD: usize = 3;

/// A row that its code could not rule out. Distances are in the units of [`Scale`].
#[derive(Clone, Copy)]
struct Candidate {
    least: f32,
    likely: f32,
    position: Position,
}

#[derive(Default)]
pub struct Scratch {
    vector: Vec<f32>,
    point: Points,
    allowances: Vec<f32>,
    buffers: (Vec<i32>, Vec<f32>),
    table: SignTable,
    selected: Vec<u32>,
    /// Centres still to visit, the next one last.
    queue: Vec<(f32, u32)>,
    hits: Vec<Hit>,
    fresh: Vec<Candidate>,
    /// Likely to be among the results. Their rows are on their way from memory.
    due: Vec<Candidate>,
    /// Possible but unlikely. By the end, the bound will have ruled out most of them unread.
    deferred: Vec<Candidate>,
    /// The likely distances of rows that the mask hides.
    hidden: Vec<f32>,
}

/// Turns a distance into the units of the estimates: a squared distance in the hashing space, or for inner product
/// the negative dot product with the unit query.
#[derive(Clone, Copy)]
enum Scale<'a> {
    Squared(&'a Voronoi),
    Linear(f64, f64),
}

impl Scale<'_> {
    #[inline]
    fn bound(self, nearest: &Nearest) -> f32 {
        match self {
            Scale::Squared(voronoi) => voronoi.space.squared(nearest.bound()) as f32,
            Scale::Linear(slope, intercept) => (slope * nearest.bound() + intercept) as f32,
        }
    }
}

/// Returns false if the query could not be served this way.
pub fn search(
    part: &Part,
    voronoi: &Voronoi,
    plan: Plan,
    nearest: &mut Nearest,
    seen: &mut Seen,
    scratch: &mut Scratch,
) -> Result<bool> {
    let Some(scale) = route(part, voronoi, plan.effort, nearest.query(), scratch)? else { return Ok(false) };
    seen.reset(part.manifest.hashed_rows());
    scratch.due.clear();
    scratch.deferred.clear();
    scratch.hidden.clear();
    let repacked =
        nearest.mask().filter(|_| plan.route == Route::Codes).map(|mask| mask.repacked(part)).transpose()?.flatten();
    if let Some(repacked) = repacked {
        let scores = scratch.buffers.1.iter_mut().zip(0..);
        scores.for_each(|(score, bucket)| {
            *score = if repacked.bucket(bucket).is_empty() { f32::INFINITY } else { *score }
        });
    }
    Walk { part, voronoi, plan, scale, repacked, nearest, seen, scratch }.run()?;
    Ok(nearest.lacking() == 0 || nearest.is_crowded())
}

/// Scores every centre. A score is the squared distance less the query's own square; for inner product it is the
/// negative dot product, less an allowance for the bucket's spread.
fn route<'a>(
    part: &Part,
    voronoi: &'a Voronoi,
    effort: Effort,
    query: &[f32],
    scratch: &mut Scratch,
) -> Result<Option<Scale<'a>>> {
    let (kernel, Scratch { vector, point, allowances, buffers, .. }) = (part.kernel, scratch);
    let (scale, terms) = if let Some(spreads) = part.spreads()? {
        let (slope, intercept) = voronoi.space.direction(kernel, query, vector);
        allowances.clear();
        allowances
            .extend(spreads.as_chunks().0.iter().map(|&spread| -effort.reach.min(1.0) * f32::from_le_bytes(spread)));
        (Scale::Linear(slope, intercept), (&allowances[..], -1.0))
    } else if voronoi.space.place(kernel, query, vector) {
        (Scale::Squared(voronoi), (&voronoi.squares[..], -2.0))
    } else {
        return Ok(None);
    };
    // A zero query has no direction: under inner product every row ties.
    if matches!(scale, Scale::Linear(slope, _) if slope.is_infinite()) {
        return Ok(None);
    }
    voronoi.rotate(kernel, vector);
    point.reset(vector.len());
    point.push(kernel, vector);
    voronoi.centres.score(kernel, point, terms, buffers, |_, _| {});
    Ok(Some(scale))
}

struct Walk<'a, 'q> {
    part: &'a Part,
    voronoi: &'a Voronoi,
    plan: Plan,
    scale: Scale<'a>,
    repacked: Option<&'a Repacked>,
    nearest: &'a mut Nearest<'q>,
    seen: &'a mut Seen,
    scratch: &'a mut Scratch,
}

impl Walk<'_, '_> {
    fn run(&mut self) -> Result<()> {
        let kernel = self.part.kernel;
        let mut minima = kernel.lane_minima(&self.scratch.buffers.1);
        let (mut horizon, first) = (
            *minima.select_nth_unstable_by(FIRST_CENTRES, f32::total_cmp).1,
            minima.into_iter().fold(f32::INFINITY, f32::min),
        );
        self.enqueue(None, horizon);
        self.prefetch_next()?;
        self.scratch.table.fill(kernel, &self.scratch.vector);
        self.nearest.lap(|timing| &mut timing.hashing);
        let point = &self.scratch.point;
        let query_square = point.square(kernel, 0) - point.rounding_variance(0) * self.scratch.vector.len() as f32;

        loop {
            let furthest = match (self.plan.route, self.scale) {
                (Route::Buckets, Scale::Squared(_)) => first + self.plan.effort.reach * self.bound(),
                (Route::Buckets, Scale::Linear(..)) => self.bound().max(first),
                _ => f32::INFINITY,
            };
            if self.scratch.queue.is_empty() && furthest > horizon {
                self.enqueue(Some(horizon), furthest);
                horizon = furthest;
            }
            match self.scratch.queue.pop() {
                Some((score, bucket)) if score <= furthest || furthest.is_nan() => {
                    self.prefetch_next()?;
                    self.scan(bucket, score, query_square)?;
                    self.nearest.lap(|timing| &mut timing.scanning);
                    self.absorb()?;
                    self.nearest.lap(|timing| &mut timing.measuring);
                    if self.is_crowded_out() {
                        return Ok(());
                    }
                }
                _ => return self.finish(),
            }
        }
    }

    #[inline]
    fn bound(&self) -> f32 {
        self.scale.bound(self.nearest)
    }

    /// Whether the mask hides so many rows here that the plan cannot hold, and the search must start again.
    #[inline]
    fn is_crowded_out(&mut self) -> bool {
        if self.scratch.hidden.len() <= self.nearest.most_hidden {
            return false;
        }
        let bound = self.bound();
        self.scratch.hidden.retain(|&likely| likely < bound);
        // The nearest buckets have yet to tighten the bound, but that spares hidden and admitted rows alike.
        self.nearest.hidden = self.scratch.hidden.len() * (1 + self.nearest.lacking());
        self.nearest.is_crowded()
    }

    /// The tables to scan. The first holds every row, which is enough when no bucket is left out.
    fn tables(&self) -> usize {
        if self.plan.route == Route::Buckets { self.part.tables.len() } else { 1 }
    }

    /// Queues the centres whose score is above `after` and up to `until`.
    fn enqueue(&mut self, after: Option<f32>, until: f32) {
        let Scratch { buffers: (_, scores), selected, queue, .. } = &mut *self.scratch;
        self.part.kernel.select(scores, until, selected);
        queue.clear();
        queue.extend(
            selected
                .iter()
                .map(|&j| (scores[j as usize], j))
                .filter(|&(score, _)| after.is_none_or(|after| score > after) && score < f32::INFINITY),
        );
        if self.plan.route == Route::Codes && after.is_some() {
            // All will be visited, and memory is quickest in its own order.
            return queue.reverse();
        }
        queue.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
        for &(_, bucket) in queue.iter().rev().take(32) {
            self.part.tables.iter().for_each(|table| table.prefetch_start(bucket));
        }
    }

    fn prefetch_next(&self) -> Result<()> {
        let Some(&(_, bucket)) = self.scratch.queue.last().filter(|_| self.repacked.is_none()) else { return Ok(()) };
        for table in &self.part.tables[..self.tables()] {
            let entries = table.bucket(bucket)?;
            table.segment.prefetch(entries.start..entries.end.min(entries.start + PREFETCH_BYTES));
        }
        Ok(())
    }

    /// Replaces `fresh` with the rows of a bucket that could be within the bound.
    fn scan(&mut self, bucket: u32, score: f32, query_square: f32) -> Result<()> {
        let (bound, tables, depth) = (self.bound(), self.tables(), self.plan.effort.depth);
        let Scratch { table: signs, hits, fresh, point, allowances, hidden, .. } = &mut *self.scratch;
        // The centre's term; the squared lengths that the errors of the codes and of routing scale with; and the
        // weight of the residual's dot product.
        let (base, code_square, routing_square, weight) = if self.part.manifest.metric() == Metric::Ip {
            (score - allowances[bucket as usize], 1.0, self.voronoi.squares[bucket as usize], 1.0)
        } else {
            let square = (query_square + score).max(0.0);
            (square, square, square, 2.0)
        };
        let margin = weight * depth * (SIGN_VARIANCE * code_square + signs.rounding_variance()).sqrt();
        let slack = weight * depth * (routing_square * point.rounding_variance(0)).sqrt();

        fresh.clear();
        self.nearest.work.buckets += 1;
        for (number, table) in self.part.tables[..tables].iter().enumerate() {
            let stored;
            let blocks = match self.repacked {
                Some(repacked) => repacked.bucket(bucket),
                None => {
                    stored = table.segment.read(table.bucket(bucket)?)?;
                    &stored
                }
            };
            self.nearest.work.candidates += blocks.len() / block_bytes(self.part.manifest.shape.code_bits) * BLOCK_ROWS;
            hits.clear();
            signs.scan(self.part.kernel, blocks, (-weight, -margin), bound - (base - slack), hits);
            if hits.iter().any(|hit| hit.position as usize >= self.part.manifest.hashed_rows()) {
                return Err(table.segment.invalid(table.bucket(bucket)?.start, "a position is out of range"));
            }
            let likely = |hit: &Hit| base + hit.estimate + hit.factor * margin;
            if let Some(mask) = self.nearest.mask() {
                let masked = hits.extract_if(.., |hit| !mask.admits(hit.position));
                // A scan of all codes misses no bucket, however far its results are.
                hidden.extend(
                    masked.filter(|_| number == 0 && self.plan.route == Route::Buckets).map(|hit| likely(&hit)),
                );
            }
            fresh.extend(hits.iter().map(|hit| Candidate {
                least: base - slack + hit.estimate,
                likely: likely(hit),
                position: hit.position,
            }));
        }
        Ok(())
    }

    #[inline]
    fn measure(&mut self, candidate: Candidate) -> Result<()> {
        if self.seen.insert(candidate.position) { self.nearest.visit(candidate.position) } else { Ok(()) }
    }

    /// Measures the rows that were fetched during the last scan, and sorts that scan's into due and deferred.
    fn absorb(&mut self) -> Result<()> {
        while let Some(candidate) = self.scratch.due.pop() {
            if candidate.likely > self.bound() {
                self.scratch.deferred.push(candidate);
            } else {
                self.measure(candidate)?;
            }
        }
        // It would take a place in the first round below, and so earn a second round that no real query gets.
        if let Some(own) = self.nearest.own {
            self.scratch.fresh.retain(|candidate| candidate.position != own);
        }
        // Without a bound every row passes, so the likeliest are measured at once to get one.
        while self.nearest.lacking() > 0 && !self.scratch.fresh.is_empty() {
            let fresh = &mut self.scratch.fresh;
            let others = fresh.len().saturating_sub(self.nearest.lacking().max(self.seen.positions().len()));
            fresh.select_nth_unstable_by(others, likeliest_last);
            fresh[others..].sort_unstable_by(likeliest_last);
            fresh[others..].iter().rev().take(16).for_each(|candidate| self.part.prefetch_row(candidate.position));
            for at in (others..fresh.len()).rev() {
                self.measure(self.scratch.fresh[at])?;
            }
            self.scratch.fresh.truncate(others);
        }
        let bound = self.bound();
        let Scratch { fresh, due, deferred, .. } = &mut *self.scratch;
        for &candidate in fresh.iter() {
            if candidate.likely <= bound {
                due.push(candidate);
            } else if candidate.least <= bound || candidate.least.is_nan() {
                deferred.push(candidate);
            }
        }
        due.sort_unstable_by(likeliest_last);
        due.iter().rev().take(8).for_each(|candidate| self.part.prefetch_row(candidate.position));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.scratch.fresh.clear();
        self.absorb()?;
        let bound = self.bound();
        let deferred = &mut self.scratch.deferred;
        deferred.retain(|candidate| candidate.least <= bound || candidate.least.is_nan());
        deferred.sort_unstable_by(likeliest_last);
        deferred.iter().rev().take(ROWS_AHEAD).for_each(|candidate| self.part.prefetch_row(candidate.position));
        while let Some(candidate) = self.scratch.deferred.pop() {
            if let Some(ahead) = self.scratch.deferred.iter().nth_back(ROWS_AHEAD - 1) {
                self.part.prefetch_row(ahead.position);
            }
            if candidate.least <= self.bound() || candidate.least.is_nan() {
                self.measure(candidate)?;
            }
        }
        let bound = self.bound();
        self.nearest.hidden = self.scratch.hidden.iter().filter(|&&likely| likely < bound).count();
        Ok(())
    }
}

/// A total order, so that no result depends on how a sort treats equal keys.
fn likeliest_last(a: &Candidate, b: &Candidate) -> std::cmp::Ordering {
    b.likely.total_cmp(&a.likely).then(b.position.cmp(&a.position))
}
