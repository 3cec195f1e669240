//! Exact search among texts and sets.
//!
//! The queries' items go into one table. Each row is shingled once and looked up in it, which counts what it shares with every
//! query. Only a row that shares enough with one is sorted, to count its own items.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;

use super::Nearest;
use crate::kernels::distance_by_counts;
use crate::part::Part;
use crate::types::{Position, Result, Shingler};

/// The items of the queries that share one pass.
const ITEMS_AT_ONCE: usize = 1 << 20;

/// Items are hashes already.
#[derive(Default)]
struct Unchanged(u64);

impl Hasher for Unchanged {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(0, |&item| u64::from_ne_bytes(item));
    }
}

/// Where in a list the queries that have an item are, and the last row that had it.
struct Holders(Range<u32>, Position);

/// Offers each of `searches` the rows at `positions`, which they all admit.
pub fn scan(
    part: &Part,
    positions: impl Iterator<Item = Position> + Clone,
    mut searches: &mut [&mut Nearest],
) -> Result<()> {
    while !searches.is_empty() {
        let mut items = 0;
        let fits = |nearest: &&&mut Nearest| {
            items += nearest.items().len();
            items <= ITEMS_AT_ONCE
        };
        let count = searches.iter().take_while(fits).count();
        let (some, rest) = searches.split_at_mut(count.max(1));
        pass(part, positions.clone(), some)?;
        searches = rest;
    }
    Ok(())
}

/// At most the number of a query's items that a row must have to be within its bound, with room for rounding.
fn needed(nearest: &Nearest) -> u32 {
    ((1.0 - nearest.bound() - 1e-6) * nearest.items().len() as f64).ceil() as u32
}

fn pass(part: &Part, positions: impl Iterator<Item = Position>, searches: &mut [&mut Nearest]) -> Result<()> {
    let numbered =
        searches.iter().zip(0..).flat_map(|(nearest, number)| nearest.items().iter().map(move |&it| (it, number)));
    let mut pairs: Vec<(u64, u32)> = numbered.collect();
    pairs.sort_unstable();
    // A sparse table turns most items away at its first probe.
    let room = pairs.len().max(4096);
    let (mut table, mut end) = (HashMap::with_capacity_and_hasher(room, BuildHasherDefault::<Unchanged>::default()), 0);
    for same in pairs.chunk_by(|a, b| a.0 == b.0) {
        end += same.len() as u32;
        table.insert(same[0].0, Holders(end - same.len() as u32..end, Position::MAX));
    }
    let numbers: Vec<u32> = pairs.into_iter().map(|(_, number)| number).collect();
    let mut least: Vec<u32> = searches.iter().map(|nearest| needed(nearest)).collect();
    let (mut shingler, mut items) = (Shingler::new(part.manifest.recipe.shingle()), Vec::new());
    let (mut shared, mut rows) = (vec![0u32; searches.len()], 0);
    for position in positions {
        rows += 1;
        shingler.items(&part.document(position, &part.row(position)?)?, &mut items);
        shared.fill(0);
        for item in &items {
            if let Some(Holders(range, last)) = table.get_mut(item).filter(|holders| holders.1 != position) {
                *last = position;
                numbers[range.start as usize..range.end as usize].iter().for_each(|&it| shared[it as usize] += 1);
            }
        }
        if !shared.iter().zip(&least).fold(false, |any, (shared, least)| any | (shared >= least)) {
            continue;
        }
        items.sort_unstable();
        items.dedup();
        for (number, &shared) in shared.iter().enumerate() {
            if shared >= least[number] {
                let nearest = &mut *searches[number];
                let distance = distance_by_counts(shared as usize, nearest.items().len() + items.len());
                nearest.offer_distance(position, distance.into())?;
                least[number] = needed(nearest);
            }
        }
    }
    searches.iter_mut().for_each(|nearest| nearest.work.rows_read += rows);
    Ok(())
}
