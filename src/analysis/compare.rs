//! The families side by side, each built on the same sample of the rows.

use std::time::Instant;

use serde::Serialize;

use super::trial::{Rung, Searcher, Trial};
use crate::types::IoContext;
use crate::{BuildOptions, Builder, Error, Family, Index, Planes, Result, Route};

const SAMPLE_ROWS: usize = 30_000;
const SAMPLE_VALUES: usize = 1 << 25;

/// Every family that serves the metric, at its default sizes.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The rows in the sample.
    pub rows: usize,
    /// Each family through its buckets and through its codes, the fastest first.
    pub contenders: Vec<Contender>,
}

/// One family on one route.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Contender {
    /// The family.
    pub family: Family,
    /// Its [`Planes`], if it takes any and they are not the default.
    pub planes: Option<Planes>,
    /// The time that the build took.
    pub build_seconds: f64,
    /// The size of the file.
    pub bytes: u64,
    /// What its searches delivered and cost.
    #[serde(flatten)]
    pub search: Rung,
}

impl Contender {
    pub(super) fn name(&self) -> String {
        self.planes.map_or(self.family.to_string(), |planes| format!("{} ({planes})", self.family))
    }
}

pub fn measure(trial: &Trial, recall: f64) -> Result<Comparison> {
    let Searcher { index, threads, progress, .. } = trial.searcher;
    let sample = index.sample(SAMPLE_ROWS.min(SAMPLE_VALUES / index.dim().max(1)))?;
    let folder = tempfile::tempdir().doing("write to", &std::env::temp_dir())?;
    let path = folder.path().join("sample.lsh");
    let mut contenders = Vec::new();
    for (family, planes) in crate::kinds::variants() {
        let (mut options, started) = (BuildOptions::new(index.metric()), Instant::now());
        (options.recipe.family, options.recipe.planes, options.recipe.seed) = (family, planes, index.recipe().seed);
        (options.recipe.shingle, options.recipe.threshold) = (index.recipe().shingle, index.recipe().threshold);
        (options.force, options.threads) = (true, threads);
        let mut builder = match Builder::create(&path, index.dim(), &options) {
            // The family does not serve this metric.
            Err(Error::Input(_)) => continue,
            created => created?.progress(progress.clone()),
        };
        builder.add(sample.batch()?)?;
        let (bytes, build_seconds) = (builder.finish()?.bytes, started.elapsed().as_secs_f64());
        let searcher = Searcher { index: &Index::open(&path)?, ..trial.searcher };
        let Some(trial) = Trial::new(searcher, trial.queries, trial.k)? else { continue };
        for route in [Route::Buckets, Route::Codes] {
            let search = trial.rung(recall, Some(route))?;
            contenders.push(Contender { family, planes, build_seconds, bytes, search });
        }
    }
    contenders.sort_by(|a, b| a.search.microseconds.total_cmp(&b.search.microseconds));
    Ok(Comparison { rows: sample.len(), contenders })
}
