//! Distance estimates from blocks of sign codes.
//!
//! A block holds sixteen rows: byte 0 of every code, then byte 1 of every code, and so on; then sixteen pairs
//! of a factor and an offset, as bfloat16; then sixteen positions. Each half byte of a code picks one of sixteen sums from a
//! table made for the query, which is what a byte shuffle does on every instruction set.

use zerocopy::IntoBytes;

use super::lines::Lines;
use super::{Ahead, Kernel};

/// Rows in a block.
pub const BLOCK_ROWS: usize = 16;
/// Code lengths are a multiple of this many bits, so that a block's codes fill whole 64-byte lines.
pub const CODE_ALIGN: usize = 32;
/// Table entries have 6 bits, so that four can be added in a byte before it must widen.
pub(super) const ENTRY_MAX: f32 = 63.0;
/// Lines of code that a kernel may add up before its 16-bit sums could overflow.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) const LINES_PER_FLUSH: usize = 128;

/// The size of a block whose codes have `bits` bits.
pub const fn block_bytes(bits: usize) -> usize {
    BLOCK_ROWS * (bits / 8 + 8)
}

/// For each four values of a query, the sixteen ways to add them with signs, rounded.
#[derive(Debug, Clone, Default)]
pub struct SignTable {
    /// For each line of code: the tables of its four low half bytes, then those of the four high ones.
    pub(super) entries: Lines,
    step: f32,
    magnitude: f32,
}

/// Rows that a scan did not rule out.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Hits {
    /// The least distance that each is granted.
    pub least: Vec<f32>,
    /// Its estimated distance.
    pub likely: Vec<f32>,
    /// Its position.
    pub positions: Vec<u32>,
}

impl Hits {
    /// Keeps the first `len`.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.least.truncate(len);
        self.likely.truncate(len);
        self.positions.truncate(len);
    }

    /// Keeps the hits with these numbers, which rise.
    #[inline]
    pub fn keep(&mut self, numbers: &[u32]) {
        let (least, likely, positions) = (&mut self.least[..], &mut self.likely[..], &mut self.positions[..]);
        for (to, from) in numbers.iter().map(|&from| from as usize).enumerate() {
            (least[to], likely[to], positions[to]) = (least[from], likely[from], positions[from]);
        }
        self.truncate(numbers.len());
    }

    /// Hints that the hits from `start` on are about to be used.
    #[inline]
    pub fn prefetch_from(&self, start: usize) {
        [self.least.as_bytes(), self.likely.as_bytes(), self.positions.as_bytes()]
            .iter()
            .for_each(|bytes| Ahead::from(&bytes[4 * start..]).fetch());
    }

    /// Of the hits from `start` on, keeps those whose position passes `keep`.
    pub fn retain_from(&mut self, start: usize, mut keep: impl FnMut(u32) -> bool) {
        let mut len = start;
        for i in start..self.positions.len() {
            (self.least[len], self.likely[len], self.positions[len]) =
                (self.least[i], self.likely[i], self.positions[i]);
            len += usize::from(keep(self.positions[i]));
        }
        self.truncate(len);
    }
}

/// A row's likely distance is `base + offset + factor · weight · (signs · query)`. It is granted `factor · margin + slack`
/// less than that, and passes unless that exceeds `limit`.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, reason = "the formula says it")]
pub struct Cutoff {
    pub weight: f32,
    pub base: f32,
    pub margin: f32,
    pub slack: f32,
    pub limit: f32,
}

/// The same for the kernels: `least = (offset + base) + factor · (slope · sum of entries + intercept)`, and
/// `likely = least + (factor · margin + slack)`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Terms<'a> {
    pub table: &'a [[[u8; 64]; 2]],
    pub slope: f32,
    pub intercept: f32,
    pub base: f32,
    pub margin: f32,
    pub slack: f32,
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

    /// Hints that a scan is about to use the table.
    #[inline]
    pub fn prefetch(&self) {
        Ahead::from(&self.entries[..]).fetch();
    }

    /// Appends to `hits` the rows of `blocks` that pass, and meanwhile asks for what is `ahead`.
    /// Rows that pad a block have an infinite offset, and never pass.
    #[inline]
    pub fn scan(&self, kernel: Kernel, blocks: &[u8], mut ahead: Ahead, cutoff: Cutoff, hits: &mut Hits) {
        kernel.scan(blocks, &mut ahead, &self.terms(cutoff), hits);
        ahead.fetch();
    }

    /// Appends to `hits` the rows of one block whose bits are set in `lanes`, whatever the limit. `first` is the position of
    /// its first row, so that the line with the positions is never read.
    #[inline]
    pub fn scan_lanes(
        &self,
        kernel: Kernel,
        block: &[u8],
        cutoff: Cutoff,
        (first, lanes): (u32, u16),
        hits: &mut Hits,
    ) {
        let terms = self.terms(cutoff);
        kernel.scan_lanes(&Block::new(block.as_chunks().0, terms.table.len()), first, lanes, &terms, hits);
    }

    #[inline]
    fn terms(&self, cutoff: Cutoff) -> Terms<'_> {
        let Cutoff { weight, base, margin, slack, limit } = cutoff;
        let (slope, intercept) = (weight * (2.0 * self.step), -margin - weight * self.magnitude);
        let table = self.entries.as_chunks().0.as_chunks().0;
        Terms { table, slope, intercept, base: base - slack, margin, slack, limit: limit.min(f32::MAX) }
    }
}

/// A block, taken apart.
pub(super) struct Block<'a> {
    pub lines: &'a [[u8; 64]],
    /// In each 32 bits, the offset above the factor.
    pub scalars: &'a [u8; 64],
    pub positions: &'a [u8; 64],
}

impl<'a> Block<'a> {
    /// `bytes` must hold a block of this many lines of code.
    #[inline(always)]
    fn new(bytes: &'a [[u8; 64]], lines: usize) -> Self {
        Block { lines: &bytes[..lines], scalars: &bytes[lines], positions: &bytes[lines + 1] }
    }

    #[inline(always)]
    pub fn offset_and_factor(&self, row: usize) -> (f32, f32) {
        let both = u32::from_le_bytes(self.scalars.as_chunks().0[row]);
        (f32::from_bits(both & 0xffff_0000), f32::from_bits(both << 16))
    }

    /// Appends the rows whose bit is set in `passed`.
    #[inline(always)]
    pub fn report(&self, passed: u32, least: &[f32; BLOCK_ROWS], terms: &Terms, hits: &mut Hits) {
        self.push(passed, |row| (least[row], u32::from_le_bytes(self.positions.as_chunks().0[row])), terms, hits);
    }

    /// The same, from the sums of the entries that the codes pick, for a block whose first row is at `first`.
    #[inline(always)]
    pub fn report_sums(&self, lanes: u16, sums: &[u32; BLOCK_ROWS], first: u32, terms: &Terms, hits: &mut Hits) {
        self.push(lanes.into(), |row| (self.least(row, sums[row], terms), first + row as u32), terms, hits);
    }

    /// `of_row` gives a row's least distance and its position.
    #[inline(always)]
    fn push(&self, mut rows: u32, of_row: impl Fn(usize) -> (f32, u32), terms: &Terms, hits: &mut Hits) {
        while rows != 0 {
            let row = rows.trailing_zeros() as usize % BLOCK_ROWS;
            rows &= rows - 1;
            let (least, position) = of_row(row);
            hits.least.push(least);
            hits.likely.push(least + (self.offset_and_factor(row).1 * terms.margin + terms.slack));
            hits.positions.push(position);
        }
    }

    /// The least distance that a row is granted, from the sum of the entries that its code picks.
    #[inline(always)]
    pub fn least(&self, row: usize, sum: u32, terms: &Terms) -> f32 {
        let (offset, factor) = self.offset_and_factor(row);
        (offset + terms.base) + factor * (terms.slope * sum as f32 + terms.intercept)
    }
}

/// Gives `report` each block that `estimate` passes any row of, with those rows as bits and their least distances.
///
/// Which blocks those are cannot be predicted, and a wrong guess would wait for the whole of the block's sum. So a run of
/// blocks is estimated without a branch, and only then reported. Nor does the place of a store depend on an estimate,
/// because later loads were seen to wait for such a store.
#[inline(always)]
pub(super) fn each_block(
    lines: usize,
    blocks: &[u8],
    ahead: &mut Ahead,
    estimate: impl Fn(&Block) -> (u32, [f32; BLOCK_ROWS]),
    mut report: impl FnMut(&Block, u32, &[f32; BLOCK_ROWS]),
) {
    const RUN: usize = 16;
    let (mut rest, mut next) = (blocks.as_chunks::<64>().0, *ahead);
    let (mut least, mut passed) = ([[0.0; BLOCK_ROWS]; RUN], [0; RUN]);
    while rest.len() >= lines + 2 {
        let (run, mut found) = (rest, 0u32);
        for i in 0..RUN {
            let Some(bytes) = rest.split_off(..lines + 2) else { break };
            next.fetch_lines(lines + 2);
            (passed[i], least[i]) = estimate(&Block::new(bytes, lines));
            found |= u32::from(passed[i] != 0) << i;
        }
        while found != 0 {
            let i = found.trailing_zeros() as usize % RUN;
            found &= found - 1;
            report(&Block::new(&run[i * (lines + 2)..], lines), passed[i], &least[i]);
        }
    }
    *ahead = next;
}
