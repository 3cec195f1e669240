//! The pairs of a crowd that its tables do not look for: those that need to share little or nothing beyond the centre.
//!
//! They may be all pairs. So rows go by in order, and each is compared only with those that were kept, which are few
//! where the rows are alike.

use std::collections::HashMap;
use std::ops::Range;

use super::level::{Crowd, Level};
use super::plan::Planner;
use crate::dedup::candidates::Sieve;
use crate::dedup::corpus::Edge;
use crate::dedup::measure::Measurer;
use crate::scoring::Tally;
use crate::types::{Pulse, Result};

/// The places of the kept rows of one crowd. Each list rises.
#[derive(Default)]
struct Kept {
    /// Those with a surplus, the faint ones, and the others. Two with a surplus are a pair for the tables.
    outer: List,
    faint: List,
    inner: List,
    /// The numbers of the faint ones that have each item.
    holders: HashMap<u32, Holders>,
}

#[derive(Default)]
struct List {
    places: Vec<u32>,
    /// Those of the places, or a little less, side by side so that a vector instruction can pick among them.
    surpluses: Vec<f32>,
}

/// Most items have one, which needs no list.
enum Holders {
    One(u32),
    Many(Vec<u32>),
}

impl Holders {
    fn push(&mut self, number: u32) {
        match self {
            Holders::One(first) => *self = Holders::Many(vec![*first, number]),
            Holders::Many(all) => all.push(number),
        }
    }

    fn within(&self, numbers: &Range<usize>) -> &[u32] {
        let all = match self {
            Holders::One(only) => std::slice::from_ref(only),
            Holders::Many(all) => all,
        };
        let before = |number: usize| all.partition_point(|&other| (other as usize) < number);
        &all[before(numbers.start)..before(numbers.end)]
    }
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
        let list = match self.level.faint.get(&place) {
            Some(items) => {
                let number = kept.faint.places.len() as u32;
                for &item in items {
                    kept.holders.entry(item).and_modify(|holders| holders.push(number)).or_insert(Holders::One(number));
                }
                &mut kept.faint
            }
            None if surplus > 0.0 => &mut kept.outer,
            None => &mut kept.inner,
        };
        list.places.push(place);
        list.surpluses.push((surplus as f32).next_down());
    }

    pub fn search(&self, search: &mut Search) -> Result<()> {
        let Some((place, crowd)) = self.find(search.rank) else { return Ok(()) };
        let kept = &self.kept[crowd];
        self.compare(place, crowd, &kept.inner, search)?;
        match self.level.faint.get(&place) {
            Some(items) => self.count_overlaps(place, items, kept, search)?,
            None => self.compare(place, crowd, &kept.faint, search)?,
        }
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
        for (places, surpluses) in
            others.places[among.clone()].chunks(AT_ONCE).zip(others.surpluses[among].chunks(AT_ONCE))
        {
            if !search.among.contains(&level.ranks[places[0] as usize]) {
                break;
            }
            level.kernel.select(surpluses, (-surplus as f32).next_up(), &mut own);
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

    /// Signatures would pass too many faint pairs, so their residuals are compared item by item.
    fn count_overlaps(&self, place: u32, items: &[u32], kept: &Kept, search: &mut Search) -> Result<()> {
        let (numbers, mut tally) = (self.among(&kept.faint.places, &search.among), Tally::default());
        if numbers.is_empty() {
            return Ok(());
        }
        let holders = items.iter().filter_map(|item| kept.holders.get(item)).map(|holders| holders.within(&numbers));
        for holders in holders.filter(|holders| !holders.is_empty()) {
            tally.make_room(numbers.end);
            tally.add(holders);
        }
        let Level { residuals, ranks, inner_crowds, .. } = self.level;
        let sharing = tally.iter().map(|(number, shared)| (kept.faint.places[number as usize], shared as f64));
        let is_near = |&(other, shared): &(u32, f64)| {
            shared >= residuals[place as usize].excess + residuals[other as usize].excess
                && !inner_crowds.are_linked(place, other)
        };
        let mut near: Vec<u32> = sharing.filter(is_near).map(|(other, _)| ranks[other as usize]).collect();
        near.sort_unstable();
        near.into_iter().try_for_each(|rank| search.offer(rank))
    }
}
