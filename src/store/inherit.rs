//! What an upserted row keeps of the row that it replaces: every value that it came without.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringBitmap;

use crate::catalog::{Content, State};
use crate::index::{Index, payload_at};
use crate::storage::read_unchanged;
use crate::types::{Batch, Column, Id, Payload, Result, Value};

/// The index as a commit finds it. A snapshot of a store would first have to make a part of its unsealed rows.
pub enum Stored {
    File(Index),
    Store(Arc<State>),
}

impl Stored {
    /// Some columns of each of some rows.
    fn payloads(&self, wanted: &[(&Id, Vec<String>)]) -> Result<Vec<Payload>> {
        let read = || wanted.iter().map(|(id, names)| self.payload(id, names)).collect();
        match self {
            Stored::File(index) => read_unchanged(index.files(), read),
            Stored::Store(state) => read_unchanged(state.files(), read),
        }
    }

    fn payload(&self, id: &Id, names: &[String]) -> Result<Payload> {
        let state = match self {
            Stored::File(index) => return Ok(index.payload_of(id, names)?.unwrap_or_default()),
            Stored::Store(state) => state,
        };
        let Some((unit, row)) = state.find(id)? else { return Ok(Payload::new()) };
        match &state.units[unit].content {
            Content::Part(stored) => payload_at(&stored.opened.part, row, names),
            Content::Unsealed(unsealed) => {
                let columns = unsealed.records.payloads.iter().filter(|column| names.contains(&column.name));
                Ok(columns.map(|column| (column.name.clone(), column.values[row as usize].clone())).collect())
            }
        }
    }
}

/// Which values the rows of one batch came with.
struct Given {
    rows: Range<usize>,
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
enum Holder {
    Row(usize),
    Index,
}

impl Inheritance {
    pub fn add(&mut self, batch: &Batch, first_row: usize) {
        let absent = |Column { name, values }: &Column| {
            let rows = (0..).zip(values).filter(|(_, value)| matches!(value, Value::Absent));
            (name.clone(), rows.map(|(row, _)| row).collect())
        };
        self.batches.push(Given {
            rows: first_row..first_row + batch.len(),
            absent: batch.payloads.iter().map(absent).collect(),
        });
    }

    pub fn start(&mut self, stored: Stored, columns: &[String]) {
        (self.stored, self.columns) = (Some(stored), columns.to_vec());
    }

    /// Notes that `row` replaces an `earlier` row of the transaction, or else one of the index.
    pub fn replace(&mut self, row: usize, earlier: Option<usize>) {
        if self.columns.iter().any(|name| !self.has(row, name)) {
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

    fn has(&self, row: usize, name: &str) -> bool {
        let Given { rows, absent } = &self.batches[self.batch_of(row)];
        absent.get(name).is_some_and(|absent| !absent.contains((row - rows.start) as u32))
    }

    /// `None` if the row has the value itself, or none that it replaces had one.
    fn holder(&self, heir: usize, name: &str) -> Option<Holder> {
        let mut row = heir;
        while !self.has(row, name) {
            let Some(earlier) = *self.replaced.get(&row)? else { return Some(Holder::Index) };
            row = earlier;
        }
        (row != heir).then_some(Holder::Row(row))
    }

    /// Fills in the `payloads` of a batch, for the rows that still have one of the transaction's `ids`. `given` reads
    /// the payloads that a batch came with.
    pub fn complete(
        &self,
        batch: usize,
        payloads: &mut Vec<Column>,
        ids: &[Option<Id>],
        mut given: impl FnMut(usize) -> Result<Vec<Column>>,
    ) -> Result<()> {
        let Some(stored) = self.stored.as_ref().filter(|_| !self.is_empty()) else { return Ok(()) };
        let (first_row, ids) = (self.rows(batch).start, &ids[self.rows(batch)]);
        let mut set = |name: &String, at: usize, value: Value| {
            let column = payloads.iter().position(|column| column.name == *name).unwrap_or_else(|| {
                payloads.push(Column::new(name, vec![Value::Null; ids.len()]));
                payloads.len() - 1
            });
            payloads[column].values[at] = value;
        };
        let (mut heirs, mut from_index) = (Vec::new(), Vec::new());
        let mut by_batch: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        for (at, id) in ids.iter().enumerate().filter(|(at, _)| self.replaced.contains_key(&(first_row + at))) {
            let (Some(id), mut names) = (id, Vec::new()) else { continue };
            for name in &self.columns {
                match self.holder(first_row + at, name) {
                    Some(Holder::Row(row)) => by_batch.entry(self.batch_of(row)).or_default().push((name, at, row)),
                    Some(Holder::Index) => names.push(name.clone()),
                    None => {}
                }
            }
            if !names.is_empty() {
                heirs.push(at);
                from_index.push((id, names));
            }
        }
        for (at, payload) in heirs.into_iter().zip(stored.payloads(&from_index)?) {
            payload.into_iter().for_each(|(name, value)| set(&name, at, value));
        }
        for (batch, wanted) in by_batch {
            let columns = given(batch)?;
            for (name, at, row) in wanted {
                let column = columns.iter().find(|column| column.name == *name);
                set(name, at, column.map_or(Value::Null, |column| column.values[row - self.rows(batch).start].clone()));
            }
        }
        Ok(())
    }
}
