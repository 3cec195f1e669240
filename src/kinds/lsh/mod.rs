//! The `hyperplane`, `sphere` and `pstable` families: many independent hash tables, searched by multi-probe.
//!
//! Their postings hold positions alone, and all tables share one code a row.

mod angles;
mod axes;
mod effort;
mod functions;
mod hyperplane;
pub mod join;
mod probes;
mod pstable;
mod search;
mod sphere;
mod weights;

use std::cell::RefCell;

use rand_chacha::ChaCha8Rng;

pub use self::angles::{Agreement, Angle};
use self::functions::{Cuts, Functions, Hashed};
use super::interface::{Advice, Efforts, Kind, Model, Needs, Neighbours, Task};
use super::shared::{
    Code, Costs, Demand, Hashes, Key, Layout, Plan, Postings, SMALLEST_SAMPLE, Trainer, bits_for, cannot_serve,
    check_shape,
};
use crate::format::{Calibration, Manifest, Planes, Recipe, Shape, decode_parameters, encode_record};
use crate::kernels::Kernel;
use crate::scoring::Nearest;
use crate::types::limits::{MAX_CODE_BITS, MAX_KEY_BITS, MAX_TABLES};
use crate::types::{Content, Family, Metric, Result, Route, ensure};

/// Its place among the format's records of parameters.
const RECORD: u8 = 1;

thread_local!(static CANDIDATES: RefCell<search::Candidates> = RefCell::default());

pub struct Lsh;

impl Kind for Lsh {
    fn check(&self, recipe: &Recipe, _: usize) -> Result<()> {
        let Recipe { family, metric, .. } = *recipe;
        match (family, metric) {
            (Family::Hyperplane, Metric::Ip) => Err(cannot_serve(recipe, "signs say nothing about length")),
            (_, Metric::Ip) => Err(cannot_serve(recipe, "it keeps near rows together, not long ones")),
            (Family::Pstable, Metric::Cosine) => Err(cannot_serve(recipe, "its bands measure length, not angle")),
            _ => sphere::check(recipe.spheres),
        }?;
        ensure!(
            recipe.planes() != Planes::Random || metric == Metric::Cosine,
            "random planes cannot serve {metric}, because they see only angles about the origin; use centred planes"
        );
        let width = recipe.band_width.unwrap_or(1.0);
        ensure!(width > 0.0 && width.is_finite(), "the band width must be above 0, not {width}");
        check_shape(recipe, [1..=MAX_TABLES, 1..=MAX_KEY_BITS, 1..=MAX_CODE_BITS])
    }

    fn shape(&self, recipe: &Recipe, _: usize, rows: usize, _: usize) -> Shape {
        let key_bits = recipe.key_bits.unwrap_or(bits_for(rows / 64).max(2));
        // Keys that outnumber the rows share lists, so that a table's size follows the rows alone.
        let buckets =
            1 << bits_for(rows).max(1).min(if recipe.family == Family::Pstable { MAX_KEY_BITS } else { key_bits });
        Shape { tables: recipe.tables.unwrap_or(16), key_bits, code_bits: recipe.code_bits.unwrap_or(256), buckets }
    }

    fn needs(&self, recipe: &Recipe, shape: Shape, dim: usize, rows: usize) -> Needs {
        let training_rows = if recipe.family == Family::Sphere { sphere::SAMPLE_ROWS } else { 4 * SMALLEST_SAMPLE };
        // A search may compare its code with that of every row.
        let memory = (12 * rows).max(4 * dim * (training_rows.min(rows) + shape.functions()));
        Needs { training_rows, memory, memory_per_search: 0, truth: Plan::EXACT }
    }

    fn train(&self, trainer: &Trainer, rng: &mut ChaCha8Rng) -> Result<Vec<u8>> {
        Ok(encode_record(&(RECORD, Functions::train(trainer, rng)?)))
    }

    fn load(&self, kernel: Kernel, manifest: &Manifest, parameters: &[u8]) -> Option<Box<dyn Model>> {
        let (functions, shape): (Functions, _) = (decode_parameters(RECORD, parameters)?, manifest.shape);
        let fits = functions.fit(manifest.recipe.family, shape, manifest.dim);
        fits.then(|| Box::new(Trained { kernel, shape, functions }) as _)
    }

    fn layout(&self, manifest: &Manifest) -> Option<Layout> {
        Layout::of_keys(manifest.shape)
    }

    fn advice(&self, recipe: &Recipe) -> Advice {
        let for_lopsided_bits = match (recipe.family, recipe.planes()) {
            (Family::Hyperplane, Planes::Random) => {
                "The rows lie to one side of the origin: use centred planes, or the sphere family."
            }
            (Family::Pstable, _) => {
                "The code's bands are wide for these rows, so another family may serve better: compare them."
            }
            _ => Advice::USUAL.for_lopsided_bits,
        };
        // In the other families the options of spheres keep their defaults, and so this share is a half.
        Advice { share_of_ones: recipe.spheres.share as f32, for_lopsided_bits, ..Advice::USUAL }
    }

    fn plan(&self, manifest: &Manifest, calibration: &Calibration, demand: Demand) -> Plan {
        let code_bytes = manifest.shape.code_bytes() as f64;
        let is_measured =
            effort::Effort::new(calibration, Plan::forced(Route::Codes, (1.0 - demand.recall) as f32)).is_some();
        let codes = is_measured.then_some(manifest.hashed_rows() as f64 * search::scanning_cost(manifest));
        Plan::cheapest(manifest, calibration, demand, Costs { candidate: code_bytes + 96.0, codes })
    }
}

struct Trained {
    kernel: Kernel,
    shape: Shape,
    functions: Functions,
}

impl Model for Trained {
    fn encode(&self, rows: Content, out: &mut Vec<u8>) {
        self.functions.hash(self.kernel, self.shape, rows.vectors(), &mut Hashed::default(), |hashed| {
            out.extend(hashed.keys.iter().flat_map(|&key| self.shape.bucket_of(key).to_ne_bytes()));
            out.extend(&hashed.code);
        });
    }

    fn describe(&self, rows: Content) -> Vec<Hashes> {
        let (shape, mut all) = (self.shape, Vec::new());
        let key_bytes = if self.has_bit_keys() { shape.key_bits.div_ceil(8) } else { 8 };
        self.functions.hash(self.kernel, shape, rows.vectors(), &mut Hashed::default(), |hashed| {
            let keys = hashed.keys.iter().enumerate().map(|(table, &key)| Key {
                measures: hashed.values[shape.key_functions(table)].to_vec(),
                values: self.functions.key_values(shape, hashed, table),
                bytes: key.to_le_bytes()[..key_bytes].to_vec(),
                bucket: shape.bucket_of(key),
            });
            let (measures, bytes) = (&hashed.values[..shape.code_bits], &hashed.code[..shape.code_bits.div_ceil(8)]);
            let code = Code { measures: measures.into(), bytes: bytes.into() };
            all.push(Hashes { keys: keys.collect(), codes: vec![code] });
        });
        all
    }

    fn search(&self, task: Task, searches: &mut [Nearest]) -> Result<Vec<usize>> {
        let mut unserved = Vec::new();
        for (number, nearest) in searches.iter_mut().enumerate() {
            let is_served = CANDIDATES.with_borrow_mut(|found| found.search(task, &self.functions, nearest))?;
            unserved.extend((!is_served).then_some(number));
        }
        Ok(unserved)
    }

    /// Only planes have a scale.
    fn bucket_offsets(&self, postings: &Postings) -> Result<Vec<f32>> {
        matches!(self.functions.cuts, Cuts::Signs)
            .then(|| effort::usual_length(&postings.part, &self.functions))
            .into_iter()
            .collect()
    }

    fn observe(&self, task: Task, query: &[f32], neighbours: &Neighbours) -> Result<Efforts> {
        CANDIDATES.with_borrow_mut(|found| found.observe(task, &self.functions, query, neighbours))
    }

    fn band_width(&self) -> Option<f64> {
        if let Cuts::Bands(bands) = &self.functions.cuts { Some(bands.width(&self.functions.space)) } else { None }
    }

    fn has_bit_keys(&self) -> bool {
        self.band_width().is_none()
    }
}
