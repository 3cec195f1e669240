//! Exact distances between a query and stored rows.

use zerocopy::IntoBytes;

use super::{Kernel, LANES};
use crate::types::{Element, Metric, q4};

/// What a kernel sums over a query `q` and a row `x`. Const generics take integers, not enums.
pub(super) mod sum {
    /// `[q·x, 0]`
    pub const DOT: u8 = 0;
    /// `[|q − x|², 0]`
    pub const SQUARED_GAP: u8 = 1;
    /// `[q·x, x·x]`
    pub const DOT_AND_SQUARE: u8 = 2;
}

/// The type that an element's const generic stands for.
pub(super) const fn element_of(code: u8) -> Element {
    Element::ALL[code as usize]
}

/// Adds one pair of values to running sums.
#[inline(always)]
pub(super) fn add_term<const SUM: u8>(sums: [f32; 2], q: f32, x: f32) -> [f32; 2] {
    match SUM {
        sum::DOT => [sums[0] + q * x, 0.0],
        sum::SQUARED_GAP => [sums[0] + (q - x) * (q - x), 0.0],
        _ => [sums[0] + q * x, sums[1] + x * x],
    }
}

/// Hands `add` each full set of lanes of a query, with the row's values for them. `widen` makes those from their bytes and the
/// row's scale, and `widen_block` two sets from a block of `q4`.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
pub(super) fn each_group<const ELEMENT: u8, T>(
    query: &[f32],
    row: &[u8],
    widen: impl Fn(&[u8], f32) -> T,
    widen_block: impl Fn(&q4::Block) -> [T; 2],
    mut add: impl FnMut(&[f32; LANES], T),
) {
    let (element, groups) = (element_of(ELEMENT), query.as_chunks::<LANES>().0);
    if element == Element::Q4 {
        for (groups, block) in groups.chunks(2).zip(row.as_chunks().0) {
            let [front, back] = widen_block(block);
            add(&groups[0], front);
            if let Some(group) = groups.get(1) {
                add(group, back);
            }
        }
    } else {
        let scale = element.scale(row);
        for (group, bytes) in groups.iter().zip(row.chunks_exact(LANES * element.size())) {
            add(group, widen(bytes, scale));
        }
    }
}

/// Adds, one by one, the values that do not fill a last set of lanes.
#[inline(always)]
pub(super) fn add_tail<const SUM: u8, const ELEMENT: u8>(sums: [f32; 2], query: &[f32], row: &[u8]) -> [f32; 2] {
    let tail = query.len() / LANES * LANES..query.len();
    tail.fold(sums, |sums, i| add_term::<SUM>(sums, query[i], element_of(ELEMENT).get(row, i)))
}

impl Kernel {
    /// `a·b`, in the fixed order.
    #[inline]
    pub fn dot(self, a: &[f32], b: &[f32]) -> f32 {
        self.sums::<{ sum::DOT }>(Element::F32, a, b.as_bytes())[0]
    }

    /// `|a − b|²`, in the fixed order.
    #[inline]
    pub fn squared_gap(self, a: &[f32], b: &[f32]) -> f32 {
        self.sums::<{ sum::SQUARED_GAP }>(Element::F32, a, b.as_bytes())[0]
    }
}

/// A query, ready to be compared with stored rows.
#[derive(Debug, Clone, Copy)]
pub struct Measure<'a> {
    kernel: Kernel,
    metric: Metric,
    element: Element,
    query: &'a [f32],
    query_square: f32,
}

impl<'a> Measure<'a> {
    /// Prepares to compare `query` with rows of `element`s.
    pub fn new(kernel: Kernel, metric: Metric, element: Element, query: &'a [f32]) -> Self {
        let query_square = if metric == Metric::Cosine { kernel.dot(query, query) } else { 0.0 };
        Measure { kernel, metric, element, query, query_square }
    }

    /// The query as it was given.
    pub fn query(&self) -> &'a [f32] {
        self.query
    }

    /// The distance to `row`, at float32 precision, but with the range of a float64 so that extremes still rank.
    #[inline]
    pub fn distance(&self, row: &[u8]) -> f64 {
        let Measure { kernel, element, query, query_square, .. } = *self;
        // Outside this range a float32 sum has overflowed, or may have lost its terms to underflow.
        let trusted = |sum: f32| (1e-30..=f32::MAX).contains(&sum.abs());
        let distance = match self.metric {
            Metric::L2 => match kernel.sums::<{ sum::SQUARED_GAP }>(element, query, row) {
                [square, _] if trusted(square) => f64::from(square).sqrt(),
                _ => self.sum_f64(row, |q, x| (q - x) * (q - x)).sqrt(),
            },
            Metric::Ip => match kernel.sums::<{ sum::DOT }>(element, query, row) {
                [dot, _] if trusted(dot) => -f64::from(dot),
                _ => 0.0 - self.sum_f64(row, |q, x| q * x),
            },
            Metric::Hamming => self.sum_f64(row, |q, x| (q as u8 ^ x as u8).count_ones().into()),
            // Cosine: sets never come here.
            _ => {
                let (dot, squares) = match kernel.sums::<{ sum::DOT_AND_SQUARE }>(element, query, row) {
                    [dot, square] if trusted(square) && trusted(query_square) && dot.is_finite() => {
                        (f64::from(dot), f64::from(square) * f64::from(query_square))
                    }
                    _ => {
                        let squares = self.sum_f64(row, |_, x| x * x) * self.sum_f64(row, |q, _| q * q);
                        (self.sum_f64(row, |q, x| q * x), squares)
                    }
                };
                (1.0 - dot / squares.sqrt()).clamp(0.0, 2.0)
            }
        };
        let rounded = distance as f32;
        if rounded.is_normal() { rounded.into() } else { distance }
    }

    #[inline(never)]
    fn sum_f64(&self, row: &[u8], term: impl Fn(f64, f64) -> f64) -> f64 {
        let terms = self.query.iter().enumerate().map(|(i, &q)| term(q.into(), self.element.get(row, i).into()));
        terms.fold(0.0, |sum, term| sum + term)
    }
}

/// The length of a vector of any magnitude.
pub fn norm_f64(kernel: Kernel, vector: &[f32]) -> f64 {
    match kernel.dot(vector, vector) {
        square if (1e-30..=f32::MAX).contains(&square) => f64::from(square).sqrt(),
        _ => vector.iter().fold(0.0, |sum, &v| sum + f64::from(v) * f64::from(v)).sqrt(),
    }
}
