//! From a stream of rows to a sealed file.

mod calibrate;
#[cfg(test)]
mod faults;
mod ids;
mod layout;
mod recalibrate;
mod spool;

use std::path::Path;
use std::sync::Arc;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use self::ids::IdColumn;
use self::layout::Layout;
pub(crate) use self::recalibrate::recalibrate;
use self::spool::Spool;
use crate::disk::{Disk, Draft, OsDisk, Writer, directory_of};
use crate::format::{Digest, Kind, Manifest, Meta};
use crate::hash::{Parameters, Recipe, Trainer};
use crate::kernels::Kernel;
use crate::search::Part;
use crate::types::limits::{MAX_META_BYTES, MAX_ROWS};
use crate::types::{Element, Id, Metric, Progress, Reporter, Result, Rows, Workers, ensure};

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
    /// Whether to replace a file that is already there.
    pub force: bool,
    /// The threads to use; 0 is one a core. The file does not depend on it.
    pub threads: usize,
}

impl BuildOptions {
    /// The defaults. There is no default metric, because a wrong guess would give wrong neighbours silently.
    pub fn new(metric: Metric) -> Self {
        BuildOptions { recipe: Recipe::new(metric), meta: Meta::new(), first_id: 0, force: false, threads: 0 }
    }
}

/// What a build made.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Built {
    /// All rows, the zero ones included.
    pub rows: usize,
    /// Rows of zeros under cosine. They are stored, but have no direction and are never returned as neighbours.
    pub zero_rows: usize,
    /// The type in which the rows are stored: the narrowest that loses nothing.
    pub stored_as: Element,
    /// The size of the file.
    pub bytes: u64,
    /// The hash of the file's content.
    pub digest: Digest,
}

/// Makes an index file from rows that come in batches.
///
/// Nothing appears at the path until [`Builder::finish`] succeeds. Dropping the builder leaves everything as it was.
pub struct Builder {
    options: BuildOptions,
    kernel: Kernel,
    workers: Workers,
    progress: Reporter,
    draft: Draft,
    spool: Spool,
    ids: IdColumn,
}

impl Builder {
    /// Starts an index of `dim` dimensions at `path`, and keeps other writers away from that path.
    pub fn create(path: impl AsRef<Path>, dim: usize, options: &BuildOptions) -> Result<Self> {
        Builder::create_on(Arc::new(OsDisk), path.as_ref(), dim, options)
    }

    pub(crate) fn create_on(disk: Arc<dyn Disk>, path: &Path, dim: usize, options: &BuildOptions) -> Result<Self> {
        Rows::new(&[], dim)?;
        options.recipe.check(dim)?;
        let meta_bytes: usize = options.meta.iter().map(|(key, value)| key.len() + value.len()).sum();
        ensure!(meta_bytes <= MAX_META_BYTES, "metadata may take {MAX_META_BYTES} bytes, not {meta_bytes}");
        Ok(Builder {
            kernel: Kernel::chosen()?,
            workers: Workers::new(options.threads, usize::MAX)?,
            progress: Reporter::default(),
            draft: Draft::create(disk.clone(), path, options.force)?,
            spool: Spool::create(&*disk, directory_of(path), dim, options.recipe.metric)?,
            ids: IdColumn::new(options.first_id),
            options: options.clone(),
        })
    }

    /// Reports the stages of [`Builder::finish`].
    #[must_use]
    pub fn progress(self, progress: impl Progress + 'static) -> Self {
        Builder { progress: Reporter::new(progress), ..self }
    }

    /// Adds rows, numbered in the order in which they come. After an error, none of them has been added.
    pub fn add(&mut self, rows: Rows) -> Result<()> {
        self.add_rows(rows, None)
    }

    /// Adds rows with an id for each. After an error, none of them has been added.
    pub fn add_with_ids(&mut self, rows: Rows, ids: &[Id]) -> Result<()> {
        self.add_rows(rows, Some(ids))
    }

    fn add_rows(&mut self, rows: Rows, ids: Option<&[Id]>) -> Result<()> {
        rows.check(self.spool.dim(), self.spool.rows() as u64)?;
        ensure!(rows.len() <= MAX_ROWS - self.spool.rows(), "a file holds at most {MAX_ROWS} rows");
        self.ids.check(rows.len(), ids)?;
        self.spool.append(self.kernel, rows)?;
        self.ids.append(rows.len(), ids);
        Ok(())
    }

    /// Trains, hashes, writes and calibrates the index, and publishes it atomically and durably.
    pub fn finish(self) -> Result<Built> {
        let Builder { options, kernel, workers, progress, draft, spool, ids } = self;
        let (recipe, workers, progress) = (&options.recipe, &workers, &progress);
        let id_order = ids.sorted()?;
        let rows = spool.finish()?;

        // The queries that measure recall must be strangers to training, as real ones will be.
        let mut rng = ChaCha8Rng::seed_from_u64(recipe.seed);
        let (hashed, held_out) = (rows.hashed().len(), calibrate::queries_for(rows.hashed().len()));
        let shape = recipe.shape(rows.dim(), hashed, hashed - held_out);
        let drawn = rand::seq::index::sample(&mut rng, hashed, hashed.min(held_out + recipe.sample_size(shape)));
        let drawn: Vec<u32> = drawn.into_iter().map(|i| rows.hashed()[i]).collect();
        let (held_out, sample) = drawn.split_at(held_out);
        let sample: Vec<&[f32]> = sample.iter().map(|&ordinal| rows.get(ordinal)).collect();
        let trainer = Trainer { kernel, workers, progress, recipe, shape, dim: rows.dim(), sample: &sample };
        let parameters = Parameters::train(&trainer, &mut rng)?;

        let manifest = Manifest {
            recipe: *recipe,
            dim: rows.dim(),
            element: rows.element(),
            rows: rows.len(),
            zero_rows: rows.len() - hashed,
            ids: ids.kind(),
            shape,
        };
        let layout = Layout::new(&trainer, &manifest, &parameters, &rows)?;
        let mut writer = Writer::new(draft);
        writer.record(Kind::Manifest, &manifest)?;
        writer.record(Kind::Meta, &options.meta)?;
        writer.record(Kind::Parameters, &parameters)?;
        layout.write(&mut writer)?;
        ids.write(&mut writer, layout.ordinals())?;
        let positions = layout.positions();
        let by_id: Vec<u8> = id_order.iter().flat_map(|&ordinal| positions[ordinal as usize].to_le_bytes()).collect();
        writer.bytes(Kind::IdOrder, &by_id)?;

        let held_out: Vec<_> =
            held_out.iter().map(|&ordinal| (Some(positions[ordinal as usize]), rows.get(ordinal))).collect();
        let calibration = {
            let (source, segments) = writer.read_back()?;
            calibrate::measure(&Part::new(kernel, &source, &segments)?, &held_out, workers, progress)?
        };
        writer.record(Kind::Calibration, &calibration)?;
        let (bytes, digest) = writer.seal()?;
        Ok(Built { rows: manifest.rows, zero_rows: manifest.zero_rows, stored_as: manifest.element, bytes, digest })
    }
}
