//! Progress bars that also hear Ctrl-C.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use lshdb::{Error, Progress, ProgressBars, Result, Stage};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Stops at the next report after a signal, so that the unfinished file is removed on the way out.
#[derive(Clone)]
pub struct Interruptible(ProgressBars);

impl Interruptible {
    pub fn check(&self, stage: Stage, done: u64, total: u64) -> Result<()> {
        if self.report(stage, done, total).is_break() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// For work that has no measure of how far it is.
    pub fn check_quietly() -> Result<()> {
        if INTERRUPTED.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Writes a note while the bar may be showing.
    pub fn note(&self, text: impl std::fmt::Display) {
        self.0.suspend(|| crate::cli::output::note(text));
    }

    pub fn install() -> Self {
        // A second signal does not wait. If no handler can be set, the next build removes what is left.
        let _ = ctrlc::set_handler(|| {
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                std::process::exit(1);
            }
        });
        Interruptible(ProgressBars::default())
    }
}

impl Progress for Interruptible {
    fn report(&self, stage: Stage, done: u64, total: u64) -> ControlFlow<()> {
        if INTERRUPTED.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { self.0.report(stage, done, total) }
    }
}
