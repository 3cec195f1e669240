//! Answering a query over all parts of a snapshot.

use super::{Found, Query};
use crate::kinds::Demand;
use crate::reader::Member;
use crate::scoring::{Nearest, Subject, Timing, Work};
use crate::types::{Content, Error, Id, Metric, Result, Route, Shingler};

/// A radius search starts as a search for this many rows.
const FIRST_K: usize = 10;

/// The results of the parts searched so far.
struct Answer {
    distances: Vec<f64>,
    ids: Vec<Id>,
    work: Option<Work>,
    timing: Option<Timing>,
}

/// A query over parts, which come largest first so that the first gives the others a tight bound.
pub struct Search<'a> {
    members: &'a [Member],
    query: &'a Query,
    /// The rows that it may return, and their bytes.
    rows: usize,
    bytes: usize,
}

impl<'a> Search<'a> {
    pub fn new(members: &'a [Member], query: &'a Query) -> Self {
        let bytes =
            |member: &Member| member.part().vectors.len() / member.part().manifest.rows.max(1) * member.hashed_rows();
        Search {
            members,
            query,
            rows: members.iter().map(Member::hashed_rows).sum(),
            bytes: members.iter().map(bytes).sum(),
        }
    }

    /// The route that the largest part will be searched by.
    pub fn route(&self) -> Result<Route> {
        let Some(largest) = self.members.first() else { return Ok(Route::Exact) };
        Ok(largest.opened.reader.plan(self.demand(largest, self.expected(largest)))?.route)
    }

    /// How many of the results a part is first searched for. A small one seldom holds more than twice its share.
    fn expected(&self, member: &Member) -> usize {
        self.query.k.map_or(FIRST_K, |k| k.min((2 * k).saturating_mul(member.hashed_rows()).div_ceil(self.rows.max(1))))
    }

    /// Among rows of which only a share is admitted, the k-th result is about as far as row `k / share` of them all.
    fn demand(&self, member: &Member, k: usize) -> Demand {
        let rank = (k * member.part().manifest.hashed_rows()).div_ceil(member.hashed_rows().max(1));
        let mut recall = self.query.recall;
        // Under inner product, the calibrated recall owes much to the loose first bound of a search for `rank` rows.
        // That of a search for fewer is tighter, and opens fewer buckets.
        if member.part().manifest.metric() == Metric::Ip && rank > k {
            let share = k as f64 / rank as f64;
            recall = 1.0 - (1.0 - recall) * (share * share).max(0.2);
        }
        Demand {
            rank,
            recall,
            route: self.query.route,
            admitted: member.hashed_rows(),
            index_rows: self.rows,
            index_bytes: self.bytes,
        }
    }

    fn run(&self, member: &Member, demand: Demand, searches: &mut [Nearest]) -> Result<()> {
        searches.iter_mut().for_each(|nearest| nearest.most_hidden = 2 * demand.rank + 8);
        member.opened.reader.search(member.opened.reader.plan(demand)?, searches)
    }

    pub fn answer(&self, queries: Content) -> Result<Vec<Found>> {
        match queries {
            Content::Vectors(rows) => self.answer_each(rows.iter().map(Subject::Vector)),
            Content::Documents(documents) => {
                let shingle = self.members.first().map(|member| member.part().manifest.recipe.shingle());
                let (mut shingler, mut sets) =
                    (Shingler::new(shingle.unwrap_or_default()), vec![Vec::new(); documents.len()]);
                documents.iter().zip(&mut sets).for_each(|(document, set)| shingler.set(document, set));
                self.answer_each(sets.iter().map(|set| Subject::Set(set)))
            }
        }
    }

    fn answer_each<'q>(&'q self, queries: impl Iterator<Item = Subject<'q>> + Clone) -> Result<Vec<Found>> {
        let Search { query, .. } = *self;
        let radius = query.radius.map_or(f64::INFINITY, f64::from);
        let timing = query.explain.then(Timing::default);
        let empty = |_| Answer { distances: Vec::new(), ids: Vec::new(), work: None, timing };
        let mut answers: Vec<Answer> = queries.clone().map(empty).collect();
        for member in self.members.iter().filter(|member| member.hashed_rows() > 0) {
            let start = |(subject, answer): (_, &Answer)| {
                let nearest = match query.k {
                    Some(k) => Nearest::new(member.part(), member.mask.as_deref(), subject, k, &answer.distances),
                    None => Nearest::new(member.part(), member.mask.as_deref(), subject, FIRST_K, &[])
                        .keeping_within(radius),
                };
                // Calibrated efforts are relative to the k-th distance. The odds of sets hold for any bound.
                let nearest = if matches!(subject, Subject::Set(_)) { nearest.up_to(radius) } else { nearest };
                nearest.timed(answer.timing)
            };
            let mut searches: Vec<Nearest> = queries.clone().zip(&answers).map(start).collect();
            let expected = self.expected(member);
            self.run(member, self.demand(member, expected), &mut searches)?;
            for (mut nearest, answer) in searches.into_iter().zip(&mut answers) {
                self.widen(member, expected, &mut nearest)?;
                answer.absorb(nearest, query.k.unwrap_or(usize::MAX), radius)?;
            }
        }
        answers.into_iter().map(Answer::finish).collect()
    }

    /// Recall is calibrated for the nearest rows of all. So where a search finds that its results lie further down that
    /// ranking than was planned for, it runs again for a deeper rank. That covers any radius, any mask, and any
    /// spread of the results over the parts.
    fn widen(&self, member: &Member, mut expected: usize, nearest: &mut Nearest) -> Result<()> {
        let mut demand = self.demand(member, expected);
        while nearest.work.route != Route::Exact && nearest.items().is_empty() {
            let (k, within) = (nearest.k(), nearest.count_within());
            if within > k {
                demand.rank = demand.rank * 2 * within / k;
                nearest.widen(2 * within);
            } else if nearest.is_crowded() {
                // The results are then the furthest of the rows that the plan covers, and so the likeliest to be missed.
                (demand.rank, demand.recall) = (2 * (k + nearest.hidden), 1.0 - (1.0 - self.query.recall) / 3.0);
                expected = k;
                nearest.widen(k);
            } else if self.query.k.is_some()
                && expected < k
                && nearest.work.route == Route::Buckets
                && nearest.count_up_to(nearest.bound()) > expected
            {
                (expected, demand) = (k, self.demand(member, k));
                nearest.widen(k);
            } else {
                break;
            }
            self.run(member, demand, std::slice::from_mut(nearest))?;
        }
        Ok(())
    }
}

impl Answer {
    fn absorb(&mut self, mut nearest: Nearest, k: usize, radius: f64) -> Result<()> {
        let (distances, ids) = nearest.results(radius)?;
        if self.ids.is_empty() {
            (self.distances, self.ids) = (distances, ids);
        } else if !ids.is_empty() {
            let earlier = self.distances.drain(..).zip(self.ids.drain(..));
            let mut all: Vec<(f64, Id)> = earlier.chain(distances.into_iter().zip(ids)).collect();
            all.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
            (self.distances, self.ids) = all.into_iter().take(k).unzip();
        }
        self.work = Some(self.work.map_or(nearest.work, |work| work.plus(nearest.work)));
        self.timing = nearest.stop_clock();
        Ok(())
    }

    fn finish(self) -> Result<Found> {
        let distances: Vec<f32> = self.distances.iter().map(|&distance| distance as f32).collect();
        if !distances.iter().all(|distance| distance.is_finite()) {
            return Err(Error::Input("a distance is too large for float32; scale the vectors down".to_owned()));
        }
        Ok(Found {
            ids: self.ids,
            payloads: None,
            distances,
            work: self.work.unwrap_or(Work::new(Route::Exact, 0, 0)),
            timing: self.timing,
        })
    }
}
