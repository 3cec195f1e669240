//! The nearest groups of rows.
//!
//! Groups are made of plain searches, so they hold for every kind of index. One search finds them, and goes deeper while it has
//! too few. If a few large groups fill even a deep search, a filter hides those. A group that lacks rows gets a search of its own.

use std::collections::{HashMap, HashSet};

use super::Index;
use crate::filter::{Filter, Purpose};
use crate::format::encode_record;
use crate::query::{Cursor, Found, Goal, Query, Search};
use crate::types::limits::MAX_GROUPS_PASSED;
use crate::types::{Content, Id, Result, Route, Value, ensure};

/// Each search asks for this many times the rows of the one before.
const GROWTH: usize = 4;
/// A search of this many rows costs about as much as a filter.
const DEEP: usize = 256;
/// A group is found by one row, which may be among a search's last. So that is allowed this share of the misses.
const SHARE_OF_MISSES: f64 = 0.5;

/// One query's search for groups.
#[derive(Clone, Copy)]
pub struct Grouping<'a> {
    pub index: &'a Index,
    pub query: &'a Query,
    pub goal: Goal,
    pub column: &'a String,
    pub subject: Content<'a>,
    /// The row to leave out.
    pub own: Option<&'a Id>,
    pub after: Option<&'a Cursor>,
}

struct Group {
    value: Value,
    /// Distances and ids, nearest first. There is at least one.
    rows: Vec<(f64, Id)>,
}

/// The same for values that a condition takes as equal: 1 and 1.0, or two spellings of one time.
type Key = Vec<u8>;

fn key(value: &Value) -> Key {
    let whole = value.as_float().map(|number| Value::Int(number as i128));
    match (value, value.as_moment(), whole.filter(|whole| whole.compare(value).is_some_and(|order| order.is_eq()))) {
        _ if value.is_null() => Vec::new(),
        (_, Some(Value::Timestamp { nanos, .. }), _) => encode_record(&Value::Timestamp { nanos, is_utc: true }),
        (_, _, Some(whole)) => encode_record(&whole),
        (Value::Decimal(digits), ..) if digits.contains('.') && !digits.contains(['e', 'E']) => {
            encode_record(&Value::Decimal(digits.trim_end_matches('0').to_owned()))
        }
        _ => encode_record(value),
    }
}

/// Whether a condition can name the value. In one, a list stands for its items.
fn can_be_named(value: &Value) -> bool {
    !matches!(value, Value::Json(_))
}

fn nearer(a: &(f64, Id), b: &(f64, Id)) -> std::cmp::Ordering {
    a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1))
}

impl Grouping<'_> {
    /// `search` is that of the rows which the query's filter admits.
    pub fn answer(&self, search: &Search) -> Result<Found> {
        let (k, mut passed) = (self.goal.k.unwrap_or(usize::MAX), 0);
        let expected = self.after.map_or(0, |cursor| cursor.passed.min(MAX_GROUPS_PASSED));
        let mut depth = k.saturating_add(expected).saturating_mul(2).saturating_add(1);
        let (mut met, mut chosen, mut effort) = (HashSet::new(), Vec::new(), None);
        let (mut to_hide, mut hidden, mut hiding) = (Vec::new(), 0, None);
        loop {
            let goal = Goal { k: self.goal.k.map(|_| depth), ..self.goal.missing(SHARE_OF_MISSES) };
            let (groups, is_all) = self.gather(search, hiding.as_ref(), goal, &mut effort)?;
            for (key, mut group) in groups {
                if chosen.len() == k || !met.insert(key) {
                    continue;
                }
                to_hide.extend(can_be_named(&group.value).then(|| group.value.clone()));
                // A group that an earlier page had must not come again because its best row is missed now.
                if !self.is_passed(&group) && (self.after.is_some() || (!is_all && group.rows.len() < self.size())) {
                    self.fill(search, &mut group, &mut effort)?;
                }
                if self.is_passed(&group) { passed += 1 } else { chosen.push(group) }
            }
            ensure!(passed <= MAX_GROUPS_PASSED, "pages of groups end after {MAX_GROUPS_PASSED} groups");
            if let Some(effort) = effort.take_if(|_| is_all || chosen.len() == k) {
                return Ok(flatten(chosen, passed, effort));
            }
            if depth >= DEEP.max(GROWTH * GROWTH * met.len()) && to_hide.len() > hidden {
                (hiding, hidden) = (Some(self.among(&to_hide).1), to_hide.len());
            } else {
                depth = depth.saturating_mul(GROWTH);
            }
        }
    }

    fn size(&self) -> usize {
        self.query.group_size.unwrap_or(1)
    }

    fn is_passed(&self, Group { rows, .. }: &Group) -> bool {
        self.after.is_some_and(|cursor| cursor.covers(rows[0].0, &rows[0].1))
    }

    /// Filters for the rows that have one of these values, and for all others.
    fn among(&self, values: &[Value]) -> (Filter, Filter) {
        let (nulls, values): (Vec<_>, Vec<_>) = values.iter().cloned().partition(Value::is_null);
        let listed = Filter::column(self.column).is_in(values);
        let own = if nulls.is_empty() { listed } else { listed | Filter::column(self.column).is_null() };
        let others = own.is_not_true();
        (own, others)
    }

    /// The groups of the nearest rows that also pass `narrowing`, each after its key, and whether those were all the rows.
    fn gather(
        &self,
        search: &Search,
        narrowing: Option<&Filter>,
        goal: Goal,
        effort: &mut Option<Found>,
    ) -> Result<(Vec<(Key, Group)>, bool)> {
        let both = narrowing.map(|narrowing| self.query.filter.iter().fold(narrowing.clone(), |all, own| all.and(own)));
        let members = both.map(|filter| self.index.filtered_for(&filter, Purpose::Searching)).transpose()?;
        let search = Search::new(members.as_deref().unwrap_or(search.members), goal, self.query.explain);
        let mut found = search.selecting(Some(std::slice::from_ref(self.column))).answer_one(self.subject)?;
        let is_all = goal.k.is_none_or(|depth| found.ids.len() < depth);
        found.leave_out(self.own);
        let values = found.payloads.take().into_iter().flatten().flatten().map(|(_, value)| value);
        let (mut groups, mut places) = (Vec::new(), HashMap::new());
        for (row, value) in found.ranked_by.drain(..).zip(found.ids.drain(..)).zip(values) {
            let place = *places.entry(key(&value)).or_insert_with_key(|key| {
                let value = if value.is_null() { Value::Null } else { value };
                groups.push((key.clone(), Group { value, rows: Vec::new() }));
                groups.len() - 1
            });
            let rows = &mut groups[place].1.rows;
            rows.extend((rows.len() < self.size()).then_some(row));
        }
        match effort {
            Some(effort) => effort.add_effort(&found),
            None => *effort = Some(found),
        }
        Ok((groups, is_all))
    }

    /// Adds the nearest of a group's other rows.
    fn fill(&self, search: &Search, group: &mut Group, effort: &mut Option<Found>) -> Result<()> {
        let own_rows = can_be_named(&group.value).then(|| self.among(std::slice::from_ref(&group.value)));
        let route = if self.after.is_some() { Some(Route::Exact) } else { self.goal.route };
        let (wanted, mut depth) = (key(&group.value), self.size() + usize::from(self.own.is_some()));
        loop {
            let goal = Goal { k: Some(depth), route, ..self.goal };
            let (groups, is_all) = self.gather(search, own_rows.as_ref().map(|filters| &filters.0), goal, effort)?;
            let rows = groups.into_iter().find(|(key, _)| *key == wanted).map_or(Vec::new(), |(_, group)| group.rows);
            if is_all || rows.len() == self.size() {
                group.rows.extend(rows);
                group.rows.sort_by(nearer);
                group.rows.dedup();
                group.rows.truncate(self.size());
                return Ok(());
            }
            depth = depth.saturating_mul(GROWTH).max(DEEP);
        }
    }
}

/// The answer that has these groups, and the work and timing of `effort`.
fn flatten(mut groups: Vec<Group>, passed: usize, effort: Found) -> Found {
    groups.sort_by(|a, b| nearer(&a.rows[0], &b.rows[0]));
    let values = groups.iter().flat_map(|group| vec![group.value.clone(); group.rows.len()]).collect();
    let (ranked_by, ids): (Vec<f64>, _) = groups.into_iter().flat_map(|group| group.rows).unzip();
    let distances = ranked_by.iter().map(|&distance| distance as f32).collect();
    Found { ids, distances, ranked_by, groups: Some(values), passed, ..effort }
}
