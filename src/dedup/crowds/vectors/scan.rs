//! The pairs of a crowd that its tables do not look for: those that need to share little or nothing beyond the centre.
//!
//! They may be all pairs. So rows go by in order, and each is compared only with those that were kept, which are few
//! where the rows are alike.

use std::ops::Range;

use super::level::{Crowd, Level};
use super::plan::Planner;
use crate::dedup::candidates::Sieve;
use crate::dedup::corpus::Edge;
use crate::dedup::measure::Measurer;
use crate::types::{Pulse, Result};

/// The places of the kept rows of one crowd. Each list rises.
#[derive(Default)]
struct Kept {
    /// Those with a surplus, and the others. Two with a surplus are a pair for the tables.
    outer: List,
    inner: List,
}

#[derive(Default)]
struct List {
    places: Vec<u32>,
    /// Those of the places, side by side so that vector instructions can go through them.
    first_bits: Vec<u8>,
    sizes: Vec<f32>,
}

pub struct LevelScan<'a> {
    level: &'a Level,
    planner: &'a Planner,
    /// The places of the crowds that have anything to scan for, by rank.
    pub places: Vec<u32>,
    kept: Vec<Kept>,
}

/// One row's search for its neighbours.
pub struct Search<'a, 'm> {
    pub rank: u32,
    /// The ranks that are looked at.
    pub among: Range<u32>,
    /// Whether to find only the earliest. It is then the last of `edges`.
    pub is_one_enough: bool,
    pub radius: f32,
    pub edges: &'a mut Vec<Edge>,
    pub measurer: &'a mut Measurer<'m>,
    pub pulse: &'a Pulse,
}

impl Search<'_, '_> {
    fn offer(&mut self, earlier: u32) -> Result<()> {
        if self.among.contains(&earlier) {
            let edge = self.measurer.edge(earlier, self.rank)?;
            if edge.distance <= self.radius {
                self.edges.push(edge);
                self.among.end = if self.is_one_enough { earlier } else { self.among.end };
            }
        }
        self.pulse.check()
    }
}

impl<'a> LevelScan<'a> {
    pub fn new(level: &'a Level, planner: &'a Planner) -> Self {
        let has_inner =
            |crowd: &&Crowd| crowd.places.clone().any(|place| level.surplus(crowd.plan, place as u32) <= 0.0);
        let places = level.crowds.iter().filter(has_inner).flat_map(|crowd| crowd.places.clone());
        let mut places: Vec<u32> = places.map(|place| place as u32).collect();
        places.sort_unstable_by_key(|&place| level.ranks[place as usize]);
        LevelScan { level, planner, places, kept: level.crowds.iter().map(|_| Kept::default()).collect() }
    }

    /// A rank's place, and the number of its crowd.
    fn find(&self, rank: u32) -> Option<(u32, usize)> {
        let place = self.places[self.places.binary_search_by_key(&rank, |&it| self.level.ranks[it as usize]).ok()?];
        Some((place, self.level.crowds.partition_point(|crowd| crowd.places.end <= place as usize)))
    }

    fn is_outer(&self, place: u32, crowd: usize) -> bool {
        self.level.surplus(self.level.crowds[crowd].plan, place) > 0.0
    }

    /// Ranks must come in order.
    pub fn keep(&mut self, rank: u32) {
        let Some((place, crowd)) = self.find(rank) else { return };
        let (surplus, kept) = (self.level.surplus(self.level.crowds[crowd].plan, place), &mut self.kept[crowd]);
        let list = if surplus > 0.0 { &mut kept.outer } else { &mut kept.inner };
        list.places.push(place);
        list.first_bits.extend(self.level.first_bits(place));
        list.sizes.push(self.level.residuals[place as usize].relative_size());
    }

    pub fn search(&self, search: &mut Search) -> Result<()> {
        let Some((place, crowd)) = self.find(search.rank) else { return Ok(()) };
        let kept = &self.kept[crowd];
        self.compare(place, crowd, &kept.inner, search)?;
        if self.is_outer(place, crowd) { Ok(()) } else { self.compare(place, crowd, &kept.outer, search) }
    }

    /// Where those with some ranks are in a list.
    fn among(&self, places: &[u32], ranks: &Range<u32>) -> Range<usize> {
        let before = |rank: u32| places.partition_point(|&place| self.level.ranks[place as usize] < rank);
        before(ranks.start)..before(ranks.end)
    }

    fn compare(&self, place: u32, crowd: usize, others: &List, search: &mut Search) -> Result<()> {
        const AT_ONCE: usize = 256;
        let (level, plan, among) =
            (self.level, self.level.crowds[crowd].plan, self.among(&others.places, &search.among));
        let (mut sieve, mut own, surplus) = (level.sieve(self.planner, 0.0), Vec::new(), level.surplus(plan, place));
        let (bits, size) = (level.first_bits(place), level.residuals[place as usize].relative_size());
        let (mut unequal, mut margins) = ([0; AT_ONCE], [0.0; AT_ONCE]);
        for start in among.clone().step_by(AT_ONCE) {
            let some = start..among.end.min(start + AT_ONCE);
            let places = &others.places[some.clone()];
            if !search.among.contains(&level.ranks[places[0] as usize]) {
                break;
            }
            let (unequal, margins) = (&mut unequal[..some.len()], &mut margins[..some.len()]);
            level.kernel.hamming(bits, &others.first_bits[some.start * bits.len()..some.end * bits.len()], unequal);
            level.kernel.margins(unequal, &others.sizes[some], size, self.planner.line, Planner::LEAST_SHARE, margins);
            level.kernel.select(margins, 0.0, &mut own);
            own.retain_mut(|other| {
                *other = places[*other as usize];
                surplus + level.surplus(plan, *other) <= 0.0 && !level.inner_crowds.are_linked(place, *other)
            });
            sieve
                .passing(place, &own)
                .iter()
                .try_for_each(|&at| search.offer(level.ranks[own[at as usize] as usize]))?;
        }
        search.pulse.check()
    }
}
