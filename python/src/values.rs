//! Between Python's objects and payload values. The rarer types go through `lshdb._values`.

use lshdb::{Column, Payload, Value};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::errors::{InputError, OrRaise};

/// Any signed or unsigned 64-bit integer.
pub fn extract_int(number: &Bound<PyAny>) -> Option<i128> {
    number.extract::<i64>().map(i128::from).or_else(|_| number.extract::<u64>().map(i128::from)).ok()
}

pub fn extract_text<'a>(text: &'a Bound<PyString>) -> PyResult<&'a str> {
    text.to_str().map_err(|error| InputError::new_err(format!("a text is not valid Unicode: {error}")))
}

/// A value from a table on its way to an index, of a type that Python would be slow to hold, or would change.
#[pyclass(frozen, module = "lshdb._lshdb")]
struct Cell(Value);

pub fn to_cell(py: Python, value: Value) -> PyResult<Bound<PyAny>> {
    match value {
        Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Text(_) => to_object(py, &value),
        _ => Cell(value).into_bound_py_any(py),
    }
}

/// A filter's parameter. The items of a list keep their types, for `IN`.
pub fn extract_parameter(value: &Bound<PyAny>) -> PyResult<Value> {
    extract_within(value, 0, |item| match item {
        Value::Json(_) | Value::Int(_) | Value::Text(_) => item,
        _ => Value::Json(item.to_tagged_json().to_string()),
    })
}

/// A value that lies in `depth` lists or dicts. If it is a list itself, `as_item` is applied to its items.
fn extract_within(value: &Bound<PyAny>, depth: usize, as_item: fn(Value) -> Value) -> PyResult<Value> {
    let inner = |value: &Bound<PyAny>| {
        Value::check_nesting(depth + 1).or_raise()?;
        extract_within(value, depth + 1, |item| item)
    };
    Ok(if value.is_none() {
        Value::Null
    } else if let Ok(text) = value.cast::<PyString>() {
        extract_text(text)?.into()
    } else if let Ok(truth) = value.cast::<PyBool>() {
        truth.is_true().into()
    } else if value.is_instance_of::<PyInt>() {
        match extract_int(value) {
            Some(number) => Value::Int(number),
            // The text of a list or a dict holds any number of digits.
            None if depth > 0 => Value::Json(value.str()?.to_string()),
            None => return Err(InputError::new_err("an integer must fit 64 bits; a Decimal holds more")),
        }
    } else if let Ok(number) = value.cast::<PyFloat>() {
        number.value().into()
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Value::Bytes(bytes.as_bytes().to_vec())
    } else if let Ok(cell) = value.cast::<Cell>() {
        cell.get().0.clone()
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        Value::list(value.try_iter()?.map(|item| inner(&item?).map(as_item)).collect::<PyResult<Vec<_>>>()?)
    } else if let Ok(dict) = value.cast::<PyDict>() {
        let name = |key: Value| if key.is_null() { "null".to_owned() } else { key.to_string() };
        let members = dict.copy()?.into_iter().map(|(key, value)| Ok((name(inner(&key)?), inner(&value)?)));
        Value::record(members.collect::<PyResult<Vec<_>>>()?)
    } else {
        let (kind, data): (String, Bound<PyAny>) =
            value.py().import("lshdb._values")?.call_method1("encode", (value,))?.extract()?;
        match &*kind {
            "absent" => Value::Absent,
            "float16" => Value::from_float16(data.extract()?),
            "float32" => data.extract::<f32>()?.into(),
            "date" => Value::Date(data.extract()?),
            "utc" | "local" => Value::Timestamp { nanos: data.extract()?, is_utc: kind == "utc" },
            "decimal" => Value::Decimal(data.extract()?),
            _ => extract_within(&data, depth, as_item)?,
        }
    })
}

/// Errors count rows from `first_row`.
pub fn extract_column(name: String, values: &Bound<PyAny>, first_row: usize) -> PyResult<Column> {
    if let Some(floats) = values.cast_exact::<PyArray1<f32>>().ok().and_then(|floats| floats.try_readonly().ok())
        && let Ok(floats) = floats.as_slice()
    {
        return Ok(Column::new(name, floats.iter().copied()));
    }
    let extract = |(value, row): (PyResult<Bound<PyAny>>, usize)| {
        extract_within(&value?, 0, |item| item)
            .map_err(|error| located(values.py(), error, format_args!("row {row} of {name:?}")))
    };
    Ok(Column { values: values.try_iter()?.zip(first_row..).map(extract).collect::<PyResult<_>>()?, name })
}

/// Says where bad input was met. Any other exception stays as it is.
pub fn located(py: Python, error: PyErr, place: std::fmt::Arguments) -> PyErr {
    if error.is_instance_of::<InputError>(py) {
        InputError::new_err(format!("{place}: {}", error.value(py)))
    } else {
        error
    }
}

pub fn to_object<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    static DECODE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let decode =
        |kind: &str, data: Bound<'py, PyAny>| DECODE.import(py, "lshdb._values", "decode")?.call1((kind, data));
    match value {
        Value::Null | Value::Absent => Ok(py.None().into_bound(py)),
        Value::Bool(truth) => truth.into_bound_py_any(py),
        Value::Int(number) => match i64::try_from(*number) {
            Ok(small) => small.into_bound_py_any(py),
            Err(_) => number.into_bound_py_any(py),
        },
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Value::Date(days) => decode("date", days.into_bound_py_any(py)?),
        Value::Timestamp { nanos, is_utc } => {
            decode(if *is_utc { "utc" } else { "local" }, nanos.into_bound_py_any(py)?)
        }
        Value::Decimal(digits) => decode("decimal", digits.into_bound_py_any(py)?),
        Value::Json(text) => decode("json", text.trim_start().into_bound_py_any(py)?),
        other => other.to_string().into_bound_py_any(py),
    }
}

/// Makes dicts of payloads that have the same columns, and share their keys.
pub struct PayloadDicts<'py> {
    py: Python<'py>,
    keys: Vec<Bound<'py, PyString>>,
}

impl<'py> PayloadDicts<'py> {
    pub fn new(py: Python<'py>) -> Self {
        PayloadDicts { py, keys: Vec::new() }
    }

    pub fn dict(&mut self, payload: &Payload) -> PyResult<Bound<'py, PyDict>> {
        let (py, dict) = (self.py, PyDict::new(self.py));
        self.keys.extend(payload.iter().skip(self.keys.len()).map(|(name, _)| PyString::new(py, name)));
        payload.iter().zip(&self.keys).try_for_each(|((_, value), key)| dict.set_item(key, to_object(py, value)?))?;
        Ok(dict)
    }

    pub fn list(&mut self, payloads: &[Payload]) -> PyResult<Py<PyAny>> {
        payloads.iter().map(|payload| self.dict(payload)).collect::<PyResult<Vec<_>>>()?.into_py_any(self.py)
    }
}
