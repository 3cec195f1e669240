//! Measuring recall against effort, with rows that training did not see as the queries.

use std::collections::HashSet;
use std::ops::Range;

use zerocopy::IntoBytes;

use crate::format::{Calibration, Manifest};
use crate::kinds::{Calibrator, Case};
use crate::reader::Reader;
use crate::scoring::{Nearest, Subject};
use crate::types::{Position, Reporter, Result, Route, Rows, Stage, Workers, ensure};

pub const MOST_QUERIES: usize = 2000;

/// How many queries a `k` is measured on. A query's recall varies less the more neighbours it has, so fewer tell as much.
fn queries_at(k: usize) -> usize {
    match k {
        ..=10 => MOST_QUERIES,
        11..=20 => 500,
        21..=100 => 256,
        _ => 40,
    }
}

/// As many of the user's queries as calibration can use, spread evenly.
pub fn thin_queries(queries: Rows) -> Result<Vec<f32>> {
    /// With fewer, the margin of error alone would rule out the usual recalls.
    const FEWEST: usize = 100;
    ensure!(queries.len() >= FEWEST, "calibrating takes at least {FEWEST} queries, not {}", queries.len());
    let count = queries.len().min(MOST_QUERIES);
    Ok((0..count).flat_map(|i| queries.iter().nth(i * queries.len() / count)).flatten().copied().collect())
}

pub fn measure(
    reader: &Reader,
    held_out: &[(Option<Position>, &[f32])],
    memory: usize,
    workers: &Workers,
    progress: &Reporter,
) -> Result<Calibration> {
    let (postings, part) = (&reader.postings, &*reader.postings.part);
    let Manifest { recipe, shape, dim, rows, .. } = &part.manifest;
    let needs = reader.kind.needs(recipe, *shape, *dim, *rows);
    let (per_search, plan) = (needs.memory_per_search.max(1), needs.truth);
    let workers = &workers.at_most(memory / 2 / per_search)?;
    let at_once = (memory / 2 / per_search / workers.count()).max(1);

    // Copies of one row are one piece of evidence. Counted apart, a common row would speak for all queries.
    let mut met = HashSet::new();
    let held_out: Vec<_> = held_out.iter().copied().filter(|&(_, row)| met.insert(row.as_bytes())).collect();
    let solve = |range: Range<usize>, k: usize| -> Result<Vec<Case>> {
        let held_out = &held_out[range];
        let mut searches = held_out
            .iter()
            .map(|&(position, query)| Nearest::new(part, None, Subject::Vector(query), k, &[]).without(position))
            .collect::<Result<Vec<_>>>()?;
        reader.search(plan, &mut searches)?;
        let cases = held_out.iter().zip(&mut searches);
        cases
            .map(|(&(position, query), nearest)| Ok(Case { position, query, k, truth: nearest.ranked()?.to_vec() }))
            .collect()
    };
    let (mut cases, mut start) = (Vec::new(), 0);
    for k in [1000, 100, 20, 10] {
        let end = held_out.len().min(queries_at(k));
        while start < end {
            progress.report(Stage::Calibrating, 500 * start / held_out.len(), 1000)?;
            let piece = (end - start).div_ceil(workers.count()).min(if plan.route == Route::Codes {
                at_once.min(200)
            } else {
                800
            });
            let wave = start..end.min(start + piece * workers.count());
            start = wave.end;
            for solved in workers.map(wave, piece, |range| solve(range, k)) {
                cases.extend(solved?.into_iter().filter(|case| !case.truth.is_empty()));
            }
        }
    }
    let search = &|plan, searches: &mut [Nearest]| reader.search(plan, searches);
    let calibrator = Calibrator { postings, search, cases, at_once, workers, progress };
    let curves = if calibrator.cases.is_empty() { Vec::new() } else { reader.model()?.calibrate(&calibrator)? };
    calibrator.report(1, 1)?;
    Ok(Calibration { curves })
}
