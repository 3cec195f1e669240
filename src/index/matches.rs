//! Which of some new rows an index has already, give or take small differences.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use xxhash_rust::xxh3::xxh3_128;
use zerocopy::IntoBytes;

use super::Index;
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

impl Index {
    /// Finds those of `rows`, numbered from `first_row`, that are within the options' radius of a stored row.
    /// Each is matched with the nearest one, or with `all_pairs` with every one. Texts are shingled as the index's were.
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
        let (rows, metric) = (rows.into(), self.metric());
        ensure!(options.metric == metric, "the index measures by {metric}, not by {}", options.metric);
        options.check()?;
        rows.check(self.metric().row_kind(), self.dim(), first_row)?;
        check_sizes(rows, first_row, DEFAULT_MEMORY)?;
        let are_empty: Vec<bool> = self.largest().kernel.are_zero(metric, rows).collect();
        let (empty, filled): (Vec<usize>, Vec<usize>) = (0..rows.len()).partition(|&row| are_empty[row]);
        let empty_rows = empty.into_iter().map(|row| first_row + row).collect();
        if self.searchable_rows() == 0 {
            return Ok(Matches { rows: Vec::new(), empty_rows });
        }
        // Each of many copies would measure all the copies that the index has, so only the first is searched for.
        let (mut firsts, mut is_asked, mut asked) = (HashMap::new(), vec![false; rows.len()], 0);
        let number_of_search = |&row: &usize| {
            let vector = rows.slice(row..row + 1).vectors().next();
            let number = vector.map_or(asked, |vector| *firsts.entry(xxh3_128(vector.as_bytes())).or_insert(asked));
            (is_asked[row], asked) = (number == asked, asked.max(number + 1));
            number
        };
        let searches: Vec<usize> = filled.iter().map(number_of_search).collect();
        let query = Query::within(options.radius).recall(options.recall).threads(1);
        let query = Query { k: (!all_pairs).then_some(1), ..query };
        let progress = Reporter::new(progress);
        let search = |rows: Content| self.search_watched(rows, &query, options.threads, &progress);
        let found = if asked == rows.len() {
            search(rows)?
        } else {
            let mut records = Records::from(crate::Batch::from(rows));
            records.retain(|row| is_asked[row]);
            search(records.batch()?.content())?
        };
        let near = filled.into_iter().zip(searches).flat_map(|(row, search)| {
            let near = found[search].ids.iter().zip(&found[search].distances);
            near.map(move |(id, &distance)| Match { row: first_row + row, id: id.clone(), distance })
        });
        Ok(Matches { rows: near.collect(), empty_rows })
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
