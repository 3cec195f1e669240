//! The ids of a build, in input order.

use zerocopy::IntoBytes;

use super::History;
use crate::disk::Writer;
use crate::format::{IdKind, Kind, id_filter};
use crate::types::{Error, Id, Result, ensure};

pub struct IdColumn {
    /// Settled by the first row.
    kind: IdKind,
    next: u64,
    rows: usize,
    /// The ids if they are integers; if they are strings, where each ends in `text`.
    numbers: Vec<u64>,
    text: String,
}

impl IdColumn {
    pub fn new(history: &History) -> Self {
        let kind =
            if history.text_ids == Some(true) { IdKind::Text } else { IdKind::Numbered { first: history.next_id } };
        IdColumn { kind, next: history.next_id, rows: 0, numbers: Vec::new(), text: String::new() }
    }

    /// Above every integer id, unless one is the largest that there is.
    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn kind(&self) -> IdKind {
        self.kind
    }

    fn kind_with(&self, ids: Option<&[Id]>) -> IdKind {
        match ids.and_then(<[Id]>::first).filter(|_| self.rows == 0) {
            Some(Id::Int(_)) => IdKind::Int,
            Some(Id::Text(_)) => IdKind::Text,
            None => self.kind,
        }
    }

    /// Whether `rows` more rows, with these ids, can be appended.
    pub fn check(&self, rows: usize, ids: Option<&[Id]>) -> Result<()> {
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
            match (id, kind) {
                (Id::Int(_), IdKind::Int) | (Id::Text(_), IdKind::Text) => {}
                (_, IdKind::Numbered { .. }) => {
                    return Err(Error::Input("earlier rows came without ids, so these cannot have any".into()));
                }
                _ => {
                    return Err(Error::Input(format!(
                        "ids must be all integers or all strings, but row {row} has {}",
                        id.quoted()
                    )));
                }
            }
        }
        Ok(())
    }

    /// Appends ids that have passed [`IdColumn::check`].
    pub fn append(&mut self, rows: usize, ids: Option<&[Id]>) {
        self.kind = self.kind_with(ids);
        self.rows += rows;
        self.next = match ids {
            None => self.next.saturating_add(rows as u64),
            Some(ids) => ids.iter().filter_map(Id::as_int).fold(self.next, |next, id| next.max(id.saturating_add(1))),
        };
        for id in ids.into_iter().flatten() {
            self.text.extend(id.as_text());
            self.numbers.push(id.as_int().unwrap_or(self.text.len() as u64));
        }
    }

    fn text(&self, ordinal: u32) -> &str {
        let start = ordinal.checked_sub(1).map_or(0, |before| self.numbers[before as usize]);
        &self.text[start as usize..self.numbers[ordinal as usize] as usize]
    }

    /// All ordinals, in the order of their ids. An id that is there twice is an error.
    pub fn finish(&mut self) -> Result<Vec<u32>> {
        fn sort<K: Ord + Into<Id>>(rows: usize, key: impl Fn(u32) -> K) -> Result<Vec<u32>> {
            let mut ordinals: Vec<u32> = (0..rows as u32).collect();
            ordinals.sort_by_key(|&ordinal| key(ordinal));
            match ordinals.windows(2).filter(|pair| key(pair[0]) == key(pair[1])).min_by_key(|pair| pair[1]) {
                Some(&[a, b]) => {
                    Err(Error::Input(format!("rows {a} and {b} have the same id, {}", key(a).into().quoted())))
                }
                _ => Ok(ordinals),
            }
        }
        // Ids that count up need not be stored.
        if self.kind == IdKind::Int && self.numbers.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1])) {
            self.kind = IdKind::Numbered { first: self.numbers[0] };
        }
        match self.kind {
            IdKind::Numbered { .. } => Ok((0..self.rows as u32).collect()),
            IdKind::Int => sort(self.rows, |ordinal| self.numbers[ordinal as usize]),
            IdKind::Text => sort(self.rows, |ordinal| self.text(ordinal)),
        }
    }

    /// Writes the ids of the rows with these ordinals, in that order.
    pub fn write(&self, writer: &mut Writer, ordinals: &[u32]) -> Result<()> {
        if matches!(self.kind, IdKind::Numbered { .. }) {
            return Ok(());
        }
        let bytes = |&ordinal: &u32| match self.kind {
            IdKind::Text => self.text(ordinal).as_bytes(),
            _ => self.numbers[ordinal as usize].as_bytes(),
        };
        match self.kind {
            IdKind::Text => writer.blobs((Kind::Ids, 0), ordinals.iter().map(bytes))?,
            _ => writer.bytes(Kind::Ids, &ordinals.iter().flat_map(bytes).copied().collect::<Vec<u8>>())?,
        }
        let mut filter = vec![0u64; id_filter::words(self.rows)];
        for ordinal in 0..self.rows as u32 {
            let (word, bits) = id_filter::probe(bytes(&ordinal), filter.len());
            filter[word] |= bits;
        }
        writer.bytes(Kind::IdFilter, filter.as_bytes())
    }
}
