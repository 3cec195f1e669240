//! Hyperplanes (SimHash). Two rows at an angle θ fall on the same side of a random one with probability 1 − θ/π.

use super::axes::{Axes, MOST_AXES, gaussian};
use crate::format::{Planes, Shape};
use crate::kernels::Matrix;
use crate::kinds::shared::{Space, Trainer};
use crate::types::Result;

/// A key has few bits, which tell most when they come from the leading axes.
const MOST_KEY_AXES: usize = 64;

/// Returns the space, and the normals in it.
pub fn train(trainer: &Trainer, rng: &mut impl rand::Rng) -> Result<(Space, Matrix)> {
    let (kind, dim) = (trainer.recipe.planes(), trainer.dim);
    let space = Space::fit(trainer, kind != Planes::Random);
    let normals = match kind {
        // Gaussian coordinates make every direction equally likely, which ±1 would not.
        Planes::Random | Planes::Centred => gaussian(trainer.shape.functions() * dim, rng),
        Planes::Pca | Planes::RotatedPca => along_axes(trainer, &space, kind, rng)?,
    };
    Ok((space, Matrix::pack(&normals, dim)))
}

fn along_axes(trainer: &Trainer, space: &Space, kind: Planes, rng: &mut impl rand::Rng) -> Result<Vec<f32>> {
    let (Shape { tables, key_bits, code_bits, .. }, dim) = (trainer.shape, trainer.dim);
    let spans = [code_bits.min(MOST_AXES).min(dim), (tables * key_bits).min(MOST_KEY_AXES).min(dim)];
    let axes = Axes::find(trainer, &space.tame_sample(trainer, Axes::sample_size(dim)), spans[0].max(spans[1]), rng)?;
    let mut normals = Vec::new();
    // Each table, and the code, gets planes that are orthogonal to each other as far as the axes allow.
    let mut add = |normals: &mut Vec<f32>, count: usize, span: usize| {
        for done in (0..count).step_by(span) {
            normals.extend(axes.rotated(trainer, span, span.min(count - done), rng));
        }
    };
    let (plain_code, plain_keys) = if kind == Planes::Pca { (spans[0], spans[1]) } else { (0, 0) };
    normals.extend(&axes.vectors[..plain_code * dim]);
    add(&mut normals, code_bits - plain_code, spans[0]);
    for table in 0..tables {
        // Dealt out in turn, so that the tables share the strong axes evenly.
        let dealt = (table..plain_keys).step_by(tables);
        let rotated = key_bits - dealt.len();
        dealt.for_each(|axis| normals.extend(&axes.vectors[axis * dim..][..dim]));
        add(&mut normals, rotated, spans[1]);
    }
    Ok(normals)
}
