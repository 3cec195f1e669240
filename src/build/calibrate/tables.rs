//! Calibrating the families with many tables.
//!
//! Their efforts are plain counts, so one pass a query gives the recall of every pair of them: a true neighbour is
//! found if it is a candidate after `reach` probes, and its code ranks among the first `depth`.

use std::ops::Range;

use super::{Bench, Case, Tally, frontier};
use crate::format::{Curve, Effort};
use crate::hash::Tables;
use crate::search::{Gatherer, Part, Work, cost};
use crate::types::{Result, Route};

/// The values of `k` that are measured. Any other is searched with the effort of the next above it.
const KS: [usize; 10] = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000];
const PILOT_QUERIES: usize = 64;
const MOST_PROBES: usize = 1 << 16;

/// Counts from `first`, each a fifth above the one before, up to `last`.
fn ladder(first: usize, last: usize) -> Vec<usize> {
    std::iter::successors(Some(first), |&count| (count < last).then(|| last.min(count + count.div_ceil(5)))).collect()
}

/// The efforts to tally: each reach and then all codes, by each `k`, by each depth.
struct Grid<'a> {
    part: &'a Part,
    tables: &'a Tables,
    reaches: Vec<usize>,
    depths: Vec<usize>,
}

pub fn curves(bench: &Bench, tables: &Tables) -> Result<Vec<Curve>> {
    let (part, rows) = (bench.part, bench.part.manifest.hashed_rows());
    let lists = part.manifest.shape.buckets * part.tables.len();
    let reaches = ladder(part.tables.len(), lists.min(MOST_PROBES));
    let mut grid = Grid { part, tables, reaches, depths: ladder(1, rows) };
    grid.reaches.truncate(grid.useful_reaches(&bench.cases[..bench.cases.len().min(PILOT_QUERIES)])?);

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
    for (route, steps) in
        [(Route::Buckets, 0..grid.reaches.len()), (Route::Codes, grid.reaches.len()..grid.reaches.len() + 1)]
    {
        for (which, k) in KS.into_iter().enumerate() {
            let mut points = Vec::new();
            for step in steps.clone() {
                let reach = grid.reaches.get(step).map_or(0.0, |&reach| reach as f32);
                let cells = grid
                    .depths
                    .iter()
                    .zip(&tallies[grid.cell(step, which)..])
                    .filter(|&(&depth, tally)| depth >= k.min(rows) && tally.queries > 0.0);
                points.extend(cells.map(|(&depth, tally)| tally.point(k, Effort { reach, depth: depth as f32 })));
            }
            curves.push(frontier(route, k, points));
        }
    }
    Ok(curves)
}

impl Grid<'_> {
    fn cells(&self) -> usize {
        self.cell(self.reaches.len() + 1, 0)
    }

    fn cell(&self, step: usize, which_k: usize) -> usize {
        (step * KS.len() + which_k) * self.depths.len()
    }

    /// How many reaches come before most rows are candidates anyway.
    fn useful_reaches(&self, pilot: &[Case]) -> Result<usize> {
        let rows = self.part.manifest.hashed_rows();
        let (mut gatherer, mut steps) = (Gatherer::default(), Vec::new());
        for case in pilot {
            gatherer.aim(self.part, self.tables, case.query, Route::Buckets);
            let (mut step, mut probed, mut ranking) = (0, 0, Ranking::new(self.part, case));
            let is_missing = |ranking: &Ranking| {
                ranking.found.iter().filter(|met| met.true_rank < 100).count() < case.truth.len().min(100)
            };
            while step < self.reaches.len() && is_missing(&ranking) && (ranking.candidates < rows || rows < 1000) {
                probed += gatherer.probe(self.part, self.reaches[step] - probed)?;
                ranking.catch_up(&gatherer);
                step += 1;
            }
            steps.push(step);
        }
        steps.sort_unstable();
        Ok(steps[steps.len() * 3 / 4])
    }

    fn tally(&self, cases: &[Case]) -> Result<Vec<Tally>> {
        let mut tallies = vec![Tally::default(); self.cells()];
        let mut gatherer = Gatherer::default();
        for case in cases {
            gatherer.aim(self.part, self.tables, case.query, Route::Buckets);
            let (mut ranking, mut buckets) = (Ranking::new(self.part, case), 0);
            for (step, &reach) in self.reaches.iter().enumerate() {
                buckets += gatherer.probe(self.part, reach - buckets)?;
                ranking.catch_up(&gatherer);
                self.score(
                    &ranking,
                    Work::new(Route::Buckets, buckets, ranking.candidates),
                    &mut tallies[self.cell(step, 0)..],
                );
            }
            gatherer.take_all(self.part)?;
            let mut ranking = Ranking::new(self.part, case);
            ranking.catch_up(&gatherer);
            self.score(
                &ranking,
                Work::new(Route::Codes, 0, ranking.candidates),
                &mut tallies[self.cell(self.reaches.len(), 0)..],
            );
        }
        Ok(tallies)
    }

    /// Adds one query's recall at each `k` and depth.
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
            KS.into_iter().zip(tallies.chunks_mut(self.depths.len())).take_while(|&(k, _)| k <= ranking.k)
        {
            let k = k.min(ranking.truth.len());
            let wanted = ranking.found.iter().filter(|found| found.true_rank < k);
            let mut ranks: Vec<usize> = wanted.map(|found| nearer[found.distance] + found.equals_before).collect();
            ranks.sort_unstable();
            for (&depth, tally) in self.depths.iter().zip(tallies) {
                let cost = cost(&self.part.manifest, Work { rows_read: depth.min(work.candidates), ..work });
                tally.add(ranks.partition_point(|&rank| rank < depth) as f64 / k as f64, cost);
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

    fn catch_up(&mut self, gatherer: &Gatherer) {
        for (candidate, &distance) in gatherer.distances().iter().enumerate().skip(self.candidates) {
            let (position, distance) = (gatherer.position(candidate), usize::from(distance));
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
        self.candidates = gatherer.distances().len();
    }
}
