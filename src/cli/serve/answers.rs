//! The work behind `/scan`, `/count`, `/facets`, `/get`, `/info` and `/schema`. `openapi.json` describes their bodies.

use lshdb::{Document, Id, Index, Item, Payload, ScanFormat, Select, Value};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value as Json, json};

use super::failure::{Failure, Result};
use super::json::{Condition, Ids, at_most, list, parse, selection, to_bytes, unwritable};
use super::service::Service;
use super::streams::Stream;
use crate::cli::output::JsonIds;

pub const JSON_LINES: &str = "application/jsonl";
pub const ARROW_STREAM: &str = "application/vnd.apache.arrow.stream";

/// Writes the ids and values of one answer. Rows and payloads can be of any size, so each is counted as it is written.
pub struct Writer {
    ids: JsonIds,
    /// Whether every value keeps its type, and every integer id stays a number.
    is_tagged: bool,
    pub spent: usize,
    most: usize,
}

impl Writer {
    pub fn new(service: &Service, index: &Index, tagged: Option<bool>) -> Self {
        let is_tagged = tagged == Some(true);
        let ids = if is_tagged { JsonIds::default() } else { JsonIds::of(index) };
        Writer { ids, is_tagged, spent: 0, most: service.limits.max_response }
    }

    pub fn id(&self, id: &Id) -> Json {
        self.ids.value(id)
    }

    pub fn value(&self, value: &Value) -> Json {
        if self.is_tagged { value.to_tagged_json() } else { value.to_json() }
    }

    pub fn object(&self, payload: Option<Payload>) -> Map<String, Json> {
        payload.into_iter().flatten().map(|(name, value)| (name, self.value(&value))).collect()
    }

    pub fn counted(&mut self, piece: impl Serialize) -> Result<Box<RawValue>> {
        let written = to_raw_value(&piece).map_err(unwritable)?;
        self.spent += written.get().len();
        let refusal = || format!("the answer is over {} bytes; ask for fewer rows or columns", self.most);
        if self.spent > self.most { Err(Failure::bad_request(refusal())) } else { Ok(written) }
    }
}

pub fn scan(_: &Service, index: &Index, body: &[u8]) -> Result<Stream> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Scan<'a> {
        #[serde(borrow)]
        r#where: Option<&'a RawValue>,
        params: Option<&'a RawValue>,
        among: Option<&'a RawValue>,
        select: Option<&'a RawValue>,
        format: Option<ScanFormat>,
    }
    let Scan { r#where, params, among, select, format } = parse(body)?;
    let filter = Condition { r#where, params, among }.filter(Ids::of(index))?;
    let scan = index.scan(filter.as_ref(), &select.map_or(Ok(Select::All), selection)?)?;
    let format = format.unwrap_or(ScanFormat::Arrow);
    let media_type = if format == ScanFormat::Arrow { ARROW_STREAM } else { JSON_LINES };
    Ok(Stream::new(media_type, scan.stream(format)?.map(|chunk| Ok(chunk?))))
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

type Contents<'a> = Box<dyn Iterator<Item = lshdb::Result<Option<Content>>> + 'a>;

fn contents<'a>(index: &'a Index, ids: &'a [Id], is_tagged: bool) -> Contents<'a> {
    let item = move |item| match item {
        Item::Text(text) => text.into(),
        Item::Int(number) if is_tagged => Value::Int(number).to_tagged_json(),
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

pub fn get(service: &Service, index: &Index, body: &[u8]) -> Result<Vec<u8>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Get<'a> {
        #[serde(borrow)]
        ids: &'a RawValue,
        select: Option<&'a RawValue>,
        rows: Option<bool>,
        tagged: Option<bool>,
    }
    #[derive(Serialize)]
    struct Row {
        id: Json,
        #[serde(flatten)]
        content: Option<Content>,
        payload: Map<String, Json>,
    }
    let Get { ids, select, rows, tagged } = parse(body)?;
    let (ids, mut writer) = (list("ids", ids)?, Writer::new(service, index, tagged));
    at_most("the number of ids", ids.len(), service.limits.max_results)?;
    let columns = index.selected_columns(&select.map_or(Ok(Select::All), selection)?)?;
    let ids = ids.into_iter().map(|id| Ids::of(index).one(id)).collect::<Result<Vec<_>>>()?;
    let mut contents = (rows != Some(false)).then(|| contents(index, &ids, writer.is_tagged));
    // Each row goes straight into the answer, which may be large.
    let mut answer = br#"{"rows":["#.to_vec();
    for (number, (id, payload)) in ids.iter().zip(index.each_payload(&ids, &columns)).enumerate() {
        let content = contents.as_mut().and_then(Iterator::next).transpose()?.flatten();
        let row = payload?.map(|payload| Row { id: writer.id(id), content, payload: writer.object(Some(payload)) });
        let row = row.map(|row| writer.counted(row)).transpose()?;
        answer.extend((number > 0).then_some(b','));
        answer.extend_from_slice(row.as_deref().unwrap_or(RawValue::NULL).get().as_bytes());
    }
    answer.extend_from_slice(b"]}");
    Ok(answer)
}

pub fn count(_: &Service, index: &Index, body: &[u8]) -> Result<Vec<u8>> {
    let filter = parse::<Condition>(body)?.filter(Ids::of(index))?;
    to_bytes(&json!({"count": index.count(filter.as_ref())?}))
}

pub fn facets(service: &Service, index: &Index, body: &[u8]) -> Result<Vec<u8>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Facets<'a> {
        column: String,
        limit: Option<usize>,
        #[serde(borrow)]
        r#where: Option<&'a RawValue>,
        params: Option<&'a RawValue>,
        among: Option<&'a RawValue>,
        tagged: Option<bool>,
    }
    #[derive(Serialize)]
    struct Counts {
        facets: Vec<Box<RawValue>>,
        truncated: bool,
    }
    let Facets { column, limit, r#where, params, among, tagged } = parse(body)?;
    let limit = limit.unwrap_or(service.limits.max_results);
    at_most("the limit", limit, service.limits.max_results)?;
    let filter = Condition { r#where, params, among }.filter(Ids::of(index))?;
    // One more shows whether any was cut off.
    let all = index.facets(&column, filter.as_ref(), Some(limit.saturating_add(1)))?;
    let mut writer = Writer::new(service, index, tagged);
    let facets = all
        .iter()
        .take(limit)
        .map(|(value, count)| writer.counted(json!({"value": writer.value(value), "count": count})));
    to_bytes(&Counts { facets: facets.collect::<Result<_>>()?, truncated: all.len() > limit })
}

pub fn info(_: &Service, index: &Index, _: &[u8]) -> Result<Vec<u8>> {
    to_bytes(&index.info()?)
}

/// What a client must know to shape its requests.
pub fn schema(service: &Service, index: &Index, _: &[u8]) -> Result<Vec<u8>> {
    let ids = if index.has_text_ids() { Some("string") } else { (index.next_id() > 0).then_some("integer") };
    to_bytes(&json!({
        "dim": index.dim(),
        "metric": index.metric(),
        "ids": ids,
        "columns": index.columns()?,
        "text_columns": index.text_columns()?,
        "writable": service.takes_writes,
        "limits": service.limits,
    }))
}
