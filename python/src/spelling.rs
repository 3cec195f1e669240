//! A filter as the service takes it: the JSON of the fields `where`, `params` and `among`.

use lshdb::{Id, Value};
use serde_json::{Value as Json, json};

use crate::wire::id_list;

/// SQL text's parameters.
pub enum Params {
    Listed(Vec<Value>),
    Named(Vec<(String, Value)>),
}

pub fn of_sql(condition: &str, params: &Params) -> String {
    let params: Json = match params {
        Params::Listed(values) => values.iter().map(Value::to_tagged_json).collect(),
        Params::Named(values) => values.iter().map(|(name, value)| (name, value.to_tagged_json())).collect(),
    };
    json!({"where": condition, "params": params}).to_string()
}

pub fn of_ids(ids: &[Id]) -> String {
    format!(r#"{{"among":{}}}"#, id_list(ids))
}

/// Joins two with `and` or `or`. A chain of one operator stays flat, as it does in the filter.
pub fn joined(operator: &str, both: [&str; 2]) -> String {
    let (start, end) = (format!(r#"{{"where":{{"{operator}":["#), "]}}");
    let [left, right] = both.map(|own| own.strip_prefix(&start).and_then(|rest| rest.strip_suffix(end)).unwrap_or(own));
    format!("{start}{left},{right}{end}")
}

pub fn negated(inner: &str) -> String {
    format!(r#"{{"where":{{"not":{inner}}}}}"#)
}
