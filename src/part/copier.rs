use super::Part;
use crate::types::{Column, Document, Id, Position, Records, Result};

/// Gathers a part's rows into batches.
pub struct Copier<'a> {
    part: &'a Part,
    names: &'a [String],
    records: Records,
    bytes: usize,
}

impl<'a> Copier<'a> {
    /// Small enough to stay in the cache on the way through.
    pub const BATCH_BYTES: usize = 1 << 20;

    /// `names` are those of the part's columns.
    pub fn new(part: &'a Part, names: &'a [String]) -> Self {
        let payloads = names.iter().map(|name| Column { name: name.clone(), values: Vec::new() }).collect();
        let records = Records { ids: Some(Vec::new()), payloads, ..Records::new(part.manifest.dim) };
        Copier { part, names, records, bytes: 0 }
    }

    /// Adds the whole of a row, or nothing.
    pub fn copy(&mut self, position: Position, id: Id) -> Result<()> {
        let Copier { part, names, records, bytes } = self;
        let values = (0..names.len()).map(|column| part.value(column, position)).collect::<Result<Vec<_>>>()?;
        part.copy_row(position, records)?;
        *bytes += 4 * records.dim + records.documents.last().map_or(0, Document::size);
        records.ids.get_or_insert_default().push(id);
        for (column, value) in records.payloads.iter_mut().zip(values) {
            *bytes += value.size() + 32;
            column.values.push(value);
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= Self::BATCH_BYTES
    }

    pub fn take(&mut self) -> Records {
        std::mem::replace(self, Copier::new(self.part, self.names)).records
    }
}
