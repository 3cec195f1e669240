//! JSON as the library's ids, rows and filters, and back.
//!
//! Lists stay text until a worker needs them, as a tree of one could take forty times the room.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lshdb::limits::MAX_FILTER_NESTING;
use lshdb::{Document, Error, Filter, Id, Index, Item, Records, RowKind, Select, Value, bits};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::failure::{Failure, Result};
use super::numbers::push_numbers;

/// Valid JSON, as it was sent.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Raw(Box<RawValue>);

impl PartialEq for Raw {
    fn eq(&self, other: &Raw) -> bool {
        self.get() == other.get()
    }
}

impl From<Raw> for Box<str> {
    fn from(json: Raw) -> Self {
        json.0.into()
    }
}

impl std::ops::Deref for Raw {
    type Target = RawValue;

    fn deref(&self) -> &RawValue {
        &self.0
    }
}

/// The members of an object, in order.
pub struct Members<'a>(pub Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

pub fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| Failure::bad_request(format!("the body is not valid: {error}")))
}

pub fn field<'a, T: Deserialize<'a>>(name: &str, json: &'a RawValue) -> Result<T> {
    serde_json::from_str(json.get()).map_err(|error| Failure::bad_request(format!("{name} is not valid: {error}")))
}

pub fn list<'a>(name: &str, json: &'a RawValue) -> Result<Vec<&'a RawValue>> {
    field(name, json)
}

pub fn is_list(json: &RawValue) -> bool {
    json.get().starts_with('[')
}

fn is_string(json: &RawValue) -> bool {
    json.get().starts_with('"')
}

pub fn unwritable(error: serde_json::Error) -> Failure {
    Failure::internal("the answer cannot be written", error)
}

pub fn to_bytes(answer: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, answer).map(|()| bytes).map_err(unwritable)
}

pub fn at_most(what: &str, asked: usize, most: usize) -> Result<()> {
    let refusal = || Failure::bad_request(format!("{what} is {asked}, and this server allows at most {most}"));
    if asked > most { Err(refusal()) } else { Ok(()) }
}

/// Reads ids for an index whose own are strings, or are not, or are still to come.
#[derive(Clone, Copy)]
pub struct Ids {
    pub are_text: Option<bool>,
}

impl Ids {
    pub fn of(index: &Index) -> Self {
        Ids { are_text: Some(index.has_text_ids()) }
    }

    /// Integers may come as strings, as they are written if any is above 2⁵³.
    pub fn one(self, json: &RawValue) -> Result<Id> {
        if is_string(json) {
            let text: String = field("an id", json)?;
            return Ok(Id::parse_int(&text).filter(|_| self.are_text == Some(false)).map_or(Id::Text(text), Id::Int));
        }
        match Id::parse_int(json.get()) {
            Some(_) if self.are_text == Some(true) => Ok(json.get().into()),
            Some(number) => Ok(Id::Int(number)),
            None => Err(Failure::bad_request("an id is a string or an unsigned integer")),
        }
    }

    pub fn each(self, name: &str, json: &RawValue) -> Result<Vec<Id>> {
        list(name, json)?.into_iter().map(|id| self.one(id)).collect()
    }

    pub fn one_or_each(self, json: &RawValue) -> Result<Vec<Id>> {
        if is_list(json) { self.each("ids", json) } else { Ok(vec![self.one(json)?]) }
    }
}

pub fn selection(select: &RawValue) -> Result<Select> {
    let refusal = |_| Failure::bad_request("select is a list of column names, or \"all\"");
    Ok(if select.get() == "\"all\"" { Select::All } else { Select::Named(field("select", select).map_err(refusal)?) })
}

/// Adds a vector or a bit string to `rows`, which has the index's dimension.
pub fn push_vector(json: &str, kind: RowKind, rows: &mut Records) -> Result<()> {
    let Records { values, dim, .. } = rows;
    let start = values.len();
    values.reserve(*dim);
    match kind {
        RowKind::Documents => return Err(Failure::bad_request("the index holds texts or sets, not vectors")),
        RowKind::Bits => values.extend(bits::to_values(&bits::bytes_of(&Value::parse_json(json)?)?)),
        RowKind::Vectors if json.starts_with('"') => {
            // Some writers escape the slashes.
            let unescaped = || BASE64_STANDARD.decode(serde_json::from_str::<String>(json).ok()?).ok();
            let bytes = BASE64_STANDARD.decode(json.trim_matches('"')).ok().or_else(unescaped);
            let bytes = bytes
                .filter(|bytes| bytes.len() % 4 == 0)
                .ok_or_else(|| Failure::bad_request("a vector in a string is float32 in base64"))?;
            values.extend(bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)));
        }
        RowKind::Vectors => push_numbers(json, values)?,
    }
    match values.len() - start {
        found if found == *dim => Ok(()),
        found => Err(Error::Dimension { expected: *dim, found }.into()),
    }
}

/// A text, or a list of a set's items.
pub fn document(json: &RawValue) -> Result<Document> {
    let item = |item: &RawValue| match Value::parse_json(item.get())? {
        Value::Text(text) => Ok(Item::Text(text)),
        Value::Int(number) => Ok(Item::Int(number)),
        other => Err(Failure::bad_request(format!("a set holds strings or integers, not a {}", other.kind()))),
    };
    match is_list(json) {
        true => list("a set", json)?.into_iter().map(item).collect::<Result<_>>().map(Document::Set),
        false => field("a text", json).map(Document::Text),
    }
}

/// The fields of a request that choose rows.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condition<'a> {
    #[serde(borrow)]
    pub r#where: Option<&'a RawValue>,
    pub params: Option<&'a RawValue>,
    pub among: Option<&'a RawValue>,
}

/// In place of SQL, `where` may join whole conditions, each with its own parameters.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Joined<'a> {
    #[serde(borrow)]
    And(Vec<Condition<'a>>),
    Or(Vec<Condition<'a>>),
    Not(Condition<'a>),
}

impl Condition<'_> {
    pub fn filter(&self, ids: Ids) -> Result<Option<Filter>> {
        self.within(ids, 0)
    }

    fn within(&self, ids: Ids, depth: usize) -> Result<Option<Filter>> {
        at_most("the nesting of conditions", depth, MAX_FILTER_NESTING)?;
        let empty = || Failure::bad_request("and, or and not take conditions, each with where or among");
        let inner = |condition: &Condition| condition.within(ids, depth + 1)?.ok_or_else(empty);
        let all = |conditions: &[Condition]| conditions.iter().map(inner).collect::<Result<Vec<_>>>();
        let condition = match (self.r#where, self.params) {
            (None, None) => None,
            (Some(joined), None) if joined.get().starts_with('{') => Some(match field("where", joined)? {
                Joined::And(terms) => all(&terms)?.into_iter().reduce(|a, b| a & b).ok_or_else(empty)?,
                Joined::Or(terms) => all(&terms)?.into_iter().reduce(|a, b| a | b).ok_or_else(empty)?,
                Joined::Not(term) => !inner(&term)?,
            }),
            (Some(text), params) => Some(sql(&field::<String>("where", text)?, params)?),
            (None, Some(_)) => return Err(misplaced_params()),
        };
        let among = self.among.map(|among| ids.each("among", among)).transpose()?;
        Ok(condition.into_iter().chain(among.map(Filter::ids)).reduce(|a, b| a & b))
    }
}

fn misplaced_params() -> Failure {
    Failure::bad_request("params go with where: a list for ?, or an object for :name")
}

pub fn sql(condition: &str, params: Option<&RawValue>) -> Result<Filter> {
    let value = |json: &RawValue| Value::parse_json(json.get());
    Ok(match params {
        None => Filter::sql(condition, &[])?,
        Some(values) if is_list(values) => {
            Filter::sql(condition, &list("params", values)?.into_iter().map(value).collect::<lshdb::Result<Vec<_>>>()?)?
        }
        Some(named) => {
            let Members(named) = field("params", named).map_err(|_| misplaced_params())?;
            let named = named.into_iter().map(|(name, json)| Ok((name, value(json)?)));
            Filter::sql_named(condition, &named.collect::<lshdb::Result<Vec<_>>>()?)?
        }
    })
}
