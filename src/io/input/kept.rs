//! Copying the rows that are kept, for the writers of every format.

use std::io::{self, BufRead, Read, Write};

use super::unreadable;
use crate::io::export::Sink;
use crate::types::{Error, Result};

/// For each row of a file, whether it is kept.
pub type Rows<'a> = &'a [bool];

pub fn count_kept(rows: Rows) -> usize {
    rows.iter().filter(|&&is_kept| is_kept).count()
}

pub fn changed() -> Error {
    Error::Input("the input changed while it was being read".into())
}

pub fn copy_rows(from: &mut impl BufRead, rows: Rows, row_bytes: usize, sink: &mut Sink) -> Result<()> {
    for run in rows.chunk_by(|a, b| a == b) {
        let bytes = (run.len() * row_bytes) as u64;
        let to: &mut dyn Write = if run[0] { sink } else { &mut io::sink() };
        if pass(from, bytes, |piece| to.write_all(piece)).map_err(unreadable)? != bytes {
            return Err(changed());
        }
    }
    Ok(())
}

/// Hands `take` the next `bytes`, or all that are left, and returns how many that were.
pub fn pass(from: &mut impl BufRead, bytes: u64, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<u64> {
    let mut from = from.take(bytes);
    while let piece @ [_, ..] = from.fill_buf()? {
        let length = piece.len();
        take(piece)?;
        from.consume(length);
    }
    Ok(bytes - from.limit())
}
