//! Measuring an index against exact search.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::trial::{Queries, Rung, Searcher, Trial};
use super::{Evaluation, advice, collisions, compare, drift, has_tables};
use crate::types::{Reporter, ensure};
use crate::{Batch, Content, Index, Progress, Query, Records, Result, Route};

const LADDER: [f64; 5] = [0.5, 0.8, 0.9, 0.95, 0.99];

/// What to measure.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct EvalOptions {
    /// Results for each query.
    pub k: usize,
    /// Look only for rows of this [similarity](crate::Metric::similarity) or more. For texts and sets, the default is the
    /// index's own.
    pub threshold: Option<f64>,
    /// The recall that the advice, the comparison and `min_recall` are about.
    pub recall: f64,
    /// The least that searches at `recall` must deliver, for [`Evaluation::passed`].
    pub min_recall: Option<f64>,
    /// Take this route even where another is cheaper.
    pub route: Option<Route>,
    /// The most queries to use. Of more, a random sample is taken.
    pub sample: usize,
    /// Also build every family on a sample of the rows, in a temporary directory, and search each.
    pub compare: bool,
    /// The threads to use; 0 is one a core. Times are always those of one thread.
    pub threads: usize,
}

impl Default for EvalOptions {
    fn default() -> Self {
        let recall = Query::DEFAULT_RECALL;
        EvalOptions {
            k: 10,
            threshold: None,
            recall,
            min_recall: None,
            route: None,
            sample: 1000,
            compare: false,
            threads: 0,
        }
    }
}

impl EvalOptions {
    /// Refuses what [`Index::eval`] would, for a caller that has other work to do first.
    pub fn check(&self, index: &Index) -> Result<()> {
        let least = self.min_recall.unwrap_or(0.0);
        ensure!((0.0..=1.0).contains(&least), "the least recall must be 0 to 1, not {least}");
        ensure!(self.sample > 0, "the sample must have at least one query");
        let query = Query::nearest(self.k).recall(self.recall).threads(self.threads);
        self.radius(index)?;
        index.search_batch(Records::new(index.dim()).batch()?.content(), &query).map(drop)
    }

    /// Most texts have no neighbour to speak of, and finding the least unlike ones says nothing about the bands.
    fn threshold(&self, index: &Index) -> Option<f64> {
        self.threshold.or(index.recipe().own_threshold())
    }

    fn radius(&self, index: &Index) -> Result<Option<f32>> {
        self.threshold(index).map(|threshold| index.metric().radius_for(threshold)).transpose()
    }
}

/// Checks all of `given`, so that an error names the row as the caller counts it, and keeps a sample.
fn sample_of(index: &Index, given: Content, most: usize, rng: &mut impl rand::Rng) -> Result<Queries> {
    index.largest().check_queries(given)?;
    ensure!(!given.is_empty(), "there are no queries; give some, or leave them out to use stored rows");
    let mut sample = Records::new(index.dim());
    for row in rand::seq::index::sample(rng, given.len(), most.min(given.len())) {
        sample.append(Batch::from(given.slice(row..row + 1)).into());
    }
    Ok(Queries(sample))
}

fn ladder(trial: &Trial, options: &EvalOptions) -> Result<Vec<Rung>> {
    let mut recalls = [&LADDER[..], &[options.recall, 1.0]].concat();
    recalls.sort_by(f64::total_cmp);
    recalls.dedup();
    recalls.into_iter().map(|recall| trial.rung(recall, options.route.filter(|_| recall < 1.0))).collect()
}

impl Index {
    /// Measures collisions, recall and cost against exact search, and says what to make of them.
    ///
    /// `queries` may also be rows that are about to be added: either are checked for drift from the stored rows.
    /// Without any, stored rows stand in. All but the times follows from the index, the queries and the options.
    pub fn eval(
        &self,
        queries: Option<Content>,
        options: &EvalOptions,
        progress: impl Progress + 'static,
    ) -> Result<Evaluation> {
        options.check(self)?;
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        let queries = match queries {
            Some(given) => sample_of(self, given, options.sample, rng)?,
            None => Queries::stored(self, options.sample)?,
        };
        let mut evaluation = Evaluation {
            path: self.path().display().to_string(),
            queries: queries.0.len(),
            stored_queries: queries.are_stored(),
            k: options.k,
            threshold: options.threshold(self),
            queries_with_results: 0,
            asked: options.recall,
            recall: None,
            min_recall: options.min_recall,
            passed: None,
            advice: Vec::new(),
            ladder: Vec::new(),
            collisions: Vec::new(),
            drift: None,
            comparison: None,
            info: self.info()?,
        };
        let (radius, progress) = (options.radius(self)?, &Reporter::new(progress));
        let searcher = Searcher { index: self, threads: options.threads, radius, progress };
        if let Some(trial) = &Trial::new(searcher, &queries, options.k)? {
            evaluation.queries_with_results = trial.truth.iter().filter(|found| !found.ids.is_empty()).count();
            evaluation.ladder = ladder(trial, options)?;
            if has_tables(self) {
                evaluation.collisions = collisions::measure(trial, &evaluation.info, rng)?;
            }
            evaluation.drift = (!queries.are_stored()).then(|| drift::measure(trial, rng)).transpose()?;
            evaluation.comparison = options.compare.then(|| compare::measure(trial, options.recall)).transpose()?;
        }
        evaluation.recall = evaluation.rung().map(|rung| rung.recall);
        evaluation.passed = options.min_recall.map(|least| evaluation.recall >= Some(least));
        evaluation.advice = advice::of(&evaluation, &self.recipe());
        Ok(evaluation)
    }
}
