//! Measuring how far the links must be followed, and whether that beats the buckets.

use std::ops::Range;

use super::super::centroids::Centroids;
use super::effort::{Effort, LEAST_FACTOR, MEASURED_K, MOST_FACTOR};
use super::guide::Guide;
use super::nodes::LINE;
use super::search::Scratch;
use super::trail::State;
use crate::format::Band;
use crate::kernels::{BLOCK_ROWS, block_bytes};
use crate::kinds::interface::{Model, StandIn, Task};
use crate::kinds::shared::Plan;
use crate::kinds::shared::effort::{FEWEST_PAIRS, Observation, fit};
use crate::scoring::{Nearest, Subject, Work};
use crate::types::{Result, Route, Workers};

/// The factors that are tried grow by this.
const GROWTH: f32 = 1.003;

/// The curves of each of [`MEASURED_K`] in turn, for as long as the links are of use. None for a part without links.
pub fn observe(
    model: &dyn Model,
    centroids: &Centroids,
    task: Task,
    stand_ins: &[StandIn],
    workers: &Workers,
) -> Result<Vec<Vec<Band>>> {
    let mut calibration = task.calibration.clone();
    for k in MEASURED_K {
        let Some(guide) = Guide::new(task, centroids, k, Some(Effort::Factor(LEAST_FACTOR)))? else {
            break;
        };
        let known: Vec<_> = stand_ins.iter().filter(|stand_in| stand_in.neighbours.len() >= k).collect();
        let follow_some = |some: Range<usize>| {
            let (mut scratch, mut pairs, paging) = (Scratch::default(), Vec::new(), &guide.part.segments.source.paging);
            let follow = |stand_in: &&StandIn| paging.watch(1, || follow(guide, stand_in, &mut scratch, &mut pairs));
            known[some].iter().try_for_each(follow).map(|()| pairs)
        };
        let pairs = workers.map(0..known.len(), 64, follow_some).into_iter().collect::<Result<Vec<_>>>()?.concat();
        let of_rows: Vec<_> = pairs.iter().map(|[by_last, _]| *by_last).filter(|pair| pair.sort == 0).collect();
        if of_rows.len() < FEWEST_PAIRS {
            break;
        }
        calibration.curves.extend([of_rows, pairs.iter().map(|[_, by_first]| *by_first).collect()].map(bands));
        if !is_faster(model, centroids, Task { calibration: &calibration, ..task }, &known, k)? {
            calibration.curves.truncate(calibration.curves.len() - 2);
            break;
        }
    }
    Ok(calibration.curves.split_off(task.calibration.curves.len()))
}

/// The bands of a curve. The last repeats the one before, and marks where the ordinary difficulties end.
fn bands(mut pairs: Vec<Observation>) -> Vec<Band> {
    let rank = pairs.len() * 19 / 20;
    let difficulty = pairs.select_nth_unstable_by(rank, |a, b| a.difficulty.total_cmp(&b.difficulty)).1.difficulty;
    let mut bands = fit(pairs, false);
    let end = bands.last().filter(|last| last.difficulty < difficulty).map(|last| Band { difficulty, ..last.clone() });
    bands.extend(end);
    bands
}

fn start<'a>(guide: &Guide<'a>, stand_in: &StandIn<'a>) -> Result<[Nearest<'a>; 1]> {
    Ok([Nearest::new(guide.part, None, Subject::Vector(stand_in.query), guide.k, &[]).without(stand_in.own)?])
}

/// Follows the links further and further, and notes the effort at which each true neighbour is met.
fn follow(
    mut guide: Guide,
    stand_in: &StandIn,
    scratch: &mut Scratch,
    pairs: &mut Vec<[Observation; 2]>,
) -> Result<()> {
    let (mut search, mut unmet) = (start(&guide, stand_in)?, stand_in.neighbours[..guide.k].to_vec());
    let trail = &mut scratch.start(&guide, &mut search)?[0];
    let (mut factor, mut known, mut looked) = (LEAST_FACTOR, 0, None);
    while !unmet.is_empty() {
        while trail.state == State::Following {
            trail.step(&guide, &mut search[0])?;
        }
        let new = &trail.seen.positions()[known..];
        known += new.len();
        // A search that gives up is served by the buckets.
        let gives_up = trail.state == State::Lost || factor > MOST_FACTOR;
        let met = unmet.extract_if(.., |position| gives_up || new.contains(position));
        // What counts is how the query looked to a search that had not met them yet.
        let difficulties = looked.replace(trail.difficulties()).unwrap_or(trail.difficulties());
        let pair = |difficulty| Observation { difficulty, effort: factor - LEAST_FACTOR, tier: 0, sort: stand_in.sort };
        pairs.extend(met.filter(|_| difficulties[0].is_finite()).map(|_| difficulties.map(pair)));
        factor *= GROWTH;
        guide.effort = Effort::Factor(factor);
        trail.resume(&guide);
    }
    Ok(())
}

/// Whether a search for `k` rows at the usual recall costs less by the links than by the buckets alone.
///
/// Costs are counted in cache lines that are read in order. One that is read by itself counts twice, and the rest is
/// the time that it takes to choose a row, a sketch or a bucket, as measured on several sets.
fn is_faster(model: &dyn Model, centroids: &Centroids, task: Task, stand_ins: &[&StandIn], k: usize) -> Result<bool> {
    const TRIED: usize = 128;
    let manifest = &task.postings.part.manifest;
    let task = Task { plan: Plan { worst_rank: k, ..Plan::forced(Route::Buckets, 0.05) }, ..task };
    let Some(guide) = Guide::new(task, centroids, k, Effort::new(task.calibration, task.plan, k))? else {
        return Ok(false);
    };
    let cost = |work: Work| {
        let codes = work.candidates / BLOCK_ROWS * block_bytes(manifest.shape.code_bits) / LINE;
        let sketches = work.sketches * (2 * guide.nodes.sketch_lines() + 4);
        codes + sketches + work.rows_read * (2 * manifest.row_bytes().div_ceil(LINE) + 28)
    };
    // The buckets score every centre, but from the cache.
    let routing = manifest.shape.buckets * manifest.shape.code_bits / 16 / LINE;
    let (mut scratch, mut by_links, mut by_buckets) = (Scratch::default(), 0, 0);
    for stand_in in stand_ins.iter().step_by(stand_ins.len().div_ceil(TRIED)) {
        let (mut linked, mut unlinked) = (start(&guide, stand_in)?, start(&guide, stand_in)?);
        model.search(task, &mut unlinked)?;
        let (lines, is_lost) =
            (routing + cost(unlinked[0].work), scratch.search(&guide, &mut linked)?[0].state == State::Lost);
        by_buckets += lines;
        by_links += cost(linked[0].work) + 40 * linked[0].work.buckets + if is_lost { lines } else { 0 };
    }
    log::debug!("searches for {k} rows cost {by_links} cache lines by the links, and {by_buckets} by the buckets");
    // A small gain is within the error of the counts, and not worth the room.
    Ok(by_links * 11 < by_buckets * 10)
}
