use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rayon::prelude::*;

use super::limits::MAX_THREADS;
use super::{Result, ensure};

/// The threads of one call. They end with it: a global pool would hang in a forked child, which inherits no threads.
#[derive(Clone)]
pub(crate) struct Workers(Option<Arc<rayon::ThreadPool>>);

impl Workers {
    /// `threads` workers, or one a core for 0, but no more than there are `jobs`.
    pub fn new(threads: usize, jobs: usize) -> Result<Self> {
        ensure!(threads <= MAX_THREADS, "threads must be at most {MAX_THREADS}, not {threads}");
        let threads = if threads == 0 && jobs > 1 { cores() } else { threads }.min(jobs);
        // Results never depend on the thread count, so where the system has no threads to give, one will do.
        let pool = (threads > 1).then(|| rayon::ThreadPoolBuilder::new().num_threads(threads).build());
        Ok(Workers(pool.and_then(Result::ok).map(Arc::new)))
    }

    /// These workers, or fewer if there are more than `count`. There is always one.
    pub fn at_most(&self, count: usize) -> Result<Self> {
        if count < self.count() { Workers::new(self.count(), count) } else { Ok(self.clone()) }
    }

    /// How many threads a user's number stands for.
    #[cfg(feature = "input")]
    pub fn count_for(threads: usize) -> usize {
        if threads == 0 { cores() } else { threads }
    }

    /// All cores but one, and at least one.
    pub fn spare_cores() -> usize {
        (cores() - 1).max(1)
    }

    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(1, |pool| pool.current_num_threads())
    }

    /// Cuts `range` into pieces of `piece` items, and returns what `work` makes of each, in order.
    pub fn map<T: Send>(&self, range: Range<usize>, piece: usize, work: impl Fn(Range<usize>) -> T + Sync) -> Vec<T> {
        let nth = |i: usize| work(range.start + i * piece..range.end.min(range.start + (i + 1) * piece));
        let pieces = 0..range.len().div_ceil(piece);
        match &self.0 {
            Some(pool) => pool.install(|| pieces.into_par_iter().with_max_len(1).map(nth).collect()),
            None => pieces.map(nth).collect(),
        }
    }

    pub fn sort<T: Ord + Send>(&self, items: &mut [T]) {
        match self.0.as_ref().filter(|_| items.len() > 1 << 14) {
            Some(pool) => pool.install(|| items.par_sort_unstable()),
            None => items.sort_unstable(),
        }
    }

    /// Like [`Workers::map`] over `0..len`, but hands results to `take` a wave at a time, on the calling thread,
    /// with the number of items done. Memory stays bounded, and `take` can report progress or stop the work.
    pub fn stream<T: Send>(
        &self,
        len: usize,
        piece: usize,
        work: impl Fn(Range<usize>) -> T + Sync,
        mut take: impl FnMut(T, usize) -> Result<()>,
    ) -> Result<()> {
        let wave = piece * (self.count() * 4).max(32);
        let run =
            |start: usize| self.map(start..len.min(start + wave), piece, |range| (work(range.clone()), range.end));
        let mut take_all = |ready: Vec<_>| ready.into_iter().try_for_each(|(result, end)| take(result, end));
        let Some(pool) = &self.0 else { return (0..len).step_by(wave).map(run).try_for_each(take_all) };
        // One wave is taken while the next is made.
        let mut ready = Vec::new();
        for start in (0..len).step_by(wave) {
            let before = std::mem::take(&mut ready);
            pool.in_place_scope(|scope| {
                scope.spawn(|_| ready = run(start));
                take_all(before)
            })?;
        }
        take_all(ready)
    }
}

/// Remembered, because asking reads the control group's files.
fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Ordering::Relaxed) == 0 {
        CORES.store(std::thread::available_parallelism().map_or(1, usize::from), Ordering::Relaxed);
    }
    CORES.load(Ordering::Relaxed)
}

/// As `get_or_init`, but threads that come at once each make the value. So a forked child never waits for one that is gone.
#[inline]
pub fn kept_or_made<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let made = make();
        cell.get_or_init(|| made)
    })
}

/// As [`lock`], for a cache that can be done without. It soon gives up: in a forked child, the thread that held it is gone.
pub fn lock_if_free<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..256).find_map(|_| mutex.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
}

/// For a lock that guards nothing that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
