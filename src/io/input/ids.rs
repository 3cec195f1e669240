//! Lists of ids: a `.npy` array, or text with one id a line.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use npyz::{Deserialize, NpyFile, TypeChar};

use super::format::NPY_MAGIC;
use super::guard::guarded;
use super::npy::open_array;
use super::{in_file, open_seekable, unreadable};
use crate::io::table::IdType;
use crate::types::{Error, Id, IoContext, Result, ensure};

/// Reads one id for each row, from a `.npy` array of integers or strings, or from text with one id a line.
///
/// Lines are integers if every one is an integer in its plain spelling, and strings otherwise, so `007` stays `007`.
/// Empty lines are skipped. Lines that may not be meant as they stand, such as the rows of a table, are refused.
pub fn read_ids(path: impl AsRef<Path>) -> Result<Vec<Id>> {
    read_ids_as(path, None)
}

/// As [`read_ids`], and converted to a type. As strings, lines are never tidied, so `17` is not found for `17 `.
pub fn read_ids_as(path: impl AsRef<Path>, asked: Option<IdType>) -> Result<Vec<Id>> {
    let path = path.as_ref();
    let (mut file, mut start) = (open_seekable(path)?, Vec::new());
    (&mut file).take(NPY_MAGIC.len() as u64).read_to_end(&mut start).and_then(|_| file.rewind()).doing("read", path)?;
    let convert = |id: Id| match (&id, asked) {
        (Id::Int(number), Some(IdType::String)) => Ok(number.to_string().into()),
        (Id::Text(text), Some(IdType::Integer)) => Id::parse_int(text)
            .map(Id::Int)
            .ok_or_else(|| in_file(path, format!("the id {text:?} is not a plain integer"))),
        _ => Ok(id),
    };
    let ids = guarded(path, || if start == NPY_MAGIC { from_array(file) } else { from_lines(file, path, asked) });
    ids?.into_iter().map(convert).collect()
}

fn from_array(mut file: File) -> Result<Vec<Id>> {
    type Array = NpyFile<BufReader<File>>;
    fn integers<T: Deserialize + Into<i128>>(array: Array) -> Result<Vec<Id>> {
        let id = |(value, row): (i128, u64)| {
            ensure!(value >= 0, "the id of row {row} is {value}; ids cannot be negative");
            Ok(Id::Int(value as u64))
        };
        array.into_vec::<T>().map_err(unreadable)?.into_iter().map(Into::into).zip(0..).map(id).collect()
    }
    let (header, plain, start) = open_array(&file)?;
    let shape = header.shape();
    ensure!(
        matches!(shape, [_] | [_, 1]) && plain.size_field() > 0,
        "expected one id a row, found an array of {plain} with shape {shape:?}"
    );
    file.seek(SeekFrom::Start(start)).map_err(unreadable)?;
    let array = NpyFile::with_header(header, BufReader::new(file));
    match (plain.type_char(), plain.size_field()) {
        (TypeChar::Uint, 1) => integers::<u8>(array),
        (TypeChar::Uint, 2) => integers::<u16>(array),
        (TypeChar::Uint, 4) => integers::<u32>(array),
        (TypeChar::Uint, 8) => integers::<u64>(array),
        (TypeChar::Int, 1) => integers::<i8>(array),
        (TypeChar::Int, 2) => integers::<i16>(array),
        (TypeChar::Int, 4) => integers::<i32>(array),
        (TypeChar::Int, 8) => integers::<i64>(array),
        (TypeChar::UnicodeStr | TypeChar::ByteStr, _) => {
            Ok(array.into_vec().map_err(unreadable)?.into_iter().map(Id::Text).collect())
        }
        _ => Err(Error::Input(format!("ids must be integers or strings, not of type {plain}"))),
    }
}

fn from_lines(file: File, path: &Path, asked: Option<IdType>) -> Result<Vec<Id>> {
    let mut bytes = Vec::new();
    DecodeReaderBytes::new(file).read_to_end(&mut bytes).doing("read", path)?;
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    let lines = text.split(if text.contains('\n') { '\n' } else { '\r' }).map(|line| line.trim_end_matches('\r'));
    let is_filled = |(line, _): &(&str, usize)| !line.trim_ascii().is_empty();
    let (lines, numbers): (Vec<&str>, Vec<usize>) = lines.zip(1..).filter(is_filled).unzip();
    let integer = |line: &&str| Id::parse_int(line.trim_ascii()).filter(|_| asked != Some(IdType::String)).map(Id::Int);
    if let Some(integers) = lines.iter().map(integer).collect() {
        return Ok(integers);
    }
    let is_table = path.extension().is_some_and(|end| ["csv", "tsv"].iter().any(|name| end.eq_ignore_ascii_case(name)));
    let Some((at, problem)) = first_ambiguous(&lines, is_table) else {
        return Ok(lines.into_iter().map(Id::from).collect());
    };
    let shown: String = lines[at].chars().take(60).collect();
    Err(Error::Input(format!("line {}, {shown:?}, {problem}, or give the ids as a .npy array of strings", numbers[at])))
}

/// The first line that should not be taken for a string id as it stands, and why. Tidying it could change an id that
/// really is so, and keeping it would silently store one that the user never looks up.
fn first_ambiguous(lines: &[&str], is_table: bool) -> Option<(usize, &'static str)> {
    const SEPARATORS: [char; 3] = [',', ';', '\t'];
    let first = |is: fn(&str) -> bool, problem| Some((lines.iter().position(|line| is(line))?, problem));
    let all = |is: fn(&str) -> bool| lines.iter().all(|line| is(line));
    let is_whole = |line: &str| line.parse::<f64>().is_ok_and(|number| number.fract() == 0.0);
    let is_field = |line: &str| line.ends_with(SEPARATORS) || (line.starts_with('"') && line.ends_with('"'));

    let garbled = first(|line| line.contains(['\u{fffd}', '\0']), "is not UTF-8 text; save the file as UTF-8");
    let broken = || first(|line| line.contains('\r'), "has a line end of another kind in it; use one kind");
    let padded = || first(|line| line.trim() != line, "has spaces around it; remove them");
    let float = || first(|line| line.contains('.'), "is a whole number written as a float; write plain integers");
    let row = || {
        let problem = "has the quotes or separators of a table; write one bare id a line in a .txt file";
        first(|line| line.starts_with('"') || line.contains(SEPARATORS), problem)
    };
    garbled
        .or_else(broken)
        .or_else(padded)
        .or_else(|| all(is_whole).then(float)?)
        .or_else(|| (is_table || all(is_field)).then(row)?)
}
