//! The right to write in a store's directory, and the files that are written there.

use std::io;
use std::path::Path;
use std::sync::Arc;

use redb::ConcurrencyMode;

use super::names::{LOCK, NEXT_CATALOG, UNFINISHED, is_sweepable};
use super::read::{check_is_store, checked};
use super::tables::{commit, io_error};
use super::{CATALOG, PartName, Receipts, State, StoredPart, survey};
use crate::reader::Opened;
use crate::storage::{Access, Directory, Draft, HERE, Io, Lock, PathKind, Place, Sealed, Writer};
use crate::types::{Error, IoContext, Result, check_is_local, ensure};

pub(super) const REMOVED: &str = "its files were removed or replaced while it was open";

/// Every file that is made under a claim takes the owner, the group and the mode of the catalog, if there is one yet.
pub struct Claim {
    pub directory: Arc<dyn Directory>,
    pub(super) lock: Lock,
    /// Whether this is a first build, which has marked the directory as unfinished.
    is_first: bool,
    /// Dropped after the lock, whose file is in the directory.
    made: Made,
}

/// A directory that was made for a new store, and its place. If it is left empty, the store never came to be.
struct Made(Option<(Arc<dyn Directory>, Place)>);

impl Drop for Made {
    fn drop(&mut self) {
        if let Some((made, Place { directory, name })) = &self.0
            && directory.identity(name).ok() == made.identity(HERE.as_ref()).ok()
        {
            let _ = directory.remove_directory(name);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // A part that could not be removed still needs the mark.
        if self.is_first
            && !self.is_inherited()
            && self.lock.is_held().unwrap_or(false)
            && survey(&*self.directory).is_ok_and(|found| found.is_unfinished && !found.has_parts)
        {
            let _ = self.directory.remove(UNFINISHED.as_ref());
        }
    }
}

impl Claim {
    fn take(directory: Arc<dyn Directory>) -> Result<Self> {
        let access = directory.access(CATALOG.as_ref()).doing("open", directory.path())?;
        let place = Place { directory: directory.clone(), name: LOCK.into() };
        let lock = Lock::take(place, access.as_ref(), directory.path())?;
        Ok(Claim { directory, lock, is_first: false, made: Made(None) })
    }

    pub fn of_store(directory: Arc<dyn Directory>) -> Result<Self> {
        check_is_store(&*directory)?;
        Claim::take(directory)
    }

    /// Claims a place for a new store: a path that is free, an empty directory, what an unfinished build left, or with
    /// `replace`, a store.
    pub fn for_new_store(from: &dyn Directory, path: &Path, replace: bool) -> Result<Self> {
        check_is_local(path)?;
        let kind = from.kind(path).doing("write", path)?;
        ensure!(
            matches!(kind, PathKind::Missing | PathKind::Directory),
            "{} is a file, and a store is a directory; name another place",
            path.display()
        );
        let free = (kind == PathKind::Missing).then(|| Place::find(from, path)).transpose().doing("write", path)?;
        let free = match free.map(|place| place.directory.create_directory(&place.name).map(|()| place)).transpose() {
            // Another process has just made it. The lock decides whose store it will be.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => None,
            made => made.doing("write", path)?,
        };
        let directory = from.open_directory(path).doing("write", path)?;
        let mut made = Made(free.map(|place| (directory.clone(), place)));
        let check = || {
            let found = survey(&*directory)?;
            ensure!(
                found.has_catalog || !found.has_foreign_files,
                "{} is a directory that is not a store; name another place",
                path.display()
            );
            let is_store = found.has_catalog || (found.has_parts && !found.is_unfinished);
            if is_store && !replace { Err(Error::Exists { path: path.to_owned() }) } else { Ok((is_store, found)) }
        };
        // Before the lock, so that no file is made among a stranger's; and after it, when nothing can change.
        check()?;
        let taken = Claim::take(directory.clone());
        if matches!(taken, Err(Error::Locked { .. })) {
            // The directory is a rival's now, even at a moment when it is empty.
            made.0 = None;
        }
        let mut claim = taken?;
        claim.made = made;
        let (is_store, found) = check()?;
        claim.is_first = !is_store;
        if found.is_unfinished {
            claim.sweep(None);
        } else if claim.is_first {
            directory.create_locked(UNFINISHED.as_ref(), None).doing("write", path)?;
        }
        // The directory's name, and the mark in it, are durable before any part is.
        for directory in [directory.open_directory("..".as_ref()).doing("sync", path)?, directory] {
            directory.sync_directory().doing("sync", path)?;
        }
        Ok(claim)
    }

    /// Where the store was when it was claimed, for messages.
    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn refusal(&self, reason: &'static str) -> Error {
        Error::Refused { path: self.path().to_owned(), reason }
    }

    pub fn is_inherited(&self) -> bool {
        self.lock.is_inherited()
    }

    /// Refuses to go on if the lock, or a part of `state`, is no longer in the directory.
    pub(super) fn check_holds(&self, state: &State) -> Result<()> {
        let mut is_whole = self.lock.is_held().doing("write", self.path())?;
        for StoredPart { name, opened } in state.parts() {
            is_whole &=
                self.directory.holds(&name.file_name(), opened.file.source.file()).doing("write", self.path())?;
        }
        if is_whole { Ok(()) } else { Err(self.refusal(REMOVED)) }
    }

    /// Makes a durable part, which belongs to the store once a commit lists it.
    pub fn add_part<T>(&self, write: impl FnOnce(Writer) -> Result<T>) -> Result<(StoredPart, T)> {
        let name = PartName::new();
        let draft = Draft::at(Place { directory: self.directory.clone(), name: name.file_name() }, CATALOG.as_ref())?;
        let written = draft.fill(write)?;
        let open = |()| Opened::new(Sealed::open(&*self.directory, &name.file_name(), Io::Mmap)?);
        let opened = draft.publish().and_then(open).inspect_err(|_| self.remove_part(name));
        let opened = opened.map_err(|error| match error {
            // No commit lists the part, so the store is as it was.
            Error::OutcomeUnknown { path, source } => Error::Io { action: "sync", path, source },
            _ => error,
        })?;
        Ok((StoredPart { name, opened }, written))
    }

    /// Removes a part that no commit lists. If that fails, the next writer sweeps it up.
    pub fn remove_part(&self, name: PartName) {
        let _ = self.directory.remove(&name.file_name());
    }

    /// Puts a new catalog of this state in place, atomically and durably.
    pub fn publish(&self, state: &State) -> Result<()> {
        self.publish_with(state, &Receipts::default())
    }

    /// Publishes a new store and keeps its lock, so that no rival comes between its making and its first writer.
    pub fn into_store(mut self, state: &State) -> Result<Self> {
        self.publish(state)?;
        (self.is_first, self.made.0) = (false, None);
        Ok(self)
    }

    pub(super) fn publish_with(&self, state: &State, receipts: &Receipts) -> Result<()> {
        self.check_holds(state)?;
        let (directory, [draft, mark, target]) = (&self.directory, [NEXT_CATALOG, UNFINISHED, CATALOG].map(Path::new));
        let write = || {
            let access = directory.access(target)?;
            // Even where the store is read-only, the draft must open again for writing.
            let writable = access.clone().map(|access| Access { mode: access.mode | 0o600, ..access });
            drop(directory.create_locked(draft, writable.as_ref())?.ok_or(io::ErrorKind::ResourceBusy)?);
            let database =
                directory.write_database(&checked(ConcurrencyMode::SingleWriter), draft).map_err(io_error)?;
            access.iter().try_for_each(|access| directory.open(draft)?.grant(access))?;
            commit(&database, None, state, None, receipts).map_err(io_error)?;
            database.close().map_err(io_error)?;
            // By way of the mark's name, so that the mark goes in the same step in which the catalog comes.
            let names = if self.is_first { &[draft, mark, target][..] } else { &[draft, target] };
            names.windows(2).try_for_each(|step| directory.rename(step[0], step[1], true))
        };
        write().inspect_err(|_| _ = directory.remove(draft)).doing("write", &directory.path_of(target))?;
        directory.sync_directory().map_err(|source| Error::OutcomeUnknown { path: self.path().to_owned(), source })
    }

    /// Removes what earlier writers left behind. `state` must be the last commit, if there has been one, and durable
    /// in tables that list no journal.
    pub fn sweep(&self, state: Option<&State>) {
        let listed: Vec<_> = state.into_iter().flat_map(State::parts).map(|part| part.name.file_name()).collect();
        for name in self.directory.list().unwrap_or_default() {
            if is_sweepable(&name) && !listed.iter().any(|listed| name == *listed) {
                // What cannot be removed now costs only space.
                let _ = self.directory.remove(name.as_ref());
            }
        }
    }
}
