//! The rows of a transaction, in memory or waiting on the disk.

use std::borrow::Cow;
use std::ops::Range;

use crate::format::{decode_record, encode_record};
use crate::storage::spill::{Room, Spill};
use crate::storage::{Mapping, ScratchWatch};
use crate::types::{IoContext, Records, Result};

/// Rows beyond this many bytes wait on the disk.
const MOST_IN_MEMORY: usize = 16 << 20;

/// The rows of each step that adds some. Their ids are in the steps.
pub struct Batches {
    pub room: Room,
    /// Their size in all.
    pub bytes: usize,
    /// The first batches, and then where each of the others lies in the spill.
    in_memory: Vec<Records>,
    spilled: Vec<Range<usize>>,
    spill: Spill,
    /// The spill, once it has been read.
    mapping: Option<Mapping>,
}

impl Batches {
    pub fn new(room: Room) -> Self {
        Batches { spill: Spill::new(&room), room, bytes: 0, in_memory: Vec::new(), spilled: Vec::new(), mapping: None }
    }

    pub fn count(&self) -> usize {
        self.in_memory.len() + self.spilled.len()
    }

    /// The memory budget.
    pub fn memory(&self) -> usize {
        self.spill.memory()
    }

    pub fn push(&mut self, records: Records) -> Result<()> {
        let bytes = records.size();
        if self.bytes < MOST_IN_MEMORY {
            self.in_memory.push(records);
        } else {
            let start = self.spill.len();
            self.spill.append(&encode_record(&records)[..])?;
            self.spilled.push(start..self.spill.len());
        }
        self.bytes += bytes;
        Ok(())
    }

    /// The batch with this number. None may be added after this.
    pub fn get(&mut self, batch: usize) -> Result<Cow<'_, Records>> {
        let Some(spilled) = batch.checked_sub(self.in_memory.len()) else {
            return Ok(Cow::Borrowed(&self.in_memory[batch]));
        };
        let mapping = match &self.mapping {
            Some(mapping) => mapping,
            None => self.mapping.insert(std::mem::replace(&mut self.spill, Spill::new(&self.room)).finish()?),
        };
        ScratchWatch::start().run(|| {
            let records = mapping.get(self.spilled[spilled].clone()).and_then(decode_record);
            records
                .map(Cow::Owned)
                .ok_or(std::io::ErrorKind::InvalidData.into())
                .doing("read back", "the rows".as_ref())
        })
    }

    /// The same, for the last time.
    pub fn take(&mut self, batch: usize) -> Result<Records> {
        match self.in_memory.get_mut(batch) {
            Some(records) => Ok(std::mem::take(records)),
            None => self.get(batch).map(Cow::into_owned),
        }
    }
}
