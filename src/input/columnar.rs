//! Parquet and Arrow IPC files.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};

use arrow_array::{BooleanArray, RecordBatch, RecordBatchReader, RecordBatchWriter};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_select::filter::filter_record_batch;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};

use super::keep::Rows;
use super::{BATCH_BYTES, Format, Outline, ReadOptions, Reader, unreadable};
use crate::export::{Sink, parquet_properties};
use crate::table::ArrowReader;
use crate::types::{Records, Result, ensure};

pub const ARROW_MAGIC: &[u8] = b"ARROW1";
/// An IPC file may be one batch of any size.
const MOST_ROWS: usize = 8192;

type Batches = Box<dyn RecordBatchReader>;

fn parquet(file: File) -> Result<ParquetRecordBatchReaderBuilder<File>> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file)
        .map_err(|error| unreadable(format_args!("it is truncated, damaged or not Parquet ({error})")))?;
    // Compression and dictionaries hide how large a row is, but not how many values it has.
    let row_bytes = builder.metadata().row_groups().iter().map(|group| {
        let bytes =
            group.columns().iter().map(|column| column.uncompressed_size().max(column.num_values().saturating_mul(4)));
        bytes.fold(0, i64::saturating_add) / group.num_rows().max(1)
    });
    let rows = BATCH_BYTES / row_bytes.max().unwrap_or(1).max(1) as usize;
    Ok(builder.with_batch_size(rows.clamp(1, MOST_ROWS)))
}

/// The library allocates whatever lengths the footer claims.
fn has_sound_footer(file: &mut File) -> Option<bool> {
    let (mut end, before) = ([0; 10], file.seek(SeekFrom::End(-10)).ok()?);
    file.read_exact(&mut end).ok()?;
    let length = arrow_ipc::reader::read_footer_length(end).ok()?;
    file.seek(SeekFrom::Start(before.checked_sub(length as u64)?)).ok()?;
    let mut footer = vec![0; length];
    file.read_exact(&mut footer).ok()?;
    let footer = arrow_ipc::root_as_footer(&footer).ok()?;
    let mut blocks = [footer.recordBatches(), footer.dictionaries()].into_iter().flatten().flatten();
    Some(
        blocks.all(|block| {
            [block.bodyLength(), block.metaDataLength().into()].iter().all(|&bytes| bytes as u64 <= before)
        }),
    )
}

/// The batches, and whether they are in the file format rather than a stream.
fn ipc(mut file: File, columns: Option<Vec<usize>>) -> Result<(Batches, bool)> {
    let mut start = [0; 6];
    let is_file = file.read_exact(&mut start).is_ok() && start == ARROW_MAGIC;
    ensure!(
        !is_file || has_sound_footer(&mut file) == Some(true),
        "truncated or damaged: its Arrow footer does not fit it"
    );
    file.rewind().map_err(unreadable)?;
    let file = BufReader::new(file);
    let batches: Batches = if is_file {
        Box::new(FileReader::try_new(file, columns).map_err(unreadable)?)
    } else {
        Box::new(StreamReader::try_new(file, columns).map_err(unreadable)?)
    };
    Ok((batches, is_file))
}

pub struct ColumnarReader {
    table: ArrowReader,
    batches: Batches,
    rest: Option<RecordBatch>,
    rows: Option<u64>,
    read: u64,
}

pub fn reader(file: File, format: Format, options: &ReadOptions) -> Result<ColumnarReader> {
    let (table, batches, rows): (_, Batches, _) = if format == Format::Parquet {
        let builder = parquet(file)?;
        let mut table = ArrowReader::new(builder.schema(), &options.columns)?;
        let rows = builder.metadata().file_metadata().num_rows() as u64;
        let columns = ProjectionMask::roots(builder.parquet_schema(), table.project());
        (table, Box::new(builder.with_projection(columns).build().map_err(unreadable)?), Some(rows))
    } else {
        let schema = ipc(file.try_clone().map_err(unreadable)?, None)?.0.schema();
        let mut table = ArrowReader::new(&schema, &options.columns)?;
        let mut file = file;
        file.rewind().map_err(unreadable)?;
        let batches = ipc(file, Some(table.project()))?.0;
        (table, batches, None)
    };
    Ok(ColumnarReader { table, batches, rest: None, rows, read: 0 })
}

impl Reader for ColumnarReader {
    fn outline(&self) -> Outline {
        Outline { rows: self.rows, dim: self.table.dim(), choice: Some(self.table.choice().clone()), notes: Vec::new() }
    }

    fn next(&mut self) -> Result<Option<Records>> {
        let mut filled = self.batches.by_ref().filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
        let Some(batch) = self.rest.take().map(Ok).or_else(|| filled.next()).transpose().map_err(unreadable)? else {
            let (expected, found) = (self.rows.unwrap_or(self.read), self.read);
            ensure!(expected == found, "the file is damaged: its footer counts {expected} rows, but it has {found}");
            return Ok(None);
        };
        let rows = batch.num_rows().min(MOST_ROWS);
        self.rest = Some(batch.slice(rows, batch.num_rows() - rows)).filter(|rest| rest.num_rows() > 0);
        self.read += rows as u64;
        self.table.read(&batch.slice(0, rows)).map(Some)
    }

    fn rounded(&self) -> bool {
        self.table.rounded()
    }
}

pub fn keep(file: File, format: Format, rows: Rows, sink: &mut Sink) -> Result<()> {
    if format == Format::Parquet {
        let builder = parquet(file)?;
        let (schema, metadata) = (builder.schema().clone(), builder.metadata().clone());
        let first = metadata.row_groups().first().and_then(|group| group.columns().first());
        let properties =
            first.into_iter().fold(parquet_properties(), |all, first| all.set_compression(first.compression()));
        let properties = properties.set_key_value_metadata(metadata.file_metadata().key_value_metadata().cloned());
        let writer = ArrowWriter::try_new(sink, schema, Some(properties.build())).map_err(unreadable)?;
        return copy(Box::new(builder.build().map_err(unreadable)?), rows, writer);
    }
    let (batches, is_file) = ipc(file, None)?;
    let schema = batches.schema();
    if is_file {
        copy(batches, rows, FileWriter::try_new(sink, &schema).map_err(unreadable)?)
    } else {
        copy(batches, rows, StreamWriter::try_new(sink, &schema).map_err(unreadable)?)
    }
}

fn copy(batches: Batches, mut rows: Rows, mut writer: impl RecordBatchWriter) -> Result<()> {
    for batch in batches {
        let batch = batch.map_err(unreadable)?;
        let kept = rows.split_off(..batch.num_rows()).ok_or_else(super::keep::changed)?;
        let batch = filter_record_batch(&batch, &BooleanArray::from(kept.to_vec()));
        batch.and_then(|batch| writer.write(&batch)).map_err(unreadable)?;
    }
    writer.close().map_err(unreadable)
}
