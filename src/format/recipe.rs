//! What the user asked of an index.

use serde::{Deserialize, Serialize};

use crate::types::{Family, Metric, Shingle, StoreAs, named};

/// What a stored recipe without a shingle means.
const UNNAMED_SHINGLE: Shingle = Shingle::Char(5);

/// How to hash. Only the metric is required; sizes left at `None` follow from the data.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Recipe {
    /// How distance is measured.
    pub metric: Metric,
    /// How rows are sorted into buckets.
    pub family: Family,
    /// The number of tables. `voronoi` takes 1 or 2; its default is 2, or 1 for rows that are stored as `q4`.
    pub tables: Option<usize>,
    /// Hash values in a bucket key. For `voronoi`, there are at most 2 to this power centres.
    pub key_bits: Option<usize>,
    /// Bits in the code that filters candidates before their rows are read.
    pub code_bits: Option<usize>,
    /// Seeds every random choice. The same input and seed give the same file.
    pub seed: u64,
    /// For `hyperplane`. The default is `random` under cosine, and `centred` under l2.
    pub planes: Option<Planes>,
    /// For `pstable`: the width of a band, in the units of the rows.
    pub band_width: Option<f64>,
    /// For `sphere`.
    pub spheres: SphereOptions,
    /// For `minhash`: how a text becomes a set. The default is `char:5+`.
    pub shingle: Option<Shingle>,
    /// For `minhash`: the least similarity that its bands are made for; 0.7 by default. A search below it is slower.
    pub threshold: Option<f64>,
    /// Rounds vectors to a smaller type. Without it, nothing is lost.
    pub store_as: Option<StoreAs>,
}

impl Recipe {
    /// The default family and sizes.
    pub fn new(metric: Metric) -> Self {
        Recipe {
            metric,
            family: metric.default_family(),
            shingle: None,
            threshold: None,
            store_as: None,
            tables: None,
            key_bits: None,
            code_bits: None,
            seed: 0,
            planes: None,
            band_width: None,
            spheres: SphereOptions::default(),
        }
    }

    /// The recipe of a store's small parts, whatever its family: they need only sign codes.
    pub(crate) fn flattened(&self) -> Self {
        Recipe { seed: self.seed, store_as: self.store_as, ..Recipe::new(self.metric) }
    }

    /// The recipe of a new index, which stores the shingle that it was given by default.
    pub(crate) fn for_new_index(self) -> Self {
        let recipe = self.or_shingle(Shingle::default());
        Recipe { shingle: recipe.shingle.filter(|&shingle| shingle != UNNAMED_SHINGLE), ..recipe }
    }

    /// A stored recipe as users see it. A build that is given this cuts texts in the same way.
    pub(crate) fn as_stored(self) -> Self {
        self.or_shingle(self.shingle())
    }

    fn or_shingle(self, shingle: Shingle) -> Self {
        Recipe { shingle: self.shingle.or((self.family == Family::Minhash).then_some(shingle)), ..self }
    }

    /// The shingle of a stored recipe.
    pub(crate) fn shingle(&self) -> Shingle {
        self.shingle.unwrap_or(UNNAMED_SHINGLE)
    }

    /// The lowest version of the format that has all of its choices.
    pub(crate) fn format_version(&self) -> u32 {
        let is_growing = matches!(self.shingle, Some(Shingle::Growing(_)));
        if self.metric == Metric::Hamming || is_growing || self.store_as == Some(StoreAs::Q4) { 2 } else { 1 }
    }

    pub(crate) fn threshold(&self) -> f64 {
        self.threshold.unwrap_or(0.7)
    }

    /// The threshold, in an index of texts or sets.
    pub(crate) fn own_threshold(&self) -> Option<f64> {
        (self.family == Family::Minhash).then(|| self.threshold())
    }

    pub(crate) fn planes(&self) -> Planes {
        self.planes.unwrap_or(if self.metric == Metric::Cosine { Planes::Random } else { Planes::Centred })
    }
}

named! {
    /// How the `hyperplane` family chooses its planes.
    Planes as "kind of planes" {
        /// Random planes through the origin: the only kind whose collision probability is known in advance. Cosine only.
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
