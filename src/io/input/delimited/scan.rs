//! A pass over a table's bytes for what the parser would accept, and should not.

use std::io::{self, BufRead};

use crate::types::limits::{MAX_INPUT_ROW_BYTES, MAX_TEXT_ROW_CELLS};

pub struct Flaw {
    pub message: String,
    /// Whether it would go away if quotes were characters like any other.
    pub is_of_quotes: bool,
}

/// The parser drops the quotes from `"Hello" she said`, takes many rows for one cell after a quote that is never
/// closed, and holds a row whole, however long.
pub fn first_flaw(mut text: impl BufRead, delimiter: u8, has_quotes: bool) -> io::Result<Option<Flaw>> {
    const UNCLOSED: &str = "has a cell that starts with a quote and does not end with one; \
                            put the whole cell in quotes, and double those inside it";
    let flaw =
        |line: u64, problem: &str, is_of_quotes| Flaw { message: format!("line {line} {problem}"), is_of_quotes };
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
                _ if byte == delimiter && row_cells == MAX_TEXT_ROW_CELLS => {
                    return Ok(Some(flaw(line, &format!("has a row of over {MAX_TEXT_ROW_CELLS} cells"), false)));
                }
                _ if byte == delimiter => {
                    row_cells += 1;
                    At::Start
                }
                (At::AfterQuote, b' ') => At::AfterQuote,
                (At::AfterQuote, _) => return Ok(Some(flaw(opened, UNCLOSED, true))),
                _ => At::Bare,
            };
            if row_bytes > MAX_INPUT_ROW_BYTES {
                let unclosed = format!("opens a quote that is not closed within a row's {MAX_INPUT_ROW_BYTES} bytes");
                let long = format!("has a row of over {MAX_INPUT_ROW_BYTES} bytes");
                return Ok(Some(if at == At::Quoted {
                    flaw(opened, &unclosed, true)
                } else {
                    flaw(line, &long, false)
                }));
            }
        }
        let length = bytes.len();
        text.consume(length);
    }
    Ok((at == At::Quoted).then(|| flaw(opened, UNCLOSED, true)))
}
