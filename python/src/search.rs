//! A search's options, and what it is by.

use lshdb::{Content, Cursor, Id, Query};
use pyo3::prelude::*;

use crate::arrays::extract_shaped_ids;
use crate::errors::{InputError, MissingIdError, OrRaise, count};
use crate::filter::{extract_filter, extract_select};
use crate::progress::{Watcher, reading};
use crate::records::Queries;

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
    pub fn answer(&self, py: Python, index: &lshdb::Index, query: &Query) -> PyResult<Vec<lshdb::Found>> {
        let batch = |search: &(dyn Fn(&Query) -> lshdb::Result<Vec<lshdb::Found>> + Sync)| {
            let watcher = Watcher::new(None)?;
            let query = query.clone().progress(watcher.clone());
            watcher.outcome(reading(py, index, || Ok(search(&query)))?)
        };
        match self {
            Subjects::Given(queries) => match queries.content().or_raise()? {
                Content::Vectors(one) if one.values().len() == one.dim() => {
                    Ok(vec![reading(py, index, || index.search(one.values(), query))?])
                }
                rows => batch(&|query| index.search_batch(rows, query)),
            },
            Subjects::Stored(ids, _) => batch(&|query| index.search_ids(ids, query)).map_err(|error| {
                ids.iter()
                    .find(|id| {
                        error.is_instance_of::<InputError>(py)
                            && py.detach(|| index.contains(id)).is_ok_and(|is_there| !is_there)
                    })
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
