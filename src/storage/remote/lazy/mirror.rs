//! The cache of a file that fits: its pages at their own offsets, so that it can be mapped like the file itself.
//!
//! A byte for each page follows them, which is 1 once the page is there. Unchecked bytes are written only where there were
//! none, so a block that one process has checked is never spoilt by another. Each writer puts the time of writing back, so
//! that moves only if something else touched the file, and readers then check their blocks again.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::shelf::{Held, Shelf, mark_as_new, remove};
use crate::format::BLOCK;
use crate::storage::{File, Mapping};

/// After this many damaged blocks the whole mirror is doubted, since each costs a round trip of its own.
const MOST_MENDED: usize = 16;

pub struct Mirror {
    held: Held,
    shelf: Shelf,
    file_bytes: usize,
    /// The pages that this process knows to be there, and their number.
    known: Box<[AtomicBool]>,
    count: AtomicUsize,
    /// The time of writing that all who write keep it at.
    written: AtomicU64,
    mended: AtomicUsize,
}

impl Mirror {
    /// `None` if there is no room for it.
    pub fn new(shelf: &Shelf, name: &str, file_bytes: usize) -> io::Result<Option<Self>> {
        let pages = file_bytes.div_ceil(BLOCK);
        let bytes = (pages as u64).saturating_mul(BLOCK as u64 + 1);
        let Some(held) = shelf.hold(name, |room| (bytes <= room).then_some(bytes))? else { return Ok(None) };
        let known = std::iter::repeat_with(AtomicBool::default).take(pages).collect();
        let (count, written, mended) = Default::default();
        let mirror = Mirror { held, shelf: shelf.clone(), file_bytes, known, count, written, mended };
        mirror.written()?;
        Ok(Some(mirror))
    }

    fn mark_of(&self, page: usize) -> u64 {
        (self.known.len() * BLOCK + page) as u64
    }

    /// Learns which of some pages are there.
    fn read_marks(&self, pages: Range<usize>) -> io::Result<()> {
        let mut marks = vec![0; pages.len()];
        self.held.file.read_at(self.mark_of(pages.start), &mut marks)?;
        pages.zip(marks).for_each(|(page, mark)| self.note(page, mark == 1));
        Ok(())
    }

    fn note(&self, page: usize, is_there: bool) {
        match (self.known[page].swap(is_there, AcqRel), is_there) {
            (false, true) => _ = self.count.fetch_add(1, Release),
            (true, false) => _ = self.count.fetch_sub(1, Release),
            _ => {}
        }
    }

    /// Looks for what other processes have added among `pages`.
    pub fn catch_up(&self, pages: Range<usize>) {
        if !pages.clone().all(|page| self.has(page)) {
            let _ = self.read_marks(pages);
        }
    }

    #[inline]
    pub fn has(&self, page: usize) -> bool {
        self.known[page].load(Acquire)
    }

    pub fn pages(&self) -> usize {
        self.count.load(Acquire)
    }

    pub fn is_whole(&self) -> bool {
        self.pages() == self.known.len()
    }

    pub fn retire(&self) {
        let _ = self.shelf.take_turn().and_then(|_turn| remove(&self.held.path));
    }

    pub fn read(&self, offset: usize, buffer: &mut [u8]) -> io::Result<()> {
        self.held.file.read_at(offset as u64, buffer)
    }

    pub fn map(&self) -> io::Result<Mapping> {
        Ok(self.held.file.map()?.cut(self.file_bytes))
    }

    /// A time that moves whenever pages that were there may have changed.
    pub fn written(&self) -> io::Result<u64> {
        let file = &self.held.file;
        if file.stamp()?.written != self.written.load(Acquire) {
            // A writer may be at work, who will put it back.
            let _turn = self.shelf.take_turn();
            if file.stamp()?.bytes < self.mark_of(self.known.len()) {
                file.set_len(self.mark_of(self.known.len()))?;
            }
            let now = file.stamp()?.written;
            if now != self.written.load(Acquire) {
                self.read_marks(0..self.known.len())?;
                self.written.store(now, Release);
            }
        }
        Ok(self.written.load(Acquire))
    }

    fn writing(&self, write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let (_turn, file) = (self.shelf.take_turn()?, &self.held.file);
        let before = file.metadata()?.modified()?;
        write().and(file.set_modified(before))
    }

    /// Adds those of some whole pages that it lacks.
    pub fn add(&self, first: usize, bytes: &[u8]) -> io::Result<()> {
        let pages = first..first + bytes.len().div_ceil(BLOCK);
        self.writing(|| {
            self.read_marks(pages.clone())?;
            let absent: Vec<usize> = pages.filter(|&page| !self.has(page)).collect();
            for run in absent.chunk_by(|a, b| a + 1 == *b) {
                let own = &bytes[(run[0] - first) * BLOCK..];
                self.held.file.write_at((run[0] * BLOCK) as u64, &own[..own.len().min(run.len() * BLOCK)])?;
                self.held.file.write_at(self.mark_of(run[0]), &vec![1; run.len()])?;
                run.iter().for_each(|&page| self.note(page, true));
            }
            Ok(())
        })
    }

    /// Writes bytes that are known to be right.
    pub fn mend(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        if self.mended.fetch_add(1, Relaxed) < MOST_MENDED {
            return self.writing(|| self.held.file.write_at(offset as u64, bytes));
        }
        self.mended.store(0, Relaxed);
        let _turn = self.shelf.take_turn()?;
        self.held.file.write_at(self.mark_of(0), &vec![0; self.known.len()])?;
        mark_as_new(&self.held.file).and_then(|()| self.read_marks(0..self.known.len()))
    }
}
