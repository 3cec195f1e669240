//! The arguments `where`, `params` and `select`.

use lshdb::{Select, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyMapping, PyString, PyTuple};

use crate::arrays::extract_shaped_ids;
use crate::errors::{InputError, OrRaise};
use crate::spelling::{self, Params};
use crate::values::{extract_parameter, extract_text, to_object};

/// Which rows a search may return: a condition in SQL's spelling, parsed once. `a & b` admits what both admit,
/// `a | b` what either does, and `~a` what SQL's `NOT` does.
///
/// `params` is a list for `?`, or a dict for `:name`. In an `IN`, a list or a set stands for its items.
#[pyclass(frozen, module = "lshdb")]
pub struct Filter {
    native: lshdb::Filter,
    /// What it was made of, for a service to make it again.
    json: String,
}

#[pymethods]
impl Filter {
    #[new]
    #[pyo3(signature = (condition, params=None))]
    fn new(condition: &Bound<PyAny>, params: Option<&Bound<PyAny>>) -> PyResult<Self> {
        let (condition, params) = extract_sql(condition, params)?;
        Ok(Filter { native: parse(condition, &params)?, json: spelling::of_sql(condition, &params) })
    }

    /// Admits the rows with these ids.
    #[staticmethod]
    fn ids(ids: &Bound<PyAny>) -> PyResult<Self> {
        let ids = extract_shaped_ids(ids)?.0;
        Ok(Filter { json: spelling::of_ids(&ids), native: lshdb::Filter::ids(ids) })
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let Filter { native, json } = this.get();
        (this.get_type().getattr("_from_bytes")?, (PyBytes::new(this.py(), &native.to_bytes()), json))
            .into_bound_py_any(this.py())
    }

    #[staticmethod]
    fn _from_bytes(bytes: &[u8], json: String) -> PyResult<Self> {
        Ok(Filter { native: lshdb::Filter::from_bytes(bytes).or_raise()?, json })
    }

    fn __and__(&self, other: &Filter) -> Self {
        Filter { native: self.native.and(&other.native), json: spelling::joined("and", [&self.json, &other.json]) }
    }

    fn __or__(&self, other: &Filter) -> Self {
        Filter { native: self.native.or(&other.native), json: spelling::joined("or", [&self.json, &other.json]) }
    }

    fn __invert__(&self) -> Self {
        Filter { native: !self.native.clone(), json: spelling::negated(&self.json) }
    }
}

fn extract_sql<'a>(condition: &'a Bound<PyAny>, params: Option<&Bound<PyAny>>) -> PyResult<(&'a str, Params)> {
    let Ok(condition) = condition.cast::<PyString>() else {
        return Err(InputError::new_err("a filter is SQL text or an lshdb.Filter; for ids, use Filter.ids"));
    };
    let condition = extract_text(condition)?;
    let Some(params) = params else { return Ok((condition, Params::Listed(Vec::new()))) };
    if params.is_instance_of::<PyList>() || params.is_instance_of::<PyTuple>() {
        let values = params.try_iter()?.map(|value| extract_parameter(&value?)).collect::<PyResult<Vec<_>>>()?;
        return Ok((condition, Params::Listed(values)));
    }
    let named = params.cast::<PyMapping>().ok().and_then(|params| params.items().ok()?.extract().ok());
    let named: Vec<(String, Bound<PyAny>)> =
        named.ok_or_else(|| InputError::new_err("params must be a list of values, or a dict of them by name"))?;
    let values = named.into_iter().map(|(name, value)| Ok((name, extract_parameter(&value)?)));
    Ok((condition, Params::Named(values.collect::<PyResult<_>>()?)))
}

fn parse(condition: &str, params: &Params) -> PyResult<lshdb::Filter> {
    match params {
        Params::Listed(values) => lshdb::Filter::sql(condition, values).or_raise(),
        Params::Named(values) => lshdb::Filter::sql_named(condition, values).or_raise(),
    }
}

/// What `of_ready` makes of a `Filter`, or `of_sql` of a text with its parameters.
fn extract_either<T>(
    filter: Option<&Bound<PyAny>>,
    params: Option<&Bound<PyAny>>,
    of_ready: impl FnOnce(&Filter) -> T,
    of_sql: impl FnOnce(&str, &Params) -> PyResult<T>,
) -> PyResult<Option<T>> {
    match (filter, filter.and_then(|filter| filter.cast::<Filter>().ok())) {
        (None, _) | (_, Some(_)) if params.is_some() => Err(InputError::new_err("params need SQL text in where")),
        (_, Some(ready)) => Ok(Some(of_ready(ready.get()))),
        _ => filter.map(|text| extract_sql(text, params).and_then(|(text, params)| of_sql(text, &params))).transpose(),
    }
}

pub fn extract_filter(filter: Option<&Bound<PyAny>>, params: Option<&Bound<PyAny>>) -> PyResult<Option<lshdb::Filter>> {
    extract_either(filter, params, |ready| ready.native.clone(), parse)
}

/// The JSON of an object with the fields that stand for `where` and `params` in a request to the service.
#[pyfunction]
pub fn filter_json(filter: Option<&Bound<PyAny>>, params: Option<&Bound<PyAny>>) -> PyResult<Option<String>> {
    extract_either(filter, params, |ready| ready.json.clone(), |text, params| Ok(spelling::of_sql(text, params)))
}

pub fn facet_dict(py: Python, facets: Vec<(Value, usize)>) -> PyResult<Bound<PyDict>> {
    let dict = PyDict::new(py);
    for (value, count) in facets {
        let key = to_object(py, &if let Value::Json(text) = value { Value::Text(text) } else { value })?;
        // To Python, `True` and `1` are one key.
        let before = dict.get_item(&key)?.map_or(Ok(0), |before| before.extract::<usize>())?;
        dict.set_item(key, before + count)?;
    }
    Ok(dict)
}

/// A column's name, a list of them, or `"all"`.
pub fn extract_select(select: &Bound<PyAny>) -> PyResult<Select> {
    let select = select.extract::<&str>().map(Select::from).or_else(|_| select.extract().map(Select::Named));
    select.map_err(|_| InputError::new_err("select takes a list of column names, or \"all\""))
}
