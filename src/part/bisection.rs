//! Binary search in a file that may be on a server.

use std::ops::Range;

use crate::storage::rounds;
use crate::types::Result;

/// The steps of a search that one round serves.
const STEPS_AHEAD: usize = 5;

fn middle_of(range: &Range<usize>) -> usize {
    range.start + range.len() / 2
}

/// The middle of a range that is not empty, and what `read` finds there. If that misses, the next round also gets all
/// that the next few steps could read, whichever way they go.
#[inline]
pub fn read_middle<T>(range: &Range<usize>, read: impl Fn(usize) -> Result<T>) -> Result<(usize, T)> {
    let middle = middle_of(range);
    read(middle).map(|found| (middle, found)).inspect_err(|_| look_ahead(range, STEPS_AHEAD, &|at| drop(read(at))))
}

#[cold]
fn look_ahead(range: &Range<usize>, steps: usize, read: &dyn Fn(usize)) {
    if steps > 0 && !range.is_empty() && rounds::is_worth_going_on() {
        let middle = middle_of(range);
        read(middle);
        [range.start..middle, middle + 1..range.end].iter().for_each(|half| look_ahead(half, steps - 1, read));
    }
}
