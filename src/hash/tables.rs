//! What the families with many independent tables have in common.

use serde::{Deserialize, Serialize};

use super::hyperplane::Planes;
use super::space::Space;
use super::{Shape, Trainer};
use crate::kernels::Kernel;

/// One hash function for each key bit of each table, then one for each bit of the shared code.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tables {
    space: Space,
    planes: Planes,
}

/// A row or a query, hashed.
#[derive(Debug, Default)]
pub struct Hashed {
    /// For each function, how far the vector is from its boundary. The bit is 1 from zero up.
    pub margins: Vec<f32>,
    /// One a table.
    pub keys: Vec<u64>,
    pub code: Vec<u8>,
    placed: Vec<f32>,
}

fn functions(shape: Shape) -> usize {
    shape.tables * shape.key_bits + shape.code_bits
}

impl Tables {
    pub(super) fn train(trainer: &Trainer, rng: &mut impl rand::Rng) -> Self {
        Tables { space: Space::fit(trainer, false), planes: Planes::random(functions(trainer.shape), trainer.dim, rng) }
    }

    pub(super) fn fit(&self, shape: Shape, dim: usize) -> bool {
        self.space.fits(dim) && self.planes.fit(functions(shape), dim)
    }

    pub fn hash(&self, kernel: Kernel, shape: Shape, row: &[f32], out: &mut Hashed) {
        self.space.place(kernel, row, &mut out.placed);
        out.margins.clear();
        self.planes.project(kernel, &out.placed, &mut out.margins);
        let (keys, code) = out.margins.split_at(shape.tables * shape.key_bits);
        out.keys.clear();
        out.keys.extend(keys.chunks_exact(shape.key_bits).map(|margins| {
            let mut key = [0; 8];
            kernel.pack_signs(margins, &mut key);
            u64::from_le_bytes(key)
        }));
        out.code.clear();
        out.code.resize(shape.code_bytes(), 0);
        kernel.pack_signs(code, &mut out.code);
    }
}

impl Shape {
    /// The list that holds a key's postings: the key itself if there is a list for each, else a hash of it.
    pub fn bucket_of(&self, key: u64) -> u32 {
        let bits = self.buckets.ilog2();
        if self.key_bits <= bits as usize {
            key as u32
        } else {
            (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as u32
        }
    }
}
