//! From a row's position to its id and payload, and from an id to its position.

use std::cmp::Ordering;
use std::ops::Range;

use super::Part;
use super::bisection::read_middle;
use crate::format::{IdKind, decode_value, id_filter};
use crate::storage::{Segment, Verified, rounds};
use crate::types::limits::MAX_ID_BYTES;
use crate::types::{Id, Position, Result, Value, checkpoint};

impl Part {
    /// A row's bytes in a segment of `rows + 1` offsets and the bytes that they point into.
    #[inline]
    pub(super) fn blob<'a>(&self, segment: &'a Segment, position: Position) -> Result<Verified<'a>> {
        segment.read(self.blob_range(segment, position)?)
    }

    #[inline]
    pub(super) fn blob_range(&self, segment: &Segment, position: Position) -> Result<Range<usize>> {
        let ends = segment.read(position as usize * 8..position as usize * 8 + 16)?;
        let place = |i: usize| {
            (u64::from_le_bytes(ends.as_chunks().0[i]) as usize).saturating_add((self.manifest.rows + 1) * 8)
        };
        Ok(place(0)..place(1))
    }

    /// Asks a server for a row's bytes in such a segment. If their place is not known yet, it asks for that, and for
    /// where they would be if all were equally long, which for short ones often spares a round.
    pub(super) fn request_blob(&self, segment: &Segment, position: Position) {
        const MOST_GUESSED: usize = 64;
        const LEEWAY: usize = 2048;
        let (ends, rows) = (position as usize * 8..position as usize * 8 + 16, self.manifest.rows);
        if segment.is_at_hand(ends.clone()) {
            return self.blob_range(segment, position).into_iter().for_each(|range| segment.request(range));
        }
        segment.request(ends);
        let (first, bytes) = ((rows + 1) * 8, segment.len() - (rows + 1) * 8);
        if bytes <= MOST_GUESSED * rows {
            let guess = first + (bytes as u128 * u128::from(position) / rows.max(1) as u128) as usize;
            segment.request(guess.saturating_sub(LEEWAY).max(first)..segment.len().min(guess + LEEWAY));
        }
    }

    #[inline]
    pub fn ordinal(&self, position: Position) -> Result<usize> {
        match u32::from_le_bytes(self.ordinals.value(position as usize)?) as usize {
            ordinal if ordinal < self.manifest.rows => Ok(ordinal),
            _ => Err(self.ordinals.invalid(position as usize * 4, "a row number is out of range")),
        }
    }

    /// Hands `take` the ordinals a piece at a time, each with the position of its first row.
    pub fn ordinal_pieces(&self, mut take: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        const PIECE: usize = 1 << 20;
        let len = self.ordinals.len();
        (0..len)
            .step_by(PIECE)
            .try_for_each(|start| take(start / 4, &self.ordinals.copy(start..len.min(start + PIECE))?))
    }

    /// The position of each row with one of these ordinals.
    pub fn positions_of(&self, ordinals: Range<usize>) -> Result<Vec<Position>> {
        let mut positions = vec![Position::MAX; ordinals.len()];
        self.ordinal_pieces(|first, bytes| {
            for (&ordinal, position) in bytes.as_chunks().0.iter().zip(first..) {
                let slot = positions.get_mut((u32::from_le_bytes(ordinal) as usize).wrapping_sub(ordinals.start));
                slot.into_iter().for_each(|slot| *slot = position as Position);
            }
            Ok(())
        })?;
        if positions.contains(&Position::MAX) {
            return Err(self.ordinals.invalid(0, "a row number is missing"));
        }
        Ok(positions)
    }

    #[inline]
    pub fn id(&self, position: Position) -> Result<Id> {
        match (self.manifest.ids, &self.ids) {
            (IdKind::Numbered { first }, _) => Ok(Id::Int(first + self.ordinal(position)? as u64)),
            (IdKind::Int, Some((ids, _))) => Ok(Id::Int(u64::from_le_bytes(ids.value(position as usize)?))),
            (IdKind::Text, Some((ids, _))) => {
                let bytes = self.blob(ids, position)?;
                let id = str::from_utf8(&bytes).ok().filter(|id| (1..=MAX_ID_BYTES).contains(&id.len())).map(Id::from);
                id.ok_or_else(|| ids.invalid(position as usize * 8, "an id is empty or too long, or is not UTF-8"))
            }
            (_, None) => Err(self.ordinals.invalid(0, "the ids are missing")),
        }
    }

    /// Hints that [`Part::id`] is about to be called.
    #[inline]
    pub fn prefetch_id(&self, position: Position) {
        let (segment, width) = self.ids.as_ref().map_or((&self.ordinals, 4), |(ids, _)| (ids, 8));
        if self.is_distant() && self.manifest.ids == IdKind::Text {
            self.request_blob(segment, position);
        } else if self.is_cold() {
            segment.request(position as usize * width..(position as usize + 1) * width);
        }
        segment.prefetch(position as usize * width..position as usize * width + 1);
    }

    /// To be called before each row of a list is read, with its number. From a server, it fetches the next many rows'
    /// ids, their values in some `columns`, and with `has_rows` the rows themselves.
    #[inline]
    pub fn fetch_ahead(&self, list: &[Position], row: usize, columns: &[usize], has_rows: bool) -> Result<()> {
        const AT_ONCE: usize = 2048;
        if !row.is_multiple_of(AT_ONCE) || row >= list.len() || !self.is_distant() {
            return Ok(());
        }
        let fetch = |number: usize| {
            let (position, payloads) = (list[row + number], || columns.iter().map(|&column| &*self.payloads[column]));
            self.prefetch_id(position);
            self.request_rows(has_rows.then_some(position).into_iter());
            payloads().for_each(|segment| self.request_blob(segment, position));
            self.id(position)?;
            has_rows.then(|| self.row(position)).transpose()?;
            payloads().try_for_each(|segment| self.blob(segment, position).map(drop))
        };
        rounds::overlapped(AT_ONCE.min(list.len() - row), fetch).map(drop)
    }

    /// A row's value in one of [`Part::columns`].
    pub fn value(&self, column: usize, position: Position) -> Result<Value> {
        checkpoint()?;
        let segment = &self.payloads[column];
        let value = decode_value(&self.blob(segment, position)?);
        value.ok_or_else(|| segment.invalid(position as usize * 8, "a value is not valid"))
    }

    /// The row that comes `rank`th in the order of ids.
    pub fn by_id_rank(&self, rank: usize) -> Result<(Position, Id)> {
        let position = self.position_by_id_rank(rank)?;
        if self.is_distant() {
            self.prefetch_id(position);
        }
        Ok((position, self.id(position)?))
    }

    pub fn position_by_id_rank(&self, rank: usize) -> Result<Position> {
        let position = Position::from_le_bytes(self.id_order.value(rank)?);
        if position as usize >= self.manifest.rows {
            return Err(self.id_order.invalid(rank * 4, "a position is out of range"));
        }
        Ok(position)
    }

    pub fn check_id_kind(&self, id: &Id) -> Result<()> {
        id.check_kind(self.manifest.text_ids())
    }

    /// False only if no row has this id.
    #[inline]
    pub fn may_hold(&self, id: &Id) -> Result<bool> {
        let Some((_, filter)) = &self.ids else { return Ok(true) };
        let number = id.as_int().unwrap_or(0).to_le_bytes();
        let (word, bits) = id_filter::probe(id.as_text().map_or(&number[..], str::as_bytes), filter.len() / 8);
        Ok(u64::from_le_bytes(filter.value(word)?) & bits == bits)
    }

    pub fn position_of(&self, id: &Id) -> Result<Option<Position>> {
        let mut ranks = 0..self.manifest.rows;
        if let IdKind::Numbered { first } = self.manifest.ids {
            let rank = id.as_int().and_then(|id| id.checked_sub(first)).filter(|&rank| rank < ranks.end as u64);
            ranks = rank.map_or(0..0, |rank| rank as usize..rank as usize + 1);
        } else if !self.may_hold(id)? {
            return Ok(None);
        }
        while !ranks.is_empty() {
            let (middle, (position, found)) = read_middle(&ranks, |rank| self.by_id_rank(rank))?;
            match found.cmp(id) {
                Ordering::Less => ranks.start = middle + 1,
                Ordering::Equal => return Ok(Some(position)),
                Ordering::Greater => ranks.end = middle,
            }
        }
        Ok(None)
    }
}
