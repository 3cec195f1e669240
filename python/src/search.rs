//! A search's options and answers.

use lshdb::{Content, Query};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arrays::{array, id_array};
use crate::errors::OrRaise;
use crate::events::logged;
use crate::progress::Watcher;
use crate::records::Queries;
use crate::values::payload_dict;

/// The answer to a search: nearest first, and equal distances in the order of their ids.
#[pyclass(frozen, get_all, module = "lshdb")]
pub struct Found {
    /// An array of `uint64` or of `str`, of shape `(queries, k)`, or `(k,)` for one query.
    ids: Py<PyAny>,
    /// The exact distances, as `float32`, in the same shape.
    distances: Py<PyAny>,
    /// With `select`, a dict for each result, in lists of the same shape.
    payloads: Option<Py<PyAny>>,
    /// With `explain=True`, a dict for each query: its route, its work and the microseconds of each stage.
    explain: Option<Py<PyAny>>,
}

#[pymethods]
impl Found {
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let Found { ids, distances, payloads, explain } = this.get();
        (this.get_type().getattr("_from_fields")?, (ids, distances, payloads, explain)).into_bound_py_any(this.py())
    }

    #[staticmethod]
    fn _from_fields(
        ids: Py<PyAny>,
        distances: Py<PyAny>,
        payloads: Option<Py<PyAny>>,
        explain: Option<Py<PyAny>>,
    ) -> Self {
        Found { ids, distances, payloads, explain }
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!("Found(ids={}, distances={})", self.ids.bind(py).repr()?, self.distances.bind(py).repr()?))
    }
}

impl Found {
    /// Joins answers that together fill `shape`.
    pub fn new(py: Python, index: &lshdb::Index, found: &[lshdb::Found], shape: &[usize]) -> PyResult<Self> {
        let explained: Vec<_> = found.iter().filter_map(lshdb::Found::explanation).collect();
        let explain = (!explained.is_empty()).then(|| pythonize::pythonize(py, &explained)).transpose()?;
        Ok(Found {
            ids: id_array(py, shape, found.iter().flat_map(|found| &found.ids), index.has_text_ids())?.unbind(),
            distances: array(py, shape, found.iter().flat_map(|found| &found.distances).copied().collect())?.unbind(),
            payloads: payloads(py, found, shape.len() == 1)?,
            explain: explain.map(Bound::unbind),
        })
    }
}

fn payloads(py: Python, found: &[lshdb::Found], is_flat: bool) -> PyResult<Option<Py<PyAny>>> {
    let selected = found.iter().map_while(|found| found.payloads.as_ref());
    let lists = selected.map(|payloads| payloads.iter().map(|payload| payload_dict(py, payload)).collect());
    match &lists.collect::<PyResult<Vec<Vec<_>>>>()?[..] {
        [] => Ok(None),
        [only] if is_flat => only.into_py_any(py).map(Some),
        lists => lists.into_py_any(py).map(Some),
    }
}

/// Searches without the GIL. A batch can be interrupted.
pub fn answer(py: Python, index: &lshdb::Index, queries: &Queries, query: Query) -> PyResult<Vec<lshdb::Found>> {
    let rows = queries.content().or_raise()?;
    if let Content::Vectors(one) = rows
        && one.values().len() == one.dim()
    {
        return Ok(vec![logged(py, || index.search(one.values(), &query))?]);
    }
    let watcher = Watcher::new(None)?;
    let query = query.progress(watcher.clone());
    watcher.outcome(py.detach(|| index.search_batch(rows, &query)))
}
