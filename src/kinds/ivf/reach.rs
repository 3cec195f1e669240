//! How far beyond its nearest centroid a search probes.
//!
//! Under l2 and cosine, lengths are squared and counted in the squared distance to the nearest centroid. A row's
//! difficulty is its distance, and its effort how much further than that centroid its own lies. Under inner product,
//! the effort is the share of its bucket's width by which its centroid misses the bound, which falls as `k` grows.

use super::plan::normal_quantile;
use crate::format::{Calibration, Manifest};
use crate::kinds::shared::Plan;
use crate::kinds::shared::effort::Curve;

/// Of the misses that a recall allows, the share that is granted to the buckets. The codes have a share of their own.
const BUCKETS_SHARE: f32 = 0.8;
/// The deviation of the gap to a row whose residual points at random, over its distance, times the root of the dimension.
const CHANCE_DEVIATION: f32 = 1.4;

#[derive(Clone, Copy)]
pub struct Reach<'a> {
    /// `None` if it was not measured. Then every bucket is probed.
    curve: Option<Curve<'a>>,
    /// What a row needs even if its residual points nowhere in particular, for each unit of its distance. No
    /// measurement can lower it, so it holds for queries that are like none of the stand-ins.
    least: f32,
}

impl<'a> Reach<'a> {
    pub fn new(manifest: &Manifest, calibration: &'a Calibration, plan: Plan) -> Self {
        let least = CHANCE_DEVIATION * normal_quantile(plan.missed) / (manifest.dim as f32).sqrt();
        Reach { curve: Curve::new(calibration, 0, plan, BUCKETS_SHARE), least }
    }

    /// By how much a centroid's squared distance may exceed `nearest`, for results at the squared `distance`.
    #[inline]
    pub fn gap(&self, distance: f32, nearest: f32) -> f32 {
        let measured = self.curve.map_or(f32::INFINITY, |curve| nearest * curve.at(distance / nearest, 1.0));
        // NaN comes of infinite distances.
        if measured >= 0.0 { measured.max(self.least * distance) } else { f32::INFINITY }
    }

    /// The same, for results that may be nearer than was guessed. Those can need a wider gap.
    pub fn rising(self) -> Self {
        Reach { curve: self.curve.map(Curve::rising), ..self }
    }

    /// The gap for results that are more difficult than a `share` of those measured. It is known before any row is.
    pub fn gap_for_most(&self, share: f32, nearest: f32) -> f32 {
        self.curve.map_or(f32::INFINITY, |curve| self.gap(curve.difficulty_above(share) * nearest, nearest))
    }

    /// Under inner product: the share of its width to allow each bucket, in a search for `k` rows.
    pub fn allowance(&self, k: usize) -> f32 {
        self.curve.map_or(1.0, |curve| curve.at(difficulty_of_rank(k), 0.0).max(self.least / 2.0).min(1.0))
    }
}

pub fn difficulty_of_rank(rank: usize) -> f32 {
    1.0 / rank.max(1) as f32
}
