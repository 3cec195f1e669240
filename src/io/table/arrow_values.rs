//! Arrow cells as payload values, and as vectors: lists of numbers, such a list in a list of one, and those of Spark ML.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, RecordBatch, StructArray, downcast_dictionary_array};
use arrow_schema::{DataType, Field, TimeUnit};
use chrono::NaiveTime;

use super::JSON_TYPE;
use super::arrow_fields::{is_spark_vector, item_type};
use super::cells::{Cell, Vectors, shown};
use crate::types::bits::Packing;
use crate::types::limits::MAX_DIM;
use crate::types::{Column, Error, Result, Value};

/// An array as a payload column. Lists, structs and maps become JSON.
pub fn payload_column(field: &Field, array: &dyn Array) -> Result<Column> {
    let at = |row, problem| Error::Input(format!("row {row}, column {:?}: {problem}", field.name()));
    let values = (0..array.len()).map(|row| cell(field, array, row).map_err(|problem| at(row, problem)));
    Ok(Column { name: field.name().clone(), values: values.collect::<Result<_>>()? })
}

/// Every column of a table, as payloads.
pub fn payload_columns(table: &RecordBatch) -> Result<Vec<Column>> {
    table.schema_ref().fields().iter().zip(table.columns()).map(|(field, array)| payload_column(field, array)).collect()
}

/// The value as a payload: what the field's extension type means by it, and a narrow float as it prints.
pub(super) fn cell(field: &Field, array: &dyn Array, row: usize) -> Cell<Value> {
    let plain = if let DataType::Dictionary(_, values) = array.data_type() { values } else { array.data_type() };
    Ok(match (value_at(array, row)?, field.extension_type_name()) {
        (Value::Text(text), Some(JSON_TYPE)) => Value::parse_json(&text).unwrap_or(Value::Text(text)),
        (Value::Bytes(bytes), Some("arrow.uuid")) => {
            uuid::Uuid::from_slice(&bytes).map_or(Value::Bytes(bytes), |uuid| uuid.to_string().into())
        }
        (Value::Int(number), Some("arrow.bool8")) => Value::Bool(number != 0),
        (Value::Float(number), _) if *plain == DataType::Float32 => (number as f32).into(),
        (Value::Float(number), _) if *plain == DataType::Float16 => Value::from_float16(number as f32),
        (value, _) => value,
    })
}

/// The array that holds the items of a list, and where they are in it. `None` if the array is not one of lists.
pub(super) fn list_at(array: &dyn Array, row: usize) -> Option<(&ArrayRef, Range<usize>)> {
    macro_rules! items {
        ($lists:expr, $length:ident) => {{
            let (lists, start) = ($lists, $lists.value_offsets()[row] as usize);
            (lists.values(), start..start + lists.$length(row) as usize)
        }};
    }
    Some(match array.data_type() {
        DataType::List(_) => items!(array.as_list::<i32>(), value_length),
        DataType::LargeList(_) => items!(array.as_list::<i64>(), value_length),
        DataType::ListView(_) => items!(array.as_list_view::<i32>(), value_size),
        DataType::LargeListView(_) => items!(array.as_list_view::<i64>(), value_size),
        &DataType::FixedSizeList(_, size) => {
            (array.as_fixed_size_list().values(), row * size as usize..(row + 1) * size as usize)
        }
        _ => return None,
    })
}

/// The value as it is stored. A float keeps its exact value, as a vector needs.
pub(super) fn value_at(array: &dyn Array, row: usize) -> Cell<Value> {
    macro_rules! get {
        ($type:ty) => {
            array.as_primitive::<$type>().value(row)
        };
        ($type:ty, $method:ident) => {
            array.as_primitive::<$type>().$method(row)
        };
    }
    if array.is_null(row) {
        return Ok(Value::Null);
    }
    let printed = |time: Option<NaiveTime>| time.map(|time| time.to_string().into()).ok_or("the time is out of range");
    Ok(match array.data_type() {
        DataType::Null => Value::Null,
        DataType::Boolean => array.as_boolean().value(row).into(),
        DataType::Int8 => Value::Int(get!(Int8Type).into()),
        DataType::Int16 => Value::Int(get!(Int16Type).into()),
        DataType::Int32 => Value::Int(get!(Int32Type).into()),
        DataType::Int64 => Value::Int(get!(Int64Type).into()),
        DataType::UInt8 => Value::Int(get!(UInt8Type).into()),
        DataType::UInt16 => Value::Int(get!(UInt16Type).into()),
        DataType::UInt32 => Value::Int(get!(UInt32Type).into()),
        DataType::UInt64 => Value::Int(get!(UInt64Type).into()),
        DataType::Float16 => Value::Float(get!(Float16Type).into()),
        DataType::Float32 => Value::Float(get!(Float32Type).into()),
        DataType::Float64 => Value::Float(get!(Float64Type)),
        DataType::Utf8 => array.as_string::<i32>().value(row).into(),
        DataType::LargeUtf8 => array.as_string::<i64>().value(row).into(),
        DataType::Utf8View => array.as_string_view().value(row).into(),
        DataType::Binary => Value::Bytes(array.as_binary::<i32>().value(row).into()),
        DataType::LargeBinary => Value::Bytes(array.as_binary::<i64>().value(row).into()),
        DataType::BinaryView => Value::Bytes(array.as_binary_view().value(row).into()),
        DataType::FixedSizeBinary(_) => Value::Bytes(array.as_fixed_size_binary().value(row).into()),
        DataType::Date32 => Value::Date(get!(Date32Type)),
        DataType::Date64 => {
            Value::Date(get!(Date64Type).div_euclid(86_400_000).try_into().map_err(|_| "the date is out of range")?)
        }
        DataType::Timestamp(unit, zone) => {
            let nanos = match unit {
                TimeUnit::Second => i128::from(get!(TimestampSecondType)) * 1_000_000_000,
                TimeUnit::Millisecond => i128::from(get!(TimestampMillisecondType)) * 1_000_000,
                TimeUnit::Microsecond => i128::from(get!(TimestampMicrosecondType)) * 1000,
                TimeUnit::Nanosecond => get!(TimestampNanosecondType).into(),
            };
            Value::Timestamp { nanos, is_utc: zone.is_some() }
        }
        DataType::Time32(TimeUnit::Second) => printed(get!(Time32SecondType, value_as_time))?,
        DataType::Time32(_) => printed(get!(Time32MillisecondType, value_as_time))?,
        DataType::Time64(TimeUnit::Microsecond) => printed(get!(Time64MicrosecondType, value_as_time))?,
        DataType::Time64(_) => printed(get!(Time64NanosecondType, value_as_time))?,
        DataType::Duration(TimeUnit::Second) => Value::Float(get!(DurationSecondType) as f64),
        DataType::Duration(TimeUnit::Millisecond) => Value::Float(get!(DurationMillisecondType) as f64 / 1e3),
        DataType::Duration(TimeUnit::Microsecond) => Value::Float(get!(DurationMicrosecondType) as f64 / 1e6),
        DataType::Duration(TimeUnit::Nanosecond) => Value::Float(get!(DurationNanosecondType) as f64 / 1e9),
        DataType::Decimal32(..) => Value::Decimal(get!(Decimal32Type, value_as_string)),
        DataType::Decimal64(..) => Value::Decimal(get!(Decimal64Type, value_as_string)),
        DataType::Decimal128(..) => Value::Decimal(get!(Decimal128Type, value_as_string)),
        DataType::Decimal256(..) => Value::Decimal(get!(Decimal256Type, value_as_string)),
        DataType::Dictionary(..) => downcast_dictionary_array!(
            array => array.key(row).map_or(Ok(Value::Null), |key| value_at(array.values(), key))?,
            other => return Err(unknown(other)),
        ),
        _ => nested(array, row)?,
    })
}

fn unknown(found: &DataType) -> String {
    format!("values of type {found} cannot be stored; convert them, or leave the column out")
}

fn nested(array: &dyn Array, row: usize) -> Cell<Value> {
    use DataType::*;
    match (array.data_type(), list_at(array, row)) {
        (Struct(fields), _) => {
            let members = fields.iter().zip(array.as_struct().columns());
            let members = members.map(|(field, array)| Ok((field.name().clone(), cell(field, array, row)?)));
            members.collect::<Cell<Vec<_>>>().map(Value::record)
        }
        (Map(..), _) => {
            let maps = array.as_map();
            let (keys, values) = maps.entries_fields();
            let member = |at| Ok((cell(keys, maps.keys(), at)?.to_string(), cell(values, maps.values(), at)?));
            let entries = maps.value_offsets()[row] as usize..maps.value_offsets()[row + 1] as usize;
            entries.map(member).collect::<Cell<Vec<_>>>().map(Value::record)
        }
        (
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _),
            Some((items, range)),
        ) => range.map(|at| cell(item, items, at)).collect::<Cell<Vec<_>>>().map(Value::list),
        (other, _) => Err(unknown(other)),
    }
}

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
