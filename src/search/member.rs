//! A part as one snapshot sees it.

use std::sync::Arc;

use super::{Mask, Part};
use crate::disk::Sealed;
use crate::kernels::Kernel;
use crate::types::{Column, Document, Id, Position, Records, Reporter, Result};

/// A file, and what its segments mean.
pub struct Opened {
    pub file: Sealed,
    pub part: Part,
}

impl Opened {
    pub fn new(file: Sealed) -> Result<Arc<Self>> {
        Ok(Arc::new(Opened { part: Part::new(Kernel::chosen()?, &file.source, &file.segments)?, file }))
    }

    /// The part again, but with every read checked on its own copy, so that damage never gets a new checksum.
    pub fn strict_part(&self) -> Result<Part> {
        self.file.check_unchanged()?;
        Part::new(self.part.kernel, &self.file.source, &self.file.strict_segments()?)
    }

    /// Reads every byte afresh, and checks it.
    pub fn verify(&self, progress: &Reporter) -> Result<()> {
        self.file.verify(progress)?;
        self.part.parameters()?;
        self.part.calibration()?;
        self.part.columns()?;
        self.part.meta().map(drop)
    }
}

#[derive(Clone)]
pub struct Member {
    pub opened: Arc<Opened>,
    /// `None` admits every row.
    pub mask: Option<Arc<Mask>>,
}

impl Member {
    pub fn whole(opened: Arc<Opened>) -> Self {
        Member { opened, mask: None }
    }

    #[inline]
    pub fn part(&self) -> &Part {
        &self.opened.part
    }

    pub fn rows(&self) -> usize {
        self.mask.as_ref().map_or(self.part().manifest.rows, |mask| mask.rows())
    }

    /// The rows that a search can return.
    pub fn hashed_rows(&self) -> usize {
        self.mask.as_ref().map_or(self.part().manifest.hashed_rows(), |mask| mask.hashed_rows())
    }

    pub fn admits(&self, position: Position) -> bool {
        self.mask.as_ref().is_none_or(|mask| mask.admits(position))
    }

    pub fn position_of(&self, id: &Id) -> Result<Option<Position>> {
        Ok(self.part().position_of(id)?.filter(|&position| self.admits(position)))
    }

    /// Hands `take` the rows in the order in which they came, each checked as it is copied.
    pub fn records(&self, mut take: impl FnMut(Records) -> Result<()>) -> Result<()> {
        /// The rows whose positions are held at once.
        const WINDOW: usize = 4 << 20;
        let part = self.opened.strict_part()?;
        let (names, rows) = (part.columns()?, part.manifest.rows);
        let at_once = (Copier::BATCH_BYTES / part.manifest.row_bytes().max(256)).max(1);
        for start in (0..rows).step_by(WINDOW) {
            let mut positions = part.positions_of(start..rows.min(start + WINDOW))?;
            positions.retain(|&position| self.admits(position));
            for some in positions.chunks(at_once) {
                let mut copier = Copier::new(&part, names);
                part.source.paging.watch(some.len(), || {
                    part.request_rows(some.iter().copied());
                    some.iter().try_for_each(|&position| {
                        copier.copy(position, part.id(position)?)?;
                        if copier.is_full() { take(copier.take()) } else { Ok(()) }
                    })
                })?;
                Some(copier.take()).filter(|rest| !rest.is_empty()).map_or(Ok(()), &mut take)?;
            }
        }
        Ok(())
    }
}

/// Gathers a part's rows into batches.
pub struct Copier<'a> {
    part: &'a Part,
    names: &'a [String],
    records: Records,
    bytes: usize,
}

impl<'a> Copier<'a> {
    /// Small enough to stay in the cache on the way through.
    const BATCH_BYTES: usize = 1 << 20;

    /// `names` are those of the part's columns.
    pub fn new(part: &'a Part, names: &'a [String]) -> Self {
        let payloads = names.iter().map(|name| Column { name: name.clone(), values: Vec::new() }).collect();
        Copier {
            part,
            names,
            records: Records { ids: Some(Vec::new()), payloads, ..Records::new(part.manifest.dim) },
            bytes: 0,
        }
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
