//! Choosing and checking a hash family: [`plan`] works from the formulas, and [`Index::eval`](crate::Index::eval) from
//! the user's own data.
//!
//! ```
//! let mut options = lshdb::analysis::PlanOptions::default();
//! (options.threshold, options.key_bits, options.tables) = (Some(0.5), Some(4), Some(8));
//! let near = lshdb::analysis::plan(&options).unwrap().near.unwrap();
//! assert!((near.candidate - 0.828040).abs() < 1e-6);
//! ```

mod advice;
mod collisions;
mod compare;
mod drift;
mod eval;
mod evaluation;
mod plan;
#[cfg(feature = "report")]
mod report;
mod tables;
mod trial;

pub use collisions::Collisions;
pub use compare::{Comparison, Contender};
pub use drift::{Drift, Sign, Symptom};
pub use eval::EvalOptions;
pub use evaluation::Evaluation;
pub use plan::{Odds, Plan, PlanOptions, plan};
#[cfg(feature = "report")]
pub use report::{Report, Review};
pub use tables::Table;
pub use trial::Rung;

use crate::{Index, Records};

/// A small store has only codes, and refuses to hash.
fn has_tables(index: &Index) -> bool {
    Records::new(index.dim()).batch().and_then(|nothing| index.hash(nothing.content())).is_ok()
}

/// The mean, or 0 of nothing.
fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / f64::max(count, 1.0)
}

/// A distance, to four significant digits at any magnitude.
fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size @ 1e-3..1e6 => format!("{value:.*}", (3.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.3e}"),
    }
}
