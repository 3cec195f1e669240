//! The page that follows a cursor.
//!
//! A page is searched for from the top, so that every kind of index gives it the effort of its depth. The rows that are not
//! beyond the cursor are then dropped, whether an earlier page had them or missed them, so none comes twice.

use super::{Cursor, Found, Goal, Search};
use crate::types::{Content, Id, Result, Route};

/// A search misses its last rows most often, and a page has only those. So it is allowed this share of the misses.
const SHARE_OF_MISSES: f64 = 1.0 / 3.0;
/// Beyond one row in this many, measuring all rows costs less than ranking those of the earlier pages.
const DEEPEST: usize = 16;

impl<'a> Search<'a> {
    /// The results for one query that lie beyond `cursor`, without the row that is its `own`.
    pub fn page(&self, query: Content, own: Option<&Id>, cursor: &'a Cursor) -> Result<Found> {
        let (goal, k) = (self.goal.missing(SHARE_OF_MISSES), self.goal.k.unwrap_or(usize::MAX));
        let (mut passed, mut earlier) = (cursor.passed, None);
        loop {
            let is_deep = goal.k.is_some() && passed > self.rows / DEEPEST;
            // Earlier pages missed some rows, which this search may find.
            let depth = k.saturating_add(if is_deep { 1 } else { passed.saturating_add(passed / 8 + 4) });
            let goal = Goal { k: goal.k.map(|_| depth), ..goal };
            let search = match is_deep {
                true => Search { goal: Goal { route: Some(Route::Exact), ..goal }, floor: Some(cursor), ..*self },
                false => Search { goal, ..*self },
            };
            let mut found = search.answer_one(query)?;
            earlier.iter().for_each(|earlier| found.add_effort(earlier));
            let is_all = found.ids.len() < depth;
            found.leave_out(own);
            let before = found.ranked_by.iter().zip(&found.ids).take_while(|(at, id)| cursor.covers(**at, id)).count();
            if is_all || found.ids.len() - before >= k {
                found.retain(|row| row >= before && row - before < k);
                return Ok(Found { passed: if is_deep { passed } else { before }, ..found });
            }
            (passed, earlier) =
                (if before < found.ids.len() { before } else { 4 * depth }.max(passed + 1), Some(found));
        }
    }
}
