//! Python's arguments as the JSON that the service takes, for `lshdb.connect`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lshdb::{Column, Content, Document, Id, Item, Metric, RowKind, Value, bits};
use pyo3::prelude::*;
use serde_json::{Map, Value as Json, json};

use crate::arrays::extract_shaped_ids;
use crate::errors::OrRaise;
use crate::records::{Batch, Queries};
use crate::values::to_object;

pub fn id_list(ids: &[Id]) -> Json {
    ids.iter().map(|id| id.as_int().map_or_else(|| id.to_string().into(), Json::from)).collect()
}

/// The field that holds a list of such rows, and the rows.
fn rows(content: Content, kind: RowKind) -> (&'static str, Vec<Json>) {
    let vector = |values: &[f32]| match kind {
        RowKind::Bits => json!(bits::to_bytes(values)),
        _ => BASE64_STANDARD.encode(Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()))).into(),
    };
    let item = |item: &Item| match item {
        Item::Text(text) => json!(text),
        Item::Int(number) => Value::Int(*number).to_tagged_json(),
    };
    let document = |document: &Document| match document {
        Document::Text(text) => json!(text),
        Document::Set(items) => items.iter().map(item).collect(),
    };
    match content {
        Content::Vectors(rows) => ("vectors", rows.iter().map(vector).collect()),
        Content::Documents(documents) => ("texts", documents.iter().map(document).collect()),
    }
}

/// A list for each column or, if a row lacks a column, an object for each row.
fn payloads(columns: &[Column], rows: usize) -> Json {
    if columns.iter().all(|column| !column.values.contains(&Value::Absent)) {
        let column = |Column { name, values }: &Column| {
            (name.clone(), Json::from_iter(values.iter().map(Value::to_tagged_json)))
        };
        return Json::Object(columns.iter().map(column).collect());
    }
    let object = |row: usize| {
        let value = |column: &Column| {
            Some((column.name.clone(), column.values.get(row).filter(|it| **it != Value::Absent)?.to_tagged_json()))
        };
        Json::Object(columns.iter().filter_map(value).collect())
    };
    (0..rows).map(object).collect()
}

fn row_kind(metric: &str) -> PyResult<RowKind> {
    Ok(metric.parse::<Metric>().or_raise()?.row_kind())
}

/// A step of a transaction that appends a batch, or with no word on `upsert`, updates its rows.
#[pyfunction]
pub fn step_json(batch: Batch, first_row: usize, metric: &str, upsert: Option<bool>) -> PyResult<String> {
    let (records, mut fields) = (batch.records(first_row)?, Map::new());
    if let Some(upsert) = upsert {
        let (name, rows) = rows(records.batch().or_raise()?.content(), row_kind(metric)?);
        fields.extend([(name.to_owned(), rows.into()), ("upsert".to_owned(), upsert.into())]);
    }
    let ids = records.ids.as_deref().or(records.is_empty().then_some(&[]));
    fields.extend(ids.map(|ids| ("ids".to_owned(), id_list(ids))));
    fields.insert("payloads".to_owned(), payloads(&records.payloads, records.len()));
    let name = if upsert.is_some() { "append" } else { "update" };
    Ok(Json::Object(Map::from_iter([(name.to_owned(), Json::Object(fields))])).to_string())
}

/// The field that holds a list of such queries, each query, and whether one came by itself.
#[pyfunction]
pub fn queries_json(queries: &Bound<PyAny>, metric: &str, dim: usize) -> PyResult<(&'static str, Vec<String>, bool)> {
    let kind = row_kind(metric)?;
    let queries = Queries::of_kind(queries, kind, dim)?;
    let (name, rows) = rows(queries.content().or_raise()?, kind);
    Ok((name, rows.iter().map(Json::to_string).collect(), queries.is_flat()))
}

/// Ids as built-in values in one list, and the shape that they came in.
#[pyfunction]
pub fn shaped_ids<'py>(ids: &Bound<'py, PyAny>) -> PyResult<(Vec<Bound<'py, PyAny>>, Vec<usize>)> {
    let (all, shape) = extract_shaped_ids(ids)?;
    Ok((all.into_iter().map(|id| to_object(ids.py(), &id.into())).collect::<PyResult<_>>()?, shape))
}

/// The value that the service wrote as this JSON, with its own type.
#[pyfunction]
pub fn untagged<'py>(py: Python<'py>, json: &str) -> PyResult<Bound<'py, PyAny>> {
    to_object(py, &Value::parse_json(json).or_raise()?)
}
