//! Working within a memory budget: bytes wait in nameless files, and are read back in order or sorted in runs.
//!
//! A nameless file goes when it is closed, however the process ends.

mod blobs;
mod bytes;
mod sorted;

use std::sync::Arc;

pub use blobs::{BlobSpill, Blobs, frame, frames};
pub use bytes::Spill;
pub use sorted::{Item, Sorted, sort_records};

use crate::storage::{Directory, HERE, OsDirectory, Place};
use crate::types::limits::{DEFAULT_MEMORY, LEAST_MEMORY};
use crate::types::{Reporter, Result, Workers, ensure};

/// Where a job's bytes may wait, and how many it may keep at hand. Its result depends on neither.
#[derive(Clone, Default)]
pub struct Room {
    /// Without a directory, everything stays in memory.
    place: Option<Place>,
    memory: Option<usize>,
}

/// What a long job works with.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub room: &'a Room,
    pub workers: &'a Workers,
    pub progress: &'a Reporter,
}

impl Room {
    pub fn new(directory: Arc<dyn Directory>) -> Self {
        Room { place: Some(Place { directory, name: HERE.into() }), memory: None }
    }

    /// For a job that has no output to be beside.
    pub fn temporary() -> Self {
        let place = Place { directory: Arc::new(OsDirectory::default()), name: std::env::temp_dir() };
        Room { place: Some(place), memory: None }
    }

    pub fn within(self, memory: Option<usize>) -> Result<Self> {
        let bytes = memory.unwrap_or(LEAST_MEMORY);
        ensure!(bytes >= LEAST_MEMORY, "the memory must be at least {} MiB, not {bytes} bytes", LEAST_MEMORY >> 20);
        Ok(Room { memory, ..self })
    }

    /// The same place with one of so many `parts` of the memory, for a job that holds other things meanwhile.
    pub fn share(&self, parts: usize) -> Self {
        Room { memory: Some(self.bytes() / parts), ..self.clone() }
    }

    pub fn bytes(&self) -> usize {
        self.memory.unwrap_or(DEFAULT_MEMORY)
    }

    /// Refuses a budget below what cannot be spilled. The default one gives way instead.
    pub fn check_holds(&self, bytes: usize) -> Result<()> {
        let fits = self.memory.is_none_or(|memory| bytes <= memory);
        ensure!(fits, "an index of this size and shape needs a memory of at least {} MiB", bytes.div_ceil(1 << 20));
        Ok(())
    }
}
