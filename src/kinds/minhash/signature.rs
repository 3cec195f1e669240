//! A set's least hashes, its keys and its code.

use rand::RngExt;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::IntoBytes;

use crate::format::Shape;
use crate::kernels::Kernel;
use crate::kinds::shared::probability::tables_for;
use crate::types::limits::{MAX_KEY_BITS, MAX_TABLES};

/// Longer bands let fewer far pairs through, but need more tables. This bounds the hash values that they take.
const MOST_VALUES: usize = 320;

/// The values in a band, and the bands, that find a pair of this similarity with probability `recall`.
pub fn bands_for(threshold: f64, recall: f64, tables: Option<usize>) -> (usize, usize) {
    let fits = |&(size, needed): &(usize, usize)| {
        tables.map_or(needed.saturating_mul(size) <= MOST_VALUES, |tables| needed <= tables)
    };
    let mut shapes = (1..=MAX_KEY_BITS).rev().map(|size| (size, tables_for(threshold, size, recall)));
    let (size, needed) = shapes.find(fits).unwrap_or((1, MAX_TABLES));
    (size, tables.unwrap_or(needed.min(MAX_TABLES)))
}

/// Function `i` takes the low 32 bits `x` of an item's hash to `(x ^ masks[i]) · multipliers[i]`, modulo 2³².
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Permutations {
    pub(super) masks: Vec<u32>,
    pub(super) multipliers: Vec<u32>,
}

#[derive(Default)]
pub struct Signature {
    /// The least hash under each function.
    pub values: Vec<u32>,
    /// One a table.
    pub keys: Vec<u64>,
    pub code: Vec<u8>,
}

/// The keys and the code draw on the same values, which only makes the code kinder to a pair that shares a key.
fn functions(shape: Shape) -> usize {
    shape.code_bits.max(shape.tables * shape.key_bits)
}

impl Permutations {
    pub fn draw(shape: Shape, rng: &mut impl rand::Rng) -> Self {
        let (masks, multipliers) =
            (0..functions(shape)).map(|_| (rng.random::<u32>(), rng.random::<u32>() | 1)).unzip();
        Permutations { masks, multipliers }
    }

    pub(super) fn fits(&self, shape: Shape) -> bool {
        self.masks.len() == functions(shape) && self.multipliers.len() == functions(shape)
    }

    /// Fills the signature, the keys and the code for a set that is not empty.
    pub fn hash(&self, kernel: Kernel, shape: Shape, items: &[u64], out: &mut Signature) {
        out.values.resize(self.masks.len(), 0);
        kernel.least_hashes(&self.masks, &self.multipliers, items, &mut out.values);
        out.finish(kernel, shape);
    }
}

impl Signature {
    /// Makes the keys and the code of the values.
    pub fn finish(&mut self, kernel: Kernel, shape: Shape) {
        let Signature { values, keys, code } = self;
        keys.clear();
        keys.extend(values.chunks_exact(shape.key_bits).take(shape.tables).map(|band| xxh3_64(band.as_bytes())));
        code.clear();
        code.resize(shape.code_bytes(), 0);
        kernel.pack_mixed_bits(&values[..shape.code_bits], code);
    }
}
