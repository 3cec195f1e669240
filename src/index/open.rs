//! Opening a file, and moving to the one that replaced it.

use std::path::Path;
use std::sync::Arc;

use super::{Index, Snapshot};
use crate::build::recalibrate;
use crate::disk::{Io, OsDisk, Sealed};
use crate::format::{Digest, Meta};
use crate::kernels::Kernel;
use crate::search::Part;
use crate::types::{Error, IoContext, Progress, Reporter, Result, Rows};

/// How to open an index.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct OpenOptions {
    /// Check every byte now. Without it, each block is checked when it is first used.
    pub verify: bool,
    /// Read the whole file into the page cache now, so that the first queries do not wait for the disk.
    pub warm: bool,
    /// Whether to map the file.
    pub io: Io,
    /// Metadata that the index must have, such as the model that the queries will come from.
    pub expect: Meta,
    /// The digest that the file must record. Only with `verify` is the content proven to have it.
    pub digest: Option<Digest>,
}

impl Default for OpenOptions {
    fn default() -> Self {
        OpenOptions { verify: false, warm: false, io: Io::Mmap, expect: Meta::new(), digest: None }
    }
}

impl OpenOptions {
    /// Opens the index at `path`. Nothing is written, there or beside it.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Index> {
        let index = self.open_unverified(path.as_ref())?;
        self.prepare(&index, self.verify)?;
        Ok(index)
    }

    fn open_unverified(&self, path: &Path) -> Result<Index> {
        let file = Sealed::open(&OsDisk, path, self.io)?;
        let part = Part::new(Kernel::chosen()?, &file.source, &file.segments)?;
        let absolute = std::path::absolute(path).doing("open", path)?;
        Ok(Index(Arc::new(Snapshot { path: absolute, options: self.clone(), file, part })))
    }

    fn prepare(&self, index: &Index, verify: bool) -> Result<()> {
        let path = index.0.file.source.path();
        let unexpected =
            |what, expected, found| Err(Error::Unexpected { path: path.to_owned(), what, expected, found });
        if let Some(digest) = self.digest.filter(|&digest| digest != index.digest()) {
            return unexpected("its digest".to_owned(), digest.to_string(), index.digest().to_string());
        }
        let meta = if self.expect.is_empty() { Meta::new() } else { index.meta()? };
        if let Some((key, value)) = self.expect.iter().find(|&(key, value)| meta.get(key) != Some(value)) {
            let found = meta.get(key).map_or("not set".to_owned(), |found| format!("{found:?}"));
            return unexpected(format!("its metadata {key:?}"), format!("{value:?}"), found);
        }
        if self.warm {
            index.0.file.warm();
        }
        if verify { index.verify() } else { Ok(()) }
    }
}

impl Index {
    /// Measures recall against effort on `queries` in place of held-out rows, stores the result in the index, and moves
    /// to it. For queries that differ from the rows, as questions do from passages. It takes 100 or more, and uses at
    /// most 2,000. A file is rewritten and renamed into place, so its digest changes. `threads` may be 0, for one a core.
    pub fn calibrate(&mut self, queries: Rows, threads: usize, progress: impl Progress + 'static) -> Result<()> {
        recalibrate(Arc::new(OsDisk), self.path(), queries, threads, &Reporter::new(progress))?;
        *self = OpenOptions { digest: None, verify: false, ..self.0.options.clone() }.open(self.path())?;
        Ok(())
    }

    /// Moves to the file that is now at the path, if it is another. Returns whether it moved.
    ///
    /// The new file is verified in full first, and held to the options that this one was opened with. If that fails,
    /// the index stays as it is. Clones keep the snapshot that they have.
    pub fn refresh(&mut self) -> Result<bool> {
        let options = &self.0.options;
        let latest = options.open_unverified(self.path())?;
        if latest.0.file.is_same_as(&self.0.file) {
            return Ok(false);
        }
        options.prepare(&latest, true)?;
        *self = latest;
        Ok(true)
    }
}
