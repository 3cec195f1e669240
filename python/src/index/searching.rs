//! The searches of an index.

use lshdb::Query;
use pyo3::prelude::*;

use super::Index;
use crate::errors::{InputError, count, integer, optional_integer};
use crate::found::{Answers, Found};
use crate::progress::Watcher;
use crate::search::{Options, Subjects};

#[pymethods]
impl Index {
    /// The `k` rows nearest to one query, or to each of many. If fewer rows qualify, all of them.
    ///
    /// In place of queries, `id` names a stored row or several. Each is left out of its own results, unless `include_self`.
    /// `recall` is the expected share of the true results that come back. `where` is a `Filter`, or SQL text with
    /// `params`. `select` names the payload columns to return, or is `"all"`. With `group_by`, `k` counts groups of rows
    /// that share a value in that column, and each gives its nearest `group_size`. `after` takes the `cursor` of an answer,
    /// and gives the next page. For one query, `threshold` leaves out rows
    /// of less similarity: of vectors their cosine, of texts and sets their intersection over union. `exact` measures
    /// every row. `route` forces `"links"`, `"buckets"`, `"codes"` or `"exact"`, for diagnosis. A batch uses every core unless
    /// `threads` says otherwise. `explain` records what each query did.
    ///
    /// With a `diversity` from 0 to 1, the results are those of the nearest `candidates` that are also far from each other
    /// (maximal marginal relevance).
    #[pyo3(signature = (
        queries=None, k=10, *, recall=Query::DEFAULT_RECALL, threads=None, r#where=None, params=None, select=None,
        threshold=None, exact=false, route=None, explain=false, id=None, include_self=false, group_by=None,
        group_size=None, after=None, diversity=None, candidates=None,
    ))]
    #[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
    fn search<'py>(
        &self,
        py: Python<'py>,
        queries: Option<&Bound<'py, PyAny>>,
        #[pyo3(from_py_with = integer)] k: i128,
        recall: f64,
        #[pyo3(from_py_with = optional_integer)] threads: Option<i128>,
        r#where: Option<&Bound<'py, PyAny>>,
        params: Option<&Bound<'py, PyAny>>,
        select: Option<&Bound<'py, PyAny>>,
        threshold: Option<f64>,
        exact: bool,
        route: Option<&str>,
        explain: bool,
        id: Option<&Bound<'py, PyAny>>,
        include_self: bool,
        group_by: Option<String>,
        group_size: Option<i128>,
        after: Option<&Bound<'py, PyAny>>,
        diversity: Option<f64>,
        candidates: Option<i128>,
    ) -> PyResult<Found> {
        let index = self.snapshot()?;
        let subjects = Subjects::extract(queries, id, &index)?;
        if threshold.is_some() && !subjects.is_flat() {
            return Err(InputError::new_err("a threshold leaves each query its own count; use range_search"));
        }
        let (k, radius) = (Some(k), None);
        #[rustfmt::skip]
        let mut query = Options {
            k, radius, threshold, recall, r#where, params, select, group_by, group_size, after, include_self, exact, route,
            threads, explain,
        }.query()?;
        (query.diversity, query.candidates) = (diversity, candidates.map(|it| count("candidates", it)).transpose()?);
        let mut found = subjects.answer(py, &index, &query)?;
        if let Some(only) = found.pop_if(|_| subjects.is_flat()) {
            return Found::of_one(py, &index, &query, only);
        }
        let mut answers = Answers::default();
        found.into_iter().for_each(|found| answers.push(found));
        answers.finish(py, &index, &query, None)
    }

    /// The rows at a distance of `radius` or less, or of a similarity of `threshold` or more; or only the nearest `k` of
    /// them. It returns a list with one result a query. The other options are those of `search`.
    #[pyo3(signature = (
        queries=None, radius=None, *, threshold=None, k=None, recall=Query::DEFAULT_RECALL, r#where=None, params=None,
        select=None, exact=false, route=None, threads=None, explain=false, id=None, include_self=false, group_by=None,
        group_size=None, after=None,
    ))]
    #[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
    fn range_search<'py>(
        &self,
        py: Python<'py>,
        queries: Option<&Bound<'py, PyAny>>,
        radius: Option<f32>,
        threshold: Option<f64>,
        k: Option<i128>,
        recall: f64,
        r#where: Option<&Bound<'py, PyAny>>,
        params: Option<&Bound<'py, PyAny>>,
        select: Option<&Bound<'py, PyAny>>,
        exact: bool,
        route: Option<&str>,
        threads: Option<i128>,
        explain: bool,
        id: Option<&Bound<'py, PyAny>>,
        include_self: bool,
        group_by: Option<String>,
        group_size: Option<i128>,
        after: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Vec<Found>> {
        if radius.is_none() && threshold.is_none() {
            return Err(InputError::new_err("give either a threshold or a radius"));
        }
        #[rustfmt::skip]
        let query = Options {
            k, radius, threshold, recall, r#where, params, select, group_by, group_size, after, include_self, exact, route,
            threads, explain,
        }.query()?;
        let index = self.snapshot()?;
        let found = Subjects::extract(queries, id, &index)?.answer(py, &index, &query)?;
        found.into_iter().map(|one| Found::of_one(py, &index, &query, one)).collect()
    }

    /// Every row's `k` nearest others, in the order in which the rows came: 10, or with `radius` or `threshold`, all.
    ///
    /// `query_ids` in the result names the rows. `where` chooses both them and their neighbours. Zero rows and empty texts
    /// are like nothing, and are passed over. The other options are those of `search`.
    #[pyo3(signature = (
        k=None, *, radius=None, threshold=None, recall=Query::DEFAULT_RECALL, r#where=None, params=None, select=None,
        include_self=false, group_by=None, group_size=None, exact=false, threads=None, progress=None,
    ))]
    #[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
    fn neighbors<'py>(
        &self,
        py: Python<'py>,
        k: Option<i128>,
        radius: Option<f32>,
        threshold: Option<f64>,
        recall: f64,
        r#where: Option<&Bound<'py, PyAny>>,
        params: Option<&Bound<'py, PyAny>>,
        select: Option<&Bound<'py, PyAny>>,
        include_self: bool,
        group_by: Option<String>,
        group_size: Option<i128>,
        exact: bool,
        threads: Option<i128>,
        progress: Option<&Bound<PyAny>>,
    ) -> PyResult<Found> {
        let (index, watcher) = (self.snapshot()?, Watcher::new(progress)?);
        #[rustfmt::skip]
        let query = Options {
            k, radius, threshold, recall, r#where, params, select, group_by, group_size, after: None, include_self, exact,
            route: None, threads, explain: false,
        }.query()?.progress(watcher.clone());
        let (mut ids, mut answers) = (Vec::new(), Answers::default());
        watcher.outcome(py.detach(|| {
            index.neighbors(&query)?.try_for_each(|row| row.map(|(id, found)| (ids.push(id), answers.push(found)).1))
        }))?;
        answers.finish(py, &index, &query, Some(&ids))
    }
}
