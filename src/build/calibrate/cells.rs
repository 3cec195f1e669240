//! Calibrating `voronoi`: real searches, up a ladder of efforts.

use std::ops::Range;

use super::{Bench, Case, KS, Tally, frontier};
use crate::format::{Curve, Effort, Point};
use crate::search::{self, DEPTHS, Nearest, Plan, cost, exact_cost};
use crate::types::{Metric, Result, Route};

pub fn curves(bench: &Bench) -> Result<Vec<Curve>> {
    let mut curves = Vec::new();
    for (done, k) in KS.into_iter().enumerate() {
        // A query's recall varies less the more neighbours it has, so fewer queries tell as much.
        let cases = if k > 10 { &bench.cases[..bench.cases.len().min(1000)] } else { &bench.cases };
        curves.push(frontier(Route::Buckets, k, climb(bench, cases, k, done)?));
    }
    for k in KS {
        // With no bucket left out, only the estimates can miss. A few queries give the cost.
        let point = |(recall, depth)| {
            let effort = Effort { reach: 0.0, depth };
            let tally =
                try_out(bench, &bench.cases[..bench.cases.len().min(8)], k, Plan { route: Route::Codes, effort })?;
            Ok(Point { recall, ..tally.point(k, effort) })
        };
        curves.push(Curve {
            route: Route::Codes,
            k: k as u32,
            points: DEPTHS.into_iter().map(point).collect::<Result<_>>()?,
        });
    }
    Ok(curves)
}

/// Raises the effort until hardly anything is missed, or an exact search would be as cheap.
fn climb(bench: &Bench, cases: &[Case], k: usize, ks_done: usize) -> Result<Vec<Point>> {
    const MOST_STEPS: usize = 48;
    let manifest = &bench.part.manifest;
    let (mut effort, mut points) = (Effort { reach: 0.01, depth: 0.5 }, Vec::<Point>::new());
    for step in 0..MOST_STEPS {
        bench.report(ks_done * 20 + step.min(19), KS.len() * 20)?;
        let tally = try_out(bench, cases, k, Plan { route: Route::Buckets, effort })?;
        let (point, missed) = (tally.point(k, effort), 1.0 - tally.mean_recall());
        // While a longer reach adds no work it adds no buckets, and can grow faster.
        let is_flat = points.last().is_none_or(|last| point.cost < 1.1 * last.cost);
        points.push(point);
        let is_exhaustive = manifest.metric() == Metric::Ip && effort.reach >= 1.0 && effort.depth >= 4.0;
        if missed < 0.0004 || f64::from(point.cost) > exact_cost(manifest) || is_exhaustive {
            break;
        }
        let depth = depth_for(0.6 * missed).max(effort.depth + if is_flat { 0.0 } else { 0.05 });
        effort = Effort { reach: effort.reach * if is_flat { 1.7 } else { 1.25 }, depth: depth.max(0.1 * step as f32) };
    }
    Ok(points)
}

/// The depth that balances the misses of the estimates against those of the buckets.
fn depth_for(missed: f64) -> f32 {
    // A fourth root stands in for the logarithm, whose last bit differs from system to system.
    (3.35 - 3.9 * missed.sqrt().sqrt()).max(0.5) as f32
}

fn try_out(bench: &Bench, cases: &[Case], k: usize, plan: Plan) -> Result<Tally> {
    /// On degenerate data every search is slow. Then fewer are tried, and the margin of error widens to match.
    const BUDGET_IN_EXACT_SEARCHES: f64 = 100.0;
    const SMALLEST_BUDGET: f64 = 4e9;
    let part = bench.part;
    let run = |cases: &[Case]| {
        let mut tally = Tally::default();
        for case in cases {
            let k = k.min(case.truth.len());
            let mut nearest = [Nearest::new(part, case.query, k).without(case.position)?];
            search::run(part, plan, &mut nearest)?;
            let [mut nearest] = nearest;
            let hits = nearest.ranked()?.iter().filter(|found| found.0 <= case.truth[k - 1].0).count();
            tally.add(hits as f64 / k as f64, cost(&part.manifest, nearest.work));
        }
        Ok(tally)
    };
    let mut total = Tally::default();
    for wave in cases.chunks(256) {
        for tally in bench.workers.map(0..wave.len(), 8, |range: Range<usize>| -> Result<Tally> { run(&wave[range]) }) {
            total.merge(&tally?);
        }
        if total.cost > (BUDGET_IN_EXACT_SEARCHES * exact_cost(&part.manifest)).max(SMALLEST_BUDGET) {
            break;
        }
    }
    Ok(total)
}
