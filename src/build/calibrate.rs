//! Measuring what effort it takes to find a row, with stand-ins for the queries to come.
//!
//! Rows that training did not see stand in. Where rows have near copies their nearest neighbours are trivially easy, so
//! far ranks are observed too; and so are blends of rows, which fall between the clusters, as a stranger may.

use std::collections::HashSet;

use zerocopy::IntoBytes;

use crate::format::{Calibration, Manifest, SegmentKind, TIERS};
use crate::kinds::effort::{self, Observation};
use crate::kinds::{Neighbours, Plan, Task};
use crate::reader::Reader;
use crate::scoring::{Nearest, Subject};
use crate::storage::Writer;
use crate::storage::spill::Job;
use crate::types::{Position, Result, Route, Rows, Stage, ensure};

pub const MOST_QUERIES: usize = 2000;
/// The stand-ins whose neighbours are followed to the far ranks, which costs much more; and the blends of each sort.
const DEEP_QUERIES: usize = 250;
const BLENDS: usize = 250;
const NEAR_RANKS: usize = TIERS[0];
const FAR_RANKS: usize = TIERS[TIERS.len() - 1];
/// With fewer pairs, nothing is known well enough to leave a row out.
const FEWEST_PAIRS: usize = 1000;

/// An observation, after the number of its curve.
type Numbered = (usize, Observation);
/// A query, and its position if it is a row of the index.
pub type Given<'a> = (Option<Position>, &'a [f32]);

/// As many of the user's queries as calibration can use, spread evenly.
pub fn thin_queries(queries: Rows) -> Result<Vec<f32>> {
    /// With fewer, the margin of error alone would rule out the usual recalls.
    const FEWEST: usize = 100;
    ensure!(queries.len() >= FEWEST, "calibrating takes at least {FEWEST} queries, not {}", queries.len());
    let count = queries.len().min(MOST_QUERIES);
    Ok((0..count).flat_map(|i| queries.iter().nth(i * queries.len() / count)).flatten().copied().collect())
}

/// Measures a part, and adds what it found to `writer`.
pub fn write(reader: &Reader, given: &[Given], job: &Job, writer: &mut Writer) -> Result<()> {
    // Copies of one row are one piece of evidence. Counted apart, a common row would speak for all queries.
    let mut met = HashSet::new();
    let given: Vec<Given> = given.iter().copied().filter(|&(_, row)| met.insert(row.as_bytes())).collect();
    let Manifest { recipe, shape, dim, rows, .. } = &reader.postings.part.manifest;
    let needs = reader.kind.needs(recipe, *shape, *dim, *rows);
    let fit_in_memory = job.room.bytes() / 2 / (needs.memory_per_search + 64 * FAR_RANKS);
    let workers = job.workers.at_most(fit_in_memory)?;
    let at_once = (fit_in_memory / workers.count()).clamp(1, DEEP_QUERIES / 2);

    let blends = blends(reader, &given);
    let [between, beyond] =
        [0, 1].map(|sort| blends[sort].iter().map(|blend| (None, &blend[..])).collect::<Vec<Given>>());
    let (deep, near) = given.split_at(given.len().min(DEEP_QUERIES));
    let sorts = [(deep, FAR_RANKS, 0), (near, NEAR_RANKS, 0), (&between, NEAR_RANKS, 1), (&beyond, NEAR_RANKS, 2)];
    let offsets = reader.model()?.bucket_offsets(&reader.postings)?;
    let mut calibration = Calibration { offsets, ..Calibration::default() };
    let mut observed: Vec<Vec<Observation>> = Vec::new();
    for (done, (queries, ranks, sort)) in sorts.into_iter().enumerate() {
        let truth = Task { postings: &reader.postings, calibration: &calibration, plan: needs.truth };
        let observe = |some: std::ops::Range<usize>| observe(reader, truth, &queries[some], ranks, sort);
        workers.stream(queries.len(), at_once, observe, |pairs, end| {
            for (curve, pair) in pairs? {
                observed.resize_with(observed.len().max(curve + 1), Vec::new);
                observed[curve].push(pair);
            }
            job.progress.report(Stage::Calibrating, 100 * done + 100 * end / queries.len(), 100 * sorts.len())
        })?;
    }
    observed.retain(|pairs| pairs.len() >= FEWEST_PAIRS);
    calibration.curves = observed.into_iter().map(effort::fit).collect();
    let tried = &given[..if calibration.curves.is_empty() { 0 } else { given.len().min(48) }];
    for &query in tried {
        let mut nearest = [start(reader, query, 10)?];
        let plan = Plan { worst_rank: 10, ..Plan::forced(Route::Buckets, 0.05) };
        reader.search_with(&calibration, plan, &mut nearest)?;
        calibration.candidates += nearest[0].work.candidates as f32 / tried.len() as f32;
    }
    job.progress.report(Stage::Calibrating, 1, 1)?;
    writer.record(SegmentKind::FixedEfforts, &Vec::<()>::new())?;
    writer.record(SegmentKind::Calibration, &calibration)
}

/// Points between two of the queries, and points beyond one, by half the step between two others.
fn blends(reader: &Reader, given: &[Given]) -> [Vec<Vec<f32>>; 2] {
    let part = &reader.postings.part;
    [0, 2].map(|back| {
        let blend = |three: &[Given]| {
            let values = three[0].1.iter().zip(three[1].1).zip(three[back].1);
            values.map(|((&from, &ahead), &behind)| reader.kind.half_step(from, ahead, behind)).collect::<Vec<f32>>()
        };
        let is_fit = |blend: &Vec<f32>| Rows::new(blend, blend.len()).and_then(|row| part.check_queries(row)).is_ok();
        given.rchunks_exact(3).take(BLENDS).map(blend).filter(is_fit).collect()
    })
}

fn start<'a>(reader: &'a Reader, (position, query): Given<'a>, k: usize) -> Result<Nearest<'a>> {
    Nearest::new(&reader.postings.part, None, Subject::Vector(query), k, &[]).without(position)
}

/// The pairs of each query and its true neighbours of up to `k` ranks.
fn observe(reader: &Reader, truth: Task, queries: &[Given], k: usize, sort: usize) -> Result<Vec<Numbered>> {
    let (part, mut observed) = (&reader.postings.part, Vec::new());
    let mut searches = queries.iter().map(|&query| start(reader, query, k)).collect::<Result<Vec<_>>>()?;
    reader.search_with(truth.calibration, truth.plan, &mut searches)?;
    for (nearest, &(_, query)) in searches.iter_mut().zip(queries) {
        let found = nearest.ranked()?;
        // Neighbouring ranks are much alike, so far ones are thinned.
        let ranks: Vec<usize> = std::iter::successors(Some(0), |rank| Some(rank + 1 + rank / 12))
            .take_while(|&rank| rank < found.len())
            .collect();
        let values = ranks.iter().map(|&rank| part.vector(found[rank].1)).collect::<Result<Vec<_>>>()?.concat();
        let distances = &ranks.iter().map(|&rank| found[rank].0).collect::<Vec<_>>();
        let neighbours = Neighbours { rows: Rows::new(&values, query.len())?, ranks: &ranks, distances };
        for (curve, pairs) in reader.model()?.observe(truth, query, &neighbours)?.into_iter().enumerate() {
            observed.extend(pairs.into_iter().zip(&ranks).map(|((difficulty, effort), &rank)| {
                (curve, Observation { difficulty, effort, tier: effort::tier_of(rank + 1), sort })
            }));
        }
    }
    Ok(observed)
}
