//! What a search did, and how long it took.

use crate::part::Mask;
use crate::types::{Route, named};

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
    /// How its filter was applied, if it had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<FilterWork>,
}

named! {
    /// How a search keeps to the rows that its filter admits.
    FilterMethod as "method of filtering" {
        /// It searches as if there were no filter, and tests the rows that could be results.
        TestHits = "test hits",
        /// It finds the admitted rows of each bucket that it comes to, and compares only those.
        TestBuckets = "test buckets",
        /// It lists the admitted rows, and compares only those.
        ListRows = "list rows",
    }
}

/// What a search's filter did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct FilterWork {
    /// The method; in a store, that in its largest part.
    pub method: FilterMethod,
    /// The rows that it admits.
    pub admitted: usize,
    /// Whether that is an estimate from the counts of its terms.
    pub is_estimate: bool,
    /// Whether column indexes gave the rows. If not, payloads were read too.
    pub is_indexed: bool,
}

impl std::fmt::Display for FilterWork {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (about, source) =
            (if self.is_estimate { "about " } else { "" }, if self.is_indexed { "index" } else { "payloads" });
        write!(f, "{about}{} rows by {source}; {}", self.admitted, self.method)
    }
}

impl FilterWork {
    pub(crate) fn of(mask: &Mask) -> Option<Self> {
        let (is_indexed, admitted) = (!mask.filtering?.read_payloads, mask.expected_rows());
        let method = if admitted == 0 { FilterMethod::ListRows } else { FilterMethod::TestHits };
        Some(FilterWork { method, admitted, is_estimate: !mask.is_counted(), is_indexed })
    }

    fn plus(self, other: FilterWork) -> Self {
        FilterWork {
            method: self.method,
            admitted: self.admitted + other.admitted,
            is_estimate: self.is_estimate || other.is_estimate,
            is_indexed: self.is_indexed && other.is_indexed,
        }
    }
}

impl Work {
    pub(crate) const NONE: Work =
        Work { route: Route::Exact, buckets: 0, candidates: 0, sketches: 0, rows_read: 0, filter: None };

    /// Adds the work in a smaller part. The route stays that of the largest.
    pub(crate) fn plus(self, other: Work) -> Self {
        let (buckets, candidates) = (self.buckets + other.buckets, self.candidates + other.candidates);
        let (sketches, rows_read) = (self.sketches + other.sketches, self.rows_read + other.rows_read);
        let filter = self.filter.into_iter().chain(other.filter).reduce(FilterWork::plus);
        Work { route: self.route, buckets, candidates, sketches, rows_read, filter }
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
