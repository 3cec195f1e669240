//! Rows as a Parquet file.

use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;

use super::arrow::Batcher;
use super::selection::{Selection, unwritten};
use super::sink::Sink;
use crate::index::Piece;
use crate::types::{Element, Result, RowKind};

/// A row group is held in memory, by the writer and by most readers.
const ROW_GROUP_BYTES: usize = 64 << 20;

pub fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(Compression::SNAPPY).set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
}

/// Returns the number of rows.
pub fn write(selection: &Selection, sink: &mut Sink, notes: &mut Vec<String>) -> Result<usize> {
    let (batcher, mut properties) = (Batcher::of(selection, notes)?, properties());
    if selection.reading.has_rows && selection.kind() == RowKind::Vectors {
        // The values of vectors are never filtered by, and rarely repeat. Those of a full float32 do not compress.
        let values = ColumnPath::new(vec![batcher.schema.field(1).name().clone(), "list".into(), "element".into()]);
        let is_dense = selection.index.largest().manifest.element == Element::F32;
        properties = properties
            .set_column_dictionary_enabled(values.clone(), false)
            .set_column_statistics_enabled(values.clone(), EnabledStatistics::None)
            .set_column_compression(values, if is_dense { Compression::UNCOMPRESSED } else { Compression::SNAPPY })
            .set_write_batch_size(16 << 10);
    }
    let writer = ArrowWriter::try_new(sink, batcher.schema.clone(), Some(properties.build()));
    let (mut file, factory) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(unwritten)?;
    let encode = |group: usize, pieces: &[Piece]| {
        let mut columns = factory.create_column_writers(group).map_err(unwritten)?;
        for piece in pieces {
            // Every column here has one leaf.
            let batch = batcher.batch(piece)?;
            for ((field, array), column) in batcher.schema.fields().iter().zip(batch.columns()).zip(&mut columns) {
                let leaves = compute_leaves(field, array).map_err(unwritten)?;
                leaves.iter().try_for_each(|leaf| column.write(leaf)).map_err(unwritten)?;
            }
        }
        columns.into_iter().map(ArrowColumnWriter::close).collect::<Result<Vec<_>, _>>().map_err(unwritten)
    };
    let rows = selection.encode(ROW_GROUP_BYTES / 2, encode, |chunks: Vec<ArrowColumnChunk>| {
        let mut group = file.next_row_group().map_err(unwritten)?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group)).map_err(unwritten)?;
        group.close().map(drop).map_err(unwritten)
    })?;
    file.close().map(|_| rows).map_err(unwritten)
}
