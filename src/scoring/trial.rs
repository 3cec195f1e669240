//! Choosing how to index some remainders, by trying it on a sample. Costs are nanoseconds for a pair, roughly.

use std::ops::Range;

use super::Inverted;
use super::remainders::{Allowance, Remainder};
use super::slices::{Probe, Slices, Slicing};
use crate::kernels::{Bitmap, Kernel};

/// The rows in a lane, and the columns for each of their items.
const TRIED: [(usize, usize); 8] = [(1, 10), (1, 20), (1, 48), (2, 14), (3, 14), (4, 14), (6, 11), (8, 24)];
/// More columns would not stay in the second level of the cache.
const MOST_CACHED: u32 = 10 << 10;
const MOST_MEMBERS: usize = 2048;
const MOST_QUERIES: usize = 128;

pub struct Trial<'a> {
    kernel: Kernel,
    allowance: Allowance,
    members: Vec<&'a Remainder>,
    queries: Vec<&'a Remainder>,
}

impl<'a> Trial<'a> {
    /// For an index of `some` of `count` rows, and queries that are like any of them. It takes at most one row in `step`.
    pub fn new(
        (kernel, allowance): (Kernel, Allowance),
        (some, count): (Range<usize>, usize),
        step: usize,
        row: impl Fn(usize) -> &'a Remainder,
    ) -> Self {
        // The members are odd rows and the queries even ones, so that none meets itself.
        let steps = [some.len().div_ceil(MOST_MEMBERS), count.div_ceil(MOST_QUERIES)];
        let [members, queries] = steps.map(|least| least.max(step).next_multiple_of(2));
        let members = (some.start | 1..some.end).step_by(members).map(&row).collect();
        Trial { kernel, allowance, members, queries: (0..count).step_by(queries).map(row).collect() }
    }

    fn pairs(&self) -> f64 {
        (self.members.len() * self.queries.len()).max(1) as f64
    }

    fn passing(&self, slicing: Slicing) -> usize {
        let mut slices = Slices::new(self.kernel, slicing, self.allowance);
        self.members.iter().for_each(|member| slices.push(member));
        let passing = |probe: &Probe| -> usize {
            slices.tiles_from(0).map(|tile| slices.passing(tile, probe, self.allowance).count()).sum()
        };
        slices.probes(self.queries.iter().copied()).iter().map(passing).sum()
    }

    /// The slicing that costs least, after its cost.
    pub fn cheapest(&self) -> (f64, Slicing) {
        let (items, asked) = (mean_size(&self.members), mean_size(&self.queries) as f64);
        let tried = TRIED.into_iter().map(|(rows, columns)| Slicing::new(rows, columns, items));
        let tried = tried.filter(|it| it.rows_per_lane == 1 || it.columns <= MOST_CACHED);
        let tried = Vec::from_iter(tried.map(|slicing| (slicing, self.passing(slicing))));
        // Those that pass even the finest are mostly near, and cost as much however they are found.
        let near = tried.iter().map(|&(_, passed)| passed).min().unwrap_or(0);
        let cost = |(slicing, passed): (Slicing, usize)| {
            let column = 0.6 + f64::from(slicing.columns) / 24_000.0;
            let scanning = column * (asked + 30.0) / (Bitmap::LANES * slicing.rows_per_lane) as f64;
            (scanning + (100.0 + 2.0 * items as f64) * (passed - near) as f64 / self.pairs(), slicing)
        };
        tried.into_iter().map(cost).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, Slicing::plain(items)))
    }

    /// The cost of lists of each item's rows instead, where each query meets so many rows.
    pub fn listing(&self, rows: usize) -> f64 {
        let (holders, excess) =
            (Inverted::of(self.members.iter().copied()), |it: &Remainder| self.allowance.excess(it.sizes()));
        let least_excess = self.members.iter().copied().map(excess).fold(f64::INFINITY, f64::min);
        let read = |query: &&Remainder| {
            let mut lengths: Vec<usize> = query.items.iter().map(|&item| holders.rows_with(item).len()).collect();
            lengths.sort_unstable();
            let needed = (excess(query) + least_excess).clamp(0.0, 2.0 * lengths.len() as f64) as usize;
            lengths.iter().rev().skip(Inverted::most_passed_over(needed)).sum::<usize>()
        };
        let entries: usize = self.queries.iter().map(read).sum();
        30.0 * mean_size(&self.queries) as f64 / rows as f64 + 10.0 * entries as f64 / self.pairs()
    }
}

fn mean_size(remainders: &[&Remainder]) -> usize {
    remainders.iter().map(|it| it.items.len()).sum::<usize>().div_ceil(remainders.len().max(1))
}
