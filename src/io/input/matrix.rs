//! Rows of numbers that lie one after another in a file: the formats of the nearest-neighbour benchmarks.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use half::{bf16, f16};

use super::{BATCH_BYTES, Format, Outline, Reader, unreadable};
use crate::io::table::cells::Vectors;
use crate::types::limits::MAX_DIM;
use crate::types::{Error, Records, Result, Rows, ensure};

/// Adds little-endian numbers of one type to a vector.
#[derive(Clone, Copy)]
pub struct Number {
    pub bytes: usize,
    push: fn(&[u8], &mut Vectors) -> Result<(), String>,
}

macro_rules! numbers {
    ($($name:ident: $type:ty, $wide:expr;)+) => {
        impl Number {$(
            pub const $name: Number = Number {
                bytes: size_of::<$type>(),
                push: |bytes, vectors| {
                    bytes.as_chunks().0.iter().try_for_each(|&number| vectors.push($wide(<$type>::from_le_bytes(number))))
                },
            };
        )+}
    };
}

numbers! {
    U8: u8, f64::from;
    I8: i8, f64::from;
    U16: u16, f64::from;
    I16: i16, f64::from;
    U32: u32, f64::from;
    I32: i32, f64::from;
    U64: u64, |number| number as f64;
    I64: i64, |number| number as f64;
    F16: f16, f64::from;
    BF16: bf16, f64::from;
    F32: f32, f64::from;
    F64: f64, f64::from;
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
}

impl Matrix {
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
            let matrix = Matrix { start, rows: first, dim: dim as usize, number, has_lengths };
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
}

pub struct MatrixReader {
    file: File,
    matrix: Matrix,
    notes: Vec<String>,
    vectors: Vectors,
    buffer: Vec<u8>,
    row: u64,
}

pub fn reader(mut file: File, format: Format) -> Result<MatrixReader> {
    let matrix = Matrix::of(&mut file, format)?;
    MatrixReader::new(file, matrix, Vec::new())
}

impl MatrixReader {
    pub fn new(mut file: File, matrix: Matrix, notes: Vec<String>) -> Result<Self> {
        Rows::new(&[], matrix.dim)?;
        file.seek(SeekFrom::Start(matrix.start)).map_err(unreadable)?;
        Ok(MatrixReader { file, matrix, notes, vectors: Vectors::default(), buffer: Vec::new(), row: 0 })
    }
}

impl Reader for MatrixReader {
    fn outline(&self) -> Outline {
        Outline { rows: Some(self.matrix.rows), dim: Some(self.matrix.dim), choice: None, notes: self.notes.clone() }
    }

    fn next(&mut self) -> Result<Option<Records>> {
        let (Matrix { rows, dim, number, has_lengths, .. }, row_bytes) = (self.matrix, self.matrix.row_bytes());
        let count = (rows - self.row).min((BATCH_BYTES / 4 / dim) as u64) as usize;
        self.buffer.resize(count * row_bytes, 0);
        self.file.read_exact(&mut self.buffer).map_err(unreadable)?;
        for mut bytes in self.buffer.chunks(row_bytes) {
            let row = self.row;
            if let Some((&length, rest)) = bytes.split_first_chunk().filter(|_| has_lengths) {
                let length = i32::from_le_bytes(length);
                ensure!(length as usize == dim, "row {row} has {length} dimensions, but those before it have {dim}");
                bytes = rest;
            }
            (number.push)(bytes, &mut self.vectors)
                .and_then(|()| self.vectors.end_row())
                .map_err(|problem| in_row(row, &problem))?;
            self.row += 1;
        }
        Ok((count > 0).then(|| Records { values: self.vectors.take(), ..Records::new(dim) }))
    }

    fn rounded(&self) -> bool {
        self.vectors.rounded
    }
}

/// In an array, a dimension is a column.
pub fn in_row(row: u64, problem: &str) -> Error {
    Error::Input(format!("row {row}, {}", problem.replacen("dimension ", "column ", 1)))
}
