//! What a search returns.

use crate::types::{Id, Payload, Route};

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

/// What one search did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Work {
    /// The route that gave the answer; in a store, that in its largest part.
    pub route: Route,
    /// Buckets probed.
    pub buckets: usize,
    /// Codes compared with the query.
    pub candidates: usize,
    /// Rows read and measured exactly.
    pub rows_read: usize,
}

impl Work {
    pub(crate) fn new(route: Route, buckets: usize, candidates: usize) -> Self {
        Work { route, buckets, candidates, rows_read: 0 }
    }

    /// Adds the work in a smaller part. The route stays that of the largest.
    pub(super) fn plus(self, other: Work) -> Self {
        let (buckets, candidates) = (self.buckets + other.buckets, self.candidates + other.candidates);
        Work { route: self.route, buckets, candidates, rows_read: self.rows_read + other.rows_read }
    }
}

/// The microseconds that one search spent in each stage.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// Hashing the query, to learn where to look.
    pub hashing: f64,
    /// Reading buckets and comparing codes.
    pub scanning: f64,
    /// Reading rows, measuring them exactly, and looking up their ids.
    pub measuring: f64,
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
