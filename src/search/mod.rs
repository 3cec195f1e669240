//! Searching one part: route the query, scan codes, and rank what is left by exact distance.

mod cells;
mod exact;
mod found;
mod ids;
mod nearest;
mod part;
mod plan;
mod query;
mod screen;
mod seen;
mod tables;

use std::cell::RefCell;

pub use found::{Explanation, Found, Timing, Work};
pub use nearest::Nearest;
pub use part::Part;
pub use plan::{Plan, cost, exact_cost};
pub use query::Query;
pub use tables::Gatherer;

use crate::format::Calibration;
use crate::hash::Parameters;
use crate::types::{Result, Route};

/// Buffers that a thread keeps from one query to the next.
#[derive(Default)]
struct Scratch {
    seen: seen::Seen,
    cells: cells::Scratch,
    tables: Gatherer,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// A radius search starts as a search for this many rows.
const FIRST_K: usize = 10;

/// How a query will be answered, at least at first.
pub fn first_plan(part: &Part, query: &Query) -> Result<Plan> {
    plan_for(part, query, query.k.unwrap_or(FIRST_K))
}

fn plan_for(part: &Part, query: &Query, k: usize) -> Result<Plan> {
    Ok(Plan::choose(&part.manifest, part.calibration()?.unwrap_or(&Calibration::default()), query, k))
}

/// Answers the query for each of `vectors`, starting with [`first_plan`].
///
/// Recall is calibrated for the `k` nearest rows, and no calibration could hold for every radius. But the rows within a
/// radius are the `k` nearest for some `k`, so a radius search raises `k` until it covers all that it finds.
pub fn answer<'a>(
    part: &'a Part,
    query: &Query,
    plan: Plan,
    vectors: impl Iterator<Item = &'a [f32]>,
) -> Result<Vec<Found>> {
    let radius = query.radius.map_or(f64::INFINITY, f64::from);
    let start = |vector| {
        let nearest = Nearest::new(part, vector, query.k.unwrap_or(FIRST_K));
        let nearest = if query.k.is_none() { nearest.keeping_within(radius) } else { nearest };
        if query.explain { nearest.timed() } else { nearest }
    };
    let mut searches: Vec<Nearest> = vectors.map(start).collect();
    run(part, plan, &mut searches)?;
    let finish = |mut nearest: Nearest| {
        while query.k.is_none() && nearest.work.route != Route::Exact && nearest.count_within() > nearest.k() {
            nearest.widen(2 * nearest.count_within());
            run(part, plan_for(part, query, nearest.k())?, std::slice::from_mut(&mut nearest))?;
        }
        nearest.finish(radius)
    };
    searches.into_iter().map(finish).collect()
}

/// Fills each of `searches` by `plan`. The results are those of searching one at a time.
pub fn run(part: &Part, plan: Plan, searches: &mut [Nearest]) -> Result<()> {
    if plan.route == Route::Exact {
        return exact::scan(part, searches);
    }
    SCRATCH.with_borrow_mut(|scratch| searches.iter_mut().try_for_each(|nearest| run_one(part, plan, nearest, scratch)))
}

fn run_one(part: &Part, plan: Plan, nearest: &mut Nearest, scratch: &mut Scratch) -> Result<()> {
    nearest.work.route = plan.route;
    let served = match part.parameters()? {
        Parameters::Voronoi(voronoi) => {
            cells::search(part, voronoi, plan, nearest, &mut scratch.seen, &mut scratch.cells)?
        }
        Parameters::Tables(tables) => scratch.tables.search(part, tables, plan, nearest)?,
    };
    // Buckets can hold too few rows, and a query can lie too far out for any estimate. Neither may cost results.
    if !served {
        nearest.restart();
        exact::scan(part, std::slice::from_mut(nearest))?;
    }
    Ok(())
}
