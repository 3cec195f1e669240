//! Payload values as text and as JSON, and in order.

use std::cmp::Ordering;
use std::fmt;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use serde_json::Value as Json;

use super::{Id, Value};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;
/// JavaScript and `jq` round integers beyond this.
const LARGEST_JSON_INT: u128 = 1 << 53;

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
            Value::Null => "null",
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

    /// The value in JSON. What JSON cannot carry safely becomes its text: integers beyond 2⁵³, floats that are not
    /// finite, decimals, bytes (in hex), dates and timestamps.
    pub fn to_json(&self) -> Json {
        match self {
            Value::Null => Json::Null,
            Value::Bool(truth) => (*truth).into(),
            Value::Int(number) if number.unsigned_abs() <= LARGEST_JSON_INT => (*number as i64).into(),
            Value::Float(number) if number.is_finite() => (*number).into(),
            Value::Json(text) => serde_json::from_str(text).unwrap_or_else(|_| text.clone().into()),
            _ => self.to_string().into(),
        }
    }

    /// A date or a timestamp as a timestamp; so too a text that spells one, as in `2024-05-01 12:00:00Z`.
    pub(crate) fn as_moment(&self) -> Option<Value> {
        let (time, is_utc) = match self {
            Value::Timestamp { .. } => return Some(self.clone()),
            Value::Date(days) => {
                return Some(Value::Timestamp { nanos: i128::from(*days) * NANOS_PER_DAY, is_utc: false });
            }
            Value::Text(text) => match text.parse::<DateTime<Utc>>() {
                Ok(time) => (time, true),
                Err(_) => {
                    let midnight = |_| text.parse::<NaiveDate>().map(|date| date.and_time(NaiveTime::MIN));
                    (text.replacen(' ', "T", 1).parse::<NaiveDateTime>().or_else(midnight).ok()?.and_utc(), false)
                }
            },
            _ => return None,
        };
        Some(Value::Timestamp {
            nanos: i128::from(time.timestamp()) * NANOS_PER_SECOND + i128::from(time.timestamp_subsec_nanos()),
            is_utc,
        })
    }

    /// The order of two values, or `None` if they are of kinds that have none. Numbers compare with numbers, and dates
    /// and timestamps with each other and with texts that spell one; a time without a zone is taken as UTC.
    pub fn compare(&self, other: &Value) -> Option<Ordering> {
        use Value::*;
        match (self, other) {
            (Bool(a), Bool(b)) => Some(a.cmp(b)),
            (Int(a), Int(b)) => Some(a.cmp(b)),
            (Float(a), Float(b)) => a.partial_cmp(b),
            // Rounding the integer may make them look equal.
            (Int(a), Float(b)) => Some((*a as f64).partial_cmp(b)?.then(a.cmp(&(*b as i128)))),
            (Float(_), Int(_)) | (Int(_) | Float(_), Decimal(_)) => other.compare(self).map(Ordering::reverse),
            (Decimal(digits), Int(_) | Float(_) | Decimal(_)) => {
                digits.parse().map(Int).or_else(|_| digits.parse().map(Float)).ok()?.compare(other)
            }
            (Text(a), Text(b)) | (Json(a), Json(b)) => Some(a.cmp(b)),
            (Bytes(a), Bytes(b)) => Some(a.cmp(b)),
            (Timestamp { nanos: a, .. }, Timestamp { nanos: b, .. }) => Some(a.cmp(b)),
            _ => self.as_moment()?.compare(&other.as_moment()?),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Null => Ok(()),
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

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        match json {
            Json::Null => Value::Null,
            Json::Bool(truth) => Value::Bool(truth),
            Json::Number(number) => {
                number.as_i128().map_or_else(|| number.as_f64().map_or(Value::Null, Value::Float), Value::Int)
            }
            Json::String(text) => Value::Text(text),
            nested => Value::Json(nested.to_string()),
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
