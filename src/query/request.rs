//! The one request that every interface fills in, with its defaults and checks.

use super::Cursor;
use crate::filter::Filter;
use crate::types::limits::{MAX_CANDIDATES, MAX_ROWS};
use crate::types::{Metric, Progress, Reporter, Result, Route, ensure};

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
    /// See [`Query::group_by`].
    pub group_by: Option<String>,
    /// The most rows of each group. The default is 1.
    pub group_size: Option<usize>,
    /// See [`Query::diversity`].
    pub diversity: Option<f64>,
    /// See [`Query::candidates`].
    pub candidates: Option<usize>,
    /// See [`Query::after`]. A batch takes one for each query.
    pub after: Vec<Cursor>,
    /// Whether a search by a stored row may return that row.
    pub include_self: bool,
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

    /// Returns the nearest `size` rows of each of the nearest groups, and makes `k` count groups. A group is the rows with one
    /// value in a payload column; those with null are one too. It is as near as its nearest row.
    pub fn group_by(self, column: impl Into<String>, size: usize) -> Self {
        Query { group_by: Some(column.into()), group_size: Some(size), ..self }
    }

    /// Chooses results that are also far from each other, by maximal marginal relevance. The nearest row comes first. Each next
    /// one has the least `(1 − diversity) × its distance − diversity × its distance to the nearest chosen row`. So 0 is a
    /// plain search, and 1 seeks only spread.
    pub fn diversity(self, diversity: f64) -> Self {
        Query { diversity: Some(diversity), ..self }
    }

    /// How many of the nearest rows [`Query::diversity`] chooses from. The default is five times `k`.
    pub fn candidates(self, candidates: usize) -> Self {
        Query { candidates: Some(candidates), ..self }
    }

    /// Returns the page that follows the one which ended at `cursor`, for the same query and options. Only `k` may change.
    /// No row comes twice, and each page has the recall asked for.
    pub fn after(self, cursor: Cursor) -> Self {
        Query { after: vec![cursor], ..self }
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

    /// The most rows that one query is searched for: its results, or the candidates for diverse ones.
    pub fn most_candidates(&self) -> Option<usize> {
        let k = self.most_results()?;
        let default = if self.diversity.is_some() { k.saturating_mul(5).min(MAX_CANDIDATES).max(k) } else { k };
        Some(self.candidates.unwrap_or(default))
    }

    fn check_diversity(&self) -> Result<()> {
        let Some(diversity) = self.diversity else {
            ensure!(self.candidates.is_none(), "candidates need a diversity to be chosen by");
            return Ok(());
        };
        ensure!((0.0..=1.0).contains(&diversity), "the diversity must be from 0 to 1, not {diversity}");
        ensure!(self.group_by.is_none() && self.after.is_empty(), "diverse results do not come in groups or pages");
        let (k, candidates) = self.most_results().zip(self.most_candidates()).unwrap_or_default();
        ensure!(k > 0, "with a radius or a threshold, a diversity needs a k");
        ensure!(
            (k..=MAX_CANDIDATES).contains(&candidates),
            "the candidates must be at least k, which is {k}, and at most {MAX_CANDIDATES}, not {candidates}"
        );
        Ok(())
    }

    pub(crate) fn goal(&self, metric: Metric) -> Result<Goal> {
        if let Some(k) = self.k {
            ensure!((1..=MAX_ROWS).contains(&k), "k must be 1 to {MAX_ROWS}, not {k}");
        }
        if let Some(size) = self.group_size {
            ensure!(self.group_by.is_some(), "a group size needs a column to group by");
            ensure!((1..=MAX_ROWS).contains(&size), "the group size must be 1 to {MAX_ROWS}, not {size}");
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
        self.check_diversity()?;
        Ok(Goal { k: self.most_candidates(), radius, recall, route })
    }
}

impl Goal {
    /// The same, but allowed only a `share` of its misses.
    pub fn missing(self, share: f64) -> Goal {
        Goal { recall: 1.0 - (1.0 - self.recall) * share, ..self }
    }
}
