//! NumPy's `.npy` files.

use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek, SeekFrom, Write};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};

use super::arrays::rows_and_dim;
use super::format::NPY_MAGIC;
use super::kept::{Rows, copy_rows, count_kept};
use super::matrix::{Matrix, Number};
use super::{ReadOptions, Reader, unreadable};
use crate::io::export::{Sink, npy_header};
use crate::types::{Error, Result, ensure};

/// NumPy itself refuses longer headers.
const MOST_HEADER_BYTES: u64 = 10_000;
const NOT_NPY: &str = "not a .npy file as numpy.save writes";
const NOT_PLAIN: &str = "the array holds Python objects or records; convert it with astype first";

/// Refuses, by a file's first bytes, what the parser would take on trust: it allocates the length that a header
/// claims, recurses into its brackets, and multiplies out its shape unchecked.
fn screen_header(start: &[u8]) -> Result<(), &'static str> {
    let text = match start.strip_prefix(NPY_MAGIC) {
        Some(&[1, _, a, b, ref rest @ ..]) => rest.get(..u16::from_le_bytes([a, b]).into()),
        Some(&[_, _, a, b, c, d, ref rest @ ..]) => rest.get(..u32::from_le_bytes([a, b, c, d]) as usize),
        Some(_) => None,
        None if start.is_empty() => return Err("the file is empty"),
        None if start.starts_with(b"PK") => return Err("a .npz or other zip archive; unpack the .npy file from it"),
        None => return Err(NOT_NPY),
    };
    let text = String::from_utf8_lossy(text.ok_or("the header is cut short or damaged")?);
    // The dictionary, the shape, and at most a unit of time.
    if text.matches(['{', '(', '[']).count() > 3 {
        return Err(NOT_PLAIN);
    }
    let sides = text.rsplit('(').next().unwrap_or_default().split(|c: char| !c.is_ascii_digit());
    let values = sides.filter_map(|side| side.parse::<u64>().ok()).try_fold(1u64, |n, side| n.checked_mul(side.max(1)));
    values.map(drop).ok_or("the header gives an impossible shape")
}

/// The header of an array of plain values, their type, and where they start. The file is exactly as long as it says.
pub(super) fn open_array(file: &File) -> Result<(NpyHeader, TypeStr, u64)> {
    let (found, mut start) = (file.metadata().map_err(unreadable)?.len(), Vec::new());
    file.take(MOST_HEADER_BYTES).read_to_end(&mut start).map_err(unreadable)?;
    screen_header(&start).map_err(|problem| Error::Input(problem.into()))?;
    let mut reader = Cursor::new(start);
    let header = NpyHeader::from_reader(&mut reader).map_err(|error| Error::Input(format!("{NOT_NPY} ({error})")))?;
    let plain = match header.dtype() {
        DType::Plain(plain) if !plain.uses_pickled_array() => plain,
        _ => return Err(Error::Input(NOT_PLAIN.into())),
    };
    let values = header.shape().iter().fold(1u128, |values, &side| values.saturating_mul(side.into()));
    let start = reader.position();
    let expected = values.saturating_mul(plain.num_bytes().unwrap_or(0) as u128).saturating_add(start.into());
    let cause = if expected > u128::from(found) { "truncated" } else { "there is more after the first array" };
    ensure!(expected == u128::from(found), "{cause}: expected {expected} bytes, found {found}");
    Ok((header, plain, start))
}

/// The vectors of a `.npy` file of any float or integer type, byte order and memory order.
pub(super) fn reader(file: File, options: &ReadOptions) -> Result<Reader> {
    let (header, plain, start) = open_array(&file)?;
    let (rows, dim) = rows_and_dim("an array", header.shape(), options)?;
    let name = match plain.type_char() {
        TypeChar::Bool => "BOOL".to_owned(),
        TypeChar::Uint | TypeChar::Int | TypeChar::Float => format!("{}{}", plain.type_char(), 8 * plain.size_field()),
        _ => String::new(),
    };
    let number = Number::named(&name.to_uppercase())
        .ok_or_else(|| Error::Input(format!("expected integers or floats of up to 64 bits, found type {plain}")))?;
    let (is_column_major, is_big_endian) = (header.order() == Order::Fortran, plain.endianness() == Endianness::Big);
    Ok(Matrix { is_column_major, is_big_endian, ..Matrix::new(start, rows, dim, number) }.reader(file, None))
}

/// The kept rows, in the array's own type and order.
pub(super) fn keep(mut file: File, rows: Rows, sink: &mut Sink) -> Result<()> {
    let (array, plain, start) = open_array(&file)?;
    let dim = array.shape().get(1).map_or(1, |&dim| dim as usize);
    let (by_column, size) = (array.order() == Order::Fortran, plain.num_bytes().unwrap_or(0));
    let shape = [count_kept(rows), dim];
    let header = npy_header(&plain.to_string(), by_column, &shape[..array.shape().len()]);
    sink.write_all(&header).and_then(|()| file.seek(SeekFrom::Start(start))).map_err(unreadable)?;
    let (mut file, (runs, row_bytes)) = (BufReader::new(file), if by_column { (dim, size) } else { (1, dim * size) });
    (0..runs).try_for_each(|_| copy_rows(&mut file, rows, row_bytes, sink))
}
