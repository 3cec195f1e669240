//! Ending a read from outside.
//!
//! The loops that can run long call [`checkpoint`]. They lie under every kind of index, filter and call, so the question
//! belongs to the thread, and is not handed down through them all.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;

use super::{Error, Result};

/// Most checkpoints are nanoseconds apart, so only one in this many asks.
const CHECKPOINTS_PER_QUESTION: u32 = 16;

type Question = Box<dyn FnMut() -> ControlFlow<()>>;

thread_local! {
    /// The checkpoints until the next question, or 0 if there is nobody to ask.
    static COUNTDOWN: Cell<u32> = const { Cell::new(0) };
    static QUESTION: RefCell<Option<Question>> = const { RefCell::new(None) };
}

/// Runs `work`, during which the searches, filters, counts and scans on this thread keep asking `may_go_on`. Once that says
/// `Break`, they end with [`Error::Interrupted`]. Give a batch [one thread](crate::Query::threads), so that it stays on this one.
///
/// ```
/// # use std::ops::ControlFlow::{Break, Continue};
/// # use std::time::{Duration, Instant};
/// # fn search(index: &lshdb::Index, vector: &[f32], query: &lshdb::Query) -> lshdb::Result<lshdb::Found> {
/// let deadline = Instant::now() + Duration::from_secs(1);
/// let in_time = move || if Instant::now() < deadline { Continue(()) } else { Break(()) };
/// lshdb::interruptible(in_time, || index.search(vector, query))
/// # }
/// ```
pub fn interruptible<T>(may_go_on: impl FnMut() -> ControlFlow<()> + 'static, work: impl FnOnce() -> T) -> T {
    /// Puts back what was there before, even after a panic.
    struct Outer(u32, Option<Question>);

    impl Drop for Outer {
        fn drop(&mut self) {
            COUNTDOWN.set(self.0);
            QUESTION.replace(self.1.take());
        }
    }

    let _outer = Outer(COUNTDOWN.replace(CHECKPOINTS_PER_QUESTION), QUESTION.replace(Some(Box::new(may_go_on))));
    work()
}

/// Fails if the caller of [`interruptible`] no longer wants the work.
#[inline]
pub fn checkpoint() -> Result<()> {
    match COUNTDOWN.get() {
        0 => Ok(()),
        1 => ask(),
        left => {
            COUNTDOWN.set(left - 1);
            Ok(())
        }
    }
}

/// The same, but it asks every time: for a thread that is waiting.
pub fn checkpoint_now() -> Result<()> {
    if COUNTDOWN.get() == 0 { Ok(()) } else { ask() }
}

#[cold]
fn ask() -> Result<()> {
    // It is taken out meanwhile, in case it calls the library itself.
    let mut question = QUESTION.take();
    let answer = question.as_mut().map_or(ControlFlow::Continue(()), |question| question());
    QUESTION.replace(question);
    COUNTDOWN.set(if answer.is_continue() { CHECKPOINTS_PER_QUESTION } else { 1 });
    answer.continue_value().ok_or(Error::Interrupted)
}
