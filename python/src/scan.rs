//! An index's rows through Arrow's C stream interface.

use lshdb::table::arrow_array::ffi_stream::FFI_ArrowArrayStream;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::OrRaise;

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
        let batches = py.detach(|| self.0.batches()).or_raise()?;
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), c"arrow_array_stream")
    }

    /// The names of its columns.
    #[getter]
    fn columns(&self, py: Python) -> PyResult<Vec<String>> {
        Ok(py.detach(|| self.0.schema()).or_raise()?.fields().iter().map(|field| field.name().clone()).collect())
    }
}
