//! Under inner product: fitting each bucket's allowance to the query.
//!
//! How far a row's residual carries it past its centroid depends on the query's direction, so an allowance that suits
//! every query is too great for most. The results so far show it. Their **lean** is the mean share of its bucket's width
//! by which each beats its centroid, and the allowance that finds the others is a measured margin above that.

use crate::format::Calibration;
use crate::kinds::shared::effort::Curve;
use crate::kinds::shared::{BucketRows, Plan, Postings};
use crate::scoring::Nearest;
use crate::types::{Position, Result};

/// The results that the margin is measured for. A search for fewer has too few to judge by.
pub const RESULTS: usize = 10;
/// An effort cannot be negative, so this is added to each margin.
const SHIFT: f32 = 2.0;
/// The early results come from the best buckets, and lean too little. So the common allowance holds within these factors.
const FACTORS: [f32; 2] = [0.8, 1.5];

/// By how much of its bucket's `width` a row beats its centroid. Scores are negative dot products.
#[inline]
pub fn lean(row: f32, centroid: f32, width: f32) -> f32 {
    ((centroid - row) / width.max(f32::MIN_POSITIVE)).clamp(-1.0, 1.0)
}

/// For each of the best rows, given its lean and the allowance that finds it: its effort, beside the lean of the others.
pub fn observe(rows: &[(f32, f32)]) -> Vec<(f32, f32)> {
    let sum: f32 = rows.iter().map(|&(lean, _)| lean).sum();
    rows.iter().map(|&(lean, needed)| (0.0, SHIFT + needed - (sum - lean) / (rows.len() - 1) as f32)).collect()
}

#[derive(Clone, Copy)]
pub struct Leaning<'a> {
    rows: &'a BucketRows,
    widths: &'a [f32],
    /// The allowance for any query, as a share of the width.
    common: f32,
    margin: f32,
}

impl<'a> Leaning<'a> {
    /// `None` if it was not measured, or not for such a search.
    pub fn new(
        postings: &'a Postings,
        calibration: &'a Calibration,
        plan: Plan,
        search: &Nearest,
        common: f32,
    ) -> Result<Option<Self>> {
        let hides_few =
            search.mask().is_none_or(|mask| 2 * mask.expected_rows() >= postings.part.manifest.hashed_rows());
        let suits = hides_few && search.k() >= RESULTS && !search.has_ceiling() && common > 0.0;
        let curve = Curve::new(calibration, 1, Plan { worst_rank: RESULTS, ..plan }, 0.4).filter(|_| suits);
        let Some(margin) = curve.map(|curve| curve.at(0.0, 0.0) - SHIFT) else { return Ok(None) };
        Ok(Some(Leaning { rows: postings.bucket_rows()?, widths: &calibration.offsets, common, margin }))
    }

    /// What to add to each centre's score for each unit of its width. `scores` have the common allowance taken off.
    pub fn correction(&self, results: impl Iterator<Item = (f32, Position)>, scores: &[f32]) -> f32 {
        let (mut sum, mut count) = (0.0, 0);
        for (score, position) in results {
            let bucket = self.rows.bucket_of(position) as usize;
            sum += lean(score, scores[bucket] + self.common * self.widths[bucket], self.widths[bucket]);
            count += 1;
        }
        let own = if count < RESULTS { self.common } else { sum / count as f32 + self.margin };
        self.common - own.max(FACTORS[0] * self.common).min(FACTORS[1] * self.common)
    }
}
