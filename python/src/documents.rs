//! Between Python's strings and sets and the library's documents.

use lshdb::{Document, Item};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyDict, PyFrozenSet, PySet, PyString, PyTuple};

use crate::errors::InputError;
use crate::values::{extract_int, extract_text, located};

/// A set's items, each as `of_text` or `of_int` makes it.
pub fn extract_items<T>(
    set: &Bound<PyAny>,
    of_text: impl Fn(&str) -> T,
    of_int: impl Fn(i128) -> T,
) -> PyResult<Vec<T>> {
    // Iterating over these would silently make sets of their bytes or keys.
    let is_other =
        set.is_instance_of::<PyBytes>() || set.is_instance_of::<PyByteArray>() || set.is_instance_of::<PyDict>();
    if is_other || !(is_unordered(set) || set.try_iter().is_ok()) {
        return Err(InputError::new_err(format!("expected a text or a set, found {}", set.get_type().name()?)));
    }
    // Python's own tight loop overlaps the cache misses of the members, which hashing between them would not.
    let members = set.py().get_type::<PyTuple>().call1((set,))?.cast_into::<PyTuple>()?;
    let mut items = Vec::with_capacity(members.len());
    for member in members.iter_borrowed() {
        items.push(match member.cast_exact::<PyString>().or_else(|_| member.cast()) {
            Ok(text) => of_text(extract_text(&text)?),
            Err(_) => of_int(extract_int(&member).filter(|_| !member.is_instance_of::<PyBool>()).ok_or_else(|| {
                InputError::new_err(format!("a set holds strings or 64-bit integers, not {member:?}"))
            })?),
        });
    }
    Ok(items)
}

/// Whether this is one text or set, where a list of them could stand too.
pub fn is_document(object: &Bound<PyAny>) -> bool {
    object.is_instance_of::<PyString>() || is_unordered(object)
}

fn is_unordered(object: &Bound<PyAny>) -> bool {
    object.is_instance_of::<PyFrozenSet>() || object.is_instance_of::<PySet>()
}

pub fn extract_document(document: &Bound<PyAny>) -> PyResult<Document> {
    if let Ok(text) = document.cast::<PyString>() {
        return Ok(extract_text(text)?.into());
    }
    let mut items = extract_items(document, |text| Item::Text(text.to_owned()), Item::Int)?;
    // Python orders a set of strings anew in each process, and the same input must give the same file.
    if is_unordered(document) {
        items.sort_unstable();
    }
    Ok(Document::Set(items))
}

/// Errors count rows from `first_row`.
pub fn extract_documents(documents: &Bound<PyAny>, first_row: usize) -> PyResult<Vec<Document>> {
    // An Arrow array would yield scalars of its own.
    if documents.get_type().hasattr("to_pylist")? {
        return extract_documents(&documents.call_method0("to_pylist")?, first_row);
    }
    // Iterating over a table would give the names of its columns.
    let is_table = documents.get_type().hasattr("columns")?;
    let rows = documents.try_iter().ok().filter(|_| !is_table);
    let rows = rows.ok_or_else(|| InputError::new_err("expected a list of texts or sets, or one column of a table"))?;
    let extract = |(document, row): (PyResult<Bound<PyAny>>, usize)| {
        extract_document(&document?).map_err(|error| located(documents.py(), error, format_args!("row {row}")))
    };
    rows.zip(first_row..).map(extract).collect()
}

/// A `str`, or what `collect` makes of a set's items.
pub fn document_object<'py, T>(
    py: Python<'py>,
    document: &Document,
    collect: impl Fn(Python<'py>, Vec<Bound<'py, PyAny>>) -> PyResult<Bound<'py, T>>,
) -> PyResult<Bound<'py, PyAny>> {
    let item = |item: &Item| match item {
        Item::Text(text) => text.into_bound_py_any(py),
        Item::Int(number) => number.into_bound_py_any(py),
    };
    match document {
        Document::Text(text) => text.into_bound_py_any(py),
        Document::Set(items) => Ok(collect(py, items.iter().map(item).collect::<PyResult<_>>()?)?.into_any()),
    }
}
