//! Every row's nearest others.

use super::Index;
use super::traversal::{Piece, Reading, Traversal};
use crate::query::{Found, Query};
use crate::reader::Member;
use crate::types::{Id, Reporter, Result, Stage, Workers, ensure};

/// The rows that one thread answers at once, and the most results that it may hold.
const ROWS_PER_THREAD: usize = 2048;
const RESULTS_PER_THREAD: usize = 1 << 17;

/// Each row's id with its answer, from [`Index::neighbors`]. It ends at its first error.
pub struct Neighbors {
    index: Index,
    query: Query,
    progress: Reporter,
    pieces: Option<Traversal>,
    ready: std::vec::IntoIter<(Id, Found)>,
    done: usize,
    rows: usize,
}

impl Index {
    /// Searches by every row, as [`Index::search_id`] does, in the order in which the rows came. The query's filter chooses both
    /// the rows and their neighbours. Zero rows and empty texts are like nothing, and are passed over.
    ///
    /// Rows are answered some thousands at a time, on every core, as the iterator is read.
    pub fn neighbors(&self, query: &Query) -> Result<Neighbors> {
        ensure!(query.after.is_empty(), "a cursor belongs to one query, so neighbors takes none");
        // An empty batch has the options checked, even if there are no rows.
        self.search_ids(&[], query)?;
        let members = self.members_where(query.filter.as_ref())?;
        let threads = Workers::new(query.threads, usize::MAX)?.count();
        let each = query.most_results().unwrap_or(1024).saturating_mul(query.group_size.unwrap_or(1));
        let piece_rows = threads * (RESULTS_PER_THREAD / each).clamp(16, ROWS_PER_THREAD);
        let reading = Reading { skips_zero_rows: true, piece_rows, piece_bytes: threads << 23, ..Reading::default() };
        Ok(Neighbors {
            index: self.clone(),
            query: Query { progress: Reporter::default(), ..query.clone() },
            progress: query.progress.clone(),
            pieces: Some(self.traverse(&members, reading)),
            ready: Vec::new().into_iter(),
            done: 0,
            rows: members.iter().map(Member::hashed_rows).sum(),
        })
    }
}

impl Neighbors {
    fn answer(&mut self, Piece { ids, rows, .. }: Piece) -> Result<()> {
        let found = self.index.read(|| self.index.search_many(rows.batch()?.content(), &ids, &self.query))?;
        self.done += ids.len();
        self.progress.report(Stage::Searching, self.done, self.rows)?;
        self.ready = ids.into_iter().zip(found).collect::<Vec<_>>().into_iter();
        Ok(())
    }
}

impl Iterator for Neighbors {
    type Item = Result<(Id, Found)>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.len() == 0
            && let Err(error) = self.pieces.as_mut()?.next()?.and_then(|piece| self.answer(piece))
        {
            self.pieces = None;
            return Some(Err(error));
        }
        self.ready.next().map(Ok)
    }
}
