//! Lines of text, and files with one text a line.

use std::collections::VecDeque;
use std::io::{BufRead, Read};
use std::ops::Range;

use super::origin::Text;
use super::{BATCH_BYTES, Outline, ReadOptions, Reader, unreadable};
use crate::io::table::Payloads;
use crate::io::table::cells::list_items;
use crate::types::limits::MAX_INPUT_ROW_BYTES;
use crate::types::{Document, Error, Records, Result, ensure};

pub const NOT_UTF8: &str = "is not UTF-8 text; save the file as UTF-8, or give --encoding, such as windows-1252";

/// Text in UTF-16 without its mark is valid UTF-8, but full of zero bytes.
pub fn check_start(text: &mut Text) -> Result<()> {
    let start = text.fill_buf().map_err(unreadable)?;
    let zeros = start.iter().take(64).filter(|&&byte| byte == 0).count();
    ensure!(4 * zeros <= start.len().min(64), "the file is full of zero bytes; if it is text, give --encoding utf-16");
    Ok(())
}

pub fn is_blank(line: &str) -> bool {
    line.trim_start().is_empty()
}

pub fn in_line(row: u64, line: u64, problem: &str) -> Error {
    Error::Input(format!("row {row} (line {line}), {problem}"))
}

/// Lines that end in LF, CRLF or CR.
pub struct Lines {
    text: Text,
    line: Vec<u8>,
    /// Of the last line, from 1.
    pub number: u64,
    /// Where the last line is in the text, with its end.
    pub span: Range<u64>,
}

impl Lines {
    pub fn new(mut text: Text) -> Result<Self> {
        check_start(&mut text)?;
        Ok(Lines { text, line: Vec::new(), number: 0, span: 0..0 })
    }

    /// The next line without its end.
    pub fn next(&mut self) -> Result<Option<&str>> {
        self.line.clear();
        self.number += 1;
        let mut end = 0;
        while end == 0 {
            let bytes = self.text.fill_buf().map_err(unreadable)?;
            if bytes.is_empty() {
                break;
            }
            let found = memchr::memchr2(b'\n', b'\r', bytes).map(|at| (at, bytes[at]));
            let length = found.map_or(bytes.len(), |(at, _)| at);
            let fits = self.line.len() + length <= MAX_INPUT_ROW_BYTES;
            ensure!(fits, "line {} has over {MAX_INPUT_ROW_BYTES} bytes, which is the limit", self.number);
            self.line.extend_from_slice(&bytes[..length]);
            end = usize::from(found.is_some());
            self.text.consume(length + end);
            if matches!(found, Some((_, b'\r'))) && self.text.fill_buf().map_err(unreadable)?.starts_with(b"\n") {
                end += self.text.read(&mut [0]).map_err(unreadable)?;
            }
        }
        self.span = self.span.end..self.span.end + (self.line.len() + end) as u64;
        let line = str::from_utf8(&self.line).map_err(|_| Error::Input(format!("line {} {NOT_UTF8}", self.number)))?;
        // Files that were joined keep their marks.
        Ok(Some(line.trim_start_matches('\u{feff}')).filter(|_| !self.span.is_empty()))
    }

    /// Where the last line ends in the text, before its LF or CR.
    pub fn text_end(&self) -> u64 {
        self.span.start + self.line.len() as u64
    }

    /// The next line to keep. A long one leaves no buffer of its size behind.
    pub fn next_owned(&mut self) -> Result<Option<String>> {
        let line = self.next()?.map(str::to_owned);
        self.line.clear();
        self.line.shrink_to(BATCH_BYTES);
        Ok(line)
    }
}

/// Whether the text starts as `numpy.savetxt` writes. Taking that for prose would find neighbours by their digits.
pub fn holds_numbers(text: Text) -> Result<bool> {
    let (mut lines, mut has_lists) = (Lines::new(text)?, false);
    while lines.number < 20
        && let Some(line) = lines.next()?
    {
        if !line.starts_with('#') {
            if list_items(line).any(|item| item.parse::<f64>().is_err()) {
                return Ok(false);
            }
            has_lists |= list_items(line).count() > 1;
        }
    }
    Ok(has_lists)
}

/// Every line up to the last that has text is a row, even a blank one, so that a row's number says where it is.
pub fn reader(text: Text, options: &ReadOptions) -> Result<Reader> {
    let columns = &options.columns;
    let names = [&columns.id, &columns.text, &columns.set];
    ensure!(
        names.iter().all(|name| name.is_none()) && !matches!(columns.payloads, Payloads::Named(_)),
        "a txt file has one text a line, and no columns to choose; for a table, give --format csv"
    );
    let (mut lines, mut waiting) = (Lines::new(text)?, VecDeque::new());
    Ok(Reader::new(Outline { dim: Some(0), ..Outline::default() }, move || {
        let (mut records, mut bytes) = (Records::new(0), 0);
        while bytes < BATCH_BYTES {
            if waiting.is_empty() {
                read_ahead(&mut lines, &mut waiting)?;
            }
            let Some((line, count)) = waiting.pop_front() else { break };
            if count > 1 {
                waiting.push_front((line.clone(), count - 1));
            }
            bytes += size_of::<Document>() + line.len();
            records.documents.push(Document::Text(line));
        }
        Ok((!records.is_empty()).then_some((records, false)))
    }))
}

/// Reads up to the next line with text. Blank lines that none follows are no rows. There may be any number of them, so
/// each line waits with how often it repeats.
fn read_ahead(lines: &mut Lines, waiting: &mut VecDeque<(String, u64)>) -> Result<()> {
    let mut bytes = 0;
    while let Some(line) = lines.next()? {
        match waiting.back_mut() {
            Some((last, count)) if last == line => *count += 1,
            _ => {
                bytes += size_of::<(String, u64)>() + line.len();
                waiting.push_back((line.to_owned(), 1));
            }
        }
        if !is_blank(line) {
            return Ok(());
        }
        ensure!(bytes <= MAX_INPUT_ROW_BYTES, "the blank lines up to line {} are past the limit", lines.number);
    }
    waiting.clear();
    Ok(())
}
