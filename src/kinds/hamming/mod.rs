//! The `majority` family, for bit strings: an inverted file whose centroids are bit strings too.
//!
//! A row's code is the row itself, and there is one table. So a bucket's codes lie side by side, and a scan of them by
//! population counts gives exact distances at the speed of memory.

mod centroids;
pub mod join;
mod search;

use std::cell::RefCell;

use rand_chacha::ChaCha8Rng;

use self::centroids::Centroids;
use super::interface::{Efforts, Kind, Model, Needs, Neighbours, Task};
use super::shared::{
    Code, Costs, Demand, Hashes, Key, Layout, Plan, SCATTERED_CODE_COST, Trainer, bits_for, check_shape,
};
use crate::format::{Calibration, Manifest, Recipe, Shape, decode_parameters, encode_record};
use crate::kernels::Kernel;
use crate::scoring::Nearest;
use crate::types::{Content, Result, Route, RowKind, ensure};

/// Its place among the format's records of parameters.
const RECORD: u8 = 3;
/// Distances are counted in 16 bits.
const MOST_BYTES: usize = 4096;
const SAMPLE_PER_CENTROID: usize = 64;

thread_local!(static SCRATCH: RefCell<search::Scratch> = RefCell::default());

pub struct Hamming;

impl Kind for Hamming {
    fn row_kind(&self) -> RowKind {
        RowKind::Bits
    }

    fn check(&self, recipe: &Recipe, dim: usize) -> Result<()> {
        ensure!(dim <= MOST_BYTES, "a bit string takes at most {MOST_BYTES} bytes, not {dim}");
        check_shape(recipe, [1..=1, 1..=20, 8 * dim..=8 * dim])
    }

    fn shape(&self, recipe: &Recipe, dim: usize, rows: usize, trainable: usize) -> Shape {
        // The centroids stay in the cache, and so cost less to scan than rows do.
        let balanced = (8 * rows.isqrt()).min(rows / 64);
        let buckets = recipe.key_bits.map_or(balanced, |bits| 1 << bits).min(trainable).max(1);
        Shape { tables: 1, key_bits: bits_for(buckets).max(1), code_bits: 8 * dim, buckets }
    }

    fn needs(&self, _: &Recipe, shape: Shape, _: usize, rows: usize) -> Needs {
        let training_rows = shape.buckets * SAMPLE_PER_CENTROID;
        let memory = (training_rows.min(rows) + shape.buckets) * (shape.code_bytes() + 40);
        Needs { training_rows, memory, memory_per_search: 0, truth: Plan::forced(Route::Codes, 0.0) }
    }

    fn train(&self, trainer: &Trainer, _: &mut ChaCha8Rng) -> Result<Vec<u8>> {
        Ok(encode_record(&(RECORD, centroids::train(trainer)?)))
    }

    fn load(&self, kernel: Kernel, &Manifest { shape, .. }: &Manifest, parameters: &[u8]) -> Option<Box<dyn Model>> {
        let codes: Vec<u8> = decode_parameters(RECORD, parameters)?;
        (codes.len() == shape.buckets * shape.code_bytes()).then(|| Box::new(Centroids { kernel, shape, codes }) as _)
    }

    fn layout(&self, &Manifest { shape, dim, .. }: &Manifest) -> Option<Layout> {
        ((shape.tables, shape.code_bits) == (1, 8 * dim)).then(|| Layout::of_positions(shape))
    }

    fn half_step(&self, from: f32, ahead: f32, behind: f32) -> f32 {
        (from as u8 ^ ((ahead as u8 ^ behind as u8) & 0b0101_0101)).into()
    }

    fn plan(&self, manifest: &Manifest, calibration: &Calibration, demand: Demand) -> Plan {
        let candidate = manifest.shape.code_bytes() as f64 / 4.0;
        let codes = Some(manifest.hashed_rows().min(demand.admitted * SCATTERED_CODE_COST) as f64 * candidate);
        let plan = Plan::cheapest(manifest, calibration, demand, Costs { candidate, codes });
        // The codes are exact too, and quicker unless the index is tiny.
        let is_long_way = plan.route == Route::Exact && demand.index_rows > 1024;
        if is_long_way { Plan::by(Route::Codes, demand) } else { plan }
    }
}

impl Model for Centroids {
    fn encode(&self, rows: Content, out: &mut Vec<u8>) {
        self.assign(rows, |bucket, _, code| out.extend(bucket.to_ne_bytes().iter().chain(code)));
    }

    fn describe(&self, rows: Content) -> Vec<Hashes> {
        let mut all = Vec::new();
        self.assign(rows, |bucket, distance, code| {
            let (values, bytes) = (vec![bucket.into()], bucket.to_le_bytes().into());
            let code = Code { measures: Vec::new(), bytes: code[..self.shape.code_bits / 8].into() };
            let key = Key { measures: vec![distance.into()], values, bytes, bucket };
            all.push(Hashes { keys: vec![key], codes: vec![code] });
        });
        all
    }

    fn search(&self, task: Task, searches: &mut [Nearest]) -> Result<Vec<usize>> {
        let search = |nearest| SCRATCH.with_borrow_mut(|scratch| scratch.search(self, task, nearest));
        searches.iter_mut().try_for_each(search).map(|()| Vec::new())
    }

    fn observe(&self, _: Task, query: &[f32], neighbours: &Neighbours) -> Result<Efforts> {
        Ok(vec![search::observe(self, query, neighbours)])
    }
}
