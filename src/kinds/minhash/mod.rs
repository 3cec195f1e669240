//! The `minhash` family (Broder, 1997): the least of a random hash over two sets is the same with a probability equal
//! to their Jaccard similarity. A band of such values makes a key, and one bit of each the code (Li and König, 2010).

mod codes;
mod crowd;
mod crowds;
pub mod join;
mod lists;
mod measure;
mod search;
mod signature;

use std::cell::RefCell;

use rand_chacha::ChaCha8Rng;

use self::crowds::Crowds;
use self::signature::{Permutations, Signature, bands_for};
use super::interface::{Kind, Model, Needs, Task};
use super::shared::probability::tables_for;
use super::shared::{Code, Demand, Hashes, Key, Layout, Plan, Trainer, bits_for, check_shape};
use crate::format::{Calibration, Manifest, Recipe, Shape, decode_parameters, encode_record};
use crate::kernels::Kernel;
use crate::scoring::Nearest;
use crate::types::limits::{MAX_CODE_BITS, MAX_KEY_BITS, MAX_TABLES};
use crate::types::{Content, Result, Route, RowKind, Shingle, Shingler, ensure};

/// Its place among the format's records of parameters.
const RECORD: u8 = 2;
/// Below this, the most tables there can be would miss too many pairs.
pub const LEAST_THRESHOLD: f64 = 0.02;
/// What the bands find at their threshold: enough for a search at recall 0.99.
const BAND_RECALL: f64 = 0.992;
/// Up to this many bytes of documents, every search is exact.
const ALWAYS_EXACT_BYTES: usize = 64 << 10;

thread_local!(static SCRATCH: RefCell<search::Scratch> = RefCell::default());

pub struct Minhash;

impl Kind for Minhash {
    fn row_kind(&self) -> RowKind {
        RowKind::Documents
    }

    fn is_trained(&self) -> bool {
        false
    }

    fn filters_keys(&self) -> bool {
        true
    }

    fn check(&self, recipe: &Recipe, dim: usize) -> Result<()> {
        let threshold = recipe.threshold();
        ensure!(
            (LEAST_THRESHOLD..=1.0).contains(&threshold),
            "the threshold must be {LEAST_THRESHOLD} to 1, not {threshold}"
        );
        recipe.shingle().check()?;
        ensure!(
            self.row_kind().dims().contains(&dim),
            "jaccard compares texts or sets, which have no dimension, not vectors of {dim}"
        );
        check_shape(recipe, [1..=MAX_TABLES, 1..=MAX_KEY_BITS, 1..=MAX_CODE_BITS])
    }

    fn shape(&self, recipe: &Recipe, _: usize, rows: usize, _: usize) -> Shape {
        let threshold = recipe.threshold();
        let (key_bits, tables) = match recipe.key_bits {
            Some(size) => (size, recipe.tables.unwrap_or(tables_for(threshold, size, BAND_RECALL).min(MAX_TABLES))),
            None => bands_for(threshold, BAND_RECALL, recipe.tables),
        };
        // The code cheaply turns away the few strangers that share a list.
        Shape { tables, key_bits, code_bits: recipe.code_bits.unwrap_or(256), buckets: 1 << bits_for(rows / 4).max(1) }
    }

    fn needs(&self, _: &Recipe, _: Shape, _: usize, _: usize) -> Needs {
        Needs { training_rows: 0, memory: 0, memory_per_search: 0, truth: Plan::EXACT }
    }

    fn train(&self, trainer: &Trainer, rng: &mut ChaCha8Rng) -> Result<Vec<u8>> {
        Ok(encode_record(&(RECORD, Permutations::draw(trainer.shape, rng))))
    }

    fn load(&self, kernel: Kernel, manifest: &Manifest, parameters: &[u8]) -> Option<Box<dyn Model>> {
        let Manifest { recipe, shape, .. } = *manifest;
        let permutations = decode_parameters(RECORD, parameters).filter(|drawn: &Permutations| drawn.fits(shape))?;
        Some(Box::new(Drawn { kernel, shape, shingle: recipe.shingle(), permutations, crowds: Crowds::default() }))
    }

    fn layout(&self, manifest: &Manifest) -> Option<Layout> {
        Layout::of_keys(manifest.shape)
    }

    fn plan(&self, _: &Manifest, _: &Calibration, demand: Demand) -> Plan {
        let is_exact = demand.recall >= 1.0 || demand.index_bytes <= ALWAYS_EXACT_BYTES;
        Plan::by(if is_exact { Route::Exact } else { Route::Buckets }, demand)
    }
}

struct Drawn {
    kernel: Kernel,
    shape: Shape,
    shingle: Shingle,
    permutations: Permutations,
    crowds: Crowds,
}

impl Drawn {
    fn sign(&self, rows: Content, mut take: impl FnMut(&Signature)) {
        let (mut shingler, mut items, mut signature) = (Shingler::new(self.shingle), Vec::new(), Signature::default());
        for document in rows.documents() {
            shingler.items(document, &mut items);
            self.permutations.hash(self.kernel, self.shape, &items, &mut signature);
            take(&signature);
        }
    }
}

impl Model for Drawn {
    fn encode(&self, rows: Content, out: &mut Vec<u8>) {
        self.encode_with_keys(rows, out, &mut Vec::new());
    }

    fn encode_with_keys(&self, rows: Content, out: &mut Vec<u8>, all_keys: &mut Vec<u64>) {
        self.sign(rows, |Signature { keys, code, .. }| {
            all_keys.extend(keys);
            out.extend(keys.iter().flat_map(|&key| self.shape.bucket_of(key).to_ne_bytes()));
            out.extend(code);
        });
    }

    fn describe(&self, rows: Content) -> Vec<Hashes> {
        let (shape, mut all) = (self.shape, Vec::new());
        self.sign(rows, |Signature { values, keys, code }| {
            let keys = keys.iter().zip(values.chunks(shape.key_bits)).map(|(&key, band)| Key {
                measures: Vec::new(),
                values: band.iter().map(|&value| value.into()).collect(),
                bytes: key.to_le_bytes().into(),
                bucket: shape.bucket_of(key),
            });
            let code = Code { measures: Vec::new(), bytes: code[..shape.code_bits.div_ceil(8)].to_vec() };
            all.push(Hashes { keys: keys.collect(), codes: vec![code] });
        });
        all
    }

    fn search(&self, task: Task, searches: &mut [Nearest]) -> Result<Vec<usize>> {
        let search = |scratch: &mut _| search::search(task, &self.permutations, &self.crowds, searches, scratch);
        SCRATCH.with_borrow_mut(search).map(|()| Vec::new())
    }
}
