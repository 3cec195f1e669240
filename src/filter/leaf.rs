//! The smallest conditions, and their truth for one row.

use std::borrow::Cow;
use std::sync::Arc;

use super::compare::{Origin, Term, Test};
use super::condition::{Comparison, Scope};
use super::subject::Subject;
use crate::part::{ColumnIndex, Part, RowTest};
use crate::types::{Position, Result, Value, json_text};

/// A test of one subject.
pub struct Leaf {
    pub subject: Subject,
    pub scope: Scope,
    pub test: Test,
}

/// A comparison of two.
pub struct Pair(pub [Subject; 2], pub Comparison);

pub fn origin(subject: &Subject) -> Origin {
    match subject {
        Subject::Column(..) => Origin::Payload,
        Subject::Id => Origin::Id,
        Subject::Constant(_) => Origin::Constant,
    }
}

/// The items of a stored list.
pub fn items(value: &Value) -> Option<impl Iterator<Item = Value>> {
    let Value::Json(json) = value else { return None };
    Some(json_text::items(json)?.map(Value::from_token))
}

/// The index of a subject's column in a part, and its path there.
pub fn index_of<'a>(subject: &Subject, part: &'a Part) -> Result<Option<(&'a Arc<ColumnIndex>, Vec<u8>)>> {
    let Some(column) = subject.column_in(part)? else { return Ok(None) };
    Ok(part.column_index(column)?.zip(subject.path()))
}

impl Leaf {
    pub fn truth(&self, value: &Value) -> Option<bool> {
        if self.scope == Scope::Value {
            return self.test.truth(value, origin(&self.subject));
        }
        let Some(items) = items(value) else {
            return (self.scope == Scope::AnyItem && value.is_null()).then_some(false);
        };
        let mut is_known = !matches!(self.test, Test::Always(None)) || self.scope == Scope::AnyItem;
        for item in items {
            match self.test.truth(&item, Origin::Payload) {
                Some(true) => return Some(true),
                None if self.scope == Scope::AnyItem => is_known = false,
                _ => {}
            }
        }
        is_known.then_some(false)
    }

    /// Passes the rows of a part for which it has this truth.
    pub fn row_test(self: &Arc<Self>, part: &Arc<Part>, wanted: bool) -> Result<RowTest> {
        let (leaf, part, column) = (self.clone(), part.clone(), self.subject.column_in(part)?);
        Ok(Arc::new(move |position| Ok(leaf.truth(&leaf.subject.at(&part, column, position)?) == Some(wanted))))
    }
}

impl Pair {
    /// Reads both sides of a part's rows. It gives `None` where either is null.
    pub fn reader(
        self: &Arc<Self>,
        part: &Arc<Part>,
    ) -> Result<impl Fn(Position) -> Result<Option<[Term<'static>; 2]>> + use<>> {
        let (pair, part) = (self.clone(), part.clone());
        let columns = [pair.0[0].column_in(&part)?, pair.0[1].column_in(&part)?];
        Ok(move |position| {
            let side = |i: usize| {
                let value = pair.0[i].at(&part, columns[i], position);
                value.map(|value| Term::new(Cow::Owned(value), origin(&pair.0[i]), true))
            };
            Ok(side(0)?.zip(side(1)?).map(Into::into))
        })
    }

    pub fn row_test(self: &Arc<Self>, part: &Arc<Part>, wanted: bool) -> Result<RowTest> {
        let (read, comparison) = (self.reader(part)?, self.1);
        Ok(Arc::new(move |position| Ok(read(position)?.and_then(|[a, b]| comparison.test(&a, &b)) == Some(wanted))))
    }
}
