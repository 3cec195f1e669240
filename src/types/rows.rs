use std::slice::ChunksExact;

use super::limits::MAX_DIM;
use super::{Error, Result, ensure};

/// Vectors of one length, laid one after another.
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a> {
    values: &'a [f32],
    dim: usize,
}

impl<'a> Rows<'a> {
    /// Views `values` as rows of `dim` values each.
    pub fn new(values: &'a [f32], dim: usize) -> Result<Self> {
        ensure!((1..=MAX_DIM).contains(&dim), "vectors must have 1 to {MAX_DIM} dimensions, not {dim}");
        ensure!(values.len().is_multiple_of(dim), "{} values do not make whole rows of {dim}", values.len());
        Ok(Rows { values, dim })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.values.len() / self.dim
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The length of each row.
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// All values, row after row.
    pub fn values(&self) -> &'a [f32] {
        self.values
    }

    /// The rows in `range`, which must lie within them.
    #[must_use]
    pub fn slice(self, range: std::ops::Range<usize>) -> Self {
        Rows { values: &self.values[range.start * self.dim..range.end * self.dim], ..self }
    }

    /// Each row in turn.
    pub fn iter(&self) -> ChunksExact<'a, f32> {
        self.values.chunks_exact(self.dim)
    }

    /// Refuses rows of another length than `dim`, and values that are not finite. Errors count from `first_row`.
    pub(crate) fn check(&self, dim: usize, first_row: u64) -> Result<()> {
        if self.dim != dim {
            return Err(Error::Dimension { expected: dim, found: self.dim });
        }
        // Adding 1 to a full exponent carries into the top bit. A fold has no early exit, so it vectorises.
        if self.values.iter().fold(0, |tops, v| tops | (v.abs().to_bits() + (1 << 23))) >> 31 == 0 {
            return Ok(());
        }
        let at = self.values.iter().take_while(|v| v.is_finite()).count();
        Err(Error::NotFinite { row: first_row + (at / dim) as u64, column: at % dim, value: self.values[at].into() })
    }
}
