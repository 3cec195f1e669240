//! Conditions on payloads and ids, and the rows of a part that meet them.

mod compare;
#[cfg(feature = "sql")]
mod sql;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::compare::resolve;
use self::compare::{Comparison, List, Operand, TypeCheck};
use crate::format::{decode_record, encode_record};
use crate::part::{Mask, Part};
use crate::reader::Member;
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

#[derive(Debug, Clone, Serialize, Deserialize)]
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

    /// The filter as bytes, to send to another process of the same release.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> Vec<u8> {
        encode_record(&(env!("CARGO_PKG_VERSION"), &*self.condition))
    }

    /// The reverse of [`Filter::to_bytes`]. The bytes must be trusted: their nesting is not limited.
    #[doc(hidden)]
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let decoded = decode_record::<(String, Condition)>(bytes);
        let own = decoded.filter(|(release, _)| release == env!("CARGO_PKG_VERSION"));
        let refusal = || Error::Input("the filter was saved by another release; make it again".into());
        own.map(|(_, condition)| Filter::new(condition)).ok_or_else(refusal)
    }

    /// The members with only the rows that meet the condition, in an index that has these columns.
    pub(crate) fn apply(&self, members: &[Member], columns: &[String]) -> Result<Vec<Member>> {
        let admitted = |member: &Member| {
            (0..member.part().manifest.rows as Position).filter(|&position| member.admits(position)).collect()
        };
        let parts: Vec<(&Part, Vec<Position>)> =
            members.iter().map(|member| (member.part(), admitted(member))).collect();
        let mut truths = Scope { parts: &parts, columns }.evaluate(&self.condition)?.into_iter();
        let narrowed = members.iter().zip(&parts).map(|(member, (part, positions))| {
            let admitted = positions.iter().copied().filter(|_| truths.next() == Some(Some(true)));
            Member { opened: member.opened.clone(), mask: Some(Arc::new(Mask::new(&part.manifest, false, admitted))) }
        });
        Ok(narrowed.collect())
    }
}

/// The rows that a condition is evaluated on. They are those of all parts, so that how rows are spread over parts
/// decides nothing.
struct Scope<'a> {
    parts: &'a [(&'a Part, Vec<Position>)],
    columns: &'a [String],
}

impl<'a> Scope<'a> {
    fn rows(&self) -> usize {
        self.parts.iter().map(|(_, positions)| positions.len()).sum()
    }

    /// Tests every row, with what `bind` makes of its part.
    fn each<T>(
        &self,
        bind: impl Fn(&'a Part) -> Result<T>,
        mut test: impl FnMut(&T, Position) -> Result<Option<bool>>,
    ) -> Result<Truths> {
        let mut truths = Vec::with_capacity(self.rows());
        for (part, positions) in self.parts {
            let bound = bind(part)?;
            for &position in positions {
                truths.push(test(&bound, position)?);
            }
        }
        Ok(truths)
    }

    /// Joins conditions, of which one that is `decisive` settles the matter.
    fn join(&self, conditions: &[Condition], decisive: bool) -> Result<Truths> {
        let mut truths = vec![Some(!decisive); self.rows()];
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
        let mapped = |inner, change: fn(Option<bool>) -> Option<bool>| {
            Ok(self.evaluate(inner)?.into_iter().map(change).collect())
        };
        match condition {
            Condition::Compare(left, comparison, right) => {
                let mut types = TypeCheck::default();
                let bind = |part| Ok([left.bind(part, self.columns)?, right.bind(part, self.columns)?]);
                let truths = self.each(bind, |sides, position| comparison.test(sides, position, &mut types))?;
                types.check(left, right).map(|()| truths)
            }
            Condition::In(operand, values) => {
                let mut list = List::new(values);
                let bind = |part| operand.bind(part, self.columns);
                let truths = self.each(bind, |bound, position| list.contains(bound, position))?;
                list.check(operand).map(|()| truths)
            }
            Condition::IsNull(operand) => self.each(
                |part| operand.bind(part, self.columns),
                |bound, position| Ok(Some(bound.at(position, false)?.is_none())),
            ),
            Condition::IsTrue(inner) => mapped(inner, |truth| Some(truth == Some(true))),
            Condition::Not(inner) => mapped(inner, |truth| truth.map(|truth| !truth)),
            Condition::All(conditions) => self.join(conditions, false),
            Condition::Any(conditions) => self.join(conditions, true),
            Condition::Ids(ids) => {
                let bind = |part: &Part| {
                    let mut is_listed = vec![false; part.manifest.rows];
                    for id in ids {
                        part.check_id_kind(id)?;
                        part.position_of(id)?.into_iter().for_each(|position| is_listed[position as usize] = true);
                    }
                    Ok(is_listed)
                };
                self.each(bind, |is_listed, position| Ok(Some(is_listed[position as usize])))
            }
        }
    }
}
