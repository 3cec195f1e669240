//! Which route a search takes. Pure policy, on counts: they stand in for a clock, so any machine plans alike.

use crate::format::{Calibration, MISSED, Manifest};
use crate::types::Route;

/// Up to this many rows, every search is exact: it is quick, and too few rows can be held out to measure recall well.
const ALWAYS_EXACT_ROWS: usize = 5000;

/// Comparing a shared code that lies by itself takes about as long as this many that lie in order.
pub const SCATTERED_CODE_COST: usize = 8;

/// What a query asks of one part.
#[derive(Debug, Clone, Copy)]
pub struct Demand {
    /// About how many of the part's rows are as near as the last result, whether its mask admits them or not.
    pub rank: usize,
    /// At most how many are.
    pub worst_rank: usize,
    pub recall: f64,
    /// A route to take even where another is cheaper.
    pub route: Option<Route>,
    /// About how many rows the search may return from this part.
    pub admitted: usize,
    /// The rows of the whole index that a search could return without a filter.
    pub index_rows: usize,
    /// The bytes of those that this one may.
    pub index_bytes: usize,
    /// Whether reads may go to a server. Each that depends on the one before then costs as much as megabytes do.
    pub is_distant: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Plan {
    pub route: Route,
    /// The share of the true results that may be missed.
    pub missed: f32,
    /// As in the [`Demand`].
    pub worst_rank: usize,
    /// Whether a search must keep to the route. If not, it may leave its buckets for the codes once those cost less.
    pub is_forced: bool,
}

/// What a kind's routes cost, in units of one byte scanned.
pub struct Costs {
    /// For each candidate that is found in a bucket.
    pub candidate: f64,
    /// For a scan of all codes, if that can be trusted to reach the recall.
    pub codes: Option<f64>,
}

/// The candidates of a mean search of the buckets. As measured on real sets, they grow about as the root of the rank, and
/// of one over the misses.
pub fn expected_candidates(calibration: &Calibration, rank: usize, missed: f64) -> f64 {
    f64::from(calibration.candidates) * (rank.max(10) as f64 / 10.0 * 0.05 / missed).sqrt()
}

impl Plan {
    pub const EXACT: Plan = Plan::forced(Route::Exact, 0.0);

    pub const fn forced(route: Route, missed: f32) -> Plan {
        Plan { route, missed, worst_rank: 1, is_forced: true }
    }

    /// By `route`, unless the demand forces another.
    pub fn by(route: Route, demand: Demand) -> Plan {
        let Demand { route: forced, recall, worst_rank, .. } = demand;
        let forced = forced.map(|route| if route == Route::Links { Route::Buckets } else { route });
        Plan { route: forced.unwrap_or(route), missed: (1.0 - recall) as f32, worst_rank, is_forced: forced.is_some() }
    }

    /// The cheapest route that meets the demand, unless one is forced.
    pub fn cheapest(manifest: &Manifest, calibration: &Calibration, demand: Demand, costs: Costs) -> Plan {
        let missed = 1.0 - demand.recall;
        if demand.index_rows <= ALWAYS_EXACT_ROWS || missed == 0.0 {
            return Plan::by(Route::Exact, demand);
        }
        let row = manifest.row_bytes().max(2 * manifest.dim) as f64 + 128.0;
        let measuring = 3.0 * row * (demand.rank * demand.admitted / manifest.hashed_rows().max(1)) as f64;
        let candidates = expected_candidates(calibration, demand.rank, missed);
        let is_measured = !calibration.curves.is_empty() && missed as f32 >= 2.0 * MISSED[MISSED.len() - 1];
        let routes = [
            (Route::Exact, Some(demand.admitted as f64 * row)),
            (Route::Codes, costs.codes.map(|scanning| scanning + measuring)),
            (Route::Buckets, is_measured.then_some(candidates * costs.candidate + measuring)),
        ];
        let cheapest =
            routes.into_iter().filter_map(|(route, cost)| Some((route, cost?))).min_by(|a, b| a.1.total_cmp(&b.1));
        Plan::by(cheapest.map_or(Route::Exact, |(route, _)| route), demand)
    }
}
