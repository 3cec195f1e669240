//! The bodies of requests, as the library's queries. `openapi.json` describes them.

use std::collections::BTreeMap;

use lshdb::{Batch, Document, Filter, Id, Index, Item, Query, Records, RowKind, ScanFormat, Select, Value, bits};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::Limits;
use super::failure::Failure;

type Result<T> = std::result::Result<T, Failure>;

/// A misspelt `where` must not be a search without a filter, so unknown fields are refused.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Search {
    vector: Option<Box<RawValue>>,
    text: Option<String>,
    set: Option<Vec<Json>>,
    id: Option<Json>,
    vectors: Option<Vec<Box<RawValue>>>,
    texts: Option<Vec<String>>,
    sets: Option<Vec<Vec<Json>>>,
    k: Option<usize>,
    radius: Option<f32>,
    threshold: Option<f64>,
    recall: Option<f64>,
    exact: Option<bool>,
    r#where: Option<String>,
    params: Option<Box<RawValue>>,
    among: Option<Vec<Json>>,
    pub select: Option<Json>,
    explain: Option<bool>,
    include_self: Option<bool>,
    group_by: Option<String>,
    group_size: Option<usize>,
    diversity: Option<f64>,
    candidates: Option<usize>,
    after: Option<After>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "after is a cursor, or a list with one for each query")]
enum After {
    One(String),
    Each(Vec<String>),
}

/// What a search is by.
pub enum Subjects {
    Given(Records),
    Stored(Id),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scan {
    r#where: Option<String>,
    params: Option<Box<RawValue>>,
    among: Option<Vec<Json>>,
    pub select: Option<Json>,
    pub format: Option<ScanFormat>,
}

impl Scan {
    pub fn filter(&self, index: &Index) -> Result<Option<Filter>> {
        filter(index, self.r#where.as_deref(), self.params.as_deref(), self.among.as_deref())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facets {
    pub column: String,
    pub limit: Option<usize>,
    r#where: Option<String>,
    params: Option<Box<RawValue>>,
    among: Option<Vec<Json>>,
}

impl Facets {
    pub fn filter(&self, index: &Index) -> Result<Option<Filter>> {
        filter(index, self.r#where.as_deref(), self.params.as_deref(), self.among.as_deref())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Count {
    r#where: Option<String>,
    params: Option<Box<RawValue>>,
    among: Option<Vec<Json>>,
}

impl Count {
    pub fn filter(&self, index: &Index) -> Result<Option<Filter>> {
        filter(index, self.r#where.as_deref(), self.params.as_deref(), self.among.as_deref())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Get {
    pub ids: Vec<Json>,
    pub select: Option<Json>,
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| Failure::bad_request(format!("the body is not valid: {error}")))
}

pub fn at_most(what: &str, asked: usize, most: usize) -> Result<()> {
    let refusal = || Failure::bad_request(format!("{what} is {asked}, and this server allows at most {most}"));
    if asked > most { Err(refusal()) } else { Ok(()) }
}

/// Integers may come as strings, as they are written if any is above 2⁵³.
pub fn id(index: &Index, id: &Json) -> Result<Id> {
    match id {
        Json::String(text) => Ok(index.id_from_text(text)),
        Json::Number(number) if number.is_u64() => Ok(index.id_from_text(&number.to_string())),
        _ => Err(Failure::bad_request("an id is a string or an unsigned integer")),
    }
}

pub fn selection(select: Json) -> Result<Select> {
    let refusal = |_| Failure::bad_request("select is a list of column names, or \"all\"");
    Ok(if select == "all" { Select::All } else { Select::Named(serde_json::from_value(select).map_err(refusal)?) })
}

/// The columns that `select` names.
pub fn columns(index: &Index, select: Json) -> Result<Vec<String>> {
    Ok(index.selected_columns(&selection(select)?)?)
}

fn set(items: Vec<Json>) -> Result<Document> {
    let item = |item: Json| match Value::from(item) {
        Value::Text(text) => Ok(Item::Text(text)),
        Value::Int(number) => Ok(Item::Int(number)),
        other => Err(Failure::bad_request(format!("a set holds strings or integers, not a {}", other.kind()))),
    };
    items.into_iter().map(item).collect::<Result<_>>().map(Document::Set)
}

impl Search {
    /// How many of the fields for one query are given, and how many of those for a list.
    pub fn forms(&self) -> (usize, usize) {
        let count = |given: &[bool]| given.iter().filter(|&&is_given| is_given).count();
        let single = count(&[self.vector.is_some(), self.text.is_some(), self.set.is_some(), self.id.is_some()]);
        (single, count(&[self.vectors.is_some(), self.texts.is_some(), self.sets.is_some()]))
    }

    /// Takes out the queries. Also returns whether they came as a list.
    pub fn take_queries(&mut self, index: &Index) -> Result<(Subjects, bool)> {
        let (single, many) = self.forms();
        if single + many != 1 {
            return Err(Failure::bad_request("give one of vector, text, set, id, vectors, texts and sets"));
        } else if let Some(given) = &self.id {
            return Ok((Subjects::Stored(id(index, given)?), false));
        }
        let mut queries = Records::new(index.dim());
        for vector in self.vector.take().into_iter().chain(self.vectors.take().into_iter().flatten()) {
            let vector: Vec<f32> = match index.metric().row_kind() {
                RowKind::Documents => return Err(Failure::bad_request("the index holds texts or sets, not vectors")),
                RowKind::Bits => bits::to_values(&bits::bytes_of(&Value::parse_json(vector.get())?)?),
                RowKind::Vectors => parse(vector.get().as_bytes())?,
            };
            if vector.len() != index.dim() {
                return Err(lshdb::Error::Dimension { expected: index.dim(), found: vector.len() }.into());
            }
            queries.values.extend(vector);
        }
        let texts = self.text.take().into_iter().chain(self.texts.take().into_iter().flatten());
        let sets = self.set.take().into_iter().chain(self.sets.take().into_iter().flatten());
        let documents: Vec<_> =
            texts.map(|text| Ok(Document::Text(text))).chain(sets.map(set)).collect::<Result<_>>()?;
        if !documents.is_empty() {
            queries = Batch::from(&documents[..]).into();
        }
        Ok((Subjects::Given(queries), many == 1))
    }

    /// The query for each of `queries`. For a radius without `k`, also the count at which its results are cut off.
    pub fn query(&self, index: &Index, queries: usize, limits: &Limits) -> Result<(Query, Option<usize>)> {
        let mut query = Query::default().threads(1);
        (query.k, query.radius, query.threshold, query.recall) = (self.k, self.radius, self.threshold, self.recall);
        (query.exact, query.explain) = (self.exact == Some(true), self.explain == Some(true));
        (query.group_by, query.group_size) = (self.group_by.clone(), self.group_size);
        (query.diversity, query.candidates) = (self.diversity, self.candidates);
        query.include_self = self.include_self == Some(true);
        query.after = match &self.after {
            None => Vec::new(),
            Some(After::One(cursor)) => vec![cursor.parse()?],
            Some(After::Each(cursors)) => cursors.iter().map(|cursor| cursor.parse()).collect::<lshdb::Result<_>>()?,
        };

        let size = self.group_size.unwrap_or(1).max(1);
        let room = (limits.max_k.min(limits.max_results / queries.max(1)) / size).max(1);
        let cut = query.most_results().is_none().then_some(room);
        let k = self.k.or(cut).unwrap_or(Query::DEFAULT_K.min(limits.max_k));
        at_most("the number of queries", queries, limits.max_queries)?;
        at_most("k", k, limits.max_k)?;
        at_most("k times the group size", k.saturating_mul(size), limits.max_k)?;
        at_most("k times the number of queries", k * size * queries, limits.max_results)?;
        // One more shows whether any was cut off.
        query.k = Some(k + usize::from(cut.is_some()));
        if query.diversity.is_some() {
            let candidates = self.candidates.or(query.most_candidates().map(|it| it.min(limits.max_k).max(k)));
            (query.k, query.candidates) = (query.k.filter(|_| cut.is_none()), candidates);
            at_most("the number of candidates", candidates.unwrap_or(0), limits.max_k)?;
            at_most("candidates times the number of queries", candidates.unwrap_or(0) * queries, limits.max_results)?;
        }
        query.filter = filter(index, self.r#where.as_deref(), self.params.as_deref(), self.among.as_deref())?;
        Ok((query, cut))
    }
}

fn filter(
    index: &Index,
    condition: Option<&str>,
    params: Option<&RawValue>,
    among: Option<&[Json]>,
) -> Result<Option<Filter>> {
    let value = |json: &RawValue| Value::parse_json(json.get());
    let condition = match (condition, params.map(RawValue::get)) {
        (None, None) => None,
        (Some(condition), None) => Some(Filter::sql(condition, &[])?),
        (Some(condition), Some(list)) if list.starts_with('[') => {
            let values: Vec<Box<RawValue>> = parse(list.as_bytes())?;
            let values = values.iter().map(|json| value(json));
            Some(Filter::sql(condition, &values.collect::<lshdb::Result<Vec<_>>>()?)?)
        }
        (Some(condition), Some(object)) if object.starts_with('{') => {
            let named: BTreeMap<String, Box<RawValue>> = parse(object.as_bytes())?;
            let named = named.into_iter().map(|(name, json)| Ok((name, value(&json)?)));
            Some(Filter::sql_named(condition, &named.collect::<lshdb::Result<Vec<_>>>()?)?)
        }
        _ => return Err(Failure::bad_request("params go with where: a list for ?, or an object for :name")),
    };
    let ids = among.map(|ids| ids.iter().map(|one| id(index, one)).collect::<Result<Vec<_>>>());
    Ok(condition.into_iter().chain(ids.transpose()?.map(Filter::ids)).reduce(|a, b| a.and(&b)))
}
