//! Searching `minhash`. Its odds are known, so it needs no calibration.
//!
//! The bands serve the similarities for which they reach the recall. For any below that, the codes of all rows are
//! scanned, and each row whose code could belong to such a neighbour is measured.

use super::part::Table;
use super::seen::Seen;
use super::{Nearest, Part, Plan};
use crate::hash::{Hashed, Minhash, Shingler, odds};
use crate::types::{Position, Result, Route};

#[derive(Default)]
pub struct Scratch {
    query: Hashed,
    distances: Vec<u16>,
    near: Vec<u32>,
    /// Hamming distances and positions.
    candidates: Vec<(u16, Position)>,
}

pub fn search(
    part: &Part,
    minhash: &Minhash,
    plan: Plan,
    nearest: &mut Nearest,
    seen: &mut Seen,
    scratch: &mut Scratch,
) -> Result<()> {
    let (shape, rows, codes) = (part.manifest.shape, part.manifest.hashed_rows(), part.codes()?);
    let (width, missed) = (shape.code_bytes(), 1.0 - f64::from(plan.effort.depth));
    let Scratch { query, distances, near, candidates } = scratch;
    minhash.hash(part.kernel, shape, nearest.items(), query);
    nearest.lap(|timing| &mut timing.hashing);
    seen.reset(rows);
    if plan.route == Route::Buckets {
        near.clear();
        let lists = part.tables.iter().zip(query.keys.iter().map(|&key| shape.bucket_of(key)));
        if part.is_cold() {
            Table::request(lists.clone())?;
        }
        for (table, bucket) in lists {
            table.add_positions(table.bucket(bucket)?, rows, near)?;
        }
        near.iter().for_each(|&position| _ = seen.insert(position));
        part.request_codes(seen.positions());
        candidates.clear();
        for &position in seen.positions().iter().filter(|&&position| nearest.admits(position)) {
            let mut distance = [0];
            part.kernel.hamming(
                &query.code,
                &codes.read(position as usize * width..(position as usize + 1) * width)?,
                &mut distance,
            );
            candidates.push((distance[0], position));
        }
        nearest.work.buckets += shape.tables;
        nearest.work.candidates += seen.positions().len();
        // A tenth of the misses is granted to the codes.
        measure(part, nearest, candidates, 1.0 - 0.1 * missed)?;
        let least_similarity = (1.0 - nearest.bound()).max(0.0);
        if odds::candidate_odds(least_similarity, shape.key_bits, shape.tables) >= 1.0 - 0.9 * missed {
            return Ok(());
        }
    }
    nearest.work.route = Route::Codes;
    nearest.work.candidates += rows;
    distances.resize(rows, 0);
    part.kernel.hamming(&query.code, &codes.read(0..codes.len())?, distances);
    near.clear();
    part.kernel.select_codes(distances, limit(part, nearest.bound(), 1.0 - 0.1 * missed), 0, near);
    candidates.clear();
    let is_new = |&&position: &&Position| nearest.admits(position) && seen.insert(position);
    candidates.extend(near.iter().filter(is_new).map(|&position| (distances[position as usize], position)));
    measure(part, nearest, candidates, 1.0 - 0.1 * missed)
}

/// The exact search. Each row is shingled once for all of `searches`, which share their mask.
pub fn scan(part: &Part, searches: &mut [Nearest]) -> Result<()> {
    let (mut shingler, mut items) = (Shingler::new(part.manifest.recipe.shingle()), Vec::new());
    for position in 0..part.manifest.hashed_rows() as Position {
        if searches.first().is_some_and(|nearest| nearest.admits(position)) {
            shingler.set(&part.document(position, &part.row(position)?)?, &mut items);
            searches.iter_mut().try_for_each(|nearest| nearest.offer_items(position, &items))?;
        }
    }
    searches.iter_mut().for_each(|nearest| nearest.work.route = Route::Exact);
    Ok(())
}

/// Where two sets' least values differ, their bits still agree half the time.
fn limit(part: &Part, bound: f64, recall: f64) -> u16 {
    let bits = part.manifest.shape.code_bits;
    (if bound >= 1.0 { bits } else { odds::hamming_limit(bits, bound.max(0.0) / 2.0, recall) }) as u16
}

/// Measures candidates, nearest code first, until no code is left that could be within the bound.
fn measure(part: &Part, nearest: &mut Nearest, candidates: &mut [(u16, Position)], recall: f64) -> Result<()> {
    candidates.sort_unstable();
    nearest.lap(|timing| &mut timing.scanning);
    let (mut bound, mut most) = (f64::NAN, 0);
    for &(distance, position) in &*candidates {
        if nearest.bound() != bound {
            (bound, most) = (nearest.bound(), limit(part, nearest.bound(), recall));
        }
        if distance > most {
            break;
        }
        nearest.visit(position)?;
    }
    nearest.lap(|timing| &mut timing.measuring);
    Ok(())
}
