//! From a stream of rows to a sealed part: a whole index in one file.

mod calibrate;
mod ids;
mod layout;
mod payloads;
mod recalibrate;
mod spool;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

pub use self::calibrate::thin_queries;
use self::ids::IdColumn;
use self::layout::Layout;
use self::payloads::PayloadSpool;
pub use self::recalibrate::recalibrate;
use self::spool::Spool;
pub use self::spool::{Room, Spill};
use crate::disk::Writer;
use crate::format::{Digest, IdKind, Kind, Manifest, Meta};
use crate::hash::{Parameters, Recipe, Trainer};
use crate::kernels::Kernel;
use crate::search::Part;
use crate::types::limits::{MAX_META_BYTES, MAX_ROWS};
use crate::types::{Batch, Element, Family, Reporter, Result, Rows, Workers, ensure};

/// What every part of one index has in common.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Blueprint {
    pub dim: usize,
    pub recipe: Recipe,
    pub meta: Meta,
}

impl Blueprint {
    /// Refuses what cannot be built, before any row is read.
    pub fn check(&self) -> Result<()> {
        self.recipe.check(self.dim)?;
        let meta_bytes: usize = self.meta.iter().map(|(key, value)| key.len() + value.len()).sum();
        ensure!(meta_bytes <= MAX_META_BYTES, "metadata may take {MAX_META_BYTES} bytes, not {meta_bytes}");
        Ok(())
    }
}

/// What an index remembers of the rows that it has held, deleted ones included.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// Above every integer id so far, so that no number is given twice.
    pub next_id: u64,
    /// Whether ids are strings, once there has been one.
    pub text_ids: Option<bool>,
    pub columns: Vec<String>,
}

impl History {
    /// That of an index which is this one part.
    pub fn of(part: &Part) -> Result<Self> {
        let is_text = part.manifest.ids == IdKind::Text;
        let text_ids = (is_text || part.manifest.rows > 0).then_some(is_text);
        Ok(History { next_id: part.manifest.next_id, text_ids, columns: part.columns()?.to_vec() })
    }
}

/// How much work goes into a part.
#[derive(Debug, Clone, Copy)]
pub enum Finish<'a> {
    /// Sign codes in one bucket, with no training and no calibration: quick to make, and quick to scan while small.
    Flat,
    /// Trained and calibrated: on these queries, or else on held-out rows.
    Indexed(Option<Rows<'a>>),
}

/// What a build made.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Built {
    /// All rows, the zero ones included.
    pub rows: usize,
    /// Rows of zeros under cosine, or empty ones under jaccard. They are stored, but are never returned as neighbours.
    pub zero_rows: usize,
    /// The type in which the rows are stored: the narrowest that loses nothing.
    pub stored_as: Element,
    /// The size of the file.
    pub bytes: u64,
    /// The hash of the file's content.
    pub digest: Digest,
}

impl Built {
    pub(crate) fn new(manifest: &Manifest, (bytes, digest): (u64, Digest)) -> Self {
        Built { rows: manifest.rows, zero_rows: manifest.zero_rows, stored_as: manifest.element, bytes, digest }
    }
}

pub struct PartBuilder {
    blueprint: Blueprint,
    kernel: Kernel,
    spool: Spool,
    ids: IdColumn,
    payloads: PayloadSpool,
}

impl PartBuilder {
    /// Rows that come without ids are numbered from the history's next id.
    pub fn new(blueprint: &Blueprint, history: &History, room: Room) -> Result<Self> {
        Ok(PartBuilder {
            kernel: Kernel::chosen()?,
            spool: Spool::new(Spill::new(room.clone()), blueprint.dim, blueprint.recipe),
            ids: IdColumn::new(history),
            payloads: PayloadSpool::new(Spill::new(room), history.columns.clone()),
            blueprint: blueprint.clone(),
        })
    }

    pub fn rows(&self) -> usize {
        self.spool.rows()
    }

    /// Adds all of the batch, or none.
    pub fn add(&mut self, batch: Batch) -> Result<()> {
        let first_row = self.rows();
        batch.check(self.blueprint.dim, first_row)?;
        ensure!(batch.len() <= MAX_ROWS - first_row, "a file holds at most {MAX_ROWS} rows");
        self.ids.check(batch.len(), batch.ids)?;
        let spilled = self.payloads.spill(&batch)?;
        self.spool.append(self.kernel, batch.content)?;
        self.payloads.keep(spilled, first_row);
        self.ids.append(batch.len(), batch.ids);
        Ok(())
    }

    /// Trains, hashes, writes and calibrates the part. The caller publishes it.
    pub fn write(self, mut writer: Writer, finish: Finish, workers: &Workers, progress: &Reporter) -> Result<Built> {
        let PartBuilder { blueprint: Blueprint { dim, recipe, meta }, kernel, spool, mut ids, payloads } = self;
        let id_order = ids.finish()?;
        let rows = spool.finish()?;

        // The queries that measure recall must be strangers to training, as real ones will be.
        let hashed = rows.hashed().len();
        let (is_flat, held_out) = match finish {
            // It has nothing to train or to calibrate, so every part is a full one.
            _ if recipe.family == Family::Minhash => (false, 0),
            Finish::Indexed(None) => (false, calibrate::queries_for(hashed)),
            _ => (matches!(finish, Finish::Flat), 0),
        };
        let recipe = &if is_flat { recipe.flattened() } else { recipe };
        let shape = recipe.shape(dim, hashed, if is_flat { 1 } else { hashed - held_out });
        let mut rng = ChaCha8Rng::seed_from_u64(recipe.seed);
        let drawn = rand::seq::index::sample(&mut rng, hashed, hashed.min(held_out + recipe.sample_size(shape)));
        let drawn: Vec<u32> = drawn.into_iter().map(|i| rows.hashed()[i]).collect();
        let (held_out, sample) = drawn.split_at(held_out);
        let sample: Vec<&[f32]> = sample.iter().map(|&ordinal| rows.get(ordinal)).collect();
        let trainer = Trainer { kernel, workers, progress, recipe, shape, dim, sample: &sample };
        let parameters = Parameters::train(&trainer, &mut rng)?;

        let manifest = Manifest {
            recipe: *recipe,
            dim,
            element: rows.element(),
            rows: rows.len(),
            zero_rows: rows.len() - hashed,
            ids: ids.kind(),
            next_id: ids.next(),
            shape,
            is_flat,
        };
        let layout = Layout::new(&trainer, &manifest, &parameters, &rows)?;
        writer.record(Kind::Manifest, &manifest)?;
        writer.record(Kind::Meta, &if is_flat { Meta::new() } else { meta })?;
        writer.record(Kind::Parameters, &parameters)?;
        layout.write(&mut writer)?;
        ids.write(&mut writer, layout.ordinals())?;
        let positions = layout.positions();
        let by_id: Vec<u8> = id_order.iter().flat_map(|&ordinal| positions[ordinal as usize].to_le_bytes()).collect();
        writer.bytes(Kind::IdOrder, &by_id)?;
        payloads.write(&mut writer, layout.ordinals())?;

        if let Finish::Indexed(asked) = finish {
            let own = held_out.iter().map(|&ordinal| (Some(positions[ordinal as usize]), rows.get(ordinal)));
            let queries: Vec<_> = own.chain(asked.iter().flat_map(Rows::iter).map(|query| (None, query))).collect();
            let (source, segments) = writer.read_back()?;
            let calibration = calibrate::measure(&Part::new(kernel, &source, &segments)?, &queries, workers, progress)?;
            writer.record(Kind::Calibration, &calibration)?;
        }
        Ok(Built::new(&manifest, writer.seal()?))
    }
}
