//! `lshdb.Index`: what it holds, and for how long. Its other methods are in the files beside this one.

mod checking;
pub mod opening;
mod rows;
mod searching;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::{InputError, OrRaise};
use crate::events::logged;
use crate::progress::reading;

/// A writer, until it is closed.
pub type Shared = Arc<Mutex<Option<lshdb::Store>>>;

/// A snapshot of a file or a store, made by `lshdb.open`. Any number of threads may search it at once.
///
/// In a `with` block it is closed at the end. It pickles as its path, its digest and the options that it was opened with.
#[pyclass(frozen, subclass, weakref, module = "lshdb")]
pub struct Index {
    source: Source,
    /// An absolute path, or a URL in full.
    location: PathBuf,
    /// The options of `lshdb.open`, if any were given.
    keywords: Option<Py<PyDict>>,
}

/// Its locks are held only while the GIL is, so a fork cannot happen inside one.
enum Source {
    Snapshot(Mutex<Held>),
    Writer(Shared),
}

#[derive(Clone)]
enum Held {
    Open(lshdb::Index),
    /// It came in a pickle with this digest, and has not been opened yet.
    Pickled(String),
    Closed,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn writer_of(shared: &Shared) -> PyResult<lshdb::Store> {
    lock(shared).clone().ok_or_else(|| InputError::new_err("the store is closed"))
}

impl From<lshdb::Index> for Index {
    fn from(index: lshdb::Index) -> Self {
        Index::holding(index.path().to_owned(), None, Held::Open(index))
    }
}

impl Index {
    fn holding(location: PathBuf, keywords: Option<Py<PyDict>>, held: Held) -> Self {
        Index { source: Source::Snapshot(Mutex::new(held)), location, keywords }
    }

    /// One that always shows the last commit of the writer at `path`.
    pub fn of_writer(writer: Shared, path: &Path) -> PyResult<Self> {
        Ok(Index { source: Source::Writer(writer), location: std::path::absolute(path)?, keywords: None })
    }

    /// An open index, or the one at a path.
    pub fn or_open(index: &Bound<PyAny>) -> PyResult<lshdb::Index> {
        if let Ok(open) = index.cast::<Index>() {
            return open.get().snapshot();
        }
        let path: PathBuf = index.extract()?;
        logged(index.py(), || lshdb::Index::open(path))
    }

    pub fn snapshot(&self) -> PyResult<lshdb::Index> {
        let held = match &self.source {
            Source::Snapshot(held) => lock(held).clone(),
            Source::Writer(shared) => return writer_of(shared)?.index().or_raise(),
        };
        match held {
            Held::Open(index) => Ok(index),
            Held::Pickled(digest) => Python::attach(|py| self.open_pickled(py, &digest)),
            Held::Closed => Err(InputError::new_err("the index is closed")),
        }
    }

    /// Another thread may have closed it meanwhile, and then it stays closed.
    fn move_to(&self, latest: lshdb::Index) {
        if let Source::Snapshot(held) = &self.source
            && let open @ (Held::Open(_) | Held::Pickled(_)) = &mut *lock(held)
        {
            *open = Held::Open(latest);
        }
    }

    fn pickled_digest(&self) -> Option<String> {
        let Source::Snapshot(held) = &self.source else { return None };
        if let Held::Pickled(digest) = &*lock(held) { Some(digest.clone()) } else { None }
    }
}

#[pymethods]
impl Index {
    /// Moves to the file or commit that is now at the path, after verifying what is new. Returns whether it moved.
    ///
    /// If the new file is damaged, or is not the one expected, this raises and the index stays as it is.
    fn refresh(&self, py: Python) -> PyResult<bool> {
        if self.pickled_digest().is_some() {
            self.move_to(self.open_again(py)?);
            return Ok(true);
        }
        let mut index = self.snapshot()?;
        // A writer shows its last commit already, and another store may have its path by now.
        if matches!(self.source, Source::Writer(_)) {
            return Ok(false);
        }
        let moved = logged(py, || index.refresh())?;
        if moved {
            self.move_to(index);
        }
        Ok(moved)
    }

    /// Lets go of its files, once the calls that are running and its scans are done with them. Later calls raise.
    fn close(&self) {
        match &self.source {
            Source::Snapshot(held) => *lock(held) = Held::Closed,
            Source::Writer(shared) => *lock(shared) = None,
        }
    }

    fn __enter__(this: Bound<Self>) -> PyResult<Bound<Self>> {
        this.get().snapshot().map(|_| this)
    }

    #[pyo3(signature = (_kind, _error, _traceback, /))]
    fn __exit__(&self, _kind: &Bound<PyAny>, _error: &Bound<PyAny>, _traceback: &Bound<PyAny>) {
        self.close();
    }

    /// Whether it has been closed.
    #[getter]
    fn closed(&self) -> bool {
        match &self.source {
            Source::Snapshot(held) => matches!(*lock(held), Held::Closed),
            Source::Writer(shared) => lock(shared).is_none(),
        }
    }

    /// Where it was opened: an absolute path, or a URL without its password and signature.
    #[getter]
    fn path(&self) -> OsString {
        if lshdb::is_url(&self.location) {
            lshdb::without_secrets(&self.location).into()
        } else {
            self.location.clone().into()
        }
    }

    /// The names of the payload columns.
    #[getter]
    fn columns(&self, py: Python) -> PyResult<Vec<String>> {
        let index = self.snapshot()?;
        reading(py, &index, || index.columns())
    }

    /// The length of each row; 0 for texts and sets.
    #[getter]
    fn dim(&self) -> PyResult<usize> {
        Ok(self.snapshot()?.dim())
    }

    /// How distance is measured.
    #[getter]
    fn metric(&self) -> PyResult<&'static str> {
        Ok(self.snapshot()?.metric().name())
    }

    /// The digest that the file records, in hex.
    #[getter]
    fn digest(&self) -> PyResult<String> {
        Ok(self.snapshot()?.digest().to_string())
    }

    /// The notes stored with the index.
    #[getter]
    fn meta(&self, py: Python) -> PyResult<lshdb::Meta> {
        let index = self.snapshot()?;
        reading(py, &index, || index.meta())
    }

    fn __len__(&self) -> PyResult<usize> {
        Ok(self.snapshot()?.len())
    }

    fn __repr__(&self) -> PyResult<String> {
        if self.closed() || self.pickled_digest().is_some() {
            return Ok(format!("<lshdb.Index {:?}: not open>", self.path()));
        }
        let index = self.snapshot()?;
        Ok(format!("<lshdb.Index {:?}: {} rows of {}, {}>", index.path(), index.len(), index.dim(), index.metric()))
    }
}
