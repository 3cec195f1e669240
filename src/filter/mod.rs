//! Conditions on payloads and ids, and the rows of a part that meet them.

mod compare;
#[cfg(feature = "sql")]
mod sql;

use std::sync::Arc;

use serde::Serialize;

use self::compare::{Comparison, Operand};
use crate::format::encode_record;
use crate::search::{Mask, Member};
use crate::types::{Error, Id, Position, Result, Value};

/// Which rows a search may return. It is cheap to clone, and an index remembers what the last few filters admit.
///
/// ```
/// use lshdb::{Filter, Query};
///
/// let filter = Filter::sql("lang = ? AND year >= 2020", &["en".into()])?;
/// let query = Query::nearest(10).filter(filter);
/// # Ok::<(), lshdb::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Filter {
    condition: Arc<Condition>,
    /// The same for equal conditions.
    pub(crate) key: [u8; 32],
}

#[derive(Debug, Clone, Serialize)]
#[cfg_attr(not(feature = "sql"), allow(dead_code))]
enum Condition {
    Compare(Operand, Comparison, Operand),
    In(Operand, Vec<Value>),
    IsNull(Operand),
    /// Never unknown.
    IsTrue(Box<Condition>),
    Not(Box<Condition>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Ids(Vec<Id>),
}

/// A condition's value for each row. As in SQL, a comparison with null is unknown.
type Truths = Vec<Option<bool>>;

impl Filter {
    fn new(condition: Condition) -> Self {
        let key = blake3::hash(&encode_record(&condition)).into();
        Filter { condition: Arc::new(condition), key }
    }

    /// Admits the rows with these ids.
    pub fn ids(ids: impl IntoIterator<Item = Id>) -> Self {
        Filter::new(Condition::Ids(ids.into_iter().collect()))
    }

    /// Admits the rows that both filters admit.
    #[must_use]
    pub fn and(&self, other: &Filter) -> Self {
        Filter::new(Condition::All(vec![(*self.condition).clone(), (*other.condition).clone()]))
    }

    /// The member with only the rows that meet the condition, in an index that has these columns.
    pub(crate) fn apply(&self, member: &Member, columns: &[String]) -> Result<Member> {
        let manifest = &member.part().manifest;
        let positions: Vec<Position> =
            (0..manifest.rows as Position).filter(|&position| member.admits(position)).collect();
        let truths = Scope { member, columns, positions: &positions }.evaluate(&self.condition)?;
        let admitted =
            positions.iter().zip(truths).filter(|&(_, truth)| truth == Some(true)).map(|(&position, _)| position);
        Ok(Member { opened: member.opened.clone(), mask: Some(Arc::new(Mask::new(manifest, false, admitted))) })
    }
}

/// The rows that a condition is evaluated on.
struct Scope<'a> {
    member: &'a Member,
    columns: &'a [String],
    positions: &'a [Position],
}

impl Scope<'_> {
    fn each(&self, test: impl FnMut(&Position) -> Result<Option<bool>>) -> Result<Truths> {
        self.positions.iter().map(test).collect()
    }

    /// Joins conditions, of which one that is `decisive` settles the matter.
    fn join(&self, conditions: &[Condition], decisive: bool) -> Result<Truths> {
        let mut truths = vec![Some(!decisive); self.positions.len()];
        for condition in conditions {
            for (truth, next) in truths.iter_mut().zip(self.evaluate(condition)?) {
                if *truth != Some(decisive) && next != Some(!decisive) {
                    *truth = next;
                }
            }
        }
        Ok(truths)
    }

    fn evaluate(&self, condition: &Condition) -> Result<Truths> {
        let part = self.member.part();
        let mapped = |inner, change: fn(Option<bool>) -> Option<bool>| {
            Ok(self.evaluate(inner)?.into_iter().map(change).collect())
        };
        match condition {
            Condition::Compare(left, comparison, right) => {
                let (left, right) = (left.bind(part, self.columns)?, right.bind(part, self.columns)?);
                self.each(|&position| Ok(left.compare(&right, position)?.map(|order| comparison.holds(order))))
            }
            Condition::In(operand, values) => {
                let (operand, list) = (operand.bind(part, self.columns)?, compare::List::new(values));
                self.each(|&position| list.contains(&operand, position))
            }
            Condition::IsNull(operand) => {
                let operand = operand.bind(part, self.columns)?;
                self.each(|&position| Ok(Some(operand.at(position)?.is_null())))
            }
            Condition::IsTrue(inner) => mapped(inner, |truth| Some(truth == Some(true))),
            Condition::Not(inner) => mapped(inner, |truth| truth.map(|truth| !truth)),
            Condition::All(conditions) => self.join(conditions, false),
            Condition::Any(conditions) => self.join(conditions, true),
            Condition::Ids(ids) => {
                let mut truths = vec![Some(false); self.positions.len()];
                for id in ids {
                    part.check_id_kind(id)?;
                    let row = part.position_of(id)?.and_then(|position| self.positions.binary_search(&position).ok());
                    row.into_iter().for_each(|row| truths[row] = Some(true));
                }
                Ok(truths)
            }
        }
    }
}

/// The column that a name means: the one spelled so, or else the only one that differs from it in case alone.
pub(crate) fn resolve<'a>(name: &str, columns: &'a [String]) -> Result<&'a String> {
    let mut alike = columns.iter().filter(|column| column.eq_ignore_ascii_case(name));
    let only = alike.next().filter(|_| alike.next().is_none());
    columns.iter().find(|&column| column == name).or(only).ok_or_else(|| {
        let known = if columns.is_empty() { "it has no payloads".to_owned() } else { format!("it has {columns:?}") };
        Error::Input(format!("the index has no column {name:?}; {known}"))
    })
}
