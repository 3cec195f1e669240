use crate::types::limits::MAX_ROWS;
use crate::types::{Progress, Reporter, Result, Route, ensure};

/// The options of a search.
///
/// ```
/// let query = lshdb::Query::nearest(10).recall(0.99).threads(1);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Query {
    pub(crate) k: usize,
    pub(crate) recall: f64,
    pub(crate) route: Option<Route>,
    pub(crate) threads: usize,
    pub(crate) progress: Reporter,
}

impl Query {
    /// The recall that a search aims for unless it is told otherwise.
    pub const DEFAULT_RECALL: f64 = 0.95;

    /// Asks for the `k` nearest rows, or all rows if there are fewer.
    pub fn nearest(k: usize) -> Self {
        Query { k, recall: Self::DEFAULT_RECALL, route: None, threads: 0, progress: Reporter::default() }
    }

    /// The expected share of the true results that come back, above 0 and up to 1. A recall of 1 is an exact search.
    pub fn recall(self, recall: f64) -> Self {
        Query { recall, ..self }
    }

    /// Measures every row.
    pub fn exact(self) -> Self {
        self.route(Route::Exact)
    }

    /// Takes this route even where another is cheaper, or where it cannot reach the recall. For tests and diagnosis.
    pub fn route(self, route: Route) -> Self {
        Query { route: Some(route), ..self }
    }

    /// The threads that share a batch of queries. The default, 0, is one a core.
    pub fn threads(self, threads: usize) -> Self {
        Query { threads, ..self }
    }

    /// Reports the queries of a batch as they are answered.
    pub fn progress(self, progress: impl Progress + 'static) -> Self {
        Query { progress: Reporter::new(progress), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!((1..=MAX_ROWS).contains(&self.k), "k must be 1 to {MAX_ROWS}, not {}", self.k);
        ensure!(self.recall > 0.0 && self.recall <= 1.0, "recall must be above 0 and at most 1, not {}", self.recall);
        Ok(())
    }
}
