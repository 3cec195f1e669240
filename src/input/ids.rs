//! Lists of ids: a `.npy` array, or text with one id a line.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use npyz::{Deserialize, TypeChar};

use super::npy::{Array, MAGIC, open_array};
use super::{in_file, open_seekable};
use crate::types::{Id, IoContext, Result};

/// Reads one id for each row, from a `.npy` array of integers or strings, or from text with one id a line.
///
/// Lines are integers if every one is an integer in its plain spelling, and strings otherwise, so `007` stays `007`.
/// Empty lines are skipped.
pub fn read_ids(path: impl AsRef<Path>) -> Result<Vec<Id>> {
    let path = path.as_ref();
    let (mut file, mut start) = (open_seekable(path)?, Vec::new());
    (&mut file).take(MAGIC.len() as u64).read_to_end(&mut start).and_then(|_| file.rewind()).doing("read", path)?;
    if start == MAGIC { from_array(file, path) } else { from_lines(file, path) }
}

fn from_array(file: File, path: &Path) -> Result<Vec<Id>> {
    fn read<T: Deserialize>(array: Array, path: &Path) -> Result<Vec<T>> {
        array.into_vec().map_err(|error| in_file(path, error))
    }
    fn integers<T: Deserialize + Into<i128>>(array: Array, path: &Path) -> Result<Vec<Id>> {
        let id = |(row, value): (usize, i128)| {
            u64::try_from(value)
                .map(Id::Int)
                .map_err(|_| in_file(path, format!("the id of row {row} is {value}; ids cannot be negative")))
        };
        read::<T>(array, path)?.into_iter().map(Into::into).enumerate().map(id).collect()
    }
    let (array, plain) = open_array(file, path)?;
    if !matches!(array.shape(), [_] | [_, 1]) || plain.size_field() == 0 {
        return Err(in_file(
            path,
            format!("expected one id a row, found an array of {plain} with shape {:?}", array.shape()),
        ));
    }
    match (plain.type_char(), plain.size_field()) {
        (TypeChar::Uint, 1) => integers::<u8>(array, path),
        (TypeChar::Uint, 2) => integers::<u16>(array, path),
        (TypeChar::Uint, 4) => integers::<u32>(array, path),
        (TypeChar::Uint, 8) => integers::<u64>(array, path),
        (TypeChar::Int, 1) => integers::<i8>(array, path),
        (TypeChar::Int, 2) => integers::<i16>(array, path),
        (TypeChar::Int, 4) => integers::<i32>(array, path),
        (TypeChar::Int, 8) => integers::<i64>(array, path),
        (TypeChar::UnicodeStr | TypeChar::ByteStr, _) => {
            Ok(read::<String>(array, path)?.into_iter().map(Id::Text).collect())
        }
        _ => Err(in_file(path, format!("ids must be integers or strings, not of type {plain}"))),
    }
}

fn from_lines(file: File, path: &Path) -> Result<Vec<Id>> {
    let mut bytes = Vec::new();
    DecodeReaderBytes::new(file).read_to_end(&mut bytes).doing("read", path)?;
    let text = String::from_utf8_lossy(&bytes);
    let mut ids = Vec::new();
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    for (line, number) in lines.zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let refuse = |problem: &str| {
            Err(in_file(path, format!("line {number}, {:?}, {problem}", line.chars().take(60).collect::<String>())))
        };
        if line.contains(['\u{fffd}', '\0']) {
            return refuse("is not UTF-8; save the file as UTF-8");
        }
        // Trimming could change an id that really has them, and keeping them would silently make "7 " a string.
        if line.trim() != line {
            return refuse("has spaces around it; remove them, or give the ids as a .npy array of strings");
        }
        ids.push(line);
    }
    let integers: Option<Vec<Id>> = ids.iter().map(|line| Id::parse_int(line).map(Id::Int)).collect();
    Ok(integers.unwrap_or_else(|| ids.into_iter().map(Id::from).collect()))
}
