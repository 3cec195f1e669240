//! Payload values to JSON and back.
//!
//! Where nothing may be lost, a type that JSON lacks is *tagged*: it is an object with one key, as in
//! `{"$date": "2024-05-01"}`.

use std::borrow::Cow;
use std::fmt::Write;

use serde::de::IgnoredAny;
use serde_json::Value as Json;

use super::json_text::{decode_string, items, tokens, with_finite_numbers};
use super::limits::MAX_VALUE_NESTING;
use super::{Error, Result, Value, ensure};

/// JavaScript and `jq` round integers beyond this.
const LARGEST_JSON_INT: u128 = 1 << 53;

impl Value {
    /// The value in JSON. What JSON cannot carry safely becomes its text: integers beyond 2⁵³, floats that are not
    /// finite, decimals, bytes (in hex), dates and timestamps.
    pub fn to_json(&self) -> Json {
        match self {
            Value::Null | Value::Absent => Json::Null,
            Value::Bool(truth) => (*truth).into(),
            Value::Int(number) if number.unsigned_abs() <= LARGEST_JSON_INT => (*number as i64).into(),
            Value::Float(number) if number.is_finite() => (*number).into(),
            Value::Json(text) => serde_json::from_str(text).unwrap_or_else(|_| text.clone().into()),
            _ => self.to_string().into(),
        }
    }

    /// The value in JSON, such that [`Value::parse_json`] gives it back. A type that JSON lacks is an object with one
    /// key, as in `{"$date": "2024-05-01"}`.
    pub fn to_tagged_json(&self) -> Json {
        let plain = self.to_json();
        let tag = match self {
            Value::Int(_) if plain.is_string() => "$int",
            Value::Float(_) if plain.is_string() => "$float",
            Value::Bytes(_) => "$bytes",
            Value::Date(_) => "$date",
            Value::Timestamp { .. } => "$timestamp",
            Value::Decimal(_) => "$decimal",
            Value::Json(_) if Value::parse_json(&plain.to_string()).ok().as_ref() != Some(self) => "$json",
            _ => return plain,
        };
        serde_json::json!({ tag: self.to_string() })
    }

    /// The value that a JSON text holds. An integer beyond 64 bits is a decimal. It also takes the objects of
    /// [`Value::to_tagged_json`], and the `NaN` and `Infinity` that Python writes.
    pub fn parse_json(json: &str) -> Result<Value> {
        let check = |json: &str| serde_json::from_str::<IgnoredAny>(json);
        let checked = check(json).or_else(|_| check(&with_finite_numbers(json)));
        checked.map_err(|error| Error::Input(format!("not valid JSON: {error}")))?;
        Value::from_valid_json(json.trim())
    }

    /// As [`Value::parse_json`], for a text whose syntax has been checked and that has no spaces around it.
    pub(crate) fn from_valid_json(json: &str) -> Result<Value> {
        if !json.starts_with(['[', '{']) {
            return Ok(scalar(json));
        }
        // A tree of it could take forty times the room.
        let (mut compact, mut depth) = (String::new(), 0usize);
        for token in tokens(json).filter(|token| !token.trim_start().is_empty()) {
            match token {
                "[" | "{" => depth += 1,
                "]" | "}" => depth = depth.saturating_sub(1),
                _ => {}
            }
            Value::check_nesting(depth)?;
            let has_one_spelling = match token.as_bytes() {
                [b'"', ..] => !token.contains('\\'),
                _ => !token.contains(['.', 'e', 'E', 'N', 'I']),
            };
            if has_one_spelling { compact.push_str(token) } else { scalar(token).write_nested(&mut compact) }
        }
        Ok(untagged(&compact).unwrap_or(Value::Json(compact)))
    }

    /// Refuses a list or a record that lies this deep in a value, if that is past the limit.
    pub fn check_nesting(depth: usize) -> Result<()> {
        ensure!(depth <= MAX_VALUE_NESTING, "lists and records may be nested at most {MAX_VALUE_NESTING} deep");
        Ok(())
    }

    /// A list of values, as JSON.
    pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
        nested(['[', ']'], items.into_iter().map(|item| (None, item)))
    }

    /// Named values, as JSON.
    pub fn record(members: impl IntoIterator<Item = (String, Value)>) -> Value {
        nested(['{', '}'], members.into_iter().map(|(name, value)| (Some(name), value)))
    }

    /// The items of a list.
    #[cfg_attr(not(feature = "sql"), allow(dead_code))]
    pub(crate) fn items(&self) -> Option<Result<Vec<Value>>> {
        let Value::Json(json) = self else { return None };
        Some(items(json)?.map(Value::parse_json).collect())
    }

    /// An item or a member of a stored list or record, from its JSON text.
    pub(crate) fn from_token(json: &str) -> Value {
        if json.starts_with(['[', '{']) { Value::Json(json.to_owned()) } else { scalar(json) }
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self, Value::Json(json) if items(json).is_some())
    }

    fn write_nested(&self, out: &mut String) {
        // Writing to a string cannot fail.
        _ = match self {
            Value::Int(_) | Value::Json(_) => write!(out, "{self}"),
            _ => write!(out, "{}", self.to_json()),
        };
    }
}

fn nested([open, close]: [char; 2], members: impl Iterator<Item = (Option<String>, Value)>) -> Value {
    let mut json = String::from(open);
    for (name, value) in members {
        json.extend((json.len() > 1).then_some(','));
        if let Some(name) = name {
            Value::Text(name).write_nested(&mut json);
            json.push(':');
        }
        value.write_nested(&mut json);
    }
    json.push(close);
    Value::Json(json)
}

fn integer(digits: &str) -> Option<Value> {
    digits.parse::<i64>().map(Value::from).or_else(|_| digits.parse::<u64>().map(Value::from)).ok()
}

fn scalar(token: &str) -> Value {
    match token {
        "null" => Value::Null,
        "true" | "false" => Value::Bool(token == "true"),
        "-0" => Value::Float(-0.0),
        _ if token.starts_with('"') => Value::Text(decode_string(token).into_owned()),
        _ if token.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') => {
            integer(token).unwrap_or_else(|| Value::Decimal(token.to_owned()))
        }
        _ => token.parse().map_or(Value::Null, Value::Float),
    }
}

/// Only our own spelling is taken, so that other objects of this look stay as they are.
fn untagged(compact: &str) -> Option<Value> {
    let parts: Vec<&str> = tokens(compact).take(6).collect();
    let ["{", tag, ":", text, "}"] = parts[..] else { return None };
    let text: Cow<str> = (tag.starts_with("\"$") && text.starts_with('"')).then(|| decode_string(text))?;
    let days = |date: &str| date.parse::<chrono::NaiveDate>().ok().map(|date| date.to_epoch_days());
    let value = match tag.trim_matches('"') {
        "$int" => integer(&text)?,
        "$float" => Value::Float(text.parse().ok()?),
        "$bytes" => Value::Bytes(hex::decode(&*text).ok()?),
        "$date" => Value::Date(text.strip_prefix("day ").map_or_else(|| days(&text), |days| days.parse().ok())?),
        "$timestamp" => Value::from(&*text).as_moment()?,
        "$decimal" => text.parse::<f64>().ok().map(|_| Value::Decimal(text.to_string()))?,
        "$json" => Value::Json(text.to_string()),
        _ => return None,
    };
    Some(value).filter(|value| value.to_string() == text)
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        match json {
            Json::String(text) => Value::Text(text),
            Json::Array(_) | Json::Object(_) => Value::Json(json.to_string()),
            _ => scalar(&json.to_string()),
        }
    }
}
