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
/// The places in which one round asks for rows on a guess, and for each result if that is more. Where the codes leave more
/// in doubt, most would be fetched in vain, and in more requests than can be under way at once.
const MOST_PLACES: usize = 448;
const PLACES_PER_RESULT: usize = 16;
/// Rows that lie within so many bytes tend to share a request.
const PLACE_BYTES: usize = 16 << 10;
/// For an index that has cost nothing but its opening, and may never be searched again.
const AT_FIRST: Width = Width { share_covered: 0.7, most_times: 6.0 };
/// For one that has a round less to spare or is searched again, so that what is fetched in vain may be of use later.
const LATER: Width = Width { share_covered: 0.8, most_times: 16.0 };
/// The share that is covered grows by this for each tenfold of results.
const SHARE_PER_TENFOLD: f32 = 0.13;
/// The standard errors that are added to an estimate: the first because the best estimates are the luckiest, and the
/// second over the root of `k`, since the last of a few results varies more than that of many.
const CAUTION: [f32; 2] = [1.3, 2.0];

/// How many buckets the first round has. It has at least those of a mean search.
struct Width {
    /// Enough for results more difficult than this share of the measured ones. Those are of all ranks, so for ten results
    /// that is nearly every query.
    share_covered: f32,
    /// But at most this many times those of a mean search.
    most_times: f32,
}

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
            self.request_rows(searcher, &self.hits.likely, self.bound, nearest.k());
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
            self.request_rows(searcher, &self.hits.least, self.bound(searcher, nearest), nearest.k());
        }
    }

    /// Asks for the rows whose estimates are within `bound`, or for the best of them if they would overfill the round.
    fn request_rows(&self, searcher: &Searcher, estimates: &[f32], bound: f32, k: usize) {
        let within = estimates.iter().zip(&self.hits.positions);
        let mut within: Vec<_> = within.filter(|&(&estimate, _)| estimate <= bound.min(f32::MAX)).collect();
        within.sort_unstable_by(|a, b| a.0.total_cmp(b.0));
        let (part, mut places) = (searcher.part, HashSet::new());
        part.request_rows(within.into_iter().map(|(_, &position)| position).take_while(|&position| {
            let row = part.rows_range(position as usize..position as usize + 1);
            places.extend((!part.vectors.is_at_hand(row.clone())).then_some(row.start / PLACE_BYTES));
            places.len() <= MOST_PLACES.max(k.saturating_mul(PLACES_PER_RESULT))
        }));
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
        let Width { share_covered, most_times } = if searcher.part.is_untouched() { AT_FIRST } else { LATER };
        let [least, most] = [usual, most_times * usual]
            .map(|buckets| nth_least(scores.iter().copied(), (buckets as usize).saturating_add(1), &mut buffers.ranks));
        let share = share_covered + SHARE_PER_TENFOLD * libm::log10f(rank.max(10) as f32 / 10.0);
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
