//! Arrow record batches as records.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Schema};

use super::arrow_values::{cell, list_at, value_at};
use super::assembler::{Assembler, Row};
use super::cells::{self, Cell, Vectors, shown};
use super::choice::{Field, Shape};
use super::{Choice, Columns, Holds, JSON_TYPE, ROLE_KEY};
use crate::types::{Document, Error, Records, Result, Value, ensure};

/// Turns the batches of one Arrow table into [`Records`]. Errors name the row, counted from 0 over all batches, and the
/// column.
#[derive(Debug)]
pub struct ArrowReader {
    assembler: Assembler,
    /// Where each of the table's columns is in a batch.
    places: Vec<usize>,
    width: usize,
}

impl ArrowReader {
    /// Chooses the columns. If that is not clear, the error lists them.
    pub fn new(schema: &Schema, columns: &Columns) -> Result<Self> {
        let fields: Vec<Field> = schema.fields().iter().map(|field| describe(field)).collect();
        let mut assembler = Assembler::new(Choice::new(&fields, columns)?, columns.id_type);
        if let Holds::Vectors(column) = assembler.choice.holds
            && let &DataType::FixedSizeList(_, size) = schema.field(column).data_type()
        {
            assembler.vectors.dim = Some(crate::Rows::new(&[], size as usize)?.dim());
        }
        Ok(ArrowReader { assembler, places: (0..fields.len()).collect(), width: fields.len() })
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
        let mut needed: Vec<usize> = self.choice().used().collect();
        needed.sort_unstable();
        needed.dedup();
        needed.iter().enumerate().for_each(|(place, &column)| self.places[column] = place);
        self.width = needed.len();
        needed
    }

    /// The rows of the next batch. After an error the reader is of no further use.
    pub fn read(&mut self, batch: &RecordBatch) -> Result<Records> {
        let ArrowReader { assembler, places, width } = self;
        ensure!(batch.num_columns() == *width, "a batch has {} columns, and its schema {width}", batch.num_columns());
        for row in 0..batch.num_rows() {
            let added = assembler.add(&BatchRow { batch, places, row });
            added.map_err(|problem| Error::Input(format!("row {}, {problem}", assembler.rows)))?;
        }
        Ok(assembler.take())
    }
}

struct BatchRow<'a> {
    batch: &'a RecordBatch,
    places: &'a [usize],
    row: usize,
}

impl BatchRow<'_> {
    fn array(&self, column: usize) -> &dyn Array {
        self.batch.column(self.places[column])
    }

    fn list(&self, column: usize) -> Option<(&ArrayRef, Range<usize>)> {
        list_at(self.array(column), self.row).filter(|_| self.array(column).is_valid(self.row))
    }
}

impl Row for BatchRow<'_> {
    fn value(&self, column: usize) -> Cell<Value> {
        cell(self.batch.schema_ref().field(self.places[column]), self.array(column), self.row)
    }

    fn vector(&self, column: usize, vectors: &mut Vectors) -> Cell<()> {
        match self.list(column) {
            Some((items, range)) => push_numbers(items, range, vectors).and_then(|()| vectors.end_row()),
            None => match self.value(column)? {
                Value::Null => Err("the vector is null".into()),
                Value::Text(text) | Value::Json(text) => vectors.push_list(&text),
                other => Err(format!("expected a list of numbers, found {}", shown(&other))),
            },
        }
    }

    fn number(&self, column: usize, vectors: &mut Vectors) -> Cell<()> {
        push_numbers(self.array(column), self.row..self.row + 1, vectors)
    }

    fn set(&self, column: usize) -> Cell<Document> {
        if let Some((items, range)) = self.list(column) {
            return cells::set(range.map(|item| value_at(items, item)));
        }
        match self.value(column)? {
            Value::Null => cells::set([]),
            Value::Json(text) | Value::Text(text) => cells::set_from_json(&text),
            other => Err(format!("expected a list, found {}", shown(&other))),
        }
    }
}

fn describe(field: &arrow_schema::Field) -> Field {
    let shape = if field.extension_type_name() == Some(JSON_TYPE) { Shape::Other } else { shape_of(field.data_type()) };
    Field { role: field.metadata().get(ROLE_KEY).cloned(), ..Field::new(field.name(), shape) }
}

fn shape_of(found: &DataType) -> Shape {
    use DataType::*;
    match found {
        _ if found.is_integer() => Shape::Integer,
        _ if found.is_floating() => Shape::Float,
        Utf8 | LargeUtf8 | Utf8View => Shape::Text,
        Dictionary(_, values) => shape_of(values),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            match shape_of(item.data_type()) {
                Shape::Integer => Shape::IntegerList,
                Shape::Float => Shape::FloatList,
                Shape::Text => Shape::TextList,
                _ => Shape::Other,
            }
        }
        _ => Shape::Other,
    }
}

fn push_numbers(array: &dyn Array, mut range: Range<usize>, vectors: &mut Vectors) -> Cell<()> {
    macro_rules! push_all {
        ($type:ty) => {
            array.as_primitive::<$type>().values()[range].iter().try_for_each(|&number| vectors.push(number.into()))
        };
    }
    match (array.data_type(), array.null_count()) {
        (DataType::Float16, 0) => push_all!(Float16Type),
        (DataType::Float32, 0) => push_all!(Float32Type),
        (DataType::Float64, 0) => push_all!(Float64Type),
        (DataType::UInt8, 0) => push_all!(UInt8Type),
        (DataType::Int8, 0) => push_all!(Int8Type),
        _ => range.try_for_each(|index| match value_at(array, index)? {
            Value::Int(number) => vectors.push(number as f64),
            Value::Float(number) => vectors.push(number),
            Value::Bool(truth) => vectors.push(truth.into()),
            Value::Decimal(digits) => vectors.push_text(&digits),
            other => Err(format!("dimension {} is {}, not a number", vectors.position(), shown(&other))),
        }),
    }
}
