//! Writing to a file: a new one is built, and renamed into its place.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::builder::add_reporting;
use super::changes::Origin;
use super::directory::Budget;
use super::inherit::Stored;
use super::target::Target;
use super::waiting::until_unlocked;
use super::{Committed, Transaction};
use crate::build::{Finish, PartBuilder, recalibrate};
use crate::catalog::{DISK_FAILED, FORKED, ends_writing, is_part};
use crate::index::{Index, OpenOptions};
use crate::storage::spill::{Job, Room};
use crate::storage::{DISPLACED, Directory, Draft, Identity, Io, Place, Sealed, read_unchanged};
use crate::types::{Error, Id, IoContext, Reporter, Result, Rows, Workers, ensure, lock};

pub struct FileWriter {
    pub place: Place,
    /// As it was opened, for messages.
    pub path: PathBuf,
    pub memory: Budget,
    /// The file as it was last seen, which remembers the blocks that have been checked.
    pub seen: Mutex<Index>,
    /// The last file that this writer began. It is no stranger, even if a hard link gives the one before it a name.
    own_draft: Mutex<Option<Identity>>,
    /// Whether a sync has failed. Held through each write, so that threads take turns.
    has_failed: Mutex<bool>,
    process: u32,
}

fn open_at(root: Arc<dyn Directory>, place: &Place, path: &Path) -> Result<Index> {
    let file = Sealed::open(&*place.directory, &place.name, Io::Mmap)?;
    Index::of_file(root, path.to_owned(), None, OpenOptions::default(), file)
}

fn file_of(index: &Index) -> &Sealed {
    &index.0.members[0].opened.file
}

impl FileWriter {
    pub fn open(root: Arc<dyn Directory>, path: &Path) -> Result<Self> {
        let place = Place::find(&*root, path).doing("open", path)?;
        ensure!(!is_part(place.name.as_os_str()), "{} is a part of a store; write to the store", path.display());
        let path = std::path::absolute(path).doing("open", path)?;
        let (seen, process) = (Mutex::new(open_at(root, &place, &path)?), std::process::id());
        let (memory, own_draft, has_failed) = Default::default();
        Ok(FileWriter { place, path, memory, seen, own_draft, has_failed, process })
    }

    pub fn origin(&self) -> Result<Origin> {
        Origin::new(&*self.place.directory, self.place.name.as_os_str().as_encoded_bytes())
    }

    /// The file that now has the name. Other writers may have replaced it, which leaves the old one without any name.
    /// If the old one has another, it was moved away, and this one is a stranger.
    pub fn index(&self) -> Result<Index> {
        let mut seen = lock(&self.seen);
        let latest = open_at(seen.0.root.clone(), &self.place, &self.path)?;
        let (old, new) = (file_of(&seen), file_of(&latest));
        if !new.is_same_as(old) {
            let (old, new) = (old.source.file(), new.source.file());
            let own = *lock(&self.own_draft);
            let was_moved =
                || Ok(![own, Some(old.identity()?)].contains(&Some(new.identity()?)) && old.stamp()?.has_name);
            if was_moved().doing("open", &self.path)? {
                return Err(Error::Refused { path: self.path.clone(), reason: DISPLACED });
            }
            *seen = latest;
        }
        Ok(seen.clone())
    }

    /// The lock comes first, so that the file which is read is the one that gets replaced.
    fn write<T>(
        &self,
        wait: Duration,
        progress: &Reporter,
        write: impl FnOnce(Draft, Index) -> Result<T>,
    ) -> Result<T> {
        if self.process != std::process::id() {
            return Err(Error::Refused { path: self.path.clone(), reason: FORKED });
        }
        let mut has_failed = lock(&self.has_failed);
        if *has_failed {
            return Err(Error::Refused { path: self.path.clone(), reason: DISK_FAILED });
        }
        let draft = until_unlocked(&self.path, wait, progress, || Draft::at(self.place.clone(), &self.place.name))?;
        let index = self.index()?;
        let draft = draft.replacing(file_of(&index).source.file().identity().doing("open", &self.path)?);
        *lock(&self.own_draft) = Some(draft.file().identity().doing("write", &self.path)?);
        let written = write(draft, index).inspect_err(|error| *has_failed = ends_writing(error))?;
        // The new file is the one to keep track of. If it cannot be opened now, the next call says so.
        let _ = self.index();
        Ok(written)
    }

    /// Unless `must_rebuild`, a transaction that changes nothing leaves the file as it is.
    pub fn commit(
        &self,
        mut transaction: Transaction,
        must_rebuild: bool,
        wait: Duration,
        workers: &Workers,
        progress: &Reporter,
    ) -> Result<Committed> {
        self.write(wait, progress, |draft, index| {
            let (blueprint, history) = (index.blueprint()?, index.history()?);
            let find = |id: &Id| Ok(index.locate(id)?.map(|_| id.clone()));
            let resolve =
                || transaction.resolve(&blueprint, &history, Stored::File(index.clone()), find, || Ok(index.clone()));
            let outcome = read_unchanged(index.files(), resolve)?;
            let total = index.len() - outcome.removed.len() + outcome.added_rows();
            if outcome.ids.is_empty() && outcome.removed.is_empty() && !must_rebuild {
                // This may repeat the write of a process that was killed between its rename and its sync.
                self.place.directory.sync_directory().doing("sync", &self.path)?;
                return Ok(outcome.committed);
            }
            let (target, removed) = (Target::File(draft), HashSet::<Id>::from_iter(outcome.removed));
            let mut part = PartBuilder::new(&blueprint, &outcome.history, target.room(self.memory.get())?)?;
            index.records(|mut records| {
                let is_removed: Vec<bool> = records.ids.iter().flatten().map(|id| removed.contains(id)).collect();
                records.retain(|row| !is_removed[row]);
                add_reporting(&mut part, &records, total, progress)
            })?;
            transaction.into_records(outcome.ids, |records| add_reporting(&mut part, &records, total, progress))?;
            target
                .publish(blueprint, progress, |writer| part.write(writer, Finish::Indexed(None), workers, progress))?;
            Ok(outcome.committed)
        })
    }

    pub fn calibrate(&self, queries: Rows, wait: Duration, workers: &Workers, progress: &Reporter) -> Result<()> {
        self.write(wait, progress, |draft, index| {
            index.largest().check_queries(queries)?;
            let (opened, job) = (&index.0.members[0].opened, Job { room: &Room::default(), workers, progress });
            read_unchanged(index.files(), || draft.fill(|writer| recalibrate(opened, writer, queries, &job)))?;
            draft.publish()
        })
    }
}
