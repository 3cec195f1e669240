//! The one place where files are mapped.

#![allow(unsafe_code)]

use std::ops::{Deref, Range};
use std::{fs, io};

use memmap2::{Mmap, MmapMut};

/// A file's bytes, in place.
pub struct Mapping(Mmap);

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
        Ok(Mapping(unsafe { Mmap::map(file) }?))
    }

    /// A copy of `bytes` that starts on a page, as a file would.
    pub fn copy_of(bytes: &[u8]) -> io::Result<Self> {
        let mut copy = MmapMut::map_anon(bytes.len())?;
        copy.copy_from_slice(bytes);
        copy.make_read_only().map(Mapping)
    }

    /// Turns off reading ahead.
    pub fn expect_scattered_reads(&self) {
        self.advise(Use::Scattered, 0..self.len());
    }

    /// Starts reading all of `range`, so that it is not fetched one fault at a time.
    pub fn read_ahead(&self, range: Range<usize>) {
        self.advise(Use::Soon, range);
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
        &self.0
    }
}
