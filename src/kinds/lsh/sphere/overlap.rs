//! Moving the centres until each pair of spheres shares as many rows as independent ones would.
//!
//! The paper stops when the overlaps are roughly right. On embeddings that is far too early, so training here goes on
//! for as long as held-out rows find their neighbours better.

use std::ops::Range;

use super::radii::quantile;
use crate::kernels::{Matrix, code_bytes};
use crate::kinds::shared::{BitColumns, Space, Trainer};
use crate::types::{Result, Rows};

const ROUNDS_PER_CHECK: usize = 10;
/// Checks without a gain before training stops.
const PATIENCE: usize = 3;
const NEIGHBOURS: usize = 5;

/// Held-out rows, and their true neighbours among the rows that shape the spheres.
pub struct Judge<'a> {
    queries: Rows<'a>,
    truth: Vec<Vec<usize>>,
}

impl<'a> Judge<'a> {
    /// The sample starts with `rows` rows that shape the spheres; the next ones are `queries`, once prepared.
    pub fn new(trainer: &Trainer, space: &Space, rows: usize, queries: Rows<'a>) -> Self {
        let (kernel, dim) = (trainer.kernel, trainer.dim);
        let place = |range: Range<usize>| {
            let mut placed = Vec::new();
            space.place_all(kernel, trainer.sample.get(range).unwrap_or_default().iter().copied(), &mut placed);
            placed
        };
        // By row, then by query: the squared distance, less the query's own square.
        let asked = Matrix::pack(&place(rows..rows + queries.len()), dim);
        let scores = trainer.workers.map(0..rows, 64, |range| {
            let placed = place(range);
            let mut dots = asked.times(kernel, &placed);
            for (dots, point) in dots.chunks_mut(asked.rows().max(1)).zip(placed.chunks(dim)) {
                let square = kernel.dot(point, point);
                dots.iter_mut().for_each(|dot| *dot = square - 2.0 * *dot);
            }
            dots
        });
        let scores = scores.concat();
        let nearest = |query: usize| {
            let score = |row: usize| scores[row * queries.len() + query];
            let mut order: Vec<usize> = (0..rows).collect();
            order.select_nth_unstable_by(NEIGHBOURS.min(rows - 1), |&a, &b| {
                score(a).total_cmp(&score(b)).then(a.cmp(&b))
            });
            order.truncate(NEIGHBOURS);
            order.sort_unstable();
            order
        };
        Judge { queries, truth: (0..queries.len()).map(nearest).collect() }
    }

    /// The mean, over true neighbours, of a measure that falls as their rank by Hamming distance rises.
    /// It is recall, averaged over many numbers of candidates.
    fn score(&self, trainer: &Trainer, centres: &[f32], round: &Round) -> f64 {
        let (kernel, count) = (trainer.kernel, round.limits.len());
        let codes = round.inside.rows(code_bytes(count));
        let dots = Matrix::pack(centres, self.queries.dim()).times(kernel, self.queries.values());
        let scores = trainer.workers.map(0..self.queries.len(), 32, |range| {
            let (mut code, mut distances) = (vec![0; code_bytes(count)], vec![0; round.inside.len()]);
            let score = |query: usize| {
                let point = self.queries.slice(query..query + 1).values();
                let square = kernel.dot(point, point);
                let sides = dots[query * count..][..count].iter().zip(&round.limits);
                kernel
                    .pack_signs(&sides.map(|(dot, limit)| limit - (square - 2.0 * dot)).collect::<Vec<_>>(), &mut code);
                kernel.hamming(&code, &codes, &mut distances);
                let rank =
                    |&row: &usize| distances.iter().map(|&other| u32::from(other <= distances[row])).sum::<u32>();
                self.truth[query].iter().map(|row| 1.0 / (f64::from(rank(row)) + 20.0).sqrt()).sum::<f64>()
            };
            range.map(score).sum::<f64>()
        });
        scores.iter().sum()
    }
}

/// The spheres about a set of centres.
struct Round {
    /// For each sphere, the squared radius less the centre's own square.
    limits: Vec<f32>,
    inside: BitColumns,
}

pub fn train(
    trainer: &Trainer,
    cloud: Rows,
    judge: &Judge,
    mut centres: Vec<f32>,
    report: impl Fn(usize) -> Result<()>,
) -> Result<Vec<f32>> {
    let (Trainer { kernel, workers, .. }, options) = (*trainer, trainer.recipe.spheres);
    let (width, count) = (cloud.dim(), centres.len() / cloud.dim());
    let points = Matrix::pack(cloud.values(), width);
    let squares: Vec<f32> = cloud.iter().map(|point| kernel.dot(point, point)).collect();
    let mut best = (f64::MIN, 0, centres.clone());
    for done in 0..=options.rounds {
        report(done)?;
        let pieces = workers.map(0..count, 16, |range| {
            let mut scores = points.times(kernel, &centres[range.start * width..range.end * width]);
            let sphere = |scores: &mut [f32]| {
                scores.iter_mut().zip(&squares).for_each(|(score, square)| *score = square - 2.0 * *score);
                let limit = quantile(&mut scores.to_vec(), options.share);
                scores.iter_mut().for_each(|score| *score = limit - *score);
                (limit, BitColumns::signs(kernel, scores))
            };
            scores.chunks_mut(cloud.len()).map(sphere).collect::<Vec<_>>()
        });
        let (limits, columns) = pieces.into_iter().flatten().unzip();
        let round = Round { limits, inside: BitColumns::new(cloud.len(), columns) };
        if done % ROUNDS_PER_CHECK == 0 || done == options.rounds {
            let score = judge.score(trainer, &centres, &round);
            if score > best.0 {
                best = (score, done, centres.clone());
            } else if done >= best.1 + PATIENCE * ROUNDS_PER_CHECK {
                break;
            }
        }
        centres = pushed(trainer, &centres, width, &round.inside);
    }
    Ok(best.2)
}

fn pushed(trainer: &Trainer, centres: &[f32], width: usize, inside: &BitColumns) -> Vec<f32> {
    let (count, share) = (centres.len() / width, trainer.recipe.spheres.share);
    let independent = inside.len() as f64 * share * share;
    let forces = trainer.workers.map(0..count, 32, |range| {
        let mut weights = Vec::new();
        for i in range {
            let start = weights.len();
            weights.extend((0..count).map(|j| {
                if i == j { 0.0 } else { -push(inside.both(trainer.kernel, i, j), independent) / count as f32 }
            }));
            weights[start + i] = -weights[start..].iter().sum::<f32>();
        }
        weights
    });
    let by_column = Matrix::from_fn(width, count, |column, centre| centres[centre * width + column]);
    let forces = trainer.multiply(&by_column, &forces.concat());
    // Spheres that no move can part would otherwise fly off to infinity.
    centres.iter().zip(forces).map(|(centre, force)| (centre + force).clamp(-1e6, 1e6)).collect()
}

/// How hard one centre pushes another away, as a multiple of the line between them, if their spheres share `shared`
/// rows where independent ones would share `independent`.
fn push(shared: usize, independent: f64) -> f32 {
    (0.5 * (shared as f64 - independent) / independent) as f32
}

#[cfg(test)]
mod tests {
    #[test]
    fn spheres_that_share_a_quarter_of_the_rows_are_at_rest() {
        assert_eq!([500, 250, 0].map(|shared| super::push(shared, 1000.0 / 4.0)), [0.5, 0.0, -0.5]);
    }
}
