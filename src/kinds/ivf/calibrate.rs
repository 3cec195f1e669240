//! Calibrating by real searches, up a ladder of efforts.

use std::ops::Range;

use super::plan::{codes_curve, cost};
use crate::format::{Curve, Effort, Point};
use crate::kinds::shared::{Calibrator, Case, Plan, Tally, exact_cost, frontier};
use crate::scoring::{Nearest, Subject};
use crate::types::{Metric, Result, Route};

/// The values of `k` that are measured. Any other is searched with the greater effort of the two around it.
const KS: [usize; 6] = [1, 3, 10, 20, 100, 1000];

pub fn curves(bench: &Calibrator) -> Result<Vec<Curve>> {
    let mut curves = Vec::new();
    for (done, k) in KS.into_iter().enumerate() {
        curves.push(frontier(Route::Buckets, k, climb(bench, bench.cases_for(k), k, done)?));
    }
    // With no bucket left out, only the estimates can miss. A few queries give the cost, which is mostly the scan's.
    let cases = &bench.cases[..bench.cases.len().min(4)];
    let costs = codes_curve().into_iter().map(|Point { recall, effort, .. }| {
        Ok(Point { recall, ..try_out(bench, cases, 10, Plan::new(Route::Codes, effort))?.point(10, effort) })
    });
    curves.push(Curve { route: Route::Codes, k: 10, points: costs.collect::<Result<_>>()? });
    Ok(curves)
}

/// Raises the effort until hardly anything is missed, or an exact search would be as cheap.
fn climb<'a>(bench: &Calibrator<'a>, cases: &[Case<'a>], k: usize, ks_done: usize) -> Result<Vec<Point>> {
    const MOST_STEPS: usize = 48;
    let manifest = &bench.postings.part.manifest;
    let (mut effort, mut points) = (Effort { probe: 0.02, rerank: 0.5 }, Vec::<Point>::new());
    // The last steps are most of the work, and beyond them a scan of all codes serves. The usual values of `k` get the
    // most care.
    let (least_missed, growth, mut cases) = match k {
        10 => (0.0006, 1.25, cases),
        1 | 100 => (0.0016, 1.35, cases),
        ..100 => (0.004, 1.3, &cases[..cases.len().min(1000)]),
        _ => (0.005, 1.5, cases),
    };
    for step in 0..MOST_STEPS {
        bench.report(ks_done * 20 + step.min(19), KS.len() * 20)?;
        let plan = Plan::new(Route::Buckets, effort);
        // Few ask for a low recall, so a rough measure of it will do.
        let mut tally = try_out(bench, &cases[..cases.len().div_ceil(8)], k, plan)?;
        if tally.mean_recall() > 0.75 {
            tally.merge(&try_out(bench, &cases[cases.len().div_ceil(8)..], k, plan)?);
        }
        let (point, missed) = (tally.point(k, effort), 1.0 - tally.mean_recall());
        // While a longer reach adds no work it adds no buckets, and can grow faster.
        let is_flat = points.last().is_none_or(|last| point.cost < 1.15 * last.cost);
        points.push(point);
        let is_exhaustive = manifest.metric() == Metric::Ip && effort.probe >= 1.0 && effort.rerank >= 4.0;
        if missed < least_missed || f64::from(point.cost) > exact_cost(manifest) || is_exhaustive {
            break;
        }
        // The steps grow dearer, but where little is missed, it varies little.
        if k > 1 && missed < 0.02 {
            cases = &cases[..cases.len().min(1000)];
        }
        let errors = errors_for(0.5 * missed).max(effort.rerank + if is_flat { 0.0 } else { 0.05 });
        let growth = if is_flat || missed > 0.4 { 1.6 } else { growth };
        effort = Effort { probe: effort.probe * growth, rerank: errors.max(0.1 * step as f32) };
    }
    Ok(points)
}

/// The standard errors that balance the misses of the estimates against those of the buckets.
fn errors_for(missed: f64) -> f32 {
    // A fourth root stands in for the logarithm, whose last bit differs from system to system.
    (3.2 - 3.9 * missed.sqrt().sqrt()).max(0.5) as f32
}

fn try_out<'a>(bench: &Calibrator<'a>, cases: &[Case<'a>], k: usize, plan: Plan) -> Result<Tally> {
    /// On degenerate data every search is slow. Then fewer are tried, and the margin of error widens to match.
    const BUDGET_IN_EXACT_SEARCHES: f64 = 100.0;
    const SMALLEST_BUDGET: f64 = 4e9;
    let part = &*bench.postings.part;
    let run = |cases: &[Case<'a>]| {
        let start = |case: &Case<'a>| {
            Nearest::new(part, None, Subject::Vector(case.query), k.min(case.truth.len()), &[]).without(case.position)
        };
        let mut tally = Tally::default();
        for cases in cases.chunks(bench.at_once) {
            let mut searches = cases.iter().map(start).collect::<Result<Vec<_>>>()?;
            (bench.search)(plan, &mut searches)?;
            for (case, nearest) in cases.iter().zip(&searches) {
                let k = k.min(case.truth.len());
                let found = nearest.count_up_to(case.truth[k - 1].0).min(k);
                tally.add(found as f64 / k as f64, cost(&part.manifest, nearest.work));
            }
        }
        Ok(tally)
    };
    let mut total = Tally::default();
    for wave in cases.chunks(1024) {
        // Fixed pieces, so that the sums do not depend on the number of threads.
        for tally in bench
            .workers
            .map(0..wave.len(), wave.len().div_ceil(4), |range: Range<usize>| -> Result<Tally> { run(&wave[range]) })
        {
            total.merge(&tally?);
        }
        if total.cost > (BUDGET_IN_EXACT_SEARCHES * exact_cost(&part.manifest)).max(SMALLEST_BUDGET) {
            break;
        }
    }
    Ok(total)
}
