//! Parquet files as Arrow batches.

use std::fs::File;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowBinaryType, ArrowStringType, ProjectionMask, encode_arrow_schema};
use parquet::basic::{LogicalType, Type as PhysicalType};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{self, Int96Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{KeyValue, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::serialized_reader::SerializedPageReader;

use super::ipc_schema;
use crate::io::input::{BATCH_BYTES, unreadable};
use crate::types::limits::MAX_INPUT_ROW_BYTES;
use crate::types::{Error, Result, ensure};

pub type Batches = Box<dyn Iterator<Item = Result<arrow_array::RecordBatch>> + Send>;

const MOST_ROWS: usize = 8192;

pub struct Parquet {
    file: Arc<File>,
    pub metadata: ParquetMetaData,
    pub schema: Schema,
}

impl Parquet {
    pub fn open(file: File) -> Result<Self> {
        let damaged = |error| unreadable(format_args!("it is truncated, damaged or not Parquet ({error})"));
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&file).map_err(damaged)?;
        let typed = typed(&metadata, stored_schema(&metadata)?.as_ref(), ArrowReaderOptions::new()).map_err(damaged)?;
        Ok(Parquet { file: Arc::new(file), schema: Schema::clone(typed.schema()), metadata })
    }

    pub fn rows(&self) -> u64 {
        self.metadata.file_metadata().num_rows() as u64
    }

    /// The values of one leaf column in one row group, as they are stored.
    pub fn column<T: data_type::DataType>(
        &self,
        group: usize,
        leaf: usize,
    ) -> Result<ColumnReaderImpl<T>, ParquetError> {
        let group = self.metadata.row_group(group);
        let pages = SerializedPageReader::new(self.file.clone(), group.column(leaf), group.num_rows() as usize, None)?;
        Ok(ColumnReaderImpl::new(group.column(leaf).column_descr_ptr(), Box::new(pages)))
    }

    /// How many rows of these leaf columns make a batch.
    pub fn batch_rows(&self, leaves: &[usize]) -> Result<usize> {
        // Compression and dictionaries hide how large a row is, but not how many values it has.
        let row_bytes = self.metadata.row_groups().iter().map(|group| {
            let chunks = leaves.iter().map(|&leaf| group.column(leaf));
            let bytes = chunks.map(|chunk| chunk.uncompressed_size().max(chunk.num_values().saturating_mul(4)));
            bytes.fold(0, i64::saturating_add) / group.num_rows().max(1)
        });
        let row_bytes = row_bytes.max().unwrap_or(1).max(1) as usize;
        ensure!(
            row_bytes <= MAX_INPUT_ROW_BYTES,
            "a row has {row_bytes} bytes, and the limit is {MAX_INPUT_ROW_BYTES}"
        );
        Ok((BATCH_BYTES / row_bytes).clamp(1, MOST_ROWS))
    }

    /// The batches of these columns.
    pub fn batches(self, columns: &[usize]) -> Result<Batches> {
        let stored = self.metadata.file_metadata().schema_descr();
        self.batches_of(ProjectionMask::roots(stored, columns.iter().copied()))
    }

    pub fn batches_of(&self, mask: ProjectionMask) -> Result<Batches> {
        let all = 0..self.metadata.file_metadata().schema_descr().num_columns();
        let leaves: Vec<usize> = all.filter(|&leaf| mask.leaf_included(leaf)).collect();
        let (rows, mut next_leaf) = (self.batch_rows(&leaves)?, 0);
        let fields = self.schema.fields().iter().map(|field| self.retype(field, &mask, &mut next_leaf));
        let schema = Schema::new(fields.collect::<Result<Vec<_>>>()?);
        // Views share the bytes of a dictionary, which other strings would copy for each row.
        let options = ArrowReaderOptions::new().with_arrow_string_type(Some(ArrowStringType::Utf8View));
        let options = options.with_arrow_binary_type(Some(ArrowBinaryType::BinaryView));
        let typed = typed(&self.metadata, Some(&schema), options).map_err(unreadable)?;
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.try_clone().map_err(unreadable)?, typed);
        let batches = builder.with_projection(mask).with_batch_size(rows).build().map_err(unreadable)?;
        Ok(Box::new(batches.map(|batch| batch.map_err(unreadable))))
    }

    /// Marks UUIDs as such, and gives INT96 times a unit that holds them. `next_leaf` counts the leaves passed so far.
    fn retype(&self, field: &Field, mask: &ProjectionMask, next_leaf: &mut usize) -> Result<FieldRef> {
        use DataType::*;
        let mut metadata = field.metadata().clone();
        let mut member = |field: &FieldRef| self.retype(field, mask, next_leaf);
        let data_type = match field.data_type() {
            Struct(members) => Struct(members.iter().map(member).collect::<Result<_>>()?),
            List(item) => List(member(item)?),
            LargeList(item) => LargeList(member(item)?),
            ListView(item) => ListView(member(item)?),
            LargeListView(item) => LargeListView(member(item)?),
            FixedSizeList(item, size) => FixedSizeList(member(item)?, *size),
            Map(entries, is_sorted) => Map(member(entries)?, *is_sorted),
            plain => {
                let leaf = std::mem::replace(next_leaf, *next_leaf + 1);
                let stored = self.metadata.file_metadata().schema_descr().column(leaf);
                if stored.logical_type_ref() == Some(&LogicalType::Uuid) {
                    metadata.insert("ARROW:extension:name", "arrow.uuid");
                }
                match plain {
                    Timestamp(_, zone) if stored.physical_type() == PhysicalType::INT96 && mask.leaf_included(leaf) => {
                        Timestamp(self.int96_unit(leaf)?, zone.clone())
                    }
                    _ => plain.clone(),
                }
            }
        };
        Ok(Arc::new(field.clone().with_data_type(data_type).with_metadata(metadata)))
    }

    /// INT96 holds any year to the nanosecond. Arrow's nanoseconds reach only from 1677 to 2262, and wrap in silence.
    fn int96_unit(&self, leaf: usize) -> Result<TimeUnit> {
        let (mut has_far, mut has_fine, rows) = (false, false, self.batch_rows(&[leaf])?);
        for group in 0..self.metadata.num_row_groups() {
            let mut column = self.column::<Int96Type>(group, leaf).map_err(unreadable)?;
            loop {
                let (mut times, mut levels, mut repeats) = Default::default();
                let read = column.read_records(rows, Some(&mut levels), Some(&mut repeats), &mut times);
                if read.map_err(unreadable)?.0 == 0 {
                    break;
                }
                for time in times {
                    has_far |= (i128::from(time.to_millis()) - i128::from(time.to_nanos() / 1_000_000)).abs() > 1;
                    has_fine |= time.to_nanos() != time.to_micros().wrapping_mul(1000);
                }
            }
        }
        if has_far && has_fine {
            let name = self.metadata.file_metadata().schema_descr().column(leaf).path().string();
            let problem =
                "its INT96 times have both nanoseconds and years outside 1677 to 2262; write them as microseconds";
            return Err(Error::Input(format!("column {name:?}: {problem}")));
        }
        Ok(if has_far { TimeUnit::Microsecond } else { TimeUnit::Nanosecond })
    }
}

/// The Arrow schema that the writer left in the metadata.
fn stored_schema(metadata: &ParquetMetaData) -> Result<Option<Schema>> {
    let mut pairs = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let Some(text) = pairs.find(|pair| pair.key == ARROW_SCHEMA_META_KEY).and_then(|pair| pair.value.as_ref()) else {
        return Ok(None);
    };
    let bytes = BASE64_STANDARD.decode(text).map_err(unreadable)?;
    let message = bytes.strip_prefix(&[0xff; 4]).and_then(|rest| rest.get(4..)).unwrap_or(&bytes);
    Ok(Some(ipc_schema::parse(message, ipc_schema::in_message)?.schema))
}

/// The file's metadata, with `schema` in place of any Arrow schema.
pub fn pairs_with(metadata: &ParquetMetaData, schema: Option<&Schema>) -> Vec<KeyValue> {
    let pairs = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let own = schema.map(|schema| KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(schema)));
    pairs.filter(|pair| pair.key != ARROW_SCHEMA_META_KEY).cloned().chain(own).collect()
}

/// The columns in the types of `hint`, as far as their stored types allow.
fn typed(
    metadata: &ParquetMetaData,
    hint: Option<&Schema>,
    options: ArrowReaderOptions,
) -> Result<ArrowReaderMetadata, ParquetError> {
    let hinted = metadata.clone().into_builder().set_key_value_metadata(Some(pairs_with(metadata, hint))).build();
    ArrowReaderMetadata::try_new(Arc::new(hinted), options)
}
