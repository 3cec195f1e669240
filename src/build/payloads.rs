//! The payloads of a build. Like its rows, they wait on the disk.

use super::spool::Spill;
use crate::disk::Writer;
use crate::format::{Kind, encode_value};
use crate::types::{Batch, Result, Value, add_columns};

pub struct PayloadSpool {
    spill: Spill,
    names: Vec<String>,
    /// By column and ordinal: where the value starts in the spill, and its length. Nulls have none.
    places: Vec<Vec<(u64, u32)>>,
}

/// Values that are in the spill, and belong to no row yet.
pub struct Spilled {
    names: Vec<String>,
    places: Vec<(usize, Vec<(u64, u32)>)>,
}

impl PayloadSpool {
    pub fn new(spill: Spill, names: Vec<String>) -> Self {
        PayloadSpool { spill, places: vec![Vec::new(); names.len()], names }
    }

    /// The half of adding a batch that can fail.
    pub fn spill(&mut self, batch: &Batch) -> Result<Spilled> {
        let mut names = self.names.clone();
        add_columns(&mut names, batch.payloads.iter().map(|column| &column.name))?;
        let (mut places, mut bytes) = (Vec::new(), Vec::new());
        for column in batch.payloads {
            let place = |value: &Value| {
                let start = bytes.len();
                encode_value(value, &mut bytes);
                (self.spill.len() + start as u64, (bytes.len() - start) as u32)
            };
            let at = names.iter().take_while(|&name| *name != column.name).count();
            places.push((at, column.values.iter().map(place).collect()));
        }
        self.spill.append(&bytes)?;
        Ok(Spilled { names, places })
    }

    /// Gives spilled values to the rows from `first_row` on.
    pub fn keep(&mut self, spilled: Spilled, first_row: usize) {
        self.names = spilled.names;
        self.places.resize(self.names.len(), Vec::new());
        for (column, places) in spilled.places {
            self.places[column].resize(first_row, (0, 0));
            self.places[column].extend(places);
        }
    }

    /// Writes each column's values for the rows with these ordinals, in that order.
    pub fn write(self, writer: &mut Writer, ordinals: &[u32]) -> Result<()> {
        if self.names.is_empty() {
            return Ok(());
        }
        writer.record(Kind::Columns, &self.names)?;
        let spill = self.spill.finish()?;
        for (column, places) in self.places.iter().enumerate() {
            let value = |&ordinal: &u32| {
                let (start, len) = places.get(ordinal as usize).copied().unwrap_or_default();
                &spill[start as usize..][..len as usize]
            };
            writer.blobs((Kind::Payloads, column), ordinals.iter().map(value))?;
        }
        Ok(())
    }
}
