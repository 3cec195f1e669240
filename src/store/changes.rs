//! Appends, upserts and deletes that are to be committed together.

use std::borrow::Cow;
use std::ops::Range;

use serde::Serialize;

use super::conditions::{Conditions, Touched};
use super::inherit::{Inheritance, Stored};
use crate::build::{Blueprint, History};
use crate::filter::Filter;
use crate::format::{Recipe, decode_record, encode_record};
use crate::index::Index;
use crate::storage::spill::{Room, Spill};
use crate::storage::{Directory, HERE, Identity, Mapping, ScratchWatch};
use crate::types::limits::MAX_ROWS;
use crate::types::{Batch, Content, Error, Id, IoContext, Records, Result, add_columns, check_sizes, ensure};

/// Rows beyond this many bytes wait on the disk.
const MOST_IN_MEMORY: usize = 16 << 20;

enum Step {
    Add { rows: usize, ids: Option<Vec<Id>>, replaces: bool },
    Delete(Vec<Id>),
    DeleteWhere(Filter),
}

/// The index that a transaction is for: its directory, and there a file's name or a store's identity. It is the same
/// for every writer of that index, and differs for a copy of it.
#[derive(Clone, PartialEq)]
pub(super) struct Origin(Option<Identity>, Vec<u8>);

impl Origin {
    pub fn new(directory: &dyn Directory, index: &[u8]) -> Result<Self> {
        Ok(Origin(directory.identity(HERE.as_ref()).doing("open", directory.path())?, index.to_vec()))
    }
}

/// Changes that [`Store::commit`](crate::Store::commit) makes all at once, in order, or not at all.
///
/// It holds no lock, and dropping it changes nothing.
pub struct Transaction {
    pub(super) origin: Origin,
    dim: usize,
    recipe: Recipe,
    steps: Vec<Step>,
    columns: Vec<String>,
    rows: usize,
    /// The rows' size in all.
    pub(super) bytes: usize,
    batches: Batches,
    inheritance: Inheritance,
}

/// The rows of each step that adds some. Their ids are in the steps.
struct Batches {
    room: Room,
    /// The first batches, and then where each of the others lies in the spill.
    in_memory: Vec<Records>,
    spilled: Vec<Range<usize>>,
    spill: Spill,
    /// The spill, once it has been read.
    mapping: Option<Mapping>,
}

impl Batches {
    /// The batch with this number. None may be added after this.
    fn get(&mut self, batch: usize) -> Result<Cow<'_, Records>> {
        let Some(spilled) = batch.checked_sub(self.in_memory.len()) else {
            return Ok(Cow::Borrowed(&self.in_memory[batch]));
        };
        let mapping = match &self.mapping {
            Some(mapping) => mapping,
            None => self.mapping.insert(std::mem::replace(&mut self.spill, Spill::new(&self.room)).finish()?),
        };
        ScratchWatch::start().run(|| {
            let records = mapping.get(self.spilled[spilled].clone()).and_then(decode_record);
            records
                .map(Cow::Owned)
                .ok_or(std::io::ErrorKind::InvalidData.into())
                .doing("read back", "the rows".as_ref())
        })
    }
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
    pub(super) fn new(origin: Origin, dim: usize, recipe: Recipe, room: Room) -> Self {
        let spill = Spill::new(&room);
        let batches = Batches { room, in_memory: Vec::new(), spilled: Vec::new(), spill, mapping: None };
        Transaction {
            origin,
            dim,
            recipe,
            steps: Vec::new(),
            columns: Vec::new(),
            rows: 0,
            bytes: 0,
            batches,
            inheritance: Inheritance::default(),
        }
    }

    /// Adds rows. If the index has one of their ids already, the commit fails.
    pub fn append<'a>(&mut self, batch: impl Into<Batch<'a>>) -> Result<()> {
        self.add(batch.into(), false)
    }

    /// Adds rows, each in place of any row with its id. Of two with one id, the last stays.
    ///
    /// A row keeps the values of the one that it replaces in the columns that the batch lacks, and where it has
    /// [`Value::Absent`](crate::Value::Absent). A null clears a value.
    pub fn upsert(&mut self, batch: Batch) -> Result<()> {
        ensure!(batch.ids.is_some() || batch.is_empty(), "an upsert needs ids, to know which rows it replaces");
        self.add(batch, true)
    }

    /// Deletes the rows with these ids.
    pub fn delete(&mut self, ids: &[Id]) {
        self.steps.push(Step::Delete(ids.to_vec()));
    }

    /// Deletes the rows that the filter admits. It is judged at the commit, on the rows that the earlier steps leave.
    pub fn delete_where(&mut self, filter: &Filter) {
        self.steps.push(Step::DeleteWhere(filter.clone()));
    }

    fn add(&mut self, batch: Batch, replaces: bool) -> Result<()> {
        batch.check(self.recipe.metric.row_kind(), self.dim, self.rows)?;
        check_sizes(batch.content, self.rows, self.batches.spill.memory())?;
        ensure!(batch.len() <= MAX_ROWS - self.rows, "a transaction adds at most {MAX_ROWS} rows");
        let mut columns = self.columns.clone();
        add_columns(&mut columns, batch.payloads.iter().map(|column| &column.name))?;
        let mut records = Records::from(Batch { ids: None, ..batch });
        // A row that cannot be rounded must be refused now, not when it is sealed.
        if let (Some(smaller), Content::Vectors(rows)) = (self.recipe.store_as, batch.content) {
            records.values = smaller.round(rows, self.rows)?;
        }
        let bytes = self.bytes + records.size();
        let Batches { in_memory, spilled, spill, .. } = &mut self.batches;
        if self.bytes < MOST_IN_MEMORY {
            in_memory.push(records);
        } else {
            let start = spill.len();
            spill.append(&encode_record(&records)[..])?;
            spilled.push(start..spill.len());
        }
        self.inheritance.add(&batch, self.rows);
        self.steps.push(Step::Add { rows: batch.len(), ids: batch.ids.map(<[Id]>::to_vec), replaces });
        (self.columns, self.rows, self.bytes) = (columns, self.rows + batch.len(), bytes);
        Ok(())
    }

    /// Works out what the steps do to an index, in which `find` looks up an id. Only a condition needs its `snapshot`.
    pub(super) fn resolve<Place>(
        &mut self,
        blueprint: &Blueprint,
        history: &History,
        stored: Stored,
        find: impl Fn(&Id) -> Result<Option<Place>>,
        snapshot: impl Fn() -> Result<Index>,
    ) -> Result<Outcome<Place>> {
        // A file may have been built anew since the transaction began.
        if blueprint.dim != self.dim {
            return Err(Error::Dimension { expected: blueprint.dim, found: self.dim });
        }
        ensure!(
            blueprint.recipe.store_as == self.recipe.store_as,
            "the index was built anew, with other rounding; open it again"
        );
        let (mut committed, mut history) = (Committed::default(), history.clone());
        add_columns(&mut history.columns, self.columns.iter())?;
        self.inheritance.start(stored, &history.columns);
        let (mut removed, mut all_ids) = (Vec::new(), Vec::<Option<Id>>::with_capacity(self.rows));
        let mut touched = Touched::new();
        // Rows that are only numbered can clash with nothing, and a long input of them needs no map.
        let is_tracked = self.steps.iter().any(|step| !matches!(step, Step::Add { ids: None, .. }));
        touched.reserve(if is_tracked { self.rows } else { 0 });
        let mut vacate = |id: &Id,
                          holder: Option<usize>,
                          all_ids: &mut Vec<Option<Id>>,
                          touched: &mut Touched|
         -> Result<Option<Option<usize>>> {
            Ok(match touched.insert(id.clone(), holder) {
                Some(earlier) => earlier.map(|row| all_ids[row].take().map(|_| row)),
                None => find(id)?.map(|place| removed.push(place)).map(|()| None),
            })
        };
        let (mut conditions, mut batches_done) = (Conditions::new(self.batches.room.clone()), 0);
        for step in std::mem::take(&mut self.steps) {
            batches_done += usize::from(matches!(step, Step::Add { .. }));
            let (ids, replaces) = match step {
                Step::Delete(ids) => {
                    for id in &ids {
                        id.check_kind(history.text_ids)?;
                        committed.deleted += usize::from(vacate(id, None, &mut all_ids, &mut touched)?.is_some());
                    }
                    continue;
                }
                Step::DeleteWhere(filter) => {
                    let payloads =
                        |batch| self.completed(batch, &all_ids).map(|records| (records.len(), records.payloads));
                    conditions.catch_up(batches_done, payloads, &all_ids)?;
                    for id in conditions.ids_where(&filter, &snapshot()?, &history.columns, &touched)? {
                        committed.deleted += usize::from(vacate(&id, None, &mut all_ids, &mut touched)?.is_some());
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
                match if is_tracked { vacate(&id, Some(row), &mut all_ids, &mut touched)? } else { None } {
                    None => committed.appended += 1,
                    Some(earlier) if replaces => {
                        committed.replaced += 1;
                        self.inheritance.replace(row, earlier);
                    }
                    Some(Some(earlier)) => return Err(Error::SameId { rows: [earlier as u64, row as u64], id }),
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
        // What rows inherit counts toward their limits, and toward whether they get a part of their own.
        if !self.inheritance.is_empty() {
            self.bytes = 0;
            for batch in 0..batches_done {
                let records = self.completed(batch, &all_ids)?;
                records.batch()?.check(self.recipe.metric.row_kind(), self.dim, self.inheritance.rows(batch).start)?;
                self.bytes += records.size();
            }
        }
        Ok(Outcome { committed, history, removed, ids: all_ids })
    }

    /// A batch with the values that its rows inherit. `ids` has those of the rows so far that are still there.
    fn completed(&mut self, batch: usize, ids: &[Option<Id>]) -> Result<Records> {
        let mut records = self.batches.get(batch)?.into_owned();
        let given = |batch| self.batches.get(batch).map(|records| records.payloads.clone());
        self.inheritance.complete(batch, &mut records.payloads, ids, given).map(|()| records)
    }

    /// Hands `take` the rows that still have an id, with it.
    pub(super) fn into_records(
        mut self,
        mut ids: Vec<Option<Id>>,
        mut take: impl FnMut(Records) -> Result<()>,
    ) -> Result<()> {
        for batch in 0..self.batches.in_memory.len() + self.batches.spilled.len() {
            // A later row may inherit from this batch, which must then stay.
            let mut records = match self.batches.in_memory.get_mut(batch) {
                Some(records) if self.inheritance.is_empty() => std::mem::take(records),
                _ => self.completed(batch, &ids)?,
            };
            let own: Vec<Option<Id>> = ids[self.inheritance.rows(batch)].iter_mut().map(Option::take).collect();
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
