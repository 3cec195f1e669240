//! Python's rows, with their ids, as the library's records.

use lshdb::Records;
use pyo3::prelude::*;

use crate::arrays::{Vectors, extract_ids};

/// Errors count rows from `first_row`.
pub fn extract_records(rows: &Bound<PyAny>, ids: Option<&Bound<PyAny>>, first_row: usize) -> PyResult<Records> {
    let vectors = Vectors::extract(rows, first_row)?;
    let mut records = Records::new(vectors.dim);
    (records.values, records.ids) = (vectors.values, ids.map(extract_ids).transpose()?);
    Ok(records)
}
