//! A store as one commit left it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::{PartName, Receipt};
use crate::build::{Blueprint, History};
use crate::part::Mask;
use crate::reader::{Member, Opened};
use crate::storage::Sealed;
use crate::types::{Id, Records, Result, kept_or_made};

#[derive(Clone)]
pub struct State {
    /// Tells this store from one that replaced it.
    pub identity: [u8; 16],
    pub blueprint: Arc<Blueprint>,
    pub counters: Counters,
    /// Oldest first.
    pub units: Vec<Unit>,
    /// The user's own queries, on which every merge calibrates.
    pub queries: Option<StoredPart>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    /// Commits so far.
    pub generation: u64,
    pub history: History,
}

/// What a transaction does to a store, or several that share a commit.
pub struct Change {
    pub history: History,
    /// The age of each unit that loses rows, and those rows.
    pub deleted: Vec<(u64, Vec<u32>)>,
    pub added: Option<Content>,
    pub receipts: Vec<Receipt>,
}

/// A run of rows that came together, or were merged.
#[derive(Clone)]
pub struct Unit {
    /// Its place among the units: the generation of its oldest rows.
    pub age: u64,
    pub content: Content,
    pub tombstones: Arc<Tombstones>,
}

#[derive(Clone)]
pub enum Content {
    Part(StoredPart),
    Unsealed(Arc<Unsealed>),
}

#[derive(Clone)]
pub struct StoredPart {
    pub name: PartName,
    pub opened: Arc<Opened>,
}

/// A small append, which lives in the catalog until it is sealed into a part.
pub struct Unsealed {
    pub records: Records,
    size: usize,
    rows_by_id: OnceLock<HashMap<Id, u32>>,
}

/// Deleted rows, by their position in a part, or their number in an append.
#[derive(Clone, Default)]
pub struct Tombstones {
    pub rows: RoaringBitmap,
    mask: OnceLock<Arc<Mask>>,
}

impl From<RoaringBitmap> for Tombstones {
    fn from(rows: RoaringBitmap) -> Self {
        Tombstones { rows, mask: OnceLock::new() }
    }
}

impl Unsealed {
    pub fn new(records: Records) -> Arc<Self> {
        Arc::new(Unsealed { size: records.size(), records, rows_by_id: OnceLock::new() })
    }

    fn ids(&self) -> &[Id] {
        self.records.ids.as_deref().unwrap_or_default()
    }
}

impl Content {
    pub fn is_same(&self, other: &Content) -> bool {
        match (self, other) {
            (Content::Part(a), Content::Part(b)) => a.name == b.name,
            (Content::Unsealed(a), Content::Unsealed(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Unit {
    pub fn new(age: u64, content: Content) -> Self {
        Unit { age, content, tombstones: Arc::default() }
    }

    pub fn part(&self) -> Option<&StoredPart> {
        if let Content::Part(part) = &self.content { Some(part) } else { None }
    }

    /// All rows, the deleted ones included.
    pub fn rows(&self) -> usize {
        match &self.content {
            Content::Part(part) => part.opened.part.manifest.rows,
            Content::Unsealed(unsealed) => unsealed.records.len(),
        }
    }

    pub fn live_rows(&self) -> usize {
        self.rows() - self.tombstones.rows.len() as usize
    }

    /// For an append, its size. Every commit looks at every unit, so a small one counts for more than its bytes.
    pub fn unsealed_weight(&self) -> usize {
        const LEAST: usize = 2 << 10;
        if let Content::Unsealed(unsealed) = &self.content { unsealed.size.max(LEAST) } else { 0 }
    }

    fn delete(&mut self, rows: &[u32]) -> Option<()> {
        let (all, tombstones) = (self.rows(), Arc::make_mut(&mut self.tombstones));
        rows.iter().all(|&row| (row as usize) < all && tombstones.rows.insert(row)).then_some(())?;
        if let (Some(mask), Content::Part(part)) = (tombstones.mask.take(), &self.content) {
            let narrowed = mask.without(&part.opened.part.manifest, rows);
            tombstones.mask = narrowed.map_or_else(OnceLock::new, |mask| Arc::new(mask).into());
        }
        Some(())
    }

    /// The row with this id, unless it is deleted.
    pub fn find(&self, id: &Id) -> Result<Option<u32>> {
        let row = match &self.content {
            Content::Part(part) => part.opened.part.position_of(id)?,
            Content::Unsealed(unsealed) => {
                kept_or_made(&unsealed.rows_by_id, || unsealed.ids().iter().cloned().zip(0..).collect())
                    .get(id)
                    .copied()
            }
        };
        Ok(row.filter(|&row| !self.tombstones.rows.contains(row)))
    }

    pub fn id(&self, row: u32) -> Result<Id> {
        match &self.content {
            Content::Part(part) => part.opened.part.id(row),
            Content::Unsealed(unsealed) => Ok(unsealed.ids()[row as usize].clone()),
        }
    }

    pub(super) fn member(&self, part: &StoredPart) -> Member {
        let Tombstones { rows, mask } = &*self.tombstones;
        let mask = || kept_or_made(mask, || Arc::new(Mask::new(&part.opened.part.manifest, true, rows))).clone();
        Member { opened: part.opened.clone(), mask: (!rows.is_empty()).then(mask) }
    }

    /// Hands `take` the rows that are not deleted, in the order in which they came.
    pub fn records(&self, mut take: impl FnMut(&Records) -> Result<()>) -> Result<()> {
        match &self.content {
            Content::Part(part) => self.member(part).records(|records| take(&records)),
            Content::Unsealed(unsealed) if self.tombstones.rows.is_empty() => take(&unsealed.records),
            Content::Unsealed(unsealed) => {
                let mut live = unsealed.records.clone();
                live.retain(|row| !self.tombstones.rows.contains(row as u32));
                take(&live)
            }
        }
    }
}

impl State {
    /// A store with no rows.
    pub fn new(blueprint: Blueprint, history: History) -> Self {
        let (identity, counters) = (uuid::Uuid::new_v4().into_bytes(), Counters { generation: 0, history });
        State { identity, blueprint: Arc::new(blueprint), counters, units: Vec::new(), queries: None }
    }

    /// A copy to make the next commit from.
    pub fn next(&self) -> Self {
        let mut next = self.clone();
        next.counters.generation += 1;
        next
    }

    /// Whether two reads found the same commit, in the same files.
    pub fn is_same_as(&self, other: &State) -> bool {
        (self.identity, &self.counters) == (other.identity, &other.counters)
            && self.parts().zip(other.parts()).all(|(a, b)| Arc::ptr_eq(&a.opened, &b.opened))
    }

    /// The values of the queries to calibrate on, if there are any.
    pub fn queries(&self) -> Result<Option<Vec<f32>>> {
        let Some(part) = &self.queries else { return Ok(None) };
        let mut values = Vec::new();
        Member::whole(part.opened.clone()).records(|records| {
            values.extend(records.values);
            Ok(())
        })?;
        Ok(Some(values))
    }

    /// Every file that the catalog lists.
    pub fn parts(&self) -> impl Iterator<Item = &StoredPart> + Clone {
        self.units.iter().filter_map(Unit::part).chain(&self.queries)
    }

    /// Those files, for reading in place.
    pub fn files(&self) -> impl Iterator<Item = &Sealed> + Clone {
        self.parts().map(|part| &part.opened.file)
    }

    /// The unit and row that hold an id.
    pub fn find(&self, id: &Id) -> Result<Option<(usize, u32)>> {
        let next_id = self.counters.history.next_id;
        if id.as_int().is_some_and(|id| id >= next_id && next_id < u64::MAX) {
            return Ok(None);
        }
        for (at, unit) in self.units.iter().enumerate().rev() {
            if let Some(row) = unit.find(id)? {
                return Ok(Some((at, row)));
            }
        }
        Ok(None)
    }

    /// The place of the unit of this age.
    pub(super) fn position_of(&self, age: u64) -> Option<usize> {
        self.units.binary_search_by_key(&age, |unit| unit.age).ok()
    }

    /// Moves on by one commit. `None` if the change deletes a row that there is not, or one that is deleted already.
    pub fn apply(&mut self, Change { history, deleted, added, .. }: &Change) -> Option<()> {
        self.counters = Counters { generation: self.counters.generation + 1, history: history.clone() };
        for (age, rows) in deleted {
            let at = self.position_of(*age)?;
            self.units[at].delete(rows)?;
        }
        self.units.extend(added.clone().map(|content| Unit::new(self.counters.generation, content)));
        Some(())
    }
}
