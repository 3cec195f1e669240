//! Measuring how far the links must be followed, and whether that beats the buckets.

use std::ops::Range;

use super::super::centroids::Centroids;
use super::effort::{Effort, LEAST_FACTOR, MEASURED_K, MOST_FACTOR};
use super::guide::Guide;
use super::nodes::LINE;
use super::search::Scratch;
use super::trail::State;
use crate::format::{Band, Calibration};
use crate::kernels::{BLOCK_ROWS, block_bytes};
use crate::kinds::interface::{Model, StandIn, Task};
use crate::kinds::shared::Plan;
use crate::kinds::shared::effort::{FEWEST_PAIRS, Observation, fit};
use crate::scoring::{Nearest, Subject};
use crate::types::{Result, Route, Workers};

/// The factors that are tried grow by this.
const GROWTH: f32 = 1.003;

/// The curves of each of [`MEASURED_K`], or none if the part has no links or they are of no use.
pub fn observe(
    model: &dyn Model,
    centroids: &Centroids,
    task: Task,
    stand_ins: &[StandIn],
    workers: &Workers,
) -> Result<Vec<Vec<Band>>> {
    let mut curves = Vec::new();
    for k in MEASURED_K {
        let Some(guide) = Guide::new(task, centroids, k, Some(Effort::Factor(LEAST_FACTOR)))? else {
            return Ok(Vec::new());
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
            return Ok(Vec::new());
        }
        curves.extend([of_rows, pairs.iter().map(|[_, by_first]| *by_first).collect()].map(bands));
    }
    let calibration =
        &Calibration { curves: [&task.calibration.curves[..], &curves].concat(), ..task.calibration.clone() };
    Ok(if is_faster(model, centroids, Task { calibration, ..task }, stand_ins)? { curves } else { Vec::new() })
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

/// Whether the usual search reads fewer lines by the links than by the buckets alone.
fn is_faster(model: &dyn Model, centroids: &Centroids, task: Task, stand_ins: &[StandIn]) -> Result<bool> {
    const TRIED: usize = 200;
    /// What choosing and measuring a row costs besides reading it.
    const LINES_PER_ROW: usize = 8;
    let (manifest, k) = (&task.postings.part.manifest, MEASURED_K[0]);
    let task = Task { plan: Plan { worst_rank: k, ..Plan::forced(Route::Buckets, 0.05) }, ..task };
    let Some(guide) = Guide::new(task, centroids, k, Effort::new(task.calibration, task.plan, k))? else {
        return Ok(false);
    };
    let measuring = |search: &Nearest| search.work.rows_read * (manifest.row_bytes().div_ceil(LINE) + LINES_PER_ROW);
    // The buckets score every centre, but from the cache.
    let routing = manifest.shape.buckets * manifest.shape.code_bits / 16 / LINE;
    let (mut scratch, mut by_links, mut by_buckets) = (Scratch::default(), 0, 0);
    for stand_in in stand_ins.iter().step_by(stand_ins.len().div_ceil(TRIED)) {
        let (mut linked, mut unlinked) = (start(&guide, stand_in)?, start(&guide, stand_in)?);
        model.search(task, &mut unlinked)?;
        let codes = unlinked[0].work.candidates / BLOCK_ROWS * block_bytes(manifest.shape.code_bits) / LINE;
        let (lines, trail) = (routing + codes + measuring(&unlinked[0]), &scratch.search(&guide, &mut linked)?[0]);
        by_buckets += lines;
        by_links += trail.lines(&guide) + measuring(&linked[0]) + if trail.state == State::Lost { lines } else { 0 };
    }
    log::debug!("searches read {by_links} cache lines by the links, and {by_buckets} by the buckets");
    Ok(by_links < by_buckets)
}
