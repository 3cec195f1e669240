//! What a search did, and how long it took.

use crate::types::Route;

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
    /// Rows that were reached by a link or a code, and compared by their sketches.
    pub sketches: usize,
    /// Rows read and measured exactly.
    pub rows_read: usize,
}

impl Work {
    pub(crate) const NONE: Work = Work { route: Route::Exact, buckets: 0, candidates: 0, sketches: 0, rows_read: 0 };

    /// Adds the work in a smaller part. The route stays that of the largest.
    pub(crate) fn plus(self, other: Work) -> Self {
        let (buckets, candidates) = (self.buckets + other.buckets, self.candidates + other.candidates);
        let (sketches, rows_read) = (self.sketches + other.sketches, self.rows_read + other.rows_read);
        Work { route: self.route, buckets, candidates, sketches, rows_read }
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
