//! What users open and search.

mod balance;
mod hashes;
mod info;
mod open;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use balance::BitBalance;
pub use hashes::{Code, Hashes, Key};
pub use info::{BucketSizes, Info, SegmentInfo};
pub use open::OpenOptions;

use crate::disk::Sealed;
use crate::format::{Digest, IdKind, Kind, Meta};
use crate::hash::Recipe;
use crate::search::{self, Found, Part, Plan, Query};
use crate::types::{Error, Id, Metric, Position, Progress, Reporter, Result, Route, Rows, Stage, Workers};

/// A snapshot of an index file. It is cheap to clone, and any number of threads may search it at once.
///
/// Renaming a new file over the path does not disturb it; [`Index::refresh`] moves to the new one.
#[derive(Clone)]
pub struct Index(Arc<Snapshot>);

struct Snapshot {
    /// Absolute, so that a refresh finds it after a change of working directory.
    path: PathBuf,
    options: OpenOptions,
    file: Sealed,
    part: Part,
}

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
    /// Opens a file with the default [`OpenOptions`]. This takes the same time at any size.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::default().open(path)
    }

    /// Where the index was opened, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The number of rows, zero rows included.
    pub fn len(&self) -> usize {
        self.0.part.manifest.rows
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rows that a search can return: all but the zero rows of a cosine index.
    pub fn searchable_rows(&self) -> usize {
        self.0.part.manifest.hashed_rows()
    }

    /// The length of each row.
    pub fn dim(&self) -> usize {
        self.0.part.manifest.dim
    }

    /// How distance is measured.
    pub fn metric(&self) -> Metric {
        self.0.part.manifest.metric()
    }

    /// What the build was asked for.
    pub fn recipe(&self) -> Recipe {
        self.0.part.manifest.recipe
    }

    /// Whether ids are strings rather than integers.
    pub fn has_text_ids(&self) -> bool {
        self.0.part.manifest.ids == IdKind::Text
    }

    /// The id that comes last in order, if there are any rows.
    pub fn last_id(&self) -> Result<Option<Id>> {
        let part = self.part()?;
        self.len().checked_sub(1).map(|last| Ok(part.by_id_rank(last)?.1)).transpose()
    }

    /// The digest that the file records. [`Index::verify`] checks that the content has it.
    pub fn digest(&self) -> Digest {
        self.0.file.header.digest()
    }

    /// The notes stored with the index.
    pub fn meta(&self) -> Result<Meta> {
        self.part()?;
        let segment = self.0.file.segments.iter().find(|segment| segment.entry().is(Kind::Meta, 0));
        Ok(segment.map(|segment| segment.record(|_| true)).transpose()?.unwrap_or_default())
    }

    /// The row with this id, exactly as it was given.
    pub fn get(&self, id: &Id) -> Result<Option<Vec<f32>>> {
        let part = self.part()?;
        part.position_of(id)?.map(|position| part.vector(position)).transpose()
    }

    /// Up to `count` rows that a search can return, spread evenly over the index: their ids, and their values one row
    /// after another.
    pub fn sample(&self, count: usize) -> Result<(Vec<Id>, Vec<f32>)> {
        let (part, rows) = (self.part()?, self.searchable_rows());
        let (count, mut ids, mut values) = (count.min(rows), Vec::new(), Vec::new());
        for position in (0..count).map(|i| ((2 * i + 1) as u128 * rows as u128 / (2 * count) as u128) as Position) {
            ids.push(part.id(position)?);
            values.extend(part.vector(position)?);
        }
        Ok((ids, values))
    }

    /// The rows nearest to `vector`.
    pub fn search(&self, vector: &[f32], query: &Query) -> Result<Found> {
        if vector.len() != self.dim() {
            return Err(Error::Dimension { expected: self.dim(), found: vector.len() });
        }
        let (part, plan) = self.plan(Rows::new(vector, self.dim())?, query)?;
        Ok(search::answer(part, query, plan, std::iter::once(vector))?.remove(0))
    }

    /// The rows nearest to each of `vectors`, on every core. The answers are those of [`Index::search`].
    pub fn search_batch(&self, vectors: Rows, query: &Query) -> Result<Vec<Found>> {
        let (part, plan) = self.plan(vectors, query)?;
        let is_exact = plan.route == Route::Exact;
        // Starting a thread costs about as much as a few quick queries.
        let is_slow = is_exact && self.len() * self.dim() > 1 << 20;
        let workers = Workers::new(query.threads, if is_slow { vectors.len() } else { vectors.len() / 16 }.max(1))?;
        // Exact searches share each row that they read, so they go in large groups.
        let piece = if is_exact { vectors.len().div_ceil(workers.count()).clamp(1, 512) } else { 16 };
        // A search that shared its rows with others could not be timed by itself.
        let piece = if query.explain { 1 } else { piece };
        let answer =
            |range: Range<usize>| search::answer(part, query, plan, vectors.iter().skip(range.start).take(range.len()));
        let mut found = Vec::with_capacity(vectors.len());
        workers.stream(vectors.len(), piece, answer, |more, done| {
            found.extend(more?);
            query.progress.report(Stage::Searching, done, vectors.len())
        })?;
        Ok(found)
    }

    /// Reads every byte from the disk and checks it.
    pub fn verify(&self) -> Result<()> {
        self.verify_reporting(&Reporter::default())
    }

    /// As [`Index::verify`], reporting the bytes as they are checked.
    pub fn verify_with_progress(&self, progress: impl Progress + 'static) -> Result<()> {
        self.verify_reporting(&Reporter::new(progress))
    }

    fn verify_reporting(&self, progress: &Reporter) -> Result<()> {
        self.0.file.verify(progress)?;
        self.0.part.parameters()?;
        self.0.part.calibration()?;
        self.meta().map(drop)
    }

    /// The part, once it is known not to have been overwritten.
    #[inline]
    fn part(&self) -> Result<&Part> {
        self.0.file.check_unchanged().map(|()| &self.0.part)
    }

    /// The part, once `vectors` are known to be fit to hash.
    fn part_for(&self, vectors: Rows) -> Result<&Part> {
        let part = self.part()?;
        part.check_queries(vectors).map(|()| part)
    }

    fn plan(&self, vectors: Rows, query: &Query) -> Result<(&Part, Plan)> {
        query.check(self.metric())?;
        let part = self.part_for(vectors)?;
        Ok((part, search::first_plan(part, query)?))
    }
}
