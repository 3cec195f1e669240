//! What a filter says, before it meets an index.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::like::Pattern;
use crate::types::{Id, Value};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Condition {
    /// Of the operand's value, or of the items of its list.
    Holds(Operand, Scope, Predicate),
    /// Two operands of which neither is a constant.
    Pair(Operand, Comparison, Operand),
    /// Never unknown.
    IsTrue(Box<Condition>),
    Not(Box<Condition>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Ids(Vec<Id>),
    /// What is wrong with a filter that was built without SQL, to be said when it is used.
    Invalid(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(not(feature = "sql"), allow(dead_code))]
pub enum Operand {
    /// The names between the dots: those of a column, and then of fields within it.
    Column(Vec<String>),
    Constant(Value),
}

/// What a predicate is asked of.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(not(feature = "sql"), allow(dead_code))]
pub enum Scope {
    Value,
    /// As `array_has`: it is false if it holds for no item, and unknown if there is no list.
    HasItem,
    /// As `ANY`: the `OR` of its truth for each item. Null is a list without items.
    AnyItem,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Predicate {
    Compare(Comparison, Value),
    In(Vec<Value>),
    Like(Pattern),
    IsNull,
}

/// Whether it holds when the left side is less, equal and greater.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Comparison([bool; 3]);

impl Comparison {
    pub const EQUAL: Comparison = Comparison([false, true, false]);
    pub const UNEQUAL: Comparison = Comparison([true, false, true]);
    pub const LESS: Comparison = Comparison([true, false, false]);
    pub const AT_MOST: Comparison = Comparison([true, true, false]);
    pub const GREATER: Comparison = Comparison([false, false, true]);
    pub const AT_LEAST: Comparison = Comparison([false, true, true]);

    /// The same with its sides exchanged.
    pub fn mirrored(self) -> Self {
        Comparison([self.0[2], self.0[1], self.0[0]])
    }

    #[cfg(feature = "sql")]
    pub fn negated(self) -> Self {
        Comparison(self.0.map(|holds| !holds))
    }

    pub fn holds(self, order: Ordering) -> bool {
        self.0[(order as i8 + 1) as usize]
    }

    pub fn is_ordering(self) -> bool {
        self.0[0] != self.0[2]
    }
}

impl Condition {
    pub fn negated_if(self, is_negated: bool) -> Self {
        if is_negated { Condition::Not(Box::new(self)) } else { self }
    }

    pub fn compare(left: Operand, comparison: Comparison, right: Operand) -> Self {
        match (left, right) {
            (left, Operand::Constant(right)) => {
                Condition::Holds(left, Scope::Value, Predicate::Compare(comparison, right))
            }
            (left @ Operand::Constant(_), right) => Condition::compare(right, comparison.mirrored(), left),
            (left, right) => Condition::Pair(left, comparison, right),
        }
    }

    pub fn between(operand: Operand, low: Operand, high: Operand) -> Self {
        let from = Condition::compare(operand.clone(), Comparison::AT_LEAST, low);
        Condition::All(vec![from, Condition::compare(operand, Comparison::AT_MOST, high)])
    }

    /// Nulls among the items are passed over, here and in [`Condition::has_all`].
    pub fn has_any(list: Operand, mut items: Vec<Value>) -> Self {
        items.retain(|item| !item.is_null());
        Condition::Holds(list, Scope::HasItem, Predicate::In(items))
    }

    pub fn has_all(list: Operand, mut items: Vec<Value>) -> Self {
        items.retain(|item| !item.is_null());
        if items.is_empty() {
            return Condition::has_any(list, items).negated_if(true);
        }
        let has = |item| Condition::Holds(list.clone(), Scope::HasItem, Predicate::Compare(Comparison::EQUAL, item));
        Condition::All(items.into_iter().map(has).collect())
    }

    /// Whether it may have to look at every value of a column, and so is best left to the rows that others admit.
    pub fn is_costly(&self) -> bool {
        match self {
            Condition::Holds(_, _, Predicate::Like(pattern)) => pattern.is_unanchored(),
            Condition::Not(inner) | Condition::IsTrue(inner) => inner.is_costly(),
            Condition::All(terms) | Condition::Any(terms) => terms.iter().any(Condition::is_costly),
            _ => false,
        }
    }
}
