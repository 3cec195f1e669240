use serde::Serialize;

use super::{Collisions, Comparison, Drift, Rung};
use crate::Info;

/// What [`Index::eval`](crate::Index::eval) measured. If no query has a row to find, there are no collisions and no ladder.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// Where the index is.
    pub path: String,
    /// The queries used.
    pub queries: usize,
    /// Whether they were stored rows, each searched for with itself left out.
    pub stored_queries: bool,
    /// Results for each query.
    pub k: usize,
    /// The least similarity of the rows looked for, if there is one.
    pub threshold: Option<f64>,
    /// The queries that have a row to find. Recall is measured on these.
    pub queries_with_results: usize,
    /// The recall asked for.
    pub asked: f64,
    /// The recall that searches at `asked` delivered.
    pub recall: Option<f64>,
    /// The least that they had to.
    pub min_recall: Option<f64>,
    /// Whether they did, if there is such a least. An index with nothing to find does not pass.
    pub passed: Option<bool>,
    /// What to make of it all, in words.
    pub advice: Vec<String>,
    /// Recall and cost as the recall asked for rises. The last rung is the exact search.
    pub ladder: Vec<Rung>,
    /// The odds of one hash value agreeing and of becoming a candidate, from near to far. A store has none until
    /// it is large enough for hash tables.
    pub collisions: Vec<Collisions>,
    /// The queries against the stored rows, if any were given.
    pub drift: Option<Drift>,
    /// The families side by side, if that was asked for.
    pub comparison: Option<Comparison>,
    /// The index itself.
    pub info: Info,
}

impl Evaluation {
    /// The rung of the recall asked for.
    pub(super) fn rung(&self) -> Option<&Rung> {
        self.ladder.iter().find(|rung| rung.asked == self.asked)
    }
}
