//! A file on a server that is fetched as it is read, through a bounded cache.

mod mirror;
mod pages;
mod pinned;
mod ranges;
mod ring;
mod shelf;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::Duration;

use zerocopy::FromZeros;

use self::pages::{Pages, pages_of};
pub use self::pinned::{Ends, Pinned};
use self::shelf::Shelf;
use super::cache;
use super::location::Location;
use crate::format::BLOCK;
use crate::storage::{Distant, File, Identity, Io, Mapping, Sealed, Stamp};
use crate::types::{IoContext, Reporter, Result};

/// A round takes about as long as this many pages do. Once reads have cost as much as the rest of the file would, that is
/// fetched too: so the waiting ends, and has taken at most twice what the better choice would have from the start.
const PAGES_PER_ROUND: usize = (4 << 20) / BLOCK;
/// A few searches are no sign that more will come, however small the file.
const LEAST_SPENT: usize = 64 * PAGES_PER_ROUND;
/// What warming fetches at once. It is little enough to leave the link to searches.
const PAGES_WARMED: usize = (16 << 20) / BLOCK;

struct LazyFile {
    this: Weak<LazyFile>,
    pinned: Pinned,
    pages: Pages,
    /// The rounds that reads have taken, and the pages in them.
    rounds: AtomicUsize,
    fetched: AtomicUsize,
    is_warming: AtomicBool,
}

/// The file that is at a location now, with a cache of at most `limit` bytes. `None` if it cannot be read by ranges.
pub fn open_latest(location: &Location, io: Io, limit: u64, progress: &Reporter) -> Result<Option<Sealed>> {
    // The ring does not say whose pages it has.
    let (shelf, names) = (Shelf::new(limit)?, [name_of(&location.shown), ring::name(limit)]);
    let is_cached = names.iter().any(|name| shelf.has_name_that_starts(name));
    Pinned::open(location, is_cached, progress, |pinned| open(pinned, io, limit))
}

/// With this in the name of its pages, no server can put bytes in the cache of another's file.
fn name_of(url: &Path) -> String {
    cache::hash(url.as_os_str().as_encoded_bytes())
}

/// Opens one version of a file.
pub fn open(mut pinned: Pinned, io: Io, limit: u64) -> Result<Sealed> {
    let name = format!("{}-{}", name_of(pinned.shown()), cache::hash(pinned.header()));
    let pages = Pages::new(&Shelf::new(limit)?, &name, pinned.ends.file_bytes);
    pinned.ends.give_pages(|first, bytes| pages.add(first, bytes));
    let io = if pages.mirror().is_some() { io } else { Io::Pread };
    let (rounds, fetched, is_warming) = Default::default();
    let file = Arc::new_cyclic(|this| LazyFile { this: this.clone(), pinned, pages, rounds, fetched, is_warming });
    Sealed::of_distant(file.clone(), file.pinned.shown(), io)
}

impl LazyFile {
    fn all_pages(&self) -> usize {
        self.pinned.ends.file_bytes.div_ceil(BLOCK)
    }

    fn bytes_of(&self, pages: Range<usize>) -> Range<usize> {
        pages.start * BLOCK..(pages.end * BLOCK).min(self.pinned.ends.file_bytes)
    }

    fn fetch_pages(&self, pages: &[usize], mut take: impl FnMut(usize, &[u8]) + Send) -> Result<()> {
        let ranges: Vec<_> =
            ranges::covering(pages, self.pinned.at_once()).into_iter().map(|pages| self.bytes_of(pages)).collect();
        self.pinned.read(&ranges, true, |start, bytes| {
            self.pages.add(start / BLOCK, &bytes);
            take(start, &bytes);
        })
    }

    /// Fetches the absent pages in order, for as long as the file is open. Routing and buckets come first in a file, so
    /// they are what a cache gets that cannot hold all.
    fn warm_up(this: &Weak<LazyFile>) {
        /// After a failure it pauses this long, and ends after so many in a row.
        const PAUSE: Duration = Duration::from_secs(5);
        const MOST_FAILURES: usize = 5;
        let (mut start, mut failures) = (0, 0);
        while let Some(file) = this.upgrade() {
            let end = file.all_pages().min(file.pages.room() / 2);
            if start >= end {
                return log::info!("{} is warm", file.pinned.shown().display());
            }
            let absent: Vec<usize> = file.pages.absent(start..end.min(start + PAGES_WARMED)).collect();
            match if absent.is_empty() { Ok(()) } else { file.fetch_pages(&absent, |_, _| {}) } {
                Ok(()) => (start, failures) = (start + PAGES_WARMED, 0),
                Err(error) if failures == MOST_FAILURES => return log::warn!("warming has stopped: {error}"),
                Err(_) => {
                    drop(file);
                    failures += 1;
                    std::thread::sleep(PAUSE);
                }
            }
        }
    }
}

/// Copies what `bytes`, which lie at `start`, have of the `range` that `buffer` is for.
fn fill(buffer: &mut [u8], range: &Range<usize>, start: usize, bytes: &[u8]) {
    let shared = range.start.max(start)..range.end.min(start + bytes.len());
    if !shared.is_empty() {
        buffer[shared.start - range.start..][..shared.len()]
            .copy_from_slice(&bytes[shared.start - start..][..shared.len()]);
    }
}

impl Distant for LazyFile {
    fn absent(&self, range: Range<usize>) -> Box<dyn Iterator<Item = usize> + '_> {
        Box::new(self.pages.absent(if self.pinned.ends.get(&range).is_some() { 0..0 } else { pages_of(&range) }))
    }

    fn is_mapped(&self, range: Range<usize>) -> bool {
        self.pages.mirror().is_some_and(|mirror| pages_of(&range).all(|page| mirror.has(page)))
    }

    fn is_whole(&self) -> bool {
        self.pages.mirror().is_some_and(|mirror| mirror.is_whole())
    }

    fn fetch(&self, pages: &[usize]) -> Result<()> {
        self.fetch_pages(pages, |_, _| {})?;
        let (rounds, fetched) = (self.rounds.fetch_add(1, Relaxed), self.fetched.fetch_add(pages.len(), Relaxed));
        let spent = (rounds + 1) * PAGES_PER_ROUND + fetched + pages.len();
        if self.pages.mirror().is_some_and(|mirror| spent >= LEAST_SPENT.max(self.all_pages() - mirror.pages())) {
            self.warm();
        }
        Ok(())
    }

    fn rounds(&self) -> usize {
        self.rounds.load(Relaxed)
    }

    fn copy(&self, range: Range<usize>) -> Result<Vec<u8>> {
        if let Some(bytes) = self.pinned.ends.get(&range) {
            return Ok(bytes.to_vec());
        }
        let buffer = u8::new_vec_zeroed(range.len()).map_err(|_| ErrorKind::OutOfMemory.into());
        let mut buffer = buffer.doing("fetch", self.pinned.shown())?;
        if self.pages.read(range.start, &mut buffer).is_none() {
            let is_lost = |&page: &usize| {
                let own = (page * BLOCK).max(range.start)..((page + 1) * BLOCK).min(range.end);
                self.pages.read(own.start, &mut buffer[own.start - range.start..own.end - range.start]).is_none()
            };
            let lost: Vec<usize> = pages_of(&range).filter(is_lost).collect();
            log::debug!("a round trip for {} kB, which the cache does not hold", lost.len() * BLOCK / 1000);
            self.fetch_pages(&lost, |start, bytes| fill(&mut buffer, &range, start, bytes))?;
        }
        Ok(buffer)
    }

    fn copy_afresh(&self, range: Range<usize>) -> Result<Vec<u8>> {
        log::debug!("a round trip for {} kB, past the cache", range.len() / 1000);
        let mut buffer = Vec::new();
        let ranges = Vec::from_iter(Some(range).filter(|range| !range.is_empty()));
        self.pinned.read(&ranges, false, |_, bytes| buffer = bytes).map(|()| buffer)
    }

    fn mend(&self, offset: usize, bytes: &[u8]) {
        self.pages.mend(offset, bytes);
    }

    fn is_current(&self) -> Result<bool> {
        self.pinned.is_current()
    }

    fn retire(&self) {
        self.pages.mirror().into_iter().for_each(|mirror| mirror.retire());
    }

    fn warm(&self) {
        if !self.is_warming.swap(true, Relaxed) {
            let this = self.this.clone();
            let started =
                std::thread::Builder::new().name("lshdb-warming".into()).spawn(move || LazyFile::warm_up(&this));
            self.is_warming.store(started.is_ok(), Relaxed);
        }
    }
}

impl File for LazyFile {
    /// Its times are those of its cache.
    fn stamp(&self) -> io::Result<Stamp> {
        let written = self.pages.mirror().map_or(Ok(0), |mirror| mirror.written())?;
        Ok(Stamp { bytes: self.pinned.ends.file_bytes as u64, changed: written, written, has_name: true })
    }

    fn identity(&self) -> io::Result<Identity> {
        Err(ErrorKind::Unsupported.into())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let bytes = self.copy(offset as usize..offset as usize + buffer.len());
        bytes.map(|bytes| buffer.copy_from_slice(&bytes)).map_err(io::Error::other)
    }

    fn write_at(&self, _: u64, _: &[u8]) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn cut(&self, _: u64) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn sync_data(&self) -> io::Result<()> {
        Ok(())
    }

    fn map(&self) -> io::Result<Mapping> {
        self.pages.mirror().ok_or(ErrorKind::Unsupported)?.map()
    }
}
