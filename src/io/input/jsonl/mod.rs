//! JSON Lines, also as Python writes them: with `NaN`, and with texts that were cut inside a character.

mod fields;
mod members;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet, VecDeque};

use self::fields::{Fields, MOST_LEVELS};
use self::members::{Members, inner_members, members, unwrapped};
use super::lines::{Lines, in_line, is_blank};
use super::origin::Text;
use super::{BATCH_BYTES, Next, Outline, ReadOptions, Reader};
use crate::io::table::assembler::{Assembler, Row};
use crate::io::table::cells::{self, Cell, Vectors};
use crate::io::table::{Choice, Kind, Payloads};
use crate::types::limits::MAX_COLUMNS;
use crate::types::{Document, Result, Value, ensure};

/// The columns are chosen by this many lines, or by a batch if that is fewer.
const SAMPLE_LINES: usize = 1000;

/// A line, after its number.
type Line = (u64, String);

struct Table {
    assembler: Assembler,
    numbers: HashMap<String, usize>,
    /// The names of the nested objects whose members are read.
    opened: HashSet<String>,
    /// Which columns to take, of those that first come after the sample.
    wanted: Payloads,
    /// Payloads that were asked for, and that no line has had yet.
    unseen: Vec<usize>,
    /// The value of a member that a line lacks.
    lacking: Value,
    /// The payloads that first came in this batch, each with the number of rows before it.
    late: Vec<(usize, usize)>,
}

pub fn reader(text: Text, options: &ReadOptions) -> Result<Reader> {
    let (mut lines, mut sample) = (Lines::new(text)?, VecDeque::new());
    while sample.len() < SAMPLE_LINES
        && (lines.span.end < BATCH_BYTES as u64 || sample.is_empty())
        && let Some(line) = lines.next_owned()?
    {
        sample.extend((!is_blank(&line)).then_some((lines.number, line)));
    }
    if sample.is_empty() {
        let is_documents = options.columns.kind == Some(Kind::Documents);
        return Ok(Reader::new(Outline { dim: is_documents.then_some(0), ..Outline::default() }, || Ok(None)));
    }
    let mut table = Table::new(&sample, options)?;
    if table.assembler.vectors.dim.is_none() {
        sample.pop_front().into_iter().try_for_each(|(number, line)| table.add(number, &line))?;
    }
    let (dim, choice) = (table.assembler.vectors.dim, Some(table.assembler.choice.clone()));
    Ok(Reader::new(Outline { dim, choice, ..Outline::default() }, move || {
        sample.drain(..).try_for_each(|(number, line)| table.add(number, &line))?;
        let end = lines.span.end + BATCH_BYTES as u64;
        while (lines.span.end < end || table.assembler.waiting == 0) && !table.assembler.is_full() {
            match lines.next_owned()? {
                Some(line) if is_blank(&line) => {}
                Some(line) => table.add(lines.number, &line)?,
                None => break,
            }
        }
        table.take()
    }))
}

impl Table {
    fn new(sample: &VecDeque<Line>, options: &ReadOptions) -> Result<Self> {
        let parse = |((line, text), row)| members(String::as_str(text)).map_err(|problem| in_line(row, line, &problem));
        let lines = sample.iter().map(|(line, text)| (*line, text)).zip(0..).map(parse);
        let mut found = Fields::of(&lines.collect::<Result<Vec<_>>>()?);
        let (columns, seen) = (&options.columns, found.fields.len());
        let asked = match &columns.payloads {
            Payloads::Named(names) | Payloads::Among(names) => &names[..],
            Payloads::None | Payloads::All => &[],
        };
        for name in asked.iter().filter(|_| matches!(columns.payloads, Payloads::Named(_))) {
            if !found.fields.iter().any(|field| field.name.eq_ignore_ascii_case(name)) {
                found.number(name, None);
            }
        }
        let Fields { fields, numbers, .. } = found;
        let choice = Choice::new(&fields, columns)?;
        let nested = choice.used().map(|column| &fields[column]).filter(|field| field.parent.is_some());
        let unplaced = asked.iter().filter(|name| numbers.get(*name).is_none_or(|&column| column >= seen));
        let paths = nested.map(|field| &field.name).chain(unplaced);
        let opened = paths.flat_map(|path| path.match_indices('.').map(|(at, _)| path[..at].to_owned())).collect();
        Ok(Table {
            assembler: Assembler::new(choice, columns.id_type),
            numbers,
            opened,
            wanted: columns.payloads.clone(),
            unseen: (seen..fields.len()).collect(),
            lacking: if options.marks_absent { Value::Absent } else { Value::Null },
            late: Vec::new(),
        })
    }

    fn add(&mut self, line: u64, text: &str) -> Result<()> {
        let added = members(text).and_then(|members| {
            let mut cells = vec![None; self.assembler.choice.names.len()];
            self.place(members, &mut cells, MOST_LEVELS)?;
            self.unseen.retain(|&column| cells[column].is_none());
            self.assembler.add(&Cells { cells, lacking: &self.lacking })
        });
        added.map_err(|problem| in_line(self.assembler.rows, line, &problem))
    }

    /// Puts each member in its column's cell.
    fn place<'a>(&mut self, members: Members<'a>, cells: &mut Vec<Option<&'a str>>, levels: usize) -> Cell<()> {
        for (place, (name, json)) in members.into_iter().enumerate() {
            let is_opened = levels > 0 && self.opened.contains(&*name);
            if is_opened {
                let path = |(key, json)| (Cow::Owned(format!("{name}.{key}")), json);
                self.place(inner_members(json)?.into_iter().map(path).collect(), cells, levels - 1)?;
            }
            let choice = &mut self.assembler.choice;
            let in_place = choice.names.get(place).is_some_and(|usual| *usual == name);
            let is_wanted = || match &self.wanted {
                Payloads::Among(names) => names.iter().any(|wanted| *wanted == name),
                wanted => *wanted == Payloads::All && !is_opened,
            };
            let number = match if in_place { Some(place) } else { self.numbers.get(&*name).copied() } {
                Some(number) => number,
                None if is_wanted() => {
                    self.numbers.insert(name.to_string(), cells.len());
                    self.late.push((choice.payloads.len(), self.assembler.waiting));
                    choice.payloads.push(cells.len());
                    choice.names.push(name.to_string());
                    cells.push(None);
                    cells.len() - 1
                }
                None => continue,
            };
            if choice.payloads.len() > MAX_COLUMNS {
                return Err(format!("an index takes at most {MAX_COLUMNS} payload columns; name those to keep"));
            }
            if cells[number].replace(json).is_some() && choice.used().any(|used| used == number) {
                return Err(format!("column {name:?}: it comes twice"));
            }
        }
        Ok(())
    }

    fn take(&mut self) -> Next {
        if self.assembler.waiting == 0 {
            let unseen = self.unseen.iter().map(|&column| &self.assembler.choice.names[column]);
            ensure!(self.unseen.is_empty(), "no line has a column {}", crate::io::table::choice::listed(unseen));
            return Ok(None);
        }
        let mut records = self.assembler.take();
        for (payload, rows_before) in self.late.drain(..) {
            records.payloads[payload].values[..rows_before].fill(self.lacking.clone());
        }
        Ok(Some((records, self.assembler.vectors.rounded)))
    }
}

struct Cells<'a> {
    cells: Vec<Option<&'a str>>,
    lacking: &'a Value,
}

impl Cells<'_> {
    fn required(&self, column: usize) -> Cell<&str> {
        self.cells[column].ok_or_else(|| "the line lacks it".to_owned())
    }
}

impl Row for Cells<'_> {
    fn value(&self, column: usize) -> Cell<Value> {
        let Some(json) = self.cells[column] else { return Ok(self.lacking.clone()) };
        Value::from_valid_json(json).map_err(|error| error.to_string())
    }

    fn vector(&self, column: usize, vectors: &mut Vectors) -> Cell<()> {
        let list = unwrapped(self.required(column)?);
        if list.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('[')) {
            return Err("it holds several vectors, and a row takes one".into());
        }
        // PostgreSQL's vectors come as strings.
        vectors.push_list(list.trim_matches('"'))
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
