//! The work behind `/search`, `/get` and `/info`.

use lshdb::{Document, Explanation, Found, Id, Index, Item, Value};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value as Json};

use super::Service;
use super::failure::Failure;
use super::requests::{self, Get, Search, at_most, parse};
use super::service::Served;
use crate::cli::output::JsonIds;

type Result<T> = std::result::Result<T, Failure>;

#[derive(Serialize)]
struct Answer {
    ids: Vec<Json>,
    distances: Vec<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payloads: Option<Vec<Box<RawValue>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    explain: Option<Explanation>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Listing {
    Results(Vec<Answer>),
    Rows(Vec<Option<Box<RawValue>>>),
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    Vector(Vec<f32>),
    #[serde(rename = "vector")]
    Hex(String),
    Text(String),
    Set(Vec<Json>),
}

#[derive(Serialize)]
struct Row {
    id: Json,
    #[serde(flatten)]
    content: Content,
    payload: Map<String, Json>,
}

fn unwritable(error: serde_json::Error) -> Failure {
    Failure::internal("the answer cannot be written", error)
}

/// Rows and payloads can be of any size, so each is written as it is read, and counted.
struct Budget {
    spent: usize,
    most: usize,
}

impl Budget {
    fn write(&mut self, piece: &impl Serialize) -> Result<Box<RawValue>> {
        let written = to_raw_value(piece).map_err(unwritable)?;
        self.spent += written.get().len();
        let refusal = || format!("the answer is over {} bytes; ask for fewer rows or columns", self.most);
        if self.spent > self.most { Err(Failure::bad_request(refusal())) } else { Ok(written) }
    }
}

fn payload(index: &Index, id: &Id, columns: &[String]) -> Result<Map<String, Json>> {
    Ok(index.payload(id, columns)?.into_iter().flatten().map(|(name, value)| (name, value.to_json())).collect())
}

pub fn search(service: &Service, Served { index, .. }: &Served, body: &[u8]) -> Result<Vec<u8>> {
    let mut asked: Search = parse(body)?;
    let (queries, is_list) = asked.take_queries(index)?;
    let (query, cut) = asked.query(index, queries.len(), &service.limits)?;
    let columns = asked.select.map(|select| requests::columns(index, select)).transpose()?;
    let (json_ids, mut budget) = (JsonIds::of(index), Budget { spent: 0, most: service.limits.max_response });
    let answer = |mut found: Found| {
        let truncated = cut.map(|most| found.ids.len() > most);
        found.ids.truncate(cut.unwrap_or(usize::MAX));
        found.distances.truncate(found.ids.len());
        let select = |columns| found.ids.iter().map(|id| budget.write(&payload(index, id, columns)?)).collect();
        Ok(Answer {
            payloads: columns.as_deref().map(select).transpose()?,
            ids: found.ids.iter().map(|id| json_ids.value(id)).collect(),
            explain: found.explanation(),
            distances: found.distances,
            truncated,
        })
    };
    let found = index.search_batch(queries.batch()?.content(), &query)?;
    let answers = found.into_iter().map(answer).collect::<Result<Vec<_>>>()?;
    service.metrics.queries.inc_by(answers.len() as u64);
    if is_list { serde_json::to_vec(&Listing::Results(answers)) } else { serde_json::to_vec(&answers.first()) }
        .map_err(unwritable)
}

fn content(index: &Index, id: &Id) -> Result<Option<Content>> {
    if index.metric().row_kind() == lshdb::RowKind::Bits {
        return Ok(index.get(id)?.map(|values| Content::Hex(hex::encode(lshdb::bits::to_bytes(&values)))));
    } else if !index.holds_documents() {
        return Ok(index.get(id)?.map(Content::Vector));
    }
    let item = |item| match item {
        Item::Text(text) => text.into(),
        Item::Int(number) => Value::Int(number).to_json(),
    };
    Ok(index.get_document(id)?.map(|document| match document {
        Document::Text(text) => Content::Text(text),
        Document::Set(items) => Content::Set(items.into_iter().map(item).collect()),
    }))
}

pub fn get(service: &Service, Served { index, .. }: &Served, body: &[u8]) -> Result<Vec<u8>> {
    let Get { ids, select } = parse(body)?;
    at_most("the number of ids", ids.len(), service.limits.max_results)?;
    let columns = requests::columns(index, select.unwrap_or("all".into()))?;
    let (json_ids, mut budget) = (JsonIds::of(index), Budget { spent: 0, most: service.limits.max_response });
    let row = |id: &Json| {
        let id = requests::id(index, id)?;
        let Some(content) = content(index, &id)? else { return Ok(None) };
        budget.write(&Row { id: json_ids.value(&id), content, payload: payload(index, &id, &columns)? }).map(Some)
    };
    serde_json::to_vec(&Listing::Rows(ids.iter().map(row).collect::<Result<_>>()?)).map_err(unwritable)
}

pub fn info(_: &Service, served: &Served, _: &[u8]) -> Result<Vec<u8>> {
    serde_json::to_vec(served.info()?).map_err(unwritable)
}
