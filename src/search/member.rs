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

    /// Hands `take` the rows in the order in which they came. Every byte is checked as it is copied, so that damage
    /// never gets a new checksum.
    pub fn records(&self, mut take: impl FnMut(Records) -> Result<()>) -> Result<()> {
        /// Small enough to stay in the cache on the way through.
        const BATCH_BYTES: usize = 1 << 20;
        let file = &self.opened.file;
        file.check_unchanged()?;
        let part = Part::new(self.part().kernel, &file.source, &file.strict_segments()?)?;
        let names = part.columns()?;
        let mut positions =
            part.positions_by_ordinal()?.into_iter().filter(|&position| self.admits(position)).peekable();
        while positions.peek().is_some() {
            let (mut records, mut ids, mut bytes) = (Records::new(part.manifest.dim), Vec::new(), 0);
            records.payloads = names.iter().map(|name| Column { name: name.clone(), values: Vec::new() }).collect();
            while let Some(position) = positions.next_if(|_| bytes < BATCH_BYTES) {
                part.copy_row(position, &mut records)?;
                ids.push(part.id(position)?);
                bytes += 4 * records.dim + records.documents.last().map_or(0, Document::size) + 64;
                for (i, column) in records.payloads.iter_mut().enumerate() {
                    let value = part.value(i, position)?;
                    bytes += value.size() + 32;
                    column.values.push(value);
                }
            }
            take(Records { ids: Some(ids), ..records })?;
        }
        Ok(())
    }
}
