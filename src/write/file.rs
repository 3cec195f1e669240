//! Writing to a file: a new one is built, and renamed into its place.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::builder::add_reporting;
use super::directory::Budget;
use super::target::Target;
use super::{Committed, Transaction};
use crate::build::{Finish, PartBuilder, recalibrate};
use crate::catalog::{DISK_FAILED, FORKED, ends_writing};
use crate::disk::{Disk, Draft, directory_of};
use crate::index::{Index, OpenOptions};
use crate::types::{Error, Id, IoContext, Reporter, Result, Rows, Workers, lock};

pub struct FileWriter {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
    pub memory: Budget,
    /// The file as it was last seen, which remembers the blocks that have been checked.
    seen: Mutex<Index>,
    /// Whether a sync has failed. Held through each write, so that threads take turns.
    has_failed: Mutex<bool>,
    process: u32,
}

impl FileWriter {
    pub fn new(index: Index) -> Self {
        let (disk, path) = (index.0.disk.clone(), index.path().to_owned());
        FileWriter {
            disk,
            path,
            memory: Budget::default(),
            seen: Mutex::new(index),
            has_failed: Mutex::new(false),
            process: std::process::id(),
        }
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
    fn write<T>(&self, write: impl FnOnce(Draft, Index) -> Result<T>) -> Result<T> {
        if self.process != std::process::id() {
            return Err(Error::Refused { path: self.path.clone(), reason: FORKED });
        }
        let mut has_failed = lock(&self.has_failed);
        if *has_failed {
            return Err(Error::Refused { path: self.path.clone(), reason: DISK_FAILED });
        }
        let draft = Draft::create(self.disk.clone(), &self.path, true)?;
        write(draft, self.index()?).inspect_err(|error| *has_failed = ends_writing(error))
    }

    /// Unless `must_rebuild`, a transaction that changes nothing leaves the file as it is.
    pub fn commit(
        &self,
        transaction: Transaction,
        must_rebuild: bool,
        workers: &Workers,
        progress: &Reporter,
    ) -> Result<Committed> {
        self.write(|draft, index| self.rebuild(draft, &index, transaction, must_rebuild, workers, progress))
    }

    fn rebuild(
        &self,
        draft: Draft,
        index: &Index,
        mut transaction: Transaction,
        must_rebuild: bool,
        workers: &Workers,
        progress: &Reporter,
    ) -> Result<Committed> {
        let (blueprint, history) = (index.blueprint()?, index.history()?);
        let outcome = transaction.resolve(blueprint.dim, &history, |id| Ok(index.locate(id)?.map(|_| id.clone())))?;
        let total = index.len() - outcome.removed.len() + outcome.added_rows();
        if outcome.ids.is_empty() && outcome.removed.is_empty() && !must_rebuild {
            // This may repeat the write of a process that was killed between its rename and its sync.
            self.disk.sync_directory(directory_of(&self.path)).doing("sync", &self.path)?;
            return Ok(outcome.committed);
        }
        let (target, removed) = (Target::File(draft), HashSet::<Id>::from_iter(outcome.removed));
        let mut part =
            PartBuilder::new(&blueprint, &outcome.history, target.room(self.disk.clone(), self.memory.get())?)?;
        index.records(|mut records| {
            let is_removed: Vec<bool> = records.ids.iter().flatten().map(|id| removed.contains(id)).collect();
            records.retain(|row| !is_removed[row]);
            add_reporting(&mut part, &records, total, progress)
        })?;
        transaction.into_records(outcome.ids, |records| add_reporting(&mut part, &records, total, progress))?;
        target.publish(blueprint, progress, |writer| part.write(writer, Finish::Indexed(None), workers, progress))?;
        Ok(outcome.committed)
    }

    pub fn calibrate(&self, queries: Rows, workers: &Workers, progress: &Reporter) -> Result<()> {
        self.write(|draft, index| {
            index.largest().check_queries(queries)?;
            recalibrate(&index.0.members[0].opened, draft.writer(), queries, workers, progress)?;
            draft.publish()
        })
    }
}
