//! From the recall asked for to a route and an effort. Pure policy, on the stored calibration.

use crate::format::{Calibration, Curve, Effort, Manifest, Point};
use crate::scoring::Work;
use crate::types::Route;

/// Up to this many rows, every search is exact: it is quick, and too few rows can be held out to measure recall well.
const ALWAYS_EXACT_ROWS: usize = 5000;

/// To find this share of a part's nearest `rank` rows, whether its mask admits them or not.
#[derive(Debug, Clone, Copy)]
pub struct Demand {
    pub rank: usize,
    pub recall: f64,
    /// A route to take even where another is cheaper.
    pub route: Option<Route>,
    /// The rows that the search may return from this part.
    pub admitted: usize,
    /// The rows that it may return from the whole index, and their bytes.
    pub index_rows: usize,
    pub index_bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Plan {
    pub route: Route,
    pub effort: Effort,
    /// What was asked for.
    pub recall: f32,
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
pub fn cost(manifest: &Manifest, work: Work, misses_per_bucket: f64, per_candidate: f64) -> f64 {
    const CACHE_MISS: f64 = 512.0;
    if work.route == Route::Exact {
        return exact_cost(manifest);
    }
    work.buckets as f64 * misses_per_bucket * CACHE_MISS
        + work.candidates as f64 * per_candidate
        + work.rows_read as f64 * (1.5 * row_cost(manifest) + CACHE_MISS)
}

impl Plan {
    /// Leaves nothing out.
    pub const EXACT: Plan = Plan::new(Route::Exact, Effort { probe: f32::MAX, rerank: f32::MAX });

    /// A plan of a given effort, whatever recall that gives.
    pub const fn new(route: Route, effort: Effort) -> Plan {
        Plan { route, effort, recall: 1.0 }
    }

    /// The cheapest route that meets the demand, unless one is forced. `point` says what a route takes for a rank.
    pub fn cheapest(manifest: &Manifest, demand: Demand, point: impl Fn(Route, usize) -> Option<Point>) -> Plan {
        let (rank, recall) = (demand.rank.min(manifest.hashed_rows()).max(1), demand.recall as f32);
        match demand.route {
            Some(Route::Exact) => Plan::EXACT,
            Some(route) => {
                let most = Effort { probe: 4096.0, rerank: 4096.0 };
                Plan { route, effort: point(route, rank).map_or(most, |point| point.effort), recall }
            }
            None if demand.index_rows <= ALWAYS_EXACT_ROWS || demand.recall >= 1.0 => Plan::EXACT,
            None => [Route::Codes, Route::Buckets]
                .into_iter()
                .filter_map(|route| Some((route, point(route, rank)?)))
                .filter(|(_, point)| {
                    point.recall >= recall && f64::from(point.cost) < demand.admitted as f64 * row_cost(manifest)
                })
                .min_by(|a, b| a.1.cost.total_cmp(&b.1.cost))
                .map_or(Plan::EXACT, |(route, point)| Plan { route, effort: point.effort, recall }),
        }
    }
}

/// Effort is convex in recall, so a straight line between two points errs on the safe side.
pub fn between(low: Point, high: Point, share: f32) -> Point {
    let mix = |low: f32, high: f32| low + (high - low) * share;
    let effort =
        Effort { probe: mix(low.effort.probe, high.effort.probe), rerank: mix(low.effort.rerank, high.effort.rerank) };
    Point { recall: low.recall.min(high.recall), effort, cost: mix(low.cost, high.cost) }
}

/// The point that gives `recall`, or the curve's last if none does.
pub fn on_curve(points: &[Point], recall: f32) -> Option<Point> {
    Some(match points.iter().position(|point| point.recall >= recall) {
        None => *points.last()?,
        Some(0) => points[0],
        Some(above) => {
            let (low, high) = (points[above - 1], points[above]);
            Point { recall, ..between(low, high, (recall - low.recall) / (high.recall - low.recall)) }
        }
    })
}

impl Calibration {
    /// A route's points for `recall` at the measured values of `k` on either side of this one, each after its `k`.
    pub fn around(&self, route: Route, k: usize, recall: f64) -> [Option<(f32, Point)>; 2] {
        let curves = || self.curves.iter().filter(|curve| curve.route == route && !curve.points.is_empty());
        let at = |curve: Option<&Curve>| Some((curve?.k as f32, on_curve(&curve?.points, recall as f32)?));
        [at(curves().rfind(|curve| curve.k as usize <= k)), at(curves().find(|curve| curve.k as usize >= k))]
    }
}
