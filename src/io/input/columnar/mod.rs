//! Parquet and Arrow IPC files.

mod in_memory;
mod ipc;
mod ipc_schema;
mod parquet;
mod parquet_keep;

use std::fs::File;

pub use self::in_memory::read_arrow;
pub use self::ipc::{check_keep as check_keep_ipc, keep as keep_ipc};
use self::parquet::Batches;
pub use self::parquet::Parquet;
pub use self::parquet_keep::keep as keep_parquet;
use super::{Format, Outline, ReadOptions, Reader};
use crate::io::table::ArrowReader;
use crate::types::{Result, ensure};

pub fn reader(file: File, format: Format, options: &ReadOptions) -> Result<Reader> {
    let (mut table, mut batches, rows): (_, Batches, _) = if format == Format::Parquet {
        let file = Parquet::open(file)?;
        let mut table = ArrowReader::new(&file.schema, &options.columns)?;
        let (columns, rows) = (table.project(), file.rows());
        (table, file.batches(&columns)?, Some(rows))
    } else {
        let mut file = ipc::Ipc::open(file)?;
        let mut table = ArrowReader::new(&file.schema, &options.columns)?;
        file.columns = table.project();
        (table, Box::new(file.batches()), None)
    };
    let outline = Outline { rows, dim: table.dim(), choice: Some(table.choice().clone()), notes: Vec::new() };
    let mut found = 0;
    Ok(Reader::new(outline, move || {
        let Some(records) = table.read_some(|| batches.next().transpose())? else {
            let expected = rows.unwrap_or(found);
            ensure!(expected == found, "the file is damaged: its footer counts {expected} rows, but it has {found}");
            return Ok(None);
        };
        found += records.len() as u64;
        Ok(Some((records, table.rounded())))
    }))
}
