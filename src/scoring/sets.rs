//! Exact search among texts and sets.
//!
//! The queries' items go into one table. Each row is shingled once and looked up in it, which counts what it shares with every
//! query. Only a row that shares enough with one has its own items counted.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;

use super::Nearest;
use crate::kernels::distance_by_counts;
use crate::part::Part;
use crate::types::{ItemSet, Position, Result, Shingler};

/// The items of the queries that share one pass.
const ITEMS_AT_ONCE: usize = 1 << 20;

/// Hashes keys that are hashes already, or positions, with one multiplication.
pub type Spreading = BuildHasherDefault<Spreader>;

#[derive(Default)]
pub struct Spreader(u64);

impl Hasher for Spreader {
    fn finish(&self) -> u64 {
        self.0
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        for some in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..some.len()].copy_from_slice(some);
            self.0 = (self.0 ^ u64::from_le_bytes(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
    }
}

/// The queries that have an item, as a place in a list.
struct Holders {
    listed: Range<u32>,
    /// Most queries have it, as they may a header, so those listed are the ones that lack it.
    is_common: bool,
    /// The last row that had it.
    row: Position,
}

/// Whether the search with some number takes a row.
pub type Takes<'a> = &'a dyn Fn(usize, Position) -> Result<bool>;

/// Offers each of `searches` those that it `takes` of the rows at `positions`, which they all admit.
pub fn scan(
    part: &Part,
    positions: impl Iterator<Item = Position> + Clone,
    mut searches: &mut [&mut Nearest],
    takes: Takes,
) -> Result<()> {
    let mut done = 0;
    while !searches.is_empty() {
        let mut items = 0;
        let fits = |nearest: &&&mut Nearest| {
            items += nearest.items().len();
            items <= ITEMS_AT_ONCE
        };
        let count = searches.iter().take_while(fits).count();
        let (some, rest) = searches.split_at_mut(count.max(1));
        pass(part, positions.clone(), some, &|number, position| takes(done + number, position))?;
        (done, searches) = (done + some.len(), rest);
    }
    Ok(())
}

/// At most the number of a query's items that a row must have to be within its bound, with room for rounding.
fn needed(nearest: &Nearest) -> u32 {
    ((1.0 - nearest.bound() - 1e-6) * nearest.items().len() as f64).ceil() as u32
}

fn pass(
    part: &Part,
    mut positions: impl Iterator<Item = Position> + Clone,
    searches: &mut [&mut Nearest],
    takes: Takes,
) -> Result<()> {
    let numbered =
        searches.iter().zip(0..).flat_map(|(nearest, number)| nearest.items().iter().map(move |&it| (it, number)));
    let mut pairs: Vec<(u64, u32)> = numbered.collect();
    pairs.sort_unstable();
    // A sparse table turns most items away at its first probe.
    let room = pairs.len().max(4096);
    let mut table = HashMap::with_capacity_and_hasher(room, Spreading::default());
    let mut numbers = Vec::<u32>::new();
    for same in pairs.chunk_by(|a, b| a.0 == b.0) {
        let (start, is_common) = (numbers.len() as u32, 2 * same.len() > searches.len());
        let mut holders = same.iter().map(|&(_, number)| number).peekable();
        match is_common {
            true => numbers.extend((0..searches.len() as u32).filter(|number| holders.next_if_eq(number).is_none())),
            false => numbers.extend(holders),
        }
        table.insert(same[0].0, Holders { listed: start..numbers.len() as u32, is_common, row: Position::MAX });
    }
    drop(pairs);
    let mut least: Vec<u32> = searches.iter().map(|nearest| needed(nearest)).collect();
    let (mut shingler, mut items) = (Shingler::new(part.manifest.recipe.shingle()), Vec::new());
    let (mut shared, mut distinct, mut rows) = (vec![0u32; searches.len()], ItemSet::default(), 0usize);
    let mut requested = 0;
    while let Some(position) = positions.next() {
        if rows == requested {
            let rest = std::iter::once(position).chain(positions.clone());
            requested = rows.saturating_add(part.request_documents(rest)?);
        }
        rows += 1;
        shingler.items(&part.document(position, &part.row(position)?)?, &mut items);
        shared.fill(0);
        let mut common = 0u32;
        for item in &items {
            if let Some(Holders { listed, is_common, row }) = table.get_mut(item).filter(|it| it.row != position) {
                (*row, common) = (position, common + u32::from(*is_common));
                for &number in &numbers[listed.start as usize..listed.end as usize] {
                    shared[number as usize] =
                        shared[number as usize].wrapping_add_signed(if *is_common { -1 } else { 1 });
                }
            }
        }
        shared.iter_mut().for_each(|shared| *shared = shared.wrapping_add(common));
        if !shared.iter().zip(&least).fold(false, |any, (shared, least)| any | (shared >= least)) {
            continue;
        }
        distinct.refill(&items);
        for (number, &shared) in shared.iter().enumerate() {
            if shared >= least[number] {
                let nearest = &mut *searches[number];
                let distance = distance_by_counts(shared as usize, nearest.items().len() + distinct.len());
                if f64::from(distance) <= nearest.bound() && takes(number, position)? {
                    nearest.offer_distance(position, distance.into())?;
                    least[number] = needed(nearest);
                }
            }
        }
    }
    searches.iter_mut().for_each(|nearest| nearest.work.rows_read += rows);
    Ok(())
}
