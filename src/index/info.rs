//! A description of an index.

use serde::Serialize;

use super::Index;
use super::balance::{balance, stored_balance};
use super::statistics::{BitBalance, BucketSizes, bucket_sizes};
use crate::catalog::Unit;
use crate::format::{Digest, Meta, Planes, SphereOptions};
use crate::part::Part;
use crate::reader::Opened;
use crate::types::{Element, Family, Metric, Result};

/// Enough to know a share within about 0.01.
const SAMPLE_ROWS: usize = 8192;
const SAMPLE_BYTES: usize = 8 << 20;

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
    /// For `minhash`, how a text becomes a set.
    pub shingle: Option<String>,
    /// For `minhash`, the least similarity that its bands are made for.
    pub threshold: Option<f64>,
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
    /// The names of the payload columns.
    pub columns: Vec<String>,
    /// The size of the file, or of a store's parts and unsealed rows.
    pub bytes: u64,
    /// The version of the file's format.
    pub format_version: u32,
    /// The digest that the file records.
    pub digest: Digest,
    /// The instruction set that searches use on this machine.
    pub kernel: &'static str,
    /// The segments of the file, in order.
    pub segments: Vec<SegmentInfo>,
    /// Whether this is a store. Then tables, bits, buckets and segments are those of its largest part.
    pub is_store: bool,
    /// A store's parts, oldest first.
    pub parts: Vec<PartInfo>,
    /// The rows that are still in a store's catalog.
    pub unsealed_rows: usize,
}

/// One file of a store.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PartInfo {
    /// Its name in the store's directory.
    pub name: String,
    /// The rows that are not deleted.
    pub rows: usize,
    /// The rows that are, and take room until the part is merged.
    pub deleted_rows: usize,
    /// Whether it has hash tables. A small part has only codes.
    pub is_trained: bool,
    /// The size of the file.
    pub bytes: u64,
}

fn part_info(unit: &Unit) -> Option<PartInfo> {
    unit.part().map(|part| PartInfo {
        name: part.name.to_string(),
        rows: unit.live_rows(),
        deleted_rows: unit.rows() - unit.live_rows(),
        is_trained: !part.opened.part.manifest.is_flat,
        bytes: part.opened.file.bytes(),
    })
}

/// One checksummed segment of a file.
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
    /// Describes the index. The first call on a snapshot counts the rows in each bucket, and reads a sample of the codes.
    pub fn info(&self) -> Result<Info> {
        let measure = || Ok((self.balance()?, bucket_sizes(&self.0.by_size[0].opened.reader.postings)?));
        let (bits, buckets) = self.0.statistics.get(|| self.read(measure))?;
        self.read(|| self.describe(bits, buckets))
    }

    fn balance(&self) -> Result<Vec<BitBalance>> {
        let (largest, Part { vectors, manifest, .. }) = (&self.0.by_size[0], self.largest());
        // A file does not store a row's keys.
        if !largest.opened.reader.model()?.has_bit_keys() {
            return self.in_few_rounds(|| stored_balance(largest, SAMPLE_ROWS));
        }
        let sample = self.sample(SAMPLE_ROWS.min(SAMPLE_BYTES / (vectors.len() / manifest.rows.max(1)).max(1)))?;
        balance(&largest.opened.reader, sample.batch()?.content())
    }

    fn describe(&self, bits: &[BitBalance], buckets: &BucketSizes) -> Result<Info> {
        let Opened { file, part, reader } = &*self.0.by_size[0].opened;
        let units = || self.0.store.iter().flat_map(|store| &store.units);
        let (manifest, recipe) = (part.manifest, self.recipe());
        let segments = file.segments.iter().map(|segment| SegmentInfo {
            name: segment.entry().name(),
            offset: segment.entry().data().start,
            bytes: segment.len() as u64,
        });
        Ok(Info {
            rows: self.len(),
            zero_rows: self.len() - self.searchable_rows(),
            dim: manifest.dim,
            metric: manifest.metric(),
            family: recipe.family,
            tables: manifest.shape.tables,
            key_bits: manifest.shape.key_bits,
            code_bits: manifest.shape.code_bits,
            planes: (recipe.family == Family::Hyperplane).then(|| recipe.planes()),
            band_width: reader.model()?.band_width(),
            spheres: (recipe.family == Family::Sphere).then_some(recipe.spheres),
            shingle: recipe.shingle.map(|shingle| shingle.to_string()),
            threshold: recipe.own_threshold(),
            bits: bits.to_vec(),
            buckets: buckets.clone(),
            stored_as: manifest.element,
            ids: if self.has_text_ids() { "string" } else { "integer" },
            seed: manifest.recipe.seed,
            meta: self.meta()?,
            bytes: self.0.members.iter().map(|member| member.opened.file.bytes()).sum(),
            columns: self.history()?.columns,
            format_version: file.header.version(),
            digest: self.digest(),
            kernel: part.kernel.name(),
            segments: segments.collect(),
            unsealed_rows: units().filter(|unit| unit.part().is_none()).map(Unit::live_rows).sum(),
            parts: units().filter_map(part_info).collect(),
            is_store: self.is_store(),
        })
    }
}
