//! Progress and stopping for work whose steps are of no known length.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Error, Reporter, Result, Stage, lock};

const BETWEEN_REPORTS: Duration = Duration::from_millis(50);

/// How any thread of a job says how far it is, and learns that it is to stop.
#[derive(Clone, Default)]
pub struct Pulse(Arc<(AtomicUsize, AtomicBool)>);

impl Pulse {
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.0.1.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub fn advance(&self, units: usize) -> Result<()> {
        self.0.0.fetch_add(units, Relaxed);
        self.check()
    }
}

impl Reporter {
    /// Runs `work`, of `total` units, on another thread, while this one reports on it.
    pub fn watch<T: Send>(
        &self,
        stage: Stage,
        total: usize,
        work: impl FnOnce(&Pulse) -> Result<T> + Send,
    ) -> Result<T> {
        Pulse::watch(|done| self.report(stage, done.min(total), total), work)
    }
}

impl Pulse {
    /// The same, where `report` takes the units that are done, and fails to stop the work.
    pub fn watch<T: Send>(
        report: impl Fn(usize) -> Result<()>,
        work: impl FnOnce(&Pulse) -> Result<T> + Send,
    ) -> Result<T> {
        report(0)?;
        let (pulse, work, (running, ended)) = (Pulse::default(), Mutex::new(Some(work)), mpsc::channel::<()>());
        let run = || lock(&work).take().map_or(Err(Error::Interrupted), |work| work(&pulse));
        std::thread::scope(|scope| {
            let on_thread = || {
                let _running = running;
                run()
            };
            // Where the system has no thread to give, the work goes unwatched.
            let Ok(thread) = std::thread::Builder::new().spawn_scoped(scope, on_thread) else { return run() };
            let mut reported = Ok(());
            while reported.is_ok() && ended.recv_timeout(BETWEEN_REPORTS) == Err(RecvTimeoutError::Timeout) {
                reported = report(pulse.0.0.load(Relaxed));
            }
            pulse.0.1.store(reported.is_err(), Relaxed);
            reported.and(thread.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause)))
        })
    }
}
