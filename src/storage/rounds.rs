//! Reading from servers in few round trips.
//!
//! A hint only notes a page as wanted. All that is wanted is fetched together, in one **round**, when a read finds its own
//! page absent. Jobs that are [`overlapped`] do not wait then: the read **misses**, the job ends, the others have their turn,
//! and after the round each starts again. So code that reads a local file serves a distant one, and many jobs share each round.

use std::cell::{Cell, RefCell};
use std::collections::{HashSet, VecDeque};
use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::Distant;
use crate::format::BLOCK;
use crate::types::{Error, Result, checkpoint_now, interruptible};

/// No more work joins a round that has this many pages, so that they all fit in memory.
pub const ROUND_PAGES: usize = (24 << 20) / BLOCK;
/// A job that has missed so often waits for its reads from then on, since each start repeats all that it has read.
const MOST_MISSES: usize = 32;

thread_local! {
    static WANTED: RefCell<Wanted> = RefCell::default();
    static MODE: Cell<Mode> = const { Cell::new(Mode::Waiting) };
    static MISSES: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Waiting,
    Overlapping,
    Missed,
}

/// Pages, each as the number of its file and its own.
#[derive(Default)]
struct Wanted {
    files: Vec<Weak<dyn Distant>>,
    pages: HashSet<(usize, usize)>,
    in_order: Vec<(usize, usize)>,
    rounds: usize,
}

impl Wanted {
    fn number_of(&self, file: &Arc<dyn Distant>) -> Option<usize> {
        self.files.iter().position(|own| std::ptr::addr_eq(own.as_ptr(), Arc::as_ptr(file)))
    }

    fn truncate(&mut self, pages: usize) {
        self.in_order.drain(pages.min(self.in_order.len())..).for_each(|page| _ = self.pages.remove(&page));
        self.files.truncate(if self.in_order.is_empty() { 0 } else { usize::MAX });
    }
}

/// Adds pages to the next round. A hint that would make it too large is dropped.
pub(super) fn want(file: &Arc<dyn Distant>, pages: impl Iterator<Item = usize>) {
    WANTED.with_borrow_mut(|wanted| {
        let mut number = None;
        for page in pages.take((2 * ROUND_PAGES).saturating_sub(wanted.in_order.len())) {
            let number = *number.get_or_insert_with(|| {
                wanted.number_of(file).unwrap_or_else(|| {
                    wanted.files.push(Arc::downgrade(file));
                    wanted.files.len() - 1
                })
            });
            wanted.in_order.extend(wanted.pages.insert((number, page)).then_some((number, page)));
        }
    });
}

pub(super) fn is_wanted(file: &Arc<dyn Distant>, page: usize) -> bool {
    WANTED.with_borrow(|wanted| wanted.number_of(file).is_some_and(|number| wanted.pages.contains(&(number, page))))
}

/// Counts the rounds that something has cost for want of hints.
#[derive(Default)]
pub(super) struct Surprises {
    count: AtomicUsize,
    last_round: AtomicUsize,
}

impl Surprises {
    /// Counts the next round, once. Returns true, and starts again, if that makes `enough`.
    pub fn add_up_to(&self, enough: usize) -> bool {
        let round = WANTED.with_borrow(|wanted| wanted.rounds + 1);
        let is_enough = self.last_round.swap(round, Relaxed) != round && self.count.fetch_add(1, Relaxed) + 1 >= enough;
        if is_enough {
            self.count.store(0, Relaxed);
        }
        is_enough
    }
}

fn pages_wanted() -> usize {
    WANTED.with_borrow(|wanted| wanted.in_order.len())
}

/// Returns once all that is wanted has come; or in an overlapped job, misses.
pub(super) fn wait() -> Result<()> {
    if MODE.get() != Mode::Waiting {
        MODE.set(Mode::Missed);
        return Err(Error::Io { action: "fetch", path: Default::default(), source: ErrorKind::WouldBlock.into() });
    }
    let Wanted { files, mut in_order, .. } = WANTED
        .with_borrow_mut(|wanted| std::mem::replace(wanted, Wanted { rounds: wanted.rounds + 1, ..Wanted::default() }));
    in_order.sort_unstable();
    let fetch = |pages: &[(usize, usize)]| {
        let numbers: Vec<usize> = pages.iter().map(|&(_, page)| page).collect();
        files[pages[0].0].upgrade().map_or(Ok(()), |file| file.fetch(&numbers))
    };
    log::debug!("a round trip for {} kB", in_order.len() * BLOCK / 1000);
    let by_file: Vec<_> = in_order.chunk_by(|a, b| a.0 == b.0).collect();
    if let [only] = by_file[..] {
        return fetch(only);
    }
    let (is_over, (done, outcomes)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
    std::thread::scope(|scope| {
        for pages in by_file {
            let (is_over, done) = (is_over.clone(), done.clone());
            let may_go_on =
                move || if is_over.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
            // Where no thread can be started, each read fetches its own pages.
            let _ = std::thread::Builder::new()
                .spawn_scoped(scope, move || done.send(interruptible(may_go_on, || fetch(pages))).is_ok());
        }
        drop(done);
        let mut steps = std::iter::from_fn(|| match outcomes.recv_timeout(Duration::from_millis(100)) {
            Err(RecvTimeoutError::Timeout) => Some(checkpoint_now()),
            outcome => outcome.ok(),
        });
        steps.try_for_each(|step| step).inspect_err(|_| is_over.store(true, Relaxed))
    })
}

/// Whether a read of this job has missed. Whatever the job makes from now on is thrown away, so it may as well hint at more.
#[inline]
pub fn has_missed() -> bool {
    MODE.get() == Mode::Missed
}

/// How often this job has missed before.
pub fn misses() -> usize {
    MISSES.get()
}

/// Whether work that does not depend on a failure should go on after it, to find what else the next round should have.
#[cold]
pub fn is_worth_going_on() -> bool {
    has_missed() && pages_wanted() < ROUND_PAGES
}

/// As `try_for_each`, for steps that do not depend on each other's reads.
#[inline]
pub fn each<T>(items: impl IntoIterator<Item = T>, mut step: impl FnMut(T) -> Result<()>) -> Result<()> {
    let mut outcome = Ok(());
    for item in items {
        if let Err(error) = step(item) {
            outcome = Err(error);
            if !is_worth_going_on() {
                break;
            }
        }
    }
    outcome
}

/// The same, with the result of each step.
#[inline]
pub fn map<T, U>(items: impl IntoIterator<Item = T>, mut step: impl FnMut(T) -> Result<U>) -> Result<Vec<U>> {
    let items = items.into_iter();
    let mut results = Vec::with_capacity(items.size_hint().0);
    each(items, |item| step(item).map(|result| results.push(result))).map(|()| results)
}

/// The results of `count` jobs, which share their rounds. Each may be started many times, so it must have no other effect.
pub fn overlapped<T>(count: usize, job: impl Fn(usize) -> Result<T>) -> Result<Vec<T>> {
    if MODE.get() != Mode::Waiting {
        return map(0..count, job);
    }
    let mut results: Vec<Option<T>> = std::iter::repeat_with(|| None).take(count).collect();
    let mut waiting: VecDeque<Turn> = (0..count).map(|number| Turn { number, misses: 0, pages: 0 }).collect();
    while !waiting.is_empty() {
        let mut missed = Vec::new();
        while (missed.is_empty() || pages_wanted() < ROUND_PAGES)
            && let Some(turn) = waiting.pop_front()
        {
            let is_long = turn.misses == MOST_MISSES || turn.pages >= ROUND_PAGES;
            let before = pages_wanted();
            MISSES.set(turn.misses);
            match if is_long { Some(job(turn.number)) } else { unless_it_misses(|| job(turn.number)) } {
                Some(result) => {
                    // Its hints were not needed after all.
                    WANTED.with_borrow_mut(|wanted| wanted.truncate(before));
                    results[turn.number] = Some(result?);
                }
                None => {
                    missed.push(Turn { misses: turn.misses + 1, pages: turn.pages + pages_wanted() - before, ..turn })
                }
            }
        }
        if !missed.is_empty() {
            wait()?;
        }
        missed.into_iter().rev().for_each(|turn| waiting.push_front(turn));
    }
    Ok(results.into_iter().flatten().collect())
}

/// The result of a job that needs no round. One that would is given up, and leaves no hints.
pub fn if_at_hand<T>(job: impl FnOnce() -> T) -> Option<T> {
    let before = pages_wanted();
    let result = (MODE.get() == Mode::Waiting).then(|| unless_it_misses(job))?;
    WANTED.with_borrow_mut(|wanted| wanted.truncate(before));
    result
}

/// A job, and what it has cost so far.
struct Turn {
    number: usize,
    misses: usize,
    pages: usize,
}

fn unless_it_misses<T>(job: impl FnOnce() -> T) -> Option<T> {
    /// Also ends the mode if the job panics.
    struct Overlapping;
    impl Drop for Overlapping {
        fn drop(&mut self) {
            MODE.set(Mode::Waiting);
        }
    }
    MODE.set(Mode::Overlapping);
    let _mode = Overlapping;
    Some(job()).filter(|_| !has_missed())
}
