//! A Parquet file without some of its rows. Values are copied as they are stored, so no type is lost on a way through
//! Arrow.

use std::fs::File;
use std::sync::Arc;

use parquet::basic::{Repetition, Type as PhysicalType};
use parquet::column::reader::ColumnReaderImpl;
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{DataType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};

use super::parquet::{Parquet, pairs_with};
use crate::io::export::{Sink, parquet_properties};
use crate::io::input::kept::{Rows, changed};
use crate::io::input::unreadable;
use crate::io::table::pandas::{self, RangeIndex};
use crate::types::{Error, Result};

type Batches<'a> = std::slice::Chunks<'a, bool>;
type Copied = Result<(), ParquetError>;

pub fn keep(file: File, rows: Rows, sink: &mut Sink) -> Result<()> {
    let file = Parquet::open(file)?;
    let (stored, groups) = (file.metadata.file_metadata(), file.metadata.row_groups());
    if groups.iter().map(|group| i128::from(group.num_rows() as u64)).sum::<i128>() != rows.len() as i128 {
        return Err(changed());
    }
    let (mut root, mut pairs) = (stored.schema_descr().root_schema_ptr(), stored.key_value_metadata().cloned());
    // With rows missing, a range no longer gives the labels.
    let range = RangeIndex::of(&file.schema);
    if let Some(range) = &range {
        range.check_length(rows.len() as u64)?;
        let schema = range.stored_in(&file.schema);
        let mut changed = pairs_with(&file.metadata, Some(&schema));
        for pair in changed.iter_mut().filter(|pair| pair.key == pandas::KEY) {
            pair.value = schema.metadata().get(pandas::KEY).cloned();
        }
        (root, pairs) = (with_labels(&root, &range.name).map_err(unreadable)?, Some(changed));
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

fn with_labels(root: &Type, name: &str) -> Result<TypePtr, ParquetError> {
    let labels =
        Type::primitive_type_builder(name, PhysicalType::INT64).with_repetition(Repetition::REQUIRED).build()?;
    Type::group_type_builder(root.name())
        .with_fields([root.get_fields(), &[labels.into()]].concat())
        .build()
        .map(Arc::new)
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
