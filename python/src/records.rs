//! Python's rows and queries as the library's.

use lshdb::{Content, Document, Records, Rows};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::arrays::{Vectors, extract_ids};
use crate::documents::{extract_document, extract_documents, is_document};
use crate::values::extract_column;

/// One batch as `lshdb._batches` cuts them: an array of vectors or a list of documents, ids, and columns.
#[derive(FromPyObject)]
pub struct Batch<'py> {
    rows: Bound<'py, PyAny>,
    ids: Option<Bound<'py, PyAny>>,
    payloads: Bound<'py, PyDict>,
}

impl Batch<'_> {
    /// Errors count rows from `first_row`.
    pub fn records(&self, first_row: usize) -> PyResult<Records> {
        let mut records = Records::new(0);
        if self.rows.is_instance_of::<PyList>() {
            records.documents = extract_documents(&self.rows, first_row)?;
        } else {
            Vectors { values: records.values, dim: records.dim, .. } = Vectors::extract(&self.rows, first_row)?;
        }
        records.ids = self.ids.as_ref().map(extract_ids).transpose()?;
        for (name, values) in &self.payloads {
            records.payloads.push(extract_column(name.extract()?, &values, first_row)?);
        }
        Ok(records)
    }
}

/// One query or many, of the kind that an index holds.
pub enum Queries {
    Vectors(Vectors),
    Document(Document),
    Documents(Vec<Document>),
}

impl Queries {
    pub fn extract(queries: &Bound<PyAny>, index: &lshdb::Index) -> PyResult<Self> {
        if index.dim() > 0 {
            Vectors::extract(queries, 0).map(Queries::Vectors)
        } else if is_document(queries) {
            extract_document(queries).map(Queries::Document)
        } else {
            extract_documents(queries, 0).map(Queries::Documents)
        }
    }

    /// Whether one query came by itself, not in a list or a table.
    pub fn is_flat(&self) -> bool {
        matches!(self, Queries::Document(_) | Queries::Vectors(Vectors { is_flat: true, .. }))
    }

    pub fn content(&self) -> lshdb::Result<Content<'_>> {
        Ok(match self {
            Queries::Vectors(vectors) => Rows::new(&vectors.values, vectors.dim)?.into(),
            Queries::Document(document) => std::slice::from_ref(document).into(),
            Queries::Documents(documents) => documents[..].into(),
        })
    }
}
