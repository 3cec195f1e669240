//! What a kind is told of a join, and what it gives one. The hashes are random, not trained, so a join's recall follows
//! from their probabilities, whatever the data.

use super::probability::tables_for;
use crate::kernels::{Kernel, Measure};
use crate::types::{Element, Metric};

pub const JOIN_CODE_BYTES: usize = 32;

pub struct Join<'a> {
    pub kernel: Kernel,
    pub metric: Metric,
    pub dim: usize,
    pub radius: f64,
    /// The probability with which a pair at the radius must share a key.
    pub recall: f64,
    pub seed: u64,
    /// Some of the vectors, and about how many distinct ones there are in all.
    pub sample: &'a [f32],
    pub rows: f64,
}

/// Takes a row's key in each table, and its code.
pub type KeepSketch<'a> = dyn FnMut(&mut dyn Iterator<Item = u32>, &[u8]) + 'a;
type Sketch = dyn Fn(&[&[u8]], &mut KeepSketch) + Send + Sync;

pub struct Sketcher {
    pub tables: usize,
    /// The probability that a bit of the code differs for a pair at the radius.
    pub differs: f64,
    /// Hashes each of some rows: the bytes of its float32 values, or of its items' hashes.
    pub sketch: Box<Sketch>,
}

impl Join<'_> {
    /// Those between the rows of the sample, in order.
    pub fn distances(&self) -> Vec<f64> {
        let rows = || self.sample.chunks(self.dim);
        let from = |(before, row)| {
            let measure = Measure::new(self.kernel, self.metric, Element::F32, row);
            rows()
                .take(before)
                .map(move |other| f64::from(measure.distance(zerocopy::IntoBytes::as_bytes(other)) as f32))
        };
        let mut distances: Vec<f64> = rows().enumerate().flat_map(from).collect();
        distances.sort_unstable_by(f64::total_cmp);
        distances
    }

    /// The values in a key, and the tables, that cost least. A value agrees with probability `near` for a pair at the
    /// radius, and with each of `others` for a sample of the pairs beyond it. No values at all compares every two codes.
    pub fn cheapest(&self, near: f64, others: &[f64]) -> (usize, usize) {
        const MOST_FUNCTIONS: usize = 4096;
        /// Nanoseconds, roughly: for a row in a table, for a pair in a bucket, and for a multiplication.
        const COSTS: (f64, f64, f64) = (25.0, 0.7, 0.012);
        let mut together = vec![1.0; others.len()];
        let costs = (0..=32).map(|key_bits| {
            let tables = tables_for(near, key_bits, self.recall);
            let shared = together.iter().sum::<f64>() / others.len().max(1) as f64;
            together.iter_mut().zip(others).for_each(|(together, probability)| *together *= probability);
            let hashing = key_bits as f64 * (1.0 + COSTS.2 * self.dim as f64);
            (tables as f64 * (hashing + COSTS.0 + COSTS.1 * shared * self.rows / 2.0), (key_bits, tables))
        });
        let allowed = costs.filter(|&(_, (key_bits, tables))| tables.saturating_mul(key_bits) <= MOST_FUNCTIONS);
        allowed.min_by(|a, b| a.0.total_cmp(&b.0)).map_or((0, 1), |(_, shape)| shape)
    }
}
