//! Random hyperplanes (SimHash): two rows at an angle θ fall on the same side of one with probability 1 − θ/π.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::kernels::Kernel;
use crate::types::Element;

/// Half precision halves what a query must read, and leaves the coordinates Gaussian to three digits.
const NORMALS: Element = Element::F16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Planes {
    #[serde(with = "serde_bytes")]
    normals: Vec<u8>,
}

impl Planes {
    /// Gaussian coordinates make every direction equally likely, which ±1 would not.
    pub fn random(count: usize, dim: usize, rng: &mut impl rand::Rng) -> Self {
        let mut normals = Vec::new();
        for _ in 0..count {
            let normal: Vec<f32> = (0..dim).map(|_| rng.sample(StandardNormal)).collect();
            NORMALS.encode(&normal, &mut normals);
        }
        Planes { normals }
    }

    pub fn fit(&self, count: usize, dim: usize) -> bool {
        self.normals.len() == count * dim * NORMALS.size()
    }

    /// Appends the dot product of `vector` with each normal.
    pub fn project(&self, kernel: Kernel, vector: &[f32], out: &mut Vec<f32>) {
        out.extend(kernel.project(NORMALS, &self.normals, vector));
    }
}
