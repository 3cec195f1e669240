//! What users open and search.

mod balance;
mod containment;
mod diversity;
mod filtering;
mod grouping;
mod info;
mod landmarks;
mod matches;
mod neighbors;
mod open;
mod options;
mod rows;
mod searching;
mod statistics;
mod traversal;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use containment::Containment;
pub(crate) use filtering::{admitted_ids, payload_at};
pub use info::{Info, PartInfo, SegmentInfo};
pub use matches::{Match, Matcher, Matches};
pub use neighbors::Neighbors;
pub use options::OpenOptions;
pub use statistics::{BitBalance, BucketSizes};
#[cfg(feature = "export")]
pub(crate) use traversal::{Piece, Reading, Traversal};

use crate::build::{Blueprint, History, Params, verify_deeply};
use crate::catalog::{self, Replica, State};
use crate::format::{Digest, IdKind, Meta, Recipe};
use crate::part::{Lazy, Part};
use crate::reader::{Member, Reader};
use crate::storage::spill::{Job, Room};
use crate::storage::{Directory, ScratchWatch, Sealed, read_if_untouched, read_unchanged, rounds};
use crate::types::{Error, Metric, Progress, Reporter, Result, RowKind, Workers, ensure};

/// A snapshot of an index: a file, or a store as one commit left it. It is cheap to clone, and any number of threads
/// may search it at once.
///
/// Later writes do not disturb it; [`Index::refresh`] moves to them.
#[derive(Clone)]
pub struct Index(pub(crate) Arc<Snapshot>);

pub(crate) struct Snapshot {
    /// Where the caller's paths start from.
    pub root: Arc<dyn Directory>,
    /// Absolute, so that a refresh finds it after a change of working directory.
    path: PathBuf,
    /// For an index from a server, its URL in full. `path` is that without any secrets.
    url: Option<PathBuf>,
    pub options: OpenOptions,
    /// Oldest first, and never none. A file is one.
    pub members: Vec<Member>,
    /// The same, largest first.
    by_size: Vec<Member>,
    pub store: Option<Arc<State>>,
    /// A store's own directory, wherever it now is.
    directory: Option<Arc<dyn Directory>>,
    /// In its place, for a store from a server.
    replica: Option<Replica>,
    /// What the last few filters admit, by their keys, the most recently used first.
    recent: Mutex<VecDeque<([u8; 32], Admitted)>>,
    statistics: Lazy<(Vec<BitBalance>, BucketSizes)>,
}

/// The members as a filter leaves them, largest first.
type Admitted = Arc<[Member]>;

impl std::fmt::Debug for Index {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Index")
            .field("path", &self.path())
            .field("rows", &self.len())
            .field("dim", &self.dim())
            .finish()
    }
}

impl Index {
    /// Opens a file or a store with the default [`OpenOptions`]. This takes the same time at any size.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::default().open(path)
    }

    /// Where the index was opened, as an absolute path or a URL.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Whether this is a store rather than a file.
    pub fn is_store(&self) -> bool {
        self.0.store.is_some()
    }

    /// The number of rows, zero rows included.
    pub fn len(&self) -> usize {
        self.0.members.iter().map(Member::rows).sum()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rows that a search can return: all but the zero rows of a cosine index.
    pub fn searchable_rows(&self) -> usize {
        self.0.members.iter().map(Member::hashed_rows).sum()
    }

    /// The length of each row; 0 for texts and sets.
    pub fn dim(&self) -> usize {
        self.largest().manifest.dim
    }

    /// How distance is measured.
    pub fn metric(&self) -> Metric {
        self.largest().manifest.metric()
    }

    /// Whether its rows are texts or sets.
    pub fn holds_documents(&self) -> bool {
        self.metric().row_kind() == RowKind::Documents
    }

    /// What the build was asked for.
    pub fn recipe(&self) -> Recipe {
        self.0.store.as_ref().map_or(self.largest().manifest.recipe, |store| store.blueprint.recipe).as_stored()
    }

    /// Whether ids are strings rather than integers.
    pub fn has_text_ids(&self) -> bool {
        let remembered = self.0.store.as_ref().and_then(|store| store.counters.history.text_ids);
        remembered.unwrap_or(self.largest().manifest.ids == IdKind::Text)
    }

    /// For a file, the digest that it records; [`Index::verify`] checks that the content has it. For a store, a hash
    /// of its parts' digests and of which rows are deleted.
    pub fn digest(&self) -> Digest {
        if !self.is_store() {
            return self.0.members[0].opened.file.header.digest();
        }
        let mut hasher = blake3::Hasher::new();
        for member in &self.0.members {
            hasher.update(&member.opened.file.header.digest().0);
            hasher.update(member.mask.as_ref().map_or(&[], |mask| mask.as_bytes()));
        }
        Digest(hasher.finalize().into())
    }

    /// The notes stored with the index.
    pub fn meta(&self) -> Result<Meta> {
        self.check_unchanged()?;
        self.0.store.as_ref().map_or_else(|| self.largest().meta(), |store| Ok(store.blueprint.meta.clone()))
    }

    /// Reads every byte of every part from the disk and checks it; for a store, its catalog too.
    pub fn verify(&self) -> Result<()> {
        self.verify_with_progress(Reporter::default())
    }

    /// As [`Index::verify`], reporting each part's bytes as they are checked.
    pub fn verify_with_progress(&self, progress: impl Progress + 'static) -> Result<()> {
        let progress = &Reporter::new(progress);
        if let Some(directory) = &self.0.directory {
            let latest = catalog::load(&**directory, self.0.options.io, &[])?;
            latest.queries.iter().try_for_each(|queries| queries.opened.verify(progress))?;
        }
        self.0.members.iter().try_for_each(|member| member.opened.verify(progress))
    }

    /// As [`Index::verify`], and then that the segments agree with each other: every row is hashed again and compared
    /// with its postings, and every id is looked up. It takes about as long as a build, and needs room in the temporary
    /// directory for the postings. `threads` and `memory` are as in [`BuildOptions`](crate::BuildOptions).
    pub fn verify_deeply(
        &self,
        threads: usize,
        memory: Option<usize>,
        progress: impl Progress + 'static,
    ) -> Result<()> {
        let room = Room::temporary().within(memory)?;
        let (workers, progress) = (Workers::new(threads, usize::MAX)?, Reporter::new(progress));
        self.verify_with_progress(progress.clone())?;
        let verify = |member: &Member| {
            verify_deeply(&member.opened, &Job { room: &room, workers: &workers, progress: &progress })
        };
        ScratchWatch::start().run(|| self.read(|| self.0.members.iter().try_for_each(verify)))
    }

    /// Its trained hash functions, for [`BuildOptions::params`](crate::BuildOptions::params). In a store, those of the
    /// largest part.
    pub fn params(&self) -> Result<Params> {
        Params::of(self.trained_part()?)
    }

    pub(crate) fn blueprint(&self) -> Result<Blueprint> {
        Ok(Blueprint { dim: self.dim(), recipe: self.recipe(), meta: self.meta()? })
    }

    pub(crate) fn history(&self) -> Result<History> {
        self.0.store.as_ref().map_or_else(|| History::of(self.largest()), |store| Ok(store.counters.history.clone()))
    }

    #[inline]
    pub(crate) fn largest(&self) -> &Part {
        self.0.by_size[0].part()
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Sealed> + Clone {
        self.0.members.iter().map(|member| &member.opened.file)
    }

    /// To be called before a part's records are read, which are copied and checked.
    fn check_unchanged(&self) -> Result<()> {
        self.files().try_for_each(|file| file.check_unchanged().map(drop))
    }

    /// Runs `work`, which reads parts in place. If a file was written to meanwhile, but is still itself, as after
    /// `touch`, the work is done again.
    #[inline]
    pub(crate) fn read<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        let mut tries_left = 3;
        loop {
            match read_unchanged(self.files(), &work) {
                Err(Error::Changed { .. }) if tries_left > 0 => tries_left -= 1,
                outcome => return outcome,
            }
        }
    }

    /// As [`Index::read`], for work so short that a system call counts.
    #[inline]
    fn read_briefly<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        read_if_untouched(self.files(), &work).unwrap_or_else(|| self.read(work))
    }

    /// Whether reading it may mean waiting for a server: it was opened [lazily](OpenOptions::lazy), and is not yet all here.
    #[inline]
    pub fn is_distant(&self) -> bool {
        self.0.options.lazy && self.files().any(|file| file.source.is_distant())
    }

    /// Runs `work`. If it reads from a server, all its steps that do not depend on each other share a round.
    #[inline]
    fn in_few_rounds<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        if self.is_distant() { Ok(rounds::overlapped(1, |_| work())?.remove(0)) } else { work() }
    }

    /// The part whose hashes stand for the index.
    fn trained_part(&self) -> Result<&Reader> {
        self.check_unchanged()?;
        ensure!(!self.largest().manifest.is_flat, "{} has no hash tables yet; compact it first", self.path().display());
        Ok(&self.0.by_size[0].opened.reader)
    }
}
