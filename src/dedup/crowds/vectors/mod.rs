//! Crowds of vectors.
//!
//! A crowd is joined again by the [residuals](crate::kinds::Residual) of its rows. That may show crowds within it, and
//! those get centres of their own on the next level. Each pair belongs to the deepest crowd
//! that has both its rows, and there either to the tables or to the scan.

mod level;
mod plan;
mod scan;

use std::ops::Range;

use self::level::Level;
use self::plan::{Plan, Planner};
use self::scan::{LevelScan, Search};
use crate::dedup::DedupOptions;
use crate::dedup::candidates::Crowding;
use crate::dedup::components::Labels;
use crate::dedup::corpus::{Corpus, Edge, Work};
use crate::dedup::measure::{Measured, Measurer};
use crate::dedup::options::CROWDS_SHARE;
use crate::kinds::Signing;
use crate::types::{Pulse, Result};

/// The crowds of the last level are only scanned, so they have none within.
const MOST_LEVELS: usize = 4;

#[derive(Default)]
pub struct VectorCrowds {
    levels: Vec<Level>,
    /// `None` if there are no crowds.
    planner: Option<Planner>,
}

impl VectorCrowds {
    /// Adds to `measured` the pairs that tables find.
    pub fn join(
        labels: &Labels,
        corpus: &Corpus,
        signing: &dyn Signing,
        options: &DedupOptions,
        measured: &mut Measured,
        work: &Work,
    ) -> Result<Self> {
        let mut groups = labels.groups();
        let planner = Planner::new(options.missed(CROWDS_SHARE) / 2.0, options.seed);
        let crowding = Crowding::of(corpus.metric.row_kind());
        let (mut levels, mut is_stuck) = (Vec::new(), vec![false; groups.len()]);
        while !groups.is_empty() {
            let mut level = Level::new(&groups, corpus, signing, work)?;
            let plan = |crowd: Range<usize>| match is_stuck[crowd.start] || levels.len() + 1 == MOST_LEVELS {
                true => Ok(Plan::SCAN),
                false => work.pulse.check().map(|()| level.plan(&level.crowds[crowd.start], &planner)),
            };
            let plans = work.workers.map(0..groups.len(), 1, plan).into_iter().collect::<Result<Vec<Plan>>>()?;
            level.crowds.iter_mut().zip(plans).for_each(|(crowd, plan)| crowd.plan = plan);
            measured.add(corpus, level.join(&planner, crowding, work)?.values(), work)?;

            groups = level.inner_crowds.groups();
            // With nearly the same rows, it would have the same centre and the same crowd within.
            let is_all = |places: &Vec<u32>| {
                let outer = &level.crowds[level.crowds.partition_point(|crowd| crowd.places.end <= places[0] as usize)];
                20 * places.len() > 19 * outer.places.len()
            };
            is_stuck = groups.iter().map(is_all).collect();
            groups.iter_mut().flatten().for_each(|place| *place = level.ranks[*place as usize]);
            levels.push(level);
        }
        Ok(VectorCrowds { levels, planner: Some(planner) })
    }

    pub fn scan(&self, radius: f32) -> Scan<'_> {
        let scan = |level| self.planner.as_ref().map(|planner| LevelScan::new(level, planner));
        let levels: Vec<LevelScan> = self.levels.iter().filter_map(scan).collect();
        let ranks = levels
            .iter()
            .zip(&self.levels)
            .flat_map(|(scan, level)| scan.places.iter().map(|&it| level.ranks[it as usize]));
        let mut ranks: Vec<u32> = ranks.collect();
        ranks.sort();
        ranks.dedup();
        Scan { levels, ranks, radius }
    }
}

/// Finds the pairs that the tables left, between a row and those that were kept before it.
pub struct Scan<'a> {
    levels: Vec<LevelScan<'a>>,
    /// The ranks that may have such pairs, rising.
    pub ranks: Vec<u32>,
    radius: f32,
}

impl Scan<'_> {
    /// Ranks must come in order.
    pub fn keep(&mut self, rank: u32) {
        self.levels.iter_mut().for_each(|level| level.keep(rank));
    }

    /// The edge to the rank that ends a range, from the earliest in the range that is kept and near it.
    pub fn earliest(&self, ranks: Range<u32>, measurer: &mut Measurer, pulse: &Pulse) -> Result<Option<Edge>> {
        self.search(ranks, true, measurer, pulse).map(|mut edges| edges.pop())
    }

    /// The edges to a rank from all that are kept and near it.
    pub fn all(&self, rank: u32, measurer: &mut Measurer, pulse: &Pulse) -> Result<Vec<Edge>> {
        self.search(0..rank, false, measurer, pulse)
    }

    fn search(
        &self,
        among: Range<u32>,
        is_one_enough: bool,
        measurer: &mut Measurer,
        pulse: &Pulse,
    ) -> Result<Vec<Edge>> {
        let (mut edges, radius) = (Vec::new(), self.radius);
        let mut search = Search { rank: among.end, among, is_one_enough, radius, edges: &mut edges, measurer, pulse };
        // The deepest crowd is the likeliest to have a near row, which spares the others their later ones.
        self.levels.iter().rev().try_for_each(|level| level.search(&mut search)).map(|()| edges)
    }
}
