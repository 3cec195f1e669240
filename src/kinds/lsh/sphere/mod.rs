//! Spherical hashing (Heo et al., 2012): a bit says whether a row lies within a trained sphere.

mod centres;
mod geometry;
mod overlap;
mod prepare;
mod radii;

use serde::{Deserialize, Serialize};

use self::geometry::{Sphere, distance, draw};
pub use self::prepare::Preparation;
use super::axes::MOST_AXES;
use crate::format::{Shape, SphereOptions};
use crate::kernels::Matrix;
use crate::kinds::shared::{Space, Trainer};
use crate::types::{Result, Rows, Stage, ensure};

/// Rows that place and move the centres, rows that judge them, and rows that set the radii. No row has two jobs.
const SHAPING_ROWS: usize = 8192;
const JUDGING_ROWS: usize = 512;
const RADIUS_ROWS: usize = 20_000;
pub const SAMPLE_ROWS: usize = SHAPING_ROWS + JUDGING_ROWS + RADIUS_ROWS;
/// Bits that are trained together. The work grows with its square.
const GROUP_BITS: usize = 256;
const MOST_ROUNDS: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spheres {
    /// The squared length of each centre.
    squares: Vec<f32>,
    /// One a function.
    spheres: Vec<Sphere>,
    margin: f32,
}

pub fn check(options: SphereOptions) -> Result<()> {
    let SphereOptions { reduce, separation, rounds, share, margin, .. } = options;
    ensure!(reduce <= MOST_AXES, "reduce must be at most {MOST_AXES}, not {reduce}");
    ensure!(reduce > 0 || !options.whiten, "whitening scales principal axes, so reduce cannot be 0");
    ensure!((0.0..=1.0).contains(&separation), "separation must be 0 to 1, not {separation}");
    ensure!(rounds <= MOST_ROUNDS, "rounds must be at most {MOST_ROUNDS}, not {rounds}");
    ensure!((0.05..=0.95).contains(&share), "share must be 0.05 to 0.95, not {share}");
    ensure!((0.0..=1.0).contains(&margin), "margin must be 0 to 1, such as 0.03 for 3%, not {margin}");
    Ok(())
}

/// Returns the space, any preparation of it, the centres, and the spheres about them.
pub fn train(trainer: &Trainer, rng: &mut impl rand::Rng) -> Result<(Space, Option<Preparation>, Matrix, Spheres)> {
    let (Shape { tables, key_bits, code_bits, .. }, options) = (trainer.shape, trainer.recipe.spheres);
    let space = Space::fit(trainer, true);
    let preparation = prepare::fit(trainer, &space, rng)?;
    let width = preparation.as_ref().map_or(trainer.dim, prepare::Preparation::width);
    let mut values = prepare::sample(trainer, &space, preparation.as_ref());
    values.resize(values.len().max(width), 0.0);
    let all = Rows::new(&values, width)?;
    let shaping = all.slice(0..(all.len() * SHAPING_ROWS).div_ceil(SAMPLE_ROWS));
    let judged = shaping.len() + all.len() * JUDGING_ROWS / SAMPLE_ROWS;
    let judge = overlap::Judge::new(trainer, &space, shaping.len(), all.slice(shaping.len()..judged));
    let unseen = all.slice(judged.min(all.len() - 1)..all.len());

    // Each group is a number of words of some length: the code's pieces, or whole keys.
    let per_group = (GROUP_BITS / key_bits).max(1);
    let code_groups = (0..code_bits).step_by(GROUP_BITS).map(|done| (1, GROUP_BITS.min(code_bits - done)));
    let key_groups = (0..tables).step_by(per_group).map(|done| (per_group.min(tables - done), key_bits));
    let groups: Vec<(usize, usize)> = code_groups.chain(key_groups).collect();

    let (mut all_centres, mut spheres) = (Vec::new(), Vec::new());
    for (done, &(words, bits)) in groups.iter().enumerate() {
        let total = groups.len() * options.rounds.max(1);
        let report = |round: usize| trainer.progress.report(Stage::Training, done * options.rounds + round, total);
        let per_word = bits.div_ceil(1 + usize::from(options.shells));
        let start = centres::start(trainer, shaping, words * per_word, rng)?;
        let mut moved = overlap::train(trainer, shaping, &judge, start, report)?;
        for centres in moved.chunks_mut(per_word * width) {
            let first = (all_centres.len() / width) as u32;
            let word = radii::fit(trainer, (shaping, unseen), centres, bits, rng);
            report(options.rounds)?;
            spheres.extend(word.into_iter().map(|sphere| Sphere { centre: first + sphere.centre, ..sphere }));
            all_centres.extend(&*centres);
        }
    }
    let functions = Matrix::pack(&all_centres, width);
    let spheres =
        Spheres { squares: radii::squares(trainer.kernel, &functions), spheres, margin: options.margin as f32 };
    Ok((space, preparation, functions, spheres))
}

impl Spheres {
    pub fn fit(&self, shape: Shape, centres: usize) -> bool {
        self.squares.len() == centres
            && self.spheres.len() == shape.functions()
            && self.spheres.is_sorted_by_key(|sphere| sphere.centre)
            && self.spheres.last().is_some_and(|last| (last.centre as usize) < centres)
    }

    /// How many centres the first `functions` functions have.
    pub fn centres_of(&self, functions: usize) -> usize {
        self.spheres[functions - 1].centre as usize + 1
    }

    /// Appends a distance and a gap for each of the first `functions` functions.
    pub fn cut(&self, point_square: f32, dots: &[f32], functions: usize, values: &mut Vec<f32>, gaps: &mut Vec<f32>) {
        let spheres = &self.spheres[..functions];
        values.extend(
            spheres.iter().map(|s| distance(point_square, dots[s.centre as usize], self.squares[s.centre as usize])),
        );
        gaps.extend(spheres.iter().zip(&*values).map(|(sphere, &distance)| sphere.gap(distance)));
    }

    /// What it costs to probe across a sphere, if the query is within the margin of it.
    pub fn cost(&self, function: usize, gap: f32) -> Option<f32> {
        let sphere = &self.spheres[function];
        (gap.abs() <= self.margin * sphere.outer).then(|| gap.abs() / sphere.deviation.max(f32::MIN_POSITIVE))
    }
}
