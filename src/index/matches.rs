//! Which of some new rows an index has already, give or take small differences.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use xxhash_rust::xxh3::xxh3_128;
use zerocopy::IntoBytes;

use super::Index;
use super::landmarks::{FEWEST_NEAR_COPIES, Landmarks};
use crate::dedup::DedupOptions;
use crate::query::{Found, Query};
use crate::types::limits::DEFAULT_MEMORY;
use crate::types::{
    Content, Id, Progress, Pulse, Records, Reporter, Result, Stage, Workers, check_sizes, ensure, interruptible,
};

/// What [`Index::matches`] found.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Matches {
    /// In the order of the new rows, and for each of those the nearest first.
    pub rows: Vec<Match>,
    /// Empty texts and sets, and zero rows under cosine. They are like nothing.
    pub empty_rows: Vec<usize>,
}

/// A new row, and a stored row that is near it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Match {
    /// The new row's number.
    pub row: usize,
    /// The stored row's id.
    pub id: Id,
    /// The exact distance between them.
    pub distance: f32,
}

/// Matches rows that come in batches, as [`Index::matches`] does. What one batch shows of the index makes the next quicker.
pub struct Matcher {
    index: Index,
    options: DedupOptions,
    all_pairs: bool,
    landmarks: Landmarks,
}

impl Index {
    /// Finds those of `rows`, numbered from `first_row`, that are within the options' radius of a stored row.
    /// Each is matched with the nearest one, or with `all_pairs` with every one. Texts are shingled as the index's were.
    /// A vector or a bit string that is near a stored one with over a thousand near-copies may be matched with that instead.
    pub fn matches<'a>(
        &self,
        rows: impl Into<Content<'a>>,
        first_row: usize,
        options: &DedupOptions,
        all_pairs: bool,
    ) -> Result<Matches> {
        self.matches_with_progress(rows, first_row, options, all_pairs, Reporter::default())
    }

    /// As [`Index::matches`]. If that takes more than a moment, `progress` hears of it, and can end even one search.
    pub fn matches_with_progress<'a>(
        &self,
        rows: impl Into<Content<'a>>,
        first_row: usize,
        options: &DedupOptions,
        all_pairs: bool,
        progress: impl Progress + 'static,
    ) -> Result<Matches> {
        self.matcher(options, all_pairs)?.matches(rows, first_row, progress)
    }

    /// For the same with many batches of rows.
    pub fn matcher(&self, options: &DedupOptions, all_pairs: bool) -> Result<Matcher> {
        let metric = self.metric();
        ensure!(options.metric == metric, "the index measures by {metric}, not by {}", options.metric);
        options.check()?;
        Ok(Matcher { index: self.clone(), options: options.clone(), all_pairs, landmarks: Landmarks::default() })
    }

    fn search_watched(&self, rows: Content, query: &Query, threads: usize, progress: &Reporter) -> Result<Vec<Found>> {
        let (workers, has_begun) = (Workers::new(threads, rows.len())?, Cell::new(false));
        let report =
            |done| if has_begun.replace(true) { progress.report(Stage::Searching, done, rows.len()) } else { Ok(()) };
        let search = |some: Range<usize>, pulse: &Pulse| {
            let own = pulse.clone();
            let may_go_on = move || own.check().map_or(ControlFlow::Break(()), ControlFlow::Continue);
            let found = interruptible(may_go_on, || self.search_batch(rows.slice(some.clone()), query))?;
            pulse.advance(some.len()).map(|()| found)
        };
        // Searches share the rows and buckets that they read, so they go in large groups.
        let piece = rows.len().div_ceil(2 * workers.count()).max(1);
        let found: Vec<Vec<Found>> = Pulse::watch(report, |pulse| {
            workers.map(0..rows.len(), piece, |some| search(some, pulse)).into_iter().collect()
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Refuses options whose metric or shingle is not the index's.
    pub fn check_compares_by(&self, options: &DedupOptions) -> Result<()> {
        let (path, metric, shingle) = (self.path().display(), self.metric(), self.recipe().shingle);
        ensure!(options.metric == metric, "{path} compares rows by {metric}, so it cannot by {}", options.metric);
        let (own, asked) = (shingle.unwrap_or(options.shingle), options.shingle);
        ensure!(own == asked, "{path} compares rows by shingles of {own}, so it cannot by those of {asked}");
        Ok(())
    }
}

impl Matcher {
    /// As [`Index::matches_with_progress`].
    pub fn matches<'a>(
        &mut self,
        rows: impl Into<Content<'a>>,
        first_row: usize,
        progress: impl Progress + 'static,
    ) -> Result<Matches> {
        let (rows, progress, mut all) = (rows.into(), Reporter::new(progress), Matches::default());
        rows.check(self.options.metric.row_kind(), self.index.dim(), first_row)?;
        check_sizes(rows, first_row, DEFAULT_MEMORY)?;
        let has_landmarks = !self.all_pairs && !self.index.holds_documents();
        let (mut start, last) = (first_row, first_row + rows.len());
        while start < last {
            let end = if has_landmarks { Landmarks::end_of_stage(start).min(last) } else { last };
            let (some, before) = (rows.slice(start - first_row..end - first_row), all.rows.len());
            self.search(some, start, &progress, &mut all)?;
            if has_landmarks {
                self.scout(some, start, &all.rows[before..], &progress)?;
            }
            start = end;
        }
        Ok(all)
    }

    fn query(&self, k: Option<usize>) -> Query {
        Query { k, ..Query::within(self.options.radius).recall(self.options.recall).threads(1) }
    }

    fn landmark(&self, row: usize, vector: &[f32]) -> Option<Match> {
        let measure = (!self.landmarks.is_empty()).then(|| (self.index.largest().kernel, self.options.metric))?;
        self.landmarks.near(measure, row, vector, self.options.radius).map(|(id, distance)| Match { row, id, distance })
    }

    fn search(&self, rows: Content, first_row: usize, progress: &Reporter, out: &mut Matches) -> Result<()> {
        let are_empty: Vec<bool> = self.index.largest().kernel.are_zero(self.options.metric, rows).collect();
        let (empty, filled): (Vec<usize>, Vec<usize>) = (0..rows.len()).partition(|&row| are_empty[row]);
        out.empty_rows.extend(empty.into_iter().map(|row| first_row + row));
        if self.index.searchable_rows() == 0 {
            return Ok(());
        }
        // Each of many copies would measure all the copies that the index has, so only the first is searched for.
        let (mut firsts, mut is_asked, mut asked) = (HashMap::new(), vec![false; rows.len()], 0);
        let match_or_search = |&row: &usize| {
            let vector = rows.slice(row..row + 1).vectors().next();
            if let Some(found) = vector.and_then(|vector| self.landmark(first_row + row, vector)) {
                return ControlFlow::Break(found);
            }
            let number = vector.map_or(asked, |vector| *firsts.entry(xxh3_128(vector.as_bytes())).or_insert(asked));
            (is_asked[row], asked) = (number == asked, asked.max(number + 1));
            ControlFlow::Continue(number)
        };
        let searches: Vec<ControlFlow<Match, usize>> = filled.iter().map(match_or_search).collect();
        let query = self.query((!self.all_pairs).then_some(1));
        let search = |rows: Content| self.index.search_watched(rows, &query, self.options.threads, progress);
        let found = if asked == 0 {
            Vec::new()
        } else if asked == rows.len() {
            search(rows)?
        } else {
            let mut records = Records::from(crate::Batch::from(rows));
            records.retain(|row| is_asked[row]);
            search(records.batch()?.content())?
        };
        for (row, search) in filled.into_iter().map(|row| first_row + row).zip(searches) {
            match search {
                ControlFlow::Break(landmark) => out.rows.push(landmark),
                ControlFlow::Continue(search) => {
                    let near = found[search].ids.iter().zip(&found[search].distances);
                    out.rows.extend(near.map(|(id, &distance)| Match { row, id: id.clone(), distance }));
                }
            }
        }
        Ok(())
    }

    /// Looks for landmarks among the matches of some vectors.
    fn scout(&mut self, rows: Content, first_row: usize, matches: &[Match], progress: &Reporter) -> Result<()> {
        let (mut scouts, mut records) = (Vec::new(), Records::new(self.index.dim()));
        for one in matches.iter().filter(|one| Landmarks::is_scout(one.row)) {
            let vector = rows.slice(one.row - first_row..one.row - first_row + 1).vectors().next().unwrap_or_default();
            if self.landmark(one.row, vector).is_none() {
                records.values.extend(vector);
                scouts.push(one);
            }
        }
        if scouts.is_empty() || self.index.searchable_rows() < FEWEST_NEAR_COPIES {
            return Ok(());
        }
        let query = self.query(Some(FEWEST_NEAR_COPIES));
        let found = self.index.search_watched(records.batch()?.content(), &query, self.options.threads, progress)?;
        for (scout, _) in scouts.into_iter().zip(found).filter(|(_, found)| found.ids.len() == FEWEST_NEAR_COPIES) {
            let stored = self.index.read_briefly(|| self.index.copy_queries(std::slice::from_ref(&scout.id)))?;
            self.landmarks.add(scout.row, scout.id.clone(), stored.values);
        }
        Ok(())
    }
}
