//! Tables of pyarrow, pandas, polars and the like, through the Arrow C stream interface.

use std::sync::Mutex;

use lshdb::table::arrow_array::ffi_stream::ArrowArrayStreamReader;
use lshdb::table::arrow_array::{RecordBatch, RecordBatchReader};
use lshdb::table::{ArrowReader, Columns, Payloads, payload_columns};
use lshdb::{Column, Document, Error, Metric, Records};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyList, PyString};

use crate::arrays::{array, id_objects};
use crate::documents::item_object;
use crate::errors::{InputError, OrRaise};
use crate::options::Keywords;
use crate::values::to_cell;

/// A table may come as one batch, which must not be copied whole.
const ROWS_AT_ONCE: usize = 2048;

#[allow(unsafe_code, reason = "the interface hands over a C pointer")]
fn open_stream(table: &Bound<PyAny>) -> PyResult<ArrowArrayStreamReader> {
    let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name owns a valid `ArrowArrayStream`, and lives until this returns. `from_raw` moves the
    // stream out and marks the original as released, which is how the interface passes ownership.
    unsafe { ArrowArrayStreamReader::from_raw(stream.as_ptr().cast()) }.map_err(unreadable).or_raise()
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Input(format!("the table cannot be read: {error}"))
}

fn lists<'py>(py: Python<'py>, columns: Vec<Column>) -> PyResult<Bound<'py, PyDict>> {
    let lists = PyDict::new(py);
    for Column { name, values } in columns {
        if lists.contains(&name)? {
            return Err(InputError::new_err(format!("there are two columns named {name:?}")));
        }
        lists.set_item(name, values.into_iter().map(|value| to_cell(py, value)).collect::<PyResult<Vec<_>>>()?)?;
    }
    Ok(lists)
}

/// Every column of a table as a list of payload values, a batch at a time. There is at least one batch.
#[pyfunction]
pub fn read_payloads<'py>(table: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let (py, mut stream) = (table.py(), open_stream(table)?);
    let mut batches = vec![lists(py, payload_columns(&RecordBatch::new_empty(stream.schema())).or_raise()?)?];
    while let Some(columns) = py.detach(|| stream.next().map(|batch| payload_columns(&batch.map_err(unreadable)?))) {
        batches.push(lists(py, columns.or_raise()?)?);
    }
    Ok(batches)
}

struct Reading {
    stream: ArrowArrayStreamReader,
    reader: ArrowReader,
    /// What is left of the stream's last batch.
    rest: RecordBatch,
}

impl Reading {
    fn next(&mut self) -> lshdb::Result<Option<Records>> {
        while self.rest.num_rows() == 0 {
            let Some(batch) = self.stream.next() else { return Ok(None) };
            self.rest = batch.map_err(unreadable)?;
        }
        let rows = self.rest.num_rows().min(ROWS_AT_ONCE);
        let records = self.reader.read(&self.rest.slice(0, rows))?;
        self.rest = self.rest.slice(rows, self.rest.num_rows() - rows);
        Ok(Some(records))
    }
}

/// Yields a table's rows, ids and payloads in batches, with whether any value so far was rounded.
#[pyclass(module = "lshdb._lshdb")]
pub struct Table(Mutex<Reading>);

type Piece<'py> = (Bound<'py, PyAny>, Option<Bound<'py, PyAny>>, Bound<'py, PyDict>, bool);

impl Table {
    fn reading(&mut self) -> &mut Reading {
        self.0.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

#[pymethods]
impl Table {
    #[new]
    fn new(table: &Bound<PyAny>, metric: Option<&str>, options: &Bound<PyDict>) -> PyResult<Self> {
        let (keywords, mut columns) = (Keywords(options.copy()?), Columns::default());
        (columns.id, columns.vector) = (keywords.value("id_column")?, keywords.value("vector_column")?);
        (columns.text, columns.set) = (keywords.value("text_column")?, keywords.value("set_column")?);
        keywords.set("without_ids", &mut columns.without_ids)?;
        columns.kind = metric.map(str::parse::<Metric>).transpose().or_raise()?.map(Into::into);
        columns.payloads = match keywords.value::<bool>("all_payloads")? {
            Some(true) => Payloads::All,
            _ => keywords.value("payloads")?.map_or(Payloads::None, Payloads::Named),
        };
        let stream = open_stream(table)?;
        let (reader, rest) = (ArrowReader::new(&stream.schema(), &columns), RecordBatch::new_empty(stream.schema()));
        Ok(Table(Mutex::new(Reading { stream, reader: reader.or_raise()?, rest })))
    }

    /// The length of each vector, or 0 for texts and sets. It may take the first row to tell.
    fn dim(&mut self) -> Option<usize> {
        let reader = &self.reading().reader;
        if reader.choice().holds.kind() == lshdb::table::Kind::Documents { Some(0) } else { reader.dim() }
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Piece<'py>>> {
        let reading = self.reading();
        let Some(records) = py.detach(|| reading.next()).or_raise()? else { return Ok(None) };
        // A set is a list here, as it is stored in the order in which it came.
        let document = |document: &Document| match document {
            Document::Text(text) => Ok(PyString::new(py, text).into_any()),
            Document::Set(items) => {
                let items = items.iter().map(|item| item_object(py, item)).collect::<PyResult<Vec<_>>>()?;
                Ok(PyList::new(py, items)?.into_any())
            }
        };
        let rows = match records.dim {
            0 => PyList::new(py, records.documents.iter().map(document).collect::<PyResult<Vec<_>>>()?)?.into_any(),
            dim => array(py, &[records.len(), dim], records.values)?,
        };
        let ids = records.ids.map(|ids| id_objects(py, &ids)).transpose()?;
        Ok(Some((rows, ids, lists(py, records.payloads)?, reading.reader.rounded())))
    }
}
