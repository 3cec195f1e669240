//! The members of a line's object. Its syntax is checked whole, but its values stay JSON until they are wanted.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::Deserializer;
use serde::de::{Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::io::table::cells::Cell;
use crate::types::json_text::{decode_string, items, with_finite_numbers};
use crate::types::limits::MAX_TEXT_ROW_CELLS;

/// The column of a line that is a bare list or string.
const BARE: &str = "value";

/// Names and their values, still as JSON.
pub type Members<'a> = Vec<(Cow<'a, str>, &'a str)>;

/// Where each name and its value are in a text.
#[derive(Default)]
struct Spans {
    members: Vec<[Range<usize>; 2]>,
    /// The name whose value is being read, to say where an error is.
    open: Option<Range<usize>>,
}

struct Collector<'a>(&'a str, &'a mut Spans);

impl<'de> Visitor<'de> for Collector<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        let Collector(text, spans) = self;
        let span = |json: &RawValue| {
            let start = json.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + json.get().len()
        };
        while let Some(name) = map.next_key()?.map(span) {
            if spans.members.len() == MAX_TEXT_ROW_CELLS {
                return Err(M::Error::custom(format_args!("an object has over {MAX_TEXT_ROW_CELLS} members")));
            }
            spans.open = Some(name.clone());
            spans.members.push([name, span(map.next_value()?)]);
            spans.open = None;
        }
        Ok(())
    }
}

fn parse(text: &str) -> (Spans, serde_json::Result<()>) {
    let (mut spans, mut parser) = (Spans::default(), serde_json::Deserializer::from_str(text));
    let parsed = match text.starts_with('{') {
        true => parser.deserialize_map(Collector(text, &mut spans)),
        false => parser.deserialize_ignored_any(serde::de::IgnoredAny).map(drop),
    };
    (spans, parsed.and_then(|()| parser.end()))
}

pub fn members(line: &str) -> Cell<Members<'_>> {
    let line = line.trim();
    if line == "[" || line.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{')) {
        return Err("the file is one JSON array, not one object a line; \"jq -c .[]\" converts it".into());
    }
    let (spans, parsed) = match parse(line) {
        (_, Err(error)) if error.is_syntax() => parse(&with_finite_numbers(line)),
        outcome => outcome,
    };
    if let Err(error) = parsed {
        let column = spans.open.map(|name| format!("column {:?}: ", decode_string(&line[name])));
        return Err(column.unwrap_or_default() + &explain(&error));
    }
    if !line.starts_with('{') {
        return Ok(vec![(BARE.into(), line)]);
    }
    Ok(spans.members.into_iter().map(|[name, value]| (decode_string(&line[name]), &line[value])).collect())
}

fn explain(error: &serde_json::Error) -> String {
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line").map_or(&*cause, |(cause, _)| cause);
    if error.is_data() {
        return cause.to_owned();
    }
    let hint = if error.is_eof() { "; each line must hold a whole object" } else { "" };
    format!("not valid JSON at byte {} of the line: {cause}{hint}", error.column())
}

/// What a list of one list or object holds, as a model answers a batch of one. Any other value stays as it is.
pub fn unwrapped(mut json: &str) -> &str {
    // Each step reads the whole value, so their number must not depend on the input.
    const MOST_STEPS: usize = 4;
    let brackets = json.bytes().filter(|byte| !byte.is_ascii_whitespace()).take_while(|&byte| byte == b'[');
    if brackets.take(MOST_STEPS + 2).count() > MOST_STEPS + 1 {
        return json;
    }
    for _ in 0..MOST_STEPS {
        let starts_nested = json.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['[', '{']));
        let mut inner = items(json).into_iter().flatten();
        match starts_nested.then(|| (inner.next(), inner.next())) {
            Some((Some(only), None)) => json = only,
            _ => break,
        }
    }
    json
}

/// The members of a value that is an object, or a list of one. Any other value has none.
pub fn inner_members(json: &str) -> Cell<Members<'_>> {
    let json = unwrapped(json);
    if json.starts_with('{') { members(json) } else { Ok(Vec::new()) }
}
