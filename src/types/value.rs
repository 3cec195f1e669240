use half::f16;
use serde::{Deserialize, Serialize};

/// One value of a payload. As in SQLite, the type belongs to the value and not to its column.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// True or false.
    Bool(bool),
    /// Any signed or unsigned 64-bit integer.
    Int(i128),
    /// A float64.
    Float(f64),
    /// Text.
    Text(String),
    /// Bytes.
    Bytes(Vec<u8>),
    /// Days since 1970-01-01.
    Date(i32),
    /// A moment.
    Timestamp {
        /// Nanoseconds since 1970-01-01 00:00.
        nanos: i128,
        /// Whether that is in UTC, rather than on a clock whose zone is unknown.
        is_utc: bool,
    },
    /// An exact decimal number, as its digits.
    Decimal(String),
    /// A list or a record, as JSON text.
    Json(String),
    /// The row came without this column. An upsert keeps the value that the row had; otherwise it is stored as null.
    #[serde(skip)]
    Absent,
}

/// A row's payload: columns by name, in the index's order or in the order asked for.
pub type Payload = Vec<(String, Value)>;

impl Value {
    /// Whether it counts as null in a comparison. As in SQLite, NaN does: it is how pandas marks a missing number.
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null | Value::Absent) || matches!(self, Value::Float(number) if number.is_nan())
    }

    /// A float16, given as the float32 that equals it, as the number that it prints as: 0.1 and not 0.0999755859375.
    pub fn from_float16(number: f32) -> Value {
        let exact = f16::from_f32(number);
        let mut rounded = (0..5).filter_map(|decimals| format!("{number:.decimals$e}").parse().ok());
        Value::Float(rounded.find(|&short| f16::from_f64(short) == exact).unwrap_or(number.into()))
    }

    /// About how much room it takes.
    pub(crate) fn size(&self) -> usize {
        match self {
            Value::Text(text) | Value::Decimal(text) | Value::Json(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Null | Value::Absent => 0,
            _ => 8,
        }
    }
}

conversions!(Value: bool => Bool, i32 => Int, i64 => Int, u64 => Int, f64 => Float, &str => Text, String => Text);

/// The number that it prints as, which is the one that was meant: 0.1 and not 0.10000000149011612.
impl From<f32> for Value {
    fn from(number: f32) -> Self {
        Value::Float(format!("{number:e}").parse().unwrap_or(number.into()))
    }
}

/// A named value for each row of a batch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// The column's name.
    pub name: String,
    /// One a row.
    pub values: Vec<Value>,
}

impl Column {
    /// A column of anything that converts to values.
    pub fn new(name: impl Into<String>, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Column { name: name.into(), values: values.into_iter().map(Into::into).collect() }
    }
}
