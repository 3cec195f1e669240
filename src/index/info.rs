//! A description of an index.

use serde::Serialize;

use super::Index;
use super::balance::{BitBalance, balance};
use crate::format::postings::{count_rows, entry_size};
use crate::format::{Digest, Meta};
use crate::hash::{Parameters, Planes, SphereOptions};
use crate::search::Part;
use crate::types::{Element, Family, Metric, Result, Rows};

/// Enough to know a share within about 0.01.
const SAMPLE_ROWS: usize = 20_000;
const SAMPLE_VALUES: usize = 1 << 24;

/// What an index holds, and how.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// All rows, the zero ones included.
    pub rows: usize,
    /// Rows of zeros under cosine, which no search returns.
    pub zero_rows: usize,
    /// The length of each row.
    pub dim: usize,
    /// How distance is measured.
    pub metric: Metric,
    /// How rows are sorted into buckets.
    pub family: Family,
    /// The number of hash tables.
    pub tables: usize,
    /// Hash values in a bucket key.
    pub key_bits: usize,
    /// Bits in the code that filters candidates.
    pub code_bits: usize,
    /// For `hyperplane`, its kind of planes.
    pub planes: Option<Planes>,
    /// For `pstable`, the width of a band.
    pub band_width: Option<f64>,
    /// For `sphere`, its options.
    pub spheres: Option<SphereOptions>,
    /// The balance of the code's bits, then of each key's, over a sample of the rows.
    pub bits: Vec<BitBalance>,
    /// The rows in a bucket, over all tables.
    pub buckets: BucketSizes,
    /// The type in which rows are stored.
    pub stored_as: Element,
    /// `"integer"` or `"string"`.
    pub ids: &'static str,
    /// The seed of the build.
    pub seed: u64,
    /// The notes stored with the index.
    pub meta: Meta,
    /// The size of the file.
    pub bytes: u64,
    /// The version of the file's format.
    pub format_version: u32,
    /// The digest that the file records.
    pub digest: Digest,
    /// The instruction set that searches use on this machine.
    pub kernel: &'static str,
    /// The parts of the file, in order.
    pub segments: Vec<SegmentInfo>,
}

/// How evenly rows fill the buckets.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BucketSizes {
    /// Buckets in each table.
    pub per_table: usize,
    /// Buckets without a row.
    pub empty: usize,
    /// Rows in the middle one of the others.
    pub median: usize,
    /// Rows in the largest.
    pub largest: usize,
    /// Element `i` counts the buckets with 2^`i` rows or more, but fewer than twice that.
    pub histogram: Vec<usize>,
}

/// One checksummed part of a file.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SegmentInfo {
    /// What it holds.
    pub name: String,
    /// Where it starts in the file.
    pub offset: u64,
    /// Its size, without its checksums.
    pub bytes: u64,
}

impl Index {
    /// Describes the index. This reads the postings, to count the rows in each bucket, and hashes a sample of
    /// the rows.
    pub fn info(&self) -> Result<Info> {
        let (part, file) = (self.part()?, &self.0.file);
        let manifest = part.manifest;
        let (_, sample) = self.sample(SAMPLE_ROWS.min(SAMPLE_VALUES / manifest.dim))?;
        let segments = file.segments.iter().map(|segment| SegmentInfo {
            name: segment.entry().name(),
            offset: segment.entry().data().start,
            bytes: segment.len() as u64,
        });
        Ok(Info {
            rows: manifest.rows,
            zero_rows: manifest.zero_rows,
            dim: manifest.dim,
            metric: manifest.metric(),
            family: manifest.family(),
            tables: manifest.shape.tables,
            key_bits: manifest.shape.key_bits,
            code_bits: manifest.shape.code_bits,
            planes: (manifest.family() == Family::Hyperplane).then(|| manifest.recipe.planes()),
            band_width: if let Parameters::Tables(tables) = part.parameters()? { tables.band_width() } else { None },
            spheres: (manifest.family() == Family::Sphere).then_some(manifest.recipe.spheres),
            bits: balance(part, Rows::new(&sample, manifest.dim)?)?,
            buckets: bucket_sizes(part)?,
            stored_as: manifest.element,
            ids: if self.has_text_ids() { "string" } else { "integer" },
            seed: manifest.recipe.seed,
            meta: self.meta()?,
            bytes: file.bytes(),
            format_version: file.header.version(),
            digest: self.digest(),
            kernel: part.kernel.name(),
            segments: segments.collect(),
        })
    }
}

fn bucket_sizes(part: &Part) -> Result<BucketSizes> {
    let (shape, entry) = (part.manifest.shape, entry_size(part.manifest.family(), part.manifest.shape));
    let mut sizes = Vec::new();
    for table in &part.tables {
        for bucket in 0..shape.buckets {
            let rows = count_rows(&table.segment.read(table.bucket(bucket as u32)?)?, entry);
            sizes.extend((rows > 0).then_some(rows));
        }
    }
    sizes.sort_unstable();
    let powers = 0..sizes.last().map_or(0, |largest| largest.ilog2() + 1);
    Ok(BucketSizes {
        histogram: powers.map(|power| sizes.iter().filter(|size| size.ilog2() == power).count()).collect(),
        per_table: shape.buckets,
        empty: shape.buckets * shape.tables - sizes.len(),
        median: sizes.get(sizes.len() / 2).copied().unwrap_or(0),
        largest: sizes.last().copied().unwrap_or(0),
    })
}
