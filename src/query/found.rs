//! The answer to a query.

use super::Cursor;
use crate::scoring::{Timing, Work};
use crate::types::{Id, Payload, Value};

/// The answer to one query: nearest first, and equal distances in the order of their ids.
///
/// With [`Query::group_by`](crate::Query::group_by), each group's rows come together, and groups in the order of their first.
/// With [`Query::diversity`](crate::Query::diversity), rows come in the order in which they were chosen.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Found {
    /// The rows' ids.
    pub ids: Vec<Id>,
    /// The exact distance to each.
    pub distances: Vec<f32>,
    /// The selected columns of each, if the query selected any.
    pub payloads: Option<Vec<Payload>>,
    /// The group of each, if the query grouped them.
    pub groups: Option<Vec<Value>>,
    /// What the search had to do.
    pub work: Work,
    /// Where its time went, if the query asked for that.
    pub timing: Option<Timing>,
    /// The distances that the rows were ranked by. They differ from the others only where a float32 is subnormal.
    pub(crate) ranked_by: Vec<f64>,
    /// The results on earlier pages.
    pub(crate) passed: usize,
}

/// A search's work and its timing, side by side.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// What it did.
    #[serde(flatten)]
    pub work: Work,
    /// Where its time went.
    pub microseconds: Timing,
}

impl Found {
    /// The work and the timing, if the query asked for an explanation.
    pub fn explanation(&self) -> Option<Explanation> {
        self.timing.map(|microseconds| Explanation { work: self.work, microseconds })
    }

    /// Where the next page starts. Only a page without rows, or of diverse ones, has none.
    pub fn cursor(&self) -> Option<Cursor> {
        let (count, last) = match &self.groups {
            None => (self.ids.len(), self.ids.len().checked_sub(1)?),
            Some(_) => self.starts().enumerate().last().map(|(group, row)| (group + 1, row))?,
        };
        let (distance, id) = (*self.ranked_by.get(last)?, self.ids.get(last)?.clone());
        Some(Cursor { distance, id, passed: self.passed.saturating_add(count) })
    }

    /// Keeps the first `count` rows, or if they are grouped, groups. Returns whether there were more.
    pub fn truncate(&mut self, count: usize) -> bool {
        let Some(end) = self.starts().nth(count) else { return false };
        self.retain(|row| row < end);
        true
    }

    /// The rows at which a result starts.
    fn starts(&self) -> impl Iterator<Item = usize> {
        let groups = self.groups.as_deref();
        (0..self.ids.len()).filter(move |&row| row == 0 || groups.is_none_or(|all| all.get(row) != all.get(row - 1)))
    }

    /// Keeps the rows whose number passes `keep`.
    pub(crate) fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        fn retain<T>(items: &mut Vec<T>, keep: impl Fn(usize) -> bool) {
            let mut rows = 0..;
            items.retain(|_| rows.next().is_some_and(&keep));
        }
        retain(&mut self.ids, &keep);
        retain(&mut self.distances, &keep);
        retain(&mut self.ranked_by, &keep);
        self.payloads.iter_mut().for_each(|payloads| retain(payloads, &keep));
        self.groups.iter_mut().for_each(|groups| retain(groups, &keep));
    }

    /// Drops the row with this id, if it is among them.
    pub(crate) fn leave_out(&mut self, id: Option<&Id>) {
        if let Some(own) = self.ids.iter().position(|other| Some(other) == id) {
            self.retain(|row| row != own);
        }
    }

    /// Counts the effort of another search that went into this answer.
    pub(crate) fn add_effort(&mut self, other: &Found) {
        self.work = self.work.plus(other.work);
        for (own, more) in self.timing.iter_mut().zip(other.timing) {
            own.hashing += more.hashing;
            own.scanning += more.scanning;
            own.measuring += more.measuring;
        }
    }
}
