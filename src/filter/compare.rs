//! Comparing the values of rows with constants, and with each other.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::part::Part;
use crate::types::{Error, Position, Result, Value, starts_with_year};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(not(feature = "sql"), allow(dead_code))]
pub enum Operand {
    Column(String),
    Constant(Value),
}

/// Whether it holds when the left side is less, equal and greater.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Comparison(pub [bool; 3]);

/// What a value compares as.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Number,
    Time,
    /// Text formats have no other way to hold a time.
    TimeInText,
    Other(&'static str),
}

const TEXT: Class = Class::Other("text");

impl Class {
    fn name(self) -> &'static str {
        match self {
            Class::Number => "number",
            Class::Time => "time",
            Class::TimeInText => "text that spells a time",
            Class::Other(kind) => kind,
        }
    }
}

/// A value that is not null, with the time that it stands for worked out once.
#[derive(Clone)]
pub struct Term<'a> {
    value: Cow<'a, Value>,
    time: Option<Value>,
    float: Option<f64>,
}

impl<'a> Term<'a> {
    fn new(value: Cow<'a, Value>, reads_times: bool) -> Option<Self> {
        let time = if reads_times || !matches!(*value, Value::Text(_)) { value.as_moment() } else { None };
        (!value.is_null()).then(|| Term { time, float: value.as_float(), value })
    }

    fn class(&self) -> Class {
        match (&*self.value, &self.time) {
            _ if self.float.is_some() => Class::Number,
            (Value::Text(_), Some(_)) => Class::TimeInText,
            (_, Some(_)) => Class::Time,
            (value, None) => Class::Other(value.kind()),
        }
    }

    /// The order that sorts one class. Numbers that round to the same float64 tie in it.
    fn rough_order(&self, other: &Term) -> Option<Ordering> {
        match (self.float.zip(other.float), &self.time, &other.time) {
            (Some((a, b)), ..) => a.partial_cmp(&b),
            (_, Some(a), Some(b)) => a.compare(b),
            _ => self.value.compare(&other.value),
        }
    }

    fn order(&self, other: &Term) -> Option<Ordering> {
        match self.rough_order(other)? {
            Ordering::Equal if self.float.is_some() => self.value.compare(&other.value),
            order => Some(order),
        }
    }

    /// Whether it is a text such as `NA`, which is neither before a time nor after it. One such as `2024-05` has its
    /// place among times by its bytes.
    fn is_word(&self) -> bool {
        matches!(&*self.value, Value::Text(text) if !starts_with_year(text))
    }
}

/// An operand, tied to one part.
pub enum Bound<'a> {
    /// A column that came after this part was written has no number in it.
    Column(&'a Part, Option<usize>),
    Id(&'a Part),
    Constant(Option<Term<'a>>),
}

impl Operand {
    pub fn bind<'a>(&'a self, part: &'a Part, columns: &[String]) -> Result<Bound<'a>> {
        match self {
            Operand::Constant(value) => Ok(Bound::Constant(Term::new(Cow::Borrowed(value), true))),
            Operand::Column(name) => match resolve(name, columns) {
                Ok(column) => Ok(Bound::Column(part, part.columns()?.iter().position(|own| own == column))),
                Err(_) if name.eq_ignore_ascii_case("id") => Ok(Bound::Id(part)),
                Err(error) => Err(Error::Input(format!("{error}. Text goes in single quotes"))),
            },
        }
    }

    fn describe(&self, classes: impl Iterator<Item = Class>) -> String {
        let kinds = Vec::from_iter(classes.map(Class::name).collect::<BTreeSet<_>>()).join(", ");
        match self {
            Operand::Column(name) => format!("{name:?} ({kinds})"),
            Operand::Constant(_) => format!("a constant ({kinds})"),
        }
    }
}

impl<'a> Bound<'a> {
    /// `None` if the row's value is null.
    pub fn at(&self, position: Position, reads_times: bool) -> Result<Option<Cow<'_, Term<'a>>>> {
        let value = match *self {
            Bound::Column(part, Some(column)) => part.value(column, position)?,
            Bound::Column(_, None) => Value::Null,
            Bound::Id(part) => part.id(position)?.into(),
            Bound::Constant(ref term) => return Ok(term.as_ref().map(Cow::Borrowed)),
        };
        // An id is a name: two spellings of one time are two ids.
        Ok(Term::new(Cow::Owned(value), reads_times && !matches!(self, Bound::Id(_))).map(Cow::Owned))
    }

    fn may_be_time(&self) -> bool {
        !matches!(self, Bound::Constant(None | Some(Term { time: None, .. })))
    }
}

/// What one comparison has met in all the parts of an index.
///
/// A row of another type does not match. If every row is such, the condition is surely a mistake: `year = '2020'`
/// would silently find nothing.
#[derive(Default)]
pub struct TypeCheck {
    has_compared: bool,
    /// The classes of the left and the right side where they had no order.
    mismatches: BTreeSet<(Class, Class)>,
}

impl TypeCheck {
    fn note(&mut self, left: &Term, right: &Term, order: Option<Ordering>) -> Option<Ordering> {
        self.has_compared |= order.is_some();
        if !self.has_compared {
            self.mismatches.insert((left.class(), right.class()));
        }
        order
    }

    /// The error names types and no values, since whoever gave the condition may have no right to see every row.
    pub fn check(&self, left: &Operand, right: &Operand) -> Result<()> {
        if self.has_compared || self.mismatches.is_empty() {
            return Ok(());
        }
        let has_time = |class| matches!(class, Class::Time | Class::TimeInText);
        let is_misspelt = |&(a, b): &(Class, Class)| (has_time(a) && b == TEXT) || (a == TEXT && has_time(b));
        Err(Error::Input(format!(
            "the filter cannot compare {} with {} in any row{}",
            left.describe(self.mismatches.iter().map(|pair| pair.0)),
            right.describe(self.mismatches.iter().map(|pair| pair.1)),
            if self.mismatches.iter().any(is_misspelt) { "; a time is written as 2024-05-31 12:00:00Z" } else { "" }
        )))
    }
}

impl Comparison {
    /// `None` if either side is null, or they have no order.
    pub fn test(self, [left, right]: &[Bound; 2], position: Position, types: &mut TypeCheck) -> Result<Option<bool>> {
        let (Some(a), Some(b)) = (left.at(position, right.may_be_time())?, right.at(position, left.may_be_time())?)
        else {
            return Ok(None);
        };
        let is_ordering = self.0[0] != self.0[2];
        let is_stray = |side: &Bound, own: &Term, other: &Term| {
            other.time.is_some() && matches!(side, Bound::Column(..)) && own.is_word()
        };
        let has_no_order = is_ordering && (is_stray(left, &a, &b) || is_stray(right, &b, &a));
        let order = types.note(&a, &b, if has_no_order { None } else { a.order(&b) });
        Ok(order.map(|order| self.0[(order as i8 + 1) as usize]))
    }
}

/// The values of an `IN`.
pub struct List<'a> {
    groups: Vec<Group<'a>>,
    has_null: bool,
    has_times: bool,
}

/// The values of one class.
struct Group<'a> {
    sorted: Vec<Term<'a>>,
    /// Texts that spell times, in the order of their bytes, which is how ids are looked up among them.
    by_bytes: Vec<Term<'a>>,
    types: TypeCheck,
}

impl<'a> List<'a> {
    pub fn new(values: &'a [Value]) -> Self {
        let mut terms: Vec<Term> = values.iter().filter_map(|value| Term::new(Cow::Borrowed(value), true)).collect();
        terms.sort_by(|a, b| a.class().cmp(&b.class()).then_with(|| a.rough_order(b).unwrap_or(Ordering::Equal)));
        let group = |sorted: &[Term<'a>]| {
            let mut by_bytes = if sorted[0].class() == Class::TimeInText { sorted.to_vec() } else { Vec::new() };
            by_bytes.sort_by(|a, b| a.value.compare(&b.value).unwrap_or(Ordering::Equal));
            Group { sorted: sorted.to_vec(), by_bytes, types: TypeCheck::default() }
        };
        List {
            has_null: terms.len() < values.len(),
            has_times: terms.iter().any(|term| term.time.is_some()),
            groups: terms.chunk_by(|a, b| a.class() == b.class()).map(group).collect(),
        }
    }

    /// `None` if the row's value is null, or of another type than every item.
    pub fn contains(&mut self, operand: &Bound, position: Position) -> Result<Option<bool>> {
        if self.groups.is_empty() {
            return Ok((!self.has_null).then_some(false));
        }
        let Some(term) = operand.at(position, self.has_times)? else { return Ok(None) };
        let (mut is_comparable, mut is_found) = (false, false);
        for Group { sorted, by_bytes, types } in &mut self.groups {
            let items = if term.time.is_none() && !by_bytes.is_empty() { by_bytes } else { sorted };
            if types.note(&term, &items[0], term.rough_order(&items[0])).is_some() {
                let start = items.partition_point(|item| item.rough_order(&term) == Some(Ordering::Less));
                let mut ties =
                    items[start..].iter().take_while(|item| item.rough_order(&term) == Some(Ordering::Equal));
                is_found |= ties.any(|item| item.order(&term) == Some(Ordering::Equal));
                is_comparable = true;
            }
        }
        Ok((is_found || (is_comparable && !self.has_null)).then_some(is_found))
    }

    pub fn check(&self, operand: &Operand) -> Result<()> {
        self.groups.iter().try_for_each(|group| group.types.check(operand, &Operand::Constant(Value::Null)))
    }
}

/// The column that a name means: the one spelled so, or else the only one that differs from it in case alone.
pub fn resolve<'a>(name: &str, columns: &'a [String]) -> Result<&'a String> {
    let mut alike = columns.iter().filter(|column| column.eq_ignore_ascii_case(name));
    let only = alike.next().filter(|_| alike.next().is_none());
    columns.iter().find(|&column| column == name).or(only).ok_or_else(|| {
        let known = if columns.is_empty() { "it has no payloads".to_owned() } else { format!("it has {columns:?}") };
        Error::Input(format!("the index has no column {name:?}; {known}"))
    })
}
