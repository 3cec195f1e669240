//! Arrow IPC that came over a network.

use std::io::Cursor;
use std::path::Path;

use super::ipc::{Ipc, too_large};
use crate::io::input::guard::guarded;
use crate::io::table::{ArrowReader, Columns};
use crate::types::{Id, Records, Result};

/// Rows of small numbers, dictionaries and runs may grow this many times as they are read.
const MOST_GROWTH: usize = 4;

/// Hands `take` the rows of an Arrow stream or file that is in memory, a batch at a time.
///
/// The bytes need not be trusted. They are refused if they decompress to more than `most_bytes`, or make rows of several times that.
pub fn read_arrow(
    bytes: impl AsRef<[u8]> + Send + 'static,
    columns: &Columns,
    most_bytes: usize,
    mut take: impl FnMut(Records) -> Result<()>,
) -> Result<()> {
    let name = Path::new("the Arrow stream");
    let (mut table, mut batches) = guarded(name, || {
        let mut stream = Ipc::of(Box::new(Cursor::new(bytes)))?;
        let mut table = ArrowReader::new(&stream.schema, columns)?;
        (stream.columns, stream.bytes_left) = (table.project(), most_bytes as u64);
        Ok((table, stream.batches()))
    })?;
    let mut bytes_left = most_bytes.saturating_mul(MOST_GROWTH);
    let mut next = || {
        let Some(records) = table.read_some(|| batches.next().transpose())? else { return Ok(None) };
        let bytes = records.size() + records.len() * size_of::<Id>();
        bytes_left = bytes_left.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(Some(records))
    };
    while let Some(records) = guarded(name, &mut next)? {
        take(records)?;
    }
    Ok(())
}
