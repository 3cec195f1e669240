//! Making a new index, as a file or as a store.

use std::path::Path;
use std::sync::Arc;

use crate::build::{Blueprint, Built, Finish, History, PartBuilder, Room};
use crate::catalog::{Claim, Content, State, Unit};
use crate::disk::{Disk, Draft, OsDisk, Writer, directory_of};
use crate::format::Meta;
use crate::hash::Recipe;
use crate::index::Index;
use crate::types::{Batch, Error, Id, Metric, Progress, Records, Reporter, Result, Rows, Stage, Workers, ensure};

/// How to build an index.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct BuildOptions {
    /// The metric, the family and its sizes.
    pub recipe: Recipe,
    /// Notes to store with the index, such as the model that made the vectors.
    pub meta: Meta,
    /// The id of the first row, when rows come without ids.
    pub first_id: u64,
    /// Whether to make a store, which is a directory, in place of a file.
    pub store: bool,
    /// Whether to replace an index that is already there.
    pub force: bool,
    /// The threads to use; 0 is one a core. The file does not depend on it.
    pub threads: usize,
}

impl BuildOptions {
    /// The defaults. There is no default metric, because a wrong guess would give wrong neighbours silently.
    pub fn new(metric: Metric) -> Self {
        BuildOptions {
            recipe: Recipe::new(metric),
            meta: Meta::new(),
            first_id: 0,
            store: false,
            force: false,
            threads: 0,
        }
    }
}

/// A place for a new index, from which other writers are kept away.
pub(super) enum Target {
    File(Draft),
    Store(Claim),
}

impl Target {
    fn claim(disk: Arc<dyn Disk>, path: &Path, is_store: bool, force: bool) -> Result<Self> {
        Ok(if is_store {
            Target::Store(Claim::for_new_store(disk, path, force)?)
        } else {
            Target::File(Draft::create(disk, path, force)?)
        })
    }

    /// Where rows wait: on the disk that will hold them.
    pub(super) fn room(&self, disk: Arc<dyn Disk>) -> Room {
        let directory = match self {
            Target::File(draft) => directory_of(draft.target()),
            Target::Store(claim) => &claim.directory,
        };
        Some((disk, directory.to_owned()))
    }

    /// Publishes the one part that `write` makes, atomically and durably.
    pub(super) fn publish(self, blueprint: Blueprint, write: impl FnOnce(Writer) -> Result<Built>) -> Result<Built> {
        let claim = match self {
            Target::File(draft) => return write(draft.writer()).and_then(|built| draft.publish().map(|()| built)),
            Target::Store(claim) => claim,
        };
        let (part, built) = claim.add_part(write)?;
        let name = part.name;
        let published = History::of(&part.opened.part).and_then(|history| {
            let units = vec![Unit::new(0, Content::Part(part))];
            let state = State { units, ..State::new(blueprint, history) };
            claim.publish(&state).map(|()| claim.sweep(&state))
        });
        if published.as_ref().is_err_and(|error| !matches!(error, Error::OutcomeUnknown { .. })) {
            claim.remove_part(name);
        }
        published.map(|()| built)
    }
}

/// Makes an index from rows that come in batches.
///
/// Nothing appears at the path until [`Builder::finish`] succeeds. Dropping the builder leaves everything as it was.
pub struct Builder {
    blueprint: Blueprint,
    workers: Workers,
    progress: Reporter,
    part: PartBuilder,
    target: Target,
}

impl Builder {
    /// Starts an index of `dim` dimensions, or 0 under jaccard, and keeps other writers away from its path.
    pub fn create(path: impl AsRef<Path>, dim: usize, options: &BuildOptions) -> Result<Self> {
        Builder::create_on(Arc::new(OsDisk), path.as_ref(), dim, options)
    }

    pub(crate) fn create_on(disk: Arc<dyn Disk>, path: &Path, dim: usize, options: &BuildOptions) -> Result<Self> {
        let blueprint = Blueprint { dim, recipe: options.recipe, meta: options.meta.clone() };
        blueprint.check()?;
        let workers = Workers::new(options.threads, usize::MAX)?;
        let target = Target::claim(disk.clone(), path, options.store, options.force)?;
        let history = History { next_id: options.first_id, ..History::default() };
        let part = PartBuilder::new(&blueprint, &history, target.room(disk))?;
        Ok(Builder { blueprint, workers, progress: Reporter::default(), part, target })
    }

    /// Reports the stages of [`Builder::finish`].
    #[must_use]
    pub fn progress(self, progress: impl Progress + 'static) -> Self {
        Builder { progress: Reporter::new(progress), ..self }
    }

    /// Adds [`Rows`] or documents, which are numbered in the order in which they come, or a [`Batch`] with ids and payloads.
    /// After an error, none of them has been added.
    pub fn add<'a>(&mut self, batch: impl Into<Batch<'a>>) -> Result<()> {
        self.part.add(batch.into())
    }

    /// Adds rows with an id for each.
    pub fn add_with_ids(&mut self, rows: Rows, ids: &[Id]) -> Result<()> {
        self.add(Batch::from(rows).ids(ids))
    }

    /// Trains, hashes, writes and calibrates the index, and publishes it atomically and durably.
    pub fn finish(self) -> Result<Built> {
        let Builder { blueprint, workers, progress, part, target } = self;
        target.publish(blueprint, |writer| part.write(writer, Finish::Indexed(None), &workers, &progress))
    }
}

impl Index {
    /// Writes this snapshot as one file, to ship or to back up. A store may be written to meanwhile.
    /// `threads` may be 0, for one a core.
    pub fn pack(
        &self,
        path: impl AsRef<Path>,
        force: bool,
        threads: usize,
        progress: impl Progress + 'static,
    ) -> Result<Built> {
        self.save(self.claim_copy(path.as_ref(), false, force)?, threads, &Reporter::new(progress))
    }

    /// Writes this snapshot as a new store. `threads` may be 0, for one a core.
    pub fn unpack(
        &self,
        path: impl AsRef<Path>,
        force: bool,
        threads: usize,
        progress: impl Progress + 'static,
    ) -> Result<Built> {
        self.save(self.claim_copy(path.as_ref(), true, force)?, threads, &Reporter::new(progress))
    }

    /// A snapshot that replaced its own index would undo every later write.
    fn claim_copy(&self, path: &Path, is_store: bool, force: bool) -> Result<Target> {
        // Opening a named pipe would wait for its writer.
        let is_own = |path: &Path| {
            (path.is_file() || path.is_dir()) && same_file::is_same_file(path, self.path()).unwrap_or(false)
        };
        ensure!(!is_own(path), "{} is the index itself; name another place", path.display());
        ensure!(!is_own(directory_of(path)), "{} is inside the store; name a place outside it", path.display());
        Target::claim(self.0.disk.clone(), path, is_store, force)
    }

    fn save(&self, target: Target, threads: usize, progress: &Reporter) -> Result<Built> {
        let (blueprint, history, workers) = (self.blueprint()?, self.history()?, Workers::new(threads, usize::MAX)?);
        // One trained part with nothing deleted is already what is wanted.
        if let [only] = &self.0.members[..]
            && only.mask.is_none()
            && !only.part().manifest.is_flat
            && History::of(only.part())? == history
        {
            return target.publish(blueprint, |mut writer| {
                for (done, segment) in only.opened.file.segments.iter().enumerate() {
                    progress.report(Stage::Writing, done, only.opened.file.segments.len())?;
                    writer.copy(segment)?;
                }
                Ok(Built::new(&only.part().manifest, writer.seal()?))
            });
        }
        let mut part = PartBuilder::new(&blueprint, &history, target.room(self.0.disk.clone()))?;
        self.records(|records| add_reporting(&mut part, &records, self.len(), progress))?;
        let queries = self.0.store.as_ref().map(|store| store.queries()).transpose()?.flatten();
        let finish = Finish::Indexed(queries.as_deref().map(|values| Rows::new(values, blueprint.dim)).transpose()?);
        target.publish(blueprint, |writer| part.write(writer, finish, &workers, progress))
    }
}

/// Adds rows that come from an index, of `total` in all.
pub(super) fn add_reporting(
    part: &mut PartBuilder,
    records: &Records,
    total: usize,
    progress: &Reporter,
) -> Result<()> {
    part.add(records.batch()?)?;
    progress.report(Stage::Reading, part.rows(), total)
}
