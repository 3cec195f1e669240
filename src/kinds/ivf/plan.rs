//! What each route costs, and how far a search goes.

use super::repacked::Repacked;
use crate::format::{Calibration, Manifest};
use crate::kinds::shared::{Costs, Demand, Plan};
use crate::types::Route;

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
        Route::Buckets if manifest.has_spreads() && manifest.shape.tables > 1 => (plan.missed * 0.35).sqrt(),
        // Most results lie well within the bound. The higher the recall, the wider the search, and the more are met twice.
        Route::Buckets => 0.65 * libm::powf(plan.missed, 0.75),
        _ => plan.missed / 2.0,
    })
}

/// The codes in a scan of all of them, with the padding of their blocks.
pub fn codes_scanned(manifest: &Manifest, admitted: usize) -> usize {
    let rows = if Repacked::suits(manifest, admitted) { admitted } else { manifest.hashed_rows() };
    rows + 32 * manifest.shape.buckets.min(rows)
}

pub fn choose(manifest: &Manifest, calibration: &Calibration, demand: Demand) -> Plan {
    let candidate = manifest.shape.code_bits as f64 / 8.0 + 8.0;
    let codes = codes_scanned(manifest, demand.admitted) as f64 * candidate;
    let is_trusted = 1.0 - demand.recall >= f64::from(FEWEST_MISSED) * 0.99;
    Plan::cheapest(manifest, calibration, demand, Costs { candidate, codes: is_trusted.then_some(codes) })
}
