//! What a search returns.

use crate::scoring::{Timing, Work};
use crate::types::{Id, Payload};

/// The answer to one query: nearest first, and equal distances in the order of their ids.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Found {
    /// The rows' ids.
    pub ids: Vec<Id>,
    /// The exact distance to each.
    pub distances: Vec<f32>,
    /// The selected columns of each, if the query selected any.
    pub payloads: Option<Vec<Payload>>,
    /// What the search had to do.
    pub work: Work,
    /// Where its time went, if the query asked for that.
    pub timing: Option<Timing>,
}

/// A search's work and its timing, side by side.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// What it did.
    #[serde(flatten)]
    pub work: Work,
    /// Where its time went.
    pub microseconds: Timing,
}

impl Found {
    /// The work and the timing, if the query asked for an explanation.
    pub fn explanation(&self) -> Option<Explanation> {
        self.timing.map(|microseconds| Explanation { work: self.work, microseconds })
    }
}
