//! A pass over a table's bytes for what the parser would accept, and should not.

use std::io::{self, BufRead};

use crate::types::limits::{MAX_INPUT_ROW_BYTES, MAX_TEXT_ROW_CELLS};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    /// A quoted cell does not end in a quote. The parser drops the quotes from `"Hello" she said`, and takes many rows
    /// for one cell after a quote that is never closed.
    Quote,
    /// A quoted cell is still open where its row passes the limit.
    LongQuote,
    /// The parser holds a row whole, however long.
    Long,
    Wide,
}

impl Flaw {
    pub fn is_of_quotes(self) -> bool {
        matches!(self, Flaw::Quote | Flaw::LongQuote)
    }

    pub fn describe(self, line: u64) -> String {
        match self {
            Flaw::Quote => format!(
                "line {line} has a cell that starts with a quote and does not end with one; \
                 put the whole cell in quotes, and double those inside it"
            ),
            Flaw::LongQuote => {
                format!("line {line} opens a quote that is not closed within a row's {MAX_INPUT_ROW_BYTES} bytes")
            }
            Flaw::Long => format!("line {line} has a row of over {MAX_INPUT_ROW_BYTES} bytes"),
            Flaw::Wide => format!("line {line} has a row of over {MAX_TEXT_ROW_CELLS} cells"),
        }
    }
}

/// The first flaw, and its line.
pub fn first_flaw(mut text: impl BufRead, delimiter: u8, has_quotes: bool) -> io::Result<Option<(Flaw, u64)>> {
    #[derive(Clone, Copy, PartialEq)]
    enum At {
        Start,
        Bare,
        Quoted,
        AfterQuote,
    }
    let (mut at, mut line, mut opened) = (At::Start, 1, 1);
    let (mut row_bytes, mut row_cells) = (0, 1);
    while let bytes @ [_, ..] = text.fill_buf()? {
        for &byte in bytes {
            line += u64::from(byte == b'\n');
            row_bytes += 1;
            at = match (at, byte) {
                (At::Quoted, b'"') => At::AfterQuote,
                (At::Quoted, _) | (At::AfterQuote, b'"') => At::Quoted,
                (At::Start, b'"') if has_quotes => {
                    opened = line;
                    At::Quoted
                }
                (_, b'\n' | b'\r') => {
                    (row_bytes, row_cells) = (0, 1);
                    At::Start
                }
                _ if byte == delimiter && row_cells == MAX_TEXT_ROW_CELLS => return Ok(Some((Flaw::Wide, line))),
                _ if byte == delimiter => {
                    row_cells += 1;
                    At::Start
                }
                (At::AfterQuote, b' ') => At::AfterQuote,
                (At::AfterQuote, _) => return Ok(Some((Flaw::Quote, opened))),
                _ => At::Bare,
            };
            if row_bytes > MAX_INPUT_ROW_BYTES {
                return Ok(Some(if at == At::Quoted { (Flaw::LongQuote, opened) } else { (Flaw::Long, line) }));
            }
        }
        let length = bytes.len();
        text.consume(length);
    }
    Ok((at == At::Quoted).then_some((Flaw::Quote, opened)))
}
