//! Judging a transaction's conditions at its commit, on the index and on the rows that its own earlier steps added.

use std::collections::HashMap;
use std::ops::Range;

use crate::build::{Blueprint, History, PartBuilder};
use crate::catalog::part_in_memory;
use crate::filter::Filter;
use crate::format::{Meta, Recipe};
use crate::index::{Index, admitted_ids};
use crate::reader::Member;
use crate::storage::spill::Room;
use crate::types::{Column, Id, Metric, Records, Result};

/// The ids that the steps so far have touched, and the transaction's row that holds each, if one does.
pub type Touched = HashMap<Id, Option<usize>>;

/// The transaction's rows become parts, so that a condition means for them exactly what it will once they are stored.
/// A condition sees only ids and payloads, so each row's content is a single zero.
pub struct Conditions {
    room: Room,
    /// Each part, and the transaction's rows that it was made of.
    parts: Vec<(Member, Range<usize>)>,
    batches: usize,
}

impl Conditions {
    pub fn new(room: Room) -> Self {
        Conditions { room, parts: Vec::new(), batches: 0 }
    }

    /// Takes in those of the first `batches` that are new. `payloads` gives a batch's length and its columns, and `ids`
    /// has the id of each row so far that is still there.
    pub fn catch_up(
        &mut self,
        batches: usize,
        mut payloads: impl FnMut(usize) -> Result<(usize, Vec<Column>)>,
        ids: &[Option<Id>],
    ) -> Result<()> {
        let rows = self.parts.last().map_or(0, |(_, rows)| rows.end)..ids.len();
        if rows.is_empty() {
            return Ok(());
        }
        let blueprint = Blueprint { dim: 1, recipe: Recipe::new(Metric::L2), meta: Meta::new() };
        let (mut part, mut start) = (PartBuilder::new(&blueprint, &History::default(), self.room.clone())?, rows.start);
        for batch in std::mem::replace(&mut self.batches, batches)..batches {
            let (len, payloads) = payloads(batch)?;
            let own = &ids[start..start + len];
            let mut records = Records { values: vec![0.0; len], payloads, ..Records::new(1) };
            records.retain(|row| own[row].is_some());
            part.add(Records { ids: Some(own.iter().flatten().cloned().collect()), ..records }.batch()?)?;
            start += len;
        }
        self.parts.push((part_in_memory(part, "the transaction".as_ref())?, rows));
        Ok(())
    }

    /// The ids of the rows that the filter admits, of those that the steps so far have left.
    pub fn ids_where(&self, filter: &Filter, index: &Index, columns: &[String], touched: &Touched) -> Result<Vec<Id>> {
        let stored = index.0.members.iter().map(|member| (member.clone(), None));
        let own = self.parts.iter().map(|(member, rows)| (member.clone(), Some(rows)));
        let (members, rows): (Vec<_>, Vec<_>) = stored.chain(own).filter(|(member, _)| member.rows() > 0).unzip();
        let mut ids = Vec::new();
        // Until it has rows, a store cannot know which columns they will bring.
        let admitted = if members.is_empty() { members } else { filter.apply(&members, columns)? };
        for (member, rows) in admitted.iter().zip(rows) {
            for id in admitted_ids(member) {
                let id = id?;
                let is_there = match (touched.get(&id), rows) {
                    (None, None) => true,
                    (Some(Some(holder)), Some(rows)) => rows.contains(holder),
                    _ => false,
                };
                ids.extend(is_there.then_some(id));
            }
        }
        Ok(ids)
    }
}
