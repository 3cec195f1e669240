//! Many dot products at once, on vectors rounded to bytes.

use std::ops::Range;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::lines::Lines;
use super::portable::{portable, scale_dots};
use super::tiles::{Chosen, QUAD};
use super::{Kernel, LANES};
use crate::types::kept_or_made;

/// Panels keep 7 bits a value, because AVX2's byte multiply saturates on 8 by 8.
const PANEL_RANGE: f32 = 63.0;
/// Added to panel values, because that multiply wants one side unsigned.
const PANEL_BIAS: i32 = 64;
/// What is added to the values of coarse panels, to make them half bytes.
const NIBBLE_BIAS: i32 = 8;
const POINT_RANGE: f32 = 127.0;

/// Vectors rounded to 8 bits a value, each with its own scale, one after another.
#[derive(Debug, Clone, Default)]
pub struct Points {
    width: usize,
    values: Vec<i8>,
    /// For each point: its scale, the sum of its integers, and that of their squares.
    pub(super) sizes: Vec<(f32, i32, i32)>,
}

impl Points {
    /// Forgets all points, and takes vectors of `width` values from now on.
    pub fn reset(&mut self, width: usize) {
        self.width = width.next_multiple_of(QUAD);
        self.values.clear();
        self.sizes.clear();
    }

    /// Rounds and adds a vector.
    pub fn push(&mut self, kernel: Kernel, vector: &[f32]) {
        let start = self.values.len();
        self.values.resize(start + self.width, 0);
        self.sizes.push(kernel.quantise(vector, POINT_RANGE, &mut self.values[start..]));
    }

    /// The number of points.
    pub fn count(&self) -> usize {
        self.sizes.len()
    }

    /// The values of a point, as they were rounded.
    pub fn rounded(&self, point: usize) -> impl Iterator<Item = f32> {
        let scale = self.sizes[point].0;
        self.integers(point).iter().map(move |&v| f32::from(v) * scale)
    }

    /// The squared length of a point, as it was rounded.
    pub fn square(&self, point: usize) -> f32 {
        let (scale, _, square) = self.sizes[point];
        square as f32 * scale * scale
    }

    /// Adds a point, as it was rounded, to `sums`.
    pub fn add_to(&self, kernel: Kernel, point: usize, sums: &mut [f32]) {
        kernel.add_scaled(self.integers(point), self.sizes[point].0, sums);
    }

    /// The variance that rounding added to each value of a point.
    pub fn rounding_variance(&self, point: usize) -> f32 {
        self.sizes[point].0 * self.sizes[point].0 / 12.0
    }

    pub(super) fn integers(&self, point: usize) -> &[i8] {
        &self.values[point * self.width..][..self.width]
    }
}

/// Vectors rounded to 7 bits a value, each with its own scale, interleaved sixteen to a panel.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Panels {
    width: u32,
    scales: Vec<f32>,
    values: Lines,
    /// The same values two to a byte, if they fit: each two lines as one, the first in the low halves. That halves
    /// what scoring reads, and lets AVX2 add products in 16 bits.
    #[serde(skip)]
    nibbles: OnceLock<Option<Lines>>,
}

impl Panels {
    /// The vectors in a panel.
    pub const SIZE: usize = LANES;

    /// Rounds and packs the rows of `vectors`.
    pub fn pack(kernel: Kernel, vectors: &[f32], width: usize) -> Self {
        Panels::pack_within(kernel, vectors, width, PANEL_RANGE)
    }

    /// Rounds them to 4 bits a value. For Gaussian values that adds an error of [`Panels::COARSE_ERROR`].
    pub fn pack_coarsely(kernel: Kernel, vectors: &[f32], width: usize) -> Self {
        // Clipping the rare large values lets the steps be finer for all the others.
        let clipped = vectors.chunks(width).flat_map(|vector| {
            let most = 2.45 * (kernel.dot(vector, vector) / width as f32).sqrt();
            vector.iter().map(move |value| value.max(-most).min(most))
        });
        Panels::pack_within(kernel, &clipped.collect::<Vec<_>>(), width, (NIBBLE_BIAS - 1) as f32)
    }

    /// The squared length of the error, as a share of the vector's own.
    pub const COARSE_ERROR: f32 = 0.0135;

    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub(super) fn nibbles(&self) -> Option<&Lines> {
        let nibble = |byte: u8| byte.wrapping_sub((PANEL_BIAS - NIBBLE_BIAS) as u8);
        let fits = |some: &[u8]| some.iter().fold(0, |all, &byte| all | nibble(byte)) < 16;
        let pack = || {
            let mut packed = Lines::filled(0, self.values.len() / 2);
            let pairs = self.values.as_chunks::<64>().0.as_chunks().0;
            for (out, [low, high]) in packed.as_chunks_mut::<64>().0.iter_mut().zip(pairs) {
                *out = std::array::from_fn(|i| nibble(low[i]) | nibble(high[i]) << 4);
            }
            packed
        };
        let all_fit = || self.width().is_multiple_of(2 * QUAD) && self.values.chunks(4096).all(fits);
        kept_or_made(&self.nibbles, || all_fit().then(pack)).as_ref()
    }

    fn pack_within(kernel: Kernel, vectors: &[f32], width: usize, range: f32) -> Self {
        let padded = width.next_multiple_of(QUAD);
        let values = Lines::filled(PANEL_BIAS as u8, (vectors.len() / width).next_multiple_of(LANES) * padded);
        let mut panels = Panels { width: padded as u32, scales: Vec::new(), values, nibbles: OnceLock::new() };
        let mut integers = vec![0; padded];
        for (vector, values) in vectors.chunks_exact(width).enumerate() {
            panels.scales.push(kernel.quantise(values, range, &mut integers).0);
            let first = panels.first_quad(vector);
            let places = panels.values.as_chunks_mut::<QUAD>().0[first..].iter_mut().step_by(LANES);
            for (out, quad) in places.zip(integers.as_chunks::<QUAD>().0) {
                *out = quad.map(|value| value.cast_unsigned().wrapping_add(PANEL_BIAS as u8));
            }
        }
        panels
    }

    /// Whether panels read from a file hold `count` vectors of `width` values.
    pub fn has_shape(&self, count: usize, width: usize) -> bool {
        self.width() == width && self.count() == count && self.values.len() == count.next_multiple_of(LANES) * width
    }

    /// The number of vectors.
    pub fn count(&self) -> usize {
        self.scales.len()
    }

    /// Values in each vector, padding included.
    pub fn width(&self) -> usize {
        self.width as usize
    }

    /// Replaces `out` with the values of a vector, as they were rounded.
    pub fn rounded(&self, vector: usize, out: &mut Vec<f32>) {
        out.resize(self.width(), 0.0);
        let quads = self.values.as_chunks::<QUAD>().0[self.first_quad(vector)..].iter().step_by(LANES);
        for (out, quad) in out.as_chunks_mut().0.iter_mut().zip(quads) {
            *out = quad.map(|value| (i32::from(value) - PANEL_BIAS) as f32 * self.scales[vector]);
        }
    }

    /// Calls `visit` for each point `p`, with `offsets[j] + weight · (p · vector j)` for every vector `j`, where
    /// `terms` are the offsets and the weight.
    pub fn score(
        &self,
        kernel: Kernel,
        points: &Points,
        terms: (&[f32], f32),
        buffers: &mut (Vec<i32>, Vec<f32>),
        mut visit: impl FnMut(usize, &[f32]),
    ) {
        /// Points a pass: enough to pay for reading the panels, few enough for their dot products to stay in cache.
        const GROUP: usize = 16;
        for start in (0..points.count()).step_by(GROUP) {
            let scores = self.score_some(kernel, points, start..points.count().min(start + GROUP), terms, buffers);
            scores.chunks(self.count()).zip(start..).for_each(|(scores, point)| visit(point, scores));
        }
    }

    /// The scores of [`Panels::score`] for each of a few points in turn.
    pub fn score_some<'a>(
        &self,
        kernel: Kernel,
        points: &Points,
        some: Range<usize>,
        (offsets, weight): (&[f32], f32),
        (dots, scores): &'a mut (Vec<i32>, Vec<f32>),
    ) -> &'a mut [f32] {
        let (width, stride) = (self.width(), self.count().next_multiple_of(LANES));
        assert_eq!(points.width, width);
        scores.resize(some.len() * self.count(), 0.0);
        dots.resize(some.len() * stride, 0);
        let bias = self.dots(kernel, None, &points.values[some.start * width..some.end * width], dots);
        for ((point, dots), scores) in some.zip(dots.chunks(stride)).zip(scores.chunks_mut(self.count())) {
            let (scale, sum, _) = points.sizes[point];
            kernel.scale_dots(dots, bias.wrapping_mul(sum), weight * scale, &self.scales, offsets, scores);
        }
        scores
    }

    /// Appends to `scores` those of [`Panels::score`] for one point and the vectors of some panels. The places that the
    /// last panel has to spare get ∞.
    pub fn score_panels(
        &self,
        kernel: Kernel,
        (points, point): (&Points, usize),
        panels: &[u32],
        (offsets, weight): (&[f32], f32),
        (dots, scores): &mut (Vec<i32>, Vec<f32>),
    ) {
        let (known, (scale, sum, _)) = (scores.len(), points.sizes[point]);
        dots.resize(panels.len() * LANES, 0);
        scores.resize(known + dots.len(), f32::INFINITY);
        let bias = self.dots(kernel, Some(panels), points.integers(point), dots).wrapping_mul(sum);
        for ((&panel, dots), scores) in panels.iter().zip(dots.chunks(LANES)).zip(scores[known..].chunks_mut(LANES)) {
            let first = panel as usize * LANES;
            scale_dots(dots, bias, weight * scale, &self.scales[first..], &offsets[first..], scores);
        }
    }

    /// Fills `out` with dot products. Returns what was added to each value of the panels.
    fn dots(&self, kernel: Kernel, panels: Option<&[u32]>, points: &[i8], out: &mut [i32]) -> i32 {
        if kernel.nibble_dots(self, panels, points, out) {
            return NIBBLE_BIAS;
        }
        kernel.byte_dots(Chosen(&self.values, panels), points, self.width(), out);
        PANEL_BIAS
    }

    /// The mean of the vectors in each panel.
    pub fn means(&self, kernel: Kernel) -> Vec<f32> {
        let mut means = vec![0.0; self.count().div_ceil(LANES) * self.width()];
        let panels = self.values.chunks(LANES * self.width()).zip(self.scales.chunks(LANES));
        for (mean, (values, scales)) in means.chunks_mut(self.width()).zip(panels) {
            let weights = std::array::from_fn(|i| scales.get(i / QUAD).unwrap_or(&0.0) / scales.len() as f32);
            kernel.add_up_panel(values.as_chunks().0, &weights, mean.as_chunks_mut().0);
        }
        means
    }

    /// Where a vector starts, in quads. Its others follow at steps of [`LANES`].
    fn first_quad(&self, vector: usize) -> usize {
        vector / LANES * LANES * self.width() / QUAD + vector % LANES
    }
}

portable! {
    fn add_up_panel(lines: &[[u8; 64]], weights: &[f32; 64], sums: &mut [[f32; QUAD]]) {
        for (line, sums) in lines.iter().zip(sums) {
            let term = |i: usize| (i32::from(line[i]) - PANEL_BIAS) as f32 * weights[i];
            let four: [f32; LANES] = std::array::from_fn(|i| (term(i) + term(i + 16)) + (term(i + 32) + term(i + 48)));
            *sums = std::array::from_fn(|i| (four[i] + four[i + 4]) + (four[i + 8] + four[i + 12]));
        }
    }
}
