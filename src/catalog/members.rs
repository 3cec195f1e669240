//! A store's units as the parts that a snapshot searches.

use std::path::Path;
use std::sync::Arc;

use super::{CATALOG, Content, State, Unit};
use crate::build::{Finish, History, PartBuilder};
use crate::reader::{Member, Opened};
use crate::storage::spill::Room;
use crate::storage::{Io, MemoryFile, ScratchWatch, Sealed, Writer};
use crate::types::{Reporter, Result, Workers};

/// The newest appends, of up to this weight, make a part of their own. Only that one is made again for each commit.
const NEWEST_WEIGHT: usize = 32 << 10;

impl Unit {
    /// Whether it is shared with `other`, deleted rows and all.
    fn is_same(&self, other: &Unit) -> bool {
        self.content.is_same(&other.content) && Arc::ptr_eq(&self.tombstones, &other.tombstones)
    }
}

/// How many of a run of appends are not the newest. It depends on the run alone, so that every snapshot of a commit has
/// the same parts, and gives the same answers.
fn older_appends(run: &[Unit]) -> usize {
    let (mut older, mut weight) = (0, 0);
    for (at, unit) in run.iter().enumerate() {
        weight += unit.unsealed_weight();
        if weight >= NEWEST_WEIGHT {
            (older, weight) = (at + 1, 0);
        }
    }
    older
}

impl State {
    /// The units of each member: one part, or some appends.
    fn runs(&self) -> impl Iterator<Item = &[Unit]> {
        let runs = self.units.chunk_by(|a, b| a.part().is_none() && b.part().is_none());
        runs.flat_map(|run| <[_; 2]>::from(run.split_at(older_appends(run)))).filter(|run| !run.is_empty())
    }

    /// The rows as parts, oldest first, and at least one. Unsealed rows become flat parts in memory, so that nothing
    /// which reads an index needs to know of them. Those that an `earlier` state has among its members are shared.
    pub fn members(&self, directory: &Path, earlier: Option<(&State, &[Member])>) -> Result<Vec<Member>> {
        // The next number changes with every append, and a store's parts are never asked for it.
        let history = |state: &State| History { next_id: 0, ..state.counters.history.clone() };
        let (earlier, history) = (earlier.filter(|(state, _)| history(state) == history(self)), history(self));
        let known: Vec<_> = earlier.iter().flat_map(|(state, members)| state.runs().zip(*members)).collect();
        let in_memory = |units: &[Unit]| {
            let is_same = |run: &[Unit]| run.len() == units.len() && run.iter().zip(units).all(|(a, b)| a.is_same(b));
            if let Some((_, member)) = known.iter().find(|(run, _)| is_same(run)) {
                return Ok((*member).clone());
            }
            let mut builder = PartBuilder::new(&self.blueprint, &history, Room::default())?;
            units.iter().try_for_each(|unit| unit.records(|records| builder.add(records.batch()?)))?;
            part_in_memory(builder, &directory.join(CATALOG))
        };
        if self.units.is_empty() {
            return Ok(vec![in_memory(&[])?]);
        }
        self.runs().map(|run| run[0].part().map_or_else(|| in_memory(run), |part| Ok(run[0].member(part)))).collect()
    }

    /// Takes over from an earlier read of the store each unit that has not changed, with all that was made of it.
    pub fn share_with(&mut self, earlier: &State) {
        for unit in self.units.iter_mut().filter(|_| self.identity == earlier.identity) {
            let Some(old) = earlier.position_of(unit.age).map(|at| &earlier.units[at]) else { continue };
            let is_same = match (&unit.content, &old.content) {
                (Content::Part(new), Content::Part(old)) => Arc::ptr_eq(&new.opened, &old.opened),
                (Content::Unsealed(new), Content::Unsealed(old)) => new.records == old.records,
                _ => false,
            };
            if is_same && unit.tombstones.rows == old.tombstones.rows {
                *unit = old.clone();
            }
        }
    }
}

/// A flat part of the builder's rows, which is never on a disk. Messages call it `path`.
pub fn part_in_memory(builder: PartBuilder, path: &Path) -> Result<Member> {
    let (file, workers) = (Arc::new(MemoryFile::default()), Workers::new(1, 1)?);
    let write = || builder.write(Writer::new(file.clone(), path), Finish::Flat, &workers, &Reporter::default());
    ScratchWatch::start().run(write)?;
    Ok(Member::whole(Opened::new(Sealed::of(file, path, Io::Mmap)?)?))
}
