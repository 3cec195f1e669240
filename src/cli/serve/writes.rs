//! The bodies of `/append`, `/update`, `/delete` and `/transaction`, as transactions. `openapi.json` describes them.

use std::sync::Arc;

use axum::http::header;
use axum::http::request::Parts;
use lshdb::table::{Columns, IdType, Payloads};
use lshdb::{Records, RowKind, Store, Transaction};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::answers::ARROW_STREAM;
use super::exchange::Received;
use super::failure::{Failure, Result};
use super::json::{self, Condition, Ids, field, is_list, list, parse};
use super::limits::Limits;
use super::payloads::GivenPayloads;

/// JSON is turned into rows this many at a time, so that those of a large write can wait on the disk.
const ROWS_AT_ONCE: usize = 1024;
/// A row that lacks a column takes no room in JSON, but a value's room in memory. A write has one value for this many bytes of its limit.
const BYTES_PER_VALUE: usize = 16;
const LONGEST_KEY: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Append,
    Update,
    Delete,
    Transaction,
}

/// What a request to write says apart from its body.
pub struct Write {
    kind: Kind,
    pub is_arrow: bool,
    /// The URL's query, which holds the fields that an Arrow stream cannot.
    query: String,
    /// The key and the sequence number that make it safe to send again.
    once: Option<(Vec<u8>, u64)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Append<'a> {
    #[serde(borrow)]
    vectors: Option<&'a RawValue>,
    texts: Option<&'a RawValue>,
    sets: Option<&'a RawValue>,
    ids: Option<&'a RawValue>,
    payloads: Option<&'a RawValue>,
    upsert: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Update<'a> {
    #[serde(borrow)]
    ids: &'a RawValue,
    payloads: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Delete<'a> {
    #[serde(borrow)]
    ids: Option<&'a RawValue>,
    r#where: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Step<'a> {
    #[serde(borrow)]
    Append(Append<'a>),
    Update(Update<'a>),
    Delete(Delete<'a>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Steps<'a> {
    #[serde(borrow)]
    steps: Vec<&'a RawValue>,
}

/// A transaction that is being filled.
struct Changes<'a> {
    store: &'a Store,
    transaction: Transaction,
    ids: Ids,
    values_left: usize,
}

impl Write {
    pub fn new(kind: Kind, head: &Parts) -> Result<Self> {
        let header = |name: &str| head.headers.get(name).map(|value| value.as_bytes());
        let sequence = header("idempotency-sequence").map(|text| str::from_utf8(text).ok()?.parse().ok());
        let once = match (header("idempotency-key"), sequence) {
            (None, None) => None,
            (Some(key), None | Some(Some(_))) if (1..=LONGEST_KEY).contains(&key.len()) => {
                Some((key.to_vec(), sequence.flatten().unwrap_or(0)))
            }
            _ => {
                return Err(Failure::bad_request(format!(
                    "Idempotency-Key takes 1 to {LONGEST_KEY} bytes, and Idempotency-Sequence a whole number to go with it"
                )));
            }
        };
        let is_arrow = header(header::CONTENT_TYPE.as_str()).is_some_and(|it| it.starts_with(ARROW_STREAM.as_bytes()));
        Ok(Write { kind, is_arrow, query: head.uri.query().unwrap_or_default().to_owned(), once })
    }

    pub fn transaction(&self, store: &Store, body: &Arc<Received>, limits: &Limits) -> Result<Transaction> {
        let (ids, values_left) =
            (Ids { are_text: store.has_text_ids()? }, (limits.max_write / BYTES_PER_VALUE).max(1 << 20));
        let (mut changes, bytes) = (Changes { store, transaction: store.transaction(), ids, values_left }, &body.bytes);
        match self.kind {
            _ if self.is_arrow => changes.read_arrow(self, body, limits)?,
            _ if bytes.starts_with(&[0xff; 4]) => {
                return Err(Failure::bad_request(format!("an Arrow stream needs \"Content-Type: {ARROW_STREAM}\"")));
            }
            _ if !self.query.is_empty() => return Err(Failure::bad_request("with JSON, give every field in the body")),
            Kind::Append => changes.append(parse(bytes)?)?,
            Kind::Update => changes.update(parse(bytes)?)?,
            Kind::Delete => changes.delete(parse(bytes)?)?,
            Kind::Transaction => {
                for (number, step) in parse::<Steps>(bytes)?.steps.into_iter().enumerate() {
                    changes.step(step).map_err(|failure| failure.at(format_args!("step {number}")))?;
                }
            }
        }
        if let Some((key, sequence)) = &self.once {
            let content = [&[self.kind as u8][..], blake3::hash(bytes).as_bytes(), self.query.as_bytes()].concat();
            changes.transaction.once(key, *sequence, &content);
        }
        Ok(changes.transaction)
    }
}

impl Changes<'_> {
    fn step(&mut self, step: &RawValue) -> Result<()> {
        match field("it", step)? {
            Step::Append(append) => self.append(append),
            Step::Update(update) => self.update(update),
            Step::Delete(delete) => self.delete(delete),
        }
    }

    fn add(&mut self, records: &Records, upsert: bool) -> lshdb::Result<()> {
        if upsert { self.transaction.upsert(records.batch()?) } else { self.transaction.append(records.batch()?) }
    }

    fn append(&mut self, Append { vectors, texts, sets, ids, payloads, upsert }: Append) -> Result<()> {
        let rows = match (vectors, texts, sets) {
            (Some(rows), None, None) | (None, Some(rows), None) | (None, None, Some(rows)) => {
                list("the list of rows", rows)?
            }
            _ => return Err(Failure::bad_request("give one of vectors, texts and sets")),
        };
        let ids = ids.map(|ids| self.ids.each("ids", ids)).transpose()?;
        if let Some(ids) = ids.as_ref().filter(|ids| ids.len() != rows.len()) {
            return Err(Failure::bad_request(format!("there are {} rows but {} ids", rows.len(), ids.len())));
        }
        let (payloads, kind) = (GivenPayloads::new(payloads, rows.len())?, self.store.metric().row_kind());
        for start in (0..rows.len()).step_by(ROWS_AT_ONCE) {
            let piece = start..rows.len().min(start + ROWS_AT_ONCE);
            let mut records = Records::new(if vectors.is_some() { self.store.dim() } else { 0 });
            for row in piece.clone() {
                let pushed = match vectors {
                    Some(_) => json::push_vector(rows[row].get(), kind, &mut records),
                    None => json::document(rows[row]).map(|document| records.documents.push(document)),
                };
                pushed.map_err(|failure| failure.at(format_args!("row {row}")))?;
            }
            records.ids = ids.as_ref().map(|ids| ids[piece.clone()].to_vec());
            records.payloads = payloads.columns(piece, &mut self.values_left)?;
            self.add(&records, upsert == Some(true)).map_err(Failure::of_write)?;
        }
        Ok(())
    }

    fn update(&mut self, Update { ids, payloads }: Update) -> Result<()> {
        let is_one = !is_list(ids);
        let ids = self.ids.one_or_each(ids)?;
        let payloads =
            if is_one { GivenPayloads::Rows(vec![payloads]) } else { GivenPayloads::new(Some(payloads), ids.len())? };
        for (ids, start) in ids.chunks(ROWS_AT_ONCE).zip((0..).step_by(ROWS_AT_ONCE)) {
            let columns = payloads.columns(start..start + ids.len(), &mut self.values_left)?;
            self.transaction.update(ids, &columns).map_err(Failure::of_write)?;
        }
        Ok(())
    }

    fn delete(&mut self, Delete { ids, r#where, params }: Delete) -> Result<()> {
        match (ids, Condition { r#where, params, among: None }.filter(self.ids)?) {
            (Some(ids), None) => self.transaction.delete(&self.ids.one_or_each(ids)?),
            (None, Some(filter)) => self.transaction.delete_where(&filter),
            _ => return Err(Failure::bad_request("give either ids, or where with its params")),
        }
        Ok(())
    }

    /// A table with ids, rows and payloads. As a transaction, it replaces the rows that meet a condition.
    fn read_arrow(&mut self, Write { kind, query, .. }: &Write, body: &Arc<Received>, limits: &Limits) -> Result<()> {
        let has_rows = matches!(kind, Kind::Append | Kind::Transaction);
        let (mut columns, mut upsert, mut condition, mut params) = (Columns::default(), false, None, None);
        columns.kind = Some(if has_rows { self.store.metric().row_kind() } else { RowKind::Documents });
        columns.id_type = (self.ids.are_text == Some(true)).then_some(IdType::String);
        columns.without_rows = !has_rows;
        columns.payloads = if *kind == Kind::Delete { Payloads::None } else { Payloads::All };
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()).into_owned() {
            match (&*name, &*value) {
                ("id_column", _) => columns.id = Some(value),
                ("vector_column", _) if has_rows => columns.vector = Some(value),
                ("text_column", _) if has_rows => columns.text = Some(value),
                ("set_column", _) if has_rows => columns.set = Some(value),
                ("payloads", "all") if *kind != Kind::Delete => {}
                ("payloads", names) if *kind != Kind::Delete => {
                    columns.payloads = Payloads::Named(names.split_terminator(',').map(str::to_owned).collect());
                }
                ("upsert", "true" | "false") if has_rows => upsert = value == "true",
                ("where", _) if *kind == Kind::Transaction => condition = Some(value),
                ("params", _) if *kind == Kind::Transaction => params = Some(parse::<Box<RawValue>>(value.as_bytes())?),
                _ => {
                    return Err(Failure::bad_request(format!(
                        "this path does not take {name}={value}; see /openapi.json"
                    )));
                }
            }
        }
        match condition {
            Some(condition) => self.transaction.delete_where(&json::sql(&condition, params.as_deref())?),
            None if params.is_some() => return Err(Failure::bad_request("params go with where")),
            None => {}
        }
        let take = |records: Records| match (kind, &records.ids) {
            (Kind::Append | Kind::Transaction, _) => self.add(&records, upsert),
            (Kind::Update, _) => self.transaction.update_from(&records),
            (Kind::Delete, Some(ids)) => {
                self.transaction.delete(ids);
                Ok(())
            }
            (Kind::Delete, None) => Err(lshdb::Error::Input("the table has no ids; name them with id_column".into())),
        };
        lshdb::input::read_arrow(Shared(body.clone()), &columns, limits.max_write, take).map_err(Failure::of_write)
    }
}

struct Shared(Arc<Received>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}
