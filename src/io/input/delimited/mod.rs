//! CSV and its kin, as programs and spreadsheets save them.
//!
//! A table in text says neither how it is laid out nor what types its columns have. The first lines give the
//! dialect, and one pass over all rows the [`Profile`]; only then are rows read.

mod class;
mod dialect;
mod profile;
mod scan;
mod types;

use csv::StringRecord;

pub use self::profile::Profile;
pub use self::types::SharedTypes;
use self::types::Type;
use super::lines::in_line;
use super::origin::Text;
use super::{BATCH_BYTES, Outline, ReadOptions, Reader};
use crate::io::table::IdType;
use crate::io::table::assembler::{Assembler, Row};
use crate::io::table::cells::{self, Cell, Vectors};
use crate::types::{Document, Id, Result, Value};

pub fn reader(text: Text, profile: &Profile, options: &ReadOptions, shared: &SharedTypes) -> Result<Reader> {
    let (choice, has_decimal_commas) = (&profile.choice, profile.has_decimal_commas);
    let has_decimal_bits = profile.has_decimal_bits;
    let type_of = |name: &String| match shared.type_of(name) {
        Type::Time => Type::Time,
        _ if options.text_payloads.contains(name) => Type::Text,
        found => found,
    };
    let types: Vec<Type> = choice.names.iter().map(type_of).collect();
    let has_text_ids = match options.columns.id_type {
        Some(asked) => asked == IdType::String,
        None => choice.id.is_some_and(|id| shared.text_ids.contains(&choice.names[id])),
    };
    let mut assembler = Assembler::new(choice.clone(), options.columns.id_type);
    let mut table = profile.dialect.table(text)?;
    let (dim, notes) = (assembler.vectors.dim, profile.notes(&types));
    Ok(Reader::new(Outline { rows: Some(profile.rows), dim, choice: Some(choice.clone()), notes }, move || {
        let end = table.span().end + BATCH_BYTES as u64;
        while (table.span().end < end || assembler.waiting == 0) && !assembler.is_full() && table.advance()? {
            let cells =
                Cells { record: &table.record, types: &types, has_text_ids, has_decimal_commas, has_decimal_bits };
            assembler.add(&cells).map_err(|problem| in_line(assembler.rows, table.line(), &problem))?;
        }
        Ok((assembler.waiting > 0).then(|| (assembler.take(), assembler.vectors.rounded)))
    }))
}

/// Texts as the values that they would be in one column.
pub fn typed_column(cells: &[&str]) -> Vec<Value> {
    let mut counts = types::Counts::default();
    cells.iter().for_each(|cell| counts.add(class::Class::of(cell), cell.trim()));
    cells.iter().map(|cell| counts.usual_type(false).parse(cell)).collect()
}

struct Cells<'a> {
    record: &'a StringRecord,
    types: &'a [Type],
    has_text_ids: bool,
    has_decimal_commas: bool,
    has_decimal_bits: bool,
}

impl Cells<'_> {
    fn cell(&self, column: usize) -> &str {
        self.record.get(column).unwrap_or_default()
    }
}

impl Row for Cells<'_> {
    fn value(&self, column: usize) -> Cell<Value> {
        Ok(self.types[column].parse(self.cell(column)))
    }

    fn id(&self, column: usize) -> Cell<Value> {
        let (text, trimmed) = (self.cell(column), self.cell(column).trim());
        match Id::parse_int(trimmed).filter(|_| !self.has_text_ids) {
            Some(number) => Ok(number.into()),
            None if trimmed.is_empty() => Ok(Value::Null),
            // Trimming could change an id that really is so, and keeping it would store one that is never looked up.
            None if trimmed != text => Err("the id has spaces around it; remove them".into()),
            None => Ok(text.into()),
        }
    }

    fn text(&self, column: usize) -> Cell<Document> {
        Ok(self.cell(column).into())
    }

    fn vector(&self, column: usize, vectors: &mut Vectors) -> Cell<()> {
        vectors.push_list(self.cell(column))
    }

    fn bits(&self, column: usize, vectors: &mut Vectors) -> Cell<()> {
        let text = self.cell(column).trim();
        vectors.push_bits(&text.parse().ok().filter(|_| self.has_decimal_bits).map_or_else(|| text.into(), Value::Int))
    }

    fn number(&self, column: usize, vectors: &mut Vectors) -> Cell<()> {
        let text = self.cell(column).trim();
        if !text.contains(',') {
            vectors.push_text(text)
        } else if self.has_decimal_commas && !text.contains('.') && text.matches(',').count() == 1 {
            vectors.push_text(&text.replace(',', "."))
        } else {
            Err("the number may have a decimal comma or a thousands separator; write it with a point and no separators"
                .into())
        }
    }

    fn set(&self, column: usize) -> Cell<Document> {
        match self.cell(column).trim() {
            "" => cells::set([]),
            // As pandas writes a list of strings.
            list if !list.contains(['"', '\\']) => cells::set_from_json(&list.replace('\'', "\"")),
            list => cells::set_from_json(list),
        }
    }
}
