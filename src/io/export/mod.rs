//! An index's rows in formats that other programs read.

mod column_type;
mod output;
mod parquet;
mod sink;

use std::io::Write;

use serde::Serialize;
use serde_json::Value as Json;
use zerocopy::IntoBytes;

#[cfg(feature = "input")]
pub(crate) use self::parquet::properties as parquet_properties;
pub(crate) use self::sink::Sink;
use crate::index::Index;
use crate::io::table::choice::listed;
use crate::types::{Document, Error, Id, Item, Records, Reporter, Result, RowKind, Stage, Value, bits, ensure, named};

named! {
    /// What an index can be exported as.
    ExportFormat as "export format" {
        /// Ids, rows and payloads, each column with its type.
        Parquet = "parquet",
        /// The same, with one object a line.
        Jsonl = "jsonl",
        /// The rows alone: vectors as float32, and bit strings as bytes.
        Npy = "npy",
    }
}

/// How to export.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExportOptions {
    /// In place of the format that the output's name gives.
    pub format: Option<ExportFormat>,
    /// Whether to replace a file that is already there.
    pub force: bool,
}

/// What an export wrote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// The number of rows.
    pub rows: usize,
    /// The size of the file.
    pub bytes: u64,
    /// What the format could not hold, or holds in a way that the user should know of.
    pub notes: Vec<String>,
}

struct Export<'a> {
    index: &'a Index,
    kind: RowKind,
    columns: Vec<String>,
    progress: Reporter,
    notes: Vec<String>,
}

fn unwritten(problem: impl std::fmt::Display) -> Error {
    Error::Input(format!("the rows cannot be exported: {problem}"))
}

impl Export<'_> {
    /// Hands `take` every batch, with the values of each of the index's columns, even where a part lacks it.
    fn batches(&self, stage: Stage, mut take: impl FnMut(&Records, &[Vec<Value>]) -> Result<()>) -> Result<()> {
        let mut done = 0;
        self.index.records(|mut records| {
            let rows = records.len();
            let mut values = |name: &String| match records.payloads.iter_mut().find(|column| column.name == *name) {
                Some(column) => std::mem::take(&mut column.values),
                None => vec![Value::Null; rows],
            };
            let payloads: Vec<Vec<Value>> = self.columns.iter().map(&mut values).collect();
            take(&records, &payloads)?;
            done += rows;
            self.progress.report(stage, done, self.index.len())
        })
    }

    /// The name for the column that holds `role`: that word, unless a payload has it.
    fn name_for(&mut self, role: &str) -> String {
        let mut name = role.to_owned();
        while self.columns.iter().any(|column| column.eq_ignore_ascii_case(&name)) {
            name.insert(0, '_');
        }
        if name != role {
            self.notes.push(format!("a payload is named {role:?}, so read the file with --{role}-column {name}"));
        }
        name
    }

    /// `vector`, `bits`, `text` or `set`. An index that has texts may have sets as well.
    fn role(&self) -> Result<&'static str> {
        match self.kind {
            RowKind::Vectors => return Ok("vector"),
            RowKind::Bits => return Ok("bits"),
            RowKind::Documents => {}
        }
        let mut has_texts = self.index.is_empty();
        let seen = self.batches(Stage::Reading, |records, _| {
            has_texts |= records.documents.iter().any(|document| matches!(document, Document::Text(_)));
            if has_texts { Err(Error::Interrupted) } else { Ok(()) }
        });
        if has_texts { Ok("text") } else { seen.map(|()| "set") }
    }

    fn jsonl(&mut self, sink: &mut Sink) -> Result<()> {
        let (id_name, row_name) = (self.name_for("id"), self.role().map(|role| self.name_for(role))?);
        let are_large = !self.index.has_text_ids() && self.index.next_id() > (1 << 53) + 1;
        if are_large {
            self.notes
                .push("JSON cannot carry ids above 2⁵³, so all are strings; read them with --id-type integer".into());
        }
        let names: Vec<String> = [&id_name, &row_name]
            .into_iter()
            .chain(&self.columns)
            .map(|name| Json::from(&**name).to_string())
            .collect();
        self.batches(Stage::Writing, |records, payloads| {
            let mut line = |(row, id): (usize, &Id)| {
                let id = id.as_int().filter(|_| !are_large).map_or_else(|| id.to_string().into(), Json::from);
                write!(sink, "{{{}:{id},{}:", names[0], names[1])?;
                let values = || &records.values[row * records.dim..][..records.dim];
                match records.documents.get(row) {
                    Some(document) => serde_json::to_writer(&mut *sink, &document_json(document))?,
                    None if self.kind == RowKind::Bits => {
                        write!(sink, "\"{}\"", hex::encode(bits::to_bytes(values())))?
                    }
                    None => serde_json::to_writer(&mut *sink, values())?,
                }
                for (name, values) in names[2..].iter().zip(payloads) {
                    write!(sink, ",{name}:{}", values[row].to_tagged_json())?;
                }
                writeln!(sink, "}}")
            };
            records.ids.iter().flatten().enumerate().try_for_each(&mut line).map_err(unwritten)
        })
    }

    fn npy(&mut self, sink: &mut Sink) -> Result<()> {
        let (rows, dim) = (self.index.len(), self.index.dim());
        ensure!(
            self.kind != RowKind::Documents,
            "a .npy file holds vectors, not texts or sets; export to .parquet or .jsonl"
        );
        let are_bits = self.kind == RowKind::Bits;
        sink.write_all(&npy_header(if are_bits { "|u1" } else { "<f4" }, false, &[rows, dim])).map_err(unwritten)?;
        let (mut numbers, mut are_numbered) = ((0..).map(Id::Int), true);
        self.batches(Stage::Writing, |records, _| {
            are_numbered &= records.ids.iter().flatten().all(|id| numbers.next().as_ref() == Some(id));
            let bytes = are_bits.then(|| bits::to_bytes(&records.values));
            sink.write_all(bytes.as_deref().unwrap_or(records.values.as_bytes())).map_err(unwritten)
        })?;
        let payloads = (!self.columns.is_empty()).then(|| format!("the payloads {}", listed(&self.columns)));
        let lost = (!are_numbered).then(|| "the ids".to_owned()).into_iter().chain(payloads);
        self.notes.extend(lost.map(|lost| format!("a .npy file cannot hold {lost}; .parquet and .jsonl can")));
        Ok(())
    }
}

fn item_value(item: &Item) -> Value {
    match item {
        Item::Int(number) => Value::Int(*number),
        Item::Text(text) => text.as_str().into(),
    }
}

fn document_json(document: &Document) -> Json {
    match document {
        Document::Text(text) => text.as_str().into(),
        Document::Set(items) => items.iter().map(|item| item_value(item).to_tagged_json()).collect(),
    }
}

/// The start of a `.npy` file, for values that follow as raw bytes.
pub(crate) fn npy_header(descr: &str, by_column: bool, shape: &[usize]) -> Vec<u8> {
    let order = if by_column { "True" } else { "False" };
    let shape = if let [rows, dim] = shape { format!("{rows}, {dim}") } else { format!("{},", shape[0]) };
    let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}");
    // With its ten bytes of prefix, it ends on a multiple of 64, as NumPy's do.
    let text = format!("{text:117}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
}
