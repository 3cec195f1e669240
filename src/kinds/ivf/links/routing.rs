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
    /// The panels, each as its mean's score above its number. Those that are open come first.
    panels: Vec<u64>,
    open: Vec<u32>,
    /// The scores of the centres in those, or ∞ once a centre is taken.
    scores: (Vec<i32>, Vec<f32>),
    /// For each open panel, its least score above the place of that among the scores.
    least: BinaryHeap<Reverse<u64>>,
    taken: usize,
}

impl Router {
    /// Starts again, for a query in the rotated space.
    pub fn aim(&mut self, kernel: Kernel, centroids: &Centroids, query: &[f32]) {
        self.query.reset(query.len());
        self.query.push(kernel, query);
        let (means, squares) = centroids.means(kernel);
        let scores = means.score_some(kernel, &self.query, 0..1, (squares, -2.0), &mut self.scores);
        self.panels.clear();
        self.panels.extend(scores.iter().zip(0..).map(|(&score, panel)| u64::from(rank(score)) << 32 | panel));
        self.taken = 0;
        self.open.clear();
        self.scores.1.clear();
        self.least.clear();
    }

    /// The next bucket, and its centre's score: its offset, less twice its dot product with the query.
    pub fn next(&mut self, kernel: Kernel, centroids: &Centroids, offsets: &[f32]) -> Option<(u32, f32)> {
        let known = self.open.len();
        if self.taken >= known && known < self.panels.len() {
            // The first ones hold about nine tenths of the nearest centres, on the sets that were tried.
            let first = (self.panels.len().isqrt() * 3 / 2).next_multiple_of(4);
            let closed = &mut self.panels[known..];
            let count = first.max(known).min(closed.len());
            closed.select_nth_unstable(count - 1);
            self.open.extend(closed[..count].iter().map(|&panel| panel as u32));
            // Selection leaves them in no stated order, and ties between centres must not depend on that.
            self.open[known..].sort_unstable();
            centroids.centres.score_panels(
                kernel,
                (&self.query, 0),
                &self.open[known..],
                (offsets, -2.0),
                &mut self.scores,
            );
            (known..self.open.len()).for_each(|panel| self.offer(panel));
        }
        let place = self.least.pop()?.0 as u32 as usize;
        let (panel, score) = (place / Panels::SIZE, std::mem::replace(&mut self.scores.1[place], f32::INFINITY));
        self.offer(panel);
        self.taken += 1;
        Some((self.open[panel] * Panels::SIZE as u32 + (place % Panels::SIZE) as u32, score))
    }

    fn offer(&mut self, panel: usize) {
        let scores = self.scores.1.as_chunks::<{ Panels::SIZE }>().0[panel].iter().zip((panel * Panels::SIZE) as u64..);
        let least = scores.map(|(&score, place)| u64::from(rank(score)) << 32 | place).fold(u64::MAX, u64::min);
        if ((least >> 32) as u32) < rank(f32::INFINITY) {
            self.least.push(Reverse(least));
        }
    }
}
