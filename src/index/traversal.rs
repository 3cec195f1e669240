//! Going through the rows that a filter admits, a piece at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Index;
use crate::filter::Filter;
use crate::part::{Part, Selected};
use crate::reader::Member;
use crate::types::{Document, Id, Position, Records, Result, Value, checkpoint};

/// The rows whose positions are held at once.
const WINDOW: usize = 4 << 20;
/// Where a part admits less than one row in this many, sorting those is quicker than reading the order of all.
const FEW: usize = 16;
/// Rows that are on their way from memory while one is copied.
const AHEAD: usize = 8;

/// What to read of each row, besides its id.
#[derive(Clone)]
pub(crate) struct Reading {
    /// Whether to read its vector, bits or document.
    pub has_rows: bool,
    pub columns: Vec<String>,
    /// Whether to pass over the rows that no search returns.
    pub skips_zero_rows: bool,
    /// Whether rows come in the order in which they were added. That of the file is quicker.
    pub is_in_order: bool,
    /// Whether every byte is checked as it is copied, for a file that will get checksums of its own.
    pub is_strict: bool,
    pub piece_rows: usize,
    /// A piece ends with the row that takes it past this.
    pub piece_bytes: usize,
}

impl Default for Reading {
    fn default() -> Self {
        Reading {
            has_rows: true,
            columns: Vec::new(),
            skips_zero_rows: false,
            is_in_order: true,
            is_strict: false,
            piece_rows: 1 << 15,
            piece_bytes: 2 << 20,
        }
    }
}

#[derive(Default)]
pub(crate) struct Piece {
    pub ids: Vec<Id>,
    /// Without ids and payloads, and empty unless rows are read.
    pub rows: Records,
    /// The values of each column that is read.
    pub payloads: Vec<Vec<Value>>,
    /// About how much memory it takes.
    pub bytes: usize,
}

/// It holds its snapshot, and ends at its first error.
pub(crate) struct Traversal {
    index: Index,
    reading: Reading,
    /// The windows to come, each a member and its first row.
    windows: VecDeque<(Member, usize)>,
    /// The part that is being read, and the positions of this window that are still to come.
    part: Option<Arc<Part>>,
    positions: VecDeque<Position>,
}

impl Index {
    /// The members, oldest first, with only the rows that a filter admits.
    pub(crate) fn members_where(&self, filter: Option<&Filter>) -> Result<Vec<Member>> {
        let Some(filter) = filter else { return Ok(self.0.members.clone()) };
        let admitted = self.read(|| self.filtered(filter))?;
        let narrowed = |whole: &Member| admitted.iter().find(|it| Arc::ptr_eq(&it.opened, &whole.opened)).cloned();
        Ok(self.0.members.iter().filter_map(narrowed).collect())
    }

    pub(crate) fn traverse(&self, members: &[Member], reading: Reading) -> Traversal {
        let windows = members.iter().filter(|member| member.rows() > 0).flat_map(|member| {
            let end = if has_few(member) { 1 } else { member.part().manifest.rows };
            (0..end).step_by(WINDOW).map(|start| (member.clone(), start))
        });
        Traversal { index: self.clone(), reading, windows: windows.collect(), part: None, positions: VecDeque::new() }
    }
}

fn has_few(member: &Member) -> bool {
    member.rows() < (member.part().manifest.rows / FEW).min(WINDOW)
}

/// What a strict reading may hold of a part. A narrow row that is not held costs many times its bytes to check.
fn held_bytes(member: &Member) -> usize {
    if member.part().manifest.row_bytes() < 1024 { 320 << 20 } else { 48 << 20 }
}

impl Traversal {
    fn next_piece(&mut self) -> Result<Option<Piece>> {
        while self.positions.is_empty() {
            let Some((member, start)) = self.windows.pop_front() else { return Ok(None) };
            self.part = None;
            let strict =
                self.reading.is_strict.then(|| member.opened.strict_holding(held_bytes(&member))).transpose()?;
            let part = strict.map_or_else(|| member.opened.part.clone(), |reader| reader.postings.part);
            self.positions = self.index.read(|| self.window(&member, &part, start))?.into();
            self.part = Some(part);
        }
        let Some(part) = &self.part else { return Ok(None) };
        let piece = self.index.read(|| self.copy(part))?;
        self.positions.drain(..piece.ids.len());
        Ok(Some(piece))
    }

    fn window(&self, member: &Member, part: &Part, start: usize) -> Result<Vec<Position>> {
        let (manifest, rows) = (&part.manifest, start..part.manifest.rows.min(start + WINDOW));
        let mut positions = match &member.mask {
            Some(mask) if has_few(member) => {
                let all = mask.positions().chain(manifest.hashed_rows() as Position..manifest.rows as Position);
                let mut placed = all.map(|at| Ok((part.ordinal(at)?, at))).collect::<Result<Vec<_>>>()?;
                placed.sort_unstable();
                placed.into_iter().map(|(_, position)| position).collect()
            }
            _ if self.reading.is_in_order => part.positions_of(rows)?,
            _ => rows.map(|position| position as Position).collect(),
        };
        let end = if self.reading.skips_zero_rows { manifest.hashed_rows() } else { manifest.rows };
        positions.retain(|&position| (position as usize) < end && member.admits(position));
        Ok(positions)
    }

    fn copy(&self, part: &Part) -> Result<Piece> {
        let (Reading { has_rows, columns, piece_rows, piece_bytes, .. }, dim) = (&self.reading, part.manifest.dim);
        let row_bytes = size_of::<Id>() + size_of::<Value>() * columns.len() + if *has_rows { 4 * dim } else { 0 };
        let most = self.positions.len().min(*piece_rows).min(piece_bytes.div_ceil(row_bytes));
        let (selected, positions) = (Selected::new(part, columns)?, || self.positions.range(..most).copied());
        let mut piece =
            Piece { rows: Records::new(dim), payloads: vec![Vec::new(); columns.len()], ..Piece::default() };
        piece.rows.values.reserve(if *has_rows { most * dim } else { 0 });
        let (listed, numbers) = (Vec::from_iter(positions().take_while(|_| part.is_distant())), selected.columns());
        part.segments.source.paging.watch(most, || {
            part.request_rows(positions().filter(|_| *has_rows && listed.is_empty()));
            for (row, position) in positions().enumerate() {
                checkpoint()?;
                part.fetch_ahead(&listed, row, &numbers, *has_rows)?;
                selected.prefetch(row, |later| self.positions.get(later).copied());
                if let Some(&later) = self.positions.get(row + AHEAD) {
                    part.prefetch_id(later);
                    has_rows.then(|| part.prefetch_row(later));
                }
                let id = part.id(position)?;
                piece.bytes += row_bytes + id.as_text().map_or(0, str::len);
                piece.ids.push(id);
                if *has_rows {
                    part.copy_row(position, &mut piece.rows)?;
                    piece.bytes += piece.rows.documents.last().map_or(0, Document::size);
                }
                for (value, values) in selected.values(position).zip(&mut piece.payloads) {
                    let value = value?;
                    piece.bytes += value.size();
                    values.push(value);
                }
                if piece.bytes >= *piece_bytes {
                    break;
                }
            }
            Ok(())
        })?;
        Ok(piece)
    }
}

impl Iterator for Traversal {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Result<Piece>> {
        let piece = self.next_piece().transpose()?;
        if piece.is_err() {
            self.windows.clear();
            self.positions.clear();
        }
        Some(piece)
    }
}
