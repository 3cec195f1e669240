//! Searching: the nearest centroids first, until the next is too far for the results so far.
//!
//! Lengths are counted in the distance to the nearest centroid. A row's difficulty is its distance, and its effort how
//! much further than that centroid its own lies.

use std::ops::Range;

use super::centroids::{Centroids, pack};
use crate::kernels::Ahead;
use crate::kinds::interface::{Neighbours, Task};
use crate::kinds::shared::effort::Curve;
use crate::kinds::shared::{Postings, SCATTERED_CODE_COST};
use crate::scoring::Nearest;
use crate::types::{Position, Result, Route};

/// Of the misses that a recall allows, the share that is planned for. The rest is for queries that are harder than they look.
const PLANNED_SHARE: f32 = 0.8;
/// The distance that stands for the results is at least this share of the last one's.
const OF_LAST: f64 = 0.9;
/// Codes that are compared before the bound is looked at again.
const CODES_AT_ONCE: usize = 1024;

#[derive(Default)]
pub struct Scratch {
    query: Vec<u8>,
    to_centroids: Vec<u16>,
    buckets: Vec<u32>,
    /// The buckets of a round, nearest first: the distance to each one's centroid, and its rows.
    round: Vec<(u16, Range<usize>)>,
    distances: Vec<u16>,
    near: Vec<u32>,
}

impl Scratch {
    pub fn search(&mut self, centroids: &Centroids, task: Task, nearest: &mut Nearest) -> Result<()> {
        let Task { postings, calibration, plan } = task;
        let (kernel, width, codes) = (centroids.kernel, centroids.shape.code_bytes(), postings.codes()?);
        self.query.clear();
        pack(centroids.shape, nearest.query(), &mut self.query);
        if plan.route == Route::Codes {
            return self.scan_all(postings, nearest);
        }
        // A filter that admits only far rows makes the buckets a long way round.
        let mask = nearest.mask().filter(|_| !plan.is_forced);
        let most_candidates = mask.map_or(usize::MAX, |mask| mask.expected_rows() * SCATTERED_CODE_COST / 2);
        let first = centroids.score(&self.query, &mut self.to_centroids);
        let curve = Curve::new(calibration, 0, plan, PLANNED_SHARE);
        let furthest = |nearest: &Nearest| {
            let (typical, unit) = (nearest.typical(OF_LAST) as f32, f32::from(first.max(1)));
            let measured = curve.map_or(f32::INFINITY, |curve| unit * curve.at(typical / unit, 1.0));
            // Each differing bit moves a row a step toward or away from another centroid: a random walk, which holds
            // whatever was measured. By the triangle inequality, it cannot go beyond twice the bound.
            let gap = measured.max(typical.sqrt()).min(2.0 * nearest.bound() as f32);
            first.saturating_add(gap.round() as u16).min(centroids.shape.code_bits as u16)
        };
        nearest.lap(|timing| &mut timing.hashing);
        let (mut next, mut step, mut round) = (first, 1 + first / 8, std::mem::take(&mut self.round));
        while next <= furthest(nearest) {
            let last = furthest(nearest).min(next.saturating_add(step));
            self.buckets.clear();
            kernel.select_codes(&self.to_centroids, last, 0, &mut self.buckets);
            round.clear();
            for &bucket in self.buckets.iter().filter(|&&bucket| self.to_centroids[bucket as usize] >= next) {
                // The rows of the only table lie in its order, so an entry's number is its position.
                round.push((self.to_centroids[bucket as usize], postings.tables[0].entries(bucket)?));
            }
            round.sort_unstable_by_key(|(distance, rows)| (*distance, rows.start));
            let bytes = |rows: &Range<usize>| rows.start * width..rows.end * width;
            round.iter().filter(|_| postings.part.is_cold()).for_each(|(_, rows)| codes.request(bytes(rows)));
            for (at, (distance, rows)) in round.iter().enumerate() {
                if at > 0 && *distance > round[at - 1].0 && *distance > furthest(nearest) {
                    break;
                }
                if nearest.work.candidates > most_candidates {
                    (self.round, nearest.work.route) = (round, Route::Codes);
                    nearest.restart();
                    return self.scan_all(postings, nearest);
                }
                round.get(at + 1).map_or(Ahead::default(), |(_, rows)| codes.ahead(bytes(rows))).fetch();
                nearest.work.buckets += 1;
                self.scan(postings, rows.clone(), nearest)?;
            }
            (next, step) = (last + 1, step.saturating_mul(2));
        }
        self.round = round;
        nearest.lap(|timing| &mut timing.scanning);
        Ok(())
    }

    /// Compares the code of every admitted row.
    fn scan_all(&mut self, postings: &Postings, nearest: &mut Nearest) -> Result<()> {
        let Some(positions) = postings.list_if_few(nearest)? else {
            return self.scan(postings, 0..postings.part.manifest.hashed_rows(), nearest);
        };
        nearest.work.candidates += positions.len();
        postings.distances_of(&self.query, &positions, &mut self.distances)?;
        positions
            .iter()
            .zip(&self.distances)
            .try_for_each(|(&at, &distance)| nearest.offer_distance(at, distance.into()))
    }

    fn scan(&mut self, postings: &Postings, rows: Range<usize>, nearest: &mut Nearest) -> Result<()> {
        let (kernel, width, codes) = (postings.part.kernel, self.query.len(), postings.codes()?);
        codes.check_range(&(rows.start * width..rows.end * width))?;
        nearest.work.candidates += rows.len();
        for start in rows.clone().step_by(CODES_AT_ONCE) {
            let some = codes.read(start * width..rows.end.min(start + CODES_AT_ONCE) * width)?;
            self.distances.resize(some.len() / width, 0);
            kernel.hamming(&self.query, &some, &mut self.distances);
            self.near.clear();
            kernel.select_codes(&self.distances, nearest.bound() as u16, 0, &mut self.near);
            for &at in &self.near {
                if nearest.admits(start as Position + at) {
                    nearest.offer_distance(start as Position + at, self.distances[at as usize].into())?;
                }
            }
        }
        Ok(())
    }
}

/// The difficulty of each neighbour, and the effort that finds it.
pub fn observe(centroids: &Centroids, query: &[f32], neighbours: &Neighbours) -> Vec<(f32, f32)> {
    let (mut code, mut to_centroids, mut gaps) = (Vec::new(), Vec::new(), Vec::new());
    pack(centroids.shape, query, &mut code);
    let first = centroids.score(&code, &mut to_centroids);
    centroids.assign(neighbours.rows.into(), |bucket, _, _| gaps.push(to_centroids[bucket as usize] - first));
    let unit = f32::from(first.max(1));
    neighbours
        .distances
        .iter()
        .zip(gaps)
        .map(|(&distance, gap)| (distance as f32 / unit, f32::from(gap) / unit))
        .collect()
}
