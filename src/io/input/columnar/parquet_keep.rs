//! A Parquet file without some of its rows, or with their marks. Values are copied as they are stored, so no type is lost on a way through
//! Arrow.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType as ArrowType, Field, Schema};
use parquet::arrow::ArrowSchemaConverter;
use parquet::column::reader::ColumnReaderImpl;
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};

use super::parquet::{Parquet, pairs_with};
use crate::io::export::{Sink, parquet_properties};
use crate::io::input::kept::{Rows, changed};
use crate::io::input::{Mark, Marks, unreadable};
use crate::io::table::pandas::{self, RangeIndex};
use crate::types::{Error, Result};

type Batches<'a> = std::slice::Chunks<'a, bool>;
type Copied = Result<(), ParquetError>;

pub fn keep(file: File, rows: Rows, marks: Option<Marks>, sink: &mut Sink) -> Result<()> {
    let file = Parquet::open(file)?;
    let (stored, groups) = (file.metadata.file_metadata(), file.metadata.row_groups());
    if groups.iter().map(|group| i128::from(group.num_rows() as u64)).sum::<i128>() != rows.len() as i128 {
        return Err(changed());
    }
    let (mut root, mut pairs) = (stored.schema_descr().root_schema_ptr(), stored.key_value_metadata().cloned());
    // With rows missing, a range no longer gives the labels.
    let range = RangeIndex::of(&file.schema).filter(|_| marks.is_none());
    if let Some(range) = &range {
        range.check_length(rows.len() as u64)?;
        let schema = range.stored_in(&file.schema);
        let mut changed = pairs_with(&file.metadata, Some(&schema));
        for pair in changed.iter_mut().filter(|pair| pair.key == pandas::KEY) {
            pair.value = schema.metadata().get(pandas::KEY).cloned();
        }
        let labels = Schema::new(vec![Field::new(&range.name, ArrowType::Int64, false)]);
        (root, pairs) = (with_columns(&root, &labels).map_err(unreadable)?, Some(changed));
    }
    if let Some(marks) = marks {
        root = with_columns(&root, &marks.added_to(&Schema::empty())).map_err(unreadable)?;
        pairs = Some(pairs_with(&file.metadata, Some(&marks.added_to(&file.schema))));
    }
    let first = groups.first().and_then(|group| group.columns().first());
    let properties =
        first.into_iter().fold(parquet_properties(), |all, first| all.set_compression(first.compression()));
    let properties = Arc::new(properties.set_key_value_metadata(pairs).build());
    let leaves = 0..stored.schema_descr().num_columns();
    let steps: Vec<usize> = leaves.map(|leaf| file.batch_rows(&[leaf])).collect::<Result<_, Error>>()?;

    let write = || {
        let (mut writer, mut end) = (SerializedFileWriter::new(sink, root, properties)?, 0);
        for (number, group) in groups.iter().enumerate() {
            let span = end..end + group.num_rows() as usize;
            end = span.end;
            if !rows[span.clone()].contains(&true) {
                continue;
            }
            let (mut columns, mut leaf) = (writer.next_row_group()?, 0);
            while let Some(mut column) = columns.next_column()? {
                if let Some(&step) = steps.get(leaf) {
                    copy_column(&file, (number, leaf), rows[span.clone()].chunks(step), column.untyped())?;
                } else if let Some(marks) = marks {
                    write_marks(marks, leaf - steps.len(), span.clone(), column.untyped())?;
                } else if let Some(range) = &range {
                    let labels = span.clone().filter(|&row| rows[row]).map(|row| range.label(row as u64) as i64);
                    column.typed::<Int64Type>().write_batch(&labels.collect::<Vec<_>>(), None, None)?;
                }
                column.close()?;
                leaf += 1;
            }
            columns.close()?;
        }
        writer.close()
    };
    write().map(drop).map_err(unreadable)
}

fn with_columns(root: &Type, more: &Schema) -> Result<TypePtr, ParquetError> {
    let fields = [root.get_fields(), ArrowSchemaConverter::new().convert(more)?.root_schema().get_fields()].concat();
    Type::group_type_builder(root.name()).with_fields(fields).build().map(Arc::new)
}

/// Writes one of the two columns of the marks.
fn write_marks(marks: Marks, column: usize, rows: Range<usize>, to: &mut ColumnWriter) -> Copied {
    const AT_ONCE: usize = 1 << 16;
    for start in rows.clone().step_by(AT_ONCE) {
        let some = (start..rows.end.min(start + AT_ONCE)).map(marks.of).collect::<Result<Vec<Mark>>>();
        let some = some.map_err(|error| ParquetError::External(error.into()))?;
        let ids = some.iter().filter_map(|mark| mark.duplicate_of.as_ref());
        let levels: Vec<i16> = some.iter().map(|mark| mark.duplicate_of.is_some().into()).collect();
        match to {
            ColumnWriter::ByteArrayColumnWriter(to) => to.write_batch(
                &Vec::from_iter(ids.map(|id| ByteArray::from(id.to_string().into_bytes()))),
                Some(&levels),
                None,
            )?,
            ColumnWriter::Int64ColumnWriter(to) if column == 0 => to.write_batch(
                &Vec::from_iter(ids.map(|id| id.as_int().unwrap_or(0).cast_signed())),
                Some(&levels),
                None,
            )?,
            ColumnWriter::Int64ColumnWriter(to) => {
                to.write_batch(&Vec::from_iter(some.iter().map(|mark| mark.group_size as i64)), None, None)?
            }
            _ => return Err(ParquetError::General("a column of marks has another type".into())),
        };
    }
    Ok(())
}

fn copy_column(file: &Parquet, (group, leaf): (usize, usize), rows: Batches, to: &mut ColumnWriter) -> Copied {
    use ColumnWriter::*;
    match to {
        BoolColumnWriter(to) => copy(file.column(group, leaf)?, rows, to),
        Int32ColumnWriter(to) => copy(file.column(group, leaf)?, rows, to),
        Int64ColumnWriter(to) => copy(file.column(group, leaf)?, rows, to),
        Int96ColumnWriter(to) => copy(file.column(group, leaf)?, rows, to),
        FloatColumnWriter(to) => copy(file.column(group, leaf)?, rows, to),
        DoubleColumnWriter(to) => copy(file.column(group, leaf)?, rows, to),
        ByteArrayColumnWriter(to) => copy(file.column(group, leaf)?, rows, to),
        FixedLenByteArrayColumnWriter(to) => copy(file.column(group, leaf)?, rows, to),
    }
}

fn copy<T: DataType>(mut from: ColumnReaderImpl<T>, rows: Batches, to: &mut ColumnWriterImpl<T>) -> Copied {
    let (has_levels, has_repeats) = (to.get_descriptor().max_def_level() > 0, to.get_descriptor().max_rep_level() > 0);
    for rows in rows {
        let (mut values, mut levels, mut repeats) = Default::default();
        for run in rows.chunk_by(|a, b| a == b) {
            let passed = match run[0] {
                true => from.read_records(run.len(), Some(&mut levels), Some(&mut repeats), &mut values)?.0,
                false => from.skip_records(run.len())?,
            };
            if passed != run.len() {
                return Err(ParquetError::General("a column has fewer rows than its row group".into()));
            }
        }
        if rows.contains(&true) {
            to.write_batch(&values, has_levels.then_some(&levels[..]), has_repeats.then_some(&repeats[..]))?;
        }
    }
    Ok(())
}
