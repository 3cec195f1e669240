//! From what the user asked for to the sizes of an index.

use serde::{Deserialize, Serialize};

use super::minhash::bands_for;
use super::odds::tables_for;
use super::sphere;
use super::tuning::{Planes, SphereOptions};
use crate::kernels::{CODE_ALIGN, code_bytes};
use crate::types::limits::{MAX_CODE_BITS, MAX_DIM, MAX_KEY_BITS, MAX_TABLES};
use crate::types::{Family, Metric, Result, Rows, Shingle, StoreAs, ensure};

/// Shorter codes estimate distances too poorly, so low dimensions are padded to this.
const FEWEST_VORONOI_BITS: usize = 64;
const MOST_VORONOI_KEY_BITS: usize = 20;
/// Sample rows for each centre. More improve the centres very little.
const SAMPLE_PER_CENTRE: usize = 96;
/// Enough for a mean and a scale.
const SMALLEST_SAMPLE: usize = 4096;
/// Below this, the most tables there can be would miss too many pairs.
pub const LEAST_THRESHOLD: f64 = 0.02;
/// What `minhash` bands find at their threshold: enough for a search at recall 0.99.
const BAND_RECALL: f64 = 0.992;

/// How to hash. Only the metric is required; sizes left at `None` follow from the data.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Recipe {
    /// How distance is measured.
    pub metric: Metric,
    /// How rows are sorted into buckets.
    pub family: Family,
    /// The number of tables. `voronoi` takes 1 or 2.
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

/// The sizes of an index's tables and codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub tables: usize,
    pub key_bits: usize,
    pub code_bits: usize,
    /// Lists of postings in each table.
    pub buckets: usize,
}

impl Recipe {
    /// The default family and sizes.
    pub fn new(metric: Metric) -> Self {
        Recipe {
            metric,
            family: if metric == Metric::Jaccard { Family::Minhash } else { Family::Voronoi },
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
        self.or_shingle(Shingle::default())
    }

    /// A stored recipe as users see it. A build that is given this cuts texts in the same way.
    pub(crate) fn as_stored(self) -> Self {
        self.or_shingle(self.shingle())
    }

    fn or_shingle(self, shingle: Shingle) -> Self {
        Recipe { shingle: self.shingle.or((self.family == Family::Minhash).then_some(shingle)), ..self }
    }

    /// The shingle of a stored recipe. In format 1, none means `char:5`.
    pub(crate) fn shingle(&self) -> Shingle {
        self.shingle.unwrap_or(Shingle::Char(5))
    }

    /// The lowest version of the format that has all of its choices.
    pub(crate) fn format_version(&self) -> u32 {
        if matches!(self.shingle, Some(Shingle::Growing(_))) { 2 } else { 1 }
    }

    pub(crate) fn threshold(&self) -> f64 {
        self.threshold.unwrap_or(0.7)
    }

    pub(crate) fn planes(&self) -> Planes {
        self.planes.unwrap_or(if self.metric == Metric::Cosine { Planes::Random } else { Planes::Centred })
    }

    /// Refuses a metric that the family cannot serve, and settings that belong to another family.
    fn check_family(&self) -> Result<()> {
        let Recipe { metric, family, .. } = *self;
        let refusal = match (family, metric) {
            (Family::Hyperplane, Metric::Ip) => Some("signs say nothing about length"),
            (Family::Sphere | Family::Pstable, Metric::Ip) => Some("it keeps near rows together, not long ones"),
            (Family::Pstable, Metric::Cosine) => Some("its bands measure length, not angle"),
            (Family::Minhash, Metric::Jaccard) => None,
            (Family::Minhash, _) => Some("it hashes sets, not vectors"),
            (_, Metric::Jaccard) => Some("it hashes vectors, not sets"),
            _ => None,
        };
        let reason = refusal.unwrap_or_default();
        ensure!(
            refusal.is_none(),
            "the {family} family cannot serve {metric}, because {reason}; use the {} family",
            Recipe::new(metric).family
        );
        let settings = [
            ("planes are", Family::Hyperplane, self.planes.is_some()),
            ("a band width is", Family::Pstable, self.band_width.is_some()),
            ("shingles are", Family::Minhash, self.shingle.is_some()),
            ("a threshold is", Family::Minhash, self.threshold.is_some()),
            ("the options of spheres are", Family::Sphere, self.spheres != SphereOptions::default()),
        ];
        for (what, owner, is_set) in settings {
            ensure!(!is_set || family == owner, "{what} for the {owner} family, not {family}");
        }
        ensure!(
            self.planes() != Planes::Random || metric == Metric::Cosine,
            "random planes cannot serve {metric}, because they see only angles about the origin; use centred planes"
        );
        let width = self.band_width.unwrap_or(1.0);
        ensure!(width > 0.0 && width.is_finite(), "the band width must be above 0, not {width}");
        ensure!(self.store_as.is_none() || metric != Metric::Jaccard, "only vectors can be stored as a smaller type");
        let threshold = self.threshold();
        ensure!(
            (LEAST_THRESHOLD..=1.0).contains(&threshold),
            "the threshold must be {LEAST_THRESHOLD} to 1, not {threshold}"
        );
        self.shingle.unwrap_or_default().check()?;
        self.spheres.check()
    }

    /// Refuses what cannot be built, before any row is read.
    pub(crate) fn check(&self, dim: usize) -> Result<()> {
        self.check_family()?;
        let family = self.family;
        if family == Family::Minhash {
            ensure!(dim == 0, "jaccard compares texts or sets, which have no dimension, not vectors of {dim}");
        } else {
            Rows::new(&[], dim)?;
        }
        let (tables, key_bits, code_bits) = match family {
            Family::Voronoi => (1..=2, 1..=MOST_VORONOI_KEY_BITS, dim..=MAX_DIM),
            _ => (1..=MAX_TABLES, 1..=MAX_KEY_BITS, 1..=MAX_CODE_BITS),
        };
        let sizes = [
            ("tables", self.tables, tables),
            ("key bits", self.key_bits, key_bits),
            ("code bits", self.code_bits, code_bits),
        ];
        for (what, asked, allowed) in sizes {
            if let Some(asked) = asked {
                let (least, most) = (allowed.start(), allowed.end());
                ensure!(allowed.contains(&asked), "the {family} family takes {least} to {most} {what}, not {asked}");
            }
        }
        Ok(())
    }

    /// The sizes for an index of `rows` rows, of which training may see `trainable`.
    pub(crate) fn shape(&self, dim: usize, rows: usize, trainable: usize) -> Shape {
        let bits_for = |count: usize| count.next_power_of_two().ilog2() as usize;
        if self.family == Family::Voronoi {
            let code_bits = self.code_bits.unwrap_or(dim.max(FEWEST_VORONOI_BITS)).next_multiple_of(CODE_ALIGN);
            let wanted = self.key_bits.map_or_else(|| centres_for(rows, code_bits), |bits| 1 << bits);
            let buckets = wanted.min(trainable).max(1);
            let tables = self.tables.unwrap_or(2).min(buckets);
            return Shape { tables, key_bits: bits_for(buckets).max(1), code_bits, buckets };
        }
        let code_bits = self.code_bits.unwrap_or(256);
        if self.family == Family::Minhash {
            let (key_bits, tables) = match self.key_bits {
                Some(size) => {
                    (size, self.tables.unwrap_or(tables_for(self.threshold(), size, BAND_RECALL).min(MAX_TABLES)))
                }
                None => bands_for(self.threshold(), BAND_RECALL, self.tables),
            };
            // The code cheaply turns away the few strangers that share a list.
            return Shape { tables, key_bits, code_bits, buckets: 1 << bits_for(rows / 4).max(1) };
        }
        let key_bits = self.key_bits.unwrap_or(bits_for(rows / 64).max(2));
        Shape {
            tables: self.tables.unwrap_or(16),
            key_bits,
            code_bits,
            // Keys that outnumber the rows share lists, so that a table's size follows the rows alone.
            buckets: 1
                << bits_for(rows).max(1).min(if self.family == Family::Pstable { MAX_KEY_BITS } else { key_bits }),
        }
    }

    /// About how many bytes a build of `rows` rows needs for what it cannot spill.
    pub(crate) fn least_memory(&self, shape: Shape, dim: usize, rows: usize) -> usize {
        let sample = self.sample_size(shape).min(rows);
        let own = match self.family {
            Family::Voronoi => 14 * shape.buckets * shape.code_bits + 40 * sample,
            Family::Minhash => 0,
            // Calibration compares a query with every row.
            _ => (4 * dim * (sample + shape.functions())).max(12 * rows),
        };
        // A table's counts, and the checksums of the rows.
        own + 8 * shape.buckets + rows * dim / 256
    }

    /// How many rows training would like to see.
    pub(crate) fn sample_size(&self, shape: Shape) -> usize {
        match self.family {
            // One bucket needs only a rough mean.
            Family::Voronoi if shape.buckets == 1 => 256,
            Family::Voronoi => SMALLEST_SAMPLE.max(shape.buckets * SAMPLE_PER_CENTRE),
            Family::Minhash => 0,
            Family::Sphere => sphere::SAMPLE_ROWS,
            Family::Hyperplane | Family::Pstable => 4 * SMALLEST_SAMPLE,
        }
    }
}

impl Shape {
    /// Whether sizes read from a file are within the limits.
    pub fn is_sane(&self, family: Family, dim: usize) -> bool {
        let family_rules = match family {
            Family::Voronoi => {
                self.tables <= 2
                    && (dim..=MAX_DIM).contains(&self.code_bits)
                    && self.code_bits.is_multiple_of(CODE_ALIGN)
            }
            _ => (1..=MAX_CODE_BITS).contains(&self.code_bits) && self.buckets >= 2 && self.buckets.is_power_of_two(),
        };
        family_rules
            && (1..=MAX_TABLES).contains(&self.tables)
            && (1..=MAX_KEY_BITS).contains(&self.key_bits)
            && (1..=1 << 32).contains(&(self.buckets as u64))
    }

    /// The bytes of a shared code: the spare bits are zero.
    pub fn code_bytes(&self) -> usize {
        code_bytes(self.code_bits)
    }
}

/// Routing reads a byte a dimension for each centre, and scanning a bit a dimension for each row, so the two
/// balance near a multiple of √rows. Buckets much smaller than a few blocks would be mostly padding.
fn centres_for(rows: usize, code_bits: usize) -> usize {
    let per_root = if code_bits > 512 { 2 } else { 4 };
    (per_root * rows.isqrt()).min(rows / 64)
}
