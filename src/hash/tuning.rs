//! The settings that belong to one family.

use serde::{Deserialize, Serialize};

use crate::types::{Result, ensure, named};

/// Principal axes that are ever found. Beyond this, they cost more to apply than they save.
pub const MOST_AXES: usize = 256;
const MOST_ROUNDS: usize = 10_000;

named! {
    /// How the `hyperplane` family chooses its planes.
    Planes as "kind of planes" {
        /// Random planes through the origin: the only kind whose odds are known in advance. Cosine only.
        Random = "random",
        /// Random planes through the data's mean.
        Centred = "centred",
        /// Planes through the mean, across the principal axes. When those run out, rotations of them.
        Pca = "pca",
        /// A random rotation of the `pca` planes, which shares the variance evenly among the bits.
        RotatedPca = "rotated-pca",
    }
}

named! {
    /// Where the `sphere` family's centres start.
    Centres as "kind of centres" {
        /// The centres of k-means clusters.
        Kmeans = "kmeans",
        /// Rows drawn from the data.
        Sampled = "sampled",
        /// Points drawn uniformly from the data's range. They face every axis alike, and have measured best.
        Uniform = "uniform",
    }
}

/// How the `sphere` family is trained and probed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SphereOptions {
    /// For hashing only, scale every column to the same deviation.
    pub standardise: bool,
    /// For hashing only, reduce rows of more dimensions than this to as many principal axes. 0 never reduces.
    pub reduce: usize,
    /// For hashing only, scale every principal axis to the same deviation.
    pub whiten: bool,
    /// Where the centres start.
    pub centres: Centres,
    /// The least distance between two starting centres, as a share of the typical distance from the mean.
    pub separation: f64,
    /// The most rounds of moving the centres until the spheres overlap as independent ones would.
    /// Training stops sooner when recall on held-out rows stops rising.
    pub rounds: usize,
    /// The share of the rows that each sphere holds.
    pub share: f64,
    /// A query this near to a radius, as a share of it, may be probed on the other side too.
    pub margin: f64,
    /// Take two bits from three radii about each centre.
    pub shells: bool,
}

impl Default for SphereOptions {
    fn default() -> Self {
        SphereOptions {
            standardise: false,
            reduce: 128,
            whiten: false,
            centres: Centres::Uniform,
            separation: 0.05,
            rounds: 300,
            share: 0.5,
            margin: 0.03,
            shells: false,
        }
    }
}

impl SphereOptions {
    pub(super) fn check(&self) -> Result<()> {
        let SphereOptions { reduce, separation, rounds, share, margin, .. } = *self;
        ensure!(reduce <= MOST_AXES, "reduce must be at most {MOST_AXES}, not {reduce}");
        ensure!(reduce > 0 || !self.whiten, "whitening scales principal axes, so reduce cannot be 0");
        ensure!((0.0..=1.0).contains(&separation), "separation must be 0 to 1, not {separation}");
        ensure!(rounds <= MOST_ROUNDS, "rounds must be at most {MOST_ROUNDS}, not {rounds}");
        ensure!((0.05..=0.95).contains(&share), "share must be 0.05 to 0.95, not {share}");
        ensure!((0.0..=1.0).contains(&margin), "margin must be 0 to 1, such as 0.03 for 3%, not {margin}");
        Ok(())
    }
}
