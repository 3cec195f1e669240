//! Answering a query over all parts of a snapshot.

use super::{Cursor, Found, Goal};
use crate::kinds::{Demand, Plan};
use crate::part::Selected;
use crate::reader::Member;
use crate::scoring::{FilterWork, Nearest, Subject, Timing, Work};
use crate::storage::rounds;
use crate::types::{Content, Error, Id, Payload, Position, Result, Route, Shingler};

/// The results of the parts searched so far.
struct Answer {
    distances: Vec<f64>,
    ids: Vec<Id>,
    /// The number of each row's member, and its position there. They are kept only if columns are selected.
    places: Vec<(usize, Position)>,
    work: Option<Work>,
    timing: Option<Timing>,
}

/// A query over parts, which come largest first so that the first gives the others a tight bound.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub members: &'a [Member],
    pub(super) goal: Goal,
    pub(super) explain: bool,
    pub(super) columns: Option<&'a [String]>,
    /// Only rows beyond this count. The exact route alone honours it.
    pub(super) floor: Option<&'a Cursor>,
    /// The rows that it may return, and their bytes.
    pub(super) rows: usize,
    pub(super) bytes: usize,
    /// Those that it could return without its filter.
    pub(super) unfiltered_rows: usize,
}

impl<'a> Search<'a> {
    pub fn new(members: &'a [Member], goal: Goal, explain: bool) -> Self {
        let bytes =
            |member: &Member| member.part().vectors.len() / member.part().manifest.rows.max(1) * member.hashed_rows();
        let rows = members.iter().map(Member::expected_rows).sum();
        let unfiltered_rows = members.iter().map(Member::unfiltered_rows).sum();
        Search {
            members,
            goal,
            explain,
            columns: None,
            floor: None,
            rows,
            unfiltered_rows,
            bytes: members.iter().map(bytes).sum(),
        }
    }

    /// Has it return these columns with each row.
    pub fn selecting(self, columns: Option<&'a [String]>) -> Self {
        Search { columns, ..self }
    }

    /// The route that the largest part will be searched by.
    pub fn route(&self) -> Result<Route> {
        let Some(largest) = self.members.first() else { return Ok(Route::Exact) };
        Ok(self.plan(largest)?.route)
    }

    /// Logs the plan for each part. A search can still take a slower route for a query that its plan does not serve.
    pub fn log_plans(&self, queries: usize) -> Result<()> {
        if queries > 0 && log::log_enabled!(log::Level::Debug) {
            for member in self.members.iter().filter(|member| member.hashed_rows() > 0) {
                let (route, recall) = (self.plan(member)?.route, self.goal.recall);
                let reason = match route {
                    _ if self.goal.route.is_some() => "it was asked for",
                    _ if recall == 1.0 => "the recall is 1",
                    Route::Exact => "the rows are few, or no cheaper route reaches the recall",
                    _ => "it is the cheapest that is expected to reach the recall",
                };
                let (admitted, rows) = (member.expected_rows(), member.part().manifest.rows);
                log::debug!(
                    "plan for {queries} queries at recall {recall}, in {admitted} of a part's {rows} rows: \
                     route {route}, since {reason}"
                );
            }
        }
        Ok(())
    }

    fn plan(&self, member: &Member) -> Result<Plan> {
        let Search { goal: Goal { k, recall, route, .. }, rows, bytes: index_bytes, .. } = *self;
        // Among rows of which only a share is admitted, the k-th result is about as far as row `k / share` of them all.
        let rank = k.unwrap_or(1).saturating_mul(member.part().manifest.hashed_rows()) / rows.max(1);
        let hidden = member.part().manifest.hashed_rows() - member.expected_rows();
        member.opened.reader.plan(Demand {
            rank,
            worst_rank: k.map_or(usize::MAX, |k| k.saturating_add(hidden)),
            recall,
            route,
            admitted: member.expected_rows(),
            index_rows: self.unfiltered_rows,
            index_bytes,
            is_distant: member.part().is_distant(),
        })
    }

    pub fn answer_one(&self, query: Content) -> Result<Found> {
        Ok(self.answer(query)?.remove(0))
    }

    /// The answers to queries that are the rows with these ids, each without its own row.
    pub fn answer_without(&self, queries: Content, own: &[Id]) -> Result<Vec<Found>> {
        // A row always finds itself, so all the misses of a search for one more fall on the others.
        let goal =
            self.goal.k.map_or(self.goal, |k| Goal { k: Some(k + 1), ..self.goal.missing(k as f64 / (k + 1) as f64) });
        let mut all = Search { goal, ..*self }.answer(queries)?;
        for (found, own) in all.iter_mut().zip(own) {
            found.leave_out(Some(own));
            found.truncate(self.goal.k.unwrap_or(usize::MAX));
        }
        Ok(all)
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
        let Search { goal, explain, .. } = *self;
        let (k, radius) = (goal.k.unwrap_or(usize::MAX), goal.radius.map_or(f64::INFINITY, f64::from));
        let timing = explain.then(Timing::default);
        let empty = |_| Answer { distances: Vec::new(), ids: Vec::new(), places: Vec::new(), work: None, timing };
        let mut answers: Vec<Answer> = queries.clone().map(empty).collect();
        rounds::each(
            self.members.iter().enumerate().filter(|(_, member)| member.hashed_rows() > 0),
            |(number, member)| {
                let start = |(subject, answer): (_, &Answer)| {
                    let earlier = if goal.k.is_some() { &answer.distances[..] } else { &[] };
                    Nearest::new(member.part(), member.mask.as_deref(), subject, k, earlier)
                        .up_to(radius)
                        .timed(answer.timing)
                        .beyond(self.floor.map(|cursor| (cursor.distance, &cursor.id)))
                };
                let mut searches: Vec<Nearest> = queries.clone().zip(&answers).map(start).collect();
                let searched = member.opened.reader.search(self.plan(member)?, &mut searches);
                if let Some(columns) = self.columns.filter(|_| searched.is_err()) {
                    let selected = Selected::new(member.part(), columns)?;
                    searches
                        .iter()
                        .flat_map(|nearest| &nearest.foreseen)
                        .for_each(|&position| selected.request(position));
                }
                searched?;
                rounds::each(searches.into_iter().zip(&mut answers), |(nearest, answer)| {
                    answer.absorb(nearest, k, self.columns.map(|_| number))
                })
            },
        )?;
        // A filter that admits nothing leaves no part to search, and is explained all the same.
        let filter = self.members.first().and_then(|member| FilterWork::of(member.mask.as_ref()?));
        answers.iter_mut().for_each(|answer| _ = answer.work.get_or_insert(Work { filter, ..Work::NONE }));
        let Some(columns) = self.columns else { return answers.into_iter().map(|it| it.finish(None)).collect() };
        let selected =
            self.members.iter().map(|member| Selected::new(member.part(), columns)).collect::<Result<Vec<_>>>()?;
        for &(member, position) in answers.iter().flat_map(|answer| &answer.places) {
            selected[member].request(position);
        }
        answers.into_iter().map(|it| it.payloads(&selected).and_then(|payloads| it.finish(Some(payloads)))).collect()
    }
}

impl Answer {
    /// `member` is the number of the one that was searched, if places are kept.
    fn absorb(&mut self, mut nearest: Nearest, k: usize, member: Option<usize>) -> Result<()> {
        let (distances, ids) = nearest.results()?;
        let places = member.map_or(Vec::new(), |member| nearest.positions().map(|at| (member, at)).collect());
        if self.ids.is_empty() {
            (self.distances, self.ids, self.places) = (distances, ids, places);
        } else if !ids.is_empty() {
            self.places.extend(places);
            let earlier = self.distances.drain(..).zip(self.ids.drain(..));
            let mut all: Vec<((f64, Id), usize)> = earlier.chain(distances.into_iter().zip(ids)).zip(0..).collect();
            all.sort_by(|(a, _), (b, _)| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
            all.truncate(k);
            self.places = all.iter().filter_map(|&(_, row)| self.places.get(row).copied()).collect();
            (self.distances, self.ids) = all.into_iter().map(|(row, _)| row).unzip();
        }
        self.work = Some(self.work.map_or(nearest.work, |work| work.plus(nearest.work)));
        self.timing = nearest.stop_clock();
        Ok(())
    }

    fn payloads(&self, by_member: &[Selected]) -> Result<Vec<Payload>> {
        let mut payloads = Vec::with_capacity(self.places.len());
        for run in self.places.chunk_by(|a, b| a.0 == b.0) {
            for (row, &(member, position)) in run.iter().enumerate() {
                by_member[member].prefetch(row, |later| run.get(later).map(|place| place.1));
                payloads.push(by_member[member].payload(position)?);
            }
        }
        Ok(payloads)
    }

    fn finish(self, payloads: Option<Vec<Payload>>) -> Result<Found> {
        let distances: Vec<f32> = self.distances.iter().map(|&distance| distance as f32).collect();
        if !distances.iter().all(|distance| distance.is_finite()) {
            return Err(Error::Input("a distance is too large for float32; scale the vectors down".to_owned()));
        }
        Ok(Found {
            ids: self.ids,
            payloads,
            groups: None,
            distances,
            work: self.work.unwrap_or(Work::NONE),
            timing: self.timing,
            ranked_by: self.distances,
            passed: 0,
        })
    }
}
