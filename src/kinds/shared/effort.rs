//! From pairs of a stand-in query and a true neighbour to the effort that a real query needs.
//!
//! A kind says how **difficult** a pair is, in terms that a search can see, and what **effort** would have found it.
//! Pairs of one difficulty need about the same, however dense the rows are there. So a search judges the results that
//! it has, and goes on until rows as far as those would have been found.

use std::collections::BTreeMap;

use super::plan::Plan;
use crate::format::{Band, Calibration, MISSED, TIERS};

/// With fewer pairs, nothing is known well enough to leave a row out.
pub const FEWEST_PAIRS: usize = 1000;

/// A pair, and the effort that finds it.
#[derive(Debug, Clone, Copy)]
pub struct Observation {
    pub difficulty: f32,
    pub effort: f32,
    /// Which of [`TIERS`] the neighbour is in.
    pub tier: usize,
    /// Which sort of stand-in the query is.
    pub sort: usize,
}

pub fn tier_of(rank: usize) -> usize {
    TIERS.partition_point(|&end| end < rank).min(TIERS.len() - 1)
}

/// Bands of equally many observations. There must be some. If they `are_true`, their difficulties are those of the true
/// rows, and not those that a search saw before it found them.
pub fn fit(mut all: Vec<Observation>, are_true: bool) -> Vec<Band> {
    /// Enough to know the effort that misses one pair in 700.
    const PER_BAND: usize = 2500;
    const MOST_BANDS: usize = 24;
    /// Where rows have near copies, only far neighbours are as difficult as a new query's nearest. So a tier speaks for
    /// a band only if it has one in this many of its pairs.
    const ONE_IN: usize = 5;
    all.sort_by(|a, b| a.difficulty.total_cmp(&b.difficulty));
    let per_band = all.len().div_ceil((all.len() / PER_BAND).clamp(1, MOST_BANDS));
    let (mut difficulty, mut easier) = (0.0, BTreeMap::<_, Vec<f32>>::new());
    let band = |band: &mut [Observation]| {
        let start = std::mem::replace(&mut difficulty, band[band.len() - 1].difficulty.clamp(0.0, f32::MAX));
        band.sort_by_key(|pair| (pair.tier, pair.sort));
        let (least_tier, mut efforts) = (band[band.len() / ONE_IN].tier, [[0.0; MISSED.len()]; TIERS.len()]);
        band.iter()
            .filter(|_| are_true)
            .for_each(|pair| easier.entry((pair.tier, pair.sort)).or_default().push(pair.effort));
        for (tier, efforts) in efforts.iter_mut().enumerate() {
            let pairs = &band[..band.partition_point(|pair| pair.tier <= tier.max(least_tier))];
            let needs = |pairs: &[Observation]| pairs.iter().map(|pair| pair.effort).collect::<Vec<_>>();
            raise(efforts, &mut needs(pairs), 0.0);
            // The most demanding group counts, where it is large enough to tell.
            let groups = pairs.chunk_by(|a, b| (a.tier, a.sort) == (b.tier, b.sort));
            groups.for_each(|group| raise(efforts, &mut needs(group), 4.0));
            // A search that has missed an easier row sees a harder query, so it must find those rows too.
            easier.range_mut(..(tier.max(least_tier) + 1, 0)).for_each(|(_, needs)| raise(efforts, needs, 4.0));
        }
        Band { difficulty: start, efforts }
    };
    all.chunks_mut(per_band).map(band).collect()
}

/// Raises `efforts` to meet those `needed`, as far as a share of them comes to at least `fewest_missed`.
fn raise(efforts: &mut [f32; MISSED.len()], needed: &mut [f32], fewest_missed: f32) {
    needed.sort_by(|a, b| b.total_cmp(a));
    let mut least = 0.0;
    for (effort, share) in efforts.iter_mut().zip(MISSED) {
        let missed = needed.len() as f32 * share;
        least = if missed >= fewest_missed { needed[missed as usize].min(f32::MAX) } else { least };
        *effort = effort.max(least);
    }
}

/// The effort, by difficulty, that misses at most some share of the rows.
#[derive(Debug, Clone, Copy)]
pub struct Curve<'a> {
    bands: &'a [Band],
    tier: usize,
    /// Whether every result may be an easier row that was missed, so that no band's effort may be below an earlier one's.
    is_rising: bool,
    /// The share lies between this one of [`MISSED`] and the one before, which has this weight.
    level: usize,
    weight: f32,
}

impl<'a> Curve<'a> {
    /// For a `share` of the misses that the plan allows. `None` if that was not measured, and so no effort short of the
    /// greatest can be trusted.
    pub fn new(calibration: &'a Calibration, number: usize, plan: Plan, share: f32) -> Option<Self> {
        let missed = share * plan.missed;
        let level = MISSED.iter().position(|&share| share <= missed)?.max(1);
        // Effort is convex in the share, so a straight line errs on the safe side.
        let weight = ((missed - MISSED[level]) / (MISSED[level - 1] - MISSED[level])).min(1.0);
        let tier = tier_of(plan.worst_rank);
        let is_rising = plan.worst_rank <= 3 || tier == TIERS.len() - 1;
        Some(Curve { bands: calibration.curves.get(number)?, tier, is_rising, level, weight })
    }

    /// The same, but with no effort below that of an easier band.
    pub fn rising(self) -> Self {
        Curve { is_rising: true, ..self }
    }

    /// The difficulties at which the middle band starts, and the last.
    pub fn middle_and_last(&self) -> [f32; 2] {
        [(self.bands.len() - 1) / 2, self.bands.len() - 1].map(|band| self.bands[band].difficulty)
    }

    /// The difficulty that a `share` of the pairs lie below, as far as the bands tell.
    pub fn difficulty_above(&self, share: f32) -> f32 {
        self.bands[((share * self.bands.len() as f32) as usize).min(self.bands.len() - 1)].difficulty
    }

    fn point(&self, Band { difficulty, efforts }: &Band) -> (f32, f32) {
        let efforts = &efforts[self.tier];
        (*difficulty, efforts[self.level] + (efforts[self.level - 1] - efforts[self.level]) * self.weight)
    }

    /// A band's effort is due where it starts, and moves to the next one's. Beyond the last, where nothing was
    /// measured, it grows in proportion, and by at least `slope` for each unit of difficulty.
    #[inline]
    pub fn at(&self, difficulty: f32, slope: f32) -> f32 {
        let next = self.bands.partition_point(|band| band.difficulty <= difficulty);
        let (start, effort) = self.point(&self.bands[next.saturating_sub(1)]);
        let slope = match self.bands.get(next).map(|band| self.point(band)) {
            Some((end, more)) => (more - effort) / (end - start),
            None => slope.max(effort / start),
        };
        let easier = self.bands[..if self.is_rising { next } else { 0 }].iter().map(|band| self.point(band).1);
        easier.fold(if difficulty > start { effort + slope * (difficulty - start) } else { effort }, f32::max)
    }
}
