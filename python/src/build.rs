use std::path::PathBuf;

use lshdb::{BuildOptions, Meta, Progress, Rows, Stage};
use pyo3::prelude::*;

use crate::arrays::{Vectors, extract_ids};
use crate::errors::{InputError, OrRaise, count};
use crate::progress::Watcher;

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
    #[pyo3(signature = (
        path, dim, *, metric, family="voronoi", tables=None, key_bits=None, code_bits=None, seed=0, meta=None,
        first_id=0, force=false, threads=None, progress=None,
    ))]
    #[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
    fn new(
        path: PathBuf,
        dim: i128,
        metric: &str,
        family: &str,
        tables: Option<i128>,
        key_bits: Option<i128>,
        code_bits: Option<i128>,
        seed: i128,
        meta: Option<&Bound<PyAny>>,
        first_id: i128,
        force: bool,
        threads: Option<i128>,
        progress: Option<&Bound<PyAny>>,
    ) -> PyResult<Self> {
        let size = |name, value: Option<i128>| value.map(|value| count(name, value)).transpose();
        let mut options = BuildOptions::new(metric.parse().or_raise()?);
        options.recipe.family = family.parse().or_raise()?;
        options.recipe.tables = size("tables", tables)?;
        options.recipe.key_bits = size("key_bits", key_bits)?;
        options.recipe.code_bits = size("code_bits", code_bits)?;
        options.recipe.seed = count("seed", seed)?;
        options.meta = extract_meta("meta", meta)?;
        options.first_id = count("first_id", first_id)?;
        options.force = force;
        options.threads = size("threads", threads)?.unwrap_or(0);
        let watcher = Watcher::new(progress)?;
        let builder = lshdb::Builder::create(path, count("dim", dim)?, &options).or_raise()?.progress(watcher.clone());
        Ok(Builder { open: Some((builder, watcher)), rows: 0 })
    }

    /// Adds one batch. `more` rows are known to follow.
    fn add(&mut self, py: Python, vectors: &Bound<PyAny>, ids: Option<&Bound<PyAny>>, more: usize) -> PyResult<()> {
        let (builder, watcher) = self.open.as_mut().ok_or_else(closed)?;
        let (vectors, ids) = (Vectors::extract(vectors, self.rows)?, ids.map(extract_ids).transpose()?);
        let rows = Rows::new(&vectors.values, vectors.dim).or_raise()?;
        let added = py.detach(|| match &ids {
            Some(ids) => builder.add_with_ids(rows, ids),
            None => builder.add(rows),
        });
        added.or_raise()?;
        self.rows += rows.len();
        let _ = watcher.report(Stage::Reading, self.rows as u64, (self.rows + more) as u64);
        watcher.outcome(Ok(()))
    }

    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (builder, watcher) = self.open.take().ok_or_else(closed)?;
        Ok(pythonize::pythonize(py, &watcher.outcome(py.detach(|| builder.finish()))?)?)
    }

    fn abandon(&mut self) {
        self.open = None;
    }
}

pub fn extract_meta(name: &str, meta: Option<&Bound<PyAny>>) -> PyResult<Meta> {
    let extract = |meta: &Bound<PyAny>| meta.py().get_type::<pyo3::types::PyDict>().call1((meta,))?.extract();
    meta.map_or(Ok(Meta::new()), extract)
        .map_err(|_| InputError::new_err(format!("{name} must map strings to strings")))
}
