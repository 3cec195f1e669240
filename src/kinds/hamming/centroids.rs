//! k-majority (Grana et al., 2013): Lloyd's rounds, in which each bit of a centroid is that of most of its rows.

use std::ops::Range;

use crate::format::Shape;
use crate::kernels::Kernel;
use crate::kinds::shared::Trainer;
use crate::kinds::shared::kmeans::{ROUNDS, rebalance};
use crate::types::{Content, Result, Stage};

pub struct Centroids {
    pub kernel: Kernel,
    pub shape: Shape,
    /// One after another, each as long as a row's code.
    pub codes: Vec<u8>,
}

/// Appends a row's code: its bytes, and then zeros.
pub fn pack(shape: Shape, row: &[f32], out: &mut Vec<u8>) {
    out.extend(row.iter().map(|&byte| byte as u8));
    out.resize(out.len() + shape.code_bytes() - row.len(), 0);
}

impl Centroids {
    /// Replaces `distances` with those from a code to each centroid, and returns the least.
    pub fn score(&self, code: &[u8], distances: &mut Vec<u16>) -> u16 {
        distances.resize(self.shape.buckets, 0);
        self.kernel.hamming(code, &self.codes, distances);
        self.kernel.least_code(distances)
    }

    /// The nearest centroid, the first among equals, and the distance to it.
    fn nearest(&self, code: &[u8], (distances, ties): &mut (Vec<u16>, Vec<u32>)) -> (u32, u16) {
        let least = self.score(code, distances);
        ties.clear();
        self.kernel.select_codes(distances, least, 0, ties);
        (ties[0], least)
    }

    /// Hands `take` each row's bucket, its distance from that centroid, and its code.
    pub fn assign(&self, rows: Content, mut take: impl FnMut(u32, u16, &[u8])) {
        let (mut code, mut buffers) = (Vec::new(), Default::default());
        for row in rows.vectors() {
            code.clear();
            pack(self.shape, row, &mut code);
            let (bucket, distance) = self.nearest(&code, &mut buffers);
            take(bucket, distance, &code);
        }
    }
}

/// The centroids' codes.
pub fn train(&Trainer { kernel, workers, progress, shape, sample, .. }: &Trainer) -> Result<Vec<u8>> {
    let (width, mut rows) = (shape.code_bytes(), Vec::new());
    sample.iter().for_each(|row| pack(shape, row, &mut rows));
    let row = |number: usize| &rows[number * width..][..width];
    let codes = rows.iter().copied().chain(std::iter::repeat(0)).take(shape.buckets * width).collect();
    let mut centroids = Centroids { kernel, shape, codes };
    for (round, share) in ROUNDS.into_iter().enumerate() {
        let seen = (sample.len() * share / 16).max(8 * shape.buckets).min(sample.len());
        let assign = |some: Range<usize>| {
            let mut buffers = Default::default();
            some.map(|number| (centroids.nearest(row(number), &mut buffers).0, number)).collect::<Vec<_>>()
        };
        let mut members = vec![Vec::new(); shape.buckets];
        workers.stream(seen, 1024, assign, |assigned, done| {
            assigned.into_iter().for_each(|(bucket, number)| members[bucket as usize].push(number));
            progress.report(Stage::Training, round * seen + done, ROUNDS.len() * seen)
        })?;
        if round + 2 < ROUNDS.len() {
            rebalance(&mut members);
        }
        let vote = |some: Range<usize>| {
            let mut codes = centroids.codes[some.start * width..some.end * width].to_vec();
            for (code, members) in codes.chunks_mut(width).zip(&members[some]) {
                for (at, byte) in code.iter_mut().enumerate() {
                    // The centroid votes too, with half a vote, which settles ties.
                    let ones = |bit: u8| {
                        2 * members.iter().filter(|&&number| row(number)[at] & bit != 0).count()
                            + usize::from(*byte & bit != 0)
                    };
                    *byte = (0..8).map(|place| 1 << place).filter(|&bit| ones(bit) > members.len()).sum();
                }
            }
            codes
        };
        centroids.codes = workers.map(0..shape.buckets, 64, vote).concat();
    }
    Ok(centroids.codes)
}
