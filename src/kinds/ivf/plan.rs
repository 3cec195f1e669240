//! What each route costs, and how far a search goes.

use super::repacked::Repacked;
use crate::format::{Calibration, Manifest};
use crate::kinds::shared::{Costs, Demand, Plan};
use crate::types::Route;

/// The standard errors to grant each estimate, by the share of rows that may be missed. An estimate's error is normal
/// with a known variance whatever the data, so these are the normal tail's: what a row right at the bound needs.
const STANDARD_ERRORS: [(f32, f32); 9] = [
    (0.5, 0.6),
    (0.2, 1.0),
    (0.1, 1.35),
    (0.05, 1.65),
    (0.025, 1.96),
    (0.01, 2.33),
    (0.003, 2.75),
    (0.001, 3.1),
    (1e-4, 3.9),
];
/// The least share that the codes can be held to.
pub const FEWEST_MISSED: f32 = 1e-4;

pub fn standard_errors(plan: Plan) -> f32 {
    // Most results lie well within the bound, and a search of the buckets meets a row in both tables.
    let missed = if plan.route == Route::Buckets { plan.missed } else { plan.missed / 2.0 };
    let Some(above) = STANDARD_ERRORS.iter().position(|&(share, _)| share <= missed) else { return 4.4 };
    let [(more, low), (fewer, high)] = [above.max(1) - 1, above.max(1)].map(|at| STANDARD_ERRORS[at]);
    high + (low - high) * ((missed - fewer) / (more - fewer)).min(1.0)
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
