use crate::filter::Filter;
use crate::types::limits::MAX_ROWS;
use crate::types::{Metric, Progress, Reporter, Result, Route, ensure};

/// The options of a search.
///
/// ```
/// let query = lshdb::Query::nearest(10).recall(0.99).threads(1);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Query {
    pub(crate) k: Option<usize>,
    pub(crate) radius: Option<f32>,
    pub(crate) explain: bool,
    pub(crate) filter: Option<Filter>,
    pub(crate) select: Option<Vec<String>>,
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
        Query {
            k: Some(k),
            radius: None,
            explain: false,
            filter: None,
            select: None,
            recall: Self::DEFAULT_RECALL,
            route: None,
            threads: 0,
            progress: Reporter::default(),
        }
    }

    /// Asks for every row at a distance of `radius` or less.
    pub fn within(radius: f32) -> Self {
        Query { k: None, ..Query::nearest(1).radius(radius) }
    }

    /// Leaves out the rows that are further than `radius`.
    pub fn radius(self, radius: f32) -> Self {
        Query { radius: Some(radius), ..self }
    }

    /// Returns only rows that the filter admits. It is applied during the search, so there are `k` results if `k` rows
    /// qualify.
    pub fn filter(self, filter: Filter) -> Self {
        Query { filter: Some(filter), ..self }
    }

    /// Returns these payload columns with each result.
    pub fn select(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Query { select: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Times the stages of each search, for [`Found::timing`](crate::Found::timing).
    pub fn explain(self) -> Self {
        Query { explain: true, ..self }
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

    pub(crate) fn check(&self, metric: Metric) -> Result<()> {
        let (k, radius) = (self.k.unwrap_or(1), self.radius.unwrap_or(0.0));
        ensure!((1..=MAX_ROWS).contains(&k), "k must be 1 to {MAX_ROWS}, not {k}");
        ensure!(radius.is_finite(), "the radius must be a finite number, not {radius}");
        ensure!(
            radius >= 0.0 || metric == Metric::Ip,
            "the radius is a distance, so under {metric} it cannot be {radius}"
        );
        ensure!(self.recall > 0.0 && self.recall <= 1.0, "recall must be above 0 and at most 1, not {}", self.recall);
        Ok(())
    }
}
