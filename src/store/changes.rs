//! Appends, upserts, updates and deletes that are to be committed together.

use serde::Serialize;

use super::batches::Batches;
use super::conditions::{Conditions, Touched};
use super::inherit::{Inheritance, Stored};
use crate::build::{Blueprint, History};
use crate::catalog::Request;
use crate::filter::Filter;
use crate::format::Recipe;
use crate::index::Index;
use crate::storage::spill::Room;
use crate::storage::{Directory, HERE, Identity};
use crate::types::limits::MAX_ROWS;
use crate::types::{
    Batch, Column, Content, Error, Id, IoContext, Records, Result, RowKind, Rows, add_columns, check_sizes, ensure,
};

/// An update is cut into batches of about this many values, or texts, since each is in memory when it gets its rows.
const VALUES_PER_UPDATE: usize = 1 << 20;
const DOCUMENTS_PER_UPDATE: usize = 1024;

enum Step {
    Add { rows: usize, ids: Option<Vec<Id>>, mode: Mode },
    Delete(Vec<Id>),
    DeleteWhere(Filter),
}

/// What a step expects of the ids of its rows.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// No row has them.
    Append,
    Upsert,
    /// Rows have them, and give the step's rows their content.
    Update,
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
    pub(super) request: Option<Request>,
    dim: usize,
    recipe: Recipe,
    steps: Vec<Step>,
    columns: Vec<String>,
    rows: usize,
    /// The rows' size in all, once the transaction is resolved.
    pub(super) bytes: usize,
    batches: Batches,
    inheritance: Inheritance,
}

/// What a commit did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Committed {
    /// Rows added with an id that was new.
    pub appended: usize,
    /// Rows that took the place of one with the same id, by an upsert or an update.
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
        Transaction {
            origin,
            request: None,
            dim,
            recipe,
            steps: Vec::new(),
            columns: Vec::new(),
            rows: 0,
            bytes: 0,
            batches: Batches::new(room),
            inheritance: Inheritance::default(),
        }
    }

    /// Adds rows. If the index has one of their ids already, the commit fails.
    pub fn append<'a>(&mut self, batch: impl Into<Batch<'a>>) -> Result<()> {
        self.add(batch.into(), Mode::Append)
    }

    /// Adds rows, each in place of any row with its id. Of two with one id, the last stays.
    ///
    /// A row keeps the values of the one that it replaces in the columns that the batch lacks, and where it has
    /// [`Value::Absent`](crate::Value::Absent). A null clears a value.
    pub fn upsert(&mut self, batch: Batch) -> Result<()> {
        ensure!(batch.ids.is_some() || batch.is_empty(), "an upsert needs ids, to know which rows it replaces");
        self.add(batch, Mode::Upsert)
    }

    /// Sets these columns of the rows with these ids. Their vectors or texts stay, as do their other columns and
    /// wherever a value is [`Value::Absent`](crate::Value::Absent). If no row has one of the ids, the commit fails.
    ///
    /// As after an upsert, the rows then come last in the index's order.
    pub fn update(&mut self, ids: &[Id], payloads: &[Column]) -> Result<()> {
        // Until the commit, each row's content is a single zero.
        let zeros = vec![0.0; ids.len()];
        let whole = Batch::from(Rows::new(&zeros, 1)?).ids(ids).payloads(payloads);
        whole.check(RowKind::Vectors, 1, self.rows)?;
        self.columns = self.columns_with(&whole)?;
        let at_once = match self.recipe.metric.row_kind() {
            RowKind::Documents => DOCUMENTS_PER_UPDATE,
            RowKind::Vectors | RowKind::Bits => VALUES_PER_UPDATE / self.dim.max(1),
        };
        for (ids, start) in ids.chunks(at_once).zip((0..).step_by(at_once)) {
            let cut = |column: &Column| Column::new(&column.name, column.values[start..][..ids.len()].iter().cloned());
            let payloads: Vec<Column> = payloads.iter().map(cut).collect();
            let batch = Batch::from(Rows::new(&zeros[..ids.len()], 1)?).payloads(&payloads);
            self.push(batch.ids(ids), batch.into(), Mode::Update)?;
        }
        Ok(())
    }

    /// [Updates](Transaction::update) the rows that have the ids of `records` with their payloads.
    pub fn update_from(&mut self, records: &Records) -> Result<()> {
        let needs_ids = || Error::Input("an update needs ids, to know which rows it changes; name their column".into());
        let ids = records.ids.as_deref().or(records.is_empty().then_some(&[])).ok_or_else(needs_ids)?;
        self.update(ids, &records.payloads)
    }

    /// Deletes the rows with these ids.
    pub fn delete(&mut self, ids: &[Id]) {
        self.steps.push(Step::Delete(ids.to_vec()));
    }

    /// Deletes the rows that the filter admits. It is judged at the commit, on the rows that the earlier steps leave.
    pub fn delete_where(&mut self, filter: &Filter) {
        self.steps.push(Step::DeleteWhere(filter.clone()));
    }

    /// Makes it safe to commit these changes again when their outcome is not known, even after a crash. If the store's
    /// last transaction with this `key` had this `sequence`, the commit changes nothing and returns what that one did.
    ///
    /// `content` is any bytes that stand for the changes, such as the request that asked for them. The commit fails if
    /// they differ from that transaction's, or if that had a higher `sequence`. So give each transaction a key of its own,
    /// or one key to a series in which each waits for the one before. A store remembers the last
    /// [`MAX_KEYS_REMEMBERED`](crate::limits::MAX_KEYS_REMEMBERED) keys. A file remembers none, and refuses the commit.
    pub fn once(&mut self, key: &[u8], sequence: u64, content: &[u8]) {
        fn hash<const N: usize>(bytes: &[u8]) -> [u8; N] {
            let whole = blake3::hash(bytes);
            std::array::from_fn(|at| whole.as_bytes()[at])
        }
        self.request = Some(Request { key: hash(key), sequence, digest: hash(content) });
    }

    fn add(&mut self, batch: Batch, mode: Mode) -> Result<()> {
        batch.check(self.recipe.metric.row_kind(), self.dim, self.rows)?;
        check_sizes(batch.content, self.rows, self.batches.memory())?;
        let mut records = Records::from(Batch { ids: None, ..batch });
        // A row that cannot be rounded must be refused now, not when it is sealed.
        if let (Some(smaller), Content::Vectors(rows)) = (self.recipe.store_as, batch.content) {
            records.values = smaller.round(rows, self.rows)?;
        }
        let columns = self.columns_with(&batch)?;
        self.push(batch, records, mode).map(|()| self.columns = columns)
    }

    /// The columns so far and those of the batch, unless it would take the transaction past a limit.
    fn columns_with(&self, batch: &Batch) -> Result<Vec<String>> {
        ensure!(batch.len() <= MAX_ROWS - self.rows, "a transaction adds at most {MAX_ROWS} rows");
        let mut columns = self.columns.clone();
        add_columns(&mut columns, batch.payloads.iter().map(|column| &column.name)).map(|()| columns)
    }

    fn push(&mut self, batch: Batch, records: Records, mode: Mode) -> Result<()> {
        self.batches.push(records)?;
        self.inheritance.add(&batch, self.rows, mode != Mode::Update);
        self.steps.push(Step::Add { rows: batch.len(), ids: batch.ids.map(<[Id]>::to_vec), mode });
        self.rows += batch.len();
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
        // A batch may lack columns, as lines of JSON may. If all do, the columns were not the ones meant.
        let updates = |step: &Step| matches!(step, Step::Add { mode: Mode::Update, .. });
        ensure!(
            !self.columns.is_empty() || !self.steps.iter().any(updates),
            "the update has no payload column to set; to add one that the index lacks, name it as a payload"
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
            let (ids, mode) = match step {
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
                Step::Add { ids: Some(ids), mode, .. } => (ids, mode),
                Step::Add { rows: 0, .. } => continue,
                Step::Add { rows, ids: None, .. } => {
                    ensure!(history.text_ids != Some(true), "the index has string ids, so new rows need ids too");
                    let (first, end) = (history.next_id, history.next_id.checked_add(rows as u64));
                    ensure!(end.is_some(), "numbering the rows from {first} would reach the largest id; give them ids");
                    committed.first_id.get_or_insert(first);
                    ((first..first + rows as u64).map(Id::Int).collect(), Mode::Append)
                }
            };
            for id in ids {
                let row = all_ids.len();
                id.check_kind(Some(*history.text_ids.get_or_insert(id.as_text().is_some())))?;
                match if is_tracked { vacate(&id, Some(row), &mut all_ids, &mut touched)? } else { None } {
                    None if mode == Mode::Update => {
                        return Err(Error::Input(format!(
                            "no row has the id {}, so it cannot be updated",
                            id.quoted()
                        )));
                    }
                    None => committed.appended += 1,
                    Some(earlier) if mode != Mode::Append => {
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
        self.bytes = if self.inheritance.is_empty() { self.batches.bytes } else { 0 };
        if !self.inheritance.is_empty() {
            for batch in 0..batches_done {
                let records = self.completed(batch, &all_ids)?;
                records.batch()?.check(self.recipe.metric.row_kind(), self.dim, self.inheritance.rows(batch).start)?;
                self.bytes += records.size();
            }
        }
        Ok(Outcome { committed, history, removed, ids: all_ids })
    }

    /// A batch with all that its rows inherit. `ids` has those of the rows so far that are still there.
    fn completed(&mut self, batch: usize, ids: &[Option<Id>]) -> Result<Records> {
        self.inheritance.complete(&mut self.batches, batch, ids, self.recipe.metric.row_kind(), self.dim)
    }

    /// Hands `take` the rows that still have an id, with it.
    pub(super) fn into_records(
        mut self,
        mut ids: Vec<Option<Id>>,
        mut take: impl FnMut(Records) -> Result<()>,
    ) -> Result<()> {
        for batch in 0..self.batches.count() {
            // A later row may inherit from this batch, which must then stay.
            let mut records =
                if self.inheritance.is_empty() { self.batches.take(batch) } else { self.completed(batch, &ids) }?;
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
