//! How a table is laid out: its delimiter and quotes, the lines above it, and its header.

use std::collections::HashMap;
use std::io::{Chain, Read};
use std::ops::Range;

use csv::{ReaderBuilder, StringRecord};

use super::class::Class;
use super::scan::first_flaw;
use crate::io::input::lines::{NOT_UTF8, check_start};
use crate::io::input::origin::{Origin, Text};
use crate::io::input::{Format, ReadOptions, unreadable};
use crate::types::{Error, Result, RowKind, bits, ensure};

/// Enough for a few rows of the widest table.
const SAMPLE_BYTES: u64 = 4 << 20;
const SAMPLE_ROWS: usize = 100;
/// Where two fit equally, the first wins: commas in a table with semicolons are decimal ones.
const DELIMITERS: [u8; 4] = *b"\t;|,";

#[derive(Debug, Clone)]
pub struct Dialect {
    pub delimiter: u8,
    has_quotes: bool,
    has_crlf: bool,
    /// Whether cells have spaces around them, as the header shows.
    is_padded: bool,
    /// Records that are not blank, above the header or the first row.
    pub titles: usize,
    pub header: Option<Vec<String>>,
    pub width: usize,
}

fn parser<R: Read>(text: R, delimiter: u8, has_quotes: bool) -> csv::Reader<R> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).quoting(has_quotes).from_reader(text)
}

fn is_blank(record: &StringRecord) -> bool {
    record.iter().all(|cell| cell.trim().is_empty())
}

fn first_records(sample: &str, delimiter: u8, has_quotes: bool) -> Vec<StringRecord> {
    let records = parser(sample.as_bytes(), delimiter, has_quotes).into_records().map_while(Result::ok);
    records.filter(|record| !is_blank(record)).take(SAMPLE_ROWS).collect()
}

/// The most common number of cells, and how many records have it.
fn usual_width(records: &[StringRecord]) -> (usize, usize) {
    let mut counts = HashMap::new();
    records.iter().for_each(|record| *counts.entry(record.len()).or_insert(0) += 1);
    let first = records.first().map(StringRecord::len);
    counts.into_iter().max_by_key(|&(width, count)| (count, Some(width) == first, width)).unwrap_or((1, 0))
}

fn likely_delimiter(sample: &str, format: Format) -> u8 {
    let fit = |delimiter: u8| {
        let records = first_records(sample, delimiter, true);
        let (width, count) = usual_width(&records);
        // The parser lets a quote end in the middle of a cell, which shows that the delimiter is another.
        let is_sound = || first_flaw(sample.as_bytes(), delimiter, true).is_ok_and(|flaw| flaw.is_none());
        if width > 1 { (1000 * count / records.len(), is_sound()) } else { (0, false) }
    };
    let usual = if format == Format::Tsv { b'\t' } else { b',' };
    // Spaces and tabs between numbers are read as a list in one cell.
    if format == Format::Txt || (format == Format::Tsv && sample.contains('\t')) {
        return usual;
    }
    let best = DELIMITERS.into_iter().rev().map(|delimiter| (fit(delimiter), delimiter)).max_by_key(|&(fit, _)| fit);
    best.filter(|&((share, _), _)| share > 0).map_or(usual, |(_, delimiter)| delimiter)
}

/// A title is a comment, or a cell or two of words at the start of a line, above a table that is wider.
fn is_title(record: &StringRecord, width: usize) -> bool {
    let filled = record.iter().filter(|cell| !cell.trim().is_empty()).count();
    let is_short = (filled == 1 && width >= 2) || (filled == 2 && width >= 4);
    (is_short && Class::of(&record[0]) == Class::Text) || (record[0].starts_with("# ") && record.len() != width)
}

fn is_data(class: Class) -> bool {
    class.is_number() || class.is_list()
}

fn has_usual_name(record: &StringRecord) -> bool {
    record.iter().any(|name| ["id", "text"].iter().any(|usual| name.trim().eq_ignore_ascii_case(usual)))
}

fn has_data_in(records: &[StringRecord], column: usize) -> bool {
    records.iter().any(|row| row.get(column).is_some_and(|cell| is_data(Class::of(cell))))
}

/// Whether the first record names groups of columns, and the second the columns. A group's name is followed by empty
/// cells where a spreadsheet had merged them, and is repeated by pandas.
fn has_groups(records: &[StringRecord]) -> bool {
    let [groups, names, rows @ ..] = records else { return false };
    let cell = |record: &StringRecord, column: usize| record.get(column).unwrap_or_default().trim().to_owned();
    let goes_on = |column: usize| {
        let group = cell(groups, column);
        (group.is_empty() || group == cell(groups, column - 1)) && !cell(names, column).is_empty()
    };
    let are_words = !(0..names.len()).any(|column| has_data_in(&records[..2], column));
    let are_names = has_usual_name(names) || (0..names.len()).any(|column| has_data_in(rows, column));
    are_words && are_names && !has_usual_name(groups) && (1..names.len()).any(goes_on)
}

/// Whether the first record names the columns. Names are rarely numbers, except that pandas counts them from 0.
fn has_header(records: &[StringRecord]) -> Result<bool> {
    let [first, rest @ ..] = records else { return Ok(false) };
    let classes: Vec<Class> = first.iter().map(Class::of).collect();
    let doubt =
        "it is not clear whether the first line names the columns or is a row; give --header true or --header false";
    if has_usual_name(first) {
        return Ok(true);
    }
    if !classes.iter().any(|&class| is_data(class)) {
        let is_prose = |name: &str| name.split_whitespace().count() > 4 && !name.starts_with('#');
        ensure!(!first.iter().any(is_prose) || (0..first.len()).any(|column| has_data_in(rest, column)), "{doubt}");
        return Ok(true);
    }
    let numbers: Vec<Option<u64>> = first
        .iter()
        .zip(&classes)
        .filter(|&(_, &class)| is_data(class))
        .map(|(cell, _)| cell.trim().parse().ok())
        .collect();
    let counts_from = |start| numbers.iter().zip(start..).all(|(&number, count)| number == Some(count));
    if numbers.len() < 2 || !(counts_from(0) || counts_from(1)) {
        return Ok(false);
    }
    let has_fractions = rest.iter().flatten().map(Class::of).any(|class| class.is_number() && class != Class::Integer);
    ensure!(numbers.len() > 4 || classes[0] == Class::Empty || (has_fractions && counts_from(0)), "{doubt}");
    Ok(true)
}

impl Dialect {
    pub fn new(origin: &Origin, options: &ReadOptions) -> Result<Self> {
        let (mut text, mut sample) = (origin.text(origin.open()?)?, Vec::new());
        check_start(&mut text)?;
        text.take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(unreadable)?;
        if sample.len() as u64 == SAMPLE_BYTES {
            sample.truncate(memchr::memrchr2(b'\n', b'\r', &sample).unwrap_or(sample.len()));
        }
        let sample = String::from_utf8_lossy(&sample);
        let stated = match sample.trim_start_matches('"').as_bytes() {
            // Excel's own way to say it.
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n' | b'"', ..] => Some(*delimiter),
            _ => None,
        };
        let delimiter = options.delimiter.or(stated).unwrap_or_else(|| likely_delimiter(&sample, origin.format));

        let scan = |has_quotes| first_flaw(origin.text(origin.open()?)?, delimiter, has_quotes).map_err(unreadable);
        let flaw = scan(true)?;
        // Most programs that write tabs never quote, so there a quote is a character like any other.
        let has_quotes = !(delimiter.is_ascii_whitespace() && flaw.as_ref().is_some_and(|flaw| flaw.is_of_quotes));
        if let Some(flaw) = if has_quotes { flaw } else { scan(false)? } {
            return Err(Error::Input(flaw.message));
        }
        let records = first_records(&sample, delimiter, has_quotes);
        ensure!(!records.is_empty(), "the file is empty");
        let start = usize::from(stated.is_some()).min(records.len() - 1);
        let usual = usual_width(&records[(start + 1).min(records.len() - 1)..]).0;
        let titles = start + records[start..].iter().take_while(|record| is_title(record, usual)).count();
        let titles = if titles < records.len() { titles } else { start };
        let titles = titles + usize::from(options.header != Some(false) && has_groups(&records[titles..]));

        let first = &records[titles];
        // No column is named in hex, though a bit string may look like a word.
        let is_hex = |cell: &str| bits::bytes_of(&cell.trim().into()).is_ok_and(|bytes| bytes.len() >= 3);
        let is_row = options.columns.kind == Some(RowKind::Bits) && first.iter().any(is_hex);
        let has_header =
            options.header.or(is_row.then_some(false)).map_or_else(|| has_header(&records[titles..]), Ok)?;
        let header = has_header.then(|| first.iter().map(|name| name.trim().to_owned()).collect());
        let is_padded = has_header && first.iter().any(|name| name.trim() != name);
        let has_crlf = sample.contains("\r\n");
        Ok(Dialect { delimiter, has_quotes, has_crlf, is_padded, titles, header, width: first.len() })
    }

    /// The rows below the header.
    pub fn table(&self, text: Text) -> Result<Table> {
        // With an end to the last line too, every row is counted alike.
        let end: &[u8] = if self.has_crlf { b"\r\n" } else { b"\n" };
        let parser = parser(text.chain(end), self.delimiter, self.has_quotes);
        let mut table = Table { parser, record: StringRecord::new(), dialect: self.clone() };
        let mut above = self.titles + usize::from(self.header.is_some());
        while above > 0 && table.read()? {
            above -= usize::from(!is_blank(&table.record));
        }
        Ok(table)
    }
}

pub struct Table {
    parser: csv::Reader<Chain<Text, &'static [u8]>>,
    pub record: StringRecord,
    dialect: Dialect,
}

impl Table {
    fn read(&mut self) -> Result<bool> {
        self.parser.read_record(&mut self.record).map_err(|error| match error.kind() {
            csv::ErrorKind::Utf8 { pos: Some(position), .. } => {
                Error::Input(format!("line {} {NOT_UTF8}", position.line()))
            }
            _ => unreadable(error),
        })
    }

    /// Moves to the next row, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        let width = self.dialect.width;
        // In a table of one column, `""` is a row whose cell is empty.
        let is_empty_cell = |record: &StringRecord| width == 1 && record.len() == 1 && record[0].is_empty();
        loop {
            if !self.read()? {
                return Ok(false);
            } else if !is_blank(&self.record) || is_empty_cell(&self.record) {
                break;
            }
        }
        if self.dialect.is_padded {
            self.record.trim();
        }
        let (record, names) = (&self.record, self.dialect.header.as_deref().unwrap_or_default());
        let is_unnamed = |column| names.get(column).is_some_and(String::is_empty);
        ensure!(
            (record.len()..width).all(is_unnamed) && record.iter().skip(width).all(|cell| cell.trim().is_empty()),
            "the table has {width} columns, set apart by {:?}, but line {} has {}",
            char::from(self.dialect.delimiter),
            self.line(),
            record.len()
        );
        let is_header =
            names.len() > 1 && record.iter().map(|cell| cell.trim_start_matches('\u{feff}').trim()).eq(names);
        ensure!(!is_header, "line {} repeats the header; remove it, or give the files one by one", self.line());
        Ok(true)
    }

    /// The line on which the row starts.
    pub fn line(&self) -> u64 {
        // The parser counts LFs. It begins a row above any empty lines, and ends it before the LF of a CRLF.
        let start = self.record.position().map_or(1, |start| start.line().max(start.record() + 1));
        let passed = self.record.as_slice().matches('\n').count() as u64 + u64::from(!self.dialect.has_crlf);
        self.parser.position().line().saturating_sub(passed).max(start)
    }

    /// Where the row is in the text.
    pub fn span(&self) -> Range<u64> {
        self.record.position().map_or(0, csv::Position::byte)..self.parser.position().byte()
    }
}
