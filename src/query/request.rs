//! The one request that every interface fills in, with its defaults and checks, and the answer to it.

use crate::filter::Filter;
use crate::scoring::{Timing, Work};
use crate::types::limits::MAX_ROWS;
use crate::types::{Id, Metric, Payload, Progress, Reporter, Result, Route, ensure};

/// The options of a search. Chain its methods, or fill in the fields of a default one.
///
/// ```
/// let query = lshdb::Query::nearest(10).recall(0.99).threads(1);
///
/// let mut query = lshdb::Query::default();
/// query.threshold = Some(0.8);
/// assert_eq!(query.most_results(), None);
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Query {
    /// The most results. The default is [`Query::DEFAULT_K`], or with a radius or a threshold, no limit.
    pub k: Option<usize>,
    /// The greatest distance of a result.
    pub radius: Option<f32>,
    /// In place of a radius, the least similarity of a result: see [`Metric::radius_for`].
    pub threshold: Option<f64>,
    /// See [`Query::recall`]. The default is [`Query::DEFAULT_RECALL`].
    pub recall: Option<f64>,
    /// Whether to measure every row.
    pub exact: bool,
    /// See [`Query::route`].
    pub route: Option<Route>,
    /// See [`Query::filter`].
    pub filter: Option<Filter>,
    /// The payload columns to return with each result.
    pub select: Option<Select>,
    /// See [`Query::explain`].
    pub explain: bool,
    /// See [`Query::threads`].
    pub threads: usize,
    pub(crate) progress: Reporter,
}

/// Which payload columns to return.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Select {
    /// Every column of the index.
    All,
    /// These columns, each once.
    Named(Vec<String>),
}

/// The word `all`, or the name of one column.
impl From<&str> for Select {
    fn from(word: &str) -> Self {
        if word == "all" { Select::All } else { Select::Named(vec![word.to_owned()]) }
    }
}

/// What a query asks of an index, once its defaults are filled in and it is checked.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    pub k: Option<usize>,
    pub radius: Option<f32>,
    pub recall: f64,
    pub route: Option<Route>,
}

impl Query {
    /// The number of results of a search that is given no `k`, radius or threshold.
    pub const DEFAULT_K: usize = 10;
    /// The recall that a search aims for unless it is told otherwise.
    pub const DEFAULT_RECALL: f64 = 0.95;

    /// Asks for the `k` nearest rows, or all rows if there are fewer.
    pub fn nearest(k: usize) -> Self {
        Query { k: Some(k), ..Query::default() }
    }

    /// Asks for every row at a distance of `radius` or less.
    pub fn within(radius: f32) -> Self {
        Query::default().radius(radius)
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
        Query { select: Some(Select::Named(columns.into_iter().map(Into::into).collect())), ..self }
    }

    /// Times the stages of each search, for [`Found::timing`](crate::Found::timing).
    pub fn explain(self) -> Self {
        Query { explain: true, ..self }
    }

    /// The expected share of the true results that come back, above 0 and up to 1. A recall of 1 is an exact search.
    pub fn recall(self, recall: f64) -> Self {
        Query { recall: Some(recall), ..self }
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

    /// The most results that one query can have, or `None` for every row within its radius or threshold.
    pub fn most_results(&self) -> Option<usize> {
        self.k.or((self.radius.is_none() && self.threshold.is_none()).then_some(Self::DEFAULT_K))
    }

    pub(crate) fn goal(&self, metric: Metric) -> Result<Goal> {
        if let Some(k) = self.k {
            ensure!((1..=MAX_ROWS).contains(&k), "k must be 1 to {MAX_ROWS}, not {k}");
        }
        if let Some(radius) = self.radius {
            ensure!(self.threshold.is_none(), "give a radius or a threshold, not both");
            ensure!(radius.is_finite(), "the radius must be a finite number, not {radius}");
            let is_possible = radius >= 0.0 || metric == Metric::Ip;
            ensure!(is_possible, "the radius is a distance, so under {metric} it cannot be {radius}");
        }
        let radius = self.threshold.map(|least| metric.radius_for(least)).transpose()?.or(self.radius);
        let recall = self.recall.unwrap_or(Self::DEFAULT_RECALL);
        ensure!(recall > 0.0 && recall <= 1.0, "recall must be above 0 and at most 1, not {recall}");
        let route = if self.exact { Some(Route::Exact) } else { self.route };
        Ok(Goal { k: self.most_results(), radius, recall, route })
    }
}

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
