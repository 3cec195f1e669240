//! Bytes to types and back, on slices. `format-spec/README.md` describes the same thing in words.

mod calibration;
mod directory;
mod envelope;
mod manifest;
pub mod postings;
mod sums;

pub use calibration::{Calibration, Curve, Effort, Point};
pub use directory::{Entry, Kind, decode_directory, encode_directory};
pub use envelope::{Digest, ENVELOPE_BYTES, Footer, Header, Refusal, VERSION};
pub use manifest::{IdKind, Manifest, Meta};
pub use sums::{BLOCK, SUM_BYTES, block_sums, levels};

/// A variable-length record, in postcard's encoding.
pub fn encode_record(record: &impl serde::Serialize) -> std::io::Result<Vec<u8>> {
    postcard::to_stdvec(record).map_err(std::io::Error::other)
}

/// `None` unless the bytes are exactly one record.
pub fn decode_record<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::take_from_bytes(bytes).ok().and_then(|(record, rest)| rest.is_empty().then_some(record))
}
