//! From a row's position to its id, and back.

use std::cmp::Ordering;

use super::Part;
use crate::format::IdKind;
use crate::types::limits::MAX_ID_BYTES;
use crate::types::{Id, Position, Result};

impl Part {
    pub fn id(&self, position: Position) -> Result<Id> {
        let (position, rows) = (position as usize, self.manifest.rows);
        match (self.manifest.ids, &self.ids) {
            (IdKind::Numbered { first }, _) => {
                let ordinal = u32::from_le_bytes(self.ordinals.value(position)?);
                if ordinal as usize >= rows {
                    return Err(self.ordinals.invalid(position * 4, "a row number is out of range"));
                }
                Ok(Id::Int(first + u64::from(ordinal)))
            }
            (IdKind::Int, Some(ids)) => Ok(Id::Int(u64::from_le_bytes(ids.value(position)?))),
            (IdKind::Text, Some(ids)) => {
                let offset = |i| Ok((u64::from_le_bytes(ids.value(i)?) as usize).saturating_add((rows + 1) * 8));
                let text = offset(position)?..offset(position + 1)?;
                let is_short = text.len() <= MAX_ID_BYTES;
                let id = is_short
                    .then(|| ids.read(text))
                    .transpose()?
                    .and_then(|bytes| str::from_utf8(&bytes).ok().map(Id::from));
                id.ok_or_else(|| ids.invalid(position * 8, "an id is too long, or is not UTF-8"))
            }
            (_, None) => Err(self.ordinals.invalid(0, "the ids are missing")),
        }
    }

    /// Hints that [`Part::id`] is about to be called.
    #[inline]
    pub fn prefetch_id(&self, position: Position) {
        let (segment, width) = self.ids.as_ref().map_or((&self.ordinals, 4), |ids| (ids, 8));
        segment.prefetch(position as usize * width..position as usize * width + 1);
    }

    /// The row that comes `rank`th in the order of ids.
    pub fn by_id_rank(&self, rank: usize) -> Result<(Position, Id)> {
        let position = Position::from_le_bytes(self.id_order.value(rank)?);
        if position as usize >= self.manifest.rows {
            return Err(self.id_order.invalid(rank * 4, "a position is out of range"));
        }
        Ok((position, self.id(position)?))
    }

    pub fn position_of(&self, id: &Id) -> Result<Option<Position>> {
        let mut ranks = 0..self.manifest.rows;
        while !ranks.is_empty() {
            let middle = ranks.start + ranks.len() / 2;
            let (position, found) = self.by_id_rank(middle)?;
            match found.cmp(id) {
                Ordering::Less => ranks.start = middle + 1,
                Ordering::Equal => return Ok(Some(position)),
                Ordering::Greater => ranks.end = middle,
            }
        }
        Ok(None)
    }
}
