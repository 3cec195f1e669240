//! From what the user asked for to the sizes of an index.

use serde::{Deserialize, Serialize};

use crate::kernels::CODE_ALIGN;
use crate::types::limits::{MAX_CODE_BITS, MAX_DIM, MAX_KEY_BITS, MAX_TABLES};
use crate::types::{Family, Metric, Result, ensure};

/// Shorter codes estimate distances too poorly, so low dimensions are padded to this.
const FEWEST_VORONOI_BITS: usize = 64;
const MOST_VORONOI_KEY_BITS: usize = 20;
/// Sample rows for each centre. More improve the centres very little.
const SAMPLE_PER_CENTRE: usize = 48;
/// Enough for a mean and a scale.
const SMALLEST_SAMPLE: usize = 4096;

/// How to hash. Only the metric is required; sizes left at `None` follow from the data.
#[derive(Debug, Clone, PartialEq)]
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
        Recipe { metric, family: Family::Voronoi, tables: None, key_bits: None, code_bits: None, seed: 0 }
    }

    /// Refuses what cannot be built, before any row is read.
    pub(crate) fn check(&self, dim: usize) -> Result<()> {
        let Recipe { metric, family, .. } = *self;
        ensure!(
            family == Family::Voronoi || metric == Metric::Cosine,
            "the {family} family cannot serve {metric}, because signs say nothing about length; use the voronoi family"
        );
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
        let key_bits = self.key_bits.unwrap_or(bits_for(rows / 64).max(2));
        Shape {
            tables: self.tables.unwrap_or(16),
            key_bits,
            code_bits: self.code_bits.unwrap_or(256),
            // Keys that outnumber the rows share lists, so that a table's size follows the rows alone.
            buckets: 1 << key_bits.min(bits_for(rows).max(1)),
        }
    }

    /// How many rows training would like to see.
    pub(crate) fn sample_size(&self, shape: Shape) -> usize {
        match self.family {
            Family::Voronoi => SMALLEST_SAMPLE.max(shape.buckets * SAMPLE_PER_CENTRE),
            _ => SMALLEST_SAMPLE,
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

    /// The bytes of a shared code: whole 64-bit words, the spare bits zero.
    pub fn code_bytes(&self) -> usize {
        self.code_bits.div_ceil(64) * 8
    }
}

/// Routing reads a byte a dimension for each centre, and scanning a bit a dimension for each row, so the two
/// balance near a multiple of √rows. Buckets much smaller than a few blocks would be mostly padding.
fn centres_for(rows: usize, code_bits: usize) -> usize {
    let per_root = if code_bits > 512 {
        2
    } else if code_bits > 192 {
        3
    } else {
        4
    };
    (per_root * rows.isqrt()).min(rows / 64)
}
