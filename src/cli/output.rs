//! Results go to standard output, as a table on a terminal and JSON Lines elsewhere. Notes go to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use comfy_table::{CellAlignment, Table, presets};
use lshdb::{Document, Error, Id, Index, Item, Result, analysis};
use serde::Serialize;

use crate::cli::Common;

pub struct Output {
    pub is_json: bool,
    stdout: BufWriter<StdoutLock<'static>>,
}

impl Output {
    pub fn new(common: &Common) -> Self {
        Output { is_json: common.json || !io::stdout().is_terminal(), stdout: BufWriter::new(io::stdout().lock()) }
    }

    pub fn json(&mut self, line: &impl Serialize) -> Result<()> {
        let written = serde_json::to_writer(&mut self.stdout, line).map_err(io::Error::from);
        checked(written.and_then(|()| writeln!(self.stdout)))
    }

    /// Columns whose heading starts with `>` are aligned to the right. No headings, no heading row.
    pub fn table(&mut self, headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        if !headings.is_empty() {
            table.set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
        }
        table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
        for (column, _) in table.column_iter_mut().zip(headings).filter(|(_, heading)| heading.starts_with('>')) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        checked(writeln!(self.stdout, "{}", table.trim_fmt()))
    }

    /// Writes the whole of a result: as JSON, or as titled tables and then advice.
    pub fn analysis(mut self, result: &impl Serialize, tables: Vec<analysis::Table>, advice: &[String]) -> Result<()> {
        if self.is_json {
            self.json(result)?;
            return self.flush();
        }
        for table in tables {
            checked(writeln!(self.stdout, "{}", table.title))?;
            self.table(&table.headings, table.rows)?;
            checked(writeln!(self.stdout))?;
        }
        checked(advice.iter().try_for_each(|line| writeln!(self.stdout, "- {line}")))?;
        self.flush()
    }

    pub fn bytes(mut self, chunks: impl IntoIterator<Item = Result<Vec<u8>>>) -> Result<()> {
        chunks.into_iter().try_for_each(|chunk| checked(self.stdout.write_all(&chunk?))).and_then(|()| self.flush())
    }

    pub fn flush(&mut self) -> Result<()> {
        checked(self.stdout.flush())
    }
}

/// A command that has only a summary, on standard error, repeats it on standard output if `--json` asks.
pub fn summary(summary: &impl Serialize, common: &Common) -> Result<()> {
    if common.json { Output::new(common).analysis(summary, Vec::new(), &[]) } else { Ok(()) }
}

fn checked(written: io::Result<()>) -> Result<()> {
    written.map_err(|source| Error::Io { action: "write to", path: "standard output".into(), source })
}

/// Users' text must not be able to steer the terminal.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// The start of a text or a set.
pub fn excerpt(document: &Document) -> String {
    const MOST_BYTES: usize = 100;
    let cut = |text: &str| match text.split_at(text.floor_char_boundary(MOST_BYTES)) {
        (start, "") => start.to_owned(),
        (start, _) => format!("{start}..."),
    };
    let item = |item: &Item| match item {
        Item::Int(number) => number.to_string(),
        Item::Text(text) => cut(text),
    };
    match document {
        Document::Text(text) => cut(text),
        Document::Set(items) => {
            let more = if items.len() > 8 { ", ..." } else { "" };
            cut(&(items.iter().take(8).map(item).collect::<Vec<_>>().join(", ") + more))
        }
    }
}

pub fn note(text: impl Display) {
    // There is nowhere left to report that this failed.
    let _ = writeln!(io::stderr(), "{text}");
}

/// Writes the library's events to standard error. Those of its dependencies can hold URLs and values, and are left out.
struct Events;

impl log::Log for Events {
    fn enabled(&self, event: &log::Metadata) -> bool {
        event.target().starts_with("lshdb::")
    }

    fn log(&self, event: &log::Record) {
        if self.enabled(event.metadata()) {
            note(format_args!("{}: {}", event.level().as_str().to_lowercase(), event.args()));
        }
    }

    fn flush(&self) {}
}

pub fn show_events(verbosity: u8) {
    if verbosity > 0 && log::set_logger(&Events).is_ok() {
        log::set_max_level(if verbosity == 1 { log::LevelFilter::Info } else { log::LevelFilter::Debug });
    }
}

/// How an index's ids are written in JSON.
#[derive(Clone, Copy, Default)]
pub struct JsonIds {
    as_text: bool,
}

impl JsonIds {
    /// JavaScript and `jq` round integers above 2⁵³. If an index has one, all its ids are strings, so that no reader
    /// meets both kinds.
    pub fn of(index: &Index) -> Self {
        JsonIds { as_text: index.next_id() > (1 << 53) + 1 }
    }

    /// The same for ids that are in no index.
    pub fn among(ids: &[Id]) -> Self {
        JsonIds { as_text: ids.iter().filter_map(Id::as_int).any(|id| id > 1 << 53) }
    }

    pub fn or(self, other: Self) -> Self {
        JsonIds { as_text: self.as_text || other.as_text }
    }

    pub fn value(self, id: &Id) -> serde_json::Value {
        id.as_int().filter(|_| !self.as_text).map_or_else(|| id.to_string().into(), Into::into)
    }
}
