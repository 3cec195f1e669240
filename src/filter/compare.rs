//! Comparing payload values.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde::Serialize;

use super::resolve;
use crate::search::Part;
use crate::types::{Error, Position, Result, Value};

#[derive(Debug, Clone, Serialize)]
#[cfg_attr(not(feature = "sql"), allow(dead_code))]
pub enum Operand {
    Column(String),
    Constant(Value),
}

/// Whether it holds when the left side is less, equal and greater.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Comparison(pub [bool; 3]);

impl Comparison {
    pub fn holds(self, order: Ordering) -> bool {
        self.0[(order as i8 + 1) as usize]
    }
}

/// An operand, tied to one part.
pub enum Bound<'a> {
    /// A column that came after this part was written has no number in it.
    Column(&'a Part, &'a str, Option<usize>),
    Id(&'a Part),
    Constant(&'a Value),
}

impl Operand {
    pub fn bind<'a>(&'a self, part: &'a Part, columns: &[String]) -> Result<Bound<'a>> {
        match self {
            Operand::Constant(value) => Ok(Bound::Constant(value)),
            Operand::Column(name) => match resolve(name, columns) {
                Ok(column) => Ok(Bound::Column(part, name, part.columns()?.iter().position(|own| own == column))),
                Err(_) if name.eq_ignore_ascii_case("id") => Ok(Bound::Id(part)),
                Err(error) => Err(Error::Input(format!("{error}. Text goes in single quotes"))),
            },
        }
    }
}

impl Bound<'_> {
    pub fn at(&self, position: Position) -> Result<Cow<'_, Value>> {
        Ok(match *self {
            Bound::Column(part, _, Some(column)) => Cow::Owned(part.value(column, position)?),
            Bound::Column(_, _, None) => Cow::Owned(Value::Null),
            Bound::Id(part) => Cow::Owned(part.id(position)?.into()),
            Bound::Constant(value) => Cow::Borrowed(value),
        })
    }

    /// `None` if either side is null.
    pub fn compare(&self, other: &Bound, position: Position) -> Result<Option<Ordering>> {
        let (left, right) = (self.at(position)?, other.at(position)?);
        if left.is_null() || right.is_null() {
            return Ok(None);
        }
        left.compare(&right).map(Some).ok_or_else(|| mismatch(&self.describe(&left), &other.describe(&right)))
    }

    fn describe(&self, value: &Value) -> String {
        let shown: String = value.to_string().chars().take(40).collect();
        match self {
            Bound::Column(_, name, _) => format!("{name:?}, which holds the {} {shown:?},", value.kind()),
            Bound::Id(_) => format!("the id, which is the {} {shown:?},", value.kind()),
            Bound::Constant(_) => format!("the {} {shown:?}", value.kind()),
        }
    }
}

/// Silently false, `year = '2020'` would find nothing, and `year <> '2020'` everything.
fn mismatch(left: &str, right: &str) -> Error {
    Error::Input(format!("the filter cannot compare {left} with {}", right.trim_end_matches(',')))
}

/// The values of an `IN`, sorted within each kind.
pub struct List<'a> {
    kinds: Vec<Vec<&'a Value>>,
    has_null: bool,
}

impl<'a> List<'a> {
    pub fn new(values: &'a [Value]) -> Self {
        let mut known: Vec<&Value> = values.iter().filter(|value| !value.is_null()).collect();
        known.sort_by(|a, b| {
            a.kind().cmp(b.kind()).then_with(|| {
                if a.kind() == b.kind() { a.compare(b).unwrap_or(Ordering::Equal) } else { Ordering::Equal }
            })
        });
        List {
            has_null: known.len() < values.len(),
            kinds: known.chunk_by(|a, b| a.kind() == b.kind()).map(<[_]>::to_vec).collect(),
        }
    }

    pub fn contains(&self, operand: &Bound, position: Position) -> Result<Option<bool>> {
        let value = operand.at(position)?;
        if value.is_null() {
            return Ok((self.kinds.is_empty() && !self.has_null).then_some(false));
        }
        for kind in &self.kinds {
            let order = |other: &&Value| {
                other
                    .compare(&value)
                    .ok_or_else(|| mismatch(&operand.describe(&value), &Bound::Constant(other).describe(other)))
            };
            order(&kind[0])?;
            // Texts that stand for moments are not sorted as moments.
            let found = if matches!((kind[0], &*value), (Value::Text(_), Value::Date(_) | Value::Timestamp { .. })) {
                kind.iter().map(order).collect::<Result<Vec<_>>>()?.contains(&Ordering::Equal)
            } else {
                kind.binary_search_by(|other| other.compare(&value).unwrap_or(Ordering::Less)).is_ok()
            };
            if found {
                return Ok(Some(true));
            }
        }
        Ok((!self.has_null).then_some(false))
    }
}
