//! Writing to a file: a new one is built, and renamed into its place.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::builder::{Target, add_reporting};
use super::directory::lock;
use super::{Committed, Transaction};
use crate::build::{Finish, PartBuilder, recalibrate};
use crate::disk::{Disk, Draft};
use crate::index::{Index, OpenOptions};
use crate::types::{Id, Reporter, Result, Rows, Workers};

pub struct FileWriter {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
    /// The file as it was last seen, which remembers the blocks that have been checked.
    seen: Mutex<Index>,
}

impl FileWriter {
    pub fn new(index: Index) -> Self {
        FileWriter { disk: index.0.disk.clone(), path: index.path().to_owned(), seen: Mutex::new(index) }
    }

    pub fn index(&self) -> Result<Index> {
        let latest = OpenOptions::default().open_on(self.disk.clone(), &self.path)?;
        let mut seen = lock(&self.seen);
        if !latest.0.members[0].opened.file.is_same_as(&seen.0.members[0].opened.file) {
            *seen = latest;
        }
        Ok(seen.clone())
    }

    /// The lock comes first, so that the file which is read is the one that gets replaced.
    fn lock_and_open(&self) -> Result<(Draft, Index)> {
        Ok((Draft::create(self.disk.clone(), &self.path, true)?, self.index()?))
    }

    /// Unless `must_rebuild`, a transaction that changes nothing leaves the file as it is.
    pub fn commit(
        &self,
        mut transaction: Transaction,
        must_rebuild: bool,
        workers: &Workers,
        progress: &Reporter,
    ) -> Result<Committed> {
        let (draft, index) = self.lock_and_open()?;
        let (blueprint, history) = (index.blueprint()?, index.history()?);
        let outcome = transaction.resolve(blueprint.dim, &history, |id| Ok(index.locate(id)?.map(|_| id.clone())))?;
        let total = index.len() - outcome.removed.len() + outcome.added_rows();
        if outcome.ids.is_empty() && outcome.removed.is_empty() && !must_rebuild {
            return Ok(outcome.committed);
        }
        let (target, removed) = (Target::File(draft), HashSet::<Id>::from_iter(outcome.removed));
        let mut part = PartBuilder::new(&blueprint, &outcome.history, target.room(self.disk.clone()))?;
        index.records(|mut records| {
            let is_removed: Vec<bool> = records.ids.iter().flatten().map(|id| removed.contains(id)).collect();
            records.retain(|row| !is_removed[row]);
            add_reporting(&mut part, &records, total, progress)
        })?;
        transaction.into_records(outcome.ids, |records| add_reporting(&mut part, &records, total, progress))?;
        target.publish(blueprint, |writer| part.write(writer, Finish::Indexed(None), workers, progress))?;
        Ok(outcome.committed)
    }

    pub fn calibrate(&self, queries: Rows, workers: &Workers, progress: &Reporter) -> Result<()> {
        let (draft, index) = self.lock_and_open()?;
        index.largest().check_queries(queries)?;
        recalibrate(&index.0.members[0].opened, draft.writer(), queries, workers, progress)?;
        draft.publish()
    }
}
