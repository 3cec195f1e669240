//! Making a new index of the rows of others.

use std::path::PathBuf;

use lshdb::{Id, SaveOptions};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::index::Index;
use crate::options::Keywords;
use crate::progress::Watcher;

/// Runs `save` without the GIL, with the options that the keywords give.
pub fn saving<T: Send>(
    py: Python,
    keywords: Option<&Bound<PyDict>>,
    save: impl FnOnce(&SaveOptions, Watcher) -> lshdb::Result<T> + Send,
) -> PyResult<T> {
    let keywords = Keywords(keywords.map_or_else(|| Ok(PyDict::new(py)), PyDictMethods::copy)?);
    let (mut options, watcher) = (SaveOptions::default(), Watcher::new(keywords.take("progress")?.as_ref())?);
    keywords.set("force", &mut options.force)?;
    keywords.set("retrain", &mut options.retrain)?;
    keywords.set("threads", &mut options.threads)?;
    options.memory = keywords.memory()?;
    keywords.finish()?;
    watcher.outcome(py.detach(|| save(&options, watcher.clone())))
}

pub fn built(py: Python, built: &lshdb::Built) -> PyResult<Py<PyAny>> {
    Ok(py.import("lshdb._build")?.call_method("Built", (), Some(pythonize::pythonize(py, built)?.cast()?))?.unbind())
}

#[pyfunction]
pub fn merge(indexes: Vec<Bound<PyAny>>, output: PathBuf, options: &Bound<PyDict>) -> PyResult<Py<PyAny>> {
    let (py, indexes) = (options.py(), indexes.iter().map(Index::or_open).collect::<PyResult<Vec<_>>>()?);
    built(py, &saving(py, Some(options), |options, watcher| lshdb::Index::merge(&indexes, output, options, watcher))?)
}

/// What was built, the id, row and part of each lost row, and the notes.
#[pyfunction]
pub fn salvage<'py>(path: PathBuf, output: PathBuf, options: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
    let py = options.py();
    let salvaged = saving(py, Some(options), |options, watcher| lshdb::salvage(path, output, options, watcher))?;
    let lost = salvaged.lost.into_iter().map(|lost| {
        let id = match lost.id {
            Some(Id::Text(text)) => text.into_py_any(py),
            id => id.as_ref().and_then(Id::as_int).into_py_any(py),
        };
        Ok((id?, lost.row, lost.part))
    });
    (built(py, &salvaged.built)?, lost.collect::<PyResult<Vec<_>>>()?, salvaged.notes).into_bound_py_any(py)
}
