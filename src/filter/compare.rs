//! Comparing values with constants, and with each other. This defines what a condition means; an index only finds the
//! same rows sooner.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::condition::{Comparison, Predicate};
use super::like::Pattern;
use crate::types::{Value, starts_with_year};

impl Comparison {
    /// `None` if the two have no order.
    pub fn test(self, a: &Term, b: &Term) -> Option<bool> {
        let is_stray = |own: &Term, other: &Term| other.time.is_some() && own.is_word();
        let has_no_order = self.is_ordering() && (is_stray(a, b) || is_stray(b, a));
        a.order(b).filter(|_| !has_no_order).map(|order| self.holds(order))
    }
}

/// What a value compares as.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Number,
    Time,
    /// Text formats have no other way to hold a time.
    TimeInText,
    Other(&'static str),
}

/// Where a value comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Payload,
    /// An id is a name: two spellings of one time are two ids.
    Id,
    Constant,
}

/// A value that is not null, with the time that it stands for worked out once.
#[derive(Clone)]
pub struct Term<'a> {
    pub value: Cow<'a, Value>,
    /// In nanoseconds.
    pub time: Option<i128>,
    pub float: Option<f64>,
    origin: Origin,
}

impl<'a> Term<'a> {
    /// A text is read as a time only if it `may_meet_time`.
    pub fn new(value: Cow<'a, Value>, origin: Origin, may_meet_time: bool) -> Option<Self> {
        let reads_time = !matches!(*value, Value::Text(_)) || (may_meet_time && origin != Origin::Id);
        let time = if reads_time { value.as_nanos() } else { None };
        (!value.is_null()).then(|| Term { time, float: value.as_float(), value, origin })
    }

    pub fn constant(value: Value) -> Option<Self> {
        Term::new(Cow::Owned(value), Origin::Constant, true)
    }

    pub fn kind(&self) -> Type {
        match (&*self.value, &self.time) {
            _ if self.float.is_some() => Type::Number,
            (Value::Text(_), Some(_)) => Type::TimeInText,
            (_, Some(_)) => Type::Time,
            (value, None) => Type::Other(value.kind()),
        }
    }

    /// The order that sorts one type. Numbers that round to the same float64 tie in it.
    fn rough_order(&self, other: &Term) -> Option<Ordering> {
        match (self.float.zip(other.float), self.time.zip(other.time)) {
            (Some((a, b)), _) => a.partial_cmp(&b),
            (_, Some((a, b))) => Some(a.cmp(&b)),
            _ => self.value.compare(&other.value),
        }
    }

    pub fn order(&self, other: &Term) -> Option<Ordering> {
        match self.rough_order(other)? {
            Ordering::Equal if self.float.is_some() => self.value.compare(&other.value),
            order => Some(order),
        }
    }

    /// Whether it is a row's text such as `NA`, which is neither before a time nor after it. One such as `2024-05` has
    /// its place among times by its bytes.
    fn is_word(&self) -> bool {
        self.origin == Origin::Payload && matches!(&*self.value, Value::Text(text) if !starts_with_year(text))
    }
}

/// A predicate that is ready for many values.
pub enum Test {
    Compare(Comparison, Term<'static>),
    /// The values of each type, and whether there is a null among them.
    In(Vec<Group>, bool),
    Like(Pattern),
    IsNull,
    /// The same for any value, as a comparison with null is.
    Always(Option<bool>),
}

pub struct Group {
    pub sorted: Vec<Term<'static>>,
    /// Texts that spell times, in the order of their bytes, which is how ids are looked up among them.
    by_bytes: Vec<Term<'static>>,
}

impl Group {
    /// `None` if the term is of another type.
    fn contains(&self, term: &Term) -> Option<bool> {
        let items = if term.time.is_none() && !self.by_bytes.is_empty() { &self.by_bytes } else { &self.sorted };
        term.rough_order(&items[0])?;
        let start = items.partition_point(|item| item.rough_order(term) == Some(Ordering::Less));
        let mut ties = items[start..].iter().take_while(|item| item.rough_order(term) == Some(Ordering::Equal));
        Some(ties.any(|item| item.order(term) == Some(Ordering::Equal)))
    }
}

impl Test {
    pub fn new(predicate: &Predicate) -> Self {
        match predicate {
            Predicate::Compare(comparison, value) => {
                Term::constant(value.clone()).map_or(Test::Always(None), |term| Test::Compare(*comparison, term))
            }
            Predicate::In(values) => Test::among(values),
            Predicate::Like(pattern) => Test::Like(pattern.clone()),
            Predicate::IsNull => Test::IsNull,
        }
    }

    fn among(values: &[Value]) -> Self {
        let mut terms: Vec<Term> = values.iter().cloned().filter_map(Term::constant).collect();
        let has_null = terms.len() < values.len();
        // A decimal can be NaN, which equals nothing, and would leave the others in no order.
        terms.retain(|term| !term.float.is_some_and(f64::is_nan));
        if terms.is_empty() {
            return Test::Always((!has_null).then_some(false));
        }
        terms.sort_by(|a, b| a.kind().cmp(&b.kind()).then_with(|| a.rough_order(b).unwrap_or(Ordering::Equal)));
        let group = |sorted: &[Term<'static>]| {
            let mut by_bytes = if sorted[0].kind() == Type::TimeInText { sorted.to_vec() } else { Vec::new() };
            by_bytes.sort_by(|a, b| a.value.compare(&b.value).unwrap_or(Ordering::Equal));
            Group { sorted: sorted.to_vec(), by_bytes }
        };
        Test::In(terms.chunk_by(|a, b| a.kind() == b.kind()).map(group).collect(), has_null)
    }

    /// A constant of each type that it has, with how it is compared.
    pub fn constants(&self) -> Vec<(Comparison, Cow<'_, Term<'static>>)> {
        match self {
            Test::Compare(comparison, term) => vec![(*comparison, Cow::Borrowed(term))],
            Test::In(groups, _) => groups.iter().map(|it| (Comparison::EQUAL, Cow::Borrowed(&it.sorted[0]))).collect(),
            Test::Like(_) => {
                Vec::from_iter(Term::constant("".into()).map(|text| (Comparison::EQUAL, Cow::Owned(text))))
            }
            Test::IsNull | Test::Always(_) => Vec::new(),
        }
    }

    /// As in SQL, `None` is unknown: the value is null, or of another type than the constant.
    pub fn truth(&self, value: &Value, origin: Origin) -> Option<bool> {
        let term = |may_meet_time| Term::new(Cow::Borrowed(value), origin, may_meet_time);
        match self {
            Test::Compare(comparison, constant) => comparison.test(&term(constant.time.is_some())?, constant),
            Test::In(groups, has_null) => {
                let term = term(groups.iter().any(|group| group.sorted[0].time.is_some()))?;
                let is_found = groups.iter().filter_map(|group| group.contains(&term)).reduce(|a, b| a | b)?;
                (is_found || !has_null).then_some(is_found)
            }
            Test::Like(pattern) => {
                let Value::Text(text) = value else { return None };
                Some(pattern.matches(text))
            }
            Test::IsNull => Some(value.is_null()),
            Test::Always(truth) => *truth,
        }
    }
}
