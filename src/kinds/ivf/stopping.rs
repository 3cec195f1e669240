//! When a search among the admitted rows has compared enough of them.
//!
//! What was measured of the index cannot say, since a filter may choose rows by where they lie. So the search judges by
//! the rows that it has met, which come in the order of their buckets' scores.
//!
//! A row's **excess** is its estimated distance less that score. Rows were not chosen by it, so those met show how
//! it falls for those to come. Its lower tail is taken as exponential, which gives the chance that a row in a bucket
//! of any score is a result, and so the number of results still to be found.

use super::plan::normal_quantile;
use super::walk::{Buffers, Edge, nth_least, several_times_least};
use crate::kernels::Kernel;

/// A search is judged by at least this many of its best rows, as fewer would say too little.
const FEWEST_JUDGES: usize = 10;
/// At a recall of 0.95, a search also compares this many times the rows that came before a good row on average. That
/// holds it where the tail happens to look thin.
const PATIENCE: f32 = 2.5;
/// Real tails are thinner than exponential. On real sets it expects at least this many times the results that are left.
const OVERSTATED: f32 = 1.6;
/// By how much a round may multiply the rows compared.
const GROWTH: std::ops::Range<f32> = 1.3..2.0;

/// The chance that a row is a result, by the score of its bucket: `share · exp(rate · (reach − score))`.
#[derive(Clone, Copy)]
pub struct Tail {
    share: f32,
    reach: f32,
    rate: f32,
}

impl Tail {
    /// From the least of some excesses, for results that are no further than `last`.
    fn of(kernel: Kernel, excesses: &[f32], last: f32, least: &mut Vec<u32>) -> Self {
        // This takes in ten to forty of them.
        let start = kernel.nth_lane_minimum(excesses, (excesses.len() / 12).clamp(8, 15));
        kernel.select(excesses, start, least);
        let depth: f32 = least.iter().map(|&row| start - excesses[row as usize]).sum();
        let rate = ((least.len().max(2) - 1) as f32 / depth).min(1e18);
        Tail { share: least.len() as f32 / excesses.len() as f32, reach: last - start, rate }
    }

    /// The geometric mean of two.
    fn blended(self, other: Tail) -> Self {
        let weight = other.rate / (self.rate + other.rate);
        Tail {
            share: (self.share * other.share).sqrt(),
            reach: self.reach + weight * (other.reach - self.reach),
            rate: (self.rate + other.rate) / 2.0,
        }
    }

    /// The results to expect of one row at each of these scores.
    pub fn results(self, kernel: Kernel, scores: &[f32]) -> f32 {
        if (self.reach + self.rate).is_nan() {
            return f32::INFINITY;
        }
        self.share * kernel.sum_of_decays(scores, self.reach, std::f32::consts::LOG2_E * self.rate)
    }
}

#[derive(Clone, Copy)]
pub struct Rule {
    pub kernel: Kernel,
    /// The share of the results that may be missed.
    pub missed: f32,
    pub k: usize,
    pub dim: usize,
    /// No row further than this is wanted.
    pub bound: f32,
}

/// The rows that a search has compared, in the order of its rounds.
pub struct Met<'a> {
    pub estimates: &'a [f32],
    pub scores: &'a [f32],
    /// Unless the metric is inner product, whose scores allow for the buckets' widths already.
    pub edge: Option<Edge>,
}

impl Rule {
    /// The rows to compare before the first judgement. Few searches need less.
    pub fn first_round(self, admitted: usize) -> usize {
        let judges = if self.bound.is_finite() { FEWEST_JUDGES } else { self.k.max(FEWEST_JUDGES) };
        judges.saturating_mul(12).max(5 * admitted.isqrt())
    }

    /// How many more rows to compare before the next judgement, or 0 if it has done. `to_come` gives the results to
    /// expect of all the rest.
    pub fn next_round(
        self,
        met: Met,
        excesses: &mut Vec<f32>,
        buffers: &mut Buffers,
        to_come: impl Fn(Tail) -> f32,
    ) -> usize {
        let (Rule { kernel, missed, .. }, Buffers { selected, ranks, .. }) = (self, buffers);
        if met.scores.len() < 4 * FEWEST_JUDGES {
            return 4 * FEWEST_JUDGES;
        }
        let within = if self.bound.is_finite() { kernel.count_within(met.estimates, self.bound) } else { usize::MAX };
        let judges = within.min(self.k).max(FEWEST_JUDGES);
        let good = several_times_least(kernel, met.estimates, judges, ranks);
        kernel.select(met.estimates, good, selected);
        let last = nth_least(selected.iter().map(|&row| met.estimates[row as usize]), judges, ranks).min(good);
        let (last, results) = if last < self.bound { (last, judges) } else { (self.bound, within.clamp(1, judges)) };
        excesses.clear();
        excesses.extend(met.estimates.iter().zip(met.scores).map(|(row, bucket)| row - bucket));
        // All the rows say more of the far tail, and the later ones more of how it changes.
        let [all, later] = [0, excesses.len() / 2].map(|start| Tail::of(kernel, &excesses[start..], last, selected));
        let tail = all.blended(later);
        let by_tail = to_come(tail) / (missed * results as f32 * OVERSTATED);

        let mut by_rank = 0.0;
        if by_tail <= 1.0 && results > 1 {
            kernel.select(met.estimates, good, selected);
            let patience = PATIENCE * (0.05 / missed).sqrt().sqrt();
            by_rank = patience * mean_rank(kernel, met.scores, selected) / met.scores.len() as f32;
        }
        if by_tail <= 1.0 && by_rank <= 1.0 && met.edge.is_none_or(|edge| self.is_beyond_chance(edge, last)) {
            return 0;
        }
        let growth = f32::max(by_rank, by_tail.sqrt()).clamp(GROWTH.start, GROWTH.end);
        (met.scores.len() as f32 * (growth - 1.0)) as usize
    }

    /// Whether a row beyond the edge is unlikely to be within `last` if its residual points nowhere in particular. Nothing
    /// that a search has met can lower this: where a filter cuts through the nearest buckets, it leaves their far sides.
    fn is_beyond_chance(self, Edge { to_centroid, residual }: Edge, last: f32) -> bool {
        let deviation = 2.0 * (to_centroid * residual / self.dim as f32).sqrt();
        to_centroid + residual - normal_quantile(self.missed) * deviation >= last
    }
}

/// The rows whose scores are no greater than that of one of `some`, on average.
fn mean_rank(kernel: Kernel, scores: &[f32], some: &[u32]) -> f32 {
    const MOST_ASKED: usize = 48;
    let asked = some.iter().step_by(some.len().div_ceil(MOST_ASKED).max(1));
    let before: usize = asked.clone().map(|&row| kernel.count_within(scores, scores[row as usize])).sum();
    before as f32 / asked.len().max(1) as f32
}
