//! Payload values as text.

use std::fmt;

use chrono::{DateTime, Utc};

use super::value_time::{NANOS_PER_DAY, NANOS_PER_SECOND};
use super::{Id, Value};

fn moment(nanos: i128) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp(
        nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?,
        nanos.rem_euclid(NANOS_PER_SECOND) as u32,
    )
}

impl Value {
    /// What messages call its type.
    pub fn kind(&self) -> &'static str {
        match self {
            Value::Null | Value::Absent => "null",
            Value::Bool(_) => "boolean",
            Value::Int(_) => "integer",
            Value::Float(_) => "float",
            Value::Text(_) => "text",
            Value::Bytes(_) => "bytes",
            Value::Date(_) => "date",
            Value::Timestamp { .. } => "timestamp",
            Value::Decimal(_) => "decimal",
            Value::Json(_) => "JSON",
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Null | Value::Absent => Ok(()),
            Value::Bool(truth) => truth.fmt(f),
            Value::Int(number) => number.fmt(f),
            Value::Float(number) => write!(f, "{number:?}"),
            Value::Text(text) | Value::Decimal(text) | Value::Json(text) => text.fmt(f),
            Value::Bytes(bytes) => hex::encode(bytes).fmt(f),
            Value::Date(days) => match moment(i128::from(*days) * NANOS_PER_DAY) {
                Some(time) => time.date_naive().fmt(f),
                None => write!(f, "day {days}"),
            },
            Value::Timestamp { nanos, is_utc } => match moment(*nanos) {
                Some(time) => write!(f, "{:?}{}", time.naive_utc(), if *is_utc { "Z" } else { "" }),
                None => write!(f, "nanosecond {nanos}"),
            },
        }
    }
}

impl From<Id> for Value {
    fn from(id: Id) -> Self {
        match id {
            Id::Int(number) => number.into(),
            Id::Text(text) => text.into(),
        }
    }
}
