//! What a query knows beyond its own bits: how far it lies from each boundary.
//!
//! A neighbour's code differs where the query is near a boundary, and a stranger's anywhere. So a sum over the differing bits,
//! weighted by those gaps, tells them apart better than a count.

use crate::kernels::{Kernel, WEIGHT_BITS};

/// The weight of a bit whose gap is the mean one.
const MEAN_WEIGHT: f32 = 2.5;

#[derive(Default)]
pub struct Weights {
    /// For each bit of a weight, from the lowest, a code with that bit of every weight.
    planes: Vec<u8>,
}

impl Weights {
    /// Starts again, for a query with these gaps, whose code takes `width` bytes.
    pub fn aim(&mut self, gaps: &[f32], width: usize) {
        let mean = (gaps.iter().map(|gap| f64::from(gap.abs())).sum::<f64>() / gaps.len() as f64) as f32;
        self.planes.clear();
        self.planes.resize(WEIGHT_BITS * width, 0);
        let per_gap = MEAN_WEIGHT / mean;
        for (byte, gaps) in gaps.chunks(8).enumerate() {
            let weight = |gap: &f32| ((gap.abs() * per_gap + 0.5) as u8).min((1 << WEIGHT_BITS) - 1);
            let weights = gaps.iter().rfold(0, |weights, gap| weights << 8 | u64::from(weight(gap)));
            for bit in 0..WEIGHT_BITS {
                // The product gathers one bit of each byte in its top byte.
                let gathered = (weights >> bit & 0x0101_0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080);
                self.planes[bit * width + byte] = (gathered >> 56) as u8;
            }
        }
    }

    /// For each of `codes`, the weight of the bits in which it differs from `query`.
    pub fn weigh(&self, kernel: Kernel, query: &[u8], codes: &[u8], out: &mut [u16]) {
        kernel.weighted_hamming(query, &self.planes, codes, out);
    }
}
