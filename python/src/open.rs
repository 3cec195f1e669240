use std::path::PathBuf;

use lshdb::OpenOptions;
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::index::Index;
use crate::options::extract_meta;

/// Opens a file or a store. This takes the same time at any size.
///
/// `verify` checks every byte now; otherwise each block is checked on first use. `warm` reads the file into the page
/// cache. `io="pread"` copies and checks every read in place of mapping. `expect` and `digest` refuse an index with
/// other metadata or content.
#[pyfunction]
#[pyo3(signature = (path, *, verify=false, warm=false, io="mmap", expect=None, digest=None))]
pub fn open(
    py: Python,
    path: PathBuf,
    verify: bool,
    warm: bool,
    io: &str,
    expect: Option<&Bound<PyAny>>,
    digest: Option<&str>,
) -> PyResult<Index> {
    let mut options = OpenOptions::default();
    (options.verify, options.warm, options.io) = (verify, warm, io.parse().or_raise()?);
    options.expect = extract_meta("expect", expect)?;
    options.digest = digest.map(str::parse).transpose().or_raise()?;
    py.detach(|| options.open(path)).map(Index::from).or_raise()
}
