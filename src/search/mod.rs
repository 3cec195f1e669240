//! Searching one part: route the query, scan codes, and rank what is left by exact distance.

mod answer;
mod cells;
mod exact;
mod found;
mod ids;
mod mask;
mod member;
mod nearest;
mod part;
mod plan;
mod query;
mod repacked;
mod screen;
mod seen;
mod sets;
mod tables;

use std::cell::RefCell;

pub use answer::Search;
pub use found::{Explanation, Found, Timing, Work};
pub use mask::Mask;
pub use member::{Copier, Member, Opened};
pub use nearest::Nearest;
pub use part::Part;
pub use plan::{DEPTHS, Plan, cost, exact_cost};
pub use query::Query;
pub use tables::Gatherer;

use crate::hash::Parameters;
use crate::types::{Result, Route};

/// Buffers that a thread keeps from one query to the next.
#[derive(Default)]
struct Scratch {
    seen: seen::Seen,
    cells: cells::Scratch,
    tables: Gatherer,
    sets: sets::Scratch,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Fills each of `searches` by `plan`. The results are those of searching one at a time.
pub fn run(part: &Part, plan: Plan, searches: &mut [Nearest]) -> Result<()> {
    part.source.paging.watch(searches.len(), || run_watched(part, plan, searches))
}

fn run_watched(part: &Part, plan: Plan, searches: &mut [Nearest]) -> Result<()> {
    if plan.route == Route::Exact {
        return if part.manifest.dim == 0 { sets::scan(part, searches) } else { exact::scan(part, searches) };
    }
    searches.iter_mut().for_each(|nearest| nearest.work.route = plan.route);
    // Buckets can hold too few rows, and a query can lie too far out for any estimate. Neither may cost results.
    for number in SCRATCH.with_borrow_mut(|scratch| run_hashed(part, plan, searches, scratch))? {
        searches[number].restart();
        exact::scan(part, &mut searches[number..=number])?;
    }
    Ok(())
}

/// Returns the numbers of the searches that could not be served.
fn run_hashed(part: &Part, plan: Plan, searches: &mut [Nearest], scratch: &mut Scratch) -> Result<Vec<usize>> {
    let mut unserved = Vec::new();
    match part.parameters()? {
        Parameters::Voronoi(voronoi) => return cells::search(part, voronoi, plan, searches, &mut scratch.cells),
        Parameters::Tables(tables) => {
            for (number, nearest) in searches.iter_mut().enumerate() {
                unserved.extend((!scratch.tables.search(part, tables, plan, nearest)?).then_some(number));
            }
        }
        Parameters::Minhash(minhash) => {
            for nearest in searches {
                sets::search(part, minhash, plan, nearest, &mut scratch.seen, &mut scratch.sets)?;
            }
        }
    }
    Ok(unserved)
}
