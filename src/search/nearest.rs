//! The best rows so far, by exact distance.

use std::collections::BinaryHeap;
use std::time::Instant;

use super::{Found, Part, Timing, Work};
use crate::kernels::Measure;
use crate::types::{Error, Position, Result, Route};

/// A distance that orders as an integer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Ordered(i64);

impl Ordered {
    /// Its own inverse.
    fn flip(bits: i64) -> i64 {
        bits ^ (bits >> 63 & i64::MAX)
    }

    fn new(distance: f64) -> Self {
        Ordered(Self::flip(distance.to_bits().cast_signed()))
    }

    fn get(&self) -> f64 {
        f64::from_bits(Self::flip(self.0).cast_unsigned())
    }
}

pub struct Nearest<'a> {
    part: &'a Part,
    measure: Measure<'a>,
    k: usize,
    /// Every row this near is kept, however many there are. −∞ for none.
    radius: f64,
    /// The k-th least distance so far, or the radius if that is more; infinite until there are `k` rows.
    bound: f64,
    least: BinaryHeap<Ordered>,
    /// Every row that was within the bound when it came. Ids settle ties later, as most never need to be read.
    kept: Vec<(f64, Position)>,
    /// Rows at exactly this distance do not count. NaN for none.
    ignored: f64,
    /// The query's own row, if it has one.
    pub own: Option<Position>,
    /// How long `kept` may grow before it is trimmed.
    most_kept: usize,
    clock: Option<(Instant, Timing)>,
    pub work: Work,
}

impl<'a> Nearest<'a> {
    pub fn new(part: &'a Part, query: &'a [f32], k: usize) -> Self {
        let k = k.min(part.manifest.hashed_rows());
        Nearest {
            part,
            measure: Measure::new(part.kernel, part.manifest.metric(), part.manifest.element, query),
            k,
            radius: f64::NEG_INFINITY,
            bound: f64::INFINITY,
            most_kept: 2 * k + 32,
            clock: None,
            least: BinaryHeap::with_capacity(k),
            kept: Vec::with_capacity(2 * k + 32),
            ignored: f64::NAN,
            own: None,
            work: Work::new(Route::Exact, 0, 0),
        }
    }

    /// Treats the query as a stranger to the index, although it is the row at `position`: neither that row nor any
    /// copy of it counts as a neighbour.
    pub fn without(mut self, position: Option<Position>) -> Result<Self> {
        if let Some(position) = position {
            self.ignored = self.measure.distance(&self.part.row(position)?);
        }
        self.own = position;
        Ok(self)
    }

    /// Also keeps every row that it meets within `radius`.
    pub fn keeping_within(self, radius: f64) -> Self {
        Nearest { radius, ..self }
    }

    /// Starts the clock.
    pub fn timed(self) -> Self {
        Nearest { clock: Some((Instant::now(), Timing::default())), ..self }
    }

    /// Adds the time since the last lap to a stage, if the clock runs.
    #[inline]
    pub fn lap(&mut self, stage: impl FnOnce(&mut Timing) -> &mut f64) {
        if let Some((last, timing)) = &mut self.clock {
            let now = Instant::now();
            *stage(timing) += (now - std::mem::replace(last, now)).as_secs_f64() * 1e6;
        }
    }

    /// The `k` that this search is for.
    pub fn k(&self) -> usize {
        self.k
    }

    /// How many of the rows found so far are within the radius.
    pub fn count_within(&self) -> usize {
        self.kept.iter().filter(|row| row.0 <= self.radius).count()
    }

    /// Starts again for a larger `k`. The work and the time add up.
    pub fn widen(&mut self, k: usize) {
        self.restart();
        self.k = k.min(self.part.manifest.hashed_rows());
    }

    pub fn query(&self) -> &'a [f32] {
        self.measure.query()
    }

    /// A row further than this cannot be among the results.
    #[inline]
    pub fn bound(&self) -> f64 {
        self.bound
    }

    /// How many rows are still to be found before there is a bound.
    #[inline]
    pub fn lacking(&self) -> usize {
        self.k - self.least.len()
    }

    /// Forgets the rows found, but not the work.
    pub fn restart(&mut self) {
        self.bound = f64::INFINITY;
        self.least.clear();
        self.kept.clear();
    }

    /// Reads and measures a row that has not been offered before.
    #[inline]
    pub fn visit(&mut self, position: Position) -> Result<()> {
        let part = self.part;
        self.offer(position, &part.row(position)?)
    }

    /// Measures a row that has not been offered before.
    #[inline]
    pub fn offer(&mut self, position: Position, row: &[u8]) -> Result<()> {
        self.work.rows_read += 1;
        let distance = self.measure.distance(row);
        if distance > self.bound || distance == self.ignored { Ok(()) } else { self.keep(position, distance) }
    }

    fn keep(&mut self, position: Position, distance: f64) -> Result<()> {
        if !distance.is_finite() {
            return Err(self
                .part
                .vectors
                .invalid(position as usize * self.part.manifest.row_bytes(), "a row has no distance"));
        }
        if self.lacking() > 0 {
            self.least.push(Ordered::new(distance));
        } else if let Some(mut worst) = self.least.peek_mut().filter(|worst| distance < worst.get()) {
            *worst = Ordered::new(distance);
        }
        if self.lacking() == 0 {
            self.bound = self.least.peek().map_or(f64::NEG_INFINITY, Ordered::get).max(self.radius);
        }
        self.kept.push((distance, position));
        if self.kept.len() >= self.most_kept { self.trim() } else { Ok(()) }
    }

    /// Leaves the rows within the radius, or else at most `k`. Of those that tie for the last places, the least ids stay.
    fn trim(&mut self) -> Result<()> {
        self.kept.retain(|&(distance, _)| distance <= self.bound);
        if self.kept.len() > self.k && self.bound > self.radius {
            let tied = self.kept.extract_if(.., |&mut (distance, _)| distance == self.bound);
            let mut tied =
                tied.map(|(_, position)| Ok((self.part.id(position)?, position))).collect::<Result<Vec<_>>>()?;
            tied.sort_unstable();
            self.kept.extend(tied.iter().take(self.k - self.kept.len()).map(|&(_, position)| (self.bound, position)));
        }
        self.most_kept = 2 * self.kept.len().max(self.k) + 32;
        Ok(())
    }

    /// The results as distances and positions, nearest first.
    pub fn ranked(&mut self) -> Result<&[(f64, Position)]> {
        self.trim()?;
        self.kept.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        Ok(&self.kept)
    }

    /// The results, without those beyond `radius`.
    pub fn finish(mut self, radius: f64) -> Result<Found> {
        let part = self.part;
        self.kept.iter().filter(|row| row.0 <= self.bound).for_each(|row| part.prefetch_id(row.1));
        let ranked = self.ranked()?;
        let ranked = &ranked[..ranked.partition_point(|row| row.0 <= radius)];
        let distances: Vec<f32> = ranked.iter().map(|&(distance, _)| distance as f32).collect();
        if !distances.iter().all(|distance| distance.is_finite()) {
            return Err(Error::Input("a distance is too large for float32; scale the vectors down".to_owned()));
        }
        let mut ids = Vec::with_capacity(ranked.len());
        for tied in ranked.chunk_by(|a, b| a.0 == b.0) {
            let start = ids.len();
            for &(_, position) in tied {
                ids.push(part.id(position)?);
            }
            ids[start..].sort_unstable();
        }
        self.lap(|timing| &mut timing.measuring);
        Ok(Found { ids, distances, work: self.work, timing: self.clock.map(|(_, timing)| timing) })
    }
}
