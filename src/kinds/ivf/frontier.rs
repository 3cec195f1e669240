//! Handing out the least of some scores, a few at a time, without sorting them.

use super::walk::nth_least;
use crate::kernels::Kernel;

#[derive(Default)]
pub struct Frontier {
    scores: Vec<f32>,
    sample: Vec<f32>,
    /// How many of the sample are within the last limit, and how many of all the scores.
    passed: usize,
    given: usize,
    next: Vec<u32>,
}

impl Frontier {
    pub fn reset(&mut self, scores: impl Iterator<Item = f32>) {
        const SAMPLE: usize = 160;
        self.scores.clear();
        self.scores.extend(scores.map(|score| if score < f32::MAX { score } else { f32::MAX }));
        self.sample.clear();
        self.sample.extend(self.scores.iter().step_by(self.scores.len().div_ceil(SAMPLE).max(1)));
        (self.passed, self.given) = (0, 0);
    }

    /// Those that were handed out are infinite.
    pub fn scores(&self) -> &[f32] {
        &self.scores
    }

    pub fn is_empty(&self) -> bool {
        self.given == self.scores.len()
    }

    /// The numbers of about the `count` least that are left, in rising order of number.
    pub fn take(&mut self, kernel: Kernel, count: usize, ranks: &mut Vec<u32>) -> &[u32] {
        let (left, sample_left) = (self.scores.len() - self.given, self.sample.len().saturating_sub(self.passed));
        // A few left over are not worth a round.
        let is_last = count.saturating_add(count / 4) >= left;
        self.passed += if is_last { sample_left } else { (count * sample_left + left / 2) / left }.max(1);
        let limit = nth_least(self.sample.iter().copied(), self.passed, ranks).min(f32::MAX);
        kernel.select(&self.scores, limit, &mut self.next);
        self.next.iter().for_each(|&number| self.scores[number as usize] = f32::INFINITY);
        self.given += self.next.len();
        &self.next
    }
}
