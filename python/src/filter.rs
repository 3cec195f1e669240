//! The arguments `where`, `params` and `select`.

use lshdb::{Select, Value};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyMapping, PyString, PyTuple};

use crate::arrays::extract_shaped_ids;
use crate::errors::{InputError, OrRaise};
use crate::values::{extract_parameter, extract_text, to_object};

/// Which rows a search may return: a condition in SQL's spelling, parsed once. `a & b` admits what both admit,
/// `a | b` what either does, and `~a` what SQL's `NOT` does.
///
/// `params` is a list for `?`, or a dict for `:name`. In an `IN`, a list or a set stands for its items.
#[pyclass(frozen, module = "lshdb")]
pub struct Filter(lshdb::Filter);

#[pymethods]
impl Filter {
    #[new]
    #[pyo3(signature = (condition, params=None))]
    fn new(condition: &Bound<PyAny>, params: Option<&Bound<PyAny>>) -> PyResult<Self> {
        parse(condition, params).map(Filter)
    }

    /// Admits the rows with these ids.
    #[staticmethod]
    fn ids(ids: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Filter(lshdb::Filter::ids(extract_shaped_ids(ids)?.0)))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        Ok((this.get_type().getattr("_from_bytes")?, (PyBytes::new(this.py(), &this.get().0.to_bytes()),)))
    }

    #[staticmethod]
    fn _from_bytes(bytes: &[u8]) -> PyResult<Self> {
        lshdb::Filter::from_bytes(bytes).map(Filter).or_raise()
    }

    fn __and__(&self, other: &Filter) -> Self {
        Filter(self.0.and(&other.0))
    }

    fn __or__(&self, other: &Filter) -> Self {
        Filter(self.0.or(&other.0))
    }

    fn __invert__(&self) -> Self {
        Filter(!self.0.clone())
    }
}

fn parse(condition: &Bound<PyAny>, params: Option<&Bound<PyAny>>) -> PyResult<lshdb::Filter> {
    let Ok(condition) = condition.cast::<PyString>() else {
        return Err(InputError::new_err("a filter is SQL text or an lshdb.Filter; for ids, use Filter.ids"));
    };
    let condition = extract_text(condition)?;
    let Some(params) = params else { return lshdb::Filter::sql(condition, &[]).or_raise() };
    if params.is_instance_of::<PyList>() || params.is_instance_of::<PyTuple>() {
        let values = params.try_iter()?.map(|value| extract_parameter(&value?)).collect::<PyResult<Vec<_>>>()?;
        return lshdb::Filter::sql(condition, &values).or_raise();
    }
    let named = params.cast::<PyMapping>().ok().and_then(|params| params.items().ok()?.extract().ok());
    let named: Vec<(String, Bound<PyAny>)> =
        named.ok_or_else(|| InputError::new_err("params must be a list of values, or a dict of them by name"))?;
    let values = named.into_iter().map(|(name, value)| Ok((name, extract_parameter(&value)?)));
    lshdb::Filter::sql_named(condition, &values.collect::<PyResult<Vec<_>>>()?).or_raise()
}

pub fn extract_filter(filter: Option<&Bound<PyAny>>, params: Option<&Bound<PyAny>>) -> PyResult<Option<lshdb::Filter>> {
    match (filter, filter.and_then(|filter| filter.cast::<Filter>().ok())) {
        (None, _) | (_, Some(_)) if params.is_some() => Err(InputError::new_err("params need SQL text in where")),
        (_, Some(ready)) => Ok(Some(ready.get().0.clone())),
        _ => filter.map(|text| parse(text, params)).transpose(),
    }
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
