//! Principal axes, and random rotations.

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::kernels::{Kernel, Matrix, norm_f64};
use crate::kinds::shared::Trainer;
use crate::types::{Result, Stage};

/// Principal axes that are ever found. Beyond this, they cost more to apply than they save.
pub const MOST_AXES: usize = 256;
/// Orthogonal iteration is slow only to tell apart axes of nearly equal variance, which hash equally well.
const ITERATIONS: usize = 10;
const SAMPLE_ROWS: usize = 4096;
const SAMPLE_VALUES: usize = 1 << 25;

pub fn gaussian(count: usize, rng: &mut impl rand::Rng) -> Vec<f32> {
    (0..count).map(|_| rng.sample(StandardNormal)).collect()
}

/// Gram–Schmidt, in order. A vector that the earlier ones span is replaced by a random one.
fn orthonormalise(kernel: Kernel, vectors: &mut [f32], dim: usize, rng: &mut impl rand::Rng) {
    for start in (0..vectors.len()).step_by(dim) {
        let (earlier, rest) = vectors.split_at_mut(start);
        let vector = &mut rest[..dim];
        loop {
            let before = norm_f64(kernel, vector);
            for other in earlier.chunks_exact(dim) {
                let along = kernel.dot(vector, other);
                vector.iter_mut().zip(other).for_each(|(value, other)| *value -= along * other);
            }
            let after = norm_f64(kernel, vector);
            if after <= 1e-5 * before {
                vector.copy_from_slice(&gaussian(dim, rng));
                continue;
            }
            vector.iter_mut().for_each(|value| *value = (f64::from(*value) / after) as f32);
            // Where most of it cancelled, what is left is largely rounding, and needs another pass.
            if after > 0.1 * before {
                break;
            }
        }
    }
}

/// Orthonormal vectors, by falling variance of the data along them.
pub struct Axes {
    pub vectors: Vec<f32>,
    pub deviations: Vec<f32>,
}

impl Axes {
    /// How many of the sample's rows [`Axes::find`] should be given.
    pub fn sample_size(dim: usize) -> usize {
        SAMPLE_ROWS.min(SAMPLE_VALUES / dim)
    }

    /// The first `count` principal axes of `points`, whose mean is the origin.
    pub fn find(trainer: &Trainer, points: &[f32], count: usize, rng: &mut impl rand::Rng) -> Result<Self> {
        let Trainer { kernel, dim, .. } = *trainer;
        let zeros = vec![0.0; dim];
        let points = if points.is_empty() { &zeros } else { points };
        let rows = points.len() / dim;
        let by_row = Matrix::pack(points, dim);
        let by_column = Matrix::from_fn(dim, rows, |column, row| points[row * dim + column]);
        let mut vectors = gaussian(count * dim, rng);
        for _ in 0..ITERATIONS {
            // There is no progress to show, but the listener may want to stop.
            trainer.progress.report(Stage::Training, 0, 1)?;
            vectors = trainer.multiply(&by_column, &trainer.multiply(&by_row, &vectors));
            orthonormalise(kernel, &mut vectors, dim, rng);
        }
        let along = trainer.multiply(&by_row, &vectors);
        let deviations =
            along.chunks(rows).map(|dots| (norm_f64(kernel, dots) / (rows as f64).sqrt()) as f32).collect();
        Ok(Axes { vectors, deviations })
    }

    /// `count` orthonormal vectors, drawn uniformly from the span of the first `span` axes.
    pub fn rotated(&self, trainer: &Trainer, span: usize, count: usize, rng: &mut impl rand::Rng) -> Vec<f32> {
        let mut weights = gaussian(count * span, rng);
        orthonormalise(trainer.kernel, &mut weights, span, rng);
        let by_column = Matrix::from_fn(trainer.dim, span, |column, axis| self.vectors[axis * trainer.dim + column]);
        trainer.multiply(&by_column, &weights)
    }
}
