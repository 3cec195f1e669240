//! Parquet and Arrow IPC files.

mod ipc;
mod ipc_schema;
mod parquet;
mod parquet_keep;

use std::fs::File;

use arrow_array::RecordBatch;

pub use self::ipc::{ARROW_MAGIC, check_keep as check_keep_ipc, keep as keep_ipc};
pub use self::parquet::Parquet;
pub use self::parquet_keep::keep as keep_parquet;
use super::{Format, Outline, ReadOptions, Reader};
use crate::io::table::ArrowReader;
use crate::types::{Records, Result, ensure};

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub struct ColumnarReader {
    table: ArrowReader,
    batches: Batches,
    /// What is left of the last batch.
    rest: Option<RecordBatch>,
    rows: Option<u64>,
    read: u64,
}

pub fn reader(file: File, format: Format, options: &ReadOptions) -> Result<ColumnarReader> {
    let (table, batches, rows): (_, Batches, _) = if format == Format::Parquet {
        let file = Parquet::open(file)?;
        let mut table = ArrowReader::new(&file.schema, &options.columns)?;
        let (columns, rows) = (table.project(), file.rows());
        (table, file.batches(&columns)?, Some(rows))
    } else {
        let mut file = ipc::Ipc::open(file)?;
        let mut table = ArrowReader::new(file.schema(), &options.columns)?;
        file.columns = table.project();
        (table, Box::new(file), None)
    };
    Ok(ColumnarReader { table, batches, rest: None, rows, read: 0 })
}

impl Reader for ColumnarReader {
    fn outline(&self) -> Outline {
        Outline { rows: self.rows, dim: self.table.dim(), choice: Some(self.table.choice().clone()), notes: Vec::new() }
    }

    fn next(&mut self) -> Result<Option<Records>> {
        let mut filled = self.batches.by_ref().filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
        let Some(mut batch) = self.rest.take().map(Ok).or_else(|| filled.next()).transpose()? else {
            let (expected, found) = (self.rows.unwrap_or(self.read), self.read);
            ensure!(expected == found, "the file is damaged: its footer counts {expected} rows, but it has {found}");
            return self.table.finish().map(|()| None);
        };
        let records = self.table.read_some(&mut batch)?;
        self.rest = Some(batch).filter(|rest| rest.num_rows() > 0);
        self.read += records.len() as u64;
        Ok(Some(records))
    }

    fn rounded(&self) -> bool {
        self.table.rounded()
    }
}
