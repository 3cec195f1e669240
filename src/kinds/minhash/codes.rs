//! Searching by the codes of all rows: each row whose code could belong to a neighbour is measured.
//!
//! Where those are many, the searches of a call measure them in one pass, as exact searches would. Each still takes only
//! its own, so its answer is the one that it would get alone.

use crate::kinds::interface::Task;
use crate::kinds::shared::probability::hamming_limit;
use crate::part::Part;
use crate::scoring::{FilterMethod, Nearest, sets};
use crate::types::{Position, Result, Route};

/// Measuring a row for one query costs about as much as a pass does for this many rows, where it is shared.
const DEARER: usize = 512;
/// From a server, this many.
const DEARER_IF_DISTANT: usize = 4;

/// The rows that give a first bound take at most about this many bytes.
const FIRST_BYTES: usize = 32 << 10;

/// What a search has yet to measure.
pub enum Left {
    All,
    /// So many rows, whose codes differ from this one in at most `limit` bits.
    Within {
        code: Vec<u8>,
        limit: u16,
        rows: usize,
    },
}

#[derive(Default)]
pub struct Scratch {
    distances: Vec<u16>,
    near: Vec<u32>,
    /// Hamming distances and positions.
    candidates: Vec<(u16, Position)>,
    /// The rows that any search has left, unless those may be most.
    union: Option<Vec<Position>>,
}

impl Scratch {
    /// Finishes some searches, each with its code; and those that have rows `left` already.
    pub fn search<'a, 'n>(
        &mut self,
        task: Task,
        searches: Vec<(&'a mut Nearest<'n>, Vec<u8>)>,
        mut left: Vec<(&'a mut Nearest<'n>, Left)>,
    ) -> Result<()> {
        self.union = left.is_empty().then(Vec::new);
        for (nearest, code) in searches {
            left.extend(self.scan(task, code, nearest)?.map(|own| (nearest, own)));
        }
        if left.is_empty() {
            return Ok(());
        }
        let (mut searches, left): (Vec<&mut Nearest>, Vec<Left>) = left.into_iter().unzip();
        let (part, mask) = (&*task.postings.part, searches.first().and_then(|nearest| nearest.mask()));
        let read_before = Vec::from_iter(searches.iter().map(|nearest| nearest.work.rows_read));
        searches.iter_mut().for_each(|nearest| nearest.restart());
        let takes = |number: usize, position: Position| {
            let Left::Within { code, limit, .. } = &left[number] else { return Ok(true) };
            let mut distance = Vec::new();
            task.postings.distances_of(code, &[position], &mut distance).map(|()| distance[0] <= *limit)
        };
        match (self.union.take(), mask) {
            (Some(mut union), _) => {
                union.sort_unstable();
                union.dedup();
                sets::scan(part, union.iter().copied(), &mut searches, &takes)?;
            }
            (None, Some(mask)) => sets::scan(part, mask.positions(), &mut searches, &takes)?,
            (None, None) => sets::scan(part, 0..part.manifest.hashed_rows() as Position, &mut searches, &takes)?,
        }
        for ((nearest, left), before) in searches.into_iter().zip(left).zip(read_before) {
            if let Left::Within { rows, .. } = left {
                nearest.work.rows_read = before + rows;
            } else {
                nearest.work.route = Route::Exact;
                nearest.filter_by(FilterMethod::ListRows);
            }
        }
        Ok(())
    }

    /// Finishes one search, if it has few rows to measure.
    fn scan(&mut self, task: Task, code: Vec<u8>, nearest: &mut Nearest) -> Result<Option<Left>> {
        let (Task { postings, plan, .. }, part) = (task, &*task.postings.part);
        let (codes, recall) = (postings.codes()?, 1.0 - 0.1 * f64::from(plan.missed));
        let Scratch { distances, near, candidates, union } = self;
        nearest.work.route = Route::Codes;
        let listed = postings.list_if_few(nearest)?;
        if let Some(positions) = &listed {
            postings.distances_of(&code, positions, distances)?;
        } else {
            distances.resize(part.manifest.hashed_rows(), 0);
            part.kernel.hamming(&code, &codes.read(0..codes.len())?, distances);
        }
        nearest.work.candidates += distances.len();
        let (mask, distances) = (nearest.mask().filter(|_| listed.is_none()), &distances[..]);
        let position = |at: u32| listed.as_ref().map_or(at, |positions| positions[at as usize]);
        let select = |limit: u16, near: &mut Vec<u32>| {
            near.clear();
            part.kernel.select_codes(distances, limit, 0, near);
            mask.iter().for_each(|mask| near.retain(|&position| mask.admits(position)));
        };
        let list = |near: &[u32], out: &mut Vec<(u16, Position)>| {
            out.clear();
            out.extend(near.iter().map(|&at| (distances[at as usize], position(at))));
            out.sort_unstable();
        };
        let rows = nearest.mask().map_or(distances.len(), |mask| mask.hashed_rows());
        let is_most = |count: usize| !plan.is_forced && count > rows / 2;

        // The nearest codes give a bound, which says how many of the others are left.
        let (k, loosest) = (nearest.k().min(rows), limit(part, nearest.bound(), recall));
        let first = (FIRST_BYTES * part.manifest.rows / part.vectors.len().max(1)).clamp(k + 2, 8 * k + 64);
        candidates.clear();
        if first < rows {
            let bits = part.manifest.shape.code_bits as u16;
            for most in (bits * 5 / 16..loosest).step_by(usize::from(bits / 32).max(1)).chain([loosest]) {
                select(most, near);
                if near.len() >= first {
                    break;
                }
            }
            list(near, candidates);
            candidates.truncate(first);
        }
        let few = candidates.len().min(2 * k + 2);
        measure(part, nearest, &candidates[..few], recall)?;
        // A bound that half of all strangers pass is worth some more rows to improve.
        if 2 * usize::from(limit(part, nearest.bound(), recall)) < part.manifest.shape.code_bits {
            candidates.truncate(few);
        }
        measure(part, nearest, &candidates[few..], recall)?;

        let (done, most) = (candidates.last().copied(), limit(part, nearest.bound(), recall));
        select(most, near);
        let dearer = if part.is_distant() { DEARER_IF_DISTANT } else { DEARER };
        if near.len() <= 2 * first.min(rows / 8) + 16 + rows / dearer {
            list(near, candidates);
            candidates.retain(|&candidate| Some(candidate) > done);
            return measure(part, nearest, candidates, recall).map(|()| None);
        }
        union.take_if(|union| is_most(near.len()) || union.len() + near.len() > rows);
        union.iter_mut().for_each(|union| union.extend(near.iter().map(|&at| position(at))));
        Ok(Some(if is_most(near.len()) { Left::All } else { Left::Within { code, limit: most, rows: near.len() } }))
    }
}

/// Where two sets' least values differ, their bits still agree half the time.
pub fn limit(part: &Part, bound: f64, recall: f64) -> u16 {
    let bits = part.manifest.shape.code_bits;
    (if bound >= 1.0 { bits } else { hamming_limit(bits, bound.max(0.0) / 2.0, recall) }) as u16
}

/// Measures candidates, nearest code first, until no code is left that could be within the bound.
fn measure(part: &Part, nearest: &mut Nearest, candidates: &[(u16, Position)], recall: f64) -> Result<()> {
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
