use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::paging::Paging;
use super::{Distant, File, Mapping, Stamp};
use crate::format::Refusal;
use crate::types::{Damage, Error, IoContext, Result, named};

named! {
    /// How an index is read.
    #[derive(Default)]
    Io as "I/O mode" {
        /// Mapped, with each block checked on first use. The default, and much the faster.
        #[default]
        Mmap = "mmap",
        /// Copied and checked on every read. Nothing is mapped.
        Pread = "pread",
    }
}

/// An open file's bytes, not yet checked.
pub struct Source {
    pub(super) file: Arc<dyn File>,
    pub(super) mapping: Option<Mapping>,
    /// The same file, if it is on a server. Then the mapping is that of its cache.
    pub(super) distant: Option<Arc<dyn Distant>>,
    /// The file as it was when it was opened.
    pub(super) opened: Stamp,
    /// For a sound, published file, its header, which holds the digest of the rest.
    pub(super) header: OnceLock<Vec<u8>>,
    /// Its time of writing when a call last began to read it.
    pub(super) written: AtomicU64,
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
        Ok(Source {
            file,
            mapping,
            distant: None,
            opened,
            header: OnceLock::new(),
            written: opened.written.into(),
            paging: Paging::new(opened.bytes),
            path: path.to_owned(),
        })
    }

    pub fn file(&self) -> &dyn File {
        &*self.file
    }

    /// Whether a read may have to wait for a server.
    #[inline]
    pub fn is_distant(&self) -> bool {
        self.distant.as_ref().is_some_and(|file| !file.is_whole())
    }

    /// The rounds that reading it from its server has taken so far.
    pub fn rounds(&self) -> usize {
        self.distant.as_deref().map_or(0, Distant::rounds)
    }

    /// Whether the mapping has turned to zeros. Only opening the file again mends that.
    #[inline]
    pub(super) fn has_faulted(&self) -> bool {
        self.mapping.as_ref().is_some_and(Mapping::has_faulted)
    }

    /// Fails if the file was cut short or overwritten with another, or if a mapped page could not be read.
    #[inline]
    pub(super) fn check_is_itself(&self) -> Result<Stamp> {
        let now = self.file.stamp().doing("read", &self.path)?;
        if self.distant.is_some() {
            // Whatever befalls a cache is no error. The times move, so what was read is checked again.
            let time = now.written.wrapping_add(self.has_faulted().into());
            return Ok(Stamp { changed: time, written: time, ..now });
        }
        // The size comes first, because reading past the end would cost the mapping.
        let is_itself = match (self.header.get(), &self.mapping) {
            (None, _) => true,
            _ if now.bytes != self.opened.bytes => false,
            (Some(header), Some(mapping)) => mapping.starts_with(header),
            (Some(header), None) => self.copy(0..header.len() as u64)? == *header,
        };
        match self.has_faulted() {
            false if is_itself => Ok(now),
            true if (now.bytes, now.written) == (self.opened.bytes, self.opened.written) => {
                Err(std::io::Error::other("the disk failed; open the index again")).doing("read", &self.path)
            }
            _ => Err(self.changed()),
        }
    }

    /// Also fails if it was written to at all, for it may have been another file in between.
    #[inline]
    pub fn check_unwritten_since(&self, written: u64) -> Result<()> {
        if self.check_is_itself()?.written == written { Ok(()) } else { Err(self.changed()) }
    }

    /// The time of writing that the last check of the file found.
    pub fn last_written(&self) -> u64 {
        self.written.load(Ordering::Acquire)
    }

    /// Runs `make`, in the middle of a call, for something that will outlast the call and so must be right by itself.
    pub fn read_to_keep<T>(&self, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let written = self.last_written();
        make().and_then(|made| self.check_unwritten_since(written).map(|()| made))
    }

    #[cold]
    fn changed(&self) -> Error {
        Error::Changed { path: self.path.clone() }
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
        if let Some(file) = &self.distant {
            return file.copy(range.start as usize..range.end as usize);
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        match self.file.read_at(range.start, &mut bytes) {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Err(self.changed()),
            read => read.doing("read", &self.path).map(|()| bytes),
        }
    }

    /// The same, but never from the cache of a server's file.
    pub(super) fn copy_afresh(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let in_file = range.start as usize..range.end as usize;
        self.distant.as_ref().map_or_else(|| self.copy(range), |file| file.copy_afresh(in_file))
    }

    /// What looks like damage may be another file's bytes, or the zeros after a fault.
    pub fn damaged(&self, damage: Damage) -> Error {
        self.check_is_itself().err().unwrap_or_else(|| Error::Corrupt { path: self.path.clone(), damage })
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
