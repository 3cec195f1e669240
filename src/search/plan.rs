//! From the recall asked for to a route and an effort. Pure policy, on the stored calibration.

use super::Work;
use super::repacked::Repacked;
use crate::format::{Calibration, Curve, Effort, Manifest, Point};
use crate::types::{Family, Route};

/// Up to this many rows, every search is exact: it is quick, and too few rows can be held out to measure recall well.
const ALWAYS_EXACT_ROWS: usize = 5000;

/// For `voronoi`, the standard errors to grant each estimate, by the recall that they are enough for when no bucket is
/// left out. An estimate's error is normal with a known variance whatever the data, so these follow from the normal
/// tail, with some to spare.
pub const DEPTHS: [(f32, f32); 5] = [(0.5, 0.6), (0.9, 1.4), (0.99, 2.4), (0.999, 3.2), (0.9999, 4.0)];

/// To find this share of a part's nearest `rank` rows, whether its mask admits them or not.
#[derive(Debug, Clone, Copy)]
pub struct Demand {
    pub rank: usize,
    pub recall: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Plan {
    pub route: Route,
    pub effort: Effort,
}

/// What measuring one row costs, in units of one byte scanned.
fn row_cost(manifest: &Manifest) -> f64 {
    manifest.row_bytes().max(2 * manifest.dim) as f64 + 128.0
}

pub fn exact_cost(manifest: &Manifest) -> f64 {
    manifest.hashed_rows() as f64 * row_cost(manifest)
}

/// A model of a search's time, in units of one byte scanned. Counts stand in for a clock, so that the same input
/// gives the same file on any machine.
pub fn cost(manifest: &Manifest, work: Work) -> f64 {
    const CACHE_MISS: f64 = 512.0;
    let code_bytes = manifest.shape.code_bytes() as f64;
    let (per_bucket, per_candidate) = match (manifest.family(), work.route) {
        (_, Route::Exact) => return exact_cost(manifest),
        (Family::Voronoi, _) => (3.0, manifest.shape.code_bits as f64 / 8.0 + 8.0),
        (_, Route::Codes) => (0.0, 0.6 * code_bytes),
        (_, Route::Buckets) => (8.0, code_bytes + 96.0),
    };
    work.buckets as f64 * per_bucket * CACHE_MISS
        + work.candidates as f64 * per_candidate
        + work.rows_read as f64 * (1.5 * row_cost(manifest) + CACHE_MISS)
}

impl Plan {
    /// Leaves nothing out.
    pub const EXACT: Plan = Plan { route: Route::Exact, effort: Effort { reach: f32::MAX, depth: f32::MAX } };

    /// For `minhash`, whose effort is the recall itself. `bytes` is the size of the documents that may be returned.
    pub fn for_sets(forced: Option<Route>, demand: Demand, bytes: usize) -> Plan {
        const ALWAYS_EXACT_BYTES: usize = 64 << 10;
        let route = if demand.recall >= 1.0 || bytes <= ALWAYS_EXACT_BYTES { Route::Exact } else { Route::Buckets };
        Plan { route: forced.unwrap_or(route), effort: Effort { reach: 0.0, depth: demand.recall as f32 } }
    }

    /// The cheapest route that was measured to meet the demand, unless one is forced. Of the rows that the search may
    /// return, `admitted` are in this part, and `in_all` in the whole index.
    pub fn choose(
        manifest: &Manifest,
        calibration: &Calibration,
        forced: Option<Route>,
        demand: Demand,
        (admitted, in_all): (usize, usize),
    ) -> Plan {
        let (rank, recall) = (demand.rank.min(manifest.hashed_rows()).max(1), demand.recall as f32);
        let at = |route| {
            let point = match manifest.is_flat {
                true => on_curve(
                    &DEPTHS.map(|(recall, depth)| Point { recall, effort: Effort { reach: 0.0, depth }, cost: 0.0 }),
                    recall,
                )?,
                false => point_for(manifest.family(), calibration, route, rank, recall)?,
            };
            // Such a scan is of the admitted rows alone.
            let is_repacked =
                (manifest.family(), route) == (Family::Voronoi, Route::Codes) && Repacked::suits(manifest, admitted);
            let cost = if is_repacked {
                cost(manifest, Work::new(route, 0, admitted + 32 * manifest.shape.buckets.min(admitted))) as f32
            } else {
                point.cost
            };
            Some((Plan { route, effort: point.effort }, Point { cost, ..point }))
        };
        match forced {
            Some(Route::Exact) => Plan::EXACT,
            Some(route) => {
                at(route).map_or(Plan { route, effort: Effort { reach: 4096.0, depth: 4096.0 } }, |(plan, _)| plan)
            }
            None if in_all <= ALWAYS_EXACT_ROWS || demand.recall >= 1.0 => Plan::EXACT,
            None => [Route::Codes, Route::Buckets]
                .into_iter()
                .filter_map(at)
                .filter(|(_, point)| {
                    point.recall >= recall && f64::from(point.cost) < admitted as f64 * row_cost(manifest)
                })
                .min_by(|a, b| a.1.cost.total_cmp(&b.1.cost))
                .map_or(Plan::EXACT, |(plan, _)| plan),
        }
    }
}

/// Effort is convex in recall, so a straight line between two points errs on the safe side.
fn between(low: Point, high: Point, share: f32) -> Point {
    let mix = |low: f32, high: f32| low + (high - low) * share;
    let effort =
        Effort { reach: mix(low.effort.reach, high.effort.reach), depth: mix(low.effort.depth, high.effort.depth) };
    Point { recall: low.recall.min(high.recall), effort, cost: mix(low.cost, high.cost) }
}

/// The point that gives `recall`, or the curve's last if none does.
fn on_curve(points: &[Point], recall: f32) -> Option<Point> {
    Some(match points.iter().position(|point| point.recall >= recall) {
        None => *points.last()?,
        Some(0) => points[0],
        Some(above) => {
            let (low, high) = (points[above - 1], points[above]);
            Point { recall, ..between(low, high, (recall - low.recall) / (high.recall - low.recall)) }
        }
    })
}

/// No effort is interpolated between two values of `k`, or trusted beyond the last: in clustered data, the effort
/// jumps where `k` outgrows a cluster.
fn point_for(family: Family, calibration: &Calibration, route: Route, k: usize, recall: f32) -> Option<Point> {
    let curves = || calibration.curves.iter().filter(|curve| curve.route == route && !curve.points.is_empty());
    let at = |curve: Option<&Curve>| on_curve(&curve?.points, recall);
    let (below, above) = (curves().rfind(|curve| curve.k as usize <= k), curves().find(|curve| curve.k as usize >= k));
    match (at(below), at(above)) {
        // The estimates miss at the same rate for any `k`.
        (below, above) if (family, route) == (Family::Voronoi, Route::Codes) => above.or(below),
        // This effort is relative to the k-th distance, so a smaller `k` may need more of it, and costs less.
        (Some(low), Some(high)) if family == Family::Voronoi => {
            let (low_k, high_k) = (below?.k as f32, above?.k as f32);
            let effort = Effort {
                reach: low.effort.reach.max(high.effort.reach),
                depth: low.effort.depth.max(high.effort.depth),
            };
            Some(Point { effort, ..between(low, high, (k as f32 - low_k) / (high_k - low_k).max(1.0)) })
        }
        (_, Some(point)) => Some(point),
        // It promises nothing, and serves only when its route is forced.
        (point, None) => {
            let (Effort { reach, depth }, growth) =
                (point?.effort, if family == Family::Voronoi { 1.0 } else { k as f32 / below?.k as f32 });
            Some(Point { recall: 0.0, effort: Effort { reach: reach * growth, depth: depth * growth }, ..point? })
        }
    }
}
