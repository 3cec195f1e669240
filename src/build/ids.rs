//! The ids of a build, in input order.

use crate::disk::Writer;
use crate::format::{IdKind, Kind};
use crate::types::limits::MAX_ID_BYTES;
use crate::types::{Error, Id, Result, ensure};

pub struct IdColumn {
    /// Settled by the first row.
    kind: IdKind,
    rows: usize,
    /// The ids if they are integers; if they are strings, where each ends in `text`.
    numbers: Vec<u64>,
    text: String,
}

impl IdColumn {
    pub fn new(first: u64) -> Self {
        IdColumn { kind: IdKind::Numbered { first }, rows: 0, numbers: Vec::new(), text: String::new() }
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
        ensure!(ids.len() == rows, "there are {rows} rows but {} ids", ids.len());
        for (id, row) in ids.iter().zip(self.rows..) {
            match (id, kind) {
                (Id::Int(_), IdKind::Int) => {}
                (Id::Text(text), IdKind::Text) => {
                    let bytes = text.len();
                    ensure!(
                        (1..=MAX_ID_BYTES).contains(&bytes),
                        "the id of row {row} has {bytes} bytes; an id takes 1 to {MAX_ID_BYTES}"
                    );
                }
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
    pub fn sorted(&self) -> Result<Vec<u32>> {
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
        writer.segment((Kind::Ids, 0), self.rows * 8 + self.text.len(), |segment| {
            if self.kind == IdKind::Int {
                return ordinals
                    .iter()
                    .try_for_each(|&ordinal| segment.write(&self.numbers[ordinal as usize].to_le_bytes()));
            }
            let mut end = 0u64;
            segment.write(&end.to_le_bytes())?;
            for &ordinal in ordinals {
                end += self.text(ordinal).len() as u64;
                segment.write(&end.to_le_bytes())?;
            }
            ordinals.iter().try_for_each(|&ordinal| segment.write(self.text(ordinal).as_bytes()))
        })
    }
}
