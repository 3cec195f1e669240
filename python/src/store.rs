use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::extract_shaped_ids;
use crate::errors::{InputError, OrRaise, count};
use crate::filter::extract_filter;
use crate::index::{Index, Shared, writer_of};
use crate::options::build_options;
use crate::progress::Watcher;
use crate::records::Batch;

/// The native writer behind `lshdb.Store`. As an `Index`, it always shows its last commit.
#[pyclass(frozen, subclass, extends = Index, module = "lshdb._lshdb")]
pub struct Writer(Shared);

/// The native list of changes behind `lshdb.Transaction`.
#[pyclass(module = "lshdb._lshdb")]
pub struct Changes {
    /// `None` once it has been committed or abandoned.
    open: Option<lshdb::Transaction>,
    rows: usize,
}

fn ended() -> PyErr {
    InputError::new_err("the transaction has already been committed, or was abandoned")
}

#[pymethods]
impl Changes {
    fn add(&mut self, py: Python, batch: Batch, upsert: bool) -> PyResult<()> {
        let (transaction, records) = (self.open.as_mut().ok_or_else(ended)?, batch.records(self.rows)?);
        let batch = records.batch().or_raise()?;
        py.detach(|| if upsert { transaction.upsert(batch) } else { transaction.append(batch) }).or_raise()?;
        self.rows += records.len();
        Ok(())
    }

    /// Takes the batch's ids and payloads alone.
    fn update(&mut self, py: Python, batch: Batch) -> PyResult<()> {
        let (transaction, records) = (self.open.as_mut().ok_or_else(ended)?, batch.records(self.rows)?);
        py.detach(|| transaction.update_from(&records)).or_raise()?;
        self.rows += records.len();
        Ok(())
    }

    fn delete(&mut self, ids: &Bound<PyAny>) -> PyResult<()> {
        self.open.as_mut().ok_or_else(ended)?.delete(&extract_shaped_ids(ids)?.0);
        Ok(())
    }

    fn delete_where(&mut self, condition: &Bound<PyAny>, params: Option<&Bound<PyAny>>) -> PyResult<()> {
        let transaction = self.open.as_mut().ok_or_else(ended)?;
        extract_filter(Some(condition), params)?.iter().for_each(|filter| transaction.delete_where(filter));
        Ok(())
    }

    fn abandon(&mut self) {
        self.open = None;
    }
}

impl Writer {
    pub fn store(&self) -> PyResult<lshdb::Store> {
        writer_of(&self.0)
    }

    /// Runs a long call without the GIL, where Ctrl-C can reach it.
    fn call<T: Send>(
        &self,
        py: Python,
        progress: Option<&Bound<PyAny>>,
        work: impl FnOnce(lshdb::Store) -> lshdb::Result<T> + Send,
    ) -> PyResult<T> {
        let watcher = Watcher::new(progress)?;
        let store = writer_of(&self.0)?.progress(watcher.clone());
        watcher.outcome(py.detach(|| work(store)))
    }
}

#[pymethods]
impl Writer {
    /// Opens an index or, given `dim` and `metric`, creates a store.
    #[new]
    #[pyo3(signature = (path, *, dim=None, metric=None, wait=0.0, **options))]
    fn new(
        py: Python,
        path: PathBuf,
        dim: Option<i128>,
        metric: Option<&str>,
        wait: f64,
        options: Option<&Bound<PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let options = build_options(metric.unwrap_or("l2"), options)?;
        let dim = dim.map(|dim| count("dim", dim)).transpose()?;
        if wait.is_nan() || wait < 0.0 {
            return Err(InputError::new_err(format!("wait is a number of seconds, and cannot be {wait}")));
        }
        let (wait, watcher) = (Duration::try_from_secs_f64(wait).unwrap_or(Duration::MAX), Watcher::new(None)?);
        let store = watcher.outcome(py.detach(|| {
            match metric {
                Some(_) => lshdb::Store::create(&path, dim.unwrap_or(0), &options),
                None => lshdb::Store::open_waiting(&path, wait, watcher.clone())?
                    .threads(options.threads)
                    .memory(options.memory),
            }
        }));
        let shared = Arc::new(Mutex::new(Some(store?)));
        Ok(PyClassInitializer::from(Index::of_writer(shared.clone(), &path)?).add_subclass(Writer(shared)))
    }

    /// An `Index` that keeps showing the last commit, whatever is written later.
    fn snapshot(&self, py: Python) -> PyResult<Index> {
        self.call(py, None, |store| store.index()).map(Index::from)
    }

    /// How distance is measured.
    #[getter]
    fn metric(&self) -> PyResult<&'static str> {
        Ok(writer_of(&self.0)?.metric().name())
    }

    fn _is_awaited(&self) -> PyResult<bool> {
        Ok(writer_of(&self.0)?.is_awaited())
    }

    fn _changes(&self) -> PyResult<Changes> {
        Ok(Changes { open: Some(writer_of(&self.0)?.transaction()), rows: 0 })
    }

    fn _commit<'py>(&self, changes: &Bound<'py, Changes>) -> PyResult<Bound<'py, PyAny>> {
        let (py, transaction) = (changes.py(), changes.try_borrow_mut()?.open.take().ok_or_else(ended)?);
        Ok(pythonize::pythonize(py, &self.call(py, None, |store| store.commit(transaction))?)?)
    }

    /// Merges a store into one part, as good as a fresh build, and removes every byte of its deleted rows.
    ///
    /// With `retrain`, an index that is compact already is built again too.
    #[pyo3(signature = (*, retrain=false, progress=None))]
    fn compact(&self, py: Python, retrain: bool, progress: Option<&Bound<PyAny>>) -> PyResult<()> {
        self.call(py, progress, |store| store.compact(retrain))
    }

    /// Builds an index of an earlier release again, with all that this one adds. Returns whether there was anything to do.
    #[pyo3(signature = (*, progress=None))]
    fn upgrade(&self, py: Python, progress: Option<&Bound<PyAny>>) -> PyResult<bool> {
        self.call(py, progress, |store| store.upgrade())
    }

    /// Why a merge in the background failed, until one succeeds in its place; otherwise `None`. The store has lost
    /// nothing, and tries again by itself.
    #[getter]
    fn merge_failure(&self) -> Option<String> {
        writer_of(&self.0).ok()?.merge_failure()
    }

    /// Waits until no merge is due. One that has failed is tried again, and raises if it fails again; it loses nothing.
    fn settle(&self, py: Python) -> PyResult<()> {
        self.call(py, None, |store| store.settle())
    }

    /// Lets go of the index. With `wait`, merges finish first; without, the next writer resumes them.
    #[pyo3(signature = (*, wait=true))]
    fn close(&self, py: Python, wait: bool) -> PyResult<()> {
        let Some(store) = self.0.lock().ok().and_then(|mut store| store.take()) else { return Ok(()) };
        let watcher = Watcher::new(None)?;
        let store = store.progress(watcher.clone());
        watcher.outcome(py.detach(move || if wait { store.close() } else { Ok(()) }))
    }
}
