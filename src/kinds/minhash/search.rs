//! Searching. The probability of a collision is known, so it needs no calibration.
//!
//! The bands serve the similarities for which they reach the recall. For any below that, the codes of all rows are
//! scanned, and each row whose code could belong to such a neighbour is measured.

use std::sync::Arc;

use super::codes::{self, Left, limit};
use super::crowd::Crowd;
use super::crowds::Crowds;
use super::lists::Lists;
use super::signature::{Permutations, Signature};
use crate::kinds::interface::Task;
use crate::kinds::shared::probability::least_found;
use crate::scoring::{Nearest, Seen, Tally};
use crate::types::{Result, Route};

#[derive(Default)]
pub struct Scratch {
    query: Signature,
    seen: Seen,
    tally: Tally,
    codes: codes::Scratch,
}

pub fn search(
    task: Task,
    permutations: &Permutations,
    crowds: &Crowds,
    searches: &mut [Nearest],
    scratch: &mut Scratch,
) -> Result<()> {
    let (Task { postings, plan, .. }, part) = (task, &*task.postings.part);
    let (shape, missed) = (part.manifest.shape, f64::from(plan.missed));
    // A tenth of the misses is granted to the codes.
    let served = 1.0 - least_found(shape.key_bits, shape.tables, 1.0 - 0.9 * missed);
    let (mut waiting, mut by_codes, mut left) = (Vec::new(), Vec::new(), Vec::new());
    for nearest in searches {
        let Scratch { query, seen, .. } = scratch;
        permutations.hash(part.kernel, shape, nearest.items(), query);
        nearest.lap(|timing| &mut timing.hashing);
        if plan.route != Route::Buckets {
            by_codes.push((nearest, query.code.clone()));
            continue;
        }
        let most = limit(part, nearest.bound().min(served), 1.0 - 0.1 * missed);
        let lists = Lists::open(postings, &query.keys, &query.code, most, served)?;
        nearest.work.buckets += shape.tables;
        match crowds.search(&lists, permutations, nearest, seen)? {
            Some(own) => waiting.push((lists, nearest, own)),
            None => left.push((nearest, Left::All)),
        }
    }

    // The searches that meet one crowd go through it together.
    let mut met: Vec<Arc<Crowd>> = waiting.iter().flat_map(|(.., own)| own.iter().cloned()).collect();
    met.sort_unstable_by_key(Arc::as_ptr);
    met.dedup_by_key(|crowd| Arc::as_ptr(crowd));
    for crowd in met {
        let meeting = waiting.iter_mut().filter(|(.., own)| own.iter().any(|it| Arc::ptr_eq(it, &crowd)));
        let meeting = meeting.map(|(lists, nearest, ..)| (&*lists, &mut **nearest));
        crowd.search(meeting, &mut scratch.tally, &|bytes| crowds.reserve(bytes))?;
    }
    for (lists, nearest, _) in waiting {
        nearest.lap(|timing| &mut timing.measuring);
        if nearest.bound() > served {
            // Which rows a crowd has offered depends on the searches before, and the answer must not.
            nearest.restart();
            by_codes.push((nearest, lists.code));
        }
    }
    scratch.codes.search(task, by_codes, left)
}
