//! The ids of a build, in input order.

use zerocopy::IntoBytes;

use super::layout::Placement;
use crate::format::{IdKind, SegmentKind, id_filter};
use crate::storage::spill::{Item, Room, Sorted, Spill, frame, frames};
use crate::storage::{Mapping, Writer};
use crate::types::{Error, Id, Result, Workers, ensure};

pub struct IdSpool {
    /// Settled by the first row.
    kind: IdKind,
    next: u64,
    rows: usize,
    /// The first id, for as long as they are integers that count up. Those need not be stored.
    counts_from: Option<u64>,
    framed: Spill,
}

impl IdSpool {
    pub fn new(text_ids: Option<bool>, next_id: u64, room: &Room) -> Self {
        let kind = if text_ids == Some(true) { IdKind::Text } else { IdKind::Numbered { first: next_id } };
        IdSpool { kind, next: next_id, rows: 0, counts_from: None, framed: Spill::new(room) }
    }

    fn kind_with(&self, ids: Option<&[Id]>) -> IdKind {
        match ids.and_then(<[Id]>::first).filter(|_| self.rows == 0) {
            Some(Id::Int(_)) => IdKind::Int,
            Some(Id::Text(_)) => IdKind::Text,
            None => self.kind,
        }
    }

    /// The half of appending `rows` more rows with these ids that can fail.
    pub fn prepare(&mut self, rows: usize, ids: Option<&[Id]>) -> Result<()> {
        let kind = self.kind_with(ids);
        let Some(ids) = ids else {
            let IdKind::Numbered { first } = kind else {
                ensure!(rows == 0, "earlier rows came with ids, so these need ids too");
                return Ok(());
            };
            let last = first.checked_add(((self.rows + rows) as u64).saturating_sub(1));
            ensure!(last.is_some(), "numbering the rows from {first} would pass the largest id, {}", u64::MAX);
            return Ok(());
        };
        for (id, row) in ids.iter().zip(self.rows..) {
            let is_numbered = matches!(kind, IdKind::Numbered { .. });
            ensure!(!is_numbered, "earlier rows came without ids, so these cannot have any");
            let fits = id.as_text().is_some() == (kind == IdKind::Text);
            ensure!(fits, "ids must be all integers or all strings, but row {row} has {}", id.quoted());
        }
        self.framed.make_room()
    }

    pub fn append(&mut self, rows: usize, ids: Option<&[Id]>) {
        self.kind = self.kind_with(ids);
        if ids.is_none() {
            self.next = self.next.saturating_add(rows as u64);
        }
        for (id, row) in ids.into_iter().flatten().zip(self.rows as u64..) {
            let first = id.as_int().and_then(|id| id.checked_sub(row));
            self.counts_from = first.filter(|_| row == 0 || self.counts_from == first);
            self.next = self.next.max(id.as_int().map_or(0, |id| id.saturating_add(1)));
            frame(self.framed.buffer(), |out| match id {
                Id::Int(number) => out.extend(number.to_le_bytes()),
                Id::Text(text) => out.extend(text.as_bytes()),
            });
        }
        self.rows += rows;
    }

    /// An id that is there twice is an error.
    pub fn finish(self, room: &Room, workers: &Workers) -> Result<Ids> {
        let kind = self.counts_from.map_or(self.kind, |first| IdKind::Numbered { first });
        if matches!(kind, IdKind::Numbered { .. }) {
            return Ok(Ids { kind, next: self.next, stored: None });
        }
        let (framed, mut order) = (self.framed.finish()?, Spill::new(room));
        let items = frames(&framed).zip(0..).map(|(bytes, tag)| {
            let start = std::array::from_fn(|i| bytes.get(i).copied().unwrap_or(0));
            let key = if kind == IdKind::Text { u64::from_be_bytes(start) } else { u64::from_le_bytes(start) };
            Item { key, bytes, tag }
        });
        let sorted = Sorted::new(room, workers, items)?;
        let repeats = sorted.iter().zip(sorted.iter().skip(1)).filter(|(a, b)| a.bytes == b.bytes);
        if let Some((a, b)) = repeats.min_by_key(|(_, b)| b.tag) {
            let id = if kind == IdKind::Text { Id::from(&*String::from_utf8_lossy(a.bytes)) } else { Id::Int(a.key) };
            return Err(Error::SameId { rows: [a.tag.into(), b.tag.into()], id });
        }
        sorted.iter().try_for_each(|item| order.append(&item.tag))?;
        drop(sorted);
        Ok(Ids { kind, next: self.next, stored: Some((framed, order.finish()?)) })
    }
}

pub struct Ids {
    pub kind: IdKind,
    /// Above every integer id, unless one is the largest that there is.
    pub next: u64,
    /// Unless rows are numbered: the ids in frames, and the ordinals in the order of their ids.
    stored: Option<(Mapping, Mapping)>,
}

impl Ids {
    pub fn write(&self, writer: &mut Writer, layout: &Placement) -> Result<()> {
        let positions = layout.positions();
        let Some((framed, order)) = &self.stored else {
            return writer.bytes(SegmentKind::IdOrder, positions.as_bytes());
        };
        let by_position = layout.arrange(frames(framed))?;
        let ids = by_position.iter().map(|item| item.bytes);
        match self.kind {
            IdKind::Text => writer.blobs((SegmentKind::Ids, 0), ids)?,
            _ => writer.pieces(SegmentKind::Ids, positions.len() * 8, ids)?,
        }
        drop(by_position);
        write_filter(writer, layout, framed)?;
        let by_id = order.values::<u32>().iter().map(|&ordinal| positions[ordinal as usize].as_bytes());
        writer.pieces(SegmentKind::IdOrder, positions.len() * 4, by_id)
    }
}

/// Each pass over the ids fills as many words as fit in memory.
fn write_filter(writer: &mut Writer, layout: &Placement, framed: &[u8]) -> Result<()> {
    let (words, at_once) = (id_filter::words(layout.positions().len()), layout.room.bytes() / 16);
    writer.segment((SegmentKind::IdFilter, 0), words * 8, |segment| {
        (0..words).step_by(at_once).try_for_each(|start| {
            let mut filter = vec![0u64; at_once.min(words - start)];
            for (word, bits) in frames(framed).map(|id| id_filter::probe(id, words)) {
                filter.get_mut(word.wrapping_sub(start)).into_iter().for_each(|word| *word |= bits);
            }
            segment.write(filter.as_bytes())
        })
    })
}
