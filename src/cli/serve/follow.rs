//! Moving the service to whatever sound index is at the path.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lshdb::{Error, Index, Result};
use tokio::sync::watch;

use super::service::Service;
use crate::cli::output::note;

/// Verifies the index, serves it, and leaves a thread to follow its path.
pub fn start(service: &Arc<Service>, index: Index, poll: Duration, stopped: watch::Receiver<bool>) -> Result<()> {
    let until_stopped =
        move |_, _, _| if *stopped.borrow() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    match index.verify_with_progress(until_stopped) {
        Err(Error::Interrupted) => return Ok(()),
        verified => verified?,
    }
    service.publish(&index);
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
            service.publish(&index);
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
