//! Reads input files through the library.

use lshdb::input::{ReadOptions, Source};
use lshdb::table::{Kind, Payloads};
use lshdb::{Records, Result};

use super::Folder;

pub fn reading(kind: Option<Kind>, payloads: Payloads) -> ReadOptions {
    let mut options = ReadOptions::default();
    (options.columns.kind, options.columns.payloads) = (kind, payloads);
    options
}

pub fn read_with(name: &str, bytes: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Records> {
    let folder = Folder::new();
    Source::open(&[folder.write(name, bytes)], options)?.read_all()
}

pub fn vectors_in(name: &str, bytes: impl AsRef<[u8]>) -> Result<Records> {
    read_with(name, bytes, &reading(Some(Kind::Vectors), Payloads::None))
}

/// With every other column as a payload.
pub fn all_in(name: &str, bytes: impl AsRef<[u8]>) -> Result<Records> {
    read_with(name, bytes, &reading(None, Payloads::All))
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// Rows of `dim` values of `size` bytes, each after its length.
pub fn vecs(values: &[u8], dim: u32, size: usize) -> Vec<u8> {
    values.chunks(dim as usize * size).flat_map(|row| [&dim.to_le_bytes(), row].concat()).collect()
}

/// The same rows after their counts.
pub fn bin(values: &[u8], dim: u32, size: usize) -> Vec<u8> {
    [&((values.len() / size) as u32 / dim).to_le_bytes(), &dim.to_le_bytes(), values].concat()
}

pub fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
