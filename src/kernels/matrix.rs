//! Many dot products at once, in floating point. Each is summed in the order of its terms.

use half::bf16;
use serde::{Deserialize, Serialize};

use super::lines::Lines;
use super::portable::portable;
use super::{Kernel, LANES};

/// Rows whose values share a cache line. Row `j` and row `j + 16` share a 32-bit word, so widening needs no shuffle.
const PANEL: usize = 2 * LANES;

/// Rows rounded to bfloat16, which halves what a query must read and keeps the range of a float32.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Matrix {
    rows: u32,
    width: u32,
    values: Lines,
}

impl Matrix {
    /// Rounds and packs the rows of `values`.
    pub fn pack(values: &[f32], width: usize) -> Self {
        Matrix::from_fn(values.len() / width, width, |row, column| values[row * width + column])
    }

    /// Rounds and packs `value(row, column)`.
    pub fn from_fn(rows: usize, width: usize, value: impl Fn(usize, usize) -> f32) -> Self {
        let values = Lines::filled(0, rows.next_multiple_of(PANEL) * width * 2);
        let mut matrix = Matrix { rows: rows as u32, width: width as u32, values };
        for panel in (0..rows).step_by(PANEL) {
            for column in 0..width {
                for row in panel..rows.min(panel + PANEL) {
                    let at = matrix.place(row, column);
                    matrix.values.as_chunks_mut().0[at] = bf16::from_f32(value(row, column)).to_le_bytes();
                }
            }
        }
        matrix
    }

    fn place(&self, row: usize, column: usize) -> usize {
        (row / PANEL * self.width() + column) * PANEL + row % LANES * 2 + row / LANES % 2
    }

    /// Whether a matrix read from a file has at least one row, and `width` values in each.
    pub fn has_width(&self, width: usize) -> bool {
        self.rows > 0 && self.width() == width && self.values.len() == self.rows().next_multiple_of(PANEL) * width * 2
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows as usize
    }

    /// Values in each row.
    pub fn width(&self) -> usize {
        self.width as usize
    }

    /// The values of a row, as they were rounded.
    pub fn row(&self, row: usize) -> impl Iterator<Item = f32> {
        let value = move |column| bf16::from_le_bytes(self.values.as_chunks().0[self.place(row, column)]).to_f32();
        (0..self.width()).map(value)
    }

    /// The dot products of each of `points` in turn with every row.
    pub fn times(&self, kernel: Kernel, points: &[f32]) -> Vec<f32> {
        let mut dots = Vec::new();
        self.apply(kernel, self.rows(), points, &mut dots);
        dots
    }

    /// Replaces `out` with the dot products of each of `points` in turn with the first `rows` rows.
    pub fn apply(&self, kernel: Kernel, rows: usize, points: &[f32], out: &mut Vec<f32>) {
        assert!(rows <= self.rows() && points.len().is_multiple_of(self.width()));
        out.resize(points.len() / self.width() * rows, 0.0);
        kernel.multiply(self.values.as_chunks().0, self.width(), rows, points, out);
    }
}

/// The sums of `POINTS` points with `PANELS` panels, few enough to stay in registers.
#[inline(always)]
fn tile<const POINTS: usize, const PANELS: usize>(
    lines: &[[u8; 64]],
    points: &[f32],
    width: usize,
) -> [[[[f32; LANES]; 2]; PANELS]; POINTS] {
    let panels: [&[[u8; 64]]; PANELS] = std::array::from_fn(|i| &lines[i * width..][..width]);
    let points: [&[f32]; POINTS] = std::array::from_fn(|i| &points[i * width..][..width]);
    let mut sums = [[[[0.0; LANES]; 2]; PANELS]; POINTS];
    for column in 0..width {
        for panel in 0..PANELS {
            let words: [u32; LANES] = zerocopy::transmute!(panels[panel][column]);
            for (point, sums) in points.iter().zip(&mut sums) {
                let [low, high] = &mut sums[panel];
                for lane in 0..LANES {
                    low[lane] += f32::from_bits(words[lane] << 16) * point[column];
                }
                for lane in 0..LANES {
                    high[lane] += f32::from_bits(words[lane] & 0xffff_0000) * point[column];
                }
            }
        }
    }
    sums
}

portable! {
    fn multiply(lines: &[[u8; 64]], width: usize, rows: usize, points: &[f32], out: &mut [f32]) {
        let count = points.len() / width;
        let mut store = |point: usize, first: usize, sums: &[[[f32; LANES]; 2]]| {
            let sums = sums.as_flattened().as_flattened();
            let len = sums.len().min(rows - first);
            out[point * rows + first..][..len].copy_from_slice(&sums[..len]);
        };
        for first in (0..rows).step_by(PANEL) {
            for point in (0..count / 4 * 4).step_by(4) {
                let sums = tile::<4, 1>(&lines[first / PANEL * width..], &points[point * width..], width);
                sums.iter().zip(point..).for_each(|(sums, point)| store(point, first, sums));
            }
        }
        for point in count / 4 * 4..count {
            for first in (0..rows).step_by(2 * PANEL) {
                let (lines, values) = (&lines[first / PANEL * width..], &points[point * width..]);
                if first + PANEL < rows {
                    store(point, first, &tile::<1, 2>(lines, values, width)[0]);
                } else {
                    store(point, first, &tile::<1, 1>(lines, values, width)[0]);
                }
            }
        }
    }
}
