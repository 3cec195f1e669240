//! The payloads of a build. Like its rows, they wait on the disk: in one file, since there may be a thousand columns.

use std::ops::Range;

use super::column_index;
use super::layout::Placement;
use crate::format::column_index::FEWEST_INDEXED_ROWS;
use crate::format::{SegmentKind, encode_value};
use crate::storage::Writer;
use crate::storage::spill::{Job, Room, Spill, frame, frames};
use crate::types::{Batch, Result, Stage, Value, add_columns};

pub struct PayloadSpool {
    spill: Spill,
    names: Vec<String>,
    columns: Vec<Frames>,
}

/// One column's values, from the row at which it first came.
#[derive(Clone, Default)]
struct Frames {
    first_row: usize,
    spilled: Vec<Range<usize>>,
    rest: Vec<u8>,
}

impl PayloadSpool {
    pub fn new(room: &Room, names: Vec<String>) -> Self {
        PayloadSpool { spill: Spill::new(room), columns: vec![Frames::default(); names.len()], names }
    }

    /// The half of adding a batch that can fail. Returns the names that the columns will then have.
    pub fn prepare(&mut self, batch: &Batch) -> Result<Vec<String>> {
        let mut names = self.names.clone();
        add_columns(&mut names, batch.payloads.iter().map(|column| &column.name))?;
        if self.columns.iter().map(|column| column.rest.len()).sum::<usize>() >= Spill::WRITE_BYTES {
            for column in &mut self.columns {
                self.spill.append(&column.rest[..])?;
                column.spilled.push(self.spill.len() - std::mem::take(&mut column.rest).len()..self.spill.len());
            }
        }
        Ok(names)
    }

    pub fn append(&mut self, names: Vec<String>, batch: &Batch, first_row: usize) {
        self.names = names;
        self.columns.resize(self.names.len(), Frames { first_row, ..Frames::default() });
        for (name, column) in self.names.iter().zip(&mut self.columns) {
            let given = batch.payloads.iter().filter(|given| given.name == *name).flat_map(|given| &given.values);
            for value in given.chain(std::iter::repeat(&Value::Null)).take(batch.len()) {
                frame(&mut column.rest, |out| encode_value(value, out));
            }
        }
    }

    pub fn write(self, writer: &mut Writer, layout: &Placement, job: &Job) -> Result<()> {
        if self.names.is_empty() {
            return Ok(());
        }
        writer.record(SegmentKind::Columns, &self.names)?;
        let spill = self.spill.finish()?;
        for (number, column) in self.columns.iter().enumerate() {
            let pieces = column.spilled.iter().map(|range| &spill[range.clone()]).chain([&column.rest[..]]);
            let values = std::iter::repeat_n(&[][..], column.first_row).chain(pieces.flat_map(frames));
            let (arranged, rows) = (layout.arrange(values)?, layout.positions().len());
            writer.blobs((SegmentKind::Payloads, number), arranged.iter().map(|item| item.bytes))?;
            if rows >= FEWEST_INDEXED_ROWS {
                let go_on = || job.progress.report(Stage::Writing, 2 * rows, 2 * rows);
                let groups = column_index::group_all(arranged.iter().map(|item| item.bytes), job, go_on)?;
                drop(arranged);
                writer.segment((SegmentKind::ColumnIndex, number), 4 * rows, |segment| {
                    column_index::encode(groups, rows, job, |bytes| segment.write(bytes))
                })?;
            }
        }
        Ok(())
    }
}
