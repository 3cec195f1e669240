//! Asking a server for all that a walk will read: its buckets in one round, and its rows in another.
//!
//! A walk learns how far to go from the rows that it measures, so by itself it would wait for buckets and rows by turns.
//! When one of its reads has missed, it is therefore rehearsed on the codes alone, with cautious guesses for the distances.
//! That only gives hints. The answer is the walk's own, the same as from a local file, and where a guess was too bold it
//! takes another round.

use std::collections::HashSet;

use super::{Buffers, Guess, Probe, Searcher, Walk, nth_least};
use crate::kernels::{Ahead, Points};
use crate::kinds::interface::Task;
use crate::kinds::shared::expected_candidates;
use crate::scoring::Nearest;
use crate::storage::rounds;
use crate::types::{Result, Route};

/// The results that are expected, for each one asked for, when their payloads are requested.
const FORESEEN_PER_RESULT: usize = 3;
/// The first round has at least the buckets of a mean search, and at most this many times those.
const MOST_AT_FIRST: f32 = 6.0;
/// An index that has been searched before will be again, so what is fetched in vain now is likely to be of use later.
const MOST_LATER: f32 = 16.0;
/// Between those bounds it has enough for results more difficult than this share of the measured ones. Those are of all
/// ranks, so for ten results that is nearly every query. The share grows by the second for each tenfold of results.
const SHARE_COVERED: [f32; 2] = [0.7, 0.13];
/// The standard errors that are added to an estimate: the first because the best estimates are the luckiest, and the
/// second over the root of `k`, since the last of a few results varies more than that of many.
const CAUTION: [f32; 2] = [1.3, 2.0];

impl Walk {
    /// `scores` are those of all centres, for the only one of `points`.
    pub fn foresee(
        &mut self,
        (searcher, task): (&Searcher, Task),
        nearest: &mut Nearest,
        (points, scores): (&Points, &[f32]),
        buffers: &mut Buffers,
    ) -> Result<()> {
        self.restart();
        nearest.restart();
        let mut visits = Vec::new();
        self.first_round(searcher, nearest, (points, 0, scores), buffers, |probe| visits.push(probe));
        self.request_up_to(searcher, scores, self.likely_reach(searcher, task, nearest, scores, buffers))?;
        let mut is_first = true;
        while !visits.is_empty() {
            searcher.lists.request(visits.iter().map(|probe| probe.bucket))?;
            let scanned = rounds::each(visits.drain(..), |probe: Probe| {
                let lists = searcher.lists.of(probe.bucket)?;
                self.scan(searcher, probe, lists.iter().flatten().map(|list| (&list[..], Ahead::default())));
                Ok(())
            });
            if scanned.is_err() && is_first {
                return scanned;
            }
            self.screen(searcher, nearest, &mut buffers.selected)?;
            self.screened = self.hits.positions.len();
            self.guess_results(searcher, nearest);
            self.bound = self.bound(searcher, nearest);
            if scanned.is_err() {
                self.request_up_to(searcher, scores, self.furthest(searcher, nearest).min(f32::MAX / 2.0))?;
                break;
            }
            // The walk measures these in this round, even if later ones find better.
            self.request_rows(searcher, &self.hits.likely, self.bound);
            if std::mem::take(&mut is_first) {
                self.keep_centres(searcher, nearest, scores, buffers);
            }
            self.next_round(searcher, nearest, buffers, |probe| visits.push(probe));
        }
        self.foresee_rows(searcher, nearest);
        Ok(())
    }

    /// After a miss, asks for every row that could be a result, of those met.
    #[cold]
    pub(super) fn foresee_rows(&mut self, searcher: &Searcher, nearest: &mut Nearest) {
        if rounds::has_missed() {
            nearest.foreseen = self.guess_results(searcher, nearest);
            self.request_rows(searcher, &self.hits.least, self.bound(searcher, nearest));
        }
    }

    fn request_rows(&self, searcher: &Searcher, estimates: &[f32], bound: f32) {
        let within =
            estimates.iter().zip(&self.hits.positions).filter(|&(&estimate, _)| estimate <= bound.min(f32::MAX));
        searcher.part.request_rows(within.map(|(_, &position)| position));
    }

    fn request_up_to(&self, searcher: &Searcher, scores: &[f32], reach: f32) -> Result<()> {
        searcher.lists.request((0..scores.len() as u32).filter(|&bucket| scores[bucket as usize] <= reach))
    }

    /// The score up to which nearly every query like this one finds all its buckets.
    fn likely_reach(
        &self,
        searcher: &Searcher,
        task: Task,
        nearest: &Nearest,
        scores: &[f32],
        buffers: &mut Buffers,
    ) -> f32 {
        if searcher.route != Route::Buckets {
            return f32::MAX;
        }
        let (rows, tables) = (searcher.part.manifest.hashed_rows(), searcher.lists.tables.len());
        let rank = nearest.k().saturating_mul(rows) / nearest.mask().map_or(rows, |mask| mask.expected_rows()).max(1);
        let rank = if nearest.has_ceiling() && nearest.k() >= rows / 2 { 0 } else { rank };
        let candidates = expected_candidates(task.calibration, rank, task.plan.missed.into()) as f32;
        let usual = candidates * scores.len() as f32 / (rows * tables) as f32;
        let times = if searcher.part.has_been_searched() { MOST_LATER } else { MOST_AT_FIRST };
        let [least, most] = [usual, times * usual]
            .map(|buckets| nth_least(scores.iter().copied(), (buckets as usize).saturating_add(1), &mut buffers.ranks));
        let share = SHARE_COVERED[0] + SHARE_COVERED[1] * libm::log10f(rank.max(10) as f32 / 10.0);
        let by_gap = match searcher.allowances {
            [] => self.first + searcher.reach.gap_for_most(share, self.to_nearest),
            _ => most,
        };
        by_gap.max(least).min(most).min(self.furthest(searcher, nearest))
    }

    /// Guesses at the results from the hits so far, and returns the rows that are likeliest to be among them.
    fn guess_results(&mut self, searcher: &Searcher, nearest: &Nearest) -> Vec<u32> {
        let (hits, k) = (&self.hits, nearest.k());
        let caution = (CAUTION[0] + CAUTION[1] / (k.max(1) as f32).sqrt()) / searcher.standard_errors;
        let cautious = |(&likely, &least): (&f32, &f32)| likely + caution * (likely - least).max(0.0);
        let mut rows: Vec<_> =
            hits.likely.iter().zip(&hits.least).map(cautious).zip(hits.positions.iter().copied()).collect();
        rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        // A row is in each table.
        let mut met = HashSet::new();
        let best: Vec<_> =
            rows.into_iter().filter(|row| met.insert(row.1)).take(k.saturating_mul(FORESEEN_PER_RESULT)).collect();
        self.guess = best.get(..k).filter(|results| !results.is_empty()).map(|results| Guess {
            bound: results[k - 1].0,
            typical: results.iter().map(|row| row.0).sum::<f32>() / k as f32,
        });
        best.into_iter().map(|row| row.1).collect()
    }
}
