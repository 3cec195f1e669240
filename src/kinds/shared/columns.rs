use zerocopy::IntoBytes;

use crate::kernels::Kernel;

/// The bits of many rows, kept bit by bit, so that shares and correlations are population counts.
pub struct BitColumns {
    rows: usize,
    columns: Vec<Vec<u64>>,
}

impl BitColumns {
    pub fn new(rows: usize, columns: Vec<Vec<u64>>) -> Self {
        BitColumns { rows, columns }
    }

    /// The first `bits` bits of each of `codes`.
    pub fn of_codes<'a>(codes: impl ExactSizeIterator<Item = &'a [u8]>, bits: usize) -> Self {
        let (rows, mut columns) = (codes.len(), vec![vec![0; codes.len().div_ceil(64)]; bits]);
        for (eight, codes) in codes.collect::<Vec<_>>().chunks(8).enumerate() {
            for (byte, columns) in columns.chunks_mut(8).enumerate() {
                let bytes = codes.iter().rfold(0, |bytes, code| bytes << 8 | u64::from(code[byte]));
                for (bit, column) in columns.iter_mut().enumerate() {
                    // The product gathers one bit of each byte in its top byte.
                    let gathered = (bytes >> bit & 0x0101_0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080);
                    column.as_mut_bytes()[eight] = (gathered >> 56) as u8;
                }
            }
        }
        BitColumns { rows, columns }
    }

    /// A column that is 1 where a row's value is at least zero.
    pub fn signs(kernel: Kernel, values: &[f32]) -> Vec<u64> {
        let mut column = vec![0u64; values.len().div_ceil(64)];
        kernel.pack_signs(values, column.as_mut_bytes());
        column
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows
    }

    /// Each row as a code of `width` bytes.
    pub fn rows(&self, width: usize) -> Vec<u8> {
        let mut codes = vec![0; self.rows * width];
        for (bit, column) in self.columns.iter().enumerate() {
            for (row, byte) in codes[bit / 8..].iter_mut().step_by(width).enumerate() {
                *byte |= ((column[row / 64] >> (row % 64)) as u8 & 1) << (bit % 8);
            }
        }
        codes
    }

    /// The rows in which both bits are 1.
    pub fn both(&self, kernel: Kernel, a: usize, b: usize) -> usize {
        kernel.common_bits(&self.columns[a], &self.columns[b]) as usize
    }

    /// The share of the rows in which a bit is 1.
    pub fn share(&self, bit: usize) -> f64 {
        f64::from(self.columns[bit].iter().map(|word| word.count_ones()).sum::<u32>()) / self.rows.max(1) as f64
    }

    /// Pearson's correlation of two bits; 0 if either never changes.
    pub fn correlation(&self, kernel: Kernel, a: usize, b: usize) -> f64 {
        let share = |bit| self.both(kernel, bit, bit) as f64 / self.rows.max(1) as f64;
        self.correlation_given(kernel, (a, share(a)), (b, share(b)))
    }

    /// The same, for bits whose shares are known.
    pub fn correlation_given(&self, kernel: Kernel, (a, share_a): (usize, f64), (b, share_b): (usize, f64)) -> f64 {
        let spread = (share_a * (1.0 - share_a) * share_b * (1.0 - share_b)).sqrt();
        let both = self.both(kernel, a, b) as f64 / self.rows.max(1) as f64;
        if spread > 0.0 { (both - share_a * share_b) / spread } else { 0.0 }
    }
}
