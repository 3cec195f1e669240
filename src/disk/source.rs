use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::paging::Paging;
use super::{File, Mapping, Stamp};
use crate::format::Refusal;
use crate::types::{Damage, Error, IoContext, Result, named};

named! {
    /// How an index is read.
    Io as "I/O mode" {
        /// Mapped, with each block checked on first use. The default, and much the faster. A disk error, or a
        /// truncation in the middle of a call, ends the process with SIGBUS.
        Mmap = "mmap",
        /// Copied and checked on every read. Every failure of the disk is an error that can be handled.
        Pread = "pread",
    }
}

/// An open file's bytes, not yet checked.
pub struct Source {
    pub(super) file: Arc<dyn File>,
    pub(super) mapping: Option<Mapping>,
    /// The file as it was when it was opened.
    pub(super) opened: Stamp,
    pub paging: Paging,
    path: PathBuf,
}

impl Source {
    pub(super) fn new(file: Arc<dyn File>, path: &Path, io: Io) -> Result<Self> {
        let opened = file.stamp().doing("read", path)?;
        let mapping = (io == Io::Mmap).then(|| file.map()).transpose().doing("map", path)?;
        if mapping.as_ref().is_some_and(|mapping| mapping.len() as u64 != opened.bytes) {
            return Err(Error::Changed { path: path.to_owned() });
        }
        mapping.iter().for_each(Mapping::expect_scattered_reads);
        Ok(Source { file, mapping, opened, paging: Paging::new(opened.bytes), path: path.to_owned() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Has the disk start on `range`, and does not wait for it.
    pub(super) fn request(&self, range: Range<usize>) {
        match &self.mapping {
            Some(mapping) => mapping.read_ahead(range),
            None => self.file.expect(range),
        }
    }

    /// A copy of `range`, read without the mapping.
    pub(super) fn copy(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        match self.file.read_at(range.start, &mut bytes) {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                Err(Error::Changed { path: self.path.clone() })
            }
            read => read.doing("read", &self.path).map(|()| bytes),
        }
    }

    pub fn damaged(&self, damage: Damage) -> Error {
        Error::Corrupt { path: self.path.clone(), damage }
    }

    pub(super) fn refused(&self, refusal: Refusal) -> Error {
        let path = self.path.clone();
        match refusal {
            Refusal::Foreign(found) => Error::NotAnIndex { path, found: found.to_owned() },
            Refusal::NeedsVersion(needed) => Error::Unsupported { path, needed, supported: crate::format::VERSION },
            Refusal::Damaged(damage) => self.damaged(damage),
        }
    }
}
