//! One query's way along the links.
//!
//! It goes in steps. Each asks for what the next will read, so the misses of a step overlap, and in a batch the other
//! queries' steps fill the wait. Buckets are scanned in proportion to the links followed, so a hard query gets more of both.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use super::effort::{Effort, MOST_FACTOR};
use super::guide::Guide;
use super::probing::{Probing, Wanted};
use crate::kernels::{SKETCH_ERROR, SketchQuery};
use crate::part::Part;
use crate::scoring::{Nearest, Seen};
use crate::types::{Position, Result};

/// What comparing a row costs besides reading its sketch, in lines read.
const LINES_PER_SKETCH: usize = 3;
/// The lines of buckets to scan for each result at the start, and then for each ten lines that the links cost.
const FIRST_LINES: usize = 12;
const LINES_PER_TEN: usize = 7;
/// A step follows links until it has this many rows to compare: about as many as memory delivers at once.
const WIDTH: usize = 16;
/// The bounds of these first steps are loose, and would let too many codes pass.
const LOOSE_STEPS: usize = 3;
/// For most queries the bound is at most this many times its distance from the best estimate.
const USUAL_BOUND: f32 = 3.0;
/// With so many hidden rows near the query for each that is not, the results lie too far out for the links.
const MOST_HIDDEN: usize = 8;
/// Rows that are asked for ahead of the one being measured.
const ROWS_AHEAD: usize = 8;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum State {
    Following,
    /// No link is left to follow at this effort.
    Arrived,
    /// The rows that may be results are on their way from memory.
    Measuring,
    Done,
    /// Another route must serve the query.
    #[default]
    Lost,
}

/// A row as its estimated squared distance above its position, which orders by the first.
type Keyed = u64;

fn estimate_of(row: Keyed) -> f32 {
    f32::from_bits((row >> 32) as u32)
}

#[derive(Default)]
pub struct Trail {
    pub state: State,
    steps: usize,
    probing: Probing,
    sketch: SketchQuery,
    /// Every row met. Those from `compared` on have been asked for.
    pub seen: Seen,
    compared: usize,
    /// The rows whose links may yet be followed, those that may be results, and the `k` least estimates of those.
    frontier: BinaryHeap<Reverse<Keyed>>,
    near: Vec<Keyed>,
    least: BinaryHeap<u32>,
    /// The rows that would be among those, if the mask admitted them.
    hidden: usize,
    /// The least estimate, and the `k`th.
    best: f32,
    bound: f32,
    /// The effort's factor; the estimate up to which links are followed; and the one beyond which a row is forgotten.
    factor: f32,
    limit: f32,
    horizon: f32,
    /// How many of the near rows are likely to be measured.
    likely: usize,
    estimates: Vec<f32>,
    selected: Vec<u32>,
}

impl Trail {
    /// Starts again for a query in the rotated space. Its `own` row is not passed through.
    pub fn start(&mut self, guide: &Guide, query: &[f32], own: Option<Position>) -> Result<()> {
        self.probing.start(guide, query, FIRST_LINES * guide.k)?;
        self.sketch.fill(self.probing.query(), 0, self.probing.query_square);
        self.seen.reset(guide.part.manifest.hashed_rows());
        self.seen.extend(own.as_slice());
        (self.state, self.steps, self.compared) = (State::Following, 0, self.seen.positions().len());
        [self.best, self.bound, self.limit, self.horizon] = [f32::INFINITY; 4];
        self.hidden = 0;
        self.frontier.clear();
        self.near.clear();
        self.least.clear();
        Ok(())
    }

    /// By the `k`th result, and by the nearest.
    pub fn difficulties(&self) -> [f32; 2] {
        [self.bound, self.best].map(|to_row| (self.probing.to_nearest() + to_row) / self.probing.query_square)
    }

    /// About the lines of memory that it has read.
    fn lines(&self, guide: &Guide) -> usize {
        self.probing.lines + self.link_lines(guide)
    }

    fn link_lines(&self, guide: &Guide) -> usize {
        self.seen.positions().len() * (guide.nodes.sketch_lines() + LINES_PER_SKETCH)
    }

    fn waiting(&self) -> &[Position] {
        &self.seen.positions()[self.compared..]
    }

    /// Goes on at the guide's effort, which is greater than before.
    pub fn resume(&mut self, guide: &Guide) {
        self.state = State::Following;
        self.set_limits(guide);
    }

    pub fn step(&mut self, guide: &Guide, nearest: &mut Nearest) -> Result<()> {
        self.compare(guide, nearest)?;
        self.steps += 1;
        let has_bound = self.bound < f32::INFINITY;
        if has_bound {
            self.probing.give(guide, Wanted::Likely(self.bound), &mut self.seen);
        }
        while self.waiting().len() < WIDTH
            && let Some(&Reverse(row)) = self.frontier.peek().filter(|row| estimate_of(row.0) <= self.limit)
        {
            self.frontier.pop();
            let seen = &mut self.seen;
            guide
                .nodes
                .links(row as Position, |links| seen.insert_all(links.iter().map(|&to| u32::from_le_bytes(to))))?;
        }
        if has_bound && self.steps > LOOSE_STEPS && self.waiting().len() < WIDTH / 2 {
            self.probing.give(guide, Wanted::Possible(self.limit), &mut self.seen);
        }
        guide.nodes.prefetch_sketches(self.waiting(), guide.part.is_cold());
        let (is_idle, lines) =
            (self.waiting().is_empty(), FIRST_LINES * guide.k + self.link_lines(guide) * LINES_PER_TEN / 10);
        self.probing.advance(guide, lines, is_idle, self.horizon, &mut self.seen)?;
        if is_idle {
            let wanted = if has_bound { Wanted::Possible(self.limit) } else { Wanted::Best(guide.k * 6 / 5) };
            self.probing.give(guide, wanted, &mut self.seen);
            guide.nodes.prefetch_sketches(self.waiting(), guide.part.is_cold());
        }
        self.state = match self.waiting() {
            _ if self.lines(guide) > guide.most_lines => State::Lost,
            _ if self.hidden > MOST_HIDDEN * self.near.len().max(guide.k) => State::Lost,
            [] if has_bound => State::Arrived,
            [] => State::Lost,
            _ => State::Following,
        };
        if self.state != State::Following {
            nearest.lap(|timing| &mut timing.scanning);
        }
        Ok(())
    }

    /// Estimates the distances to the rows that were asked for.
    fn compare(&mut self, guide: &Guide, nearest: &Nearest) -> Result<()> {
        let positions = &self.seen.positions()[self.compared..];
        self.sketch.estimate(guide.part.kernel, guide.nodes.gather(positions)?.iter(), &mut self.estimates);
        guide.part.kernel.select(&self.estimates, self.horizon, &mut self.selected);
        for &at in &self.selected {
            let (estimate, position) = (self.estimates[at as usize], positions[at as usize]);
            let row = u64::from(estimate.to_bits()) << 32 | u64::from(position);
            guide.nodes.prefetch_links(position);
            self.frontier.push(Reverse(row));
            if !nearest.admits(position) {
                self.hidden += 1;
            } else {
                self.near.push(row);
                self.best = self.best.min(estimate);
                if self.least.len() < guide.k {
                    self.least.push(estimate.to_bits());
                } else if let Some(mut worst) = self.least.peek_mut().filter(|worst| estimate.to_bits() < **worst) {
                    *worst = estimate.to_bits();
                }
            }
        }
        self.compared += positions.len();
        let last = self.least.peek().filter(|_| self.least.len() == guide.k).map(|&bits| f32::from_bits(bits));
        if let Some(bound) = last.filter(|&bound| bound < self.bound) {
            self.bound = bound;
            self.set_limits(guide);
        }
        Ok(())
    }

    /// The standard error of an estimate for a row at the bound, and rather too great than too small.
    fn error_at_bound(&self) -> f32 {
        self.sketch.standard_error(self.bound, SKETCH_ERROR * (self.probing.query_square + self.bound))
    }

    fn set_limits(&mut self, guide: &Guide) {
        let error = self.error_at_bound();
        self.factor = guide.effort.factor(self.difficulties());
        // A strange query may yet come to look ordinary, so it goes on a little way.
        let beyond = if self.factor <= MOST_FACTOR { self.factor - 1.0 } else { 0.0 };
        // To a query far away all rows are about as near, and a factor below 1 would have it follow no link at all.
        let unit = if beyond < 0.0 { self.bound.min(USUAL_BOUND * (self.bound - self.best)) } else { self.bound };
        // With the error added, all the rows are followed that the sketches cannot tell from the results.
        self.limit = self.bound + beyond * unit + error;
        if let Effort::Measured(..) = guide.effort {
            self.horizon = self.limit.max(self.bound + (guide.standard_errors + 1.0) * error);
        }
    }

    /// Chooses the rows that may be results, and asks for those that are likely to be measured.
    pub fn pick(&mut self, guide: &Guide, nearest: &Nearest) {
        self.state = if self.factor <= MOST_FACTOR { State::Measuring } else { State::Lost };
        let error = self.error_at_bound();
        let furthest = self.bound + (guide.standard_errors + 1.0) * error;
        self.near.retain(|&row| estimate_of(row) <= furthest);
        self.near.sort_unstable();
        let last = self.near.get(nearest.k() - 1).map_or(self.bound, |&row| estimate_of(row));
        let likely = last.min(bound_of(guide, nearest)) + 0.6 * guide.standard_errors * error;
        self.likely = self.near.partition_point(|&row| estimate_of(row) <= likely);
        guide.part.request_rows(self.near[..self.likely].iter().map(|&row| row as Position));
        self.near[..self.likely.min(ROWS_AHEAD)].iter().for_each(|&row| prefetch(guide.part, row));
    }

    /// Measures them, likeliest first, for as long as the results so far leave them a chance.
    pub fn measure(&mut self, guide: &Guide, nearest: &mut Nearest) -> Result<()> {
        self.selected.clear();
        self.selected.extend(self.near.iter().map(|&row| row as Position));
        let sketches = guide.nodes.gather(&self.selected)?;
        for (at, (&row, sketch)) in self.near.iter().zip(sketches.iter()).enumerate() {
            self.near[..self.likely].get(at + ROWS_AHEAD).into_iter().for_each(|&later| prefetch(guide.part, later));
            let (estimate, error) = (estimate_of(row), self.sketch.error(sketch));
            let least = estimate - guide.standard_errors * self.sketch.standard_error(estimate, error * error);
            // NaN comes of a row that no estimate holds for.
            if least.partial_cmp(&bound_of(guide, nearest)) != Some(Ordering::Greater) {
                nearest.visit(row as Position)?;
            }
        }
        nearest.lap(|timing| &mut timing.measuring);
        self.state = if nearest.lacking() == 0 { State::Done } else { State::Lost };
        Ok(())
    }

    pub fn count(&self, guide: &Guide, nearest: &mut Nearest) {
        self.probing.count(guide, &mut nearest.work);
        nearest.work.sketches += self.compared;
    }
}

/// The bound that the rows measured so far give, in the units of the estimates.
#[inline]
fn bound_of(guide: &Guide, nearest: &Nearest) -> f32 {
    guide.centroids.space.squared(nearest.bound()) as f32
}

#[inline]
fn prefetch(part: &Part, row: Keyed) {
    part.prefetch_row(row as Position);
    part.prefetch_id(row as Position);
}
