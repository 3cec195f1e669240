//! A search's answers.

use lshdb::{Cursor, Explanation, Id, Payload, Query, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyList, PySlice, PyString, PyTuple};

use crate::arrays::{array, id_array};
use crate::errors::OrRaise;
use crate::values::{PayloadDicts, to_object};

/// The answer to a search: nearest first, and equal distances in the order of their ids.
///
/// Where the queries of a batch have unequal numbers of results, `ids` and `distances` hold an array for each.
/// It unpacks as `ids, distances = found`.
#[pyclass(frozen, module = "lshdb")]
pub struct Found {
    /// An array of `uint64` or of `str`, of shape `(queries, k)`, or `(k,)` for one query.
    #[pyo3(get)]
    ids: Py<PyAny>,
    /// The exact distances, as `float32`, in the same shape.
    #[pyo3(get)]
    distances: Py<PyAny>,
    /// With `select`, a dict for each result, in lists of the same shape.
    #[pyo3(get)]
    payloads: Option<Py<PyAny>>,
    /// With `explain=True`, a dict for each query: its route, its work and the microseconds of each stage.
    #[pyo3(get)]
    explain: Option<Py<PyAny>>,
    /// With `group_by`, the value of each result's group, in lists of the same shape.
    #[pyo3(get)]
    groups: Option<Py<PyAny>>,
    /// From `neighbors`, the id of the row that each query was.
    #[pyo3(get)]
    query_ids: Option<Py<PyAny>>,
    /// The selected columns, if there is no result to tell them.
    #[pyo3(get, name = "_columns")]
    columns: Vec<String>,
    cursors: Cursors,
}

/// They become text only if they are asked for.
enum Cursors {
    One(Option<Cursor>),
    Each(Vec<Option<Cursor>>),
    Written(Py<PyAny>),
}

#[pymethods]
impl Found {
    /// The text to pass as `after` for the next page, or a list with one for each query. A page without rows has `None`.
    #[getter]
    fn cursor(&self, py: Python) -> PyResult<Py<PyAny>> {
        let text = |cursor: &Option<Cursor>| cursor.as_ref().map(|cursor| PyString::new(py, &cursor.to_string()));
        match &self.cursors {
            Cursors::One(cursor) => text(cursor).into_py_any(py),
            Cursors::Each(cursors) => PyList::new(py, cursors.iter().map(text))?.into_py_any(py),
            Cursors::Written(written) => Ok(written.clone_ref(py)),
        }
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        PyTuple::new(py, [&self.ids, &self.distances])?.try_iter()
    }

    /// A table of pyarrow with a row for each result: `query`, `rank`, `id`, `distance`, any `group`, and the payloads.
    fn to_arrow<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("lshdb._results")?.call_method1("to_arrow", (this,))
    }

    /// A frame of pandas with the columns of `to_arrow`.
    fn to_pandas<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("lshdb._results")?.call_method1("to_pandas", (this,))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let Found { ids, distances, payloads, explain, groups, query_ids, columns, .. } = this.get();
        let fields = (ids, distances, payloads, explain, groups, query_ids, this.get().cursor(this.py())?, columns);
        (this.get_type().getattr("_from_fields")?, fields).into_bound_py_any(this.py())
    }

    #[staticmethod]
    #[pyo3(signature = (ids, distances, payloads, explain, groups, query_ids, cursor, columns=Vec::new()))]
    #[allow(clippy::too_many_arguments, reason = "one for each field")]
    fn _from_fields(
        ids: Py<PyAny>,
        distances: Py<PyAny>,
        payloads: Option<Py<PyAny>>,
        explain: Option<Py<PyAny>>,
        groups: Option<Py<PyAny>>,
        query_ids: Option<Py<PyAny>>,
        cursor: Py<PyAny>,
        columns: Vec<String>,
    ) -> Self {
        Found { ids, distances, payloads, explain, groups, query_ids, columns, cursors: Cursors::Written(cursor) }
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!("Found(ids={}, distances={})", self.ids.bind(py).repr()?, self.distances.bind(py).repr()?))
    }
}

impl Found {
    /// The answer to a query that came by itself.
    pub fn of_one(py: Python, index: &lshdb::Index, query: &Query, found: lshdb::Found) -> PyResult<Self> {
        let (shape, cursor) = ([found.ids.len()], found.cursor());
        Ok(Found {
            explain: found.explanation().map(|it| pythonize::pythonize(py, &[it][..])).transpose()?.map(Bound::unbind),
            ids: id_array(py, &shape, found.ids.iter(), index.has_text_ids())?.unbind(),
            distances: array(py, &shape, found.distances)?.unbind(),
            payloads: found.payloads.map(|payloads| PayloadDicts::new(py).list(&payloads)).transpose()?,
            groups: found.groups.map(|groups| value_list(py, &groups)).transpose()?,
            query_ids: None,
            columns: untold_columns(index, query, shape[0])?,
            cursors: Cursors::One(cursor),
        })
    }
}

fn untold_columns(index: &lshdb::Index, query: &Query, results: usize) -> PyResult<Vec<String>> {
    let select = query.select.as_ref().filter(|_| results == 0);
    select.map_or(Ok(Vec::new()), |select| index.selected_columns(select)).or_raise()
}

fn value_list(py: Python, values: &[Value]) -> PyResult<Py<PyAny>> {
    values.iter().map(|value| to_object(py, value)).collect::<PyResult<Vec<_>>>()?.into_py_any(py)
}

/// The answers to many queries, one after another.
#[derive(Default)]
pub struct Answers {
    counts: Vec<usize>,
    ids: Vec<Id>,
    distances: Vec<f32>,
    payloads: Vec<Vec<Payload>>,
    groups: Vec<Vec<Value>>,
    explained: Vec<Explanation>,
    cursors: Vec<Option<Cursor>>,
}

impl Answers {
    pub fn push(&mut self, found: lshdb::Found) {
        self.counts.push(found.ids.len());
        self.cursors.push(found.cursor());
        self.explained.extend(found.explanation());
        if self.ids.is_empty() {
            (self.ids, self.distances) = (found.ids, found.distances);
        } else {
            self.ids.extend(found.ids);
            self.distances.extend(found.distances);
        }
        self.payloads.extend(found.payloads);
        self.groups.extend(found.groups);
    }

    /// Without any query, the arrays have `k` columns.
    pub fn finish(self, py: Python, index: &lshdb::Index, query: &Query, query_ids: Option<&[Id]>) -> PyResult<Found> {
        let k = query.most_results().unwrap_or(0);
        let each = self.counts.first().map_or_else(|| k.min(index.searchable_rows()), |&count| count);
        let is_even = self.counts.iter().all(|&count| count == each);
        let shape: &[usize] = if is_even { &[self.counts.len(), each] } else { &[self.ids.len()] };
        let by_query = |all: Bound<PyAny>| {
            if is_even {
                return Ok(all.unbind());
            }
            let mut end = 0;
            let own = self.counts.iter().map(|&count| {
                end += count as isize;
                all.get_item(PySlice::new(py, end - count as isize, end, 1)).map(Bound::unbind)
            });
            array(py, &[self.counts.len()], own.collect::<PyResult<_>>()?).map(Bound::unbind)
        };
        let lists = |lists: Vec<Py<PyAny>>| (!lists.is_empty()).then(|| lists.into_py_any(py)).transpose();
        let (mut dicts, are_text) = (PayloadDicts::new(py), index.has_text_ids());
        let explain = (!self.explained.is_empty()).then(|| pythonize::pythonize(py, &self.explained));
        Ok(Found {
            ids: by_query(id_array(py, shape, self.ids.iter(), are_text)?)?,
            distances: by_query(array(py, shape, self.distances)?)?,
            payloads: lists(self.payloads.iter().map(|payloads| dicts.list(payloads)).collect::<PyResult<_>>()?)?,
            groups: lists(self.groups.iter().map(|groups| value_list(py, groups)).collect::<PyResult<_>>()?)?,
            explain: explain.transpose()?.map(Bound::unbind),
            query_ids: query_ids
                .map(|ids| id_array(py, &[ids.len()], ids.iter(), are_text))
                .transpose()?
                .map(Bound::unbind),
            columns: untold_columns(index, query, self.ids.len())?,
            cursors: Cursors::Each(self.cursors),
        })
    }
}
