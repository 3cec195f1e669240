//! Python's rows and queries as the library's, and the native half of `lshdb._bits`.

use lshdb::bits::{self, Packing};
use lshdb::{Content, Document, Records, RowKind, Rows};
use numpy::prelude::*;
use numpy::{PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::arrays::{Vectors, array, extract_ids};
use crate::documents::{extract_document, extract_documents, is_document};
use crate::errors::InputError;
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
        let mut records = Records::default();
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
pub enum Queries<'py> {
    Vectors(Vectors),
    /// A batch that is used in place, since copying it would take a tenth as long as searching.
    Borrowed(PyReadonlyArray2<'py, f32>),
    Document(Document),
    Documents(Vec<Document>),
}

impl<'py> Queries<'py> {
    pub fn extract(queries: &Bound<'py, PyAny>, index: &lshdb::Index) -> PyResult<Self> {
        Queries::of_kind(queries, index.metric().row_kind(), index.dim())
    }

    pub fn of_kind(queries: &Bound<'py, PyAny>, kind: RowKind, dim: usize) -> PyResult<Self> {
        let is_batch = |array: &&Bound<PyArray2<f32>>| array.shape()[0] >= 16 && array.is_c_contiguous();
        let batch =
            queries.cast_exact::<PyArray2<f32>>().ok().filter(is_batch).and_then(|array| array.try_readonly().ok());
        if let Some(batch) = batch.filter(|batch| kind == RowKind::Vectors && batch.as_slice().is_ok()) {
            Ok(Queries::Borrowed(batch))
        } else if kind != RowKind::Documents {
            Vectors::of_kind(queries, kind, dim).map(Queries::Vectors)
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
            Queries::Borrowed(batch) => Rows::new(batch.as_slice().unwrap_or_default(), batch.shape()[1])?.into(),
            Queries::Document(document) => std::slice::from_ref(document).into(),
            Queries::Documents(documents) => documents[..].into(),
        })
    }
}

/// The bit strings of an array, given the bytes of each row and the letter for its kind of `dtype`.
#[pyfunction]
pub fn pack_bits<'py>(items: PyReadonlyArray2<'py, u8>, kind: char) -> PyResult<Bound<'py, PyAny>> {
    let packing = match kind {
        'b' => Packing::Flags,
        'i' => Packing::Signed,
        _ => Packing::Words,
    };
    let (rows, width) = (items.shape()[0], items.shape()[1]);
    let bytes = items.as_slice()?.chunks(width.max(1)).flat_map(|row| packing.bytes(row)).collect();
    array(items.py(), &[rows, packing.bytes(&vec![0; width]).len()], bytes)
}

/// The bit strings of a list of bytes, hex or integers.
#[pyfunction]
pub fn bit_strings<'py>(values: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let (column, mut all, mut width) = (extract_column("bit strings".to_owned(), values, 0)?, Vec::new(), None);
    for (row, value) in column.values.iter().enumerate() {
        let bytes = bits::bytes_of(value).map_err(|error| InputError::new_err(format!("row {row}: {error}")))?;
        let (found, before) = (bytes.len(), *width.get_or_insert(bytes.len()));
        if found != before {
            return Err(InputError::new_err(format!("row {row} has {found} bytes, but those before it have {before}")));
        }
        all.extend(bytes);
    }
    array(values.py(), &[column.values.len(), width.unwrap_or(0)], all)
}
