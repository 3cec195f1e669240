//! Calibrating.
//!
//! An effort is two plain counts, of buckets to probe and of rows to rerank. So one pass a query gives the recall of every
//! pair of them: a true neighbour is found if it is in those buckets, and its code ranks among those rows.

use std::ops::Range;

use super::functions::Functions;
use super::search::Candidates;
use crate::format::{Curve, Effort, Manifest};
use crate::kinds::shared::{self, Calibrator, Case, Postings, Tally, frontier};
use crate::part::Part;
use crate::scoring::Work;
use crate::types::{Result, Route};

/// The values of `k` that are measured. Any other is searched with the effort of the next above it.
const KS: [usize; 10] = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000];
const PILOT_QUERIES: usize = 64;
const MOST_PROBES: usize = 1 << 16;

fn cost(manifest: &Manifest, work: Work) -> f64 {
    let code_bytes = manifest.shape.code_bytes() as f64;
    shared::cost(manifest, work, 8.0, if work.route == Route::Codes { 0.6 * code_bytes } else { code_bytes + 96.0 })
}

/// Counts from `first`, each a fifth above the one before, up to `last`.
fn ladder(first: usize, last: usize) -> Vec<usize> {
    std::iter::successors(Some(first), |&count| (count < last).then(|| last.min(count + count.div_ceil(5)))).collect()
}

/// The efforts to tally: each count of probes and then all codes, by each `k`, by each count of rows to rerank.
struct Grid<'a> {
    part: &'a Part,
    postings: &'a Postings,
    functions: &'a Functions,
    probe_counts: Vec<usize>,
    rerank_counts: Vec<usize>,
}

pub fn curves(bench: &Calibrator, functions: &Functions) -> Result<Vec<Curve>> {
    let (part, rows) = (&*bench.postings.part, bench.postings.part.manifest.hashed_rows());
    let lists = part.manifest.shape.buckets * part.manifest.shape.tables;
    let probe_counts = ladder(part.manifest.shape.tables, lists.min(MOST_PROBES));
    let mut grid = Grid { part, postings: bench.postings, functions, probe_counts, rerank_counts: ladder(1, rows) };
    grid.probe_counts.truncate(grid.useful_probe_counts(&bench.cases[..bench.cases.len().min(PILOT_QUERIES)])?);

    let mut tallies = vec![Tally::default(); grid.cells()];
    bench.workers.stream(
        bench.cases.len(),
        16,
        |range: Range<usize>| grid.tally(&bench.cases[range]),
        |more, done| {
            tallies.iter_mut().zip(&more?).for_each(|(tally, more)| tally.merge(more));
            bench.report(done, bench.cases.len())
        },
    )?;

    let mut curves = Vec::new();
    for (route, steps) in [
        (Route::Buckets, 0..grid.probe_counts.len()),
        (Route::Codes, grid.probe_counts.len()..grid.probe_counts.len() + 1),
    ] {
        for (which, k) in KS.into_iter().enumerate() {
            let mut points = Vec::new();
            for step in steps.clone() {
                let probes = grid.probe_counts.get(step).map_or(0.0, |&probes| probes as f32);
                let cells = grid
                    .rerank_counts
                    .iter()
                    .zip(&tallies[grid.cell(step, which)..])
                    .filter(|&(&reranked, tally)| reranked >= k.min(rows) && tally.queries > 0.0);
                points.extend(
                    cells.map(|(&reranked, tally)| tally.point(k, Effort { probe: probes, rerank: reranked as f32 })),
                );
            }
            curves.push(frontier(route, k, points));
        }
    }
    Ok(curves)
}

impl Grid<'_> {
    fn cells(&self) -> usize {
        self.cell(self.probe_counts.len() + 1, 0)
    }

    fn cell(&self, step: usize, which_k: usize) -> usize {
        (step * KS.len() + which_k) * self.rerank_counts.len()
    }

    /// How many counts of probes come before most rows are candidates anyway.
    fn useful_probe_counts(&self, pilot: &[Case]) -> Result<usize> {
        let rows = self.part.manifest.hashed_rows();
        let (mut candidates, mut steps) = (Candidates::default(), Vec::new());
        for case in pilot {
            candidates.aim(self.part, self.functions, case.query, Route::Buckets);
            let (mut step, mut probed, mut ranking) = (0, 0, Ranking::new(self.part, case));
            let is_missing = |ranking: &Ranking| {
                ranking.found.iter().filter(|met| met.true_rank < 100).count() < case.truth.len().min(100)
            };
            while step < self.probe_counts.len() && is_missing(&ranking) && (ranking.candidates < rows || rows < 1000) {
                probed += candidates.probe(self.postings, self.probe_counts[step] - probed)?;
                ranking.catch_up(&candidates);
                step += 1;
            }
            steps.push(step);
        }
        steps.sort_unstable();
        Ok(steps[steps.len() * 3 / 4])
    }

    fn tally(&self, cases: &[Case]) -> Result<Vec<Tally>> {
        let mut tallies = vec![Tally::default(); self.cells()];
        let mut candidates = Candidates::default();
        for case in cases {
            candidates.aim(self.part, self.functions, case.query, Route::Buckets);
            let (mut ranking, mut buckets) = (Ranking::new(self.part, case), 0);
            for (step, &probes) in self.probe_counts.iter().enumerate() {
                buckets += candidates.probe(self.postings, probes - buckets)?;
                ranking.catch_up(&candidates);
                self.score(
                    &ranking,
                    Work::new(Route::Buckets, buckets, ranking.candidates),
                    &mut tallies[self.cell(step, 0)..],
                );
            }
            candidates.take_all(self.postings)?;
            let mut ranking = Ranking::new(self.part, case);
            ranking.catch_up(&candidates);
            self.score(
                &ranking,
                Work::new(Route::Codes, 0, ranking.candidates),
                &mut tallies[self.cell(self.probe_counts.len(), 0)..],
            );
        }
        Ok(tallies)
    }

    /// Adds one query's recall at each `k` and count of rows to rerank.
    fn score(&self, ranking: &Ranking, work: Work, tallies: &mut [Tally]) {
        let mut nearer = 0;
        let nearer: Vec<usize> = ranking
            .counts
            .iter()
            .map(|count| {
                nearer += count;
                nearer - count
            })
            .collect();
        for (k, tallies) in
            KS.into_iter().zip(tallies.chunks_mut(self.rerank_counts.len())).take_while(|&(k, _)| k <= ranking.k)
        {
            let k = k.min(ranking.truth.len());
            let wanted = ranking.found.iter().filter(|found| found.true_rank < k);
            let mut ranks: Vec<usize> = wanted.map(|found| nearer[found.distance] + found.equals_before).collect();
            ranks.sort_unstable();
            for (&reranked, tally) in self.rerank_counts.iter().zip(tallies) {
                let cost = cost(&self.part.manifest, Work { rows_read: reranked.min(work.candidates), ..work });
                tally.add(ranks.partition_point(|&rank| rank < reranked) as f64 / k as f64, cost);
            }
        }
    }
}

/// A case's true neighbours as `(position, rank)`, by position.
fn sorted_truth(case: &Case) -> Vec<(u32, usize)> {
    let mut truth: Vec<_> = case.truth.iter().enumerate().map(|(rank, &(_, position))| (position, rank)).collect();
    truth.sort_unstable();
    truth
}

/// A true neighbour among the candidates.
struct Met {
    true_rank: usize,
    distance: usize,
    /// Earlier candidates with a code as near.
    equals_before: usize,
}

/// Where the true neighbours stand among the candidates so far.
struct Ranking {
    k: usize,
    truth: Vec<(u32, usize)>,
    /// A quick first test of whether a position is in `truth`, by its low bits.
    maybe_true: Vec<bool>,
    is_met: Vec<bool>,
    /// Repeats included.
    candidates: usize,
    /// Candidates at each Hamming distance.
    counts: Vec<usize>,
    found: Vec<Met>,
}

impl Ranking {
    const SLOTS: usize = 1 << 14;

    fn new(part: &Part, case: &Case) -> Self {
        let (truth, mut maybe_true) = (sorted_truth(case), vec![false; Self::SLOTS]);
        truth.iter().for_each(|&(position, _)| maybe_true[position as usize % Self::SLOTS] = true);
        Ranking {
            k: case.k,
            truth,
            maybe_true,
            is_met: vec![false; part.manifest.hashed_rows()],
            candidates: 0,
            counts: vec![0; part.manifest.shape.code_bytes() * 8 + 1],
            found: Vec::new(),
        }
    }

    fn catch_up(&mut self, candidates: &Candidates) {
        for (candidate, &distance) in candidates.distances().iter().enumerate().skip(self.candidates) {
            let (position, distance) = (candidates.position(candidate), usize::from(distance));
            if std::mem::replace(&mut self.is_met[position as usize], true) {
                continue;
            }
            if self.maybe_true[position as usize % Self::SLOTS]
                && let Ok(at) = self.truth.binary_search_by_key(&position, |truth| truth.0)
            {
                self.found.push(Met { true_rank: self.truth[at].1, distance, equals_before: self.counts[distance] });
            }
            self.counts[distance] += 1;
        }
        self.candidates = candidates.distances().len();
    }
}
