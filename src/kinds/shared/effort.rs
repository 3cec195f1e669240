//! From pairs of a stand-in query and a true neighbour to the effort that a real query needs.
//!
//! A kind says how **difficult** a pair is, in terms that a search can see, and what **effort** would have found it.
//! Pairs of one difficulty need about the same, whatever their rank and however dense the rows are there. So a search
//! judges the results that it has, and goes on until rows as far as those would have been found.

use crate::format::{Band, Calibration, MISSED};

/// A pair, and the effort that finds it.
#[derive(Debug, Clone, Copy)]
pub struct Observation {
    pub difficulty: f32,
    pub effort: f32,
    /// The sort of stand-in, and the range of ranks. A band gets the effort of its most demanding group.
    pub group: u8,
}

/// Bands of equally many observations. There must be some.
pub fn fit(mut all: Vec<Observation>) -> Vec<Band> {
    /// Enough to know the effort that misses one pair in 700.
    const PER_BAND: usize = 2500;
    const MOST_BANDS: usize = 24;
    all.sort_by(|a, b| a.difficulty.total_cmp(&b.difficulty));
    let per_band = all.len().div_ceil((all.len() / PER_BAND).clamp(1, MOST_BANDS));
    let (mut efforts, mut difficulty) = ([0.0f32; MISSED.len()], 0.0);
    let band = |band: &mut [Observation]| {
        let start = std::mem::replace(&mut difficulty, band[band.len() - 1].difficulty.clamp(0.0, f32::MAX));
        band.sort_by(|a, b| b.effort.total_cmp(&a.effort));
        let mut raise_to = |hardest_first: &[Observation], fewest_missed: f32| {
            for (effort, share) in efforts.iter_mut().zip(MISSED) {
                let missed = hardest_first.len() as f32 * share;
                if missed >= fewest_missed {
                    *effort = effort.max(hardest_first[missed as usize].effort.min(f32::MAX));
                }
            }
        };
        raise_to(band, 0.0);
        band.sort_by_key(|pair| pair.group);
        // A group counts where it is large enough to tell.
        band.chunk_by(|a, b| a.group == b.group).for_each(|group| raise_to(group, 4.0));
        Band { difficulty: start, efforts }
    };
    all.chunks_mut(per_band).map(band).collect()
}

/// The effort, by difficulty, that misses at most some share of the rows.
#[derive(Debug, Clone, Copy)]
pub struct Curve<'a> {
    bands: &'a [Band],
    /// The share lies between this one of [`MISSED`] and the one before, which has this weight.
    level: usize,
    weight: f32,
}

impl<'a> Curve<'a> {
    /// `None` if that was not measured, and so no effort short of the greatest can be trusted.
    pub fn new(calibration: &'a Calibration, number: usize, missed: f32) -> Option<Self> {
        let level = MISSED.iter().position(|&share| share <= missed)?.max(1);
        // Effort is convex in the share, so a straight line errs on the safe side.
        let weight = ((missed - MISSED[level]) / (MISSED[level - 1] - MISSED[level])).min(1.0);
        Some(Curve { bands: calibration.curves.get(number)?, level, weight })
    }

    fn point(&self, Band { difficulty, efforts }: &Band) -> (f32, f32) {
        (*difficulty, efforts[self.level] + (efforts[self.level - 1] - efforts[self.level]) * self.weight)
    }

    /// A band's effort is due where it starts, and rises to the next one's. Beyond the last, where nothing was
    /// measured, it grows in proportion, and by at least `slope` for each unit of difficulty.
    #[inline]
    pub fn at(&self, difficulty: f32, slope: f32) -> f32 {
        let next = self.bands.partition_point(|band| band.difficulty <= difficulty);
        let (start, effort) = self.point(&self.bands[next.saturating_sub(1)]);
        let slope = match self.bands.get(next).map(|band| self.point(band)) {
            Some((end, more)) => (more - effort) / (end - start),
            None => slope.max(effort / start),
        };
        if difficulty > start { effort + slope * (difficulty - start) } else { effort }
    }
}
