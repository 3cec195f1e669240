//! Balancing each sphere, and replacing those that are of no use.

use super::{Sphere, distance, draw};
use crate::kernels::{Kernel, Matrix};
use crate::kinds::shared::{BitColumns, Trainer};
use crate::types::Rows;

const SHARE_TOLERANCE: f64 = 0.01;
/// Below the 0.95 that is promised, because this is measured on a sample.
const MOST_CORRELATION: f64 = 0.93;
/// In few dimensions, or among few distinct rows, there are not enough good spheres to be had.
const MOST_PASSES: usize = 12;

/// The least of `values` that at least `share` of them do not exceed.
pub fn quantile(values: &mut [f32], share: f64) -> f32 {
    let rank = ((values.len() as f64 * share).ceil() as usize).clamp(1, values.len());
    *values.select_nth_unstable_by(rank - 1, f32::total_cmp).1
}

/// The squared length of each centre, as it was rounded.
pub fn squares(kernel: Kernel, centres: &Matrix) -> Vec<f32> {
    let rows = (0..centres.rows()).map(|row| centres.row(row).collect::<Vec<_>>());
    rows.map(|centre| kernel.dot(&centre, &centre)).collect()
}

/// The `bits` spheres of one key or code about `centres`. A centre is replaced if one of its spheres cannot be
/// balanced, or nearly repeats an earlier one.
pub fn fit(
    trainer: &Trainer,
    (spare, unseen): (Rows, Rows),
    centres: &mut [f32],
    bits: usize,
    rng: &mut impl rand::Rng,
) -> Vec<Sphere> {
    let mut pass = 0;
    loop {
        let (spheres, inside) = balance(trainer, unseen, centres, bits);
        let tolerance = SHARE_TOLERANCE.max(2.0 / unseen.len() as f64);
        let mut good: Vec<usize> = Vec::new();
        let mut bad = Vec::new();
        for (bit, sphere) in spheres.iter().enumerate() {
            let repeats = |&other: &usize| inside.correlation(trainer.kernel, bit, other).abs() > MOST_CORRELATION;
            if (inside.share(bit) - trainer.recipe.spheres.share).abs() > tolerance || good.iter().any(repeats) {
                bad.push(sphere.centre as usize);
            } else {
                good.push(bit);
            }
        }
        pass += 1;
        if bad.is_empty() || pass == MOST_PASSES {
            return spheres;
        }
        for centre in bad {
            // Spheres about central points all hold the same central rows. Further out, they differ as planes do.
            let line = draw(spare, rng).iter().zip(draw(spare, rng));
            let place = &mut centres[centre * spare.dim()..][..spare.dim()];
            place.iter_mut().zip(line).for_each(|(value, (a, b))| *value = a + (a - b) * (pass - 1) as f32);
        }
    }
}

fn balance(trainer: &Trainer, cloud: Rows, centres: &[f32], bits: usize) -> (Vec<Sphere>, BitColumns) {
    let (kernel, options) = (trainer.kernel, trainer.recipe.spheres);
    let matrix = Matrix::pack(centres, cloud.dim());
    let (dots, centre_squares) = (trainer.multiply(&matrix, cloud.values()), squares(kernel, &matrix));
    let point_squares: Vec<f32> = cloud.iter().map(|point| kernel.dot(point, point)).collect();
    let fitted = trainer.workers.map(0..bits, 1, |bit| {
        let (centre, is_shell) = if options.shells { (bit.start / 2, bit.start % 2 == 1) } else { (bit.start, false) };
        let dots = dots[centre..].iter().step_by(matrix.rows());
        let distances: Vec<f32> =
            dots.zip(&point_squares).map(|(&dot, &square)| distance(square, dot, centre_squares[centre])).collect();
        let mut order = distances.clone();
        let mut at = |share| quantile(&mut order, share);
        // A shell lies across the sphere's own radius, placed so that the two bits are independent.
        let below = options.share * (1.0 - options.share);
        let (inner, outer) =
            if is_shell { (at(below), at(below + options.share)) } else { (f32::NEG_INFINITY, at(options.share)) };
        // From the quartiles of a normal distribution, which outliers do not move.
        let sphere = Sphere { centre: centre as u32, inner, outer, deviation: (at(0.75) - at(0.25)) / 1.349 };
        let gaps: Vec<f32> = distances.iter().map(|&distance| sphere.gap(distance)).collect();
        (sphere, BitColumns::signs(kernel, &gaps))
    });
    let (spheres, columns) = fitted.into_iter().unzip();
    (spheres, BitColumns::new(cloud.len(), columns))
}
