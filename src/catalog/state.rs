//! A store as one commit left it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::PartName;
use crate::build::{Blueprint, Finish, History, PartBuilder};
use crate::part::Mask;
use crate::reader::{Member, Opened};
use crate::storage::spill::Room;
use crate::storage::{Io, MemoryFile, ScratchWatch, Sealed, Writer};
use crate::types::{Id, Records, Reporter, Result, Workers};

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
    pub size: usize,
    rows_by_id: OnceLock<HashMap<Id, u32>>,
}

/// Deleted rows, by their position in a part, or their number in an append.
#[derive(Default)]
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

    /// The row with this id, unless it is deleted.
    pub fn find(&self, id: &Id) -> Result<Option<u32>> {
        let row = match &self.content {
            Content::Part(part) => part.opened.part.position_of(id)?,
            Content::Unsealed(unsealed) => {
                unsealed.rows_by_id.get_or_init(|| unsealed.ids().iter().cloned().zip(0..).collect()).get(id).copied()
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

    fn member(&self, part: &StoredPart) -> Member {
        let Tombstones { rows, mask } = &*self.tombstones;
        let mask = || mask.get_or_init(|| Arc::new(Mask::new(&part.opened.part.manifest, true, rows))).clone();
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

    /// The rows as parts, oldest first, and at least one. Unsealed rows become flat parts in memory, so that nothing
    /// which reads an index needs to know of them.
    pub fn members(&self, directory: &Path) -> Result<Vec<Member>> {
        let in_memory = |units: &[Unit]| {
            let mut builder = PartBuilder::new(&self.blueprint, &self.counters.history, Room::default())?;
            units.iter().try_for_each(|unit| unit.records(|records| builder.add(records.batch()?)))?;
            part_in_memory(builder, &directory.join(super::CATALOG))
        };
        if self.units.is_empty() {
            return Ok(vec![in_memory(&[])?]);
        }
        let runs = self.units.chunk_by(|a, b| a.part().is_none() && b.part().is_none());
        runs.map(|run| run[0].part().map_or_else(|| in_memory(run), |part| Ok(run[0].member(part)))).collect()
    }
}

/// A flat part of the builder's rows, which is never on a disk. Messages call it `path`.
pub fn part_in_memory(builder: PartBuilder, path: &Path) -> Result<Member> {
    let (file, workers) = (Arc::new(MemoryFile::default()), Workers::new(1, 1)?);
    let write = || builder.write(Writer::new(file.clone(), path), Finish::Flat, &workers, &Reporter::default());
    ScratchWatch::start().run(write)?;
    Ok(Member::whole(Opened::new(Sealed::of(file, path, Io::Mmap)?)?))
}
