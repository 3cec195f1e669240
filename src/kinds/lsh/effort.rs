//! How difficult a row is to find, and what effort that takes.
//!
//! A hash knows nothing but distance, so that is a row's difficulty, in a scale of the query's own. It takes three efforts to
//! find the row: the probes until it is met, the bits by which its code may differ, and the weight of those bits.

use super::functions::{Functions, Hashed};
use crate::format::{Calibration, Planes, Recipe};
use crate::kernels::norm_f64;
use crate::kinds::interface::Task;
use crate::kinds::shared::Plan;
use crate::kinds::shared::effort::Curve;
use crate::part::Part;
use crate::types::{Family, Metric, Position, Result, Route};

#[derive(Clone, Copy)]
pub struct Effort<'a> {
    pub probes: Curve<'a>,
    pub bits: Curve<'a>,
    /// The same bits, over those of the query's own nearest codes. A step crosses more planes in some places than in
    /// others, and this takes out what the scale has left of that.
    pub relative_bits: Curve<'a>,
    pub weight: Curve<'a>,
}

impl<'a> Effort<'a> {
    /// `None` if it was not measured.
    pub fn new(calibration: &'a Calibration, plan: Plan) -> Option<Self> {
        // A row that one misses, the others often do too.
        let curve = |number| Curve::new(calibration, number, plan, if plan.route == Route::Codes { 0.75 } else { 0.6 });
        Some(Effort { probes: curve(0)?, bits: curve(1)?, relative_bits: curve(2)?, weight: curve(3)? })
    }
}

/// Turns a distance from one query into a difficulty.
#[derive(Clone, Copy)]
pub struct Scale {
    is_squared: bool,
    length: f64,
}

impl Scale {
    /// Planes meet at the origin, so a step crosses them in inverse proportion to the query's length. That is
    /// trusted only as far out as most rows lie.
    pub fn of(Task { postings, calibration, .. }: Task, query: &Hashed) -> Self {
        let length = calibration.offsets.first().map_or(1.0, |&longest| query.length.min(longest.into()));
        Scale { is_squared: postings.part.manifest.metric() == Metric::Cosine, length }
    }

    pub fn difficulty(self, distance: f64) -> f32 {
        ((if self.is_squared { distance.sqrt() } else { distance } / self.length) as f32).min(f32::MAX)
    }
}

/// Trained functions see some directions better than others. So a query that differs from its neighbours in an unusual way
/// needs more bits than its distance says, and only its results can show that.
pub fn has_favoured_directions(recipe: &Recipe) -> bool {
    recipe.family == Family::Sphere || matches!(recipe.planes(), Planes::Pca | Planes::RotatedPca)
}

/// `limit`, or a greater one if the `counts` of the results, which were found within it, spread so far that it must have cut off
/// well over the share that may be `missed`.
pub fn wider_limit(counts: &mut [u16], limit: u16, missed: f32) -> u16 {
    /// A widened limit goes this many deviations further, so that it seldom has to be widened again.
    const SPARE: f32 = 0.7;
    counts.sort_unstable();
    // The lower half says nothing of the tail: it holds the results that are much nearer than the rest.
    let upper @ [median, ..] = &counts[counts.len() / 2..] else { return limit };
    let squares: f32 = upper.iter().map(|count| f32::from(count - median) * f32::from(count - median)).sum();
    // A count of rare events varies by its root, which stands in where the results are few.
    let deviation = ((squares + f32::from(*median)) / upper.len() as f32).sqrt();
    // This is near the normal quantile. But a cut narrows the spread that is seen: even the worst leaves √3 deviations.
    let quantile = (-2.0 * libm::logf(missed)).sqrt() - 0.8;
    let deviations = (quantile * quantile + 2.3).sqrt();
    let reach = |deviations: f32| (f32::from(*median) + deviations * deviation) as u16;
    if reach(deviations) > limit { reach(deviations + SPARE) } else { limit }
}

/// The length that nine in ten of a part's rows are within, in the space in which they are hashed.
pub fn usual_length(part: &Part, functions: &Functions) -> Result<f32> {
    const SAMPLE: usize = 256;
    let (rows, mut lengths, mut placed) = (part.manifest.hashed_rows(), Vec::new(), Vec::new());
    for position in (0..rows).step_by(rows.div_ceil(SAMPLE).max(1)) {
        functions.space.place(part.kernel, &part.vector(position as Position)?, &mut placed);
        lengths.push(norm_f64(part.kernel, &placed) as f32);
    }
    lengths.sort_unstable_by(f32::total_cmp);
    Ok(lengths.get(lengths.len() * 9 / 10).map_or(0.0, |length| length.min(f32::MAX)))
}

#[cfg(test)]
mod tests {
    use super::wider_limit;

    #[test]
    fn a_limit_is_widened_only_if_the_results_run_up_to_it() {
        let mut cut_off: Vec<u16> = (20..=60).collect();
        assert!(wider_limit(&mut cut_off, 60, 0.05) > 70);
        assert_eq!(wider_limit(&mut cut_off, 70, 0.05), 70);
        assert_eq!(wider_limit(&mut [2, 3, 50, 52, 54, 55], 65, 0.05), 65);
        assert_eq!(wider_limit(&mut [], 9, 0.05), 9);
    }
}
