//! Random projections cut into bands (Datar et al., 2004): `floor((a·v + b) / w)`.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::axes::gaussian;
use super::probes::Step;
use crate::format::Shape;
use crate::kernels::Matrix;
use crate::kinds::shared::{Space, Trainer};

/// A code bit is the parity of a band this many neighbour distances wide: narrower, and far rows wrap around to agree
/// again; wider, and most bits are the same for all rows.
const CODE_BAND: f32 = 5.0;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bands {
    /// In the hashing space.
    code_width: f32,
    key_width: f32,
    /// `b / w` for each function.
    shifts: Vec<f32>,
    /// A key is the sum of its bands' numbers, each times one of these, modulo 2⁶⁴.
    multipliers: Vec<u64>,
}

/// Returns the space, the projections in it, and their bands.
pub fn train(trainer: &Trainer, rng: &mut impl rand::Rng) -> (Space, Matrix, Bands) {
    let (shape, space) = (trainer.shape, Space::fit(trainer, true));
    let neighbour = neighbour_distance(trainer, &space);
    // One band parts two neighbours with a probability near 0.8 · distance / width, so a key keeps them together about
    // as often whatever its length.
    let found = neighbour * (shape.key_bits as f32 / 4.0).max(2.0);
    let asked = trainer.recipe.band_width.map(|width| space.squared(width).sqrt().clamp(1e-30, 1e30) as f32);
    let bands = Bands {
        code_width: CODE_BAND * neighbour,
        key_width: asked.unwrap_or(found),
        shifts: (0..shape.functions()).map(|_| rng.random()).collect(),
        multipliers: (0..shape.key_bits).map(|_| rng.random::<u64>() | 1).collect(),
    };
    let functions = Matrix::pack(&gaussian(shape.functions() * trainer.dim, rng), trainer.dim);
    (space, functions, bands)
}

/// The median distance from a row of the sample to the nearest other that is no copy of it.
fn neighbour_distance(trainer: &Trainer, space: &Space) -> f32 {
    const QUERIES: usize = 100;
    let (kernel, dim) = (trainer.kernel, trainer.dim);
    let points = space.tame_sample(trainer, (1 << 24) / dim);
    let nearest = |query: std::ops::Range<usize>| {
        let squares = points.chunks(dim).map(|point| kernel.squared_gap(point, &points[query.start * dim..][..dim]));
        squares.filter(|&square| square > 0.0).min_by(f32::total_cmp)
    };
    let squares = trainer.workers.map(0..QUERIES.min(points.len() / dim), 1, nearest);
    let mut squares: Vec<f32> = squares.into_iter().flatten().collect();
    squares.sort_unstable_by(f32::total_cmp);
    squares.get(squares.len() / 2).map_or(1.0, |square| square.sqrt())
}

impl Bands {
    pub fn fit(&self, shape: Shape) -> bool {
        self.shifts.len() == shape.functions() && self.multipliers.len() == shape.key_bits
    }

    /// The width of a key's bands, in the units of the rows.
    pub fn width(&self, space: &Space) -> f64 {
        f64::from(self.key_width) / space.squared(1.0).sqrt()
    }

    /// Leaves in `gaps` a sign for each code bit, and for each of the others its place in bands.
    pub fn cut(&self, shape: Shape, dots: &[f32], gaps: &mut Vec<f32>) {
        let places = dots.iter().zip(&self.shifts);
        let parity = |(dot, shift): (&f32, &f32)| if band(dot / self.code_width + shift) & 1 == 1 { 1.0 } else { -1.0 };
        gaps.extend(places.clone().take(shape.code_bits).map(parity));
        gaps.extend(places.skip(shape.code_bits).map(|(dot, shift)| dot / self.key_width + shift));
    }

    pub fn key(&self, places: &[f32]) -> u64 {
        let terms = places.iter().zip(&self.multipliers);
        terms
            .fold(0, |key, (&place, multiplier)| key.wrapping_add(multiplier.wrapping_mul(band(place).cast_unsigned())))
    }

    /// A step to the band on either side, at the squared distance to it.
    pub fn steps(&self, places: &[f32], out: &mut Vec<Step>) {
        for (&place, &multiplier) in places.iter().zip(&self.multipliers) {
            let below = place - band(place) as f32;
            out.push(Step { cost: below * below, change: multiplier.wrapping_neg() });
            out.push(Step { cost: (1.0 - below) * (1.0 - below), change: multiplier });
        }
    }
}

/// The floor, held to the range of an `i64`. Without SSE4.1, `floor` would be a call into the C library.
#[inline]
pub fn band(place: f32) -> i64 {
    let toward_zero = place as i64;
    toward_zero.saturating_sub((toward_zero as f32 > place).into())
}
