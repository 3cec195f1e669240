//! Lloyd's k-means on points rounded to bytes. Integer dot products make it fast, and the same on every CPU.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use super::Trainer;
use crate::kernels::{Kernel, Panels, Points};
use crate::types::{Result, Stage};

/// The sixteenths of the sample that each round sees. Early rounds move centres far, and need few points to do it.
pub const ROUNDS: [usize; 9] = [2, 2, 2, 3, 3, 4, 6, 10, 16];
const PIECE: usize = 256;

/// The squared length of each vector, as it was rounded.
pub fn squares(kernel: Kernel, panels: &Panels) -> Vec<f32> {
    let mut centre = Vec::new();
    let square = |j| {
        panels.rounded(j, &mut centre);
        kernel.dot(&centre, &centre)
    };
    (0..panels.count()).map(square).collect()
}

/// The index of the least score, the first among equals.
pub fn least(kernel: Kernel, scores: &[f32], ties: &mut Vec<u32>) -> u32 {
    kernel.select(scores, kernel.nth_lane_minimum(scores, 1), ties);
    ties.first().copied().unwrap_or(0)
}

/// The points of `width` values that `embed` turns some rows into.
pub fn points(kernel: Kernel, rows: &[&[f32]], width: usize, embed: impl Fn(&[f32], &mut Vec<f32>)) -> Points {
    let (mut points, mut vector) = (Points::default(), Vec::new());
    points.reset(width);
    for row in rows {
        embed(row, &mut vector);
        points.push(kernel, &vector);
    }
    points
}

/// `count` centres of `width` values for the trainer's sample, each row of which `embed` turns into a point.
pub fn centres(
    trainer: &Trainer,
    count: usize,
    width: usize,
    embed: impl Fn(&[f32], &mut Vec<f32>) + Sync,
) -> Result<Vec<f32>> {
    let Trainer { kernel, workers, sample, .. } = *trainer;
    if count == 1 {
        // The points are centred already.
        return Ok(vec![0.0; width]);
    }
    let embedded = |range: Range<usize>| points(kernel, &sample[range], width, &embed);
    // The points that do not fit in memory are made again whenever they are needed.
    let (pieces, remembered) = (sample.len().div_ceil(PIECE), trainer.memory / (width + 16) / PIECE * PIECE);
    let remembered = workers.map(0..sample.len().min(remembered), PIECE, embedded);
    let add_to = |i: usize, sums: &mut [f32]| match remembered.get(i / PIECE) {
        Some(points) => points.add_to(kernel, i % PIECE, sums),
        None => embedded(i..i + 1).add_to(kernel, 0, sums),
    };
    let mut centres = vec![0.0; count * width];
    centres.chunks_mut(width).zip(0..sample.len()).for_each(|(centre, i)| add_to(i, centre));

    let (mut done, total) = (0, ROUNDS.iter().sum::<usize>() * pieces);
    for (round, share) in ROUNDS.into_iter().enumerate() {
        let panels = Panels::pack(kernel, &centres, width);
        let squares = squares(kernel, &panels);
        let assign = |piece: Range<usize>| {
            let rows = piece.start * PIECE..sample.len().min(piece.end * PIECE);
            let points = remembered.get(piece.start).map_or_else(|| Cow::Owned(embedded(rows)), Cow::Borrowed);
            let (mut nearest, mut ties) = (Vec::new(), Vec::new());
            let visit = |_, scores: &[f32]| nearest.push(least(kernel, scores, &mut ties));
            panels.score(kernel, &points, (&squares, -2.0), &mut Default::default(), visit);
            nearest
        };
        let mut members = vec![Vec::new(); count];
        let seen = (pieces * share).div_ceil(16).max((4 * count).div_ceil(PIECE)).min(pieces);
        workers.stream(seen, 1, assign, |nearest, end| {
            nearest.iter().zip((end - 1) * PIECE..).for_each(|(&centre, i)| members[centre as usize].push(i));
            trainer.progress.report(Stage::Training, done + end * share * pieces / seen, total)
        })?;
        done += share * pieces;

        if round + 2 < ROUNDS.len() {
            rebalance(&mut members);
        }
        let means = workers.map(0..count, 64, |range| {
            let mut means = centres[range.start * width..range.end * width].to_vec();
            for (mean, members) in means.chunks_exact_mut(width).zip(&members[range]).filter(|(_, m)| !m.is_empty()) {
                mean.fill(0.0);
                members.iter().for_each(|&i| add_to(i, mean));
                mean.iter_mut().for_each(|sum| *sum /= members.len() as f32);
            }
            means
        });
        centres = means.concat();
    }
    Ok(centres)
}

/// Moves centres that drew almost no points to the most crowded cells, whose members they share.
/// A centre left on a lone point would never leave it, and a crowded bucket is slow to scan.
pub fn rebalance(members: &mut [Vec<usize>]) {
    let mean = members.iter().map(Vec::len).sum::<usize>() / members.len();
    let mut by_size: Vec<usize> = (0..members.len()).collect();
    by_size.sort_by_key(|&centre| Reverse(members[centre].len()));
    for (&large, &small) in by_size.iter().zip(by_size.iter().rev()) {
        if members[small].len() > mean / 6 || members[large].len() <= 2 * mean.max(1) {
            break;
        }
        let half = members[large].len() / 2;
        members[small] = members[large].split_off(half);
    }
}
