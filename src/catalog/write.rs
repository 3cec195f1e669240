//! The one writer of a store's catalog.

use std::io;
use std::sync::Arc;

use redb::{ConcurrencyMode, Database};

use super::claim::REMOVED;
use super::journal::{self, Journal};
use super::names::JOURNAL;
use super::read::{checked, open_part};
use super::tables::{self, Copied, commit, io_error, unreadable};
use super::{CATALOG, Change, Claim, Receipt, Receipts, State};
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
    /// The one that the tables list.
    journal: Option<Journal>,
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
        Ok(Open { database, fingerprint: fingerprint(&*file).doing("open", &path)?, file, journal: None })
    }

    /// Whether a reader would find these files. If not, a commit would succeed and yet be lost.
    fn is_in_place(&self, claim: &Claim) -> io::Result<bool> {
        Ok(claim.lock.is_held()?
            && claim.directory.holds(CATALOG.as_ref(), &*self.file)?
            && self.journal.as_ref().map_or(Ok(true), |journal| journal.is_in_place(&*claim.directory))?)
    }

    fn is_untouched(&self) -> io::Result<bool> {
        Ok(fingerprint(&*self.file)? == self.fingerprint
            && self.journal.as_ref().map_or(Ok(true), Journal::is_untouched)?)
    }

    /// Makes the tables hold `new` in place of `old`, and list the journal if there is one.
    fn commit(&mut self, old: &State, new: &State, receipts: &mut Receipts) -> io::Result<()> {
        let salt = self.journal.as_ref().map(|journal| &journal.salt);
        commit(&self.database, Some(old), new, salt, receipts).map_err(io_error)?;
        receipts.mark_saved();
        fingerprint(&*self.file).map(|now| self.fingerprint = now)
    }
}

pub struct Catalog {
    /// `None` after a failure that leaves the disk's state in doubt.
    open: Option<Open>,
    /// The last commit that the tables hold. Later ones are in the journal.
    in_tables: State,
    /// A writer that commits only once has no use for a journal.
    has_committed: bool,
    pub receipts: Receipts,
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
    /// Recovers from any crash, and returns the last commit.
    pub fn open(claim: Claim) -> Result<(Self, State)> {
        let directory = claim.directory.clone();
        let path = directory.path();
        // A killed writer may have renamed a catalog into place and not synced it. Nothing may build on that.
        directory.sync_directory().doing("sync", path)?;
        let mut open = Open::new(&*directory)?;
        let copied = Copied::new(tables::copy(&open.database).map_err(|error| unreadable(path, error))?, &*directory)?;
        let in_tables = copied.decode(path, |listed| open_part(&*directory, Io::Mmap, &[], listed).map(Some))?;
        copied.check_journal(path)?;
        let state = copied.replay(path, in_tables.clone())?;
        let mut receipts = Receipts::read(&open.database).map_err(|error| unreadable(path, error))?;
        for change in copied.journal.entries.iter().filter_map(|entry| journal::decode(entry)) {
            change.receipts.into_iter().for_each(|receipt| receipts.add(receipt));
        }
        // What a killed writer left in its journal may not be durable, so that is never written to again.
        if copied.lists_journal() {
            open.commit(&in_tables, &state, &mut receipts).doing("write", &path.join(CATALOG))?;
        }
        claim.sweep(Some(&state));
        let catalog = Catalog {
            open: Some(open),
            in_tables: state.clone(),
            has_committed: false,
            receipts,
            claim: Arc::new(claim),
        };
        Ok((catalog, state))
    }

    pub fn check_writable(&self) -> Result<()> {
        let Some(open) = &self.open else { return Err(self.claim.refusal(DISK_FAILED)) };
        let is_untouched = || Ok(open.is_in_place(&self.claim)? && open.is_untouched()?);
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

    /// Durable when it returns `Ok`. If `new` is the last commit with a `change`, that may go to the journal.
    pub fn commit(&mut self, new: &State, change: Option<&Change>) -> Result<()> {
        let (base, generation) = (self.in_tables.counters.generation, new.counters.generation);
        debug_assert!(new.identity == self.in_tables.identity && generation > base);
        debug_assert!(new.counters.history.next_id >= self.in_tables.counters.history.next_id);
        self.claim.check_holds(new)?;
        let (entry, mut open) = (change.and_then(journal::encode), self.take()?);
        let receipts = change.map_or(&[][..], |change| &change.receipts);
        let committed = match (&mut open.journal, entry) {
            (Some(journal), Some(entry)) if journal.has_room(base, generation, &entry) => {
                let appended = journal.append(base, generation, &entry, self.claim.path());
                appended.map(|()| receipts.iter().for_each(|&receipt| self.receipts.add(receipt)))
            }
            (None, Some(_)) if self.has_committed => self.start_journal(&mut open, new, receipts),
            _ => self.commit_to_tables(&mut open, new, receipts),
        };
        // The store may have been removed during the syncs.
        let check = || open.is_in_place(&self.claim)?.then_some(()).ok_or_else(|| io::Error::other(REMOVED));
        let committed = committed.and_then(|()| check().map_err(|source| self.in_doubt(source)));
        self.has_committed |= change.is_some();
        self.open = Some(open);
        self.watch(committed)
    }

    fn in_doubt(&self, source: io::Error) -> Error {
        Error::OutcomeUnknown { path: self.claim.path().to_owned(), source }
    }

    /// A failure ends the writing, so nobody sees the receipts of a commit that may not be there.
    fn commit_to_tables(&mut self, open: &mut Open, new: &State, receipts: &[Receipt]) -> Result<()> {
        receipts.iter().for_each(|&receipt| self.receipts.add(receipt));
        open.commit(&self.in_tables, new, &mut self.receipts).map_err(|source| self.in_doubt(source))?;
        self.in_tables = new.clone();
        Ok(())
    }

    fn start_journal(&mut self, open: &mut Open, new: &State, receipts: &[Receipt]) -> Result<()> {
        let created = Journal::create(&*self.claim.directory, new.counters.generation);
        open.journal = Some(created.inspect_err(|_| self.remove_journal())?);
        self.commit_to_tables(open, new, receipts)
    }

    /// Removes a journal that the tables do not list. If that fails, the next writer sweeps it up.
    fn remove_journal(&self) {
        let _ = self.claim.directory.remove(JOURNAL.as_ref());
    }

    /// Has the tables take in the journal, whose last commit is `state`, and removes it.
    pub fn end_journal(&mut self, state: &State) -> Result<()> {
        if self.open.as_ref().is_none_or(|open| open.journal.is_none()) {
            return Ok(());
        }
        let mut open = Open { journal: None, ..self.take()? };
        self.commit_to_tables(&mut open, state, &[])?;
        self.remove_journal();
        self.open = Some(open);
        Ok(())
    }

    /// Moves to a new file with the same state, and no journal. That and the old file's free pages still hold deleted
    /// rows.
    pub fn rewrite(&mut self, state: &State) -> Result<()> {
        self.claim.check_holds(state)?;
        self.take()?.database.close().map_err(io_error).doing("write", &self.claim.path().join(CATALOG))?;
        self.claim.publish_with(state, &self.receipts)?;
        self.receipts.mark_saved();
        self.remove_journal();
        self.in_tables = state.clone();
        self.open = Some(Open::new(&*self.claim.directory)?);
        Ok(())
    }
}
