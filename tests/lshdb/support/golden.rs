//! What an index holds and answers, as the JSON beside each golden file. The example that wrote them includes this.

use lshdb::{Batch, Document, Id, Index, Item, Query, Records, Route, Rows, Value};
use serde_json::{Value as Json, json};

pub const K: usize = 3;

fn floats(values: &[f32]) -> Json {
    hex::encode(values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>()).into()
}

fn id(id: &Id) -> Json {
    id.as_int().map_or_else(|| id.to_string().into(), Json::from)
}

fn value(value: &Value) -> Json {
    match value {
        Value::Bool(value) => json!({ "bool": value }),
        Value::Int(value) => json!({ "integer": value.to_string() }),
        Value::Float(value) => json!({ "float": hex::encode(value.to_le_bytes()) }),
        Value::Text(value) => json!({ "text": value }),
        Value::Bytes(value) => json!({ "bytes": hex::encode(value) }),
        Value::Date(days) => json!({ "date": days }),
        Value::Timestamp { nanos, is_utc } => json!({ "timestamp": nanos.to_string(), "is_utc": is_utc }),
        Value::Decimal(value) => json!({ "decimal": value }),
        Value::Json(value) => json!({ "json": value }),
        _ => Json::Null,
    }
}

pub fn content(records: &Records, row: usize) -> Json {
    let item = |item: &Item| match item {
        Item::Int(number) => json!(*number as i64),
        Item::Text(text) => json!(text),
    };
    match records.documents.get(row) {
        None => json!({ "vector": floats(&records.values[row * records.dim..][..records.dim]) }),
        Some(Document::Text(text)) => json!({ "text": text }),
        Some(Document::Set(items)) => json!({ "set": items.iter().map(item).collect::<Vec<_>>() }),
    }
}

/// The one row that `content` describes.
pub fn parse(content: &Json) -> Records {
    if let Some(vector) = content["vector"].as_str() {
        let values: Vec<f32> =
            hex::decode(vector).unwrap().as_chunks().0.iter().map(|&v| f32::from_le_bytes(v)).collect();
        return Batch::from(Rows::new(&values, values.len()).unwrap()).into();
    }
    let item = |item: &Json| {
        item.as_str().map_or_else(|| Item::Int(item.as_i64().unwrap().into()), |text| Item::Text(text.into()))
    };
    let set = || Document::Set(content["set"].as_array().unwrap().iter().map(item).collect());
    Batch::from(&[content["text"].as_str().map_or_else(set, Document::from)][..]).into()
}

/// Every row in order, with its id and the payloads that are not null.
pub fn rows(index: &Index) -> Vec<Json> {
    let mut rows = Vec::new();
    let take = |records: Records| {
        rows.extend(records.ids.iter().flatten().enumerate().map(|(row, own)| {
            let payload = records.payloads.iter().map(|column| (column.name.clone(), value(&column.values[row])));
            let mut described = content(&records, row);
            (described["id"], described["payload"]) =
                (id(own), payload.filter(|(_, value)| !value.is_null()).collect());
            described
        }));
        Ok(())
    };
    index.records(take).unwrap();
    rows
}

/// The query's bucket in each table, and its codes.
pub fn keys(index: &Index, query: &Records) -> Json {
    let hashes = index.hash(query.batch().unwrap().content()).unwrap().remove(0);
    let buckets: Vec<_> = hashes.keys.iter().map(|key| key.bucket).collect();
    json!({ "buckets": buckets, "codes": hashes.codes.iter().map(|code| hex::encode(&code.bytes)).collect::<Vec<_>>() })
}

pub fn answer(index: &Index, query: &Records, route: Route) -> Json {
    let options = Query::nearest(K).recall(0.99).route(route);
    let found = index.search_batch(query.batch().unwrap().content(), &options).unwrap().remove(0);
    json!({ "ids": found.ids.iter().map(id).collect::<Vec<_>>(), "distances": floats(&found.distances) })
}
