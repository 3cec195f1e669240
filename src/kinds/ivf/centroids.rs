//! The parameters: a random rotation, and the centroids that k-means found in the rotated space.

use std::sync::OnceLock;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::format::Manifest;
use crate::kernels::{Kernel, Panels, Points};
use crate::kinds::shared::{Space, Trainer, kmeans};
use crate::types::{Result, kept_or_made};

const ROTATION_ROUNDS: usize = 4;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Centroids {
    pub space: Space,
    /// ±1 for each coordinate of each round of the rotation.
    signs: Vec<f32>,
    /// In the rotated space. A centre is exactly its rounded value.
    pub centres: Panels,
    /// The squared length of each centre.
    pub squares: Vec<f32>,
    #[serde(skip)]
    means: OnceLock<(Panels, Vec<f32>)>,
}

/// How a distance turns into the units of the estimates: a squared distance in the hashing space, or under inner product the
/// negative dot product with the unit query.
#[derive(Clone, Copy)]
pub enum Scale {
    Squared,
    Linear(f64, f64),
}

impl Centroids {
    /// Replaces `out` with the query in the rotated space. Returns `None` if no estimate would hold for it: it lies too
    /// far out, or under inner product it is zero, and every row ties.
    pub fn embed(&self, kernel: Kernel, manifest: &Manifest, query: &[f32], out: &mut Vec<f32>) -> Option<Scale> {
        let scale = if manifest.has_spreads() {
            let (slope, intercept) = self.space.direction(kernel, query, out);
            slope.is_finite().then_some(Scale::Linear(slope, intercept))
        } else {
            self.space.place(kernel, query, out).then_some(Scale::Squared)
        };
        self.rotate(kernel, out);
        scale
    }

    /// Replaces `out` with a row in the rotated space. Returns false if it had to be drawn in: see [`Space::place`].
    pub fn place(&self, kernel: Kernel, row: &[f32], out: &mut Vec<f32>) -> bool {
        let faithful = self.space.place(kernel, row, out);
        self.rotate(kernel, out);
        faithful
    }

    /// The mean of each panel of centres, and its squared length.
    pub fn means(&self, kernel: Kernel) -> &(Panels, Vec<f32>) {
        kept_or_made(&self.means, || {
            // They only rank the panels, for which their error matters little.
            let means = Panels::pack_coarsely(kernel, &self.centres.means(kernel), self.centres.width());
            let squares = kmeans::squares(kernel, &means);
            (means, squares)
        })
    }

    /// A distance, in the units of the estimates.
    #[inline]
    pub fn in_space(&self, scale: Scale, distance: f64) -> f32 {
        match scale {
            Scale::Linear(slope, intercept) => (slope * distance + intercept) as f32,
            Scale::Squared => self.space.squared(distance) as f32,
        }
    }

    pub(super) fn train(trainer: &Trainer, rng: &mut impl rand::Rng) -> Result<Self> {
        let (kernel, width) = (trainer.kernel, trainer.shape.code_bits);
        let space = Space::fit(trainer, true);
        let signs: Vec<f32> = (0..ROTATION_ROUNDS * width).map(|_| if rng.random() { 1.0 } else { -1.0 }).collect();
        let embed = |row: &[f32], out: &mut Vec<f32>| {
            space.place(kernel, row, out);
            rotate(kernel, &signs, out);
        };
        let centres = in_panels(kernel, kmeans::centres(trainer, trainer.shape.buckets, width, embed)?, width);
        let points = kmeans::points(kernel, &trainer.sample[..trainer.sample.len().min(256)], width, embed);
        let centres = round(kernel, &centres, width, &points);
        Ok(Centroids { space, signs, squares: kmeans::squares(kernel, &centres), centres, means: OnceLock::new() })
    }

    pub(super) fn fits(&self, &Manifest { shape, dim, .. }: &Manifest) -> bool {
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

/// The centres in an order that puts near ones in one panel, so that a search can pass over whole panels. Near buckets
/// then lie together in the file, too.
fn in_panels(kernel: Kernel, centres: Vec<f32>, width: usize) -> Vec<f32> {
    /// With fewer, scoring them all is quick.
    const FEWEST: usize = 16 * Panels::SIZE;
    let mut order: Vec<&[f32]> = centres.chunks(width).collect();
    if order.len() >= FEWEST {
        bisect(kernel, &mut order);
    }
    order.concat()
}

/// Parts the centres into two halves of whole panels by 2-means, and each half again.
fn bisect(kernel: Kernel, centres: &mut [&[f32]]) {
    const ROUNDS: usize = 6;
    let half = centres.len().div_ceil(Panels::SIZE) / 2 * Panels::SIZE;
    if half == 0 {
        return;
    }
    for round in 0..ROUNDS {
        let (mut across, (low, high)) =
            (vec![0.0; centres[0].len()], centres.split_at(if round == 0 { 1 } else { half }));
        for (side, weight) in [(low, -1.0 / low.len() as f32), (high, 1.0 / high.len() as f32)] {
            side.iter()
                .for_each(|centre| across.iter_mut().zip(*centre).for_each(|(sum, value)| *sum += weight * value));
        }
        centres.sort_by_cached_key(|centre| rank(kernel.dot(centre, &across)));
    }
    let (low, high) = centres.split_at_mut(half);
    bisect(kernel, low);
    bisect(kernel, high);
}

/// An integer that orders as the float does.
#[inline]
pub fn rank(value: f32) -> u32 {
    value.to_bits() ^ ((value.to_bits().cast_signed() >> 31).cast_unsigned() | 1 << 31)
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
