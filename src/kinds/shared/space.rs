//! The space in which rows are hashed. Exact distances never use it: they use the rows as they were given.

use serde::{Deserialize, Serialize};

use super::Trainer;
use crate::kernels::{Kernel, norm_f64};
use crate::types::Metric;

/// Values up to this size can be squared and summed in float32, at any dimension.
const LARGEST: f64 = (1u64 << 40) as f64;
/// Typical values are near 1.
const WILD: f32 = 1024.0;

/// Takes rows to unit length (cosine) or scales them all to a typical size near 1, and then subtracts an origin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Space {
    unit_length: bool,
    /// A power of two, so that scaling rounds nothing.
    scale: f32,
    origin: Vec<f32>,
}

impl Space {
    /// A space for the sample. If `centred`, its origin is their mean, wild outliers aside.
    pub fn fit(trainer: &Trainer, centred: bool) -> Self {
        let Trainer { kernel, dim, .. } = *trainer;
        let sample = &trainer.sample[..trainer.sample.len().min(20_000)];
        let unit_length = trainer.recipe.metric == Metric::Cosine;
        let mut sizes: Vec<f32> =
            sample.iter().map(|row| kernel.largest_magnitude(row)).filter(|&size| size > 0.0).collect();
        sizes.sort_unstable_by(f32::total_cmp);
        let typical = sizes.get(sizes.len() / 2).filter(|_| !unit_length).map_or(1.0, |size| size.clamp(1e-37, 1e37));
        let power_of_two = f32::from_bits(typical.to_bits() & 0x7f80_0000);
        let mut space = Space { unit_length, scale: 1.0 / power_of_two, origin: vec![0.0; dim] };
        if centred {
            let (mut sum, mut count, mut placed) = (vec![0.0; dim], 0.0, Vec::new());
            for row in sample {
                space.place(kernel, row, &mut placed);
                if kernel.largest_magnitude(&placed) < WILD {
                    sum.iter_mut().zip(&placed).for_each(|(sum, &value)| *sum += f64::from(value));
                    count += 1.0;
                }
            }
            space.origin = sum.iter().map(|sum| (sum / f64::max(count, 1.0)) as f32).collect();
        }
        space
    }

    pub fn dim(&self) -> usize {
        self.origin.len()
    }

    pub fn fits(&self, dim: usize) -> bool {
        self.origin.len() == dim
    }

    /// Replaces `out` with the row's place in this space. Returns false for an outlier so large that it had to be
    /// drawn in toward the origin, which keeps its direction but not its distances.
    pub fn place(&self, kernel: Kernel, row: &[f32], out: &mut Vec<f32>) -> bool {
        out.clear();
        self.append(kernel, row, out)
    }

    /// Replaces `out` with the place of each row in turn.
    pub fn place_all<'a>(&self, kernel: Kernel, rows: impl Iterator<Item = &'a [f32]>, out: &mut Vec<f32>) {
        out.clear();
        rows.for_each(|row| _ = self.append(kernel, row, out));
    }

    /// The places of up to `most` rows of the sample, without the wild outliers that would rule any mean or variance.
    pub fn tame_sample(&self, trainer: &Trainer, most: usize) -> Vec<f32> {
        let (mut points, mut placed) = (Vec::new(), Vec::new());
        for row in trainer.sample.iter().take(most) {
            self.place(trainer.kernel, row, &mut placed);
            if trainer.kernel.largest_magnitude(&placed) < WILD {
                points.extend(&placed);
            }
        }
        points
    }

    fn append(&self, kernel: Kernel, row: &[f32], out: &mut Vec<f32>) -> bool {
        let (scale, faithful) = if self.unit_length {
            (1.0 / norm_f64(kernel, row), true)
        } else {
            let most = LARGEST / f64::from(kernel.largest_magnitude(row));
            (most.min(self.scale.into()), f64::from(self.scale) <= most)
        };
        let start = out.len();
        out.extend(row);
        kernel.scale_and_shift(scale, &self.origin, &mut out[start..]);
        faithful
    }

    /// Replaces `out` with the unit vector along `query`, which is not zero. Returns `(a, b)` such that
    /// `−out · place(row) = a · (−query · row) + b`.
    pub fn direction(&self, kernel: Kernel, query: &[f32], out: &mut Vec<f32>) -> (f64, f64) {
        let inverse = 1.0 / norm_f64(kernel, query);
        out.clear();
        out.extend(query.iter().map(|&value| (f64::from(value) * inverse) as f32));
        (f64::from(self.scale) * inverse, kernel.dot(out, &self.origin).into())
    }

    /// The squared distance in this space between rows that are `distance` apart by l2 or cosine.
    pub fn squared(&self, distance: f64) -> f64 {
        let scaled = distance * f64::from(self.scale);
        if self.unit_length { 2.0 * distance } else { scaled * scaled }
    }
}
