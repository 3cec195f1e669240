//! From a stream of rows to a sealed part: a whole index in one file.

mod calibrate;
mod column_index;
mod deep;
mod ids;
mod key_filter;
mod layout;
mod params;
mod payloads;
mod postings;
mod recalibrate;
mod sample;
mod spool;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

pub use self::calibrate::thin_queries;
pub use self::deep::verify_deeply;
use self::ids::IdSpool;
use self::layout::Placement;
pub use self::params::Params;
use self::payloads::PayloadSpool;
use self::postings::RowPostings;
pub use self::recalibrate::recalibrate;
use self::sample::{RESERVED, Sample};
use self::spool::{Spool, Spooled};
use crate::format::{Digest, Manifest, Meta, Recipe, SegmentKind};
use crate::kernels::Kernel;
use crate::kinds::{self, Trainer};
use crate::part::Part;
use crate::reader::{Member, Reader};
use crate::storage::spill::{Job, Room};
use crate::storage::{ScratchWatch, Writer};
use crate::types::limits::{MAX_META_BYTES, MAX_ROWS};
use crate::types::{Batch, Element, Error, Reporter, Result, Rows, Workers, check_sizes, ensure};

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
        kinds::check(&self.recipe, self.dim)?;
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
        Ok(History { columns: part.columns()?.to_vec(), ..History::without_columns(&part.manifest) })
    }

    pub fn without_columns(manifest: &Manifest) -> Self {
        History { next_id: manifest.next_id, text_ids: manifest.text_ids(), columns: Vec::new() }
    }
}

/// How much work goes into a part.
#[derive(Clone, Copy)]
pub enum Finish<'a> {
    /// Sign codes in one bucket, with no training and no calibration: quick to make, and quick to scan while small.
    Flat,
    /// Trained and calibrated: on these queries, or else on held-out rows.
    Indexed(Option<Rows<'a>>),
    /// Calibrated, with parameters that are trained already. If the rows are those of some members, in order, and
    /// those have the same parameters, their postings are copied.
    Given(&'a Params, &'a [Member]),
}

/// What a build made.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Built {
    /// All rows, the zero ones included.
    pub rows: usize,
    /// Rows of zeros under cosine, or empty texts and sets. They are stored, but are never returned as neighbours.
    pub zero_rows: usize,
    /// The type in which the rows are stored: the narrowest that loses nothing.
    pub stored_as: Element,
    /// How texts were turned into sets, in an index of texts or sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shingle: Option<String>,
    /// The size of the file.
    pub bytes: u64,
    /// The hash of the file's content.
    pub digest: Digest,
    /// Whether the rows were hashed. If not, their postings were copied.
    pub hashed: bool,
}

impl Built {
    pub(crate) fn new(manifest: &Manifest, hashed: bool, (bytes, digest): (u64, Digest)) -> Self {
        let Manifest { recipe, rows, zero_rows, element, .. } = *manifest;
        let shingle = recipe.as_stored().shingle.map(|shingle| shingle.to_string());
        Built { rows, zero_rows, stored_as: element, shingle, bytes, digest, hashed }
    }
}

pub struct PartBuilder {
    blueprint: Blueprint,
    room: Room,
    spool: Spool,
    ids: IdSpool,
    payloads: PayloadSpool,
}

impl PartBuilder {
    /// Rows that come without ids are numbered from the history's next id.
    pub fn new(blueprint: &Blueprint, history: &History, room: Room) -> Result<Self> {
        Ok(PartBuilder {
            spool: Spool::new(Kernel::chosen()?, &room, blueprint.dim, blueprint.recipe),
            ids: IdSpool::new(history.text_ids, history.next_id, &room),
            payloads: PayloadSpool::new(&room, history.columns.clone()),
            blueprint: blueprint.clone(),
            room,
        })
    }

    pub fn rows(&self) -> usize {
        self.spool.rows
    }

    /// As [`PartBuilder::add`], for rows that are in no index yet, and so can still be refused for their size.
    pub fn add_new(&mut self, batch: Batch) -> Result<()> {
        check_sizes(batch.content, self.rows(), self.room.bytes())?;
        self.add(batch)
    }

    /// Adds all of the batch, or none.
    pub fn add(&mut self, batch: Batch) -> Result<()> {
        let first_row = self.rows();
        batch.check(self.blueprint.recipe.metric.row_kind(), self.blueprint.dim, first_row)?;
        ensure!(batch.len() <= MAX_ROWS - first_row, "a file holds at most {MAX_ROWS} rows");
        self.ids.prepare(batch.len(), batch.ids)?;
        let columns = self.payloads.prepare(&batch)?;
        self.spool.append(batch.content)?;
        self.payloads.append(columns, &batch, first_row);
        self.ids.append(batch.len(), batch.ids);
        Ok(())
    }

    /// Writes a part without rows, whose parameters are trained on these, for an index of at least `total`.
    pub fn write_params(self, total: usize, writer: Writer, workers: &Workers, progress: &Reporter) -> Result<Built> {
        let PartBuilder { blueprint, room, spool, .. } = self;
        let (rows, job) = (spool.finish()?, Job { room: &room, workers, progress });
        ensure!(rows.hashed_rows() > 0, "there are no rows to train on");
        let (params, _) = train(&job, &blueprint, &rows, total, Finish::Indexed(None))?;
        let empty = PartBuilder::new(&blueprint, &History::default(), room.clone())?;
        empty.write(writer, Finish::Given(&params, &[]), workers, &Reporter::default())
    }

    /// Trains, hashes, writes and calibrates the part. The caller publishes it.
    pub fn write(self, mut writer: Writer, finish: Finish, workers: &Workers, progress: &Reporter) -> Result<Built> {
        let PartBuilder { blueprint, room, spool, ids, payloads } = self;
        let progress = &ScratchWatch::start().stopping(progress);
        let (ids, rows) = (ids.finish(&room, workers)?, spool.finish()?);
        // A kind that has nothing to train or to calibrate makes only full parts.
        let is_flat = matches!(finish, Finish::Flat) && kinds::of(blueprint.recipe.family).is_trained();
        let job = Job { room: &room, workers, progress };
        let (Params { recipe, dim, shape, parameters }, held_out) = train(&job, &blueprint, &rows, 0, finish)?;
        let manifest = Manifest {
            recipe,
            dim,
            element: rows.element,
            rows: rows.len(),
            zero_rows: rows.len() - rows.hashed_rows(),
            ids: ids.kind,
            next_id: ids.next,
            shape,
            is_flat,
        };
        let filters_keys = kinds::of(recipe.family).filters_keys();
        let copied_from = match finish {
            Finish::Given(_, members) if !filters_keys || key_filter::can_unite(members) => members,
            _ => &[],
        };
        let mut postings = match copied_from {
            members @ [first, ..] => match RowPostings::copy(members, &job)? {
                copied if copied.rows().len() == rows.hashed_rows() => copied,
                _ => return Err(first.part().vectors.invalid(0, "its zero rows are not those that it counts")),
            },
            _ => {
                let kind = kinds::of(recipe.family);
                let loaded = kind.load(rows.kernel, &manifest, &parameters).zip(kind.layout(&manifest));
                let (model, layout) =
                    loaded.ok_or_else(|| Error::Input("the parameters do not fit the index".into()))?;
                RowPostings::hash(&*model, layout, shape.tables, &rows, &job)?
            }
        };
        let keys = postings.keys.take();
        let layout = Placement::new(&job, &manifest, &rows, postings)?;

        writer.record(SegmentKind::Manifest, &manifest)?;
        writer.record(SegmentKind::Meta, &if is_flat { Meta::new() } else { blueprint.meta })?;
        writer.bytes(SegmentKind::Parameters, &parameters)?;
        layout.write(&mut writer, progress)?;
        match keys {
            _ if !filters_keys || rows.hashed_rows() == 0 => {}
            Some(keys) => key_filter::write_of_keys(&mut writer, shape, keys.values(), &job)?,
            None => key_filter::write_union(&mut writer, shape, copied_from, &job)?,
        }
        ids.write(&mut writer, &layout)?;
        payloads.write(&mut writer, &layout, &job)?;

        if !matches!(finish, Finish::Flat) {
            let asked = if let Finish::Indexed(asked) = finish { asked } else { None };
            let own = held_out.iter().map(|&at| (Some(layout.positions()[at as usize]), rows.vector(at as usize)));
            let queries: Vec<_> = own.chain(asked.iter().flat_map(Rows::iter).map(|query| (None, query))).collect();
            let (source, segments) = writer.read_back()?;
            let reader = Reader::new(&source, &segments)?;
            calibrate::write(&reader, true, &queries, &job, &mut writer)?;
        }
        Ok(Built::new(&manifest, copied_from.is_empty(), writer.seal(recipe.format_version())?))
    }
}

/// The parameters for an index of these rows, or of `total` if that is more, and the rows to calibrate on.
fn train(job: &Job, blueprint: &Blueprint, rows: &Spooled, total: usize, finish: Finish) -> Result<(Params, Vec<u32>)> {
    let Job { room, workers, progress } = *job;
    let (dim, hashed, is_trained) =
        (blueprint.dim, rows.hashed_rows(), kinds::of(blueprint.recipe.family).is_trained());
    let (recipe, trainable, queries) = match finish {
        Finish::Given(params, _) => (params.recipe, 0, if is_trained { calibrate::MOST_QUERIES } else { 0 }),
        _ if !is_trained => (blueprint.recipe, 0, 0),
        Finish::Flat => (blueprint.recipe.flattened(), 1, 0),
        Finish::Indexed(Some(_)) => (blueprint.recipe, hashed, 0),
        _ => (blueprint.recipe, hashed - hashed / RESERVED, calibrate::MOST_QUERIES),
    };
    let (kind, given) =
        (kinds::of(recipe.family), if let Finish::Given(params, _) = finish { Some(params) } else { None });
    let shape = given.map_or_else(|| kind.shape(&recipe, dim, hashed.max(total), trainable), |params| params.shape);
    let needs = kind.needs(&recipe, shape, dim, hashed);
    // With a table's counts, and the checksums of the rows.
    room.check_holds((needs.memory + 8 * shape.buckets + hashed * dim / 256).max(rows.memory_per_thread))?;

    let mut rng = ChaCha8Rng::seed_from_u64(recipe.seed);
    let sample = Sample::draw(rows, needs.training_rows, queries, &mut ChaCha8Rng::from_rng(&mut rng));
    let learn = |sample: &[&[f32]]| {
        let (kernel, memory) = (rows.kernel, room.bytes() / 2);
        let trainer = Trainer { kernel, workers, progress, recipe: &recipe, shape, dim, sample, memory };
        Ok(Params { recipe, dim, shape, parameters: kind.train(&trainer, &mut rng)?.into() })
    };
    let params = given.cloned().map_or_else(|| sample.lend(rows, room, learn), Ok)?;
    Ok((params, sample.held_out))
}
