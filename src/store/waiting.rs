//! Waiting for another writer to finish.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::types::{Error, Reporter, Result, Stage};

/// The pause between two tries is this share of the wait so far, within these bounds.
const PAUSES_PER_WAIT: u32 = 16;
const SHORTEST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// Those who wait take turns at a lock on the index's own path, and only its holder tries for the writer's lock. So a writer
/// that closes and opens again at once goes behind one that was waiting. Where the path cannot be locked, all try at once.
struct Turn(Option<File>);

impl Turn {
    fn at(path: &Path) -> Self {
        // Where locks are mandatory, one on a file would keep its readers out.
        Turn((cfg!(unix) && (path.is_dir() || path.is_file())).then(|| File::open(path).ok()).flatten())
    }

    fn has_come(&self) -> bool {
        !matches!(self.0.as_ref().map(File::try_lock), Some(Err(TryLockError::WouldBlock)))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // A child that was forked meanwhile has the handle too, so closing it would not be enough.
        let _ = self.0.as_ref().map(File::unlock);
    }
}

/// Whether anyone is waiting for the index at `path`.
pub fn has_queue(path: &Path) -> bool {
    !Turn::at(path).has_come()
}

/// Repeats `attempt` while another writer holds the lock of the index at `path`, for at most `wait`.
pub fn until_unlocked<T>(
    path: &Path,
    wait: Duration,
    progress: &Reporter,
    attempt: impl Fn() -> Result<T>,
) -> Result<T> {
    let (began, turn) = (Instant::now(), if wait.is_zero() { Turn(None) } else { Turn::at(path) });
    loop {
        let waited = began.elapsed();
        if waited >= wait {
            return attempt();
        }
        match turn.has_come().then(&attempt) {
            None | Some(Err(Error::Locked { .. })) => progress.report(Stage::Waiting, 0, 1)?,
            Some(outcome) => return outcome,
        }
        std::thread::sleep((waited / PAUSES_PER_WAIT).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).min(wait - waited));
    }
}
