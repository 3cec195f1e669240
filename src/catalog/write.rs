//! The one writer of a store's catalog.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use redb::{ConcurrencyMode, Database};

use super::names::{LOCK, NEXT_CATALOG, is_sweepable};
use super::read::{check_is_store, checked, open_part};
use super::tables::{self, unreadable};
use super::{CATALOG, PartName, State, StoredPart, survey};
use crate::disk::{Disk, Draft, Io, Lock, PathKind, Sealed, Writer, directory_of};
use crate::search::Opened;
use crate::types::{Error, IoContext, Result, check_is_local, ensure};

/// Why a writer refuses.
pub const DISK_FAILED: &str = "the disk failed an earlier write";
pub const FORKED: &str = "it was opened before this process was forked";

/// After a failed sync the system may have dropped the pages, and a later sync would report success.
pub fn ends_writing(error: &Error) -> bool {
    matches!(error, Error::Io { action: "sync", .. } | Error::OutcomeUnknown { .. })
}

/// The right to write in a store's directory.
pub struct Claim {
    pub disk: Arc<dyn Disk>,
    /// Absolute, so that a change of working directory cannot move it.
    pub directory: PathBuf,
    lock: Lock,
    /// Dropped after the lock, whose file is in the directory.
    _made: Made,
}

/// A directory that was made for a new store. If it is left empty, the store never came to be.
struct Made(Option<(Arc<dyn Disk>, PathBuf)>);

impl Drop for Made {
    fn drop(&mut self) {
        self.0.iter().for_each(|(disk, directory)| _ = disk.remove_directory(directory));
    }
}

fn io_error(error: redb::Error) -> io::Error {
    if let redb::Error::Io(source) = error { source } else { io::Error::other(error) }
}

impl Claim {
    fn take(disk: Arc<dyn Disk>, directory: PathBuf, made: Made) -> Result<Self> {
        Ok(Claim { lock: Lock::take(disk.clone(), directory.join(LOCK), &directory)?, disk, directory, _made: made })
    }

    /// Claims a place for a new store: a path that is free, an empty directory, or with `replace`, a store.
    pub fn for_new_store(disk: Arc<dyn Disk>, path: &Path, replace: bool) -> Result<Self> {
        check_is_local(path)?;
        let directory = std::path::absolute(path).doing("write", path)?;
        let kind = disk.kind(path).doing("write", path)?;
        ensure!(
            matches!(kind, PathKind::Missing | PathKind::Directory),
            "{} is a file, and a store is a directory; name another place",
            path.display()
        );
        if kind == PathKind::Missing {
            disk.create_directory(path).doing("write", path)?;
        }
        let made = Made((kind == PathKind::Missing).then(|| (disk.clone(), directory.clone())));
        let check = || {
            let found = survey(&*disk, path)?;
            ensure!(
                found.has_catalog || !found.has_foreign_files,
                "{} is a directory that is not a store; name another place",
                path.display()
            );
            if (found.has_catalog || found.has_parts) && !replace {
                Err(Error::Exists { path: path.to_owned() })
            } else {
                Ok(())
            }
        };
        // Before the lock, so that no file is made among a stranger's; and after it, when nothing can change.
        check()?;
        let claim = Claim::take(disk.clone(), directory, made)?;
        check()?;
        disk.sync_directory(directory_of(&claim.directory)).doing("sync", path)?;
        Ok(claim)
    }

    pub fn is_inherited(&self) -> bool {
        self.lock.is_inherited()
    }

    /// Makes a durable part, which belongs to the store once a commit lists it.
    pub fn add_part<T>(&self, write: impl FnOnce(Writer) -> Result<T>) -> Result<(StoredPart, T)> {
        let name = PartName::new();
        let path = self.directory.join(name.to_string());
        let draft = Draft::create(self.disk.clone(), &path, false)?;
        let written = write(draft.writer())?;
        let opened = draft.publish().and_then(|()| Opened::new(Sealed::open(&*self.disk, &path, Io::Mmap)?));
        let opened = opened.inspect_err(|_| self.remove_part(name)).map_err(|error| match error {
            // No commit lists the part, so the store is as it was.
            Error::OutcomeUnknown { path, source } => Error::Io { action: "sync", path, source },
            _ => error,
        })?;
        Ok((StoredPart { name, opened }, written))
    }

    /// Removes a part that no commit lists. If that fails, the next writer sweeps it up.
    pub fn remove_part(&self, name: PartName) {
        let _ = self.disk.remove(&self.directory.join(name.to_string()));
    }

    /// Puts a new catalog of this state in place, atomically and durably.
    pub fn publish(&self, state: &State) -> Result<()> {
        let (disk, directory) = (&self.disk, &self.directory);
        let (draft, target) = (directory.join(NEXT_CATALOG), directory.join(CATALOG));
        let write = || {
            if disk.kind(&draft)? != PathKind::Missing {
                disk.remove(&draft)?;
            }
            let database = disk
                .write_database(&checked(ConcurrencyMode::SingleWriter), &draft)
                .map_err(|error| io_error(error.into()))?;
            if disk.kind(&target)? == PathKind::File {
                disk.copy_permissions(&target, &draft)?;
            }
            commit(&database, None, state).map_err(io_error)?;
            database.close().map_err(|error| io_error(error.into()))?;
            disk.rename(&draft, &target, true)
        };
        write().inspect_err(|_| _ = disk.remove(&draft)).doing("write", &target)?;
        disk.sync_directory(directory).map_err(|source| Error::OutcomeUnknown { path: directory.clone(), source })?;
        Ok(())
    }

    /// Removes what earlier writers left behind. `state` must be the last commit, and durable.
    pub fn sweep(&self, state: &State) {
        let listed: Vec<String> = state.parts().map(|part| part.name.to_string()).collect();
        for name in self.disk.list(&self.directory).unwrap_or_default() {
            if is_sweepable(&name) && !listed.iter().any(|listed| name == **listed) {
                // What cannot be removed now costs only space.
                let _ = self.disk.remove(&self.directory.join(name));
            }
        }
    }
}

/// redb keeps two commits, and one byte without a checksum says which is the newer. The empty commit makes them
/// equal, so that damage to that byte loses nothing.
fn commit(database: &Database, old: Option<&State>, new: &State) -> Result<(), redb::Error> {
    let transaction = database.begin_write()?;
    tables::write(&transaction, old, new)?;
    transaction.commit()?;
    Ok(database.begin_write()?.commit()?)
}

pub struct Catalog {
    /// `None` after a failure that leaves the disk's state in doubt.
    database: Option<Database>,
    pub claim: Arc<Claim>,
}

impl Catalog {
    /// Takes the writer's lock, recovers from any crash, and returns the last commit.
    pub fn open(disk: Arc<dyn Disk>, path: &Path) -> Result<(Self, State)> {
        check_is_store(&*disk, path)?;
        let claim = Claim::take(disk.clone(), std::path::absolute(path).doing("open", path)?, Made(None))?;
        // A killed writer may have renamed a catalog into place and not synced it. Nothing may build on that.
        disk.sync_directory(path).doing("sync", path)?;
        let database = Catalog::database(&claim)?;
        let copied = tables::copy(&database).map_err(|error| unreadable(path, error))?;
        let state =
            copied.decode(path, |listed| open_part(&*disk, &claim.directory, Io::Mmap, &[], listed).map(Some))?;
        claim.sweep(&state);
        Ok((Catalog { database: Some(database), claim: Arc::new(claim) }, state))
    }

    fn database(claim: &Claim) -> Result<Database> {
        let opened = claim.disk.write_database(&checked(ConcurrencyMode::SingleWriter), &claim.directory.join(CATALOG));
        opened.map_err(|error| unreadable(&claim.directory, error.into()))
    }

    pub fn check_writable(&self) -> Result<&Database> {
        self.database.as_ref().ok_or_else(|| Error::Refused { path: self.claim.directory.clone(), reason: DISK_FAILED })
    }

    /// Refuses all later writes if `result` leaves the disk in doubt.
    pub fn watch<T>(&mut self, result: Result<T>) -> Result<T> {
        if result.as_ref().is_err_and(ends_writing) {
            self.database = None;
        }
        result
    }

    /// Durable when it returns `Ok`.
    pub fn commit(&mut self, old: &State, new: &State) -> Result<()> {
        let committed = commit(self.check_writable()?, Some(old), new);
        let path = || self.claim.directory.clone();
        self.watch(committed.map_err(|error| Error::OutcomeUnknown { path: path(), source: io_error(error) }))
    }

    /// Moves to a new file with the same state. The old one's free pages still hold deleted rows.
    pub fn rewrite(&mut self, state: &State) -> Result<()> {
        self.check_writable()?;
        let closed = self.database.take().map_or(Ok(()), Database::close);
        closed.map_err(|error| io_error(error.into())).doing("write", &self.claim.directory.join(CATALOG))?;
        self.claim.publish(state)?;
        self.database = Some(Catalog::database(&self.claim)?);
        Ok(())
    }
}
