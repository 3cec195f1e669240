//! Speeds up a batch of exact searches without changing any result.
//!
//! Queries and rows are rounded to bytes, whose dot products are several times cheaper. The rounding errors are known,
//! so `q·x ≤ q̃·x̃ + |q̃|·|x − x̃| + |q − q̃|·|x|` holds always, not just probably. Only the pairs that this
//! cannot rule out are measured.

use super::Nearest;
use crate::kernels::{Kernel, Panels, Points, norm_f64};
use crate::part::Part;
use crate::types::{Metric, Position, Result};

/// Covers the rounding of every float32 sum involved, at any dimension.
const RELATIVE_SLACK: f32 = 1e-3;

/// A vector as the screen sees it.
#[derive(Clone, Copy)]
struct Sizes {
    length: f32,
    /// At least the length of its rounding error.
    error: f32,
}

impl Sizes {
    fn new(kernel: Kernel, vector: &mut [f32], rounded: impl Iterator<Item = f32>) -> Self {
        let length = norm_f64(kernel, vector) as f32;
        vector.iter_mut().zip(rounded).for_each(|(value, rounded)| *value -= rounded);
        // Where squares would overflow or vanish, an error that rules out nothing stands in.
        let error =
            if length < 1e15 { kernel.dot(vector, vector).sqrt() + RELATIVE_SLACK * length + 1e-15 } else { f32::NAN };
        Sizes { length, error }
    }
}

pub struct Screen<'a> {
    part: &'a Part,
    /// Subtracted from both sides under l2, so that data far from the origin rounds as finely as any.
    centre: Vec<f32>,
    queries: Panels,
    query_lengths: Vec<f32>,
    query_errors: Vec<f32>,
    /// For each query, its own term of the distance less its bound.
    offsets: Vec<f32>,
    buffers: (Vec<i32>, Vec<f32>),
}

impl<'a> Screen<'a> {
    pub fn new(part: &'a Part, searches: &[Nearest]) -> Self {
        let (kernel, dim) = (part.kernel, part.manifest.dim);
        let mut centre = vec![0.0; dim];
        for nearest in searches.iter().filter(|_| part.manifest.metric() == Metric::L2) {
            centre.iter_mut().zip(nearest.query()).for_each(|(sum, value)| *sum += value / searches.len() as f32);
        }
        let mut vectors: Vec<f32> = searches.iter().flat_map(|nearest| nearest.query()).copied().collect();
        vectors.chunks_exact_mut(dim).for_each(|vector| prepare(part, &centre, vector));
        let queries = Panels::pack(kernel, &vectors, dim);
        let sizes = vectors.chunks_exact_mut(dim).enumerate().map(|(j, vector)| {
            let mut rounded = Vec::new();
            queries.rounded(j, &mut rounded);
            Sizes::new(kernel, vector, rounded.into_iter())
        });
        let (query_lengths, query_errors) = sizes.map(|sizes| (sizes.length, sizes.error)).unzip();
        let offsets = vec![f32::NEG_INFINITY; searches.len()];
        Screen { part, centre, queries, query_lengths, query_errors, offsets, buffers: Default::default() }
    }

    /// Offers each row of `tile`, the first of which is at `start`, to the searches that it might matter to.
    pub fn offer(&mut self, start: Position, tile: &[u8], searches: &mut [Nearest]) -> Result<()> {
        let Part { kernel, manifest, .. } = *self.part;
        let (mut points, mut vector, mut row_sizes) = (Points::default(), Vec::new(), Vec::new());
        points.reset(manifest.dim);
        for (i, row) in tile.chunks_exact(manifest.row_bytes()).enumerate() {
            vector.clear();
            manifest.element.decode(row, manifest.dim, &mut vector);
            prepare(self.part, &self.centre, &mut vector);
            points.push(kernel, &vector);
            row_sizes.push(Sizes::new(kernel, &mut vector, points.rounded(i)));
        }

        // Each metric is a query's term, plus a row's term, less the dot product; for l2 that is half the square.
        let own_term =
            |length: f32| if manifest.metric() == Metric::L2 { length * length * (0.5 - RELATIVE_SLACK) } else { 0.0 };
        for ((offset, nearest), &length) in self.offsets.iter_mut().zip(&*searches).zip(&self.query_lengths) {
            let bound = match manifest.metric() {
                Metric::L2 => nearest.bound() * nearest.bound() / 2.0,
                Metric::Cosine => nearest.bound() - 1.0,
                _ => nearest.bound(),
            };
            *offset = own_term(length) - (bound + bound.abs() * f64::from(RELATIVE_SLACK)) as f32;
        }

        let (mut pairs, mut least_gaps, mut open) = (Vec::new(), Vec::new(), Vec::new());
        self.queries.score(kernel, &points, (&self.offsets, -1.0), &mut self.buffers, |i, gaps| {
            let row = row_sizes[i];
            let queries = self.query_lengths.iter().zip(&self.query_errors);
            let reach = row.length + row.error;
            least_gaps.clear();
            least_gaps.extend(
                gaps.iter().zip(queries).map(|(gap, (length, error))| gap - length * row.error - error * reach),
            );
            kernel.select(&least_gaps, -own_term(row.length), &mut open);
            pairs.extend(open.iter().map(|&query| (i, query as usize)));
        });
        let row = |i: usize| &tile[i * manifest.row_bytes()..][..manifest.row_bytes()];
        pairs.into_iter().try_for_each(|(i, query)| searches[query].offer(start + i as Position, row(i)))
    }
}

fn prepare(part: &Part, centre: &[f32], vector: &mut [f32]) {
    let scale = if part.manifest.metric() == Metric::Cosine { 1.0 / norm_f64(part.kernel, vector) } else { 1.0 };
    part.kernel.scale_and_shift(scale, centre, vector);
}
