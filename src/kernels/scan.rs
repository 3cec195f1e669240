//! Distance estimates from blocks of sign codes.
//!
//! A block holds sixteen rows: byte 0 of every code, then byte 1 of every code, and so on; then sixteen float32
//! offsets, sixteen float32 factors and sixteen positions. Each half byte of a code picks one of sixteen sums from a
//! table made for the query, which is what a byte shuffle does on every instruction set.

use super::lines::Lines;
use super::{Kernel, dispatch};

/// Rows in a block.
pub const BLOCK_ROWS: usize = 16;
/// Code lengths are a multiple of this many bits, so that a block's codes fill whole 64-byte lines.
pub const CODE_ALIGN: usize = 32;
/// Table entries have 6 bits, so that four can be added in a byte before it must widen.
pub(super) const ENTRY_MAX: f32 = 63.0;
/// Lines of code that a kernel may add up before its 16-bit sums could overflow.
#[cfg(target_arch = "x86_64")]
pub(super) const LINES_PER_FLUSH: usize = 128;

/// The size of a block whose codes have `bits` bits.
pub const fn block_bytes(bits: usize) -> usize {
    BLOCK_ROWS * (bits / 8 + 12)
}

/// For each four values of a query, the sixteen ways to add them with signs, rounded.
#[derive(Debug, Clone, Default)]
pub struct SignTable {
    /// For each line of code: the tables of its four low half bytes, then those of the four high ones.
    pub(super) entries: Lines,
    step: f32,
    magnitude: f32,
}

/// A row whose estimate is within the limit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Hit {
    /// `offset + factor · (weight · (signs · query) + shift)`.
    pub estimate: f32,
    /// The row's factor.
    pub factor: f32,
    /// The row's position.
    pub position: u32,
}

/// A row passes unless `offset + factor · (slope · sum of entries + intercept)` exceeds `limit`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sieve {
    pub slope: f32,
    pub intercept: f32,
    pub limit: f32,
}

impl SignTable {
    /// Makes the tables for `query`, whose length is a multiple of [`CODE_ALIGN`].
    pub fn fill(&mut self, kernel: Kernel, query: &[f32]) {
        assert!(query.len().is_multiple_of(CODE_ALIGN));
        self.entries.resize(query.len() * 4);
        (self.step, self.magnitude) = kernel.fill_sign_table(query, self.entries.as_chunks_mut().0.as_chunks_mut().0);
    }

    /// The variance that rounding the entries adds to `signs · query`.
    pub fn rounding_variance(&self) -> f32 {
        self.step * self.step * ((self.entries.len() / 16) as f32 / 3.0)
    }

    /// Appends to `hits` the rows of `blocks` whose estimate does not exceed `limit`.
    /// Rows that pad a block have an infinite offset, and never pass.
    #[inline]
    pub fn scan(&self, kernel: Kernel, blocks: &[u8], (weight, shift): (f32, f32), limit: f32, hits: &mut Vec<Hit>) {
        let sieve = Sieve {
            slope: weight * (2.0 * self.step),
            intercept: shift - weight * self.magnitude,
            limit: limit.min(f32::MAX),
        };
        dispatch!(kernel, scan(self.entries.as_chunks().0.as_chunks().0, blocks, sieve, hits))
    }
}

/// A block, taken apart.
pub(super) struct Block<'a> {
    pub lines: &'a [[u8; 64]],
    pub offsets: &'a [u8; 64],
    pub factors: &'a [u8; 64],
    positions: &'a [u8; 64],
}

impl<'a> Block<'a> {
    #[inline(always)]
    pub fn all(bytes: &'a [u8], lines: usize) -> impl Iterator<Item = Block<'a>> {
        bytes.as_chunks().0.chunks_exact(lines + 3).map(move |block| Block {
            lines: &block[..lines],
            offsets: &block[lines],
            factors: &block[lines + 1],
            positions: &block[lines + 2],
        })
    }

    /// Appends the rows whose bit is set in `passed`.
    #[inline(always)]
    pub fn report(&self, mut passed: u32, estimates: &[f32; BLOCK_ROWS], hits: &mut Vec<Hit>) {
        while passed != 0 {
            let row = passed.trailing_zeros() as usize % BLOCK_ROWS;
            passed &= passed - 1;
            hits.push(Hit {
                estimate: estimates[row],
                factor: f32::from_le_bytes(self.factors.as_chunks().0[row]),
                position: u32::from_le_bytes(self.positions.as_chunks().0[row]),
            });
        }
    }
}
