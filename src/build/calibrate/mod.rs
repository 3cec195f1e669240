//! Measuring recall against effort, with rows that training did not see as the queries.

mod cells;
mod tables;

use std::collections::HashSet;
use std::ops::Range;

use zerocopy::IntoBytes;

use crate::format::{Calibration, Curve, Effort, Point};
use crate::hash::Parameters;
use crate::search::{self, Nearest, Part, Plan};
use crate::types::{Position, Reporter, Result, Route, Rows, Stage, Workers, ensure};

/// The values of `k` that are measured. Others are interpolated.
const KS: [usize; 3] = [1, 10, 100];
const MOST_QUERIES: usize = 2000;

/// How many of `rows` rows to hold out.
pub fn queries_for(rows: usize) -> usize {
    (rows / 10).min(MOST_QUERIES)
}

/// As many of the user's queries as calibration can use, spread evenly.
pub fn thin_queries(queries: Rows) -> Result<Vec<f32>> {
    /// With fewer, the margin of error alone would rule out the usual recalls.
    const FEWEST: usize = 100;
    ensure!(queries.len() >= FEWEST, "calibrating takes at least {FEWEST} queries, not {}", queries.len());
    let count = queries.len().min(MOST_QUERIES);
    Ok((0..count).flat_map(|i| queries.iter().nth(i * queries.len() / count)).flatten().copied().collect())
}

/// A held-out row and its true neighbours, nearest first.
struct Case<'a> {
    /// `None` for a query that is no row of the index.
    position: Option<Position>,
    query: &'a [f32],
    truth: Vec<(f64, Position)>,
}

struct Bench<'a> {
    part: &'a Part,
    cases: Vec<Case<'a>>,
    workers: &'a Workers,
    progress: &'a Reporter,
}

impl Bench<'_> {
    /// Finding the truth is the first half of the stage, and the family's own measurements are the second.
    fn report(&self, done: usize, total: usize) -> Result<()> {
        self.progress.report(Stage::Calibrating, 500 + 500 * done / total, 1000)
    }
}

pub fn measure(
    part: &Part,
    held_out: &[(Option<Position>, &[f32])],
    workers: &Workers,
    progress: &Reporter,
) -> Result<Calibration> {
    // Copies of one row are one piece of evidence. Counted apart, a common row would speak for all queries.
    let mut met = HashSet::new();
    let held_out: Vec<_> = held_out.iter().copied().filter(|&(_, row)| met.insert(row.as_bytes())).collect();
    let solve = |range: Range<usize>| -> Result<Vec<Case>> {
        let held_out = &held_out[range];
        let start = |&(position, query)| Nearest::new(part, query, KS[KS.len() - 1]).without(position);
        let mut searches = held_out.iter().map(start).collect::<Result<Vec<_>>>()?;
        search::run(part, Plan::EXACT, &mut searches)?;
        let cases = held_out.iter().zip(&mut searches);
        cases
            .map(|(&(position, query), nearest)| Ok(Case { position, query, truth: nearest.ranked()?.to_vec() }))
            .collect()
    };
    let mut cases = Vec::new();
    let piece = held_out.len().div_ceil(workers.count()).clamp(1, 512);
    for start in (0..held_out.len()).step_by(piece * workers.count()) {
        progress.report(Stage::Calibrating, 500 * start / held_out.len(), 1000)?;
        for solved in workers.map(start..held_out.len().min(start + piece * workers.count()), piece, solve) {
            cases.extend(solved?.into_iter().filter(|case| !case.truth.is_empty()));
        }
    }
    let bench = Bench { part, cases, workers, progress };
    let curves = match part.parameters()? {
        _ if bench.cases.is_empty() => Vec::new(),
        Parameters::Minhash(_) => Vec::new(),
        Parameters::Voronoi(_) => cells::curves(&bench)?,
        Parameters::Tables(tables) => tables::curves(&bench, tables)?,
    };
    bench.report(1, 1)?;
    Ok(Calibration { curves })
}

/// The recall and cost of one effort, over the queries tried.
#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    queries: f64,
    recall: f64,
    recall_squared: f64,
    cost: f64,
}

impl Tally {
    fn add(&mut self, recall: f64, cost: f64) {
        self.merge(&Tally { queries: 1.0, recall, recall_squared: recall * recall, cost });
    }

    fn merge(&mut self, other: &Tally) {
        self.queries += other.queries;
        self.recall += other.recall;
        self.recall_squared += other.recall_squared;
        self.cost += other.cost;
    }

    fn mean_recall(&self) -> f64 {
        self.recall / self.queries
    }

    /// Promises two standard errors less than was seen, and a little more for misses too rare to have shown up.
    fn point(&self, k: usize, effort: Effort) -> Point {
        let variance = (self.recall_squared / self.queries - self.mean_recall() * self.mean_recall()).max(0.0);
        let recall =
            self.mean_recall() - 2.0 * (variance / self.queries).sqrt() - 1.0 / (self.queries * (k as f64).sqrt());
        Point { recall: recall.max(0.0) as f32, effort, cost: (self.cost / self.queries) as f32 }
    }
}

/// The points that no cheaper one matches in recall, thinned where they crowd.
fn frontier(route: Route, k: usize, mut measured: Vec<Point>) -> Curve {
    measured.sort_by(|a, b| a.cost.total_cmp(&b.cost).then(b.recall.total_cmp(&a.recall)));
    let mut points: Vec<Point> = Vec::new();
    for point in measured {
        if points.last().is_none_or(|last| 1.0 - point.recall < 0.9 * (1.0 - last.recall)) {
            points.push(point);
        }
    }
    Curve { route, k: k as u32, points }
}
