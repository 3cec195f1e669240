//! Measuring what effort it takes to find a row, with stand-ins for the queries to come.
//!
//! Rows that training did not see stand in. Where rows have near copies their nearest neighbours are trivially easy, so
//! far ranks are observed too; and so are blends of rows, which fall between the clusters, as a stranger may.

use std::collections::HashSet;
use std::ops::Range;

use zerocopy::IntoBytes;

use crate::format::{Band, Calibration, Manifest, SegmentKind, TIERS};
use crate::kinds::effort::{self, Observation};
use crate::kinds::{Neighbours, Plan, StandIn, Task};
use crate::reader::Reader;
use crate::scoring::{Nearest, Subject};
use crate::storage::Writer;
use crate::storage::spill::Job;
use crate::types::{Metric, Position, Result, Route, Rows, Stage, ensure};

pub const MOST_QUERIES: usize = 2000;
/// The stand-ins whose neighbours are followed to the far ranks, which costs much more; and the blends of each sort.
const DEEP_QUERIES: usize = 250;
const BLENDS: usize = 250;
const NEAR_RANKS: usize = TIERS[0];
const FAR_RANKS: usize = TIERS[TIERS.len() - 1];

/// Observations, each after the number of its curve, and the queries that they are of.
type Observed<'a> = (Vec<(usize, Observation)>, Vec<StandIn<'a>>);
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

/// Measures a part, and adds what it found to `writer`. One that `is_new` may be given links, too.
pub fn write(reader: &Reader, is_new: bool, given: &[Given], job: &Job, writer: &mut Writer) -> Result<()> {
    // Copies of one row are one piece of evidence. Counted apart, a common row would speak for all queries.
    let mut met = HashSet::new();
    let given: Vec<Given> = given.iter().copied().filter(|&(_, row)| met.insert(row.as_bytes())).collect();
    let Manifest { recipe, shape, dim, rows, .. } = &reader.postings.part.manifest;
    let needs = reader.kind.needs(recipe, *shape, *dim, *rows);
    let fit_in_memory = job.room.bytes() / 2 / (needs.memory_per_search + 64 * FAR_RANKS);
    let workers = job.workers.at_most(fit_in_memory)?;
    let at_once = (fit_in_memory / workers.count()).clamp(1, DEEP_QUERIES / 2);

    let threes = || given.rchunks_exact(3);
    let [between, beyond] = [0, 2].map(|back| blend(reader, threes().map(|it| [it[0].1, it[1].1, it[back].1])));
    // Under inner product only a query's direction counts, and the rows may all point one way.
    let (origin, steps) = (vec![0.0; *dim], if recipe.metric == Metric::Ip { BLENDS } else { 0 });
    let across = blend(reader, threes().take(steps).map(|it| [&origin, it[1].1, it[2].1]));
    let against = blend(reader, threes().take(steps).map(|it| [&origin, &origin, it[0].1]));
    let blends =
        [&between, &beyond, &across, &against].map(|all| all.iter().map(|it| (None, &it[..])).collect::<Vec<Given>>());
    let (deep, near) = given.split_at(given.len().min(DEEP_QUERIES));
    let mut sorts = vec![(deep, FAR_RANKS, 0), (near, NEAR_RANKS, 0)];
    sorts.extend(blends.iter().zip(1..).map(|(blends, sort)| (&blends[..], NEAR_RANKS, sort)));
    let offsets = reader.model()?.bucket_offsets(&reader.postings)?;
    let mut calibration = Calibration { offsets, ..Calibration::default() };
    let (mut observed, mut stand_ins) = (Vec::<Vec<Observation>>::new(), Vec::new());
    for (done, (queries, ranks, sort)) in sorts.iter().copied().enumerate() {
        let truth = Task { postings: &reader.postings, calibration: &calibration, plan: needs.truth };
        let observe = |some: Range<usize>| observe(reader, truth, &queries[some], ranks, sort);
        workers.stream(queries.len(), at_once, observe, |outcome, end| {
            let (pairs, more) = outcome?;
            stand_ins.extend(more);
            for (curve, pair) in pairs {
                observed.resize_with(observed.len().max(curve + 1), Vec::new);
                observed[curve].push(pair);
            }
            job.progress.report(Stage::Calibrating, 100 * done + 100 * end / queries.len(), 100 * sorts.len())
        })?;
    }
    observed.retain(|pairs| pairs.len() >= effort::FEWEST_PAIRS);
    calibration.curves = observed.into_iter().map(|pairs| effort::fit(pairs, true)).collect();
    let tried = &given[..if calibration.curves.is_empty() { 0 } else { given.len().min(48) }];
    for &query in tried {
        let mut nearest = [start(reader, query, 10)?];
        let plan = Plan { worst_rank: 10, ..Plan::forced(Route::Buckets, 0.05) };
        reader.search_with(&calibration, plan, &mut nearest)?;
        calibration.candidates += nearest[0].work.candidates as f32 / tried.len() as f32;
    }
    job.progress.report(Stage::Calibrating, 1, 1)?;
    if !calibration.curves.is_empty() {
        let task = Task { postings: &reader.postings, calibration: &calibration, plan: needs.truth };
        let curves = match is_new {
            true => link(reader, task, &stand_ins, &Job { workers: &workers, ..*job }, writer)?,
            false => reader.model()?.observe_links(task, &stand_ins, &workers)?,
        };
        calibration.curves.extend(curves);
    }
    reader.postings.write_starts(writer)?;
    writer.record(SegmentKind::FixedEfforts, &Vec::<()>::new())?;
    writer.record(SegmentKind::Calibration, &calibration)
}

/// Adds links to a part, and keeps them if they make its searches faster. Returns their curves.
fn link(reader: &Reader, truth: Task, stand_ins: &[StandIn], job: &Job, writer: &mut Writer) -> Result<Vec<Vec<Band>>> {
    let (model, unlinked) = (reader.model()?, writer.clone());
    if !model.write_links(truth, job, writer)? {
        return Ok(Vec::new());
    }
    let curves = writer.read_back().and_then(|(source, segments)| {
        let postings = &Reader::new(&source, &segments)?.postings;
        model.observe_links(Task { postings, ..truth }, stand_ins, job.workers)
    })?;
    if curves.is_empty() {
        writer.go_back_to(unlinked)?;
    }
    Ok(curves)
}

/// The first of each three points, moved by half the step from the third to the second.
fn blend<'a>(reader: &Reader, threes: impl Iterator<Item = [&'a [f32]; 3]>) -> Vec<Vec<f32>> {
    let part = &reader.postings.part;
    let blend = |[from, ahead, behind]: [&[f32]; 3]| {
        let values = from.iter().zip(ahead).zip(behind);
        values.map(|((&from, &ahead), &behind)| reader.kind.half_step(from, ahead, behind)).collect::<Vec<f32>>()
    };
    let is_fit = |blend: &Vec<f32>| Rows::new(blend, blend.len()).and_then(|row| part.check_queries(row)).is_ok();
    threes.take(BLENDS).map(blend).filter(is_fit).collect()
}

fn start<'a>(reader: &'a Reader, (position, query): Given<'a>, k: usize) -> Result<Nearest<'a>> {
    Nearest::new(&reader.postings.part, None, Subject::Vector(query), k, &[]).without(position)
}

/// The pairs of each query and its true neighbours of up to `k` ranks.
fn observe<'a>(reader: &Reader, truth: Task, queries: &[Given<'a>], k: usize, sort: usize) -> Result<Observed<'a>> {
    let (part, mut observed, mut stand_ins) = (&reader.postings.part, Vec::new(), Vec::new());
    // Links are measured at a middling `k` too, where the few blends must speak for strangers.
    let depth = if sort > 0 && !part.manifest.has_spreads() { TIERS[1] } else { k };
    let mut searches = queries.iter().map(|&query| start(reader, query, depth)).collect::<Result<Vec<_>>>()?;
    let paging = &part.segments.source.paging;
    paging.watch(queries.len(), || reader.search_with(truth.calibration, truth.plan, &mut searches))?;
    for (nearest, &(own, query)) in searches.iter_mut().zip(queries) {
        let found = nearest.ranked()?;
        let neighbours = found.iter().take(TIERS[1]).map(|&(_, position)| position).collect();
        stand_ins.push(StandIn { query, own, sort, neighbours });
        // Neighbouring ranks are much alike, so far ones are thinned.
        let ranks: Vec<usize> = std::iter::successors(Some(0), |rank| Some(rank + 1 + rank / 12))
            .take_while(|&rank| rank < found.len().min(k))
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
    Ok((observed, stand_ins))
}
