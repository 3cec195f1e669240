//! NumPy's `.npy` files.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use npyz::{DType, Deserialize, NpyFile, NpyHeader, NpyReader, Order, TypeChar, TypeStr};

use super::keep::{self, copy_rows};
use super::{Outline, ReadOptions, Reader, unreadable};
use crate::io::export::{Sink, npy_header};
use crate::types::{Error, Records, Result, Rows, ensure};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses longer headers.
const MOST_HEADER_BYTES: u64 = 10_000;
const BATCH_VALUES: usize = 1 << 20;
const NOT_NPY: &str = "not a .npy file as numpy.save writes";
const NOT_PLAIN: &str = "the array holds Python objects or records; convert it with astype first";

pub(super) type Array = NpyFile<BufReader<File>>;

/// Refuses, by a file's first bytes, what the parser would take on trust: it allocates the length that a header
/// claims, recurses into its brackets, and multiplies out its shape unchecked.
fn screen_header(start: &[u8]) -> Result<(), &'static str> {
    let text = match start.strip_prefix(MAGIC) {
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

/// An array of plain values, whose file is exactly as long as its header says.
pub(super) fn open_array(file: File) -> Result<(Array, TypeStr)> {
    let found = file.metadata().map_err(unreadable)?.len();
    let mut reader = BufReader::with_capacity(1 << 16, file);
    let mut start = Vec::new();
    (&mut reader).take(MOST_HEADER_BYTES).read_to_end(&mut start).and_then(|_| reader.rewind()).map_err(unreadable)?;
    screen_header(&start).map_err(|problem| Error::Input(problem.into()))?;
    let header = NpyHeader::from_reader(&mut reader).map_err(|error| Error::Input(format!("{NOT_NPY} ({error})")))?;
    let plain = match header.dtype() {
        DType::Plain(plain) if !plain.uses_pickled_array() => plain,
        _ => return Err(Error::Input(NOT_PLAIN.into())),
    };
    let values = header.shape().iter().fold(1u128, |values, &side| values.saturating_mul(side.into()));
    let start = reader.stream_position().map_err(unreadable)?;
    let expected = values.saturating_mul(plain.num_bytes().unwrap_or(0) as u128).saturating_add(start.into());
    let cause = if expected > u128::from(found) { "truncated" } else { "there is more after the first array" };
    ensure!(expected == u128::from(found), "{cause}: expected {expected} bytes, found {found}");
    Ok((NpyFile::with_header(header, reader), plain))
}

/// Reads runs of an array's values as float32.
trait Values: Send {
    /// Fills every `step`th place of `out` from the values at `start` on. Returns whether any had to be rounded.
    fn read(&mut self, start: u64, out: &mut [f32], step: usize) -> io::Result<bool>;

    /// The value at `index`, before any rounding to float32.
    fn wide(&mut self, index: u64) -> io::Result<f64>;
}

trait Number: Deserialize<TypeReader: Send> + Copy {
    fn wide(self) -> f64;
    fn narrow(self) -> (f32, bool);
}

macro_rules! numbers {
    ($($type:ty: $wide:expr, $exact:expr;)+) => {$(
        impl Number for $type {
            fn wide(self) -> f64 {
                $wide(self)
            }

            #[inline(always)]
            fn narrow(self) -> (f32, bool) {
                let exact: fn($type, f32) -> bool = $exact;
                let narrow = self.wide() as f32;
                (narrow, exact(self, narrow))
            }
        }
    )+};
}

numbers! {
    bool: f64::from, |_, _| true;
    u8: f64::from, |_, _| true;
    i8: f64::from, |_, _| true;
    u16: f64::from, |_, _| true;
    i16: f64::from, |_, _| true;
    half::f16: f64::from, |_, _| true;
    f32: f64::from, |_, _| true;
    u32: f64::from, |value, narrow| f64::from(value) == f64::from(narrow);
    i32: f64::from, |value, narrow| f64::from(value) == f64::from(narrow);
    f64: f64::from, |value, narrow| value == f64::from(narrow);
    u64: |value| value as f64, |value, narrow| u128::from(value) == narrow as u128;
    i64: |value| value as f64, |value, narrow| i128::from(value) == narrow as i128;
}

impl<T: Number> Values for NpyReader<T, BufReader<File>> {
    fn read(&mut self, start: u64, out: &mut [f32], step: usize) -> io::Result<bool> {
        self.seek_to(start)?;
        let mut all_exact = true;
        for (out, value) in out.iter_mut().step_by(step).zip(self) {
            let (narrow, exact) = value?.narrow();
            *out = narrow;
            all_exact &= exact;
        }
        Ok(!all_exact)
    }

    fn wide(&mut self, index: u64) -> io::Result<f64> {
        self.read_at(index).map(Number::wide)
    }
}

fn values_of(array: Array, plain: &TypeStr) -> Option<Box<dyn Values>> {
    fn boxed<T: Number + 'static>(array: Array) -> Option<Box<dyn Values>> {
        Some(Box::new(array.data::<T>().ok()?))
    }
    match (plain.type_char(), plain.size_field()) {
        (TypeChar::Bool, 1) => boxed::<bool>(array),
        (TypeChar::Uint, 1) => boxed::<u8>(array),
        (TypeChar::Uint, 2) => boxed::<u16>(array),
        (TypeChar::Uint, 4) => boxed::<u32>(array),
        (TypeChar::Uint, 8) => boxed::<u64>(array),
        (TypeChar::Int, 1) => boxed::<i8>(array),
        (TypeChar::Int, 2) => boxed::<i16>(array),
        (TypeChar::Int, 4) => boxed::<i32>(array),
        (TypeChar::Int, 8) => boxed::<i64>(array),
        (TypeChar::Float, 2) => boxed::<half::f16>(array),
        (TypeChar::Float, 4) => boxed::<f32>(array),
        (TypeChar::Float, 8) => boxed::<f64>(array),
        _ => None,
    }
}

/// The vectors of a `.npy` file of any float or integer type, byte order and memory order.
pub(super) struct ArrayReader {
    values: Box<dyn Values>,
    by_column: bool,
    rows: u64,
    dim: usize,
    next_row: u64,
    rounded: bool,
}

pub(super) fn reader(file: File, options: &ReadOptions) -> Result<ArrayReader> {
    let (array, plain) = open_array(file)?;
    let expected = "expected an array of shape (rows, dimensions)";
    let (rows, dim) = match *array.shape() {
        [dim] if options.are_queries => (1, dim as usize),
        [length] => return Err(Error::Input(format!("{expected}, found ({length},); reshape it"))),
        [rows, dim] => (rows, dim as usize),
        ref shape => return Err(Error::Input(format!("{expected}, found {shape:?}"))),
    };
    Rows::new(&[], dim)?;
    let by_column = array.order() == Order::Fortran;
    let values = values_of(array, &plain)
        .ok_or_else(|| Error::Input(format!("expected integers or floats of up to 64 bits, found type {plain}")))?;
    Ok(ArrayReader { values, by_column, rows, dim, next_row: 0, rounded: false })
}

impl Reader for ArrayReader {
    fn outline(&self) -> Outline {
        Outline { rows: Some(self.rows), dim: Some(self.dim), ..Outline::default() }
    }

    fn next(&mut self) -> Result<Option<Records>> {
        // Reading by column seeks once a column, which longer batches make up for.
        let most = (if self.by_column { 16 * BATCH_VALUES } else { BATCH_VALUES } / self.dim) as u64;
        let (first, count, dim) = (self.next_row, most.min(self.rows - self.next_row), self.dim as u64);
        if count == 0 {
            return Ok(None);
        }
        self.next_row += count;
        let mut values = vec![0.0; count as usize * self.dim];
        let (by_column, all_rows) = (self.by_column, self.rows);
        let index = |row: u64, column: u64| if by_column { column * all_rows + row } else { row * dim + column };
        let runs = if by_column { self.dim } else { 1 };
        for run in 0..runs {
            self.rounded |= self.values.read(index(first, run as u64), &mut values[run..], runs).map_err(unreadable)?;
        }
        if let Err(Error::NotFinite { row, column, .. }) = Rows::new(&values, self.dim)?.check(self.dim, first) {
            let value = self.values.wide(index(row, column as u64)).map_err(unreadable)?;
            return Err(Error::NotFinite { row, column, value });
        }
        Ok(Some(Records { values, ..Records::new(self.dim) }))
    }

    fn rounded(&self) -> bool {
        self.rounded
    }
}

/// The kept rows, in the array's own type and order.
pub(super) fn keep(mut file: File, rows: keep::Rows, sink: &mut Sink) -> Result<()> {
    let (array, plain) = open_array(file.try_clone().map_err(unreadable)?)?;
    let dim = array.shape().last().map_or(0, |&dim| dim as usize);
    let (by_column, size) = (array.order() == Order::Fortran, plain.num_bytes().unwrap_or(0));
    let header = npy_header(&plain.to_string(), by_column, [rows.iter().filter(|&&is_kept| is_kept).count(), dim]);
    let start = SeekFrom::End(-((rows.len() * dim * size) as i64));
    sink.write_all(&header).and_then(|()| file.seek(start)).map_err(unreadable)?;
    let (mut file, (runs, row_bytes)) = (BufReader::new(file), if by_column { (dim, size) } else { (1, dim * size) });
    (0..runs).try_for_each(|_| copy_rows(&mut file, rows, row_bytes, sink))
}
