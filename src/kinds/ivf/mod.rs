//! The `voronoi` family: an inverted file over k-means centroids, with RaBitQ codes and SOAR's second assignment.
//!
//! It has few tables, so a row's code lies in each of its postings, and a scan reads memory in order.

mod admitted;
mod blocks;
mod centroids;
mod encoder;
mod frontier;
mod leaning;
mod links;
mod lists;
mod model;
mod plan;
mod reach;
mod search;
mod sketches;
mod stopping;
mod walk;

use rand_chacha::ChaCha8Rng;

use self::centroids::Centroids;
use super::interface::{Advice, Kind, Model, Needs, TakePosting};
use super::shared::{Demand, Layout, Plan, Postings, SMALLEST_SAMPLE, SortedTable, Trainer, bits_for, check_shape};
use crate::format::{Calibration, Manifest, Recipe, Shape, decode_parameters, encode_record};
use crate::kernels::{CODE_ALIGN, Kernel};
use crate::storage::Writer;
use crate::types::limits::MAX_DIM;
use crate::types::{Metric, Result, Route, StoreAs};

/// Its place among the format's records of parameters.
const RECORD: u8 = 0;
/// Shorter codes estimate distances too poorly, so low dimensions are padded to this.
const FEWEST_CODE_BITS: usize = 64;
/// Sample rows for each centroid. More improve the centroids very little.
const SAMPLE_PER_CENTROID: usize = 96;

pub struct Ivf;

impl Kind for Ivf {
    fn check(&self, recipe: &Recipe, dim: usize) -> Result<()> {
        check_shape(recipe, [1..=2, 1..=20, dim..=MAX_DIM])
    }

    fn shape(&self, recipe: &Recipe, dim: usize, rows: usize, trainable: usize) -> Shape {
        // Under inner product the best rows differ by far less than a short code errs.
        let is_crowded = recipe.metric == Metric::Ip && dim >= FEWEST_CODE_BITS / 2;
        let code_bits = recipe
            .code_bits
            .unwrap_or(dim.max(FEWEST_CODE_BITS << usize::from(is_crowded)))
            .next_multiple_of(CODE_ALIGN);
        // Routing reads a byte a dimension for each centroid, and scanning a bit a dimension for each row, so the two
        // balance near a multiple of √rows. Buckets much smaller than a few blocks would be mostly padding.
        let balanced = (if code_bits > 512 { 2 } else { 4 } * rows.isqrt()).min(rows / 64);
        let buckets = recipe.key_bits.map_or(balanced, |bits| 1 << bits).min(trainable).max(1);
        // Beside rows of four bits a value, a second table would add a fifth to a file that is meant to be small.
        let tables = recipe.tables.unwrap_or(if recipe.store_as == Some(StoreAs::Q4) { 1 } else { 2 }).min(buckets);
        Shape { tables, key_bits: bits_for(buckets).max(1), code_bits, buckets }
    }

    fn needs(&self, _: &Recipe, Shape { buckets, code_bits, .. }: Shape, _: usize, rows: usize) -> Needs {
        // One bucket needs only a rough mean.
        let training_rows = if buckets == 1 { 256 } else { SMALLEST_SAMPLE.max(buckets * SAMPLE_PER_CENTROID) };
        Needs {
            training_rows,
            memory: 14 * buckets * code_bits + 40 * training_rows.min(rows),
            memory_per_search: 48 * buckets,
            // The codes find all but one neighbour in a thousand, whatever the data, in a fraction of the time.
            truth: Plan::forced(Route::Codes, 0.002),
        }
    }

    fn train(&self, trainer: &Trainer, rng: &mut ChaCha8Rng) -> Result<Vec<u8>> {
        Ok(encode_record(&(RECORD, Centroids::train(trainer, rng)?)))
    }

    fn load(&self, kernel: Kernel, manifest: &Manifest, parameters: &[u8]) -> Option<Box<dyn Model>> {
        let centroids = decode_parameters(RECORD, parameters).filter(|it: &Centroids| it.fits(manifest))?;
        Some(Box::new(model::Trained { kernel, manifest: *manifest, centroids, centres: Default::default() }))
    }

    fn layout(&self, Manifest { shape, dim, .. }: &Manifest) -> Option<Layout> {
        let has_codes = (*dim..=MAX_DIM).contains(&shape.code_bits) && shape.code_bits.is_multiple_of(CODE_ALIGN);
        (has_codes && shape.tables <= 2).then(|| blocks::layout(*shape))
    }

    fn write_table(&self, table: SortedTable, writer: &mut Writer) -> Result<()> {
        blocks::write(table, writer)
    }

    fn read_entries(&self, postings: &Postings, bucket: u32, entries: &[u8], take: &mut TakePosting) -> Result<()> {
        blocks::read(postings, bucket, entries, take)
    }

    fn advice(&self, _: &Recipe) -> Advice {
        Advice { can_split_buckets: false, ..Advice::USUAL }
    }

    fn plan(&self, manifest: &Manifest, calibration: &Calibration, demand: Demand) -> Plan {
        // Each step along the links would be a round trip.
        let by_links = links::plan(manifest, calibration, demand).filter(|plan| !demand.is_distant || plan.is_forced);
        by_links.unwrap_or_else(|| {
            plan::choose(
                manifest,
                calibration,
                demand,
                calibration.curves.len() > links::FIRST_CURVE && !demand.is_distant,
            )
        })
    }
}
