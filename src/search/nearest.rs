//! The best rows so far, by exact distance.

use std::collections::BinaryHeap;

use super::Part;
use crate::kernels::Measure;
use crate::types::{Error, Id, Position, Result, Route};

/// The answer to one query: nearest first, and equal distances in the order of their ids.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Found {
    /// The rows' ids.
    pub ids: Vec<Id>,
    /// The exact distance to each.
    pub distances: Vec<f32>,
    /// What the search had to do.
    pub work: Work,
}

/// What one search did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Work {
    /// The route that gave the answer.
    pub route: Route,
    /// Buckets probed.
    pub buckets: usize,
    /// Codes compared with the query.
    pub candidates: usize,
    /// Rows read and measured exactly.
    pub rows_read: usize,
}

impl Work {
    pub(crate) fn new(route: Route, buckets: usize, candidates: usize) -> Self {
        Work { route, buckets, candidates, rows_read: 0 }
    }
}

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
    /// The k-th least distance so far; infinite until there are `k`.
    bound: f64,
    least: BinaryHeap<Ordered>,
    /// Every row that was within the bound when it came. Ids settle ties later, as most never need to be read.
    kept: Vec<(f64, Position)>,
    /// Rows at exactly this distance do not count. NaN for none.
    ignored: f64,
    /// The query's own row, if it has one.
    pub own: Option<Position>,
    pub work: Work,
}

impl<'a> Nearest<'a> {
    pub fn new(part: &'a Part, query: &'a [f32], k: usize) -> Self {
        let k = k.min(part.manifest.hashed_rows());
        Nearest {
            part,
            measure: Measure::new(part.kernel, part.manifest.metric, part.manifest.element, query),
            k,
            bound: f64::INFINITY,
            least: BinaryHeap::with_capacity(k),
            kept: Vec::with_capacity(2 * k + 32),
            ignored: f64::NAN,
            own: None,
            work: Work::new(Route::Exact, 0, 0),
        }
    }

    /// Treats the query as a stranger to the index, although it is the row at `position`: neither that row nor any
    /// copy of it counts as a neighbour.
    pub fn without(mut self, position: Position) -> Result<Self> {
        self.ignored = self.measure.distance(&self.part.row(position)?);
        self.own = Some(position);
        Ok(self)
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
        } else if let Some(mut worst) = self.least.peek_mut() {
            *worst = Ordered::new(distance);
        }
        if self.lacking() == 0 {
            self.bound = self.least.peek().map_or(f64::NEG_INFINITY, Ordered::get);
        }
        self.kept.push((distance, position));
        if self.kept.len() >= 2 * self.k + 32 { self.trim() } else { Ok(()) }
    }

    /// Leaves at most `k` rows. Of those that tie for the last places, the least ids stay.
    fn trim(&mut self) -> Result<()> {
        self.kept.retain(|&(distance, _)| distance <= self.bound);
        if self.kept.len() > self.k {
            let tied = self.kept.extract_if(.., |&mut (distance, _)| distance == self.bound);
            let mut tied =
                tied.map(|(_, position)| Ok((self.part.id(position)?, position))).collect::<Result<Vec<_>>>()?;
            tied.sort_unstable();
            self.kept.extend(tied.iter().take(self.k - self.kept.len()).map(|&(_, position)| (self.bound, position)));
        }
        Ok(())
    }

    /// The results as distances and positions, nearest first.
    pub fn ranked(&mut self) -> Result<&[(f64, Position)]> {
        self.trim()?;
        self.kept.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        Ok(&self.kept)
    }

    pub fn finish(mut self) -> Result<Found> {
        let part = self.part;
        self.kept.iter().filter(|row| row.0 <= self.bound).for_each(|row| part.prefetch_id(row.1));
        let ranked = self.ranked()?;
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
        Ok(Found { ids, distances, work: self.work })
    }
}
