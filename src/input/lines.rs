//! Lines of text, and files with one text a line.

use std::io::{BufRead, Read};
use std::ops::Range;

use super::origin::Text;
use super::{BATCH_BYTES, Outline, ReadOptions, Reader, unreadable};
use crate::table::Payloads;
use crate::table::cells::list_items;
use crate::types::limits::MAX_DOCUMENT_BYTES;
use crate::types::{Error, Records, Result, ensure};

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
            self.line.extend_from_slice(&bytes[..length]);
            ensure!(self.line.len() <= MAX_DOCUMENT_BYTES, "line {} has over {MAX_DOCUMENT_BYTES} bytes", self.number);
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
}

/// Whether the text starts as `numpy.savetxt` writes. Taking that for prose would find neighbours by their digits.
pub fn holds_numbers(text: Text) -> Result<bool> {
    let (mut lines, mut has_lists) = (Lines::new(text)?, false);
    while let Some(line) = lines.next()?.map(str::to_owned).filter(|_| lines.number <= 20) {
        if !line.starts_with('#') {
            if list_items(&line).any(|item| item.parse::<f64>().is_err()) {
                return Ok(false);
            }
            has_lists |= list_items(&line).count() > 1;
        }
    }
    Ok(has_lists)
}

/// Every line up to the last that has text is a row, even a blank one, so that a row's number says where it is.
pub struct TextReader(Lines);

impl TextReader {
    pub fn new(text: Text, options: &ReadOptions) -> Result<Self> {
        let columns = &options.columns;
        let names = [&columns.id, &columns.text, &columns.set];
        ensure!(
            names.iter().all(|name| name.is_none()) && !matches!(columns.payloads, Payloads::Named(_)),
            "a txt file has one text a line, and no columns to choose; for a table, give --format csv"
        );
        Lines::new(text).map(TextReader)
    }
}

impl Reader for TextReader {
    fn outline(&self) -> Outline {
        Outline { dim: Some(0), ..Outline::default() }
    }

    fn next(&mut self) -> Result<Option<Records>> {
        let (mut records, end) = (Records::new(0), self.0.span.end + BATCH_BYTES as u64);
        // A batch ends on a line with text, so that blank ones at its end are those at the end of the file.
        let mut filled = 0;
        while (self.0.span.end < end || filled < records.len())
            && let Some(line) = self.0.next()?
        {
            records.documents.push(line.into());
            filled = if is_blank(line) { filled } else { records.len() };
        }
        records.documents.truncate(filled);
        Ok(Some(records).filter(|records| !records.is_empty()))
    }

    fn rounded(&self) -> bool {
        false
    }
}
