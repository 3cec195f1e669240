use std::path::PathBuf;

use lshdb::OpenOptions;
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::index::Index;
use crate::options::extract_meta;
use crate::progress::Watcher;

/// Opens a file or a store. This takes the same time at any size. A file at an `s3://` or `https://` URL is first
/// fetched to a local cache and verified, unless the copy there is current.
///
/// `verify` checks every byte now; otherwise each block is checked on first use. `warm` reads the file into the page
/// cache. `io="pread"` copies and checks every read in place of mapping. `expect` and `digest` refuse an index with
/// other metadata or content.
#[pyfunction]
#[pyo3(signature = (path, *, verify=false, warm=false, io="mmap", expect=None, digest=None, progress=None))]
#[allow(clippy::too_many_arguments, reason = "Python's keyword arguments")]
pub fn open(
    py: Python,
    path: PathBuf,
    verify: bool,
    warm: bool,
    io: &str,
    expect: Option<&Bound<PyAny>>,
    digest: Option<&str>,
    progress: Option<&Bound<PyAny>>,
) -> PyResult<Index> {
    let mut options = OpenOptions::default();
    (options.verify, options.warm, options.io) = (verify, warm, io.parse().or_raise()?);
    options.expect = extract_meta("expect", expect)?;
    options.digest = digest.map(str::parse).transpose().or_raise()?;
    let watcher = Watcher::new(progress)?;
    watcher.outcome(py.detach(|| options.open_with_progress(path, watcher.clone()))).map(Index::from)
}
