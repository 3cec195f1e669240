use std::path::PathBuf;

use lshdb::{Progress, Stage};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::{InputError, OrRaise, count};
use crate::options::build_options;
use crate::progress::Watcher;
use crate::records::Batch;

/// The native builder behind `lshdb.Builder`.
#[pyclass(module = "lshdb._lshdb")]
pub struct Builder {
    /// `None` once it has finished or been abandoned.
    open: Option<(lshdb::Builder, Watcher)>,
    rows: usize,
}

fn closed() -> PyErr {
    InputError::new_err("the builder has already finished, or was abandoned")
}

#[pymethods]
impl Builder {
    #[new]
    #[pyo3(signature = (path, dim, *, metric, progress=None, **options))]
    fn new(
        py: Python,
        path: PathBuf,
        dim: i128,
        metric: &str,
        progress: Option<&Bound<PyAny>>,
        options: Option<&Bound<PyDict>>,
    ) -> PyResult<Self> {
        let options = build_options(metric, options)?;
        let watcher = Watcher::new(progress)?;
        let dim = count("dim", dim)?;
        let builder = py.detach(|| lshdb::Builder::create(path, dim, &options)).or_raise()?.progress(watcher.clone());
        Ok(Builder { open: Some((builder, watcher)), rows: 0 })
    }

    /// Adds one batch. `more` rows are known to follow.
    fn add(&mut self, py: Python, batch: Batch, more: usize) -> PyResult<()> {
        let (builder, watcher) = self.open.as_mut().ok_or_else(closed)?;
        let records = batch.records(self.rows)?;
        py.detach(|| builder.add(records.batch()?)).or_raise()?;
        self.rows += records.len();
        let _ = watcher.report(Stage::Reading, self.rows as u64, (self.rows + more) as u64);
        watcher.outcome(Ok(()))
    }

    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (builder, watcher) = self.open.take().ok_or_else(closed)?;
        Ok(pythonize::pythonize(py, &watcher.outcome(py.detach(|| builder.finish()))?)?)
    }

    fn train<'py>(&mut self, py: Python<'py>, total_rows: Option<i128>) -> PyResult<Bound<'py, PyAny>> {
        let (builder, watcher) = self.open.take().ok_or_else(closed)?;
        let total = total_rows.map(|total| count("total_rows", total)).transpose()?;
        Ok(pythonize::pythonize(py, &watcher.outcome(py.detach(|| builder.train(total)))?)?)
    }

    fn abandon(&mut self) {
        self.open = None;
    }
}
