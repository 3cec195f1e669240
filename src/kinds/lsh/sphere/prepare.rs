//! Standardising, reducing and whitening. They serve hashing only: exact distances use the rows as they were given.

use serde::{Deserialize, Serialize};

use crate::kernels::{Kernel, Matrix};
use crate::kinds::lsh::axes::Axes;
use crate::kinds::shared::{Space, Trainer};
use crate::types::Result;

/// No direction is stretched more than this against another: one with hardly any variance holds only noise.
const MOST_STRETCH: f32 = 1e6;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Preparation {
    /// A factor for each column.
    Scales(Vec<f32>),
    /// A row for each dimension that is kept, with any scaling folded in.
    Axes(Matrix),
}

impl Preparation {
    pub fn fits(&self, dim: usize) -> bool {
        match self {
            Preparation::Scales(scales) => scales.len() == dim,
            Preparation::Axes(axes) => axes.has_width(dim),
        }
    }

    /// The length of a prepared row.
    pub fn width(&self) -> usize {
        match self {
            Preparation::Scales(scales) => scales.len(),
            Preparation::Axes(axes) => axes.rows(),
        }
    }

    pub fn apply(&self, kernel: Kernel, points: &[f32], out: &mut Vec<f32>) {
        match self {
            Preparation::Scales(scales) => {
                out.clear();
                out.extend(points.iter().zip(scales.iter().cycle()).map(|(value, scale)| value * scale));
            }
            Preparation::Axes(axes) => axes.apply(kernel, axes.rows(), points, out),
        }
    }
}

/// The factors that bring each deviation to the least of them, so that no value grows.
fn evening(deviations: &[f32]) -> Vec<f32> {
    let floor = deviations.iter().fold(f32::MIN_POSITIVE, |floor, deviation| floor.max(deviation / MOST_STRETCH));
    let least = deviations.iter().copied().filter(|&deviation| deviation >= floor).fold(f32::MAX, f32::min);
    deviations.iter().map(|&deviation| if deviation >= floor { least / deviation } else { 0.0 }).collect()
}

pub fn fit(trainer: &Trainer, space: &Space, rng: &mut impl rand::Rng) -> Result<Option<Preparation>> {
    let (options, dim) = (trainer.recipe.spheres, trainer.dim);
    let mut points = space.tame_sample(trainer, Axes::sample_size(dim));
    let mut scales = vec![1.0; dim];
    if options.standardise {
        let mut squares = vec![0.0; dim];
        points.chunks(dim).for_each(|point| squares.iter_mut().zip(point).for_each(|(sum, v)| *sum += v * v));
        scales = evening(&squares.into_iter().map(f32::sqrt).collect::<Vec<_>>());
        points.iter_mut().zip(scales.iter().cycle()).for_each(|(value, scale)| *value *= scale);
    }
    if !options.whiten && !(1..dim).contains(&options.reduce) {
        return Ok(options.standardise.then_some(Preparation::Scales(scales)));
    }
    let count = options.reduce.min(dim);
    let axes = Axes::find(trainer, &points, count, rng)?;
    let weights = if options.whiten { evening(&axes.deviations) } else { vec![1.0; count] };
    let value = |axis: usize, column: usize| weights[axis] * axes.vectors[axis * dim + column] * scales[column];
    Ok(Some(Preparation::Axes(Matrix::from_fn(count, dim, value))))
}

/// The whole sample, prepared.
pub fn sample(trainer: &Trainer, space: &Space, preparation: Option<&Preparation>) -> Vec<f32> {
    let pieces = trainer.workers.map(0..trainer.sample.len(), 64, |range| {
        let (mut placed, mut prepared) = (Vec::new(), Vec::new());
        space.place_all(trainer.kernel, trainer.sample[range].iter().copied(), &mut placed);
        let Some(preparation) = preparation else { return placed };
        preparation.apply(trainer.kernel, &placed, &mut prepared);
        prepared
    });
    pieces.concat()
}
