//! The one place where files are mapped.

#![allow(unsafe_code)]

use std::ops::{Deref, Range};
use std::{fs, io};

use memmap2::{Mmap, MmapMut};
use zerocopy::{FromBytes, Immutable};

/// A file's bytes, in place.
pub struct Mapping(Mmap, usize);

/// How a mapping is about to be used.
enum Use {
    /// A page here and there: reading ahead would fetch megabytes for each.
    Scattered,
    Soon,
}

impl Mapping {
    pub fn new(file: &fs::File) -> io::Result<Self> {
        // SAFETY: the bytes must not change while they are mapped. lshdb never writes to a published file, and only
        // appends to its own unfinished ones. Against other programs, each call first compares the file's size and
        // change time; `Io::Pread` is for those who cannot rule out a write during a call.
        unsafe { Mmap::map(file) }.map(Mapping::whole)
    }

    /// A copy of `bytes` that starts on a page, as a file would.
    pub fn copy_of(bytes: &[u8]) -> io::Result<Self> {
        let mut copy = MmapMut::map_anon(bytes.len())?;
        copy.copy_from_slice(bytes);
        copy.make_read_only().map(Mapping::whole)
    }

    fn whole(map: Mmap) -> Self {
        let len = map.len();
        Mapping(map, len)
    }

    /// Only the first `len` bytes.
    pub fn cut(self, len: usize) -> Self {
        Mapping(self.0, len.min(self.1))
    }

    /// The bytes as values, of which they must be a whole number. A mapping starts on a page, so it is aligned.
    #[inline]
    pub fn values<T: FromBytes + Immutable>(&self) -> &[T] {
        <[T]>::ref_from_bytes(self).unwrap_or_default()
    }

    /// Turns off reading ahead.
    pub fn expect_scattered_reads(&self) {
        self.advise(Use::Scattered, 0..self.len());
    }

    /// Starts reading all of `range`, so that it is not fetched one fault at a time.
    pub fn read_ahead(&self, range: Range<usize>) {
        super::paging::pieces(range).for_each(|piece| self.advise(Use::Soon, piece));
    }

    /// Advice changes speed alone, so a system that refuses it is no error.
    fn advise(&self, usage: Use, range: Range<usize>) {
        #[cfg(unix)]
        {
            let advice = match usage {
                Use::Scattered => memmap2::Advice::Random,
                Use::Soon => memmap2::Advice::WillNeed,
            };
            let _ = self.0.advise_range(advice, range.start, range.len());
        }
        #[cfg(not(unix))]
        let _ = (usage, range);
    }

    /// Reads the whole file in, in huge pages where the system has them.
    pub fn warm(&self) {
        #[cfg(target_os = "linux")]
        if self.0.advise(memmap2::Advice::HugePage).and_then(|()| self.0.advise(memmap2::Advice::PopulateRead)).is_ok()
        {
            return;
        }
        self.read_ahead(0..self.len());
    }
}

impl Deref for Mapping {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
