//! A part as one snapshot sees it.

use std::sync::Arc;

use super::Opened;
use crate::part::{Copier, Mask, Part};
use crate::types::{Id, Position, Records, Result};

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
        let part = self.opened.strict()?.postings.part;
        let (names, rows) = (part.columns()?, part.manifest.rows);
        let at_once = (Copier::BATCH_BYTES / part.manifest.row_bytes().max(256)).max(1);
        for start in (0..rows).step_by(WINDOW) {
            let mut positions = part.positions_of(start..rows.min(start + WINDOW))?;
            positions.retain(|&position| self.admits(position));
            for some in positions.chunks(at_once) {
                let mut copier = Copier::new(&part, names);
                part.segments.source.paging.watch(some.len(), || {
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
