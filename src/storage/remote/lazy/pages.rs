//! The pages of one distant file that are on this machine, wherever they are kept.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use xxhash_rust::xxh3::xxh3_64;

use super::mirror::Mirror;
use super::ring::Ring;
use super::shelf::Shelf;
use crate::format::BLOCK;
use crate::storage::rounds::ROUND_PAGES;
use crate::types::lock_if_free;

/// For all files together: room for a few rounds that are full.
const MOST_IN_MEMORY: usize = 4 * ROUND_PAGES;

static MEMORY: LazyLock<Mutex<Memory>> = LazyLock::new(Mutex::default);

enum Disk {
    Mirror(Mirror),
    Ring(Ring),
    None,
}

/// The newest of the pages that are in no mirror, by their file and their number. So a round is of use even if the disk is full.
#[derive(Default)]
struct Memory {
    pages: HashMap<(usize, usize), Arc<[u8]>>,
    oldest_first: VecDeque<(usize, usize)>,
}

pub struct Pages {
    disk: Disk,
    /// Tells its pages in memory from those of other files.
    number: usize,
}

impl Drop for Pages {
    fn drop(&mut self) {
        if let Some(Memory { pages, oldest_first }) = lock_if_free(&MEMORY).as_deref_mut() {
            oldest_first.retain(|page| page.0 != self.number || pages.remove(page).is_none());
        }
    }
}

/// The pages that hold some bytes.
pub fn pages_of(bytes: &Range<usize>) -> Range<usize> {
    if bytes.is_empty() { 0..0 } else { bytes.start / BLOCK..bytes.end.div_ceil(BLOCK) }
}

impl Pages {
    /// Those of the version of a file that has this name. A cache that cannot be used costs speed alone.
    pub fn new(shelf: &Shelf, name: &str, file_bytes: usize) -> Self {
        let open = || -> io::Result<Disk> {
            if let Some(mirror) = Mirror::new(shelf, name, file_bytes)? {
                return Ok(Disk::Mirror(mirror));
            }
            let ring = Ring::new(shelf, xxh3_64(name.as_bytes()))?;
            Ok(ring.map_or(Disk::None, Disk::Ring))
        };
        let disk = open().inspect_err(|error| log::warn!("the cache cannot be used: {error}"));
        static OPENED: AtomicUsize = AtomicUsize::new(0);
        Pages { disk: disk.unwrap_or(Disk::None), number: OPENED.fetch_add(1, Ordering::Relaxed) }
    }

    #[inline]
    pub fn mirror(&self) -> Option<&Mirror> {
        if let Disk::Mirror(mirror) = &self.disk { Some(mirror) } else { None }
    }

    /// How many pages the disk can hold of it.
    pub fn room(&self) -> usize {
        match &self.disk {
            Disk::Mirror(_) => usize::MAX,
            Disk::Ring(ring) => ring.slots,
            Disk::None => 0,
        }
    }

    fn remember(&self, page: usize, bytes: &[u8]) -> Arc<[u8]> {
        let (bytes, page): (Arc<[u8]>, _) = (bytes.into(), (self.number, page));
        if let Some(Memory { pages, oldest_first }) = lock_if_free(&MEMORY).as_deref_mut() {
            oldest_first.extend(pages.insert(page, bytes.clone()).is_none().then_some(page));
            oldest_first
                .drain(..oldest_first.len().saturating_sub(MOST_IN_MEMORY))
                .for_each(|old| _ = pages.remove(&old));
        }
        bytes
    }

    /// A page that is in no mirror.
    fn get(&self, page: usize) -> Option<Arc<[u8]>> {
        let remembered = lock_if_free(&MEMORY).and_then(|memory| memory.pages.get(&(self.number, page)).cloned());
        match &self.disk {
            Disk::Ring(ring) if remembered.is_none() => ring.get(page).map(|bytes| self.remember(page, &bytes)),
            _ => remembered,
        }
    }

    /// Those of `pages` that are not here.
    pub fn absent(&self, pages: Range<usize>) -> impl Iterator<Item = usize> {
        self.mirror().into_iter().for_each(|mirror| mirror.catch_up(pages.clone()));
        pages.filter(|&page| !self.mirror().is_some_and(|mirror| mirror.has(page)) && self.get(page).is_none())
    }

    /// Fills `buffer` from `offset` on, if all of that is here.
    pub fn read(&self, offset: usize, mut buffer: &mut [u8]) -> Option<()> {
        let pages = pages_of(&(offset..offset + buffer.len()));
        if let Some(mirror) = self.mirror().filter(|mirror| pages.clone().all(|page| mirror.has(page))) {
            return mirror.read(offset, buffer).ok();
        }
        for page in pages {
            let skipped = offset.saturating_sub(page * BLOCK);
            let own = buffer.split_off_mut(..buffer.len().min(BLOCK - skipped))?;
            match self.mirror().filter(|mirror| mirror.has(page)) {
                Some(mirror) => mirror.read(page * BLOCK + skipped, own).ok()?,
                None => own.copy_from_slice(self.get(page)?.get(skipped..skipped + own.len())?),
            }
        }
        Some(())
    }

    /// Adds some whole pages, from the page `first` on.
    pub fn add(&self, first: usize, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let written = match &self.disk {
            Disk::Mirror(mirror) => mirror.add(first, bytes),
            Disk::Ring(ring) => ring.add(first, bytes),
            Disk::None => Ok(()),
        };
        if written.inspect_err(|error| log::debug!("the cache cannot be written: {error}")).is_err()
            || self.mirror().is_none()
        {
            bytes.chunks(BLOCK).zip(first..).for_each(|(bytes, page)| _ = self.remember(page, bytes));
        }
    }

    /// Puts bytes that are known to be right in the place of damaged ones.
    pub fn mend(&self, offset: usize, bytes: &[u8]) {
        self.mirror().into_iter().for_each(|mirror| _ = mirror.mend(offset, bytes));
        for page in pages_of(&(offset..offset + bytes.len())) {
            let Some(mut mended) = self.get(page).map(|old| old.to_vec()) else { continue };
            let new = &bytes[(page * BLOCK).saturating_sub(offset)..];
            mended.iter_mut().skip(offset.saturating_sub(page * BLOCK)).zip(new).for_each(|(old, new)| *old = *new);
            self.add(page, &mended);
            self.remember(page, &mended);
        }
    }
}
