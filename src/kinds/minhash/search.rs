//! Searching. The probability of a collision is known, so it needs no calibration.
//!
//! The bands serve the similarities for which they reach the recall. For any below that, the codes of all rows are
//! scanned, and each row whose code could belong to such a neighbour is measured.

use super::crowds::Crowds;
use super::lists::Lists;
use super::signature::{Permutations, Signature};
use crate::kinds::interface::Task;
use crate::kinds::shared::probability::{hamming_limit, least_found};
use crate::part::Part;
use crate::scoring::{Nearest, Seen, Tally};
use crate::types::{Position, Result, Route};

/// Measuring a candidate costs this many times as much as a row of an exact search.
const DEARER: usize = 4;

#[derive(Default)]
pub struct Scratch {
    query: Signature,
    seen: Seen,
    tally: Tally,
    distances: Vec<u16>,
    near: Vec<u32>,
    /// Hamming distances and positions.
    candidates: Vec<(u16, Position)>,
}

/// Returns false if the codes rule out so few rows that measuring all of them costs less.
pub fn search(
    task: Task,
    permutations: &Permutations,
    crowds: &Crowds,
    nearest: &mut Nearest,
    scratch: &mut Scratch,
) -> Result<bool> {
    let (Task { postings, plan, .. }, part) = (task, &*task.postings.part);
    let (shape, rows, codes) = (part.manifest.shape, part.manifest.hashed_rows(), postings.codes()?);
    let missed = f64::from(plan.missed);
    let Scratch { query, seen, tally, distances, near, candidates } = scratch;
    permutations.hash(part.kernel, shape, nearest.items(), query);
    nearest.lap(|timing| &mut timing.hashing);
    if plan.route == Route::Buckets {
        // A tenth of the misses is granted to the codes.
        let served = 1.0 - least_found(shape.key_bits, shape.tables, 1.0 - 0.9 * missed);
        let lists = Lists::open(
            postings,
            &query.keys,
            &query.code,
            limit(part, nearest.bound().min(served), 1.0 - 0.1 * missed),
        )?;
        nearest.work.buckets += shape.tables;
        let is_searched = crowds.search(&lists, permutations, nearest, (seen, tally))?;
        if !is_searched || nearest.bound() <= served {
            return Ok(is_searched);
        }
        // Which rows a crowd has offered depends on the searches before, and the answer must not.
        nearest.restart();
    }
    nearest.work.route = Route::Codes;
    let listed = postings.list_if_few(nearest)?;
    if let Some(positions) = &listed {
        postings.distances_of(&query.code, positions, distances)?;
    } else {
        distances.resize(rows, 0);
        part.kernel.hamming(&query.code, &codes.read(0..codes.len())?, distances);
    }
    nearest.work.candidates += distances.len();
    near.clear();
    part.kernel.select_codes(distances, limit(part, nearest.bound(), 1.0 - 0.1 * missed), 0, near);
    let position = |at: u32| listed.as_ref().map_or(at, |positions| positions[at as usize]);
    let is_admitted = |&(_, position): &(u16, Position)| listed.is_some() || nearest.admits(position);
    candidates.clear();
    candidates.extend(near.iter().map(|&at| (distances[at as usize], position(at))).filter(is_admitted));
    // The nearest codes give a bound, which says how many of the others are left.
    let first = nearest.k().saturating_mul(8).saturating_add(64);
    if candidates.len() > first {
        candidates.select_nth_unstable(first);
        measure(part, nearest, &mut candidates[..first], 1.0 - 0.1 * missed)?;
        candidates.drain(..first);
        let most = limit(part, nearest.bound(), 1.0 - 0.1 * missed);
        candidates.retain(|&(distance, _)| distance <= most);
        if !plan.is_forced && candidates.len() > nearest.mask().map_or(rows, |mask| mask.hashed_rows()) / DEARER {
            return Ok(false);
        }
    }
    measure(part, nearest, candidates, 1.0 - 0.1 * missed).map(|()| true)
}

/// Where two sets' least values differ, their bits still agree half the time.
fn limit(part: &Part, bound: f64, recall: f64) -> u16 {
    let bits = part.manifest.shape.code_bits;
    (if bound >= 1.0 { bits } else { hamming_limit(bits, bound.max(0.0) / 2.0, recall) }) as u16
}

/// Measures candidates, nearest code first, until no code is left that could be within the bound.
fn measure(part: &Part, nearest: &mut Nearest, candidates: &mut [(u16, Position)], recall: f64) -> Result<()> {
    candidates.sort_unstable();
    nearest.lap(|timing| &mut timing.scanning);
    let (mut bound, mut most) = (f64::NAN, 0);
    for (done, &(distance, position)) in candidates.iter().enumerate() {
        if nearest.bound() != bound {
            (bound, most) = (nearest.bound(), limit(part, nearest.bound(), recall));
        }
        if distance > most {
            break;
        }
        // From a server, the next rows come in the same round as this one.
        let next =
            candidates[done..].iter().take_while(|next| next.0 <= most).take(2 * nearest.k().min(128) + done + 16);
        nearest.visit(position).inspect_err(|_| part.request_rows(next.map(|next| next.1)))?;
    }
    nearest.lap(|timing| &mut timing.measuring);
    Ok(())
}
