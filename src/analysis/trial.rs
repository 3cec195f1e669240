//! Searches, scored against exact ones.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::mean;
use crate::types::Reporter;
use crate::{Content, Found, Index, Query, Records, Result, Route};

/// Searches are timed until the queries run out, or for this long.
const TIMING: Duration = Duration::from_millis(250);

/// What searches at one recall delivered, and what they cost. Counts and times are means over the queries.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Rung {
    /// The recall asked for. 1 is the exact search.
    pub asked: f64,
    /// The share of the true results that came back.
    pub recall: f64,
    /// The standard error of that share.
    pub standard_error: f64,
    /// The mean recall of the tenth of the queries that did worst.
    pub worst_tenth: f64,
    /// The share of the queries that found none of their true results.
    pub found_nothing: f64,
    /// The route that most queries took.
    pub route: Route,
    /// Buckets probed.
    pub buckets: f64,
    /// Codes compared with the query.
    pub candidates: f64,
    /// Rows read and measured exactly.
    pub rows_read: f64,
    /// The time of a single query, on one thread.
    pub microseconds: f64,
}

/// Queries that are either strangers to the index, or rows of it with their ids: a row is no neighbour of itself.
#[derive(Clone)]
pub struct Queries(pub Records);

impl Queries {
    pub fn stored(index: &Index, count: usize) -> Result<Self> {
        index.sample(count).map(Queries)
    }

    pub fn are_stored(&self) -> bool {
        self.0.ids.is_some()
    }

    pub fn content(&self) -> Result<Content<'_>> {
        self.0.batch().map(|batch| batch.content())
    }

    /// At most `count` of them, spread evenly.
    pub fn thinned(&self, count: usize) -> Self {
        let (step, mut records) = (self.0.len().div_ceil(count).max(1), self.0.clone());
        records.retain(|row| row % step == 0);
        Queries(records)
    }
}

/// An index, and how its searches are to be run.
#[derive(Clone, Copy)]
pub struct Searcher<'a> {
    pub index: &'a Index,
    pub threads: usize,
    /// Rows beyond it are not looked for.
    pub radius: Option<f32>,
    pub progress: &'a Reporter,
}

impl Searcher<'_> {
    fn query(self, queries: &Queries, k: usize, recall: f64, route: Option<Route>) -> Query {
        let k = k.min(self.index.len()).max(1) + usize::from(queries.are_stored());
        let query = Query::nearest(k).recall(recall).threads(self.threads).progress(self.progress.clone());
        Query { radius: self.radius, route, ..query }
    }

    fn answer(self, queries: &Queries, k: usize, query: &Query) -> Result<Vec<Found>> {
        let mut answers = self.index.search_batch(queries.content()?, query)?;
        for (found, own) in answers.iter_mut().zip(queries.0.ids.iter().flatten()) {
            if let Some(place) = found.ids.iter().position(|id| id == own) {
                found.ids.remove(place);
                found.distances.remove(place);
            }
            found.ids.truncate(k);
            found.distances.truncate(k);
        }
        Ok(answers)
    }

    /// The same, looking at any distance.
    pub fn unbounded(self) -> Self {
        Searcher { radius: None, ..self }
    }

    /// The `k` nearest rows of each query.
    pub fn exact(self, queries: &Queries, k: usize) -> Result<Vec<Found>> {
        self.answer(queries, k, &self.query(queries, k, 1.0, Some(Route::Exact)))
    }
}

/// Queries with their true neighbours.
pub struct Trial<'a> {
    pub searcher: Searcher<'a>,
    pub queries: &'a Queries,
    pub k: usize,
    pub truth: Vec<Found>,
}

impl<'a> Trial<'a> {
    /// `None` if no query has a row to find.
    pub fn new(searcher: Searcher<'a>, queries: &'a Queries, k: usize) -> Result<Option<Self>> {
        let truth = searcher.exact(queries, k)?;
        let has_neighbours = truth.iter().any(|found| !found.ids.is_empty());
        Ok(has_neighbours.then_some(Trial { searcher, queries, k, truth }))
    }

    pub fn rung(&self, asked: f64, route: Option<Route>) -> Result<Rung> {
        let Trial { searcher, queries, k, .. } = *self;
        let query = searcher.query(queries, k, asked, route);
        let is_truth = asked >= 1.0 && route.is_none();
        let searched = if is_truth { Vec::new() } else { searcher.answer(queries, k, &query)? };
        let answers = if is_truth { &self.truth } else { &searched };

        let mut recalls: Vec<f64> =
            answers.iter().zip(&self.truth).filter_map(|(found, truth)| recall(found, truth)).collect();
        let recall = mean(recalls.iter().copied());
        let variance = mean(recalls.iter().map(|one| (one - recall).powi(2)));
        recalls.sort_by(f64::total_cmp);
        let work = |count: fn(&Found) -> usize| mean(answers.iter().map(|found| count(found) as f64));
        let taken = |route: &&Route| Reverse(answers.iter().filter(|found| found.work.route == **route).count());
        Ok(Rung {
            asked,
            recall,
            standard_error: (variance / (recalls.len() - 1).max(1) as f64).sqrt(),
            worst_tenth: mean(recalls[..recalls.len().div_ceil(10)].iter().copied()),
            found_nothing: mean(recalls.iter().map(|&one| f64::from(one == 0.0))),
            route: *Route::ALL.iter().min_by_key(taken).unwrap_or(&Route::Exact),
            buckets: work(|found| found.work.buckets),
            candidates: work(|found| found.work.candidates),
            rows_read: work(|found| found.work.rows_read),
            microseconds: self.time(&query)?,
        })
    }

    /// The batch has gone before, so blocks are already checked and in memory, as they are in a running service.
    fn time(&self, query: &Query) -> Result<f64> {
        let (index, started, mut done) = (self.searcher.index, Instant::now(), 0.0);
        let queries = self.queries.content()?;
        for at in 0..queries.len() {
            match queries.slice(at..at + 1) {
                Content::Vectors(one) => index.search(one.values(), query)?,
                Content::Documents(one) => index.search_document(&one[0], query)?,
            };
            done += 1.0;
            if started.elapsed() > TIMING {
                break;
            }
        }
        Ok(started.elapsed().as_secs_f64() * 1e6 / done)
    }
}

/// By distance and not by id, so that any of several tied rows counts. `None` if there is nothing to find.
fn recall(found: &Found, truth: &Found) -> Option<f64> {
    let last = truth.distances.last()?;
    Some(found.distances.iter().filter(|&distance| distance <= last).count() as f64 / truth.distances.len() as f64)
}
