//! The public writer.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::changes::Origin;
use super::directory::{Budget, DirectoryWriter};
use super::file::FileWriter;
use super::policy::Policy;
use super::waiting::{has_queue, until_unlocked};
use super::{BuildOptions, Committed, SaveOptions, Transaction};
use crate::build::{Blueprint, Built, History, thin_queries};
use crate::catalog::{Claim, State};
use crate::catalog::{Publication, PublishOptions};
use crate::filter::Filter;
use crate::format::Recipe;
use crate::index::{Index, OpenOptions};
use crate::storage::spill::Room;
use crate::storage::{Directory, OsDirectory, PathKind};
use crate::types::{
    Batch, Column, Error, Id, IoContext, Metric, Progress, Reporter, Result, Rows, Workers, check_is_local, ensure,
    is_url, lock,
};

/// The writer of an index. A write is durable when it returns, and the next [`Store::index`] shows it.
///
/// On a store, writes are incremental, and parts are merged in the background. There is one writer at a time, and any
/// number of readers in any process. On a file, each commit builds a new file and renames it into place.
///
/// A writer stays with the directory that it opened, wherever that is moved. If its files are removed, it refuses to
/// write.
///
/// Clones share one writer, and may be used from any thread. Dropping the last one abandons any merge that is running;
/// [`Store::close`] waits for it.
///
/// ```
/// use lshdb::{BuildOptions, Id, Metric, Query, Rows, Store};
///
/// # let directory = tempfile::tempdir().unwrap();
/// # let path = directory.path().join("live");
/// let store = Store::create(&path, 2, &BuildOptions::new(Metric::L2))?;
/// store.append(Rows::new(&[0.0, 0.0, 3.0, 4.0], 2)?)?;
/// store.delete(&[Id::Int(0)])?;
/// assert_eq!(store.index()?.search(&[0.0, 0.0], &Query::nearest(1))?.distances, [5.0]);
/// store.close()?;
/// # Ok::<(), lshdb::Error>(())
/// ```
#[derive(Clone)]
pub struct Store {
    pub(super) writer: Arc<Writer>,
    origin: Origin,
    dim: usize,
    recipe: Recipe,
    threads: usize,
    progress: Reporter,
    /// How long a write to a file waits for another writer.
    wait: Duration,
}

pub(super) enum Writer {
    File(FileWriter),
    Directory(Arc<DirectoryWriter>),
}

impl Writer {
    fn path(&self) -> &Path {
        match self {
            Writer::File(file) => &file.path,
            Writer::Directory(directory) => directory.claim.path(),
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        match self {
            // Closing the database that a forked child inherited would damage the parent's catalog.
            Writer::Directory(directory) if directory.claim.is_inherited() => std::mem::forget(directory.clone()),
            Writer::Directory(directory) => directory.close(),
            Writer::File(_) => {}
        }
    }
}

impl Store {
    /// Makes an empty store of `dim` dimensions, or 0 for texts and sets: a directory at `path`.
    pub fn create(path: impl AsRef<Path>, dim: usize, options: &BuildOptions) -> Result<Self> {
        Store::create_on(Arc::new(OsDirectory::default()), path.as_ref(), dim, options, Policy::DEFAULT)
    }

    /// Opens a store or a file for writing. For a store this takes the writer's lock, and recovers from any crash.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Store::open_on(Arc::new(OsDirectory::default()), path.as_ref(), Policy::DEFAULT)
    }

    /// As [`Store::open`], but if another writer has the lock, queues for it for up to `wait`. A file is locked only during
    /// a write, so there each write may wait that long. `progress` can end the wait, and becomes the handle's.
    pub fn open_waiting(path: impl AsRef<Path>, wait: Duration, progress: impl Progress + 'static) -> Result<Self> {
        let (path, progress) = (path.as_ref(), Reporter::new(progress));
        let store =
            if path.is_dir() { until_unlocked(path, wait, &progress, || Store::open(path)) } else { Store::open(path) };
        Ok(Store { wait, progress, ..store? })
    }

    pub(super) fn create_on(
        root: Arc<dyn Directory>,
        path: &Path,
        dim: usize,
        options: &BuildOptions,
        policy: Policy,
    ) -> Result<Self> {
        let blueprint = Blueprint { dim, recipe: options.recipe.for_new_index(), meta: options.meta.clone() };
        blueprint.check()?;
        Workers::new(options.threads, 1).and_then(|_| Room::default().within(options.memory))?;
        ensure!(options.params.is_none(), "a store trains its own parameters as it grows");
        let state = State::new(blueprint, History { next_id: options.first_id, ..History::default() });
        let claim = Claim::for_new_store(&*root, path, options.force)?.into_store(&state)?;
        Store::in_directory(root, claim, policy)?.threads(options.threads).memory(options.memory)
    }

    pub(super) fn open_on(root: Arc<dyn Directory>, path: &Path, policy: Policy) -> Result<Self> {
        check_is_local(path)?;
        if root.kind(path).doing("open", path)? == PathKind::Directory {
            let claim = Claim::of_store(root.open_directory(path).doing("open", path)?)?;
            return Store::in_directory(root, claim, policy);
        }
        let file = FileWriter::open(root, path)?;
        let index = lock(&file.seen).clone();
        Ok(Store::new(file.origin()?, index.dim(), index.recipe(), Writer::File(file)))
    }

    fn in_directory(root: Arc<dyn Directory>, claim: Claim, policy: Policy) -> Result<Self> {
        let writer = DirectoryWriter::open(root, claim, policy)?;
        let Blueprint { dim, recipe, .. } = *writer.state().blueprint;
        Ok(Store::new(writer.origin()?, dim, recipe, Writer::Directory(writer)))
    }

    fn new(origin: Origin, dim: usize, recipe: Recipe, writer: Writer) -> Self {
        log::info!("opened {} for writing", writer.path().display());
        Store {
            writer: Arc::new(writer),
            origin,
            dim,
            recipe,
            threads: 0,
            progress: Reporter::default(),
            wait: Duration::ZERO,
        }
    }

    /// The threads for this handle's long calls, and for the merges that they start. The default, 0, is one a core.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Store { threads, ..self }
    }

    /// The bytes of memory that each merge works within, as in [`BuildOptions::memory`]. Clones share it.
    pub fn memory(self, bytes: Option<usize>) -> Result<Self> {
        self.budget().set(bytes).map(|()| self)
    }

    fn budget(&self) -> &Budget {
        match &*self.writer {
            Writer::File(file) => &file.memory,
            Writer::Directory(directory) => &directory.memory,
        }
    }

    /// Reports this handle's long calls.
    #[must_use]
    pub fn progress(self, progress: impl Progress + 'static) -> Self {
        Store { progress: Reporter::new(progress), ..self }
    }

    /// How distance is measured. Unlike [`Store::index`], this makes no snapshot.
    pub fn metric(&self) -> Metric {
        self.recipe.metric
    }

    /// The length of each row; 0 for texts and sets. This makes no snapshot either.
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// Whether ids are strings, or `None` until there has been one. Nor does this make a snapshot of a store.
    pub fn has_text_ids(&self) -> Result<Option<bool>> {
        match &*self.writer {
            Writer::Directory(directory) if !directory.claim.is_inherited() => {
                Ok(directory.state().counters.history.text_ids)
            }
            _ => Ok(self.index()?.history()?.text_ids),
        }
    }

    /// A snapshot of the last commit.
    pub fn index(&self) -> Result<Index> {
        match &*self.writer {
            Writer::File(file) => file.index(),
            Writer::Directory(directory) => directory.index(),
        }
    }

    /// Adds [`Rows`], which get the next free numbers, or a [`Batch`] with ids and payloads.
    /// An id that the index has already is an error.
    pub fn append<'a>(&self, batch: impl Into<Batch<'a>>) -> Result<Committed> {
        let mut transaction = self.transaction();
        transaction.append(batch).and_then(|()| self.commit(transaction))
    }

    /// Adds rows, each in place of any row with its id, whose values it keeps in the columns that it lacks.
    pub fn upsert(&self, batch: Batch) -> Result<Committed> {
        let mut transaction = self.transaction();
        transaction.upsert(batch).and_then(|()| self.commit(transaction))
    }

    /// Sets these columns of the rows with these ids. See [`Transaction::update`].
    pub fn update(&self, ids: &[Id], payloads: &[Column]) -> Result<Committed> {
        let mut transaction = self.transaction();
        transaction.update(ids, payloads).and_then(|()| self.commit(transaction))
    }

    /// Deletes the rows with these ids.
    pub fn delete(&self, ids: &[Id]) -> Result<Committed> {
        let mut transaction = self.transaction();
        transaction.delete(ids);
        self.commit(transaction)
    }

    /// Deletes the rows that the filter admits at the moment of the commit.
    pub fn delete_where(&self, filter: &Filter) -> Result<Committed> {
        let mut transaction = self.transaction();
        transaction.delete_where(filter);
        self.commit(transaction)
    }

    /// Starts a list of changes for this index's [`Store::commit`]. Any other refuses it.
    pub fn transaction(&self) -> Transaction {
        let room = match &*self.writer {
            Writer::File(file) => file.memory.apply(Room::new(file.place.directory.clone())),
            Writer::Directory(directory) => directory.room(),
        };
        Transaction::new(self.origin.clone(), self.dim, self.recipe, room)
    }

    /// Makes all the changes or none. After any error but [`Error::OutcomeUnknown`](crate::Error::OutcomeUnknown),
    /// the index is as it was.
    pub fn commit(&self, transaction: Transaction) -> Result<Committed> {
        let Writer::File(file) = &*self.writer else { return self.commit_together(vec![transaction])?.remove(0) };
        ensure!(transaction.request.is_none(), "a file remembers no keys; unpack it to a store");
        let (started, transaction) = (Instant::now(), self.check_origin(transaction)?);
        let committed = file.commit(transaction, false, self.wait, &self.workers()?, &self.progress)?;
        self.log_commit(started, [&committed].into_iter());
        Ok(committed)
    }

    /// Commits several transactions to a store for the syncs of one. Each takes effect in turn, whole or not at all, as if it
    /// were committed by itself, and has its own outcome. An error of the call itself is that of them all.
    ///
    /// The rows of all but the last are held in memory.
    pub fn commit_together(&self, transactions: Vec<Transaction>) -> Result<Vec<Result<Committed>>> {
        let Writer::Directory(directory) = &*self.writer else {
            return Err(Error::Input("a file takes one transaction at a time; unpack it to a store".into()));
        };
        let (started, own) = (Instant::now(), transactions.into_iter().map(|it| self.check_origin(it)));
        let outcomes = directory.commit(own, self.threads, &self.progress)?;
        if outcomes.iter().any(Result::is_ok) {
            self.log_commit(started, outcomes.iter().flatten());
        }
        Ok(outcomes)
    }

    fn check_origin(&self, transaction: Transaction) -> Result<Transaction> {
        ensure!(transaction.origin == self.origin, "the transaction was started on another index; commit it there");
        Ok(transaction)
    }

    fn log_commit<'a>(&self, started: Instant, all: impl Iterator<Item = &'a Committed> + Clone) {
        let sum = |count: fn(&Committed) -> usize| all.clone().map(count).sum::<usize>();
        log::info!(
            "committed to {} in {:.1?}: {} appended, {} replaced, {} deleted",
            self.writer.path().display(),
            started.elapsed(),
            sum(|done| done.appended),
            sum(|done| done.replaced),
            sum(|done| done.deleted)
        );
    }

    /// Merges a store into one part, as good as a fresh build, and removes every byte of its deleted rows.
    /// With `retrain`, an index that is compact already is built again too.
    pub fn compact(&self, retrain: bool) -> Result<()> {
        match &*self.writer {
            Writer::File(file) => {
                file.commit(self.transaction(), retrain, self.wait, &self.workers()?, &self.progress).map(drop)
            }
            Writer::Directory(directory) => directory.compact(retrain, self.threads, &self.progress),
        }
    }

    /// Measures recall against effort on `queries` in place of held-out rows, and stores the result. For queries that
    /// differ from the rows, as questions do from passages. It takes 100 or more, and uses at most 2,000.
    ///
    /// A store keeps the queries for its later merges. A file keeps only the result, until it is next written to.
    pub fn calibrate(&self, queries: Rows) -> Result<()> {
        self.index()?.largest().check_queries(queries)?;
        let values = thin_queries(queries)?;
        let queries = Rows::new(&values, self.dim)?;
        match &*self.writer {
            // With a calibration, a file of an earlier release would pass for one that needs no upgrade.
            Writer::File(file) => {
                self.upgrade().and_then(|_| file.calibrate(queries, self.wait, &self.workers()?, &self.progress))
            }
            Writer::Directory(directory) => directory.keep_queries(queries).and_then(|()| self.compact(true)),
        }
    }

    /// Writes the last commit as one file. See [`Index::pack`].
    pub fn pack(&self, path: impl AsRef<Path>, force: bool) -> Result<Built> {
        let options = SaveOptions { force, retrain: false, threads: self.threads, memory: self.budget().get() };
        self.index()?.save(path.as_ref(), false, &options, &self.progress)
    }

    /// Sends the last commit to a server, for replicas to open. See [`Index::publish`].
    ///
    /// So that no part is sent which is about to be replaced, the first publish [settles](Store::settle) the store, and
    /// later ones wait until large appends are trained.
    pub fn publish(&self, url: impl AsRef<Path>, options: &PublishOptions) -> Result<Publication> {
        if let Writer::Directory(directory) = &*self.writer
            && !directory.claim.is_inherited()
            && is_url(url.as_ref())
        {
            directory.settle_to_publish(self.threads, &self.progress)?;
        }
        self.index()?.publish(url, options, self.progress.clone())
    }

    /// Waits until no merge is due, those included that an idle writer would start. One that has failed is tried again
    /// at once, and if it fails again, that is the error. The store has lost nothing.
    pub fn settle(&self) -> Result<()> {
        match &*self.writer {
            Writer::Directory(directory) if !directory.claim.is_inherited() => {
                directory.settle_until(self.threads, &self.progress, |_| false)
            }
            _ => Ok(()),
        }
    }

    /// Whether another writer is [waiting](Store::open_waiting) for this one to close. Only Unix can tell.
    pub fn is_awaited(&self) -> bool {
        has_queue(self.writer.path())
    }

    /// Why a merge in the background failed, until one succeeds in its place. The store has lost nothing, and tries
    /// again by itself after longer and longer pauses.
    pub fn merge_failure(&self) -> Option<String> {
        match &*self.writer {
            Writer::Directory(directory) if !directory.claim.is_inherited() => lock(&directory.jobs).failure(),
            _ => None,
        }
    }

    /// [Settles](Store::settle) the store, and lets go of it.
    pub fn close(self) -> Result<()> {
        self.settle()
    }

    fn workers(&self) -> Result<Workers> {
        Workers::new(self.threads, usize::MAX)
    }
}

impl Index {
    /// [Calibrates](Store::calibrate) the index at this one's path, and moves to the result. Its digest changes.
    /// `threads` may be 0, for one a core.
    pub fn calibrate(&mut self, queries: Rows, threads: usize, progress: impl Progress + 'static) -> Result<()> {
        let store = Store::open_on(self.0.root.clone(), self.path(), Policy::DEFAULT)?;
        store.threads(threads).progress(progress).calibrate(queries)?;
        *self = OpenOptions { digest: None, verify: false, ..self.0.options.clone() }
            .open_on(self.0.root.clone(), self.path())?;
        Ok(())
    }
}
