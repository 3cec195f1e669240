//! What an upserted or updated row keeps of the row that it replaces: everything that it came without.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringBitmap;

use super::batches::Batches;
use crate::catalog::{Content, State};
use crate::index::Index;
use crate::part::Part;
use crate::storage::read_unchanged;
use crate::types::{Batch, Column, Document, Error, Id, Position, Records, Result, RowKind, Value};

/// The index as a commit finds it. A snapshot of a store would first have to make a part of its unsealed rows.
pub enum Stored {
    File(Index),
    Store(Arc<State>),
}

/// What a row inherits from another.
#[derive(Default)]
struct Legacy<'a> {
    /// Its vector or document.
    content: bool,
    columns: Vec<&'a String>,
}

/// A batch whose rows are being given what they inherit.
struct Heirs {
    records: Records,
    rows: usize,
}

impl Heirs {
    fn set_value(&mut self, at: usize, name: &String, value: Value) {
        let payloads = &mut self.records.payloads;
        let column = payloads.iter().position(|column| column.name == *name).unwrap_or_else(|| {
            payloads.push(Column::new(name, vec![Value::Null; self.rows]));
            payloads.len() - 1
        });
        payloads[column].values[at] = value;
    }

    fn set_content(&mut self, at: usize, from: &Records, row: usize) {
        let Records { dim, values, documents, .. } = &mut self.records;
        match documents.get_mut(at) {
            Some(document) => document.clone_from(&from.documents[row]),
            None => values[at * *dim..][..*dim].copy_from_slice(&from.values[row * *dim..][..*dim]),
        }
    }

    fn inherit_from_records(&mut self, at: usize, legacy: &Legacy, from: &Records, row: usize) {
        if legacy.content {
            self.set_content(at, from, row);
        }
        for &name in &legacy.columns {
            let column = from.payloads.iter().find(|column| column.name == *name);
            self.set_value(at, name, column.map_or(Value::Null, |column| column.values[row].clone()));
        }
    }

    fn inherit_from_part(&mut self, at: usize, legacy: &Legacy, part: &Part, position: Position) -> Result<()> {
        if legacy.content {
            let mut row = Records::new(part.manifest.dim);
            part.copy_row(position, &mut row)?;
            self.set_content(at, &row, 0);
        }
        for &name in &legacy.columns {
            let column = part.columns()?.iter().position(|own| own == name);
            self.set_value(at, name, column.map_or(Ok(Value::Null), |column| part.value(column, position))?);
        }
        Ok(())
    }
}

impl Stored {
    /// Gives each of some rows, by its place among the heirs, its legacy from the row with its id.
    fn bequeath(&self, heirs: &mut Heirs, wanted: &[(usize, &Id, Legacy)]) -> Result<()> {
        let read = || wanted.iter().try_for_each(|(at, id, legacy)| self.bequeath_one(heirs, *at, id, legacy));
        match self {
            Stored::File(index) => read_unchanged(index.files(), read),
            Stored::Store(state) => read_unchanged(state.files(), read),
        }
    }

    fn bequeath_one(&self, heirs: &mut Heirs, at: usize, id: &Id, legacy: &Legacy) -> Result<()> {
        let lost = || Error::Input(format!("the row with the id {} is no longer found; verify the index", id.quoted()));
        let (part, position) = match self {
            Stored::File(index) => index.locate(id)?.ok_or_else(lost)?,
            Stored::Store(state) => {
                let (unit, row) = state.find(id)?.ok_or_else(lost)?;
                match &state.units[unit].content {
                    Content::Part(stored) => (&*stored.opened.part, row),
                    Content::Unsealed(unsealed) => {
                        heirs.inherit_from_records(at, legacy, &unsealed.records, row as usize);
                        return Ok(());
                    }
                }
            }
        };
        heirs.inherit_from_part(at, legacy, part, position)
    }
}

/// Which values the rows of one batch came with.
struct Given {
    rows: Range<usize>,
    /// Whether they have vectors or documents.
    has_content: bool,
    /// The batch's columns, each with those of its rows that lack it.
    absent: HashMap<String, RoaringBitmap>,
}

/// Values are copied only when a batch is read, so that they need never be in memory all at once.
#[derive(Default)]
pub struct Inheritance {
    batches: Vec<Given>,
    /// The transaction's rows that replace another: an earlier one of its own, or else one of the index.
    replaced: HashMap<usize, Option<usize>>,
    stored: Option<Stored>,
    /// Those of the index and of the transaction.
    columns: Vec<String>,
}

/// Where an inherited value is.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Row(usize),
    Index,
}

impl Inheritance {
    pub fn add(&mut self, batch: &Batch, first_row: usize, has_content: bool) {
        let absent = |Column { name, values }: &Column| {
            let rows = (0..).zip(values).filter(|(_, value)| matches!(value, Value::Absent));
            (name.clone(), rows.map(|(row, _)| row).collect())
        };
        self.batches.push(Given {
            rows: first_row..first_row + batch.len(),
            has_content,
            absent: batch.payloads.iter().map(absent).collect(),
        });
    }

    pub fn start(&mut self, stored: Stored, columns: &[String]) {
        (self.stored, self.columns) = (Some(stored), columns.to_vec());
    }

    /// Notes that `row` replaces an `earlier` row of the transaction, or else one of the index.
    pub fn replace(&mut self, row: usize, earlier: Option<usize>) {
        if !self.has_content(row) || self.columns.iter().any(|name| !self.has(row, name)) {
            self.replaced.insert(row, earlier);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.replaced.is_empty()
    }

    /// The transaction's rows that a batch holds.
    pub fn rows(&self, batch: usize) -> Range<usize> {
        self.batches[batch].rows.clone()
    }

    fn batch_of(&self, row: usize) -> usize {
        self.batches.partition_point(|batch| batch.rows.end <= row)
    }

    fn has_content(&self, row: usize) -> bool {
        self.batches[self.batch_of(row)].has_content
    }

    fn has(&self, row: usize, name: &str) -> bool {
        let Given { rows, absent, .. } = &self.batches[self.batch_of(row)];
        absent.get(name).is_some_and(|absent| !absent.contains((row - rows.start) as u32))
    }

    /// Who has what `heir` lacks, if `has` says who came with it. `None` if the row has it itself, or none that it
    /// replaces had it.
    fn holder(&self, heir: usize, has: impl Fn(usize) -> bool) -> Option<Holder> {
        let mut row = heir;
        while !has(row) {
            let Some(earlier) = *self.replaced.get(&row)? else { return Some(Holder::Index) };
            row = earlier;
        }
        (row != heir).then_some(Holder::Row(row))
    }

    fn legacies(&self, heir: usize) -> BTreeMap<Holder, Legacy<'_>> {
        let mut legacies: BTreeMap<Holder, Legacy> = BTreeMap::new();
        if let Some(holder) = self.holder(heir, |row| self.has_content(row)) {
            legacies.entry(holder).or_default().content = true;
        }
        for name in &self.columns {
            if let Some(holder) = self.holder(heir, |row| self.has(row, name)) {
                legacies.entry(holder).or_default().columns.push(name);
            }
        }
        legacies
    }

    /// A batch of an index of `dim` dimensions, filled in for the rows that still have one of the transaction's `ids`.
    pub fn complete(
        &self,
        batches: &mut Batches,
        batch: usize,
        ids: &[Option<Id>],
        kind: RowKind,
        dim: usize,
    ) -> Result<Records> {
        let (mut records, rows) = (batches.get(batch)?.into_owned(), self.rows(batch));
        let Some(stored) = self.stored.as_ref().filter(|_| !self.is_empty()) else { return Ok(records) };
        if !self.batches[batch].has_content {
            let documents = vec![Document::from(""); if kind == RowKind::Documents { rows.len() } else { 0 }];
            records = Records { dim, values: vec![0.0; dim * rows.len()], documents, ..records };
        }
        let (mut heirs, mut from_index) = (Heirs { records, rows: rows.len() }, Vec::new());
        let mut by_batch: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        for (at, heir) in rows.enumerate().filter(|(_, heir)| self.replaced.contains_key(heir)) {
            let Some(id) = &ids[heir] else { continue };
            for (holder, legacy) in self.legacies(heir) {
                match holder {
                    Holder::Row(row) => by_batch.entry(self.batch_of(row)).or_default().push((at, row, legacy)),
                    Holder::Index => from_index.push((at, id, legacy)),
                }
            }
        }
        stored.bequeath(&mut heirs, &from_index)?;
        for (batch, wanted) in by_batch {
            let (given, first_row) = (batches.get(batch)?, self.rows(batch).start);
            wanted
                .iter()
                .for_each(|(at, row, legacy)| heirs.inherit_from_records(*at, legacy, &given, row - first_row));
        }
        Ok(heirs.records)
    }
}
