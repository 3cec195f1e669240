//! Appends, upserts and deletes that are to be committed together.

use std::collections::HashMap;
use std::ops::Range;

use serde::Serialize;

use crate::build::History;
use crate::format::{decode_record, encode_record};
use crate::hash::check_sizes;
use crate::spill::{Room, Spill};
use crate::types::limits::MAX_ROWS;
use crate::types::{Batch, Content, Error, Id, IoContext, Records, Result, StoreAs, add_columns, ensure};

/// Rows beyond this many bytes wait on the disk.
const MOST_IN_MEMORY: usize = 16 << 20;

enum Step {
    Add { rows: usize, ids: Option<Vec<Id>>, replaces: bool },
    Delete(Vec<Id>),
}

/// Changes that [`Store::commit`](crate::Store::commit) makes all at once, in order, or not at all.
///
/// It holds no lock, and dropping it changes nothing.
pub struct Transaction {
    dim: usize,
    store_as: Option<StoreAs>,
    steps: Vec<Step>,
    columns: Vec<String>,
    rows: usize,
    /// The rows' size in all.
    pub(super) bytes: usize,
    /// The first batches, and then where each of the others lies in the spill. Their ids are in `steps`.
    in_memory: Vec<Records>,
    spilled: Vec<Range<usize>>,
    spill: Spill,
}

/// What a commit did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Committed {
    /// Rows added with an id that was new.
    pub appended: usize,
    /// Rows that took the place of one with the same id.
    pub replaced: usize,
    /// Rows deleted. An id that no row has is no error, and is not counted.
    pub deleted: usize,
    /// If rows came without ids, the number that the first one got.
    pub first_id: Option<u64>,
}

/// A transaction, worked out against one state of an index in which rows are found at a `Place`.
pub(super) struct Outcome<Place> {
    pub committed: Committed,
    pub history: History,
    /// Rows of the index that go.
    pub removed: Vec<Place>,
    /// For each row of the transaction, its id, unless a later step removed it.
    pub ids: Vec<Option<Id>>,
}

impl Transaction {
    pub(super) fn new(dim: usize, store_as: Option<StoreAs>, room: Room) -> Self {
        let (steps, columns, in_memory, spilled) = Default::default();
        Transaction { dim, store_as, steps, columns, rows: 0, bytes: 0, in_memory, spilled, spill: Spill::new(&room) }
    }

    /// Adds rows. If the index has one of their ids already, the commit fails.
    pub fn append<'a>(&mut self, batch: impl Into<Batch<'a>>) -> Result<()> {
        self.add(batch.into(), false)
    }

    /// Adds rows, each in place of any row with its id. Of two with one id, the last stays.
    pub fn upsert(&mut self, batch: Batch) -> Result<()> {
        ensure!(batch.ids.is_some() || batch.is_empty(), "an upsert needs ids, to know which rows it replaces");
        self.add(batch, true)
    }

    /// Deletes the rows with these ids.
    pub fn delete(&mut self, ids: &[Id]) {
        self.steps.push(Step::Delete(ids.to_vec()));
    }

    fn add(&mut self, batch: Batch, replaces: bool) -> Result<()> {
        batch.check(self.dim, self.rows)?;
        check_sizes(batch.content, self.rows, self.spill.memory())?;
        ensure!(batch.len() <= MAX_ROWS - self.rows, "a transaction adds at most {MAX_ROWS} rows");
        let mut columns = self.columns.clone();
        add_columns(&mut columns, batch.payloads.iter().map(|column| &column.name))?;
        let mut records = Records::from(Batch { ids: None, ..batch });
        // A row that cannot be rounded must be refused now, not when it is sealed.
        if let (Some(smaller), Content::Vectors(rows)) = (self.store_as, batch.content) {
            records.values = smaller.round(rows, self.rows)?;
        }
        let bytes = self.bytes + records.size();
        if self.bytes < MOST_IN_MEMORY {
            self.in_memory.push(records);
        } else {
            let start = self.spill.len();
            self.spill.append(&encode_record(&records)[..])?;
            self.spilled.push(start..self.spill.len());
        }
        self.steps.push(Step::Add { rows: batch.len(), ids: batch.ids.map(<[Id]>::to_vec), replaces });
        (self.columns, self.rows, self.bytes) = (columns, self.rows + batch.len(), bytes);
        Ok(())
    }

    /// Works out what the steps do to an index of `dim` dimensions, in which `find` looks up an id.
    pub(super) fn resolve<Place>(
        &mut self,
        dim: usize,
        history: &History,
        find: impl Fn(&Id) -> Result<Option<Place>>,
    ) -> Result<Outcome<Place>> {
        if dim != self.dim {
            return Err(Error::Dimension { expected: dim, found: self.dim });
        }
        let (mut committed, mut history) = (Committed::default(), history.clone());
        add_columns(&mut history.columns, self.columns.iter())?;
        let (mut removed, mut all_ids) = (Vec::new(), Vec::<Option<Id>>::with_capacity(self.rows));
        // The ids that the steps so far have touched, and the transaction's row that holds each, if one does.
        let mut touched: HashMap<Id, Option<usize>> = HashMap::new();
        // Rows that are only numbered can clash with nothing, and a long input of them needs no map.
        let is_tracked = self.steps.iter().any(|step| !matches!(step, Step::Add { ids: None, .. }));
        touched.reserve(if is_tracked { self.rows } else { 0 });
        let mut vacate =
            |id: &Id, holder: Option<usize>, all_ids: &mut Vec<Option<Id>>| -> Result<Option<Option<usize>>> {
                Ok(match touched.insert(id.clone(), holder) {
                    Some(earlier) => earlier.map(|row| all_ids[row].take().map(|_| row)),
                    None => find(id)?.map(|place| removed.push(place)).map(|()| None),
                })
            };
        for step in std::mem::take(&mut self.steps) {
            let (ids, replaces) = match step {
                Step::Delete(ids) => {
                    for id in &ids {
                        id.check_kind(history.text_ids)?;
                        committed.deleted += usize::from(vacate(id, None, &mut all_ids)?.is_some());
                    }
                    continue;
                }
                Step::Add { ids: Some(ids), replaces, .. } => (ids, replaces),
                Step::Add { rows: 0, .. } => continue,
                Step::Add { rows, ids: None, .. } => {
                    ensure!(history.text_ids != Some(true), "the index has string ids, so new rows need ids too");
                    let (first, end) = (history.next_id, history.next_id.checked_add(rows as u64));
                    ensure!(end.is_some(), "numbering the rows from {first} would reach the largest id; give them ids");
                    committed.first_id.get_or_insert(first);
                    ((first..first + rows as u64).map(Id::Int).collect(), false)
                }
            };
            for id in ids {
                let row = all_ids.len();
                id.check_kind(Some(*history.text_ids.get_or_insert(id.as_text().is_some())))?;
                match if is_tracked { vacate(&id, Some(row), &mut all_ids)? } else { None } {
                    None => committed.appended += 1,
                    Some(_) if replaces => committed.replaced += 1,
                    Some(Some(earlier)) => {
                        return Err(Error::SameId { rows: [earlier as u64, row as u64], id });
                    }
                    Some(None) => {
                        return Err(Error::Input(format!(
                            "the id of row {row}, {}, is in the index already; upsert to replace its row",
                            id.quoted()
                        )));
                    }
                }
                history.next_id = history.next_id.max(id.as_int().map_or(0, |id| id.saturating_add(1)));
                all_ids.push(Some(id));
            }
        }
        Ok(Outcome { committed, history, removed, ids: all_ids })
    }

    /// Hands `take` the rows that still have an id, with it.
    pub(super) fn into_records(self, ids: Vec<Option<Id>>, mut take: impl FnMut(Records) -> Result<()>) -> Result<()> {
        let spill = (!self.spilled.is_empty()).then(|| self.spill.finish()).transpose()?;
        let spilled = self.spilled.into_iter().map(|range| decode_record(spill.as_ref()?.get(range)?));
        let mut ids = ids.into_iter();
        for records in self.in_memory.into_iter().map(Some).chain(spilled) {
            let records = records.ok_or(std::io::ErrorKind::InvalidData.into());
            let mut records: Records = records.doing("read back", "the rows".as_ref())?;
            let own: Vec<Option<Id>> = ids.by_ref().take(records.len()).collect();
            records.retain(|row| own[row].is_some());
            take(Records { ids: Some(own.into_iter().flatten().collect()), ..records })?;
        }
        Ok(())
    }
}

impl<Place> Outcome<Place> {
    pub fn added_rows(&self) -> usize {
        self.ids.iter().flatten().count()
    }
}
