//! What each route costs, and how far a search goes.

use crate::format::{Calibration, MISSED, Manifest, Shape};
use crate::kernels::{block_bytes, sketch_bytes};
use crate::kinds::shared::{Costs, Demand, Plan};
use crate::types::Route;

/// A filter is sparse if it admits less than one row in this many.
const SPARSE: usize = 20;
/// Comparing the sketches of this many rows takes about as long as finding their nearest buckets, and the codes in those.
pub const MOST_SKETCHED: usize = 640;
/// The least share that the codes can be held to.
const FEWEST_MISSED: f32 = 1e-4;

/// The deviations that a normal variable exceeds with probability `tail`, to within 0.003, and at least a few tenths
/// (Abramowitz and Stegun, 26.2.22).
pub fn normal_quantile(tail: f32) -> f32 {
    let t = (-2.0 * libm::logf(tail.clamp(FEWEST_MISSED / 20.0, 0.35))).sqrt();
    t - (2.30753 + 0.27061 * t) / (1.0 + 0.99229 * t + 0.04481 * t * t)
}

/// The standard errors to grant each estimate. Its error is normal with a known variance whatever the data, so this is
/// what a row right at the bound needs.
pub fn standard_errors(manifest: &Manifest, plan: Plan) -> f32 {
    normal_quantile(match plan.route {
        // Under inner product a search probes widely, so a row is lost only if its codes in both tables err.
        Route::Buckets if manifest.has_spreads() && manifest.shape.tables > 1 => (plan.missed * 0.5).sqrt(),
        // Most results lie well within the bound. The higher the recall, the wider the search, and the more are met twice.
        Route::Buckets => 0.65 * (plan.missed * plan.missed.sqrt()).sqrt(),
        _ => plan.missed / 2.0,
    })
}

/// The codes in a scan of all of them, with the padding of their blocks.
pub fn codes_scanned(manifest: &Manifest) -> usize {
    manifest.hashed_rows() + 32 * manifest.shape.buckets.min(manifest.hashed_rows())
}

/// The codes in whole buckets that take about as long to compare as a hard search among so many admitted rows does.
pub fn most_codes(manifest: &Manifest, admitted: usize) -> usize {
    admitted + admitted / 2 + 12 * manifest.shape.buckets
}

/// Whether so few rows are admitted that it is quicker to compare their codes alone than to scan whole buckets.
pub fn is_sparse(manifest: &Manifest, admitted: usize) -> bool {
    admitted * SPARSE < manifest.hashed_rows()
}

/// Whether a sketch is so much smaller than a row that it pays to read it first.
pub fn suits_sketches(manifest: &Manifest) -> bool {
    3 * sketch_bytes(manifest.shape.code_bits) <= manifest.row_bytes()
}

/// Whether a search among the admitted rows may stop before it has compared them all.
pub fn may_stop_early(manifest: &Manifest, plan: Plan) -> bool {
    !plan.is_forced && manifest.shape.buckets > 1 && plan.missed >= 2.0 * MISSED[MISSED.len() - 1]
}

pub fn choose(manifest: &Manifest, calibration: &Calibration, demand: Demand, has_links: bool) -> Plan {
    let (Shape { buckets, code_bits, .. }, is_sparse) = (manifest.shape, is_sparse(manifest, demand.admitted));
    let candidate = code_bits as f64 / 8.0 + 8.0;
    let codes = if is_sparse && has_links && suits_sketches(manifest) && demand.admitted <= MOST_SKETCHED {
        (demand.admitted * 3 * sketch_bytes(code_bits) / 2) as f64
    } else if is_sparse {
        // The centres are in the cache, and most of the rows' blocks are never read.
        ((buckets + 64) * code_bits + demand.admitted * block_bytes(code_bits)) as f64 / 4.0
    } else {
        codes_scanned(manifest) as f64 * candidate
    };
    let is_trusted = 1.0 - demand.recall >= f64::from(FEWEST_MISSED) * 0.99;
    let plan = Plan::cheapest(manifest, calibration, demand, Costs { candidate, codes: is_trusted.then_some(codes) });
    if is_sparse && plan.route == Route::Buckets { Plan::by(Route::Codes, demand) } else { plan }
}
