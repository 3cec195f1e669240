//! What a search costs, and the effort that a recall takes.
//!
//! An effort's `probe` is the reach of the rule that stops a search, and its `rerank` the standard errors that each
//! estimate is granted.

use super::repacked::Repacked;
use crate::format::{Calibration, Effort, Manifest, Point};
use crate::kinds::shared::{self, Demand, Plan, between, on_curve};
use crate::scoring::Work;
use crate::types::Route;

/// The standard errors to grant each estimate, by the recall that they are enough for when no bucket is left out. An
/// estimate's error is normal with a known variance whatever the data, so these follow from the normal tail, with some
/// to spare.
const STANDARD_ERRORS: [(f32, f32); 5] = [(0.5, 0.6), (0.9, 1.4), (0.99, 2.4), (0.999, 3.2), (0.9999, 4.0)];

/// The curve of a scan of all codes, without its costs.
pub fn codes_curve() -> [Point; 5] {
    STANDARD_ERRORS.map(|(recall, rerank)| Point { recall, effort: Effort { probe: 0.0, rerank }, cost: 0.0 })
}

pub fn cost(manifest: &Manifest, work: Work) -> f64 {
    shared::cost(manifest, work, 3.0, manifest.shape.code_bits as f64 / 8.0 + 8.0)
}

pub fn choose(manifest: &Manifest, calibration: &Calibration, demand: Demand) -> Plan {
    Plan::cheapest(manifest, demand, |route, rank| {
        let mut point = match manifest.is_flat {
            true => on_curve(&codes_curve(), demand.recall as f32)?,
            false => point_for(calibration, route, rank, demand.recall)?,
        };
        // Such a scan is of the admitted rows alone.
        if route == Route::Codes && Repacked::suits(manifest, demand.admitted) {
            let padding = 32 * manifest.shape.buckets.min(demand.admitted);
            point.cost = cost(manifest, Work::new(route, 0, demand.admitted + padding)) as f32;
        }
        Some(point)
    })
}

/// No effort is interpolated between two values of `k`, or trusted beyond the last: in clustered data, the effort
/// jumps where `k` outgrows a cluster.
fn point_for(calibration: &Calibration, route: Route, k: usize, recall: f64) -> Option<Point> {
    match calibration.around(route, k, recall) {
        // The estimates miss at the same rate for any `k`.
        [below, above] if route == Route::Codes => above.or(below).map(|(_, point)| point),
        // This effort is relative to the k-th distance, so a smaller `k` may need more of it, and costs less.
        [Some((low_k, low)), Some((high_k, high))] => {
            let (probe, rerank) = (low.effort.probe.max(high.effort.probe), low.effort.rerank.max(high.effort.rerank));
            Some(Point {
                effort: Effort { probe, rerank },
                ..between(low, high, (k as f32 - low_k) / (high_k - low_k).max(1.0))
            })
        }
        [_, Some((_, point))] => Some(point),
        // It promises nothing, and serves only when its route is forced.
        [below, None] => Some(Point { recall: 0.0, ..below?.1 }),
    }
}
