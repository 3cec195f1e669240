//! Hive's partitions: a folder named `lang=en` gives a column to every row under it.

use std::ffi::OsStr;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::io::input::{ReadOptions, Reader, delimited};
use crate::io::table::cells::Ids;
use crate::io::table::{Columns, Payloads};
use crate::types::{Column, Error, Result, Value};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A column's name, and its value as text.
#[derive(Debug, Clone)]
pub struct Pair {
    pub key: String,
    pub value: Option<String>,
    /// Whether a schema says that the value is text, whatever it looks like.
    pub is_text: bool,
}

impl Pair {
    pub fn parse(folder: &OsStr) -> Option<Pair> {
        let (key, value) = folder.to_str()?.split_once('=').filter(|(key, _)| !key.is_empty())?;
        let plain = |text| percent_decode_str(text).decode_utf8().map_or(String::from(text), Into::into);
        Some(Pair { key: plain(key), value: (value != NULL).then(|| plain(value)), is_text: false })
    }

    pub fn folder(&self) -> String {
        let [key, value] =
            [&self.key, self.value.as_deref().unwrap_or(NULL)].map(|text| utf8_percent_encode(text, ESCAPED));
        format!("{key}={value}")
    }
}

/// The partitions that lie directly above a path as it is written, the outermost first.
pub fn above(path: &Path) -> Vec<Pair> {
    let mut pairs: Vec<Pair> = path.iter().rev().skip(1).map_while(Pair::parse).collect();
    pairs.reverse();
    pairs
}

/// Gives each file every key, with values of the type that they would have together in a column of CSV.
pub fn typed(files: &[Vec<Pair>], text_keys: &[String]) -> Vec<Vec<(String, Value)>> {
    let (mut keys, mut partitions) = (Vec::new(), vec![Vec::new(); files.len()]);
    for Pair { key, .. } in files.iter().flatten() {
        if keys.contains(&key) {
            continue;
        }
        keys.push(key);
        let pairs: Vec<Option<&Pair>> = files.iter().map(|pairs| pairs.iter().rfind(|pair| pair.key == *key)).collect();
        let texts: Vec<&str> =
            pairs.iter().map(|pair| pair.and_then(|pair| pair.value.as_deref()).unwrap_or("")).collect();
        for ((partition, pair), value) in partitions.iter_mut().zip(pairs).zip(delimited::typed_column(&texts)) {
            let text = pair.filter(|pair| pair.is_text || text_keys.contains(key)).and_then(|pair| pair.value.clone());
            partition.push((key.clone(), text.map_or(value, Value::Text)));
        }
    }
    partitions
}

pub fn is_payload(key: &str, columns: &Columns) -> bool {
    match &columns.payloads {
        Payloads::None => false,
        Payloads::Named(names) | Payloads::Among(names) => names.iter().any(|name| name == key),
        Payloads::All => !is_id(key, columns),
    }
}

pub fn is_id(key: &str, columns: &Columns) -> bool {
    !columns.without_ids && key == columns.id.as_deref().unwrap_or("id")
}

/// The options for the file itself, which need not have the columns of its partition.
pub fn file_options(options: &ReadOptions, partition: &[(String, Value)]) -> ReadOptions {
    let (asked, mut options) = (&options.columns, options.clone());
    let (columns, is_key) = (&mut options.columns, |name: &String| partition.iter().any(|(key, _)| key == name));
    columns.partition_keys = partition.iter().map(|(key, _)| (key.clone(), is_payload(key, asked))).collect();
    if let Payloads::Named(names) | Payloads::Among(names) = &mut columns.payloads {
        names.retain(|name| !is_key(name));
        if names.is_empty() {
            columns.payloads = Payloads::None;
        }
    }
    columns.without_ids |= columns.id.take_if(|name| is_key(name)).is_some();
    options
}

/// A file's rows, with the columns of its partition. A column that the file has itself is taken from the file.
pub fn reader(mut file: Reader, partition: &[(String, Value)], asked: &Columns) -> Result<Reader> {
    let id = partition.iter().find(|(key, _)| is_id(key, asked)).map(|(key, value)| {
        let id = Ids::new(asked.id_type).make(value.clone());
        id.map_err(|problem| Error::Input(format!("partition {key:?}: {problem}")))
    });
    let id = id.transpose()?;
    let payloads: Vec<_> = partition.iter().filter(|(key, _)| is_payload(key, asked)).cloned().collect();
    let order = if let Payloads::Named(names) = &asked.payloads { names.clone() } else { Vec::new() };
    file.outline.notes.extend(payloads.iter().map(|(key, _)| format!("the payload {key:?} is a partition")));
    Ok(Reader::new(file.outline, move || {
        let Some((mut records, rounded)) = (file.next)()? else { return Ok(None) };
        let rows = records.len();
        if let Some(id) = &id {
            records.ids.get_or_insert_with(|| vec![id.clone(); rows]);
        }
        for (key, value) in &payloads {
            if records.payloads.iter().all(|column| column.name != *key) {
                records.payloads.push(Column::new(key, vec![value.clone(); rows]));
            }
        }
        records.payloads.sort_by_key(|column| order.iter().position(|name| *name == column.name));
        Ok(Some((records, rounded)))
    }))
}
