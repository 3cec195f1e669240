//! `--where` and its parameters.

use lshdb::{Filter, Result, Value};

#[derive(clap::Args)]
pub struct FilterArguments {
    /// Only the rows whose payloads meet this SQL condition, such as "lang = 'en' AND year >= ?"
    #[arg(long = "where", value_name = "CONDITION")]
    condition: Option<String>,
    /// The VALUE for the next ? in the condition, or NAME=VALUE for :NAME. It is JSON, or else text
    #[arg(long, value_name = "VALUE", requires = "condition", allow_hyphen_values = true)]
    param: Vec<String>,
}

impl FilterArguments {
    pub fn filter(&self) -> Result<Option<Filter>> {
        let Some(condition) = &self.condition else { return Ok(None) };
        // Strict JSON, so that the word NaN is a text.
        let value = |text: &str| match serde_json::from_str::<serde::de::IgnoredAny>(text) {
            Ok(_) => Value::parse_json(text),
            Err(_) => Ok(text.into()),
        };
        let is_name = |name: &str| !name.is_empty() && condition.contains(&format!(":{name}"));
        let mut count = 0;
        let params = self.param.iter().map(|param| match param.split_once('=').filter(|(name, _)| is_name(name)) {
            Some((name, text)) => Ok((name.to_owned(), value(text)?)),
            None => {
                count += 1;
                Ok((count.to_string(), value(param)?))
            }
        });
        Filter::sql_named(condition, &params.collect::<Result<Vec<_>>>()?).map(Some)
    }
}
