//! The work behind `/search`, `/neighbors`, `/scan`, `/count`, `/facets`, `/get` and `/info`.

use lshdb::{Document, Explanation, Found, Id, Index, Item, Payload, ScanFormat, Value};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value as Json, json};

use super::Service;
use super::failure::Failure;
use super::requests::{self, Count, Facets, Get, Search, Subjects, at_most, parse};
use super::service::Served;
use super::streams::Stream;
use crate::cli::output::JsonIds;

type Result<T> = std::result::Result<T, Failure>;

const JSON_LINES: &str = "application/jsonl";

#[derive(Serialize)]
struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    query_id: Option<Json>,
    ids: Vec<Json>,
    distances: Vec<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payloads: Option<Vec<Box<RawValue>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<Box<RawValue>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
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

fn object(payload: Option<Payload>) -> Map<String, Json> {
    payload.into_iter().flatten().map(|(name, value)| (name, value.to_json())).collect()
}

/// Turns the library's answers into the service's.
struct Writer {
    index: Index,
    columns: Option<Vec<String>>,
    /// For a radius without `k`, the count at which results are cut off.
    cut: Option<usize>,
    budget: Budget,
}

impl Writer {
    fn new(service: &Service, index: &Index, select: Option<Json>, cut: Option<usize>) -> Result<Self> {
        let columns = select.map(|select| requests::columns(index, select)).transpose()?;
        Ok(Writer {
            index: index.clone(),
            columns,
            cut,
            budget: Budget { spent: 0, most: service.limits.max_response },
        })
    }

    /// An answer among the neighbours of all rows has the id of its `row`, and no cursor.
    fn answer(&mut self, mut found: Found, row: Option<&Id>) -> Result<Answer> {
        let Writer { index, columns, cut, budget } = self;
        let (truncated, json_ids) = (cut.map(|most| found.truncate(most)), JsonIds::of(index));
        let groups = found.groups.as_ref().map(|groups| groups.iter().map(|it| budget.write(&it.to_json())).collect());
        let select = |columns| index.each_payload(&found.ids, columns).map(|it| budget.write(&object(it?))).collect();
        Ok(Answer {
            query_id: row.map(|id| json_ids.value(id)),
            payloads: columns.as_deref().map(select).transpose()?,
            groups: groups.transpose()?,
            ids: found.ids.iter().map(|id| json_ids.value(id)).collect(),
            cursor: found.cursor().filter(|_| row.is_none()).map(|cursor| cursor.to_string()),
            explain: found.explanation(),
            distances: found.distances,
            truncated,
        })
    }
}

pub fn search(service: &Service, Served { index, .. }: &Served, body: &[u8]) -> Result<Vec<u8>> {
    let mut asked: Search = parse(body)?;
    let (subjects, is_list) = asked.take_queries(index)?;
    let count = if let Subjects::Given(queries) = &subjects { queries.len() } else { 1 };
    let (query, cut) = asked.query(index, count, &service.limits)?;
    let mut writer = Writer::new(service, index, asked.select, cut)?;
    let found = match subjects {
        Subjects::Given(queries) => index.search_batch(queries.batch()?.content(), &query)?,
        Subjects::Stored(id) => index.search_ids(&[id], &query)?,
    };
    let answers = found.into_iter().map(|found| writer.answer(found, None)).collect::<Result<Vec<_>>>()?;
    service.metrics.queries.inc_by(answers.len() as u64);
    if is_list { serde_json::to_vec(&Listing::Results(answers)) } else { serde_json::to_vec(&answers.first()) }
        .map_err(unwritable)
}

pub fn neighbors(service: &Service, Served { index, .. }: &Served, body: &[u8]) -> Result<Stream> {
    const CHUNK_BYTES: usize = 256 << 10;
    let asked: Search = parse(body)?;
    if asked.forms() != (0, 0) {
        return Err(Failure::bad_request("every row is a query here, so give no vector, text, set or id"));
    }
    let (query, cut) = asked.query(index, 1, &service.limits)?;
    let (mut writer, mut neighbors) = (Writer::new(service, index, asked.select, cut)?, index.neighbors(&query)?);
    let answered = service.metrics.queries.clone();
    let mut chunk = move || {
        let mut lines = Vec::new();
        while lines.len() < CHUNK_BYTES {
            let Some((id, found)) = neighbors.next().transpose()? else { break };
            writer.budget.spent = 0;
            serde_json::to_writer(&mut lines, &writer.answer(found, Some(&id))?).map_err(unwritable)?;
            lines.push(b'\n');
            answered.inc();
        }
        Ok(Some(lines).filter(|lines| !lines.is_empty()))
    };
    Ok(Stream { media_type: JSON_LINES, chunks: Box::new(std::iter::from_fn(move || chunk().transpose())) })
}

pub fn scan(_: &Service, Served { index, .. }: &Served, body: &[u8]) -> Result<Stream> {
    let asked: requests::Scan = parse(body)?;
    let (filter, format) = (asked.filter(index)?, asked.format.unwrap_or(ScanFormat::Arrow));
    let scan = index.scan(filter.as_ref(), &requests::selection(asked.select.unwrap_or("all".into()))?)?;
    let media_type = if format == ScanFormat::Arrow { "application/vnd.apache.arrow.stream" } else { JSON_LINES };
    Ok(Stream { media_type, chunks: Box::new(scan.stream(format)?.map(|chunk| Ok(chunk?))) })
}

fn contents<'a>(index: &'a Index, ids: &'a [Id]) -> Box<dyn Iterator<Item = lshdb::Result<Option<Content>>> + 'a> {
    let item = |item| match item {
        Item::Text(text) => text.into(),
        Item::Int(number) => Value::Int(number).to_json(),
    };
    let document = move |document| match document {
        Document::Text(text) => Content::Text(text),
        Document::Set(items) => Content::Set(items.into_iter().map(item).collect()),
    };
    let vector = |values: Vec<f32>| match index.metric().row_kind() {
        lshdb::RowKind::Bits => Content::Hex(hex::encode(lshdb::bits::to_bytes(&values))),
        _ => Content::Vector(values),
    };
    match index.holds_documents() {
        true => Box::new(index.get_each_document(ids).map(move |row| Ok(row?.map(document)))),
        false => Box::new(index.get_each(ids).map(move |row| Ok(row?.map(vector)))),
    }
}

pub fn get(service: &Service, Served { index, .. }: &Served, body: &[u8]) -> Result<Vec<u8>> {
    let Get { ids, select } = parse(body)?;
    at_most("the number of ids", ids.len(), service.limits.max_results)?;
    let columns = requests::columns(index, select.unwrap_or("all".into()))?;
    let (json_ids, mut budget) = (JsonIds::of(index), Budget { spent: 0, most: service.limits.max_response });
    let ids = ids.iter().map(|id| requests::id(index, id)).collect::<Result<Vec<_>>>()?;
    let mut rows = Vec::new();
    for ((id, content), payload) in ids.iter().zip(contents(index, &ids)).zip(index.each_payload(&ids, &columns)) {
        let (id, payload) = (json_ids.value(id), object(payload?));
        rows.push(content?.map(|content| budget.write(&Row { id, content, payload })).transpose()?);
    }
    serde_json::to_vec(&Listing::Rows(rows)).map_err(unwritable)
}

pub fn count(_: &Service, Served { index, .. }: &Served, body: &[u8]) -> Result<Vec<u8>> {
    let asked: Count = parse(body)?;
    serde_json::to_vec(&json!({"count": index.count(asked.filter(index)?.as_ref())?})).map_err(unwritable)
}

pub fn facets(service: &Service, Served { index, .. }: &Served, body: &[u8]) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Counts {
        facets: Vec<Box<RawValue>>,
        truncated: bool,
    }
    let (asked, limits): (Facets, _) = (parse(body)?, &service.limits);
    let limit = asked.limit.unwrap_or(limits.max_results);
    at_most("the limit", limit, limits.max_results)?;
    // One more shows whether any was cut off.
    let all = index.facets(&asked.column, asked.filter(index)?.as_ref(), Some(limit.saturating_add(1)))?;
    let mut budget = Budget { spent: 0, most: limits.max_response };
    let facets =
        all.iter().take(limit).map(|(value, count)| budget.write(&json!({"value": value.to_json(), "count": count})));
    serde_json::to_vec(&Counts { facets: facets.collect::<Result<_>>()?, truncated: all.len() > limit })
        .map_err(unwritable)
}

pub fn info(_: &Service, served: &Served, _: &[u8]) -> Result<Vec<u8>> {
    serde_json::to_vec(&served.index.info()?).map_err(unwritable)
}
