//! A search's options and answers.

use lshdb::{Query, Route, Rows};
use pyo3::prelude::*;

use crate::arrays::{Vectors, array, id_array};
use crate::errors::{OrRaise, count};
use crate::progress::Watcher;

/// The answer to a search: nearest first, and equal distances in the order of their ids.
#[pyclass(frozen, get_all, module = "lshdb")]
pub struct Found {
    /// An array of `uint64` or of `str`, of shape `(queries, k)`, or `(k,)` for one query.
    ids: Py<PyAny>,
    /// The exact distances, as `float32`, in the same shape.
    distances: Py<PyAny>,
    /// With `explain=True`, a dict for each query: its route, its work and the microseconds of each stage.
    explain: Option<Py<PyAny>>,
}

#[pymethods]
impl Found {
    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!("Found(ids={}, distances={})", self.ids.bind(py).repr()?, self.distances.bind(py).repr()?))
    }
}

impl Found {
    /// Joins answers that together fill `shape`.
    pub fn new(py: Python, index: &lshdb::Index, found: &[lshdb::Found], shape: &[usize]) -> PyResult<Self> {
        let explained: Vec<_> = found.iter().filter_map(lshdb::Found::explanation).collect();
        Ok(Found {
            ids: id_array(py, shape, found.iter().flat_map(|found| &found.ids), index.has_text_ids())?.unbind(),
            distances: array(py, shape, found.iter().flat_map(|found| &found.distances).copied().collect())?.unbind(),
            explain: (!explained.is_empty())
                .then(|| pythonize::pythonize(py, &explained))
                .transpose()?
                .map(Bound::unbind),
        })
    }
}

/// The options that every kind of search takes.
pub struct Options<'a> {
    pub recall: f64,
    pub exact: bool,
    pub route: Option<&'a str>,
    pub threads: Option<i128>,
    pub explain: bool,
}

impl Options<'_> {
    pub fn run(self, py: Python, index: &lshdb::Index, query: Query, queries: &Vectors) -> PyResult<Vec<lshdb::Found>> {
        let mut query = query.recall(self.recall).threads(count("threads", self.threads.unwrap_or(0))?);
        if let Some(route) = self.exact.then_some(Route::Exact).or(self.route.map(str::parse).transpose().or_raise()?) {
            query = query.route(route);
        }
        if self.explain {
            query = query.explain();
        }
        if queries.values.len() == queries.dim && queries.dim > 0 {
            return Ok(vec![py.detach(|| index.search(&queries.values, &query)).or_raise()?]);
        }
        let (rows, watcher) = (Rows::new(&queries.values, queries.dim).or_raise()?, Watcher::new(None)?);
        let query = query.progress(watcher.clone());
        watcher.outcome(py.detach(|| index.search_batch(rows, &query)))
    }
}
