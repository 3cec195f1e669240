//! A search's options and answers.

use lshdb::{Content, Cursor, Explanation, Id, Payload, Query, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyList, PySlice, PyString};

use crate::arrays::{array, extract_shaped_ids, id_array};
use crate::errors::{InputError, MissingIdError, OrRaise, count};
use crate::events::logged;
use crate::filter::{extract_filter, extract_select};
use crate::progress::Watcher;
use crate::records::Queries;
use crate::values::{PayloadDicts, to_object};

type Object<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

/// The keywords that every kind of search takes.
pub struct Options<'a, 'py> {
    pub k: Option<i128>,
    pub radius: Option<f32>,
    pub threshold: Option<f64>,
    pub recall: f64,
    pub r#where: Object<'a, 'py>,
    pub params: Object<'a, 'py>,
    pub select: Object<'a, 'py>,
    pub group_by: Option<String>,
    pub group_size: Option<i128>,
    pub after: Object<'a, 'py>,
    pub include_self: bool,
    pub exact: bool,
    pub route: Option<&'a str>,
    pub threads: Option<i128>,
    pub explain: bool,
}

impl Options<'_, '_> {
    #[inline]
    pub fn query(self) -> PyResult<Query> {
        let mut query = Query::default().recall(self.recall).threads(count("threads", self.threads.unwrap_or(0))?);
        query.k = self.k.map(|k| count("k", k)).transpose()?;
        (query.radius, query.threshold) = (self.radius, self.threshold);
        (query.exact, query.explain, query.include_self) = (self.exact, self.explain, self.include_self);
        query.route = self.route.map(str::parse).transpose().or_raise()?;
        query.filter = extract_filter(self.r#where, self.params)?;
        query.select = self.select.map(extract_select).transpose()?;
        query.group_by = self.group_by;
        query.group_size = self.group_size.map(|size| count("group_size", size)).transpose()?;
        query.after = self.after.map_or(Ok(Vec::new()), extract_cursors)?;
        Ok(query)
    }
}

fn extract_cursors(after: &Bound<PyAny>) -> PyResult<Vec<Cursor>> {
    let texts = after.extract::<String>().map(|text| vec![text]).or_else(|_| after.extract::<Vec<String>>());
    let refusal =
        "after takes a cursor, or a list with one for each query; a query whose cursor is None has no more pages";
    texts.map_err(|_| InputError::new_err(refusal))?.iter().map(|text| text.parse().or_raise()).collect()
}

/// The answer to a search: nearest first, and equal distances in the order of their ids.
///
/// Where the queries of a batch have unequal numbers of results, `ids` and `distances` hold an array for each.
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

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let Found { ids, distances, payloads, explain, groups, query_ids, .. } = this.get();
        let fields = (ids, distances, payloads, explain, groups, query_ids, this.get().cursor(this.py())?);
        (this.get_type().getattr("_from_fields")?, fields).into_bound_py_any(this.py())
    }

    #[staticmethod]
    fn _from_fields(
        ids: Py<PyAny>,
        distances: Py<PyAny>,
        payloads: Option<Py<PyAny>>,
        explain: Option<Py<PyAny>>,
        groups: Option<Py<PyAny>>,
        query_ids: Option<Py<PyAny>>,
        cursor: Py<PyAny>,
    ) -> Self {
        Found { ids, distances, payloads, explain, groups, query_ids, cursors: Cursors::Written(cursor) }
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!("Found(ids={}, distances={})", self.ids.bind(py).repr()?, self.distances.bind(py).repr()?))
    }
}

impl Found {
    /// The answer to a query that came by itself.
    pub fn of_one(py: Python, index: &lshdb::Index, found: lshdb::Found) -> PyResult<Self> {
        let (shape, cursor) = ([found.ids.len()], found.cursor());
        Ok(Found {
            explain: found.explanation().map(|it| pythonize::pythonize(py, &[it][..])).transpose()?.map(Bound::unbind),
            ids: id_array(py, &shape, found.ids.iter(), index.has_text_ids())?.unbind(),
            distances: array(py, &shape, found.distances)?.unbind(),
            payloads: found.payloads.map(|payloads| PayloadDicts::new(py).list(&payloads)).transpose()?,
            groups: found.groups.map(|groups| value_list(py, &groups)).transpose()?,
            query_ids: None,
            cursors: Cursors::One(cursor),
        })
    }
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
    pub fn finish(self, py: Python, index: &lshdb::Index, k: usize, query_ids: Option<&[Id]>) -> PyResult<Found> {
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
            cursors: Cursors::Each(self.cursors),
        })
    }
}

/// What a search is by.
pub enum Subjects<'py> {
    Given(Queries<'py>),
    /// Ids, and whether one came by itself.
    Stored(Vec<Id>, bool),
}

impl<'py> Subjects<'py> {
    #[inline]
    pub fn extract(queries: Object<'_, 'py>, id: Object<'_, 'py>, index: &lshdb::Index) -> PyResult<Self> {
        match (queries, id) {
            (Some(queries), None) => Queries::extract(queries, index).map(Subjects::Given),
            (None, Some(ids)) => extract_shaped_ids(ids).map(|(ids, shape)| Subjects::Stored(ids, shape.is_empty())),
            _ => Err(InputError::new_err("give either queries, or the id of a stored row")),
        }
    }

    pub fn is_flat(&self) -> bool {
        match self {
            Subjects::Given(queries) => queries.is_flat(),
            Subjects::Stored(_, is_flat) => *is_flat,
        }
    }

    /// Searches without the GIL. A batch can be interrupted.
    pub fn answer(&self, py: Python, index: &lshdb::Index, query: Query) -> PyResult<Vec<lshdb::Found>> {
        let batch = |query: Query, search: &(dyn Fn(&Query) -> lshdb::Result<Vec<lshdb::Found>> + Sync)| {
            let watcher = Watcher::new(None)?;
            let query = query.progress(watcher.clone());
            watcher.outcome(py.detach(|| search(&query)))
        };
        match self {
            Subjects::Given(queries) => match queries.content().or_raise()? {
                Content::Vectors(one) if one.values().len() == one.dim() => {
                    Ok(vec![logged(py, || index.search(one.values(), &query))?])
                }
                rows => batch(query, &|query| index.search_batch(rows, query)),
            },
            Subjects::Stored(ids, _) => batch(query, &|query| index.search_ids(ids, query)).map_err(|error| {
                ids.iter()
                    .find(|id| index.contains(id).is_ok_and(|is_there| !is_there))
                    .map_or(error, |id| missing_id(index, id))
            }),
        }
    }
}

pub fn missing_id(index: &lshdb::Index, id: &Id) -> PyErr {
    let is_of_kind = index.has_text_ids() == id.as_text().is_some();
    let kind = if is_of_kind { "" } else { ", which is not of the index's kind" };
    MissingIdError::new_err(format!("no row has the id {id}{kind}"))
}
