//! Opening an index, and opening it again from a pickle.

use std::path::{Path, PathBuf};

use lshdb::OpenOptions;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::{Held, Index, Source};
use crate::errors::{ChangedError, InputError};
use crate::options::{Keywords, extract_meta, extract_size};
use crate::progress::Watcher;

/// An index keeps the keywords as they were given, so every option that is read here also travels in a pickle.
fn open_with(path: &Path, keywords: Keywords, watcher: &Watcher) -> PyResult<lshdb::Index> {
    let (py, mut options) = (keywords.0.py(), OpenOptions::default());
    keywords.set("verify", &mut options.verify)?;
    keywords.set("warm", &mut options.warm)?;
    options.io = keywords.word("io")?.unwrap_or(options.io);
    keywords.set("expect", &mut options.expect)?;
    options.digest = keywords.word("digest")?;
    keywords.set("lazy", &mut options.lazy)?;
    options.cache =
        keywords.take("cache")?.map(|size| extract_size("cache", &size).map(|bytes| bytes as u64)).transpose()?;
    keywords.finish()?;
    watcher.outcome(py.detach(|| options.open_with_progress(path, watcher.clone())))
}

/// Opens a file or a store. This takes the same time at any size. A file or a published store at an `s3://` or
/// `https://` URL is first fetched to a local cache and verified, unless the copy there is current. With `lazy`, only what is
/// read is fetched, into a cache of at most `cache` bytes (such as "2G"; 10G by default), and `warm` fetches the rest in
/// the background.
///
/// `verify` checks every byte now; otherwise each block is checked on first use. `warm` reads the file into the page
/// cache. `io="pread"` copies and checks every read in place of mapping. `expect` and `digest` refuse an index with
/// other metadata or content.
#[pyfunction]
#[pyo3(
    signature = (path, *, expect=None, progress=None, **options),
    text_signature = "(path, *, verify=False, warm=False, io='mmap', expect=None, digest=None, lazy=False, cache=None, progress=None)"
)]
pub fn open(
    py: Python,
    path: PathBuf,
    expect: Option<&Bound<PyAny>>,
    progress: Option<&Bound<PyAny>>,
    options: Option<&Bound<PyDict>>,
) -> PyResult<Index> {
    let keywords = options.map_or_else(|| Ok(PyDict::new(py)), PyDictMethods::copy)?;
    // As a plain dict, since the caller's mapping may change, or may not pickle.
    keywords.set_item("expect", extract_meta("expect", expect)?)?;
    let index = open_with(&path, Keywords(keywords.copy()?), &Watcher::new(progress)?)?;
    let location = if lshdb::is_url(&path) { path } else { index.path().to_owned() };
    Ok(Index::holding(location, Some(keywords.unbind()), Held::Open(index)))
}

impl Index {
    /// Whatever is at its location now.
    pub(super) fn open_again(&self, py: Python) -> PyResult<lshdb::Index> {
        let keywords = self.keywords.as_ref().map_or_else(|| Ok(PyDict::new(py)), |given| given.bind(py).copy())?;
        open_with(&self.location, Keywords(keywords), &Watcher::new(None)?)
    }

    /// The digest is compared here, and is no option of the opening, so that `refresh` can still move on.
    pub(super) fn open_pickled(&self, py: Python, digest: &str) -> PyResult<lshdb::Index> {
        let index = self.open_again(py)?;
        if index.digest().to_string() != digest {
            return Err(ChangedError::new_err(format!(
                "{} has changed since it was pickled: its digest is {}, not {digest}; \
                 refresh the index before it is sent, or send its path",
                index.path().display(),
                index.digest(),
            )));
        }
        self.move_to(index.clone());
        Ok(index)
    }
}

#[pymethods]
impl Index {
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let index = this.get();
        if matches!(index.source, Source::Writer(_)) {
            return Err(InputError::new_err("a writer cannot be pickled; send its snapshot(), or its path"));
        }
        let digest = index.pickled_digest().map_or_else(|| index.digest(), Ok)?;
        let fields = (index.location.as_os_str(), digest, &index.keywords);
        (this.get_type().getattr("_from_pickle")?, fields).into_bound_py_any(this.py())
    }

    #[staticmethod]
    fn _from_pickle(py: Python, location: PathBuf, digest: String, keywords: Option<Py<PyDict>>) -> PyResult<Self> {
        let index = Index::holding(location, keywords, Held::Pickled(digest));
        // A worker that cannot unpickle its task dies, and its pool waits for ever. So there, the first call raises.
        if let Err(error) = index.snapshot()
            && py.import("multiprocessing")?.call_method0("parent_process")?.is_none()
        {
            return Err(error);
        }
        Ok(index)
    }
}
