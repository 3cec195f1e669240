//! What a kind is given to train on, and the checks of what it was asked for.

use std::ops::{Range, RangeInclusive};

use crate::format::{Recipe, Shape};
use crate::kernels::{Kernel, Matrix};
use crate::types::{Error, Reporter, Result, Workers, ensure};

/// Enough rows for a mean and a scale.
pub const SMALLEST_SAMPLE: usize = 4096;

/// What training has to work with.
#[derive(Clone, Copy)]
pub struct Trainer<'a> {
    pub kernel: Kernel,
    pub workers: &'a Workers,
    pub progress: &'a Reporter,
    pub recipe: &'a Recipe,
    pub shape: Shape,
    pub dim: usize,
    /// Rows drawn from the whole input, in random order.
    pub sample: &'a [&'a [f32]],
    /// The bytes that may be spent on remembering what could be worked out again.
    pub memory: usize,
}

impl Trainer<'_> {
    /// [`Matrix::times`], on all workers.
    pub fn multiply(&self, matrix: &Matrix, points: &[f32]) -> Vec<f32> {
        let (width, count) = (matrix.width(), points.len() / matrix.width());
        let dots = |rows: Range<usize>| matrix.times(self.kernel, &points[rows.start * width..rows.end * width]);
        self.workers.map(0..count, (count / 8).clamp(16, 256).next_multiple_of(4), dots).concat()
    }
}

/// The bits that tell `count` things apart.
pub fn bits_for(count: usize) -> usize {
    count.next_power_of_two().ilog2() as usize
}

pub fn cannot_serve(Recipe { family, metric, .. }: &Recipe, reason: impl std::fmt::Display) -> Error {
    let other = metric.default_family();
    Error::Input(format!("the {family} family cannot serve {metric}, because {reason}; use the {other} family"))
}

/// Refuses tables, key bits and code bits outside these ranges.
pub fn check_shape(recipe: &Recipe, allowed: [RangeInclusive<usize>; 3]) -> Result<()> {
    let sizes = [("tables", recipe.tables), ("key bits", recipe.key_bits), ("code bits", recipe.code_bits)];
    for ((what, asked), allowed) in sizes.into_iter().zip(allowed) {
        let (family, least, most, asked) =
            (recipe.family, allowed.start(), allowed.end(), asked.unwrap_or(*allowed.start()));
        ensure!(allowed.contains(&asked), "the {family} family takes {least} to {most} {what}, not {asked}");
    }
    Ok(())
}
