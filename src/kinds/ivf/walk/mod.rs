//! One query's way through the buckets.

mod foresight;
mod measuring;

use zerocopy::IntoBytes;

use super::centroids::{Centroids, Scale, rank};
use super::leaning::Leaning;
use super::lists::Lists;
use super::reach::Reach;
use super::sketches::Sketches;
use crate::kernels::{Ahead, Cutoff, Hits, Kernel, Points, SignTable, SketchQuery, block_bytes, prefetch_all};
use crate::part::Part;
use crate::scoring::{Nearest, Seen};
use crate::types::{Position, Result, Route};

/// The variance of `signs · v` about its scaled true value, for each unit of `|v|²`: 1 − 2/π.
pub const SIGN_VARIANCE: f32 = 0.363;
/// The share of a bucket's squared residuals that its score is raised by. It is less than all, because the rows that are
/// sought are those whose residuals point toward the query.
pub const PENALTY_SHARE: f32 = 0.3;
/// The first round scans about this many codes for each result, so that few rows are measured in vain.
const FIRST_CODES_PER_RESULT: usize = 8;
/// Each round may scan this many times the buckets of the one before.
const GROWTH: usize = 4;
/// A walk can judge whether its filter is barren around the query once it should have met this many admitted rows.
const FEWEST_EXPECTED: f32 = 32.0;
/// It is barren if the walk has met less than this share of those.
const BARREN: f32 = 0.65;

/// What the searches of one call have in common.
#[derive(Clone, Copy)]
pub struct Searcher<'a> {
    pub part: &'a Part,
    pub centroids: &'a Centroids,
    pub route: Route,
    pub reach: Reach<'a>,
    /// Set if a walk may give up, to search among the admitted rows instead.
    pub patience: Option<Patience>,
    /// What each code's estimate is granted.
    pub standard_errors: f32,
    pub lists: Lists<'a>,
    /// Set if hits are compared by their sketches before they are measured.
    pub sketches: Option<Sketches<'a>>,
    /// Under inner product, what is taken off each centre's score for the spread of its bucket. Otherwise empty.
    pub allowances: &'a [f32],
    /// Otherwise, the part of each centre's score that no query changes: its square, and any penalty.
    pub offsets: &'a [f32],
    /// Set if the allowances are fitted to each query.
    pub leaning: Option<Leaning<'a>>,
    pub is_alone: bool,
    /// Rows that are asked for ahead of the one being measured.
    pub rows_ahead: usize,
}

/// A filter that admits only far rows makes the buckets a long way round.
#[derive(Clone, Copy)]
pub struct Patience {
    /// The share of all rows that it admits. A walk gives up if it meets fewer.
    pub share: f32,
    /// It also gives up rather than compare more codes than this.
    pub most_candidates: usize,
}

impl Searcher<'_> {
    pub fn block_bytes(&self) -> usize {
        block_bytes(self.part.manifest.shape.code_bits)
    }
}

#[derive(Clone, Copy)]
pub struct Probe {
    pub bucket: u32,
    pub score: f32,
}

/// How far a search has come, in squared lengths.
#[derive(Clone, Copy)]
pub struct Edge {
    /// From the query to the furthest centroid.
    pub to_centroid: f32,
    /// That of a short residual in the last buckets.
    pub residual: f32,
}

/// In one bucket, a row's estimate is `base + offset − weight · factor · (signs · query)`.
struct Terms {
    base: f32,
    weight: f32,
    /// The squared length that the error of a code grows with.
    code_square: f32,
    /// The one that the error of the centroid's score grows with.
    routing_square: f32,
}

/// What a walk needs only for a moment, and so shares with the others.
#[derive(Default)]
pub struct Buffers {
    pub selected: Vec<u32>,
    pub ranks: Vec<u32>,
    seen: Seen,
}

#[derive(Default)]
pub struct Walk {
    /// `None` for a query that no estimate holds for.
    scale: Option<Scale>,
    table: SignTable,
    sketch: SketchQuery,
    query_square: f32,
    /// The variance that rounding added to each value of the query for routing.
    routing_variance: f32,
    /// The squared distance to the nearest centroid.
    to_nearest: f32,
    /// The least score of any centre, and the score up to which all have been scanned.
    first: f32,
    reached: f32,
    /// The centres that may yet be scanned.
    scores: Vec<f32>,
    buckets: Vec<u32>,
    /// If the allowances are fitted to the query, every centre's score before that.
    all_scores: Vec<f32>,
    round_size: usize,
    /// The bound that this round scans against.
    bound: f32,
    /// Every row that its code did not rule out. Those before `screened` are known to be admitted.
    hits: Hits,
    screened: usize,
    /// The hits to measure next, each as its likely distance and its number.
    due: Vec<u64>,
    measured: Vec<Position>,
    /// Buckets and blocks scanned since they were last counted.
    scanned: (usize, usize),
    /// The hits that were put to the mask, and those of them that it admitted.
    tested: (usize, usize),
    /// Whether its next round would have been more than its patience allows.
    is_too_long: bool,
    /// What stands for the results while it only looks ahead.
    guess: Option<Guess>,
}

/// The last distance and the mean one that some results are unlikely to exceed, in the units of the estimates.
#[derive(Clone, Copy)]
struct Guess {
    bound: f32,
    typical: f32,
}

/// The squared distance from one of `points` to the centroid with the least score, `first`. The rounding of the point
/// stays in, so that it is above zero.
pub fn to_nearest(points: &Points, point: usize, first: f32) -> f32 {
    (points.square(point) + first).max(points.rounding_variance(point)).max(1e-20)
}

/// The `count`th least of `values`, or ∞ if there are no more than that.
pub fn nth_least(values: impl ExactSizeIterator<Item = f32>, count: usize, ranks: &mut Vec<u32>) -> f32 {
    if values.len() <= count {
        return f32::INFINITY;
    }
    ranks.clear();
    ranks.extend(values.map(rank));
    let nth = *ranks.select_nth_unstable(count - 1).1;
    f32::from_bits(if nth >> 31 == 1 { nth ^ 1 << 31 } else { !nth })
}

/// A value that at least `count` of `values` do not exceed, and not many more.
pub fn about_nth_least(kernel: Kernel, values: &[f32], count: usize, ranks: &mut Vec<u32>) -> f32 {
    if count <= 12 { kernel.nth_lane_minimum(values, count) } else { nth_least(values.iter().copied(), count, ranks) }
}

/// A value that about three times `count` of `values` do not exceed, and at least `count`.
pub fn several_times_least(kernel: Kernel, values: &[f32], count: usize, ranks: &mut Vec<u32>) -> f32 {
    // The fourteenth least of sixteen lanes' minima has about thirty values below it.
    if count <= 10 {
        kernel.nth_lane_minimum(values, count + 4)
    } else {
        nth_least(values.iter().copied(), 3 * count, ranks)
    }
}

impl Walk {
    /// Starts again for the query that is `vector`, and the last of `points`.
    pub fn reset(&mut self, searcher: &Searcher, scale: Option<Scale>, vector: &[f32], points: &Points) {
        let point = points.count() - 1;
        self.scale = scale;
        self.table.fill(searcher.part.kernel, vector);
        self.routing_variance = points.rounding_variance(point);
        self.query_square = points.square(point) - self.routing_variance * vector.len() as f32;
        if searcher.sketches.is_some() {
            self.sketch.fill(points, point, self.query_square);
        }
        self.restart();
    }

    /// Starts again for the same query.
    pub fn restart(&mut self) {
        self.hits.truncate(0);
        (self.screened, self.scanned, self.tested, self.is_too_long) = (0, (0, 0), (0, 0), false);
        self.guess = None;
        self.measured.clear();
        self.scores.clear();
        self.buckets.clear();
    }

    pub fn is_aimed(&self) -> bool {
        self.scale.is_some()
    }

    pub fn hits(&self) -> &Hits {
        &self.hits
    }

    /// Whether another route would serve it better.
    pub fn has_given_up(&self, searcher: &Searcher) -> bool {
        let expected = searcher.patience.map_or(0.0, |patience| patience.share * self.tested.0 as f32);
        self.is_too_long || (expected >= FEWEST_EXPECTED && (self.tested.1 as f32) < expected * BARREN)
    }

    /// In a batch, a walk has left the cache by its next turn. This asks for the walk itself, which the other hints read.
    #[inline]
    pub fn prefetch(&self) {
        prefetch_all(self);
    }

    #[inline]
    pub fn prefetch_for_scan(&self) {
        self.table.prefetch();
        self.hits.prefetch_from(self.hits.least.len().saturating_sub(1));
    }

    #[inline]
    pub fn prefetch_for_measure(&self) {
        self.hits.prefetch_from(0);
        Ahead::from(self.measured.as_bytes()).fetch();
    }

    #[inline]
    pub fn prefetch_for_round(&self) {
        [self.scores.as_bytes(), self.buckets.as_bytes()].into_iter().for_each(|bytes| Ahead::from(bytes).fetch());
    }

    #[inline]
    pub fn bound(&self, searcher: &Searcher, nearest: &Nearest) -> f32 {
        let bound = self.scale.map_or(f32::INFINITY, |scale| searcher.centroids.in_space(scale, nearest.bound()));
        self.guess.map_or(bound, |guess| guess.bound.min(bound))
    }

    /// The greatest score worth scanning, by the current results.
    fn furthest(&self, searcher: &Searcher, nearest: &Nearest) -> f32 {
        /// The squared distance that stands for the results is at least this share of the last one's.
        const OF_LAST: f32 = 0.9;
        let furthest = match (searcher.route, self.scale) {
            (Route::Buckets, Some(Scale::Squared)) => {
                let typical = searcher.centroids.in_space(Scale::Squared, nearest.typical(0.0));
                let typical = self.guess.map_or(typical, |guess| guess.typical.min(typical)).max(OF_LAST * self.bound);
                let reach = if self.guess.is_some() { searcher.reach.rising() } else { searcher.reach };
                self.first + reach.gap(typical, self.to_nearest)
            }
            (Route::Buckets, _) => self.bound.max(self.first),
            _ => f32::MAX,
        };
        furthest.min(f32::MAX)
    }

    pub fn first_round(
        &mut self,
        searcher: &Searcher,
        nearest: &Nearest,
        (points, point, scores): (&Points, usize, &[f32]),
        buffers: &mut Buffers,
        visit: impl FnMut(Probe),
    ) {
        let (kernel, manifest) = (searcher.part.kernel, &searcher.part.manifest);
        let admitted = nearest.mask().map_or(manifest.hashed_rows(), |mask| mask.hashed_rows());
        let per_bucket = (admitted * searcher.lists.tables.len()) as f32 / scores.len() as f32;
        self.round_size = (((FIRST_CODES_PER_RESULT * nearest.k()) as f32 / per_bucket) as usize).min(scores.len()) + 1;
        self.first = kernel.nth_lane_minimum(scores, 1);
        self.to_nearest = to_nearest(points, point, self.first);
        self.bound = self.bound(searcher, nearest);
        let reach = if self.round_size == 1 {
            self.first
        } else {
            about_nth_least(kernel, scores, self.round_size, &mut buffers.ranks)
        };
        self.reached = reach.min(self.furthest(searcher, nearest));
        kernel.select(if self.is_aimed() { scores } else { &[] }, self.reached, &mut buffers.selected);
        buffers.selected.iter().map(|&bucket| Probe { bucket, score: scores[bucket as usize] }).for_each(visit);
    }

    /// Keeps the centres that the bound does not rule out.
    pub fn keep_centres(&mut self, searcher: &Searcher, nearest: &Nearest, scores: &[f32], buffers: &mut Buffers) {
        self.bound = self.bound(searcher, nearest);
        searcher.part.kernel.select(
            if self.is_aimed() { scores } else { &[] },
            self.furthest(searcher, nearest),
            &mut buffers.selected,
        );
        self.buckets.extend(&buffers.selected);
        self.all_scores.clear();
        self.all_scores.extend_from_slice(if searcher.leaning.is_some() { scores } else { &[] });
        let scores = self.buckets.iter().map(|&bucket| scores[bucket as usize]);
        self.scores.extend(scores.map(|score| if score > self.reached { score } else { f32::INFINITY }));
    }

    pub fn next_round(
        &mut self,
        searcher: &Searcher,
        nearest: &Nearest,
        buffers: &mut Buffers,
        mut visit: impl FnMut(Probe),
    ) {
        let Buffers { selected, ranks, .. } = buffers;
        self.bound = self.bound(searcher, nearest);
        let furthest = self.furthest(searcher, nearest);
        if (furthest <= self.reached && searcher.leaning.is_none()) || self.has_given_up(searcher) {
            return;
        }
        if let Some((leaning, scale)) = searcher.leaning.zip(self.scale) {
            let results = nearest.best().map(|(distance, at)| (searcher.centroids.in_space(scale, distance), at));
            let correction = leaning.correction(results, &self.all_scores);
            for (score, &bucket) in self.scores.iter_mut().zip(&self.buckets) {
                let corrected = self.all_scores[bucket as usize] + correction * searcher.offsets[bucket as usize];
                *score = if *score < f32::INFINITY { corrected } else { f32::INFINITY };
            }
        }
        searcher.part.kernel.select(&self.scores, furthest, selected);
        self.round_size = self.round_size.saturating_mul(GROWTH);
        let open = selected.len();
        let scores = selected.iter().map(|&i| self.scores[i as usize]);
        // A few left over are not worth a round, and once the bound is tight, a scan of all codes needs no more.
        let is_last = open < self.round_size.saturating_mul(3) / 2
            || (searcher.route == Route::Codes && self.round_size > 32 && nearest.lacking() == 0);
        self.reached = if is_last { furthest } else { nth_least(scores, self.round_size, ranks).min(furthest) };
        if !is_last {
            searcher.part.kernel.select(&self.scores, self.reached, selected);
        }
        if let Some(Patience { most_candidates, .. }) = searcher.patience {
            let per_bucket = nearest.work.candidates / nearest.work.buckets.max(1);
            self.is_too_long = nearest.work.candidates + selected.len() * per_bucket > most_candidates;
        }
        for &i in selected.iter().filter(|_| !self.is_too_long) {
            // No search reaches an infinite score, so it is not visited again.
            let (bucket, score) =
                (self.buckets[i as usize], std::mem::replace(&mut self.scores[i as usize], f32::INFINITY));
            visit(Probe { bucket, score: *self.all_scores.get(bucket as usize).unwrap_or(&score) });
        }
    }

    /// Adds the rows of a bucket that could be within the bound to the hits.
    #[inline]
    pub fn scan<'a>(&mut self, searcher: &Searcher, probe: Probe, lists: impl Iterator<Item = (&'a [u8], Ahead<'a>)>) {
        let cutoff = self.cutoff(searcher, probe);
        self.scanned.0 += 1;
        for (blocks, ahead) in lists {
            self.table.scan(searcher.part.kernel, blocks, ahead, cutoff, &mut self.hits);
            self.scanned.1 += blocks.len();
        }
    }

    /// Adds some admitted rows of one block to the hits: the position of its first row, and a bit for each.
    #[inline]
    pub fn scan_lanes(&mut self, searcher: &Searcher, block: &[u8], cutoff: Cutoff, rows: (Position, u16)) {
        self.table.scan_lanes(searcher.part.kernel, block, cutoff, rows, &mut self.hits);
    }

    /// Makes each of some admitted rows a hit, by its sketch alone.
    pub fn sketch_rows(&mut self, sketches: Sketches, positions: Vec<Position>) -> Result<()> {
        let (blank, numbers) = (vec![0.0; positions.len()], Vec::from_iter(0..positions.len() as u32));
        self.hits = Hits { least: blank.clone(), likely: blank, positions };
        sketches.refine(&self.sketch, &mut self.hits, &numbers)
    }

    /// Measures all the hits that could be results, when there will be no more.
    pub fn finish(&mut self, searcher: &Searcher, nearest: &mut Nearest, buffers: &mut Buffers) -> Result<()> {
        nearest.lap(|timing| &mut timing.scanning);
        [false, true].into_iter().try_for_each(|is_last| {
            self.pick(searcher, nearest, buffers, is_last)?;
            self.measure(searcher, nearest, buffers, is_last).inspect_err(|_| self.foresee_rows(searcher, nearest))
        })
    }

    /// Where some buckets end, under any metric but inner product.
    pub fn edge(
        &self,
        searcher: &Searcher,
        buckets: impl ExactSizeIterator<Item = u32>,
        scores: &[f32],
    ) -> Option<Edge> {
        const SAMPLE: usize = 32;
        let (step, mut furthest, mut penalties, mut count) =
            (buckets.len().div_ceil(SAMPLE).max(1), f32::MIN, 0.0, 0.0);
        for bucket in buckets.step_by(step).map(|bucket| bucket as usize) {
            furthest = furthest.max(scores[bucket]);
            penalties += searcher.offsets[bucket] - searcher.centroids.squares[bucket];
            count += 1.0;
        }
        let penalty = f32::max(penalties / count, 0.0);
        let to_centroid = (self.query_square + furthest - penalty).max(0.0);
        searcher.allowances.is_empty().then_some(Edge { to_centroid, residual: penalty / PENALTY_SHARE })
    }

    /// How the codes of a bucket give estimates.
    #[inline]
    pub fn cutoff(&self, searcher: &Searcher, Probe { bucket, score }: Probe) -> Cutoff {
        let Terms { base, code_square, routing_square, weight } = match searcher.allowances.get(bucket as usize) {
            Some(allowance) => {
                let routing_square = searcher.centroids.squares[bucket as usize];
                Terms { base: score - allowance, code_square: 1.0, routing_square, weight: 1.0 }
            }
            None => {
                let penalty = searcher.offsets[bucket as usize] - searcher.centroids.squares[bucket as usize];
                let square = (self.query_square + score - penalty).max(0.0);
                Terms { base: square, code_square: square, routing_square: square, weight: 2.0 }
            }
        };
        let errors = weight * searcher.standard_errors;
        let margin = errors * (SIGN_VARIANCE * code_square + self.table.rounding_variance()).sqrt();
        // For a query far out, the product under one root would overflow.
        let slack = errors * routing_square.sqrt() * self.routing_variance.sqrt();
        Cutoff { weight: -weight, base, margin, slack, limit: self.bound }
    }
}
