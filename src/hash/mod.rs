//! The hash families: how each is trained, how a row becomes keys and a code, and where a query should look.
//!
//! There are two shapes. `voronoi` has few tables, so a row's code lies in each of its postings. The others have many
//! tables, so their postings hold positions alone, and all tables share one code a row.

mod hyperplane;
mod kmeans;
mod probes;
mod recipe;
mod space;
mod tables;
mod voronoi;

use serde::{Deserialize, Serialize};

pub use probes::Probes;
pub use recipe::{Recipe, Shape};
pub use tables::{Hashed, Tables};
pub use voronoi::{Encoder, Posting, Voronoi};

use crate::kernels::Kernel;
use crate::types::{Family, Reporter, Result, Workers};

/// Everything that was drawn or learned for an index. It is stored whole, never regenerated from the seed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Parameters {
    Voronoi(Voronoi),
    Tables(Tables),
}

/// What training has to work with.
pub struct Trainer<'a> {
    pub kernel: Kernel,
    pub workers: &'a Workers,
    pub progress: &'a Reporter,
    pub recipe: &'a Recipe,
    pub shape: Shape,
    pub dim: usize,
    /// Rows drawn from the whole input, in random order.
    pub sample: &'a [&'a [f32]],
}

impl Parameters {
    pub fn train(trainer: &Trainer, rng: &mut impl rand::Rng) -> Result<Self> {
        Ok(match trainer.recipe.family {
            Family::Voronoi => Parameters::Voronoi(Voronoi::train(trainer, rng)?),
            Family::Hyperplane => Parameters::Tables(Tables::train(trainer, rng)),
        })
    }

    /// Whether parameters read from a file have the sizes that its manifest promises.
    pub fn fit(&self, family: Family, shape: Shape, dim: usize) -> bool {
        match self {
            Parameters::Voronoi(voronoi) => family == Family::Voronoi && voronoi.fits(shape, dim),
            Parameters::Tables(tables) => family != Family::Voronoi && tables.fit(shape, dim),
        }
    }
}
