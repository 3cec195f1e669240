//! Refusing a comparison that no row can make.
//!
//! A row of another type does not match. If every row is such, the condition is surely a mistake: `year = '2020'` would
//! silently find nothing. All parts count together, so that how rows are spread over them decides nothing. An error
//! names types and no values, since whoever gave the condition may have no right to see every row.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use super::compare::{Origin, Term, Type};
use super::condition::{Comparison, Scope};
use super::leaf::{Leaf, Pair, index_of, items, origin};
use super::subject::Subject;
use crate::format::column_index::Span;
use crate::format::column_key::{Class, ITEM};
use crate::part::{ColumnIndex, Keyed, Keys};
use crate::reader::Member;
use crate::types::{Error, Position, Result, Value};

/// What one comparison has met.
#[derive(Default)]
struct Met {
    has_compared: bool,
    /// The types of the left and the right side where they had no order.
    mismatches: BTreeSet<(Type, Type)>,
}

impl Met {
    fn note(&mut self, comparison: Comparison, left: &Term, right: &Term) {
        self.has_compared |= comparison.test(left, right).is_some();
        if !self.has_compared {
            self.mismatches.insert((left.kind(), right.kind()));
        }
    }

    fn check(&self, left: impl FnOnce() -> String, right: impl FnOnce() -> String) -> Result<()> {
        if self.has_compared || self.mismatches.is_empty() {
            return Ok(());
        }
        let has_time = |kind| matches!(kind, Type::Time | Type::TimeInText);
        let is_text = |kind| kind == Type::Other("text");
        let is_misspelt = |&(a, b): &(Type, Type)| (has_time(a) && is_text(b)) || (is_text(a) && has_time(b));
        let is_list = |&(a, b): &(Type, Type)| a == Type::Other("JSON") && a != b;
        let advice = match (self.mismatches.iter().any(is_misspelt), self.mismatches.iter().any(is_list)) {
            (true, _) => "; a time is written as 2024-05-31 12:00:00Z",
            (_, true) => "; for the items of a list use array_has, and for the fields of a record a dot",
            _ => "",
        };
        let [lefts, rights] = [0, 1].map(|side| names(self.mismatches.iter().map(|&(a, b)| [a, b][side])));
        let (left, right) = (left(), right());
        Err(Error::Input(format!(
            "the filter cannot compare {left} ({lefts}) with {right} ({rights}) in any row{advice}"
        )))
    }
}

fn names(types: impl Iterator<Item = Type>) -> String {
    let name = |kind| match kind {
        Type::Number => "number",
        Type::Time => "time",
        Type::TimeInText => "text that spells a time",
        Type::Other(kind) => kind,
    };
    Vec::from_iter(types.map(name).collect::<BTreeSet<_>>()).join(", ")
}

fn live_rows(member: &Member) -> impl Iterator<Item = Position> {
    (0..member.part().manifest.rows as Position).filter(|&position| member.admits(position))
}

pub fn check_pair(pair: &Arc<Pair>, members: &[Member]) -> Result<()> {
    let mut met = Met::default();
    for member in members {
        let read = pair.reader(&member.opened.part)?;
        for position in live_rows(member) {
            read(position)?.inspect(|[a, b]| met.note(pair.1, a, b));
            if met.has_compared {
                return Ok(());
            }
        }
    }
    met.check(|| pair.0[0].describe(), || pair.0[1].describe())
}

/// What a leaf has met, for each type of constant that it has.
struct Survey<'a> {
    leaf: &'a Leaf,
    constants: Vec<(Comparison, Cow<'a, Term<'static>>, Met)>,
    has_met_list: bool,
    /// What it met where it needs a list.
    others: BTreeSet<Type>,
}

pub fn check_leaf(leaf: &Leaf, members: &[Member]) -> Result<()> {
    let constants = leaf.test.constants().into_iter().map(|(comparison, term)| (comparison, term, Met::default()));
    let has_met_list = leaf.scope == Scope::Value;
    let mut survey = Survey { leaf, constants: constants.collect(), has_met_list, others: BTreeSet::new() };
    for member in members.iter().filter(|member| member.rows() > 0) {
        if survey.progress().is_break() || survey.part(member)?.is_break() {
            return Ok(());
        }
    }
    let name = || leaf.subject.describe();
    if !survey.has_met_list && !survey.others.is_empty() {
        let types = names(survey.others.into_iter());
        return Err(Error::Input(format!("the filter needs lists, and {} ({types}) is one in no row", name())));
    }
    let left = || if leaf.scope == Scope::Value { name() } else { format!("the items of {}", name()) };
    survey.constants.iter().try_for_each(|(.., met)| met.check(left, || "a constant".to_owned()))
}

impl Survey<'_> {
    /// It breaks once nothing more could make an error.
    fn progress(&self) -> ControlFlow<()> {
        if self.has_met_list && self.constants.iter().all(|(.., met)| met.has_compared) {
            Break(())
        } else {
            Continue(())
        }
    }

    fn compare(&mut self, value: &Value, origin: Origin) {
        for (comparison, constant, met) in &mut self.constants {
            let term = Term::new(Cow::Borrowed(value), origin, constant.time.is_some());
            term.inspect(|term| met.note(*comparison, term, constant));
        }
    }

    fn value(&mut self, value: &Value) -> ControlFlow<()> {
        if self.leaf.scope == Scope::Value {
            self.compare(value, origin(&self.leaf.subject));
        } else if let Some(items) = items(value) {
            self.has_met_list = true;
            items.for_each(|item| self.compare(&item, Origin::Payload));
        } else {
            self.others.extend(Term::new(Cow::Borrowed(value), Origin::Payload, false).map(|term| term.kind()));
        }
        self.progress()
    }

    fn rows(&mut self, member: &Member, positions: impl Iterator<Item = Position>) -> Result<ControlFlow<()>> {
        let (part, subject) = (member.part(), &self.leaf.subject);
        let column = subject.column_in(part)?;
        for position in positions {
            if self.value(&subject.at(part, column, position)?).is_break() {
                break;
            }
        }
        Ok(self.progress())
    }

    fn part(&mut self, member: &Member) -> Result<ControlFlow<()>> {
        let subject = &self.leaf.subject;
        let Some((index, mut path)) = index_of(subject, member.part())? else {
            let varies = matches!(subject, Subject::Id) || subject.column_in(member.part())?.is_some();
            return self.rows(member, live_rows(member).take(if varies { usize::MAX } else { 1 }));
        };
        let is_nested = !path.is_empty();
        self.keys(member, index, &index.field(&path)?)?;
        if self.leaf.scope != Scope::Value {
            path.push(ITEM);
            self.keys(member, index, &index.field(&path)?)?;
        }
        if is_nested && self.progress().is_continue() {
            let whole = index.field(&[])?;
            whole.span_of(Class::Other).map_or(Ok(()), |span| self.keyed_rows(member, index, &whole, span))?;
        }
        Ok(self.progress())
    }

    /// One value of each class speaks for the others.
    fn keys(&mut self, member: &Member, index: &Arc<ColumnIndex>, field: &Arc<Keys>) -> Result<()> {
        for (class, span) in &field.sections {
            let hides_items = *class == Class::LongList && !field.is_items && self.leaf.scope != Scope::Value;
            match class.example().filter(|_| !hides_items) {
                _ if self.progress().is_break() => break,
                None => self.keyed_rows(member, index, field, span.clone())?,
                Some(Value::Null) => {}
                Some(_) if !has_live_row(member, index, field, span)? => {}
                Some(example) if field.is_items => self.compare(&example, Origin::Payload),
                Some(example) => _ = self.value(&example),
            }
        }
        Ok(())
    }

    fn keyed_rows(&mut self, member: &Member, index: &Arc<ColumnIndex>, field: &Arc<Keys>, span: Span) -> Result<()> {
        let rows = Keyed::new(index, field, vec![span]);
        rows.pieces(|positions| {
            self.rows(member, positions.iter().copied().filter(|&position| member.admits(position)))
        })
    }
}

fn has_live_row(member: &Member, index: &Arc<ColumnIndex>, field: &Arc<Keys>, span: &Span) -> Result<bool> {
    let mut is_live = index.count(span) > member.part().manifest.rows - member.rows() && !field.is_items;
    if member.mask.is_none() || is_live {
        return Ok(true);
    }
    Keyed::new(index, field, vec![span.clone()]).pieces(|positions| {
        is_live = positions.iter().any(|&position| member.admits(position));
        Ok(if is_live { Break(()) } else { Continue(()) })
    })?;
    Ok(is_live)
}
