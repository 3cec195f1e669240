//! Arrow record batches as records.

use std::cell::Cell as Counter;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema};

use super::arrow_fields::{Place, check_readable, describe};
use super::arrow_values::{cell, list_at, packed_bits, push_numbers, push_vector, value_at};
use super::assembler::{Assembler, Row};
use super::cells::{self, Cell, Vectors, shown};
use super::pandas::RangeIndex;
use super::{Choice, Columns, Holds};
use crate::types::{Document, Error, Records, Result, Value, ensure};

/// About how much [`ArrowReader::read_some`] takes at a time.
const SOME_BYTES: usize = 4 << 20;

/// Turns the batches of one Arrow table into [`Records`]. Errors name the row, counted from 0 over all batches, and the
/// column.
#[derive(Debug)]
pub struct ArrowReader {
    assembler: Assembler,
    /// Where each of the table's columns is in a batch.
    places: Vec<Place>,
    width: usize,
    /// The index that pandas left in the metadata, if it is read.
    range: Option<RangeIndex>,
    /// What is left of the last batch.
    rest: Option<RecordBatch>,
}

impl ArrowReader {
    /// Chooses the columns. If that is not clear, the error lists them.
    pub fn new(schema: &Schema, columns: &Columns) -> Result<Self> {
        let range = RangeIndex::of(schema);
        let (fields, places) = describe(schema, range.as_ref());
        let mut assembler = Assembler::new(Choice::new(&fields, columns)?, columns.id_type);
        let own = |column: usize| places[column].stored().map(|(root, _)| schema.field(root));
        assembler.choice.used().filter_map(own).try_for_each(check_readable)?;
        if let Holds::Vectors(column) = assembler.choice.holds
            && let Some(DataType::FixedSizeList(item, size)) = own(column).map(Field::data_type)
            && !item.data_type().is_nested()
        {
            assembler.vectors.dim = Some(crate::Rows::new(&[], *size as usize)?.dim());
        }
        if let Holds::Bits(column) = assembler.choice.holds
            && let Some(&DataType::FixedSizeBinary(size)) = own(column).map(Field::data_type)
        {
            assembler.vectors.dim = Some(crate::Rows::new(&[], size as usize)?.dim());
        }
        let range = range.filter(|_| assembler.choice.used().any(|column| places[column] == Place::RangeIndex));
        Ok(ArrowReader { assembler, places, width: schema.fields().len(), range, rest: None })
    }

    /// The columns that were taken.
    pub fn choice(&self) -> &Choice {
        &self.assembler.choice
    }

    /// The length of each vector, or 0 for texts and sets. With lists of any length, it is known after the first row.
    pub fn dim(&self) -> Option<usize> {
        self.assembler.vectors.dim
    }

    /// Whether any value so far had to be rounded to float32.
    pub fn rounded(&self) -> bool {
        self.assembler.vectors.rounded
    }

    /// Returns the columns that are needed, in order. From now on, batches must have those alone.
    pub fn project(&mut self) -> Vec<usize> {
        let root = |column: usize| self.places[column].stored().map(|(root, _)| root);
        let mut needed: Vec<usize> = self.choice().used().filter_map(root).collect();
        needed.sort_unstable();
        needed.dedup();
        for place in &mut self.places {
            if let Place::Stored { root, .. } = place {
                *root = needed.partition_point(|column| column < root);
            }
        }
        self.width = needed.len();
        needed
    }

    /// The rows of the next batch. After an error the reader is of no further use.
    pub fn read(&mut self, batch: &RecordBatch) -> Result<Records> {
        self.read_within(batch, usize::MAX)
    }

    /// A few megabytes of rows, from the batches that `next_batch` gives, or `None` at their end. Dictionaries and sparse
    /// vectors can make a whole batch far larger than it looks.
    pub fn read_some(
        &mut self,
        mut next_batch: impl FnMut() -> Result<Option<RecordBatch>>,
    ) -> Result<Option<Records>> {
        while let Some(batch) = self.rest.take().map_or_else(&mut next_batch, |rest| Ok(Some(rest)))? {
            if batch.num_rows() > 0 {
                let records = self.read_within(&batch, SOME_BYTES)?;
                self.rest = Some(batch.slice(records.len(), batch.num_rows() - records.len()));
                return Ok(Some(records));
            }
        }
        self.range.as_ref().map_or(Ok(()), |range| range.check_length(self.assembler.rows)).map(|()| None)
    }

    fn read_within(&mut self, batch: &RecordBatch, most_bytes: usize) -> Result<Records> {
        let ArrowReader { assembler, places, width, range, .. } = self;
        ensure!(batch.num_columns() == *width, "a batch has {} columns, and its schema {width}", batch.num_columns());
        let bytes = Counter::new(0);
        for row in (0..batch.num_rows()).take_while(|_| bytes.get() < most_bytes) {
            let label = range.as_ref().map(|range| range.label(assembler.rows));
            let added = assembler.add(&BatchRow { batch, places, row, label, bytes: &bytes });
            added.map_err(|problem| Error::Input(format!("row {}, {problem}", assembler.rows)))?;
        }
        Ok(assembler.take())
    }
}

struct BatchRow<'a> {
    batch: &'a RecordBatch,
    places: &'a [Place],
    row: usize,
    /// Its value in the range index.
    label: Option<i128>,
    /// About how much has been read of the batch.
    bytes: &'a Counter<usize>,
}

impl BatchRow<'_> {
    /// The array that holds a cell. There is none for a null, or for a label of the range index.
    fn array(&self, column: usize) -> Option<(&Field, &ArrayRef)> {
        let (root, members) = self.places[column].stored()?;
        let mut found = (self.batch.schema_ref().field(root), self.batch.column(root));
        for &member in members {
            let record = found.1.as_struct_opt().filter(|record| record.is_valid(self.row))?;
            found = (&record.fields()[member], record.column(member));
        }
        Some(found).filter(|(_, array)| array.is_valid(self.row))
    }

    fn list(&self, column: usize) -> Option<(&ArrayRef, Range<usize>)> {
        list_at(self.array(column)?.1, self.row)
    }

    fn count(&self, bytes: usize) {
        self.bytes.set(self.bytes.get() + bytes);
    }

    fn counted(&self, value: Cell<Value>) -> Cell<Value> {
        let held = match &value {
            Ok(Value::Text(text) | Value::Json(text)) => text.len(),
            Ok(Value::Bytes(bytes)) => bytes.len(),
            _ => 0,
        };
        self.count(size_of::<Value>() + held);
        value
    }
}

impl Row for BatchRow<'_> {
    fn value(&self, column: usize) -> Cell<Value> {
        self.counted(match self.array(column) {
            Some((field, array)) => cell(field, array, self.row),
            None if self.places[column] == Place::RangeIndex => Ok(self.label.map_or(Value::Null, Value::Int)),
            None => Ok(Value::Null),
        })
    }

    fn vector(&self, column: usize, vectors: &mut Vectors) -> Cell<()> {
        self.count(size_of::<f32>() * vectors.dim.unwrap_or(0));
        match self.array(column).and_then(|(_, array)| push_vector(array, self.row, vectors)) {
            Some(pushed) => pushed.and_then(|()| vectors.end_row()),
            None => match self.value(column)? {
                Value::Null => Err("the vector is null".into()),
                Value::Text(text) | Value::Json(text) => vectors.push_list(&text),
                other => Err(format!("expected a list of numbers, found {}", shown(&other))),
            },
        }
    }

    fn bits(&self, column: usize, vectors: &mut Vectors) -> Cell<()> {
        match self.list(column).map(|(items, range)| packed_bits(&items.slice(range.start, range.len()))) {
            Some(Some(bytes)) => vectors.push_bits(&self.counted(Ok(Value::Bytes(bytes)))?),
            Some(None) => self.vector(column, vectors),
            None => vectors.push_bits(&self.value(column)?),
        }
    }

    fn number(&self, column: usize, vectors: &mut Vectors) -> Cell<()> {
        self.count(size_of::<f32>());
        match self.array(column) {
            Some((_, array)) => push_numbers(array, self.row..self.row + 1, vectors),
            None => Err(format!("dimension {} is {}, not a number", vectors.position(), shown(&self.value(column)?))),
        }
    }

    fn set(&self, column: usize) -> Cell<Document> {
        if let Some((items, range)) = self.list(column) {
            self.count(size_of::<Document>());
            return cells::set(range.map(|item| self.counted(value_at(items, item))));
        }
        match self.value(column)? {
            Value::Null => cells::set([]),
            Value::Json(text) | Value::Text(text) => cells::set_from_json(&text),
            other => Err(format!("expected a list, found {}", shown(&other))),
        }
    }
}
