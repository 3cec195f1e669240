//! Seeded vectors.

use lshdb::Rows;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

#[derive(Clone)]
pub struct Data {
    pub values: Vec<f32>,
    pub dim: usize,
}

impl Data {
    pub fn of<const DIM: usize>(rows: &[[f32; DIM]]) -> Self {
        Data { values: rows.as_flattened().to_vec(), dim: DIM }
    }

    pub fn gaussian(rows: usize, dim: usize, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        Data { values: (0..rows * dim).map(|_| rng.sample(StandardNormal)).collect(), dim }
    }

    /// Overlapping clusters, so that a query's neighbours lie in more than one bucket. Row `i` is in cluster `i % 50`.
    pub fn clustered(rows: usize, dim: usize, seed: u64) -> Self {
        let centres = Data::gaussian(50, dim, !seed);
        Data::gaussian(rows, dim, seed).map(|row, column, value| centres.row(row % 50)[column] + 0.6 * value)
    }

    /// Replaces each value with `change(row, column, value)`.
    pub fn map(mut self, change: impl Fn(usize, usize, f32) -> f32) -> Self {
        let dim = self.dim;
        self.values.iter_mut().enumerate().for_each(|(at, value)| *value = change(at / dim, at % dim, *value));
        self
    }

    /// The rows but the last `count`, and those: queries from the same source that are not in the index.
    pub fn hold_out(mut self, count: usize) -> (Data, Data) {
        let queries = Data { values: self.values.split_off((self.len() - count) * self.dim), dim: self.dim };
        (self, queries)
    }

    pub fn len(&self) -> usize {
        self.values.len() / self.dim
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.dim..][..self.dim]
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows::new(&self.values, self.dim).unwrap()
    }
}
