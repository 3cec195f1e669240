//! What a kind is given to measure its recall with.

use super::{Plan, Postings};
use crate::format::{Curve, Effort, Point};
use crate::scoring::Nearest;
use crate::types::{Position, Reporter, Result, Route, Stage, Workers};

/// A held-out row and its true neighbours, nearest first.
pub struct Case<'a> {
    /// `None` for a query that is no row of the index.
    pub position: Option<Position>,
    pub query: &'a [f32],
    /// How many were asked for. A small index may have fewer.
    pub k: usize,
    pub truth: Vec<(f64, Position)>,
}

pub struct Calibrator<'a> {
    pub postings: &'a Postings,
    /// Searches as a query does.
    pub search: &'a (dyn Fn(Plan, &mut [Nearest]) -> Result<()> + Sync),
    pub cases: Vec<Case<'a>>,
    /// The searches that a thread may run together.
    pub at_once: usize,
    pub workers: &'a Workers,
    pub progress: &'a Reporter,
}

impl<'a> Calibrator<'a> {
    /// The cases whose truth goes as far as `k`.
    pub fn cases_for(&self, k: usize) -> &[Case<'a>] {
        &self.cases[..self.cases.partition_point(|case| case.k >= k)]
    }

    /// Finding the truth is the first half of the stage, and the family's own measurements are the second.
    pub fn report(&self, done: usize, total: usize) -> Result<()> {
        self.progress.report(Stage::Calibrating, 500 + 500 * done / total, 1000)
    }
}

/// The recall and cost of one effort, over the queries tried.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    pub queries: f64,
    recall: f64,
    recall_squared: f64,
    pub cost: f64,
}

impl Tally {
    pub fn add(&mut self, recall: f64, cost: f64) {
        self.merge(&Tally { queries: 1.0, recall, recall_squared: recall * recall, cost });
    }

    pub fn merge(&mut self, other: &Tally) {
        self.queries += other.queries;
        self.recall += other.recall;
        self.recall_squared += other.recall_squared;
        self.cost += other.cost;
    }

    pub fn mean_recall(&self) -> f64 {
        self.recall / self.queries
    }

    /// Promises three standard errors less than was seen, and a little more for misses too rare to have shown up.
    pub fn point(&self, k: usize, effort: Effort) -> Point {
        let variance = (self.recall_squared / self.queries - self.mean_recall() * self.mean_recall()).max(0.0);
        let recall =
            self.mean_recall() - 3.0 * (variance / self.queries).sqrt() - 1.0 / (self.queries * (k as f64).sqrt());
        Point { recall: recall.max(0.0) as f32, effort, cost: (self.cost / self.queries) as f32 }
    }
}

/// The points that no cheaper one matches in recall, thinned where they crowd.
pub fn frontier(route: Route, k: usize, mut measured: Vec<Point>) -> Curve {
    measured.sort_by(|a, b| a.cost.total_cmp(&b.cost).then(b.recall.total_cmp(&a.recall)));
    let mut points: Vec<Point> = Vec::new();
    for point in measured {
        if points.last().is_none_or(|last| 1.0 - point.recall < 0.9 * (1.0 - last.recall)) {
            points.push(point);
        }
    }
    Curve { route, k: k as u32, points }
}
