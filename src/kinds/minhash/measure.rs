//! The distance between two sets, in terms of the items that only one of them has.

use crate::kernels::distance_by_counts;
use crate::scoring::Allowance;

/// `both` is their sizes together.
pub fn distance(differences: usize, both: usize) -> f32 {
    distance_by_counts((both - differences) / 2, both)
}

pub fn allowance(radius: f64) -> Allowance {
    // A distance is rounded to float32 before it is held to the radius.
    let radius = radius.min(1.0) * (1.0 + 1e-6);
    Allowance { fixed: 0.0, per_item: radius / (2.0 - radius) }
}
