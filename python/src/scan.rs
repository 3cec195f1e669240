//! An index's rows through Arrow's C stream interface.

use lshdb::table::arrow_array::ffi_stream::FFI_ArrowArrayStream;
use lshdb::table::arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

use crate::errors::OrRaise;
use crate::values::extract_column;

/// Some rows and columns of a snapshot, from `Index.scan`. Whatever takes an Arrow stream can read it, any number of times.
#[pyclass(frozen, module = "lshdb")]
pub struct Scan(pub lshdb::Scan);

#[pymethods]
impl Scan {
    /// The interface lets a stream keep its own schema.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        #[allow(unused_variables, reason = "callers pass it by name")] requested_schema: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        stream(py, py.detach(|| self.0.batches()).or_raise()?)
    }

    /// The names of its columns.
    #[getter]
    fn columns(&self, py: Python) -> PyResult<Vec<String>> {
        Ok(py.detach(|| self.0.schema()).or_raise()?.fields().iter().map(|field| field.name().clone()).collect())
    }
}

/// Lists of payload values, in the Arrow types that a scan would give them.
#[pyclass(frozen, module = "lshdb._lshdb")]
pub struct TypedColumns(RecordBatch);

#[pymethods]
impl TypedColumns {
    #[new]
    fn new(columns: &Bound<PyDict>) -> PyResult<Self> {
        let columns = columns.iter().map(|(name, values)| extract_column(name.extract()?, &values, 0));
        lshdb::payload_batch(&columns.collect::<PyResult<Vec<_>>>()?).map(TypedColumns).or_raise()
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        #[allow(unused_variables, reason = "callers pass it by name")] requested_schema: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        stream(py, RecordBatchIterator::new([Ok(self.0.clone())], self.0.schema()))
    }
}

fn stream(py: Python, batches: impl RecordBatchReader + Send + 'static) -> PyResult<Bound<PyCapsule>> {
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), c"arrow_array_stream")
}
