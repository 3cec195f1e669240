//! The ids of an input's rows, for naming them after they have gone by.

use crate::format::{append_record, decode_record};
use crate::storage::ScratchWatch;
use crate::storage::spill::{BlobSpill, Blobs, Room};
use crate::types::{Id, Result};

/// Takes ids as their rows are read, and keeps them in nameless temporary files.
pub struct IdSpool(BlobSpill);

/// The ids that an [`IdSpool`] took.
pub struct SpooledIds(Blobs, ScratchWatch);

impl Default for IdSpool {
    fn default() -> Self {
        IdSpool(BlobSpill::new(&Room::temporary()))
    }
}

impl IdSpool {
    /// Adds the ids of the next rows.
    pub fn append(&mut self, ids: &[Id]) -> Result<()> {
        let mut bytes = Vec::new();
        let end = |id| {
            append_record(id, &mut bytes);
            bytes.len()
        };
        let ends: Vec<usize> = ids.iter().map(end).collect();
        self.0.append(&bytes, ends)
    }

    /// Ends the list.
    pub fn finish(self) -> Result<SpooledIds> {
        self.0.finish().map(|ids| SpooledIds(ids, ScratchWatch::start()))
    }
}

impl SpooledIds {
    /// The id of the row with this number, if there are that many.
    pub fn get(&self, row: usize) -> Result<Option<Id>> {
        self.1.run(|| Ok((row < self.0.len()).then(|| decode_record(self.0.get(row))).flatten()))
    }
}
