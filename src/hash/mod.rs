//! The hash families: how each is trained, how a row becomes keys and a code, and where a query should look.
//!
//! There are two shapes. `voronoi` has few tables, so a row's code lies in each of its postings. The others have many
//! tables, so their postings hold positions alone, and all tables share one code a row.

mod axes;
mod columns;
mod estimates;
mod hyperplane;
mod items;
mod kmeans;
pub mod minhash;
pub mod odds;
mod probes;
mod pstable;
mod recipe;
mod space;
mod sphere;
mod tables;
mod tuning;
mod voronoi;

use serde::{Deserialize, Serialize};

pub use axes::gaussian;
pub use columns::BitColumns;
pub use estimates::{Agreement, Angle};
pub use items::{Shingler, check_sizes, jaccard_distance, may_be_within};
pub use minhash::Minhash;
pub use probes::Probes;
pub use pstable::band;
pub use recipe::{LEAST_THRESHOLD, Recipe, Shape};
pub use tables::{Hashed, Tables};
pub use tuning::{Centres, Planes, SphereOptions};
pub use voronoi::{Encoder, Posting, Voronoi};

use crate::kernels::{Kernel, Matrix};
use crate::types::{Family, Reporter, Result, Stage, Workers};

/// Everything that was drawn or learned for an index. It is stored whole, never regenerated from the seed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Parameters {
    Voronoi(Voronoi),
    Tables(Tables),
    Minhash(Minhash),
}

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
    /// The dot products of each of `points` in turn with every row of `matrix`, on all workers.
    fn multiply(&self, matrix: &Matrix, points: &[f32]) -> Vec<f32> {
        let count = points.len() / matrix.width();
        let pieces = self.workers.map(0..count, (count / 8).clamp(16, 256).next_multiple_of(4), |range| {
            let mut dots = Vec::new();
            matrix.apply(
                self.kernel,
                matrix.rows(),
                &points[range.start * matrix.width()..range.end * matrix.width()],
                &mut dots,
            );
            dots
        });
        pieces.concat()
    }

    /// Lets the listener stop a step that has no progress to show.
    fn keep_alive(&self) -> Result<()> {
        self.progress.report(Stage::Training, 0, 1)
    }
}

impl Parameters {
    pub fn train(trainer: &Trainer, rng: &mut impl rand::Rng) -> Result<Self> {
        Ok(match trainer.recipe.family {
            Family::Voronoi => Parameters::Voronoi(Voronoi::train(trainer, rng)?),
            Family::Hyperplane => Parameters::Tables(hyperplane::train(trainer, rng)?),
            Family::Sphere => Parameters::Tables(sphere::train(trainer, rng)?),
            Family::Pstable => Parameters::Tables(pstable::train(trainer, rng)),
            Family::Minhash => Parameters::Minhash(Minhash::draw(trainer.shape, rng)),
        })
    }

    /// Whether parameters read from a file have the sizes that its manifest promises.
    pub fn fit(&self, family: Family, shape: Shape, dim: usize) -> bool {
        match self {
            Parameters::Voronoi(voronoi) => family == Family::Voronoi && voronoi.fits(shape, dim),
            Parameters::Tables(tables) => tables.fit(family, shape, dim),
            Parameters::Minhash(minhash) => family == Family::Minhash && minhash.fits(shape),
        }
    }
}
