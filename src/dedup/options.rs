use zerocopy::IntoBytes;

use super::rows::Fingerprint;
use crate::kernels::Kernel;
use crate::kinds::{self, Join};
use crate::types::{Metric, Result, Shingle, ensure};

/// Of the pairs that may be missed, the shares that are granted to the tables, to the codes, and to the crowds.
const TABLES_SHARE: f64 = 0.7;
pub const CODES_SHARE: f64 = 0.1;
pub const CROWDS_SHARE: f64 = 0.2;
/// A sort, or a crowd, gets one of this many parts of the memory, as rows and sketches have the others.
pub const SORTING_SHARE: usize = 3;
/// The vectors by which a join is planned.
pub const SAMPLE_ROWS: usize = 256;

/// What counts as a near-duplicate.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DedupOptions {
    /// Any metric but ip.
    pub metric: Metric,
    /// The largest distance between near-duplicates. [`Metric::radius_for`] gives it for a similarity. At 0, a
    /// [`Deduper`](crate::Deduper) takes texts for duplicates only if they are the same once they are normalised.
    pub radius: f32,
    /// The probability that a pair at that distance is found, below 1. Nearer pairs are likelier to be.
    pub recall: f64,
    /// How a text becomes a set.
    pub shingle: Shingle,
    /// Seeds every random choice.
    pub seed: u64,
    /// The threads to use; 0 is one a core. The result does not depend on it.
    pub threads: usize,
    /// The bytes of memory to work within, or `None` for 1 GiB. The result does not depend on it.
    pub memory: Option<usize>,
}

impl DedupOptions {
    /// The recall that is aimed for unless another is given.
    pub const DEFAULT_RECALL: f64 = 0.99;

    /// The defaults.
    pub fn new(metric: Metric, radius: f32) -> Self {
        DedupOptions {
            metric,
            radius,
            recall: Self::DEFAULT_RECALL,
            shingle: Shingle::default(),
            seed: 0,
            threads: 0,
            memory: None,
        }
    }

    pub(super) fn missed(&self, share: f64) -> f64 {
        share * (1.0 - self.recall)
    }

    /// What a kind is told. `sample` has the distinct vectors with the least fingerprints.
    pub(super) fn join<'a>(&self, kernel: Kernel, dim: usize, sample: &'a [f32]) -> Join<'a> {
        // How small the least hashes are tells how many distinct rows there are in all.
        let mut drawn = sample.chunks(dim.max(1));
        let share = |last: &[f32]| Fingerprint::of(last.as_bytes()).hash[0] as f64 / u64::MAX as f64;
        let rows = drawn.len() as f64 / drawn.nth(SAMPLE_ROWS - 1).map_or(1.0, share);
        let (radius, recall) = (self.radius.into(), 1.0 - self.missed(TABLES_SHARE));
        Join { kernel, metric: self.metric, dim, radius, recall, seed: self.seed, sample, rows }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let DedupOptions { metric, radius, recall, .. } = *self;
        kinds::check_join(metric, radius)?;
        ensure!(recall > 0.0 && recall <= 0.999_999, "recall must be above 0 and at most 0.999999, not {recall}");
        self.shingle.check().map(drop)
    }
}
