//! Bytes to types and back, on slices. `format-spec/README.md` describes the same thing in words.

mod calibration;
pub mod column_index;
pub mod column_key;
mod directory;
mod envelope;
pub mod id_filter;
pub mod key_filter;
mod manifest;
pub mod postings;
pub mod recipe;
mod sums;

pub use calibration::{Band, Calibration, MISSED, TIERS};
pub use directory::{DIRECTORY_BYTES, Entry, SegmentKind, decode_directory, recover_directory};
pub use envelope::{Digest, ENVELOPE_BYTES, Footer, Header, Refusal, VERSION};
pub use manifest::{IdKind, Manifest, Meta, Shape};
pub use recipe::*;
pub use sums::{BLOCK, SUM_BYTES, block_sums, levels};

use crate::types::Value;

/// A variable-length record, in postcard's encoding.
pub fn encode_record(record: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    append_record(record, &mut bytes);
    bytes
}

pub fn append_record(record: &impl serde::Serialize, out: &mut Vec<u8>) {
    // It fails only on a sequence of unknown length, which no record has, or if the writer does.
    let _ = postcard::to_io(record, out);
}

/// `None` unless the bytes are exactly one record.
pub fn decode_record<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::take_from_bytes(bytes).ok().and_then(|(record, rest)| rest.is_empty().then_some(record))
}

/// The record of parameters that is the format's choice number `choice`, if `bytes` are one.
pub fn decode_parameters<T: serde::de::DeserializeOwned>(choice: u8, bytes: &[u8]) -> Option<T> {
    bytes.strip_prefix(&[choice]).and_then(decode_record)
}

/// Appends a payload's value. Null takes no bytes.
pub fn encode_value(value: &Value, out: &mut Vec<u8>) {
    if !matches!(value, Value::Null | Value::Absent) {
        append_record(value, out);
    }
}

pub fn decode_value(bytes: &[u8]) -> Option<Value> {
    if bytes.is_empty() { Some(Value::Null) } else { decode_record(bytes) }
}
