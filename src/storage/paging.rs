//! Noticing when a file's reads reach the disk.
//!
//! While they do, a search requests everything that it is about to read before it waits for any of it. Each request is
//! a system call, which would triple the time of a search in the page cache; so it stops when they no longer do.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Uses without a read from the disk, after which a file counts as warm.
const QUIET_USES: usize = 8;
/// Of the single uses of a warm file, one in this many is watched. It is prime, so that a store's parts take turns.
const WATCHED: usize = 17;
/// A smaller file is soon in the cache.
const LEAST_BYTES: u64 = 4 << 20;

/// How many more quiet uses it takes to be warm.
pub struct Paging(AtomicUsize);

impl Paging {
    pub(super) fn new(file_bytes: u64) -> Self {
        Paging(AtomicUsize::new(if file_bytes < LEAST_BYTES { 0 } else { QUIET_USES }))
    }

    #[inline]
    pub fn is_cold(&self) -> bool {
        self.0.load(Relaxed) > 0
    }

    pub(super) fn assume_warm(&self) {
        self.0.store(0, Relaxed);
    }

    /// Runs `work`, which uses the file `uses` times on this thread.
    #[inline]
    pub fn watch<T>(&self, uses: usize, work: impl FnOnce() -> T) -> T {
        thread_local! {
            static UNWATCHED: Cell<usize> = const { Cell::new(0) };
        }
        let is_watched = self.is_cold() || UNWATCHED.get() + uses >= WATCHED;
        UNWATCHED.set(if is_watched { 0 } else { UNWATCHED.get() + uses });
        let (before, result) = (is_watched.then(disk_reads), work());
        if let Some(before) = before {
            let left = self.0.load(Relaxed);
            let now = if disk_reads() > before { QUIET_USES } else { left.saturating_sub(uses) };
            if now != left {
                self.0.store(now, Relaxed);
            }
        }
        result
    }
}

/// A count that rises whenever this thread has something read from a disk.
fn disk_reads() -> i64 {
    #[cfg(unix)]
    {
        use nix::sys::resource::{UsageWho, getrusage};
        #[cfg(target_os = "linux")]
        let who = UsageWho::RUSAGE_THREAD;
        #[cfg(not(target_os = "linux"))]
        let who = UsageWho::RUSAGE_SELF;
        getrusage(who).map_or(0, |usage| usage.block_reads() + usage.major_page_faults())
    }
    #[cfg(not(unix))]
    0
}

/// Linux cuts a longer request short.
pub(super) fn pieces(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    const MOST_BYTES: usize = 128 << 10;
    range.clone().step_by(MOST_BYTES).map(move |start| start..range.end.min(start + MOST_BYTES))
}
