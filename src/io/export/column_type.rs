//! The Arrow type that holds a column's values exactly. Values have types of their own, so there may be none.

use std::sync::Arc;

use arrow_array::types::{Decimal128Type, DecimalType};
use arrow_array::*;

use crate::types::Value;

const DIGITS: u8 = Decimal128Type::MAX_PRECISION;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum ColumnType {
    #[default]
    Null,
    Bool,
    Int {
        fits_signed: bool,
        fits_unsigned: bool,
    },
    Float,
    Text,
    Bytes,
    Date,
    Timestamp {
        is_utc: bool,
        fits_micros: bool,
        fits_nanos: bool,
    },
    Decimal {
        scale: i8,
    },
    /// Anything, as JSON text.
    Json,
}

/// The digits as an integer, and how many are behind the point, if that prints the same again.
fn decimal(text: &str) -> Option<(i128, i8)> {
    let scale = i8::try_from(text.split_once('.').map_or(0, |(_, fraction)| fraction.len())).ok()?;
    let digits = text.replacen('.', "", 1).parse().ok()?;
    let fits = scale <= DIGITS as i8 && Decimal128Type::is_valid_decimal_precision(digits, DIGITS);
    (fits && Decimal128Type::format_decimal(digits, DIGITS, scale) == text).then_some((digits, scale))
}

impl ColumnType {
    fn of(value: &Value) -> Self {
        match *value {
            Value::Null | Value::Absent => ColumnType::Null,
            Value::Bool(_) => ColumnType::Bool,
            Value::Int(n) => {
                ColumnType::Int { fits_signed: i64::try_from(n).is_ok(), fits_unsigned: u64::try_from(n).is_ok() }
            }
            Value::Float(_) => ColumnType::Float,
            Value::Text(_) => ColumnType::Text,
            Value::Bytes(_) => ColumnType::Bytes,
            Value::Date(_) => ColumnType::Date,
            Value::Timestamp { nanos, is_utc } => ColumnType::Timestamp {
                is_utc,
                fits_micros: nanos % 1000 == 0 && i64::try_from(nanos / 1000).is_ok(),
                fits_nanos: i64::try_from(nanos).is_ok(),
            },
            Value::Decimal(ref text) => {
                decimal(text).map_or(ColumnType::Json, |(_, scale)| ColumnType::Decimal { scale })
            }
            Value::Json(_) => ColumnType::Json,
        }
    }

    /// Widens the type to hold `value` too.
    pub fn admit(&mut self, value: &Value) {
        use ColumnType::*;
        *self = match (*self, ColumnType::of(value)) {
            (Null, other) | (other, Null) => other,
            (Int { fits_signed: a, fits_unsigned: b }, Int { fits_signed, fits_unsigned }) => {
                Int { fits_signed: a && fits_signed, fits_unsigned: b && fits_unsigned }
            }
            (
                Timestamp { is_utc: own, fits_micros: a, fits_nanos: b },
                Timestamp { is_utc, fits_micros, fits_nanos },
            ) if own == is_utc => Timestamp { is_utc, fits_micros: a && fits_micros, fits_nanos: b && fits_nanos },
            (own, other) if own == other => own,
            _ => Json,
        };
        if matches!(
            self,
            Int { fits_signed: false, fits_unsigned: false } | Timestamp { fits_micros: false, fits_nanos: false, .. }
        ) {
            *self = Json;
        }
    }

    /// An array of values that have all been admitted.
    pub fn array(self, values: &[Value]) -> ArrayRef {
        macro_rules! collect {
            ($array:ty, $pattern:pat => $cell:expr) => {
                values.iter().map(|value| if let $pattern = value { Some($cell) } else { None }).collect::<$array>()
            };
        }
        match self {
            ColumnType::Null => Arc::new(NullArray::new(values.len())),
            ColumnType::Bool => Arc::new(collect!(BooleanArray, Value::Bool(truth) => *truth)),
            ColumnType::Int { fits_signed: true, .. } => Arc::new(collect!(Int64Array, Value::Int(n) => *n as i64)),
            ColumnType::Int { .. } => Arc::new(collect!(UInt64Array, Value::Int(n) => *n as u64)),
            ColumnType::Float => Arc::new(collect!(Float64Array, Value::Float(number) => *number)),
            ColumnType::Text => Arc::new(collect!(StringArray, Value::Text(text) => text)),
            ColumnType::Bytes => Arc::new(collect!(BinaryArray, Value::Bytes(bytes) => bytes)),
            ColumnType::Date => Arc::new(collect!(Date32Array, Value::Date(days) => *days)),
            ColumnType::Timestamp { is_utc, fits_micros: true, .. } => {
                let times =
                    collect!(TimestampMicrosecondArray, Value::Timestamp { nanos, .. } => (nanos / 1000) as i64);
                Arc::new(times.with_timezone_opt(is_utc.then_some("UTC")))
            }
            ColumnType::Timestamp { is_utc, .. } => {
                let times = collect!(TimestampNanosecondArray, Value::Timestamp { nanos, .. } => *nanos as i64);
                Arc::new(times.with_timezone_opt(is_utc.then_some("UTC")))
            }
            ColumnType::Decimal { scale } => {
                let digits = collect!(Decimal128Array, Value::Decimal(text) => decimal(text).unwrap_or_default().0);
                Arc::new(digits.with_data_type(Decimal128Type::TYPE_CONSTRUCTOR(DIGITS, scale)))
            }
            ColumnType::Json => {
                let text = |value: &Value| (*value != Value::Null).then(|| value.to_tagged_json().to_string());
                Arc::new(values.iter().map(text).collect::<StringArray>())
            }
        }
    }
}
