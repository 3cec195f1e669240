//! How many rows have each value of a column.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use super::leaf::{index_of, items};
use super::subject::Subject;
use crate::format::column_index::Span;
use crate::format::column_key::{Class, ITEM};
use crate::format::encode_record;
use crate::part::{ColumnIndex, Keyed, Keys, RowSet};
use crate::reader::Member;
use crate::types::{Position, Result, Value, checkpoint};

/// Reading a row's payload takes about as long as passing this many positions in an index.
const POSITIONS_PER_ROW: usize = 64;

/// The values in the rows that `members` admit, each with its number of rows, the most frequent first. A list counts
/// once for each of its distinct items, and null is no value.
pub fn facets(name: &str, members: &[Member], columns: &[String], limit: usize) -> Result<Vec<(Value, usize)>> {
    let (subject, mut counts) = (Subject::named(&[name.to_owned()], columns)?, Counts::default());
    for member in members.iter().filter(|member| member.rows() > 0) {
        counts.add_part(&subject, member)?;
    }
    let mut all: Vec<(Value, usize)> = counts.0.into_values().collect();
    let by_count = |a: &(Value, usize), b: &(Value, usize)| b.1.cmp(&a.1).then_with(|| order(&a.0, &b.0));
    if limit < all.len() {
        all.select_nth_unstable_by(limit, by_count);
        all.truncate(limit);
    }
    all.sort_unstable_by(by_count);
    Ok(all)
}

/// A total order: numbers, then times, then the other types by their names.
fn order(a: &Value, b: &Value) -> Ordering {
    if let (Value::Text(a), Value::Text(b)) = (a, b) {
        return a.cmp(b);
    }
    let time = |value: &Value| if matches!(value, Value::Text(_)) { None } else { value.as_nanos() };
    let numbers = match (a.as_float(), b.as_float()) {
        (Some(a), Some(b)) => a.total_cmp(&b),
        (a, b) => a.is_none().cmp(&b.is_none()),
    };
    let rest = |value: &Value| (time(value).is_none(), time(value), value.kind());
    numbers.then_with(|| rest(a).cmp(&rest(b))).then_with(|| a.to_string().cmp(&b.to_string()))
}

/// The same for values that are one to a reader: `1`, `1.0` and the decimal `1.00`.
fn identity(value: &Value) -> Vec<u8> {
    let is_same = |other: &Value| value.compare(other) == Some(Ordering::Equal);
    match value.as_float() {
        Some(float) if !matches!(value, Value::Int(_)) => {
            let forms = [Value::Int(float as i128), Value::Decimal(float.to_string())];
            let same =
                forms.iter().find(|&form| is_same(form) && (float.fract() == 0.0 || matches!(form, Value::Decimal(_))));
            encode_record(same.unwrap_or(value))
        }
        _ => encode_record(value),
    }
}

#[derive(Default)]
struct Counts(HashMap<Vec<u8>, (Value, usize)>);

impl Counts {
    fn add(&mut self, value: Value, rows: usize) {
        if rows > 0 && !value.is_null() {
            let (shown, count) = self.0.entry(identity(&value)).or_insert((Value::Null, 0));
            // Which spelling is shown must not depend on which part came first.
            if *count == 0 || (*shown != value && order(&value, shown).is_gt()) {
                *shown = value;
            }
            *count += rows;
        }
    }

    fn add_rows(&mut self, subject: &Subject, member: &Member, positions: &[Position]) -> Result<()> {
        let column = subject.column_in(member.part())?;
        for (row, &position) in positions.iter().enumerate() {
            member.part().fetch_ahead(positions, row, column.as_slice(), false)?;
            let value = subject.at(member.part(), column, position)?;
            let Some(items) = items(&value).map(Vec::from_iter) else {
                self.add(value, 1);
                continue;
            };
            let distinct: HashMap<_, _> = items.into_iter().map(|item| (identity(&item), item)).collect();
            distinct.into_values().for_each(|item| self.add(item, 1));
        }
        Ok(())
    }

    fn add_part(&mut self, subject: &Subject, member: &Member) -> Result<()> {
        let rows = member.part().manifest.rows;
        let admitted = member.mask.as_ref().map_or(&RowSet::All, |mask| mask.set());
        let Some((index, mut path)) = index_of(subject, member.part())? else {
            return self.add_rows(subject, member, &admitted.list(rows)?);
        };
        let (whole, values) = (index.field(&[])?, index.field(&path)?);
        path.push(ITEM);
        let fields = [values, index.field(&path)?];
        let entries = |field: &Keys| field.sections.iter().map(|(_, span)| index.count(span)).sum::<usize>();
        let is_few = member.rows() * POSITIONS_PER_ROW < entries(&fields[0]) + entries(&fields[1]);
        if is_few {
            return self.add_rows(subject, member, &admitted.list(rows)?);
        }
        // A row with a key that holds too little of its value is counted from its payload alone.
        let mut vague = vec![RowSet::keyed(Keyed::new(index, &whole, Vec::from_iter(whole.span_of(Class::Other))))];
        let mut known = [Vec::new(), Vec::new()];
        for (field, known) in fields.iter().zip(&mut known) {
            vague.push(RowSet::keyed(Keyed::new(index, field, read_keys(index, field, known)?)));
        }
        let mut vague = RowSet::join(false, vague);
        vague.prepare(rows)?;
        self.add_rows(subject, member, &RowSet::join(true, [vague.clone(), admitted.clone()]).list(rows)?)?;
        let counted = RowSet::join(true, [admitted.clone(), vague.settled(rows)?.complement()]).settled(rows)?;
        for (field, known) in fields.iter().zip(known) {
            for (span, value) in known {
                checkpoint()?;
                let mut count = index.count(&span);
                if !matches!(counted, RowSet::All) {
                    let mut positions = Vec::new();
                    Keyed::new(index, field, vec![span]).list(&mut positions)?;
                    count = counted.retain(&mut positions).map(|()| positions.len())?;
                }
                self.add(value, count);
            }
        }
        Ok(())
    }
}

/// Adds to `known` the keys that can be counted as they are, with their values, and returns the others.
fn read_keys(index: &Arc<ColumnIndex>, field: &Keys, known: &mut Vec<(Span, Value)>) -> Result<Vec<Span>> {
    let mut vague = Vec::new();
    for (class, span) in field.sections.iter().filter(|(class, _)| !matches!(class, Class::Null | Class::List)) {
        index.scan(span.clone(), |own, key| {
            // One list may have both `1` and `1.0`.
            match field.key(*class, key).value().filter(|_| !(field.is_items && *class == Class::Float)) {
                Some(value) => known.push((own, value)),
                None => vague.push(own),
            }
            Continue(())
        })?;
    }
    Ok(vague)
}
