//! The buckets nearest to a query, one after another, without scoring every centre.
//!
//! Near centres share a panel. The panels' means are scored, and then the centres of the nearest few panels; more are
//! opened as more buckets are taken. A bucket that this passes over is made up for by the links.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::super::centroids::{Centroids, rank};
use crate::kernels::{Kernel, Panels, Points};

#[derive(Default)]
pub struct Router {
    pub query: Points,
    /// The score of each panel's mean, or ∞ once the panel is open.
    means: (Vec<i32>, Vec<f32>),
    open: Vec<u32>,
    chosen: Vec<u32>,
    /// The scores of the centres in the open panels, or ∞ once a centre is taken.
    scores: (Vec<i32>, Vec<f32>),
    /// For each open panel, the rank of its least score above its place among them.
    least: BinaryHeap<Reverse<u64>>,
    taken: usize,
}

impl Router {
    /// Starts again, for a query in the rotated space.
    pub fn aim(&mut self, kernel: Kernel, centroids: &Centroids, query: &[f32]) {
        self.query.reset(query.len());
        self.query.push(kernel, query);
        let (means, squares) = centroids.means(kernel);
        means.score_some(kernel, &self.query, 0..1, (squares, -2.0), &mut self.means);
        self.taken = 0;
        self.open.clear();
        self.scores.1.clear();
        self.least.clear();
    }

    /// The next bucket, and its centre's score: its offset, less twice its dot product with the query.
    pub fn next(&mut self, kernel: Kernel, centroids: &Centroids, offsets: &[f32]) -> Option<(u32, f32)> {
        // About the root of all panels hold nine tenths of the nearest centres, on the sets that were tried.
        let (panels, first) = (self.means.1.len(), self.means.1.len().isqrt());
        while self.open.len() < panels.min(first.max(self.taken + 1)) {
            let means = &mut self.means.1;
            kernel.select(
                means,
                kernel.nth_lane_minimum(means, (first * 3 / 4 + 3).min(13)).min(f32::MAX),
                &mut self.chosen,
            );
            self.chosen.first()?;
            self.chosen.iter().for_each(|&panel| means[panel as usize] = f32::INFINITY);
            centroids.centres.score_panels(kernel, (&self.query, 0), &self.chosen, (offsets, -2.0), &mut self.scores);
            self.open.extend(&self.chosen);
            (self.open.len() - self.chosen.len()..self.open.len()).for_each(|place| self.offer(place));
        }
        let least = self.least.pop()?.0;
        let (place, scores) = (least as u32 as usize, self.scores.1.as_chunks_mut::<{ Panels::SIZE }>().0);
        let lane = scores[place].iter().position(|&score| rank(score) == (least >> 32) as u32)?;
        let score = std::mem::replace(&mut scores[place][lane], f32::INFINITY);
        self.offer(place);
        self.taken += 1;
        Some((self.open[place] * Panels::SIZE as u32 + lane as u32, score))
    }

    #[inline]
    fn offer(&mut self, place: usize) {
        let (scores, lesser) =
            (&self.scores.1.as_chunks::<{ Panels::SIZE }>().0[place], |a: f32, b: f32| if a < b { a } else { b });
        let [a, b, c, d] =
            std::array::from_fn(|i| lesser(lesser(scores[i], scores[i + 4]), lesser(scores[i + 8], scores[i + 12])));
        let least = lesser(lesser(a, c), lesser(b, d));
        if least < f32::INFINITY {
            self.least.push(Reverse(u64::from(rank(least)) << 32 | place as u64));
        }
    }
}
