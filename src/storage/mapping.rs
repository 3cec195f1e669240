//! The one place where files are mapped.

#![allow(unsafe_code)]

use std::ops::{Deref, Range};
use std::{fs, io};

use memmap2::{Mmap, MmapMut};
use zerocopy::{FromBytes, Immutable};

use super::faults::Protection;

/// A file's bytes, in place. If a page cannot be read, all of them turn to zeros: see [`super::faults`].
pub struct Mapping {
    /// First, so that it is dropped before the map. Memory needs none.
    protection: Option<Protection>,
    map: Mmap,
    len: usize,
}

impl Mapping {
    pub fn new(file: &fs::File) -> io::Result<Self> {
        // SAFETY: the bytes should not change while they are mapped. lshdb never writes to a published file, and only
        // appends to its own unfinished ones. Another program can, so the bytes are read only as plain numbers, through
        // checked slices, and what is made of them is thrown away if the file has changed: see `watch`.
        let map = unsafe { Mmap::map(file) }?;
        Ok(Mapping { protection: Some(Protection::new(&map)), len: map.len(), map })
    }

    /// A copy of `bytes` that starts on a page, as a file would.
    pub fn copy_of(bytes: &[u8]) -> io::Result<Self> {
        let mut copy = MmapMut::map_anon(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(Mapping { protection: None, map: copy.make_read_only()?, len: bytes.len() })
    }

    /// Only the first `len` bytes.
    pub fn cut(self, len: usize) -> Self {
        Mapping { len: len.min(self.len), ..self }
    }

    /// Keeps its faults from every [`ScratchWatch`](super::ScratchWatch), for an owner that asks after them itself.
    pub(super) fn watch_alone(&self) {
        self.protection.iter().for_each(Protection::watch_alone);
    }

    #[inline]
    pub(super) fn has_faulted(&self) -> bool {
        self.protection.as_ref().is_some_and(Protection::has_faulted)
    }

    /// The bytes as values, of which they must be a whole number. A mapping starts on a page, so it is aligned.
    #[inline]
    pub fn values<T: FromBytes + Immutable>(&self) -> &[T] {
        <[T]>::ref_from_bytes(self).unwrap_or_default()
    }

    /// Turns off reading ahead, which would fetch megabytes for each page. Advice changes speed alone, so a system that
    /// refuses it is no error.
    pub fn expect_scattered_reads(&self) {
        #[cfg(unix)]
        let _ = self.map.advise(memmap2::Advice::Random);
    }

    /// Starts reading all of `range`, so that it is not fetched one fault at a time.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub fn read_ahead(&self, range: Range<usize>) {
        for piece in super::paging::pieces(range) {
            #[cfg(unix)]
            let _ = self.map.advise_range(memmap2::Advice::WillNeed, piece.start, piece.len());
        }
    }

    /// Reads the whole file in, in huge pages where the system has them.
    pub fn warm(&self) {
        #[cfg(target_os = "linux")]
        if [memmap2::Advice::HugePage, memmap2::Advice::PopulateRead].iter().all(|&how| self.map.advise(how).is_ok()) {
            return;
        }
        self.read_ahead(0..self.len());
    }
}

impl Deref for Mapping {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.map[..self.len]
    }
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
