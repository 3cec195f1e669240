//! When a search goes by the links, and how far it follows them.
//!
//! It follows those of every row whose squared distance is within some factor of the `k`th result's, so it goes on for
//! longer where many rows are about as near (Al-Jazzazi et al., 2025). The effort is that factor, less the least that
//! is ever used. A difficulty is the sum of the squared distances to the nearest centroid and to one result, over the
//! one to the mean of all rows: how little of the query the index explains.
//!
//! Each measured `k` has two curves, and the greater effort counts. The first is by the `k`th result, and is measured on
//! rows alone. The second is by the nearest result, and is measured on blends too: it tells a query that lies between
//! clusters, with one near row in each. A query far beyond either is left to the buckets, whose promise depends less on
//! the query.

use crate::format::{Calibration, MISSED, Manifest};
use crate::kinds::shared::effort::Curve;
use crate::kinds::shared::{Demand, Plan};
use crate::types::Route;

/// A search for fewer rows goes as far as one for the first of these, or it would stop at any small hill.
pub const MEASURED_K: [usize; 2] = [10, 100];
/// The curves come after that of the buckets.
pub const FIRST_CURVE: usize = 1;
pub const LEAST_FACTOR: f32 = 0.75;
/// Where this is not enough, the links lead nowhere, and the buckets take over.
pub const MOST_FACTOR: f32 = 3.0;
/// Of the misses that a recall allows, the share that each curve is granted. The rest is left to the sketches.
const SHARES: [f32; 2] = [0.9, 1.0];
/// Beyond a curve's last band the factor climbs by this within a margin, after which a query is not ordinary.
const CLIMB: f32 = 0.24;
/// The margin is this share of that band's difficulty, or the span of the harder half of the bands if that is less.
const MARGIN: f32 = 0.15;
/// The most results that the curves of each of those serve. For more, the buckets are as fast.
const MOST_K: [usize; 2] = [16, 400];

/// The plan that follows the links, if the part has them and they suit the demand.
pub fn plan(manifest: &Manifest, calibration: &Calibration, demand: Demand) -> Option<Plan> {
    let most_k = MOST_K.get((calibration.curves.len().saturating_sub(FIRST_CURVE) / 2).checked_sub(1)?)?;
    let is_measured = (1.0 - demand.recall) as f32 >= 2.0 * MISSED[MISSED.len() - 1];
    // Hidden rows are passed through, at a cost. In a small part of a store, the buckets can use the others' bound.
    let rows = manifest.hashed_rows();
    let suits = 2 * demand.admitted >= rows
        && 4 * demand.admitted >= demand.index_rows
        && demand.rank.saturating_mul(demand.admitted) <= most_k * rows;
    let is_chosen = demand.route.map_or(suits, |forced| forced == Route::Links);
    // A search by radius alone has no `k`th result to go by.
    (is_measured && is_chosen && demand.worst_rank < usize::MAX)
        .then(|| Plan { route: Route::Links, ..Plan::by(Route::Links, demand) })
}

#[derive(Clone, Copy)]
pub enum Effort<'a> {
    /// The curves of each of [`MEASURED_K`], and the weight of the second pair.
    Measured([[Curve<'a>; 2]; 2], f32),
    /// While it is being measured.
    Factor(f32),
}

impl<'a> Effort<'a> {
    pub fn new(calibration: &'a Calibration, plan: Plan, k: usize) -> Option<Self> {
        let plan = Plan { worst_rank: MEASURED_K[0], ..plan };
        // The higher the recall, the more it depends on the few queries that are harder than they look.
        let caution = (plan.missed / 0.05).sqrt().sqrt().min(1.0);
        let curve = |number: usize| Curve::new(calibration, FIRST_CURVE + number, plan, caution * SHARES[number % 2]);
        let few = [curve(0)?, curve(1)?];
        let Some(many) = (k > MEASURED_K[0]).then(|| Some([curve(2)?, curve(3)?])).flatten() else {
            return Some(Effort::Measured([few; 2], 0.0));
        };
        // The effort is convex in the logarithm of `k`, so a straight line errs on the safe side.
        Some(Effort::Measured([few, many], libm::log10f(k as f32 / MEASURED_K[0] as f32).min(1.0)))
    }

    /// For the difficulties by the `k`th result and by the nearest. It is infinite for a query that is not ordinary.
    #[inline]
    pub fn factor(&self, [by_last, by_first]: [f32; 2]) -> f32 {
        let ([few, many], weight) = match *self {
            Effort::Factor(factor) => return factor,
            Effort::Measured(curves, weight) => (curves, weight),
        };
        // The links serve a stranger far worse than a row, so nothing is assumed of them beyond what was measured.
        let along = |curve: Curve, difficulty: f32| {
            let [middle, last] = curve.middle_and_last();
            let margin = (MARGIN * last).min(last - middle);
            if difficulty < last + margin { curve.at(difficulty, CLIMB / margin) } else { f32::INFINITY }
        };
        let at = |[rows, all]: [Curve; 2]| along(rows, by_last).max(along(all, by_first));
        LEAST_FACTOR
            + match weight {
                0.0 => at(few),
                1.0 => at(many),
                // The `k`th result lies beyond those that the first curve knows, which says nothing of the query.
                _ => (1.0 - weight) * few[0].at(by_last, 0.0).max(along(few[1], by_first)) + weight * at(many),
            }
    }
}
