//! The one writer of a store's catalog.

use std::io;
use std::sync::Arc;

use redb::{ConcurrencyMode, Database};

use super::claim::REMOVED;
use super::read::{check_is_store, checked, open_part};
use super::tables::{self, commit, io_error, unreadable};
use super::{CATALOG, Claim, State};
use crate::storage::{Directory, File, Io};
use crate::types::{Error, IoContext, Result};

/// Why a writer refuses.
pub const DISK_FAILED: &str = "the disk failed an earlier write";
pub const FORKED: &str = "it was opened before this process was forked";

/// After a failed sync the system may have dropped the pages, and a later sync would report success.
pub fn ends_writing(error: &Error) -> bool {
    matches!(error, Error::Io { action: "sync", .. } | Error::OutcomeUnknown { .. })
}

/// A catalog that is open for writing.
struct Open {
    database: Database,
    /// The same file, and how the last commit left it.
    file: Box<dyn File>,
    fingerprint: Fingerprint,
}

/// A catalog's size, and its first sector, in which redb keeps the number and the checksum of the last commit.
type Fingerprint = (u64, Vec<u8>);

fn fingerprint(file: &dyn File) -> io::Result<Fingerprint> {
    let bytes = file.stamp()?.bytes;
    let mut sector = vec![0; bytes.min(512) as usize];
    file.read_at(0, &mut sector).map(|()| (bytes, sector))
}

impl Open {
    fn new(directory: &dyn Directory) -> Result<Self> {
        let path = directory.path().join(CATALOG);
        let file = directory.open(CATALOG.as_ref()).doing("open", &path)?;
        let database = directory.write_database(&checked(ConcurrencyMode::SingleWriter), CATALOG.as_ref());
        let database = database.map_err(|error| unreadable(directory.path(), error.into()))?;
        Ok(Open { database, fingerprint: fingerprint(&*file).doing("open", &path)?, file })
    }

    /// Whether a reader would find this file. If not, a commit would succeed and yet be lost.
    fn is_in_place(&self, claim: &Claim) -> io::Result<bool> {
        Ok(claim.lock.is_held()? && claim.directory.holds(CATALOG.as_ref(), &*self.file)?)
    }
}

pub struct Catalog {
    /// `None` after a failure that leaves the disk's state in doubt.
    open: Option<Open>,
    pub claim: Arc<Claim>,
}

impl Drop for Catalog {
    /// Closing a database writes to it, which would damage a backup that was copied over the file. So that one stays
    /// open, and locked, until the process ends.
    fn drop(&mut self) {
        let is_overwritten = |open: &mut Open| fingerprint(&*open.file).is_ok_and(|now| now != open.fingerprint);
        std::mem::forget(self.open.take_if(is_overwritten));
    }
}

impl Catalog {
    /// Takes the writer's lock, recovers from any crash, and returns the last commit.
    pub fn open(directory: Arc<dyn Directory>) -> Result<(Self, State)> {
        check_is_store(&*directory)?;
        let (claim, path) = (Claim::take(directory.clone())?, directory.path());
        // A killed writer may have renamed a catalog into place and not synced it. Nothing may build on that.
        directory.sync_directory().doing("sync", path)?;
        let open = Open::new(&*directory)?;
        let copied = tables::copy(&open.database).map_err(|error| unreadable(path, error))?;
        let state = copied.decode(path, |listed| open_part(&*directory, Io::Mmap, &[], listed).map(Some))?;
        claim.sweep(Some(&state));
        Ok((Catalog { open: Some(open), claim: Arc::new(claim) }, state))
    }

    pub fn check_writable(&self) -> Result<()> {
        let Some(open) = &self.open else { return Err(self.claim.refusal(DISK_FAILED)) };
        let is_untouched = || Ok(open.is_in_place(&self.claim)? && fingerprint(&*open.file)? == open.fingerprint);
        if is_untouched().doing("write", self.claim.path())? { Ok(()) } else { Err(self.claim.refusal(REMOVED)) }
    }

    /// Refuses all later writes if `result` leaves the disk in doubt.
    pub fn watch<T>(&mut self, result: Result<T>) -> Result<T> {
        if result.as_ref().is_err_and(ends_writing) {
            self.open = None;
        }
        result
    }

    /// Whoever takes the database puts it back only on success, so that even a panic ends the writing.
    fn take(&mut self) -> Result<Open> {
        self.check_writable()?;
        self.open.take().ok_or_else(|| self.claim.refusal(DISK_FAILED))
    }

    /// Durable when it returns `Ok`.
    pub fn commit(&mut self, old: &State, new: &State) -> Result<()> {
        debug_assert!(new.identity == old.identity && new.counters.generation == old.counters.generation + 1);
        debug_assert!(new.counters.history.next_id >= old.counters.history.next_id, "a number would be given twice");
        self.claim.check_holds(new)?;
        let mut open = self.take()?;
        let committed = commit(&open.database, Some(old), new).map_err(io_error).and_then(|()| {
            open.fingerprint = fingerprint(&*open.file)?;
            // The store may have been removed during the syncs.
            open.is_in_place(&self.claim)?.then_some(()).ok_or_else(|| io::Error::other(REMOVED))
        });
        committed.map_err(|source| Error::OutcomeUnknown { path: self.claim.path().to_owned(), source })?;
        self.open = Some(open);
        Ok(())
    }

    /// Moves to a new file with the same state. The old one's free pages still hold deleted rows.
    pub fn rewrite(&mut self, state: &State) -> Result<()> {
        self.claim.check_holds(state)?;
        self.take()?.database.close().map_err(io_error).doing("write", &self.claim.path().join(CATALOG))?;
        self.claim.publish(state)?;
        self.open = Some(Open::new(&*self.claim.directory)?);
        Ok(())
    }
}
