//! Matrices of plain numbers, as NumPy, safetensors and the formats of the nearest-neighbour benchmarks store them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use half::{bf16, f16};

use super::{BATCH_BYTES, Format, Reader, arrays, unreadable};
use crate::io::table::cells::{Cell, Vectors};
use crate::types::limits::MAX_DIM;
use crate::types::{Error, Result, ensure};

/// A type of number.
#[derive(Clone, Copy)]
pub struct Number {
    bytes: usize,
    /// Adds every so-many-th of some little-endian numbers to a vector.
    push: fn(&[u8], usize, &mut Vectors) -> Cell<()>,
}

macro_rules! numbers {
    ($($name:ident: $type:ty, $wide:expr;)+) => {
        impl Number {
            $(const $name: Number = Number {
                bytes: size_of::<$type>(),
                push: |bytes, stride, vectors| {
                    let mut numbers = bytes.as_chunks().0.iter().step_by(stride);
                    numbers.try_for_each(|&number| vectors.push($wide(<$type>::from_le_bytes(number))))
                },
            };)+

            /// The type with a name such as `F32`, as safetensors spells them.
            pub fn named(name: &str) -> Option<Number> {
                [$((stringify!($name), Number::$name)),+].into_iter().find_map(|(own, number)| (own == name).then_some(number))
            }
        }
    };
}

numbers! {
    BOOL: u8, |byte| f64::from(byte != 0);
    U8: u8, f64::from;
    I8: i8, f64::from;
    U16: u16, f64::from;
    I16: i16, f64::from;
    U32: u32, f64::from;
    I32: i32, f64::from;
    U64: u64, |number| with_sticky_bit(number) as f64;
    I64: i64, |number: i64| (with_sticky_bit(number.unsigned_abs()) as f64).copysign(number as f64);
    F16: f16, f64::from;
    BF16: bf16, f64::from;
    F32: f32, f64::from;
    F64: f64, f64::from;
}

/// Folds the bits that float64 cannot hold into the last that it can, so that rounding to float32 is still noticed.
fn with_sticky_bit(number: u64) -> u64 {
    let lost = (1 << (u64::BITS - f64::MANTISSA_DIGITS).saturating_sub(number.leading_zeros())) - 1;
    (number | ((number & lost) + lost)) & !lost
}

/// Where the rows are in a file that is known to be long enough.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub start: u64,
    pub rows: u64,
    pub dim: usize,
    pub number: Number,
    /// Whether each row starts with its length.
    pub has_lengths: bool,
    pub is_column_major: bool,
    pub is_big_endian: bool,
}

impl Matrix {
    /// Little-endian rows that lie one after another.
    pub fn new(start: u64, rows: u64, dim: usize, number: Number) -> Self {
        Matrix { start, rows, dim, number, has_lengths: false, is_column_major: false, is_big_endian: false }
    }

    pub fn row_bytes(&self) -> usize {
        4 * usize::from(self.has_lengths) + self.dim * self.number.bytes
    }

    /// These formats have no mark, so only the size can show that a file is not what its name says.
    pub fn of(file: &mut File, format: Format) -> Result<Self> {
        let (bytes, mut start) = (file.metadata().map_err(unreadable)?.len(), [0; 8]);
        ensure!(bytes > 0, "the file is empty");
        file.read_exact(&mut start[..bytes.min(8) as usize]).map_err(unreadable)?;
        let head = u64::from_le_bytes(start);
        let (first, second) = (head & u64::from(u32::MAX), head >> 32);
        let claimed = |format| {
            let number = match format {
                Format::Fvecs | Format::Fbin => Number::F32,
                Format::I8bin => Number::I8,
                _ => Number::U8,
            };
            let has_lengths = matches!(format, Format::Fvecs | Format::Bvecs);
            let (start, dim) = if has_lengths { (0, first) } else { (8, second) };
            let matrix = Matrix { has_lengths, ..Matrix::new(start, first, dim as usize, number) };
            if has_lengths { Matrix { rows: bytes.div_ceil(matrix.row_bytes() as u64), ..matrix } } else { matrix }
        };
        let end = |matrix: Matrix| u128::from(matrix.start) + u128::from(matrix.rows) * matrix.row_bytes() as u128;
        let mut fits = |format| {
            let matrix = claimed(format);
            let is_whole = (1..=MAX_DIM).contains(&matrix.dim) && end(matrix) == bytes.into();
            let (last, mut length) = (bytes.saturating_sub(matrix.row_bytes() as u64), [0; 4]);
            let read = file.seek(SeekFrom::Start(last)).and_then(|_| file.read_exact(&mut length));
            is_whole && (!matrix.has_lengths || (read.is_ok() && u64::from(u32::from_le_bytes(length)) == first))
        };
        let (matrix, fits_itself) = (claimed(format), fits(format));
        // A second word that is a plausible length is no plausible float.
        let is_fbin = format == Format::Fvecs && fits(Format::Fbin);
        if fits_itself && !is_fbin {
            return Ok(matrix);
        }
        let all = [Format::Fbin, Format::U8bin, Format::Fvecs, Format::Bvecs];
        if let Some(other) = all.into_iter().find(|&other| other != format && fits(other)) {
            let signed = if other == Format::U8bin { " or .i8bin" } else { "" };
            return Err(Error::Input(format!(
                "its header and size are those of .{other}{signed}, not of .{format}; rename it, or give --format"
            )));
        }
        let Matrix { rows, dim, .. } = matrix;
        ensure!((1..=MAX_DIM).contains(&dim), "not a .{format} file: it gives {dim} dimensions, not 1 to {MAX_DIM}");
        ensure!(
            end(matrix) == bytes.into(),
            "{}: {rows} rows of {dim} dimensions take {} bytes, but it has {bytes}",
            if matrix.has_lengths {
                "truncated, or its rows are of unequal length"
            } else if end(matrix) > bytes.into() {
                "truncated"
            } else {
                "too long"
            },
            end(matrix)
        );
        // Reading finds the first row of another length.
        Ok(matrix)
    }

    /// `name` is the array's, in a file that has several.
    pub fn reader(self, mut file: File, name: Option<&str>) -> Reader {
        let Matrix { rows, dim, number, has_lengths, is_column_major, .. } = self;
        // Reading by column seeks once a column, which longer batches make up for. An odd length keeps the columns
        // from all falling into one set of the processor's cache.
        let step = if is_column_major { (8 * BATCH_BYTES / 4 / dim) | 1 } else { BATCH_BYTES / 4 / dim };
        let (row_bytes, mut buffer) = (self.row_bytes(), Vec::new());
        arrays::reader(name, (rows, dim), step as u64, move |rows, vectors| {
            let count = (rows.end - rows.start) as usize;
            self.read(&mut file, rows.start, count, &mut buffer).map_err(unreadable)?;
            for (at, row) in rows.enumerate() {
                let (mut bytes, stride) = match is_column_major {
                    true => (&buffer[at * number.bytes..], count),
                    false => (&buffer[at * row_bytes..][..row_bytes], 1),
                };
                if let Some((&length, rest)) = bytes.split_first_chunk().filter(|_| has_lengths) {
                    let found = i32::from_le_bytes(length);
                    ensure!(found as usize == dim, "row {row} has {found} dimensions, but those before it have {dim}");
                    bytes = rest;
                }
                arrays::end_row(row, (number.push)(bytes, stride, vectors), vectors)?;
            }
            Ok(())
        })
    }

    /// Reads `count` rows from `first` on, in the file's order and little-endian.
    fn read(&self, file: &mut File, first: u64, count: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        let row_stride = if self.is_column_major { self.number.bytes } else { self.row_bytes() };
        buffer.resize(count * self.row_bytes(), 0);
        for (bytes, column) in buffer.chunks_mut(count * row_stride).zip(0..) {
            file.seek(SeekFrom::Start(self.start + (column * self.rows + first) * row_stride as u64))?;
            file.read_exact(bytes)?;
        }
        if self.is_big_endian {
            buffer.chunks_mut(self.number.bytes).for_each(<[u8]>::reverse);
        }
        Ok(())
    }
}
