//! Hearing Ctrl-C and its like, and progress bars that do.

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
        let _ = on_termination(|| {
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

/// Calls `handler` on Ctrl-C, SIGTERM and SIGHUP. One that is ignored, as SIGHUP is under `nohup`, stays ignored.
#[cfg(unix)]
#[allow(unsafe_code, reason = "a signal's disposition has no safe interface")]
pub fn on_termination(handler: impl FnMut() + Send + 'static) -> Result<(), ctrlc::Error> {
    use nix::libc;
    use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

    let is_ignored = |&kind: &Signal| {
        // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only fills in the current one.
        unsafe {
            let mut current: libc::sigaction = std::mem::zeroed();
            libc::sigaction(kind as _, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
        }
    };
    let ignored: SigSet = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].into_iter().filter(is_ignored).collect();
    // `ctrlc` takes all three. One that comes before it is ignored again stays pending, and is then discarded.
    ignored.thread_block()?;
    let installed = ctrlc::set_handler(handler);
    for kind in &ignored {
        // SAFETY: ignoring a signal runs no code.
        unsafe { signal(kind, SigHandler::SigIgn) }?;
    }
    installed
}

#[cfg(not(unix))]
pub use ctrlc::set_handler as on_termination;
