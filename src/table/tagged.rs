//! Payload values in JSON with nothing lost. A type that JSON lacks is an object with one key, as `{"$date": "2024-05-01"}`.

use serde_json::Value as Json;

use crate::types::Value;

#[cfg(feature = "export")]
pub fn to_json(value: &Value) -> Json {
    let plain = value.to_json();
    let tag = match value {
        Value::Int(_) if plain.is_string() => "$int",
        Value::Float(_) if plain.is_string() => "$float",
        Value::Bytes(_) => "$bytes",
        Value::Date(_) => "$date",
        Value::Timestamp { .. } => "$timestamp",
        Value::Decimal(_) => "$decimal",
        Value::Json(_) if from_json(plain.clone()) != *value => "$json",
        _ => return plain,
    };
    serde_json::json!({ tag: value.to_string() })
}

pub fn from_json(json: Json) -> Value {
    let only = json.as_object().filter(|object| object.len() == 1).and_then(|object| object.iter().next());
    only.and_then(|(tag, text)| untag(tag, text.as_str()?)).unwrap_or_else(|| json.into())
}

/// Only our own spelling is taken, so that other objects of this look stay as they are.
fn untag(tag: &str, text: &str) -> Option<Value> {
    let value = match tag {
        "$int" => {
            Value::Int(text.parse::<i64>().map(i128::from).or_else(|_| text.parse::<u64>().map(i128::from)).ok()?)
        }
        "$float" => Value::Float(text.parse().ok()?),
        "$bytes" => Value::Bytes(hex::decode(text).ok()?),
        "$date" => Value::Date(text.strip_prefix("day ").map_or_else(|| days(text), |days| days.parse().ok())?),
        "$timestamp" => Value::from(text).as_moment()?,
        "$decimal" => text.parse::<f64>().ok().map(|_| Value::Decimal(text.to_owned()))?,
        "$json" => Value::Json(text.to_owned()),
        _ => return None,
    };
    Some(value).filter(|value| value.to_string() == text)
}

fn days(date: &str) -> Option<i32> {
    date.parse::<chrono::NaiveDate>().ok().map(|date| date.to_epoch_days())
}
