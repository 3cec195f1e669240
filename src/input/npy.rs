//! NumPy's `.npy` files.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use npyz::{DType, Deserialize, NpyFile, NpyHeader, NpyReader, Order, TypeChar, TypeStr};

use super::{in_file, open_seekable};
use crate::types::{Error, IoContext, Result, Rows};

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
pub(super) fn open_array(file: File, path: &Path) -> Result<(Array, TypeStr)> {
    let found = file.metadata().doing("read", path)?.len();
    let mut reader = BufReader::with_capacity(1 << 16, file);
    let mut start = Vec::new();
    (&mut reader).take(MOST_HEADER_BYTES).read_to_end(&mut start).and_then(|_| reader.rewind()).doing("read", path)?;
    screen_header(&start).map_err(|problem| in_file(path, problem))?;
    let header = NpyHeader::from_reader(&mut reader).map_err(|error| in_file(path, format!("{NOT_NPY} ({error})")))?;
    let plain = match header.dtype() {
        DType::Plain(plain) if !plain.uses_pickled_array() => plain,
        _ => return Err(in_file(path, NOT_PLAIN)),
    };
    let values = header.shape().iter().fold(1u128, |values, &side| values.saturating_mul(side.into()));
    let start = reader.stream_position().doing("read", path)?;
    let expected = values.saturating_mul(plain.num_bytes().unwrap_or(0) as u128).saturating_add(start.into());
    if expected != u128::from(found) {
        let cause = if expected > u128::from(found) { "truncated" } else { "there is more after the first array" };
        return Err(in_file(path, format!("{cause}: expected {expected} bytes, found {found}")));
    }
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

/// The vectors of a `.npy` file of any float or integer type, byte order and memory order, a batch at a time.
pub struct VectorFile {
    path: PathBuf,
    values: Box<dyn Values>,
    by_column: bool,
    is_flat: bool,
    rows: u64,
    dim: usize,
    next_row: u64,
    batch: Vec<f32>,
    rounded: bool,
}

impl VectorFile {
    /// Opens an array of shape `(rows, dim)`, or `(dim,)` for one vector.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (array, plain) = open_array(open_seekable(path)?, path)?;
        let (rows, dim) = match *array.shape() {
            [dim] => (1, dim as usize),
            [rows, dim] => (rows, dim as usize),
            ref shape => {
                return Err(in_file(path, format!("expected an array of shape (rows, dimensions), found {shape:?}")));
            }
        };
        Rows::new(&[], dim).map_err(|error| in_file(path, error))?;
        let (by_column, is_flat) = (array.order() == Order::Fortran, array.shape().len() == 1);
        let values = values_of(array, &plain);
        let values = values.ok_or_else(|| {
            in_file(path, format!("expected integers or floats of up to 64 bits, found type {plain}"))
        })?;
        Ok(VectorFile {
            path: path.to_owned(),
            values,
            by_column,
            is_flat,
            rows,
            dim,
            next_row: 0,
            batch: Vec::new(),
            rounded: false,
        })
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The length of each row.
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// Whether the array has one axis, and was taken for one vector.
    pub fn is_flat(&self) -> bool {
        self.is_flat
    }

    /// Whether any value read so far had to be rounded to float32.
    pub fn rounded(&self) -> bool {
        self.rounded
    }

    /// The next rows, or `None` at the end. A value that is not finite is an error that names file, row and column.
    pub fn next_batch(&mut self) -> Result<Option<Rows<'_>>> {
        // Reading by column seeks once a column, which longer batches make up for.
        let most = (if self.by_column { 16 * BATCH_VALUES } else { BATCH_VALUES } / self.dim) as u64;
        let (first, count, dim) = (self.next_row, most.min(self.rows - self.next_row), self.dim as u64);
        if count == 0 {
            return Ok(None);
        }
        self.next_row += count;
        self.batch.resize(count as usize * self.dim, 0.0);
        let (by_column, all_rows) = (self.by_column, self.rows);
        let index = |row: u64, column: u64| if by_column { column * all_rows + row } else { row * dim + column };
        let runs = if by_column { self.dim } else { 1 };
        for run in 0..runs {
            self.rounded |=
                self.values.read(index(first, run as u64), &mut self.batch[run..], runs).doing("read", &self.path)?;
        }
        let rows = Rows::new(&self.batch, self.dim)?;
        if let Err(Error::NotFinite { row, column, .. }) = rows.check(self.dim, first) {
            let value = self.values.wide(index(row, column as u64)).doing("read", &self.path)?;
            return Err(in_file(&self.path, Error::NotFinite { row, column, value }));
        }
        Ok(Some(rows))
    }
}
