//! Moving the service to whatever sound index is at the path.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use lshdb::{Error, Index, OpenOptions, Result, Store};
use tokio::sync::watch;

use super::service::{Service, Source};
use crate::cli::Common;
use crate::cli::output::note;
use crate::cli::waiting::Waiting;

/// Where the index comes from.
pub struct Origin {
    pub path: PathBuf,
    pub options: OpenOptions,
    pub poll: Duration,
    /// How to open its writer, if the service is to be that.
    pub writing: Option<(Waiting, Common)>,
}

/// Has a thread open the index, serve it, and follow its path. A stop need not wait for that thread, which may itself be
/// waiting for a server. If the index cannot be served, the thread stops the service, and the receiver has the reason.
pub fn start(service: Arc<Service>, origin: Origin, stop: watch::Sender<bool>) -> mpsc::Receiver<Error> {
    let (failed, failure) = mpsc::channel();
    std::thread::spawn(move || match open(&origin) {
        Ok((index, store)) => {
            let is_followed = store.is_none();
            service.serve(Some(store.map(Arc::new).map_or_else(|| Source::Followed(index.clone()), Source::Written)));
            note(format_args!("ready: {} rows; digest {}", index.len(), index.digest()));
            if is_followed {
                follow(&service, index, origin.poll);
            }
        }
        Err(error) => {
            // Nobody listens if the service has stopped already.
            let _ = failed.send(error);
            stop.send_replace(true);
        }
    });
    failure
}

fn open(Origin { path, options, writing, .. }: &Origin) -> Result<(Index, Option<Store>)> {
    let Some((waiting, common)) = writing else {
        let index = options.open(path)?;
        return index.verify().map(|()| (index, None));
    };
    let store = waiting.open(path, common, |_, _, _| ControlFlow::Continue(()))?;
    if !options.open(path)?.is_store() {
        return Err(Error::Input(format!(
            "--write needs a store, and {} is a file; \"lshdb unpack\" makes one",
            path.display()
        )));
    }
    let index = store.index()?;
    index.verify().map(|()| (index, Some(store)))
}

fn follow(service: &Service, mut index: Index, poll: Duration) {
    let (mut pause, mut complaint) = (poll, None);
    loop {
        std::thread::sleep(pause);
        let (started, refreshed) = (Instant::now(), index.refresh());
        // A large damaged file would otherwise be verified without a break.
        pause = if refreshed.is_ok() { poll } else { poll.max(4 * started.elapsed()) };
        if matches!(refreshed, Ok(true)) {
            service.serve(Some(Source::Followed(index.clone())));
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
