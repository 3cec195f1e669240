//! A bit-sliced signature file of remainders: it rules out thousands at once, and never one that is near.
//!
//! Natural text has no rare runs of five characters, so the lists of an inverted index are long, and the keys of hash tables
//! collide. Here each item falls in one of some columns, and a column has a bit for each of 512 lanes. Adding up the columns of
//! a query's items bounds its overlap with every lane. Where the pairs need much, a few remainders share a lane.

use std::ops::Range;

use super::Inverted;
use super::remainders::{Allowance, Remainder, place_of};
use crate::kernels::{Bitmap, Counters, Kernel, Picks, prefetch_at};

/// What a count of one adds to a counter.
const ONE: f64 = (1 << Counters::FRACTION) as f64;
const MOST_COLUMNS: usize = 1 << 17;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Slicing {
    rows_per_lane: usize,
    columns: u32,
}

impl Slicing {
    /// The most remainders that are worth showing to [`Slicing::cheapest`].
    pub const MOST_SAMPLED: usize = 2048;

    fn new(rows_per_lane: usize, columns_per_item: usize, items: usize) -> Self {
        let columns = (rows_per_lane * columns_per_item * items).clamp(1, MOST_COLUMNS).next_multiple_of(256);
        Slicing { rows_per_lane, columns: columns as u32 }
    }

    /// One for few rows, of about so many items each.
    pub fn plain(items: usize) -> Self {
        Slicing::new(1, 14, items)
    }

    /// Tries some on a sample, for queries that each meet `rows` rows. `None` if lists of each item's rows cost less.
    pub fn cheapest(kernel: Kernel, allowance: Allowance, sample: &[&Remainder], rows: usize) -> Option<Self> {
        /// The rows in a lane, and the columns for each of their items.
        const TRIED: [(usize, usize); 7] = [(1, 10), (1, 20), (1, 48), (2, 14), (3, 14), (4, 14), (8, 24)];
        /// More would not stay in the second level of the cache.
        const MOST_CACHED: u32 = 10 << 10;
        const ONE_QUERY_IN: usize = 16;
        let items = sample.iter().map(|it| it.items.len()).sum::<usize>().div_ceil(sample.len().max(1));
        let queries: Vec<&Remainder> = sample.iter().copied().step_by(ONE_QUERY_IN).collect();
        let members = sample.chunks(ONE_QUERY_IN).flat_map(|some| &some[1..]).copied();
        let (pairs, size) = ((queries.len() * (sample.len() - queries.len())).max(1) as f64, items as f64);

        let passing = |slicing: Slicing| {
            let mut slices = Slices::new(kernel, slicing, allowance);
            members.clone().for_each(|member| slices.push(member));
            let passing = |probe: &Probe| {
                (0..slices.tiles.len()).map(|tile| slices.passing(tile, probe, allowance).count()).sum::<usize>()
            };
            (slicing, slices.probes(queries.iter().copied()).iter().map(passing).sum::<usize>())
        };
        let tried = TRIED.into_iter().map(|(rows, columns)| Slicing::new(rows, columns, items));
        let tried = Vec::from_iter(tried.filter(|it| it.rows_per_lane == 1 || it.columns <= MOST_CACHED).map(passing));
        // Those that pass even the finest are mostly near, and cost as much however they are found.
        let near = tried.iter().map(|&(_, passed)| passed).min()?;
        // Nanoseconds for a pair, roughly.
        let cost = |(slicing, passed): (Slicing, usize)| {
            let column = 0.6 + f64::from(slicing.columns) / 24_000.0;
            let scanning = column * (size + 30.0) / (Bitmap::LANES * slicing.rows_per_lane) as f64;
            (scanning + (100.0 + 2.0 * size) * (passed - near) as f64 / pairs, slicing)
        };
        let (least, slicing) = tried.into_iter().map(cost).min_by(|a, b| a.0.total_cmp(&b.0))?;

        let entries = members.clone().zip(0..).flat_map(|(row, number)| row.items.iter().map(move |&it| (it, number)));
        let holders = Inverted::new(entries);
        let least_excess = members.map(|it| allowance.excess(it.sizes())).fold(f64::INFINITY, f64::min);
        let read = |query: &&Remainder| {
            let mut lengths: Vec<usize> = query.items.iter().map(|&item| holders.rows_with(item).len()).collect();
            lengths.sort_unstable();
            let needed = (allowance.excess(query.sizes()) + least_excess).max(0.0) as usize;
            lengths.iter().rev().skip(Inverted::most_passed_over(needed)).sum::<usize>()
        };
        let listing = 30.0 * size / rows as f64 + 10.0 * queries.iter().map(read).sum::<usize>() as f64 / pairs;
        (least < listing).then_some(slicing)
    }
}

/// The lanes that are counted together.
struct Tile {
    columns: Vec<Bitmap>,
    /// For each lane, the least excess of its rows, negated.
    starts: Counters,
    /// The least and the greatest of the rows' excesses, and of the sizes of their sets.
    excesses: [f64; 2],
    sets: [f64; 2],
}

pub struct Slices {
    kernel: Kernel,
    pub slicing: Slicing,
    allowance: Allowance,
    tiles: Vec<Tile>,
    rows: usize,
    least_in_lane: f64,
}

/// A query, made ready for some slices.
pub struct Probe<'a> {
    pub remainder: &'a Remainder,
    picks: Picks,
    /// The columns of the next tile that it asks for, while it counts in one.
    ahead: Range<usize>,
}

impl Slices {
    /// It serves queries with any allowance, but best those with about this one.
    pub fn new(kernel: Kernel, slicing: Slicing, allowance: Allowance) -> Self {
        Slices { kernel, slicing, allowance, tiles: Vec::new(), rows: 0, least_in_lane: 0.0 }
    }

    pub fn bytes(&self) -> usize {
        self.tiles.len() * (size_of::<Tile>() + self.slicing.columns as usize * size_of::<Bitmap>())
    }

    pub fn tile_rows(&self) -> usize {
        Bitmap::LANES * self.slicing.rows_per_lane
    }

    /// The tiles that have some rows.
    pub fn tiles_of(&self, rows: Range<usize>) -> Range<usize> {
        rows.start / self.tile_rows()..rows.end.div_ceil(self.tile_rows())
    }

    pub fn push(&mut self, remainder: &Remainder) {
        let (Slicing { rows_per_lane, columns }, tile) = (self.slicing, self.rows / self.tile_rows());
        let (excess, set) = (self.allowance.excess(remainder.sizes()), remainder.set as f64);
        if tile == self.tiles.len() {
            let columns = vec![Bitmap::default(); columns as usize + 1];
            self.tiles.push(Tile { columns, starts: Counters::default(), excesses: [excess; 2], sets: [set; 2] });
        }
        let (tile, lane) = (&mut self.tiles[tile], self.rows / rows_per_lane % Bitmap::LANES);
        remainder.items.iter().for_each(|&item| tile.columns[place_of(item, columns) as usize].put(lane, true));
        let is_first = self.rows.is_multiple_of(rows_per_lane);
        self.least_in_lane = if is_first { excess } else { excess.min(self.least_in_lane) };
        tile.starts.put(lane, (-ONE * self.least_in_lane).ceil() as i32);
        let widened = |[least, most]: [f64; 2], value: f64| [least.min(value), most.max(value)];
        (tile.excesses, tile.sets) = (widened(tile.excesses, excess), widened(tile.sets, set));
        self.rows += 1;
    }

    /// For queries that go through the tiles together, and share the work of bringing each into the cache.
    pub fn probes<'a>(&self, queries: impl ExactSizeIterator<Item = &'a Remainder>) -> Vec<Probe<'a>> {
        /// Fewer would not read most of a tile.
        const FEWEST_SHARING: usize = 32;
        let (columns, count) = (self.slicing.columns, queries.len());
        let start = |query: usize| if count < FEWEST_SHARING { 0 } else { query * columns as usize / count };
        let probe = |(query, remainder): (usize, &'a Remainder)| {
            let picks = Picks::new(columns, remainder.items.iter().map(|&item| place_of(item, columns)));
            Probe { remainder, picks, ahead: start(query)..start(query + 1) }
        };
        queries.enumerate().map(probe).collect()
    }

    /// The rows of a tile that may be near, rising.
    #[inline]
    pub fn passing(&self, tile: usize, probe: &Probe, allowance: Allowance) -> impl Iterator<Item = usize> + use<> {
        let (Tile { columns, starts, excesses, sets }, first) = (&self.tiles[tile], tile * self.tile_rows());
        // Under another allowance, each row's excess is greater by at least this.
        let [fewest, most] = sets.map(|set| (self.allowance.per_item - allowance.per_item) * set);
        let shift = (self.allowance.fixed - allowance.fixed + fewest.min(most)) / 2.0;
        let (own, size) = (allowance.excess(probe.remainder.sizes()) + shift, probe.remainder.items.len() as f64);
        let bound = ONE * (size + own.abs() + excesses[0].abs().max(excesses[1].abs()) + 1.0);
        let lanes = if own + excesses[0] > size {
            Bitmap::default()
        } else if bound > f64::from(i32::MAX) {
            Bitmap([u64::MAX; 8])
        } else {
            if let Some(next) = self.tiles.get(tile + 1) {
                next.columns[probe.ahead.clone()].iter().for_each(|column| prefetch_at(column.0.as_ptr().cast::<u8>()));
            }
            self.kernel.count_up(columns, &probe.picks, starts, (1.0 - ONE * own) as i32, bound as u32)
        };
        let (each, rows) = (self.slicing.rows_per_lane, self.rows);
        lanes.lanes().flat_map(move |lane| first + lane * each..rows.min(first + (lane + 1) * each))
    }
}
