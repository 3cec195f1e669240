//! JSON Lines. A line is checked whole, but only the members that are wanted are parsed.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::lines::{Lines, is_blank};
use super::origin::Text;
use super::{BATCH_BYTES, Outline, ReadOptions, Reader};
use crate::table::assembler::{Assembler, Row};
use crate::table::cells::{self, Cell, Vectors};
use crate::table::choice::{Field, Shape};
use crate::table::{Choice, Columns, Kind, Payloads};
use crate::types::limits::MAX_DIM;
use crate::types::{Document, Error, Records, Result, Value, ensure};

/// The columns are chosen by this many lines, or by a batch if that is fewer.
const SAMPLE_LINES: usize = 1000;
/// The column of a line that is a bare list or string.
const BARE: &str = "value";

/// Names and their values, still as JSON.
type Members<'a> = Vec<(Cow<'a, str>, &'a str)>;

struct Collector<'a, 'b>(&'b mut Members<'a>);

impl<'a> Visitor<'a> for Collector<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        #[derive(serde::Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);
        while let Some(Name(name)) = map.next_key()? {
            // A name without a value stays, to say where the error is.
            let value = map.next_value::<&RawValue>().map(RawValue::get);
            self.0.push((name, value.as_ref().map_or("", |value| value)));
            value?;
        }
        Ok(())
    }
}

fn members(line: &str) -> Cell<Members<'_>> {
    let (mut members, line) = (Vec::new(), line.trim());
    let parsed = if line.starts_with('{') {
        let mut parser = serde_json::Deserializer::from_str(line);
        parser.deserialize_map(Collector(&mut members)).and_then(|()| parser.end())
    } else if line == "[" || line.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{')) {
        return Err("the file is one JSON array, not one object a line; \"jq -c .[]\" converts it".into());
    } else {
        serde_json::from_str::<&RawValue>(line).map(|value| members.push((BARE.into(), value.get())))
    };
    parsed.map_err(|error| {
        let column = members.last().filter(|(_, value)| value.is_empty()).map(|(name, _)| format!("column {name:?}: "));
        column.unwrap_or_default() + &explain(line, &error)
    })?;
    Ok(members)
}

fn explain(line: &str, error: &serde_json::Error) -> String {
    let (before, after) = line.split_at(line.floor_char_boundary(error.column().saturating_sub(1)));
    // Python writes these, although JSON has no such numbers.
    if let Some(word) = ["NaN", "Infinity"].into_iter().find(|word| after.starts_with(word)) {
        let list = before.rsplit_once('[').map(|(_, list)| list).filter(|list| !list.contains([']', '"']));
        return match list {
            Some(list) => {
                format!("dimension {} is {word}; every value must be a finite number", list.matches(',').count())
            }
            None => format!("{word} is not JSON; write null for a missing number"),
        };
    }
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line").map_or(&*cause, |(cause, _)| cause);
    let hint = if error.is_eof() { "; each line must hold a whole object" } else { "" };
    format!("not valid JSON at byte {} of the line: {cause}{hint}", error.column())
}

fn shape_of(json: &str) -> Option<Shape> {
    let is_whole = || !json.contains(['.', 'e', 'E']);
    Some(match (json.as_bytes().first()?, json[1..].trim_start().as_bytes().first()) {
        (b'n', _) | (b'[', Some(b']')) => return None,
        (b'"', _) => Shape::Text,
        (b'-' | b'0'..=b'9', _) => {
            if is_whole() {
                Shape::Integer
            } else {
                Shape::Float
            }
        }
        (b'[', _) if json.contains('"') && json.matches('{').count() == json.matches("{\"$int\"").count() => {
            Shape::TextList
        }
        (b'[', Some(b'-' | b'0'..=b'9')) => {
            if is_whole() {
                Shape::IntegerList
            } else {
                Shape::FloatList
            }
        }
        _ => Shape::Other,
    })
}

pub struct JsonlReader {
    lines: Lines,
    /// The lines that chose the columns, with their numbers.
    sample: VecDeque<(u64, String)>,
    /// None if there are no rows.
    table: Option<Table>,
    dim: Option<usize>,
}

struct Table {
    assembler: Assembler,
    numbers: HashMap<String, usize>,
    /// Which columns to take, of those that first come after the sample.
    wanted: Payloads,
    /// Payloads that were asked for, and that no line has had yet.
    unseen: Vec<usize>,
}

impl JsonlReader {
    pub fn new(text: Text, options: &ReadOptions) -> Result<Self> {
        let (mut lines, mut sample) = (Lines::new(text)?, VecDeque::new());
        while sample.len() < SAMPLE_LINES
            && lines.span.end < BATCH_BYTES as u64
            && let Some(line) = lines.next()?.map(str::to_owned)
        {
            sample.extend((!is_blank(&line)).then_some((lines.number, line)));
        }
        if sample.is_empty() {
            let is_documents = options.columns.kind == Some(Kind::Documents);
            return Ok(JsonlReader { lines, sample, table: None, dim: is_documents.then_some(0) });
        }
        let mut first = Table::new(&sample, &options.columns)?;
        first.add(sample[0].0, &sample[0].1)?;
        let (table, dim) = (Some(Table::new(&sample, &options.columns)?), first.assembler.vectors.dim);
        Ok(JsonlReader { lines, sample, table, dim })
    }
}

fn at(row: u64, line: u64, problem: &str) -> Error {
    Error::Input(format!("row {row} (line {line}), {problem}"))
}

impl Table {
    fn new(sample: &VecDeque<(u64, String)>, columns: &Columns) -> Result<Self> {
        let (mut numbers, mut shapes) = (HashMap::new(), Vec::<(String, Option<Shape>)>::new());
        for ((line, text), row) in sample.iter().zip(0..) {
            for (name, json) in members(text).map_err(|problem| at(row, *line, &problem))? {
                let number = *numbers.entry(name.to_string()).or_insert(shapes.len());
                shapes.extend((number == shapes.len()).then(|| (name.into_owned(), None)));
                let shape = &mut shapes[number].1;
                *shape = shape.iter().copied().chain(shape_of(json)).reduce(Shape::or);
            }
        }
        let mut fields: Vec<Field> =
            shapes.into_iter().map(|(name, shape)| Field::new(name, shape.unwrap_or(Shape::Other))).collect();
        let seen = fields.len();
        if let Payloads::Named(names) = &columns.payloads {
            for name in names {
                if !fields.iter().any(|field| field.name.eq_ignore_ascii_case(name)) {
                    numbers.insert(name.clone(), fields.len());
                    fields.push(Field::new(name, Shape::Other));
                }
            }
        }
        let assembler = Assembler::new(Choice::new(&fields, columns)?, columns.id_type);
        Ok(Table { assembler, numbers, wanted: columns.payloads.clone(), unseen: (seen..fields.len()).collect() })
    }

    fn add(&mut self, line: u64, text: &str) -> Result<()> {
        let added = self.cells(text).and_then(|cells| self.assembler.add(&cells));
        added.map_err(|problem| at(self.assembler.rows, line, &problem))
    }

    fn cells<'a>(&mut self, text: &'a str) -> Cell<Cells<'a>> {
        let choice = &mut self.assembler.choice;
        let mut cells = vec![None; choice.names.len()];
        let is_wanted = |name: &str| match &self.wanted {
            Payloads::Among(names) => names.iter().any(|wanted| wanted == name),
            wanted => *wanted == Payloads::All,
        };
        for (place, (name, json)) in members(text)?.into_iter().enumerate() {
            let in_place = choice.names.get(place).is_some_and(|usual| *usual == name);
            let number = match if in_place { Some(place) } else { self.numbers.get(&*name).copied() } {
                Some(number) => number,
                None if is_wanted(&name) && cells.len() < 2 * MAX_DIM => {
                    self.numbers.insert(name.to_string(), cells.len());
                    choice.payloads.push(cells.len());
                    choice.names.push(name.to_string());
                    cells.push(None);
                    cells.len() - 1
                }
                None => continue,
            };
            if cells[number].replace(json).is_some() && choice.used().any(|used| used == number) {
                return Err(format!("column {name:?}: it comes twice"));
            }
        }
        self.unseen.retain(|&column| cells[column].is_none());
        Ok(Cells(cells))
    }
}

impl Reader for JsonlReader {
    fn outline(&self) -> Outline {
        Outline {
            dim: self.dim,
            choice: self.table.as_ref().map(|table| table.assembler.choice.clone()),
            ..Outline::default()
        }
    }

    fn next(&mut self) -> Result<Option<Records>> {
        let Some(table) = &mut self.table else { return Ok(None) };
        self.sample.drain(..).try_for_each(|(number, line)| table.add(number, &line))?;
        let end = self.lines.span.end + BATCH_BYTES as u64;
        while self.lines.span.end < end || table.assembler.waiting == 0 {
            let number = self.lines.number + 1;
            match self.lines.next()? {
                Some(line) if is_blank(line) => {}
                Some(line) => table.add(number, line)?,
                None => break,
            }
        }
        if table.assembler.waiting > 0 {
            return Ok(Some(table.assembler.take()));
        }
        let unseen = table.unseen.iter().map(|&column| &table.assembler.choice.names[column]);
        ensure!(table.unseen.is_empty(), "no line has a column {}", crate::table::choice::listed(unseen));
        Ok(None)
    }

    fn rounded(&self) -> bool {
        self.table.as_ref().is_some_and(|table| table.assembler.vectors.rounded)
    }
}

struct Cells<'a>(Vec<Option<&'a str>>);

impl Cells<'_> {
    fn required(&self, column: usize) -> Cell<&str> {
        self.0[column].ok_or_else(|| "the line lacks it".to_owned())
    }
}

impl Row for Cells<'_> {
    fn value(&self, column: usize) -> Cell<Value> {
        let Some(json) = self.0[column] else { return Ok(Value::Null) };
        Value::from_valid_json(json).map_err(|error| error.to_string())
    }

    fn vector(&self, column: usize, vectors: &mut Vectors) -> Cell<()> {
        // PostgreSQL's vectors come as strings.
        vectors.push_list(self.required(column)?.trim_matches('"'))
    }

    fn number(&self, column: usize, vectors: &mut Vectors) -> Cell<()> {
        vectors.push_text(self.required(column)?)
    }

    fn set(&self, column: usize) -> Cell<Document> {
        cells::set_from_json(self.required(column)?)
    }

    fn text(&self, column: usize) -> Cell<Document> {
        self.required(column).and_then(|_| self.value(column)).and_then(cells::text)
    }
}
