//! Measuring recall against effort, with rows that training did not see as the queries.

mod cells;
mod tables;

use std::collections::HashSet;
use std::ops::Range;

use zerocopy::IntoBytes;

use crate::format::{Calibration, Curve, Effort, Point};
use crate::hash::Parameters;
use crate::search::{self, Nearest, Part, Plan};
use crate::types::{Family, Position, Reporter, Result, Route, Rows, Stage, Workers, ensure};

pub const MOST_QUERIES: usize = 2000;

/// How many queries a `k` is measured on. A query's recall varies less the more neighbours it has, so fewer tell as much.
fn queries_at(k: usize) -> usize {
    match k {
        ..=10 => MOST_QUERIES,
        11..=20 => 500,
        21..=100 => 256,
        _ => 40,
    }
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
    /// How many were asked for. A small index may have fewer.
    k: usize,
    truth: Vec<(f64, Position)>,
}

struct Bench<'a> {
    part: &'a Part,
    cases: Vec<Case<'a>>,
    /// The searches that a thread may run together.
    at_once: usize,
    workers: &'a Workers,
    progress: &'a Reporter,
}

impl<'a> Bench<'a> {
    /// The cases whose truth goes as far as `k`.
    fn cases_for(&self, k: usize) -> &[Case<'a>] {
        &self.cases[..self.cases.partition_point(|case| case.k >= k)]
    }

    /// Finding the truth is the first half of the stage, and the family's own measurements are the second.
    fn report(&self, done: usize, total: usize) -> Result<()> {
        self.progress.report(Stage::Calibrating, 500 + 500 * done / total, 1000)
    }
}

pub fn measure(
    part: &Part,
    held_out: &[(Option<Position>, &[f32])],
    memory: usize,
    workers: &Workers,
    progress: &Reporter,
) -> Result<Calibration> {
    // A search may remember every centre, or in the other families every row.
    let is_voronoi = part.manifest.family() == Family::Voronoi;
    let per_search = if is_voronoi { 48 * part.manifest.shape.buckets } else { 12 * part.manifest.rows + 1 };
    let workers = &workers.at_most(memory / 2 / per_search)?;
    let at_once = (memory / 2 / per_search / workers.count()).max(1);

    // Copies of one row are one piece of evidence. Counted apart, a common row would speak for all queries.
    let mut met = HashSet::new();
    let held_out: Vec<_> = held_out.iter().copied().filter(|&(_, row)| met.insert(row.as_bytes())).collect();
    // The codes of `voronoi` find all but one neighbour in 100,000, whatever the data, in a fraction of the time.
    let by_codes = Plan { route: Route::Codes, effort: Effort { reach: 0.0, depth: 4.4 } };
    let plan = if is_voronoi { by_codes } else { Plan::EXACT };
    let solve = |range: Range<usize>, k: usize| -> Result<Vec<Case>> {
        let held_out = &held_out[range];
        let mut searches = held_out
            .iter()
            .map(|&(position, query)| Nearest::new(part, query, k).without(position))
            .collect::<Result<Vec<_>>>()?;
        search::run(part, plan, &mut searches)?;
        let cases = held_out.iter().zip(&mut searches);
        cases
            .map(|(&(position, query), nearest)| Ok(Case { position, query, k, truth: nearest.ranked()?.to_vec() }))
            .collect()
    };
    let (mut cases, mut start) = (Vec::new(), 0);
    for k in [1000, 100, 20, 10] {
        let end = held_out.len().min(queries_at(k));
        while start < end {
            progress.report(Stage::Calibrating, 500 * start / held_out.len(), 1000)?;
            let piece =
                (end - start).div_ceil(workers.count()).min(if plan == by_codes { at_once.min(200) } else { 800 });
            let wave = start..end.min(start + piece * workers.count());
            start = wave.end;
            for solved in workers.map(wave, piece, |range| solve(range, k)) {
                cases.extend(solved?.into_iter().filter(|case| !case.truth.is_empty()));
            }
        }
    }
    let bench = Bench { part, cases, at_once, workers, progress };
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

    /// Promises three standard errors less than was seen, and a little more for misses too rare to have shown up.
    fn point(&self, k: usize, effort: Effort) -> Point {
        let variance = (self.recall_squared / self.queries - self.mean_recall() * self.mean_recall()).max(0.0);
        let recall =
            self.mean_recall() - 3.0 * (variance / self.queries).sqrt() - 1.0 / (self.queries * (k as f64).sqrt());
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
