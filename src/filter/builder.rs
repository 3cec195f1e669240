//! Filters without SQL.

use super::Filter;
use super::condition::{Comparison, Condition, Operand, Predicate, Scope};
use super::like::Pattern;
use crate::types::Value;

/// A column, or a field within one, to make a [`Filter`] of. Each method means what its SQL does.
///
/// ```
/// use lshdb::Filter;
///
/// let recent = Filter::column("year").at_least(2020);
/// let hers = Filter::column("source").field("author").equals("Ada");
/// let filter = recent & (hers | !Filter::column("tags").has("draft"));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Field(Vec<String>);

impl Filter {
    /// Starts a filter on a payload column, or on `id`.
    pub fn column(name: impl Into<String>) -> Field {
        Field(vec![name.into()])
    }
}

fn values(values: impl IntoIterator<Item = impl Into<Value>>) -> Vec<Value> {
    values.into_iter().map(Into::into).collect()
}

impl Field {
    /// A member of the record that this holds.
    pub fn field(mut self, name: impl Into<String>) -> Field {
        self.0.push(name.into());
        self
    }

    fn holds(self, predicate: Predicate) -> Filter {
        Filter::new(Condition::Holds(Operand::Column(self.0), Scope::Value, predicate))
    }

    /// `= value`
    pub fn equals(self, value: impl Into<Value>) -> Filter {
        self.holds(Predicate::Compare(Comparison::EQUAL, value.into()))
    }

    /// `<> value`
    pub fn differs_from(self, value: impl Into<Value>) -> Filter {
        self.holds(Predicate::Compare(Comparison::UNEQUAL, value.into()))
    }

    /// `< value`
    pub fn less_than(self, value: impl Into<Value>) -> Filter {
        self.holds(Predicate::Compare(Comparison::LESS, value.into()))
    }

    /// `<= value`
    pub fn at_most(self, value: impl Into<Value>) -> Filter {
        self.holds(Predicate::Compare(Comparison::AT_MOST, value.into()))
    }

    /// `> value`
    pub fn greater_than(self, value: impl Into<Value>) -> Filter {
        self.holds(Predicate::Compare(Comparison::GREATER, value.into()))
    }

    /// `>= value`
    pub fn at_least(self, value: impl Into<Value>) -> Filter {
        self.holds(Predicate::Compare(Comparison::AT_LEAST, value.into()))
    }

    /// `BETWEEN low AND high`, which includes both.
    pub fn between(self, low: impl Into<Value>, high: impl Into<Value>) -> Filter {
        let [low, high] = [low.into(), high.into()].map(Operand::Constant);
        Filter::new(Condition::between(Operand::Column(self.0), low, high))
    }

    /// `IN (items)`
    pub fn is_in(self, items: impl IntoIterator<Item = impl Into<Value>>) -> Filter {
        self.holds(Predicate::In(values(items)))
    }

    /// `IS NULL`
    pub fn is_null(self) -> Filter {
        self.holds(Predicate::IsNull)
    }

    /// `IS NOT NULL`
    pub fn is_not_null(self) -> Filter {
        !self.is_null()
    }

    /// `starts_with(column, prefix)`. No character of the prefix is special.
    pub fn starts_with(self, prefix: &str) -> Filter {
        self.holds(Predicate::Like(Pattern::starting_with(prefix)))
    }

    /// `LIKE pattern ESCAPE '\'`
    pub fn like(self, pattern: &str) -> Filter {
        self.matches(pattern, false)
    }

    /// `ILIKE pattern ESCAPE '\'`
    pub fn ilike(self, pattern: &str) -> Filter {
        self.matches(pattern, true)
    }

    fn matches(self, pattern: &str, ignores_case: bool) -> Filter {
        match Pattern::new(pattern, Some('\\'), ignores_case) {
            Ok(pattern) => self.holds(Predicate::Like(pattern)),
            Err(error) => Filter::new(Condition::Invalid(error.to_string())),
        }
    }

    /// `array_has(column, item)`
    pub fn has(self, item: impl Into<Value>) -> Filter {
        let equal = Predicate::Compare(Comparison::EQUAL, item.into());
        Filter::new(Condition::Holds(Operand::Column(self.0), Scope::HasItem, equal))
    }

    /// `array_has_any(column, items)`
    pub fn has_any(self, items: impl IntoIterator<Item = impl Into<Value>>) -> Filter {
        Filter::new(Condition::has_any(Operand::Column(self.0), values(items)))
    }

    /// `array_has_all(column, items)`
    pub fn has_all(self, items: impl IntoIterator<Item = impl Into<Value>>) -> Filter {
        Filter::new(Condition::has_all(Operand::Column(self.0), values(items)))
    }
}

impl std::ops::BitAnd for Filter {
    type Output = Filter;

    fn bitand(self, other: Filter) -> Filter {
        self.join(true, other)
    }
}

impl std::ops::BitOr for Filter {
    type Output = Filter;

    fn bitor(self, other: Filter) -> Filter {
        self.join(false, other)
    }
}

/// As SQL's `NOT`, which leaves out the rows for which the filter is unknown.
impl std::ops::Not for Filter {
    type Output = Filter;

    fn not(self) -> Filter {
        let depth = self.0.depth + 1;
        Filter::nested(self.into_condition().negated_if(true), depth)
    }
}
