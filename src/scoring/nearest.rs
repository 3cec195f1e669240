//! The best rows so far, by exact distance.

use std::collections::BinaryHeap;
use std::time::Instant;

use super::{FilterMethod, FilterWork, Timing, Work};
use crate::format::Manifest;
use crate::kernels::{Measure, set_distance};
use crate::part::{Mask, Part};
use crate::types::{Id, Position, Result, Shingler, checkpoint};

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

/// A query: a vector, or the sorted items of a set.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Vector(&'a [f32]),
    Set(&'a [u64]),
}

/// Measures stored rows against a query.
enum Scorer<'a> {
    Vector(Measure<'a>),
    Set(&'a [u64], Box<(Shingler, Vec<u64>)>),
}

impl Scorer<'_> {
    #[inline]
    fn distance(&mut self, part: &Part, position: Position, row: &[u8]) -> Result<f64> {
        match self {
            Scorer::Vector(measure) => Ok(measure.distance(row)),
            Scorer::Set(query, buffers) => {
                let (shingler, items) = &mut **buffers;
                shingler.set(&part.document(position, row)?, items);
                Ok(set_distance(query, items).into())
            }
        }
    }
}

pub struct Nearest<'a> {
    part: &'a Part,
    mask: Option<&'a Mask>,
    /// The distances of the results in other parts.
    earlier: Vec<f64>,
    scorer: Scorer<'a>,
    k: usize,
    /// No row further than this is wanted, and the bound never exceeds it.
    ceiling: f64,
    /// The k-th least distance so far, or the ceiling until there are `k` rows.
    bound: f64,
    least: BinaryHeap<Ordered>,
    sum_of_least: f64,
    /// Every row that was within the bound when it came. Ids settle ties later, as most never need to be read.
    kept: Vec<(f64, Position)>,
    /// Rows at exactly this distance do not count. NaN for none.
    ignored: f64,
    /// Nor do the rows up to this distance and id.
    floor: Option<(f64, &'a Id)>,
    /// The query's own row, if it has one.
    pub own: Option<Position>,
    /// Rows that a search of a distant part expects among its results, though it has not read them yet.
    pub foreseen: Vec<Position>,
    /// How long `kept` may grow before it is trimmed.
    most_kept: usize,
    clock: Option<(Instant, Timing)>,
    pub work: Work,
}

impl<'a> Nearest<'a> {
    /// A search among the rows that `mask` admits for those that beat, or tie with, the results so far.
    pub fn new(part: &'a Part, mask: Option<&'a Mask>, query: Subject<'a>, k: usize, earlier: &[f64]) -> Self {
        let Manifest { recipe, element, .. } = &part.manifest;
        let scorer = match query {
            Subject::Vector(vector) => Scorer::Vector(Measure::new(part.kernel, recipe.metric, *element, vector)),
            Subject::Set(items) => Scorer::Set(items, Box::new((Shingler::new(recipe.shingle()), Vec::new()))),
        };
        let mut nearest = Nearest {
            part,
            mask,
            earlier: earlier.to_vec(),
            sum_of_least: 0.0,
            scorer,
            ceiling: f64::INFINITY,
            k: k.min(earlier.len() + mask.map_or(part.manifest.hashed_rows(), Mask::hashed_rows)),
            bound: f64::INFINITY,
            most_kept: 0,
            clock: None,
            least: BinaryHeap::new(),
            kept: Vec::new(),
            ignored: f64::NAN,
            floor: None,
            own: None,
            foreseen: Vec::new(),
            work: Work { filter: mask.and_then(FilterWork::of), ..Work::NONE },
        };
        nearest.restart();
        nearest
    }

    /// Treats the query as a stranger to the index, although it is the row at `position`: neither that row nor any
    /// copy of it counts as a neighbour.
    pub fn without(mut self, position: Option<Position>) -> Result<Self> {
        if let Some(position) = position {
            self.ignored = self.scorer.distance(self.part, position, &self.part.row(position)?)?;
        }
        self.own = position;
        Ok(self)
    }

    /// Looks no further than `ceiling`, even if that leaves it with fewer than `k` rows.
    pub fn up_to(self, ceiling: f64) -> Self {
        Nearest { ceiling, bound: self.bound.min(ceiling), ..self }
    }

    /// Counts only the rows that rank after this distance and id.
    pub fn beyond(self, floor: Option<(f64, &'a Id)>) -> Self {
        Nearest { floor, ..self }
    }

    /// Starts the clock, if there is a timing to add to.
    pub fn timed(self, timing: Option<Timing>) -> Self {
        Nearest { clock: timing.map(|timing| (Instant::now(), timing)), ..self }
    }

    pub fn stop_clock(&mut self) -> Option<Timing> {
        self.lap(|timing| &mut timing.measuring);
        self.clock.take().map(|(_, timing)| timing)
    }

    pub fn mask(&self) -> Option<&'a Mask> {
        self.mask
    }

    #[inline]
    pub fn admits(&self, position: Position) -> bool {
        self.mask.is_none_or(|mask| mask.admits(position))
    }

    /// Records how the search keeps to its filter, if it has one.
    pub fn filter_by(&mut self, method: FilterMethod) {
        self.work.filter.iter_mut().for_each(|filter| filter.method = method);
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

    /// The query, if it is a vector.
    pub fn query(&self) -> &'a [f32] {
        if let Scorer::Vector(measure) = &self.scorer { measure.query() } else { &[] }
    }

    /// The query's items, if it is a set.
    pub fn items(&self) -> &'a [u64] {
        if let Scorer::Set(items, ..) = self.scorer { items } else { &[] }
    }

    /// A row further than this cannot be among the results.
    #[inline]
    pub fn bound(&self) -> f64 {
        self.bound
    }

    /// The distance that the search's effort should suit. The results' mean stands for them, unless the last are far
    /// beyond it: those would be the ones missed, so it is at least `share` of the bound.
    #[inline]
    pub fn typical(&self, share: f64) -> f64 {
        let unfilled = (self.k - self.least.len()) as f64;
        let sum = self.sum_of_least + if unfilled > 0.0 { unfilled * self.bound } else { 0.0 };
        (sum / self.k as f64).max(share * self.bound)
    }

    /// Whether a radius may leave it with fewer than `k` rows.
    pub fn has_ceiling(&self) -> bool {
        self.ceiling.is_finite()
    }

    /// How many rows are still to be found before there is a bound.
    #[inline]
    pub fn lacking(&self) -> usize {
        if self.has_ceiling() { 0 } else { self.k - self.least.len() }
    }

    /// Forgets the rows found, but not the work.
    pub fn restart(&mut self) {
        /// A search by radius is for all rows, and finds few.
        const MOST_RESERVED: usize = 1024;
        self.most_kept = 2 * self.k + 32;
        self.least.clear();
        self.least.reserve(self.k.min(MOST_RESERVED));
        self.least.extend(self.earlier.iter().copied().map(Ordered::new));
        self.sum_of_least = self.earlier.iter().sum();
        self.kept.clear();
        self.kept.reserve(self.most_kept.min(MOST_RESERVED));
        self.set_bound();
    }

    fn set_bound(&mut self) {
        let last = self.least.peek().filter(|_| self.least.len() == self.k);
        self.bound = last.map_or(f64::INFINITY, Ordered::get).min(self.ceiling);
    }

    /// Reads and measures a row that has not been offered before.
    #[inline(always)]
    pub fn visit(&mut self, position: Position) -> Result<()> {
        let part = self.part;
        self.offer(position, &part.row(position)?)
    }

    /// Measures a row that has not been offered before, unless the mask hides it.
    #[inline(always)]
    pub fn offer(&mut self, position: Position, row: &[u8]) -> Result<()> {
        if self.admits(position) { self.offer_admitted(position, row) } else { Ok(()) }
    }

    /// As [`Nearest::offer`], for a row that is known to be admitted.
    #[inline(always)]
    pub fn offer_admitted(&mut self, position: Position, row: &[u8]) -> Result<()> {
        self.work.rows_read += 1;
        let distance = self.scorer.distance(self.part, position, row)?;
        self.offer_distance(position, distance)
    }

    /// As [`Nearest::offer`], for a row that is admitted and whose exact distance is known.
    #[inline]
    pub fn offer_distance(&mut self, position: Position, distance: f64) -> Result<()> {
        if distance > self.bound || distance == self.ignored { Ok(()) } else { self.keep(position, distance) }
    }

    fn keep(&mut self, position: Position, distance: f64) -> Result<()> {
        checkpoint()?;
        if !distance.is_finite() {
            return Err(self
                .part
                .vectors
                .invalid(position as usize * self.part.manifest.row_bytes(), "a row has no distance"));
        }
        if let Some((floor, id)) = self.floor
            && (distance < floor || (distance == floor && self.part.id(position)? <= *id))
        {
            return Ok(());
        }
        if self.least.len() < self.k {
            self.least.push(Ordered::new(distance));
            self.sum_of_least += distance;
        } else if let Some(mut worst) = self.least.peek_mut().filter(|worst| distance < worst.get()) {
            self.sum_of_least += distance - std::mem::replace(&mut *worst, Ordered::new(distance)).get();
        }
        self.set_bound();
        self.kept.push((distance, position));
        if self.kept.len() >= self.most_kept { self.trim() } else { Ok(()) }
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

    /// The results so far in this part, in any order, and any rows that tie with them.
    pub fn best(&self) -> impl Iterator<Item = (f64, Position)> {
        self.kept.iter().copied().filter(|&(distance, _)| distance <= self.bound)
    }

    /// The results as distances and positions, nearest first.
    pub fn ranked(&mut self) -> Result<&[(f64, Position)]> {
        self.trim()?;
        self.kept.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        Ok(&self.kept)
    }

    /// The distances and ids of the results in this part, in order.
    pub fn results(&mut self) -> Result<(Vec<f64>, Vec<Id>)> {
        let part = self.part;
        self.kept.iter().filter(|row| row.0 <= self.bound).for_each(|row| part.prefetch_id(row.1));
        let mut ids = Vec::with_capacity(self.ranked()?.len());
        for tied in self.kept.chunk_by_mut(|a, b| a.0 == b.0) {
            if let [(_, only)] = tied {
                ids.push(part.id(*only)?);
                continue;
            }
            let mut named = tied.iter().map(|row| Ok((part.id(row.1)?, row.1))).collect::<Result<Vec<_>>>()?;
            named.sort_unstable();
            tied.iter_mut().zip(&named).for_each(|(row, named)| row.1 = named.1);
            ids.extend(named.into_iter().map(|(id, _)| id));
        }
        Ok((self.kept.iter().map(|&(distance, _)| distance).collect(), ids))
    }

    /// The positions of the last [`Nearest::results`].
    pub fn positions(&self) -> impl Iterator<Item = Position> {
        self.kept.iter().map(|&(_, position)| position)
    }
}
