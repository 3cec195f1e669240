//! Making a new index, as a file or as a store.

use std::path::Path;

use super::target::Target;
use crate::build::{Blueprint, Built, Finish, History, Params, PartBuilder};
use crate::format::{Meta, Recipe};
use crate::storage::{Directory, OsDirectory};
use crate::types::limits::MAX_ROWS;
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
    /// The bytes of memory to work within; the rest waits on the disk. The file does not depend on it. `None` is 1 GiB,
    /// or what training needs if that is more.
    pub memory: Option<usize>,
    /// Hash functions to use in place of training. They bring their own recipe.
    pub params: Option<Params>,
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
            memory: None,
            params: None,
        }
    }
}

/// Makes an index from rows that come in batches.
///
/// Nothing appears at the path until [`Builder::finish`] succeeds. Dropping the builder leaves everything as it was.
pub struct Builder {
    blueprint: Blueprint,
    params: Option<Params>,
    workers: Workers,
    progress: Reporter,
    part: PartBuilder,
    target: Target,
}

impl Builder {
    /// Starts an index of `dim` dimensions, or 0 for texts and sets, and keeps other writers away from its path. That
    /// may be an `s3://` or `https://` URL.
    pub fn create(path: impl AsRef<Path>, dim: usize, options: &BuildOptions) -> Result<Self> {
        Builder::create_on(&OsDirectory::default(), path.as_ref(), dim, options)
    }

    pub(crate) fn create_on(root: &dyn Directory, path: &Path, dim: usize, options: &BuildOptions) -> Result<Self> {
        let (recipe, params) =
            (options.params.as_ref().map_or(options.recipe.for_new_index(), Params::recipe), options.params.clone());
        let asked = options.recipe.metric;
        ensure!(asked == recipe.metric, "the parameters were trained for {}, not for {asked}", recipe.metric);
        let is_same = Recipe { shingle: recipe.shingle, ..options.recipe } == recipe
            && options.recipe.shingle.is_none_or(|shingle| shingle == recipe.shingle());
        let is_left_open = params.is_none() || is_same || options.recipe == Recipe::new(asked);
        ensure!(is_left_open, "the parameters settle the family, its sizes and its seed; give those when training");
        if let Some(params) = params.as_ref().filter(|params| params.dim != dim) {
            return Err(Error::Dimension { expected: params.dim, found: dim });
        }
        let blueprint = Blueprint { dim, recipe, meta: options.meta.clone() };
        blueprint.check()?;
        let workers = Workers::new(options.threads, usize::MAX)?;
        let target = Target::claim(root, path, options.store, options.force)?;
        let history = History { next_id: options.first_id, ..History::default() };
        let part = PartBuilder::new(&blueprint, &history, target.room(options.memory)?)?;
        Ok(Builder { blueprint, params, workers, progress: Reporter::default(), part, target })
    }

    /// Reports the stages of [`Builder::finish`].
    #[must_use]
    pub fn progress(self, progress: impl Progress + 'static) -> Self {
        Builder { progress: Reporter::new(progress), ..self }
    }

    /// Adds [`Rows`] or documents, which are numbered in the order in which they come, or a [`Batch`] with ids and payloads.
    /// After an error, none of them has been added.
    pub fn add<'a>(&mut self, batch: impl Into<Batch<'a>>) -> Result<()> {
        self.part.add_new(batch.into())
    }

    /// Adds rows with an id for each.
    pub fn add_with_ids(&mut self, rows: Rows, ids: &[Id]) -> Result<()> {
        self.add(Batch::from(rows).ids(ids))
    }

    /// Trains, hashes, writes and calibrates the index, and publishes it atomically and durably.
    pub fn finish(self) -> Result<Built> {
        let Builder { blueprint, params, workers, progress, part, target } = self;
        let finish = params.as_ref().map_or(Finish::Indexed(None), |params| Finish::Given(params, &[]));
        let built = target.publish(blueprint, &progress, |writer| part.write(writer, finish, &workers, &progress))?;
        log::info!("built an index of {} rows in {} bytes; digest {}", built.rows, built.bytes, built.digest);
        Ok(built)
    }

    /// Only trains, and publishes an index without rows, whose [`Index::params`](crate::Index::params) other builds can
    /// share. If the rows added are a sample, `total_rows` says how many there will be in all.
    pub fn train(self, total_rows: Option<usize>) -> Result<Built> {
        let (Builder { blueprint, params, workers, progress, part, target }, total) = (self, total_rows.unwrap_or(0));
        ensure!(params.is_none(), "the parameters are trained already");
        ensure!(total <= MAX_ROWS, "a file holds at most {MAX_ROWS} rows");
        target.publish(blueprint, &progress, |writer| part.write_params(total, writer, &workers, &progress))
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
