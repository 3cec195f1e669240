//! A row's buckets, and its code in each.
//!
//! For a residual `r` with signs `s`, `r · v ≈ factor · (s · v)` without bias, where `factor = |r|² / (s · r)`
//! (Gao and Long, RaBitQ, 2024). A second table puts each row under a centroid whose residual is nearly orthogonal to
//! the first (Sun et al., SOAR, 2023), so that a query which misses one bucket tends to hit the other.

use std::slice::ChunksExact;

use half::bf16;

use super::centroids::Centroids;
use crate::kernels::{Kernel, Points};
use crate::types::Metric;

/// The second centroid is the best of at least this many of the nearest.
const RUNNERS_UP: usize = 12;

/// What a bucket keeps of one row.
#[derive(Debug, Default)]
pub struct Posting {
    pub code: Vec<u8>,
    /// The part of the estimate that no query changes.
    pub offset: bf16,
    pub factor: bf16,
    /// The length of the residual.
    pub spread: f32,
    pub residual: Vec<f32>,
}

impl Posting {
    /// The factor and the offset, as a block holds them.
    pub fn scalars(&self) -> [u8; 4] {
        zerocopy::transmute!([self.factor.to_le_bytes(), self.offset.to_le_bytes()])
    }
}

/// Turns rows into buckets and postings.
pub struct Encoder<'a> {
    pub kernel: Kernel,
    pub metric: Metric,
    pub centroids: &'a Centroids,
    /// The same centroids, as float32.
    pub centres: &'a [Vec<f32>],
}

impl Encoder<'_> {
    /// Hands `take` the bucket and the posting of each row in turn, in each of `tables` tables.
    pub fn assign(&self, rows: ChunksExact<f32>, tables: usize, mut take: impl FnMut(u32, &Posting)) {
        let (width, mut posting) = (self.centroids.centres.width(), Posting::default());
        let (mut vectors, mut are_faithful) = (Vec::new(), Vec::new());
        for row in rows {
            are_faithful.push(self.centroids.place(self.kernel, row, &mut posting.residual));
            vectors.extend(&posting.residual);
        }
        let buckets = self.buckets(&vectors, tables);
        for ((vector, faithful), buckets) in vectors.chunks(width).zip(are_faithful).zip(buckets.chunks(tables)) {
            for &bucket in buckets {
                posting.residual.copy_from_slice(vector);
                self.encode_embedded(faithful, bucket as usize, &mut posting);
                take(bucket, &posting);
            }
        }
    }

    fn buckets(&self, vectors: &[f32], tables: usize) -> Vec<u32> {
        let (kernel, Centroids { centres, squares, .. }) = (self.kernel, self.centroids);
        if centres.count() == 1 {
            return vec![0; vectors.len() / centres.width() * tables];
        }
        let (mut points, mut vector) = (Points::default(), Vec::new());
        points.reset(centres.width());
        vectors.chunks(centres.width()).for_each(|vector| points.push(kernel, vector));
        let (mut buckets, mut near) = (Vec::new(), Vec::new());
        centres.score(kernel, &points, (squares, -2.0), &mut Default::default(), |point, scores| {
            kernel.select(scores, kernel.nth_lane_minimum(scores, RUNNERS_UP + 1), &mut near);
            let first =
                near.iter().copied().min_by(|&a, &b| scores[a as usize].total_cmp(&scores[b as usize])).unwrap_or(0);
            buckets.push(first);
            if tables > 1 {
                vector.clear();
                vector.extend(self.centres[first as usize].iter().map(|value| -value));
                points.add_to(kernel, point, &mut vector);
                buckets.push(self.second(first, &vector, scores, &near));
            }
        });
        buckets
    }

    /// The centre, other than `first`, with the least `|r'|² + (r · r')² / |r|²`, where `r'` is the residual from it.
    fn second(&self, first: u32, residual: &[f32], scores: &[f32], near: &[u32]) -> u32 {
        let along = |centre: u32| self.kernel.dot(residual, &self.centres[centre as usize]);
        let square = self.kernel.dot(residual, residual);
        let along_row = square + along(first);
        let loss = |centre: u32| {
            let overlap = along_row - along(centre);
            scores[centre as usize] + if square > 0.0 { overlap * (overlap / square) } else { 0.0 }
        };
        let others = near.iter().filter(|&&centre| centre != first).map(|&centre| (loss(centre), centre));
        others.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(first, |(_, centre)| centre)
    }

    /// Fills `posting` for a row in the given bucket.
    pub fn encode(&self, row: &[f32], bucket: usize, posting: &mut Posting) {
        let faithful = self.centroids.place(self.kernel, row, &mut posting.residual);
        self.encode_embedded(faithful, bucket, posting);
    }

    /// The same for the row whose place the posting's residual holds.
    fn encode_embedded(&self, faithful: bool, bucket: usize, posting: &mut Posting) {
        let (kernel, centre, Posting { code, residual, .. }) = (self.kernel, &self.centres[bucket], &mut *posting);
        let [square, magnitude, signed_centre] = kernel.take_residual(centre, residual);
        code.resize(residual.len() / 8, 0);
        kernel.pack_signs(residual, code);
        // Rounding these two adds far less to an estimate's error than rounding the query's table does.
        let factor = bf16::from_f32(if magnitude > 0.0 { square / magnitude } else { 0.0 });
        (posting.offset, posting.factor, posting.spread) = match self.metric {
            // No estimate holds for such a row, so every scan passes it on to be measured.
            _ if !faithful => (bf16::MIN, bf16::ZERO, f32::MAX),
            Metric::Ip => (bf16::ZERO, factor, square.sqrt()),
            _ => (bf16::from_f32(square + 2.0 * factor.to_f32() * signed_centre), factor, square.sqrt()),
        };
    }
}
