//! Searching a snapshot: by one query, by many, or by its own rows.

use std::ops::Range;

use super::grouping::Grouping;
use super::{Admitted, Index};
use crate::filter::Purpose;
use crate::query::{Found, Goal, Query, Search};
use crate::storage::rounds;
use crate::types::{Content, Document, Error, Id, Result, Route, Rows, Stage, Workers, ensure};

/// A query, checked and tied to a snapshot.
struct Prepared<'a> {
    index: &'a Index,
    query: &'a Query,
    goal: Goal,
    /// The members that its filter leaves, the columns that it selects, and the one that it groups by.
    filtered: Option<Admitted>,
    columns: Option<Vec<String>>,
    group_column: Option<String>,
}

impl Index {
    /// The rows nearest to `vector`.
    pub fn search(&self, vector: &[f32], query: &Query) -> Result<Found> {
        if vector.len() != self.dim() && !self.holds_documents() {
            return Err(Error::Dimension { expected: self.dim(), found: vector.len() });
        }
        self.search_one(Rows::new(vector, vector.len())?.into(), query)
    }

    /// The rows nearest to a text or a set.
    pub fn search_document(&self, document: &Document, query: &Query) -> Result<Found> {
        self.search_one(std::slice::from_ref(document).into(), query)
    }

    /// The rows nearest to the stored row with this id, which is left out unless the query includes it. The row need not pass
    /// the query's filter. An id that no row has is an error.
    pub fn search_id(&self, id: &Id, query: &Query) -> Result<Found> {
        Ok(self.search_ids(std::slice::from_ref(id), query)?.remove(0))
    }

    /// As [`Index::search_id`], for each of some ids, on every core.
    pub fn search_ids(&self, ids: &[Id], query: &Query) -> Result<Vec<Found>> {
        self.read_briefly(|| self.search_many(self.copy_queries(ids)?.batch()?.content(), ids, query))
    }

    /// The rows nearest to each of some [`Rows`] or documents, on every core. The answers are those of searching one at
    /// a time.
    pub fn search_batch<'a>(&self, queries: impl Into<Content<'a>>, query: &Query) -> Result<Vec<Found>> {
        let queries = queries.into();
        self.read(|| self.search_many(queries, &[], query))
    }

    #[inline]
    fn search_one(&self, subject: Content, query: &Query) -> Result<Found> {
        self.read_briefly(|| {
            let prepared = Prepared::new(self, query, 1)?;
            self.largest().check_queries(subject)?;
            let search = prepared.search();
            search.log_plans(1)?;
            Ok(prepared.answer(&search, subject, &[], 0)?.remove(0))
        })
    }

    /// `ids` are those of the queries, if they are stored rows.
    pub(super) fn search_many(&self, queries: Content, ids: &[Id], query: &Query) -> Result<Vec<Found>> {
        let prepared = Prepared::new(self, query, queries.len())?;
        self.largest().check_queries(queries.slice(0..0))?;
        let search = prepared.search();
        search.log_plans(queries.len())?;
        let route = search.route()?;
        // Starting a thread costs about as much as a few quick queries.
        let is_slow = matches!(route, Route::Codes | Route::Exact) && self.largest().vectors.len() > 1 << 20;
        let workers = Workers::new(query.threads, if is_slow { queries.len() } else { queries.len() / 16 }.max(1))?;
        // Searches share the rows and buckets that they read, so they go in large groups.
        let most = if route == Route::Buckets && !self.holds_documents() {
            (1 << 13) / prepared.goal.k.unwrap_or(0).clamp(16, 1 << 10)
        } else if route == Route::Buckets {
            512
        } else {
            256
        };
        // In a flat part, each search holds an estimate for every row.
        let flat = search.members.iter().filter(|member| member.part().manifest.is_flat && route != Route::Exact);
        let flat_rows = flat.map(|member| member.part().manifest.rows).max().unwrap_or(0);
        let most = most.min((1 << 21) / flat_rows.max(1) + 1);
        let piece =
            queries.len().div_ceil(queries.len().div_ceil(most).next_multiple_of(workers.count()).max(1)).max(1);
        // A search that shared its rows with others could not be timed by itself.
        let piece = if query.explain { 1 } else { piece };
        let answer = |range: Range<usize>| {
            // Each thread checks its own queries, as it first reads them. A refusal counts from the batch's start.
            let (part, some) = (self.largest(), queries.slice(range.clone()));
            part.check_queries(some).or_else(|_| part.check_queries(queries))?;
            let own = ids.get(range.clone()).filter(|_| !query.include_self);
            prepared.answer(&search, some, own.unwrap_or_default(), range.start)
        };
        let mut found = Vec::with_capacity(queries.len());
        workers.stream(queries.len(), piece, answer, |more, done| {
            found.extend(more?);
            query.progress.report(Stage::Searching, done, queries.len())
        })?;
        Ok(found)
    }
}

impl<'a> Prepared<'a> {
    #[inline]
    fn new(index: &'a Index, query: &'a Query, queries: usize) -> Result<Self> {
        let (goal, cursors) = (query.goal(index.metric())?, query.after.len());
        ensure!(
            cursors == 0 || queries == 0 || cursors == queries,
            "each query takes its own cursor, but there are {cursors} for {queries}"
        );
        let is_of_kind = |id: &Id| index.is_empty() || id.as_text().is_some() == index.has_text_ids();
        ensure!(query.after.iter().all(|cursor| is_of_kind(&cursor.id)), "the cursor is from another index");
        index.in_few_rounds(|| {
            // What routing needs of each part shares its round with the first that a filter needs.
            let distant = index.0.members.iter().filter(|member| member.part().is_distant());
            let routing = rounds::each(distant, |member| member.opened.reader.load_routing());
            Prepared::resolve(index, query, goal).and_then(|prepared| routing.map(|()| prepared))
        })
    }

    #[inline]
    fn resolve(index: &'a Index, query: &'a Query, goal: Goal) -> Result<Self> {
        let resolve = |name| Ok(index.resolve_columns(std::slice::from_ref(name))?.remove(0));
        Ok(Prepared {
            index,
            query,
            goal,
            filtered: query.filter.as_ref().map(|filter| index.filtered_for(filter, Purpose::Searching)).transpose()?,
            columns: query.select.as_ref().map(|select| index.selected_columns(select)).transpose()?,
            group_column: query.group_by.as_ref().map(resolve).transpose()?,
        })
    }

    #[inline]
    fn search(&self) -> Search<'_> {
        Search::new(self.filtered.as_deref().unwrap_or(&self.index.0.by_size), self.goal, self.query.explain)
    }

    /// The answers to some queries, of which the first is number `first`. `own` are the rows to leave out, if any.
    #[inline]
    fn answer<'s>(&'s self, search: &Search<'s>, queries: Content, own: &[Id], first: usize) -> Result<Vec<Found>> {
        if !self.index.is_distant() {
            return self.answer_together(search, queries, own, first);
        }
        if queries.len() > 1
            && let Some(found) = rounds::if_at_hand(|| self.answer_together(search, queries, own, first))
        {
            return found;
        }
        // Each query goes its own way, and they share the rounds. Those that read every row share the reading instead.
        let together = if search.route()? == Route::Exact { queries.len().max(1) } else { 1 };
        let some = |job: usize| {
            let range = job * together..(job + 1) * together;
            self.answer_together(
                search,
                queries.slice(range.clone()),
                own.get(range.clone()).unwrap_or_default(),
                first + range.start,
            )
        };
        Ok(rounds::overlapped(queries.len() / together, some)?.into_iter().flatten().collect())
    }

    #[inline]
    fn answer_together<'s>(
        &'s self,
        search: &Search<'s>,
        queries: Content,
        own: &[Id],
        first: usize,
    ) -> Result<Vec<Found>> {
        let (&Prepared { index, query, goal, .. }, columns) = (self, self.columns.as_deref());
        if self.group_column.is_none() && query.after.is_empty() {
            let search = search.selecting(columns.filter(|_| query.diversity.is_none()));
            let mut found = if own.is_empty() { search.answer(queries) } else { search.answer_without(queries, own) }?;
            if let (Some(diversity), Some(k)) = (query.diversity, query.most_results()) {
                found.iter_mut().try_for_each(|found| index.diversify(found, k, diversity))?;
                index.add_payloads(&mut found, columns)?;
            }
            return Ok(found);
        }
        let answer = |number: usize| {
            let (one, own, after) =
                (queries.slice(number..number + 1), own.get(number), query.after.get(first + number));
            match (&self.group_column, after) {
                (Some(column), _) => Grouping { index, query, goal, column, subject: one, own, after }.answer(search),
                (None, Some(cursor)) => search.page(one, own, cursor),
                (None, None) => search.answer_one(one),
            }
        };
        let mut found = (0..queries.len()).map(answer).collect::<Result<Vec<_>>>()?;
        index.add_payloads(&mut found, columns).map(|()| found)
    }
}
