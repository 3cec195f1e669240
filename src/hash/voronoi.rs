//! Learned centres choose the bucket, and the signs of the rotated residual rank the rows inside it.
//!
//! For a residual `r` with signs `s`, `r · v ≈ factor · (s · v)` without bias, where `factor = |r|² / (s · r)`
//! (Gao and Long, RaBitQ, 2024). A second table files each row under a centre whose residual is nearly orthogonal to
//! the first (Sun et al., SOAR, 2023), so that a query which misses one bucket tends to hit the other.

use half::bf16;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::space::Space;
use super::{Shape, Trainer, kmeans};
use crate::kernels::{Kernel, Panels, Points};
use crate::types::{Metric, Result};

const ROTATION_ROUNDS: usize = 4;
/// The second centre is the best of at least this many of the nearest.
const RUNNERS_UP: usize = 12;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Voronoi {
    pub space: Space,
    /// ±1 for each coordinate of each round of the rotation.
    signs: Vec<f32>,
    /// In the rotated space. A centre is exactly its rounded value.
    pub centres: Panels,
    /// The squared length of each centre.
    pub squares: Vec<f32>,
}

impl Voronoi {
    pub(super) fn train(trainer: &Trainer, rng: &mut impl rand::Rng) -> Result<Self> {
        let (kernel, width) = (trainer.kernel, trainer.shape.code_bits);
        let space = Space::fit(trainer, true);
        let signs: Vec<f32> = (0..ROTATION_ROUNDS * width).map(|_| if rng.random() { 1.0 } else { -1.0 }).collect();
        let centres = kmeans::centres(trainer, trainer.shape.buckets, width, |row, out| {
            space.place(kernel, row, out);
            rotate(kernel, &signs, out);
        })?;
        let mut points = Points::default();
        points.reset(width);
        let mut vector = Vec::new();
        for row in trainer.sample.iter().take(256) {
            space.place(kernel, row, &mut vector);
            rotate(kernel, &signs, &mut vector);
            points.push(kernel, &vector);
        }
        let centres = round(kernel, &centres, width, &points);
        Ok(Voronoi { space, signs, squares: kmeans::squares(kernel, &centres), centres })
    }

    pub(super) fn fits(&self, shape: Shape, dim: usize) -> bool {
        self.space.fits(dim)
            && self.signs.len() == ROTATION_ROUNDS * shape.code_bits
            && self.squares.len() == shape.buckets
            && self.centres.has_shape(shape.buckets, shape.code_bits)
    }

    /// Pads a vector of the space with zeros to the length of a code, and rotates it.
    pub fn rotate(&self, kernel: Kernel, vector: &mut Vec<f32>) {
        rotate(kernel, &self.signs, vector);
    }
}

/// Coarse centres halve the time that routing takes. They are used unless, for some of the rows in `points`, their error
/// would be a fair share of the residual, as it is in tight clusters far apart.
fn round(kernel: Kernel, centres: &[f32], width: usize, points: &Points) -> Panels {
    const MOST_ERROR: f32 = 0.1;
    let fine = Panels::pack(kernel, centres, width);
    let (squares, mut harmed) = (kmeans::squares(kernel, &fine), 0);
    fine.score(kernel, points, (&squares, -2.0), &mut Default::default(), |point, scores| {
        let nearest = kmeans::least(kernel, scores, &mut Vec::new()) as usize;
        harmed += usize::from(
            Panels::COARSE_ERROR * squares[nearest] > MOST_ERROR * (points.square(point) + scores[nearest]),
        );
    });
    if harmed * 5 < points.count() { Panels::pack_coarsely(kernel, centres, width) } else { fine }
}

fn rotate(kernel: Kernel, signs: &[f32], vector: &mut Vec<f32>) {
    vector.resize(signs.len() / ROTATION_ROUNDS, 0.0);
    kernel.rotate(signs, vector);
}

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

/// Turns rows into buckets and postings.
pub struct Encoder<'a> {
    kernel: Kernel,
    metric: Metric,
    voronoi: &'a Voronoi,
    centres: Vec<Vec<f32>>,
}

impl<'a> Encoder<'a> {
    pub fn new(kernel: Kernel, metric: Metric, voronoi: &'a Voronoi) -> Self {
        let mut centres = vec![Vec::new(); voronoi.centres.count()];
        centres.iter_mut().enumerate().for_each(|(j, centre)| voronoi.centres.rounded(j, centre));
        Encoder { kernel, metric, voronoi, centres }
    }

    fn embed(&self, row: &[f32], out: &mut Vec<f32>) -> bool {
        let faithful = self.voronoi.space.place(self.kernel, row, out);
        self.voronoi.rotate(self.kernel, out);
        faithful
    }

    /// Hands `take` the bucket and the posting of each row in turn, in each of `tables` tables.
    pub fn file<'r>(&self, rows: impl Iterator<Item = &'r [f32]>, tables: usize, mut take: impl FnMut(u32, &Posting)) {
        let (width, mut posting) = (self.voronoi.centres.width(), Posting::default());
        let (mut vectors, mut are_faithful) = (Vec::new(), Vec::new());
        for row in rows {
            are_faithful.push(self.embed(row, &mut posting.residual));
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
        let (kernel, Voronoi { centres, squares, .. }) = (self.kernel, self.voronoi);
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
        let faithful = self.embed(row, &mut posting.residual);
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
