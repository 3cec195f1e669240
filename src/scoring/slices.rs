//! A bit-sliced signature file of remainders: it rules out thousands at once, and never one that is near.
//!
//! Natural text has no rare runs of five characters, so the lists of an inverted index are long, and the keys of hash tables
//! collide. Here each item falls in one of some columns, and a column has a bit for each of 512 lanes. Adding up the columns of
//! a query's items bounds its overlap with every lane. Where the pairs need much, a few remainders share a lane.

use std::ops::Range;

use super::remainders::{Allowance, Remainder, place_of};
use crate::kernels::{Bitmap, Counters, Kernel, Picks, prefetch_at};

/// What a count of one adds to a counter.
const ONE: f64 = (1 << Counters::FRACTION) as f64;
const MOST_COLUMNS: usize = 1 << 17;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Slicing {
    pub(super) rows_per_lane: usize,
    pub(super) columns: u32,
}

impl Slicing {
    pub(super) fn new(rows_per_lane: usize, columns_per_item: usize, items: usize) -> Self {
        let columns = (rows_per_lane * columns_per_item * items).clamp(1, MOST_COLUMNS).next_multiple_of(256);
        Slicing { rows_per_lane, columns: columns as u32 }
    }

    /// One for few rows, of about so many items each.
    pub fn plain(items: usize) -> Self {
        Slicing::new(1, 14, items)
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

    fn tile_rows(&self) -> usize {
        Bitmap::LANES * self.slicing.rows_per_lane
    }

    /// The tiles that have any of the rows from this one on.
    pub fn tiles_from(&self, row: usize) -> Range<usize> {
        row / self.tile_rows()..self.tiles.len()
    }

    pub fn rows_of(&self, tile: usize) -> Range<usize> {
        tile * self.tile_rows()..self.rows.min((tile + 1) * self.tile_rows())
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
