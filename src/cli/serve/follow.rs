//! The snapshot that is served, and moving it to whatever sound index is at the path.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};
use std::time::{Duration, Instant};

use lshdb::{Error, Index, Info, Result};
use tokio::sync::watch;

use super::Service;
use super::failure::Failure;
use crate::cli::output::note;

/// A verified snapshot. A request keeps the one that it started with.
pub struct Served {
    pub index: Index,
    info: OnceLock<Info>,
}

impl Served {
    /// It reads much of the index, so it is made once.
    pub fn info(&self) -> Result<&Info> {
        match self.info.get() {
            Some(info) => Ok(info),
            None => self.index.info().map(|info| self.info.get_or_init(|| info)),
        }
    }
}

#[derive(Default)]
pub struct Current(RwLock<Option<Arc<Served>>>);

impl Current {
    pub fn get(&self) -> Result<Arc<Served>, Failure> {
        let served = self.0.read().unwrap_or_else(PoisonError::into_inner).clone();
        served.ok_or_else(|| Failure::unavailable("the index is being verified"))
    }
}

fn publish(service: &Service, index: &Index) {
    let served = Arc::new(Served { index: index.clone(), info: OnceLock::new() });
    // Unmapping the old one takes time, so it is dropped outside the lock.
    let old = service.current.0.write().unwrap_or_else(PoisonError::into_inner).replace(served);
    drop(old);
    service.metrics.rows.set(index.len() as i64);
}

/// Verifies the index, serves it, and leaves a thread to follow its path.
pub fn start(service: &Arc<Service>, index: Index, poll: Duration, stopped: watch::Receiver<bool>) -> Result<()> {
    let until_stopped =
        move |_, _, _| if *stopped.borrow() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    match index.verify_with_progress(until_stopped) {
        Err(Error::Interrupted) => return Ok(()),
        verified => verified?,
    }
    publish(service, &index);
    note(format_args!("ready: {} rows; digest {}", index.len(), index.digest()));
    let service = service.clone();
    std::thread::spawn(move || follow(&service, index, poll));
    Ok(())
}

fn follow(service: &Service, mut index: Index, poll: Duration) {
    let (mut pause, mut complaint) = (poll, None);
    loop {
        std::thread::sleep(pause);
        let (started, refreshed) = (Instant::now(), index.refresh());
        // A large damaged file would otherwise be verified without a break.
        pause = if refreshed.is_ok() { poll } else { poll.max(4 * started.elapsed()) };
        if matches!(refreshed, Ok(true)) {
            publish(service, &index);
            service.metrics.refreshes.inc();
            if !index.is_store() {
                note(format_args!("moved to a new file: {} rows; digest {}", index.len(), index.digest()));
            }
        }
        let latest = refreshed.err().map(|error| error.to_string());
        if let Some(error) = latest.as_ref().filter(|_| latest != complaint) {
            note(format_args!("warning: keeping the old index: {error}"));
        }
        service.metrics.stale.set(latest.is_some().into());
        complaint = latest;
    }
}
