//! Arrow cells as vectors: lists of numbers, such a list in a list of one, and the vectors of Spark ML.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, StructArray};
use arrow_schema::DataType;

use super::arrow_fields::{is_spark_vector, item_type};
use super::arrow_values::{list_at, value_at};
use super::cells::{Cell, Vectors, shown};
use crate::types::Value;
use crate::types::bits::Packing;
use crate::types::limits::MAX_DIM;

/// Adds the values of a cell that is not null. `None` if its type is not one of vectors.
pub fn push_vector(array: &dyn Array, row: usize, vectors: &mut Vectors) -> Option<Cell<()>> {
    if is_spark_vector(array.data_type()) {
        return Some(push_spark_vector(array.as_struct(), row, vectors));
    }
    let (items, range) = list_at(array, row)?;
    if item_type(items.data_type()).is_none() && !is_spark_vector(items.data_type()) {
        return Some(check_dim(range.len() as i128).and_then(|_| push_numbers(items, range, vectors)));
    }
    match range.len() {
        1 if items.is_valid(range.start) => push_vector(items, range.start, vectors),
        1 => Some(Err("the vector is null".into())),
        count => Some(Err(format!("the cell holds {count} vectors; give each a row of its own"))),
    }
}

/// The bit string of a list's items, unless they are of a type that has a byte in each.
pub fn packed_bits(items: &dyn Array) -> Option<Vec<u8>> {
    Some(match (items.data_type(), items.null_count()) {
        (DataType::Int8, 0) => Packing::Signed.bytes(items.as_primitive::<Int8Type>().values().inner()),
        (DataType::UInt64, 0) => Packing::Words.bytes(items.as_primitive::<UInt64Type>().values().inner()),
        (DataType::Boolean, 0) => {
            Packing::Flags.bytes(&items.as_boolean().values().iter().map(u8::from).collect::<Vec<_>>())
        }
        _ => return None,
    })
}

fn check_dim(dim: i128) -> Cell<usize> {
    let fitting = usize::try_from(dim).ok().filter(|&dim| dim <= MAX_DIM);
    fitting.ok_or_else(|| format!("vectors must have 1 to {MAX_DIM} dimensions, not {dim}"))
}

fn push_spark_vector(record: &StructArray, row: usize, vectors: &mut Vectors) -> Cell<()> {
    const SPARSE: i128 = 0;
    const DENSE: i128 = 1;
    let [kind, size, indices, values] = [0, 1, 2, 3].map(|member| record.column(member));
    let list = |array| list_at(array, row).filter(|_| array.is_valid(row));
    let (values, filled) = list(values).ok_or("the Spark vector has no values")?;
    match (value_at(kind, row)?, value_at(size, row)?, list(indices)) {
        (Value::Int(DENSE), ..) => check_dim(filled.len() as i128).and_then(|_| push_numbers(values, filled, vectors)),
        (Value::Int(SPARSE), Value::Int(size), Some((indices, places))) if places.len() == filled.len() => {
            let dim = check_dim(size)?;
            let fill =
                |end: usize, vectors: &mut Vectors| (vectors.position()..end).try_for_each(|_| vectors.push(0.0));
            for (place, value) in places.zip(filled) {
                match value_at(indices, place)? {
                    Value::Int(index) if (vectors.position() as i128..size).contains(&index) => {
                        fill(index as usize, vectors)?;
                    }
                    _ => {
                        return Err(format!(
                            "the indices of the sparse vector must rise, and be below its size, {dim}"
                        ));
                    }
                }
                push_numbers(values, value..value + 1, vectors)?;
            }
            fill(dim, vectors)
        }
        _ => Err("the Spark vector is neither dense, nor sparse with a size and an index for each value".into()),
    }
}

pub fn push_numbers(array: &dyn Array, mut range: Range<usize>, vectors: &mut Vectors) -> Cell<()> {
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
