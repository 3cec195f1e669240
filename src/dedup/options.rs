use crate::kinds;
use crate::types::{Metric, Result, Shingle, ensure};

/// What counts as a near-duplicate.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DedupOptions {
    /// Any metric but ip.
    pub metric: Metric,
    /// The largest distance between near-duplicates. [`Metric::radius_for`] gives it for a similarity.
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

    pub(crate) fn check(&self) -> Result<()> {
        let DedupOptions { metric, radius, recall, .. } = *self;
        kinds::check_join(metric, radius)?;
        ensure!(recall > 0.0 && recall <= 0.999_999, "recall must be above 0 and at most 0.999999, not {recall}");
        self.shingle.check().map(drop)
    }
}
