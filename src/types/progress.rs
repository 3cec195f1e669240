use std::ops::ControlFlow;
use std::sync::Arc;

use super::{Error, Result, named};

named! {
    /// A step of a long job.
    Stage as "stage" {
        /// Taking in rows.
        Reading = "reading",
        /// Learning the family's parameters from a sample.
        Training = "training",
        /// Finding each row's buckets.
        Hashing = "hashing",
        /// Writing the file.
        Writing = "writing",
        /// Measuring recall against effort.
        Calibrating = "calibrating",
        /// Copying a file to or from a server.
        Transferring = "transferring",
        /// Joining indexes, or waiting for a store's merges.
        Merging = "merging",
        /// Checking every byte.
        Verifying = "verifying",
        /// Choosing which near-duplicates to keep.
        Grouping = "grouping",
        /// Answering queries.
        Searching = "searching",
        /// Linking each row to its neighbours.
        Linking = "linking",
        /// Waiting for another writer to finish.
        Waiting = "waiting",
        /// Taking the exact distance of the pairs that may be near-duplicates.
        Measuring = "measuring",
    }
}

/// Hears how a long job is going, on the thread that started it, and may stop it.
pub trait Progress: Send + Sync {
    /// `done` of `total` units of `stage` are finished. `Break` ends the job with [`Error::Interrupted`].
    fn report(&self, stage: Stage, done: u64, total: u64) -> ControlFlow<()>;
}

impl<F: Fn(Stage, u64, u64) -> ControlFlow<()> + Send + Sync> Progress for F {
    fn report(&self, stage: Stage, done: u64, total: u64) -> ControlFlow<()> {
        self(stage, done, total)
    }
}

/// An optional listener, whose wish to stop becomes an error.
#[derive(Clone, Default)]
pub(crate) struct Reporter(Option<Arc<dyn Progress>>);

impl Reporter {
    pub fn new(progress: impl Progress + 'static) -> Self {
        Reporter(Some(Arc::new(progress)))
    }

    pub fn report(&self, stage: Stage, done: usize, total: usize) -> Result<()> {
        Progress::report(self, stage, done as u64, total as u64).continue_value().ok_or(Error::Interrupted)
    }
}

/// So that a job can hand its listener on to the jobs that it is made of.
impl Progress for Reporter {
    fn report(&self, stage: Stage, done: u64, total: u64) -> ControlFlow<()> {
        self.0.as_ref().map_or(ControlFlow::Continue(()), |progress| progress.report(stage, done, total))
    }
}

impl std::fmt::Debug for Reporter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.0.is_some() { "Some(..)" } else { "None" })
    }
}
