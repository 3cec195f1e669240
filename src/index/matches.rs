//! Which of some new rows an index has already, give or take small differences.

use super::Index;
use crate::dedup::DedupOptions;
use crate::query::Query;
use crate::types::{Content, Id, Records, Result, ensure};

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
        let (rows, metric) = (rows.into(), self.metric());
        ensure!(options.metric == metric, "the index measures by {metric}, not by {}", options.metric);
        options.check()?;
        rows.check(self.metric().row_kind(), self.dim(), first_row)?;
        let are_empty: Vec<bool> = self.largest().kernel.are_zero(metric, rows).collect();
        let (empty, asked): (Vec<usize>, Vec<usize>) = (0..rows.len()).partition(|&row| are_empty[row]);
        let query = Query::within(options.radius).recall(options.recall).threads(options.threads);
        let query = Query { k: (!all_pairs).then_some(1), ..query };
        let found = if empty.is_empty() {
            self.search_batch(rows, &query)?
        } else {
            let mut records = Records::from(crate::Batch::from(rows));
            records.retain(|row| !are_empty[row]);
            self.search_batch(records.batch()?.content(), &query)?
        };
        let near = asked.into_iter().map(|row| first_row + row).zip(found).flat_map(|(row, found)| {
            found.ids.into_iter().zip(found.distances).map(move |(id, distance)| Match { row, id, distance })
        });
        Ok(Matches { rows: near.collect(), empty_rows: empty.into_iter().map(|row| first_row + row).collect() })
    }
}
