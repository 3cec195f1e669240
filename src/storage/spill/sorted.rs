//! Sorting more than fits in memory: as much as does is sorted and written as a run, and the runs are merged.
//!
//! Items point at their bytes, which lie in mappings. Those count against the budget too, since gathering them is
//! quick only while they stay in the page cache. Every other read and write is in order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Room, Spill};
use crate::kernels::Ahead;
use crate::storage::Mapping;
use crate::types::{Result, Workers};

/// Items order by their fields, in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item<'a> {
    pub key: u64,
    pub bytes: &'a [u8],
    pub tag: u32,
}

/// What precedes an item's bytes in a run.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Head {
    key: u64,
    tag: u32,
    len: u32,
}

pub struct Sorted<'a> {
    /// All the items, if they fit in memory.
    items: Vec<Item<'a>>,
    /// Otherwise the runs, and where each ends.
    runs: Option<(Mapping, Vec<usize>)>,
}

impl<'a> Sorted<'a> {
    pub fn new(room: &Room, workers: &Workers, all: impl Iterator<Item = Item<'a>>) -> Result<Self> {
        let (most, mut held) = (room.bytes() / 4 * 3, 0);
        let mut items = Vec::with_capacity(all.size_hint().0.min(most / size_of::<Item>()));
        let (mut runs, mut ends) = (Spill::new(room), Vec::new());
        for item in all {
            if held + size_of::<Item>() + item.bytes.len() > most && !items.is_empty() {
                workers.sort(&mut items);
                ends.push(write_run(&items, &mut runs)?);
                items.clear();
                held = 0;
            }
            held += size_of::<Item>() + item.bytes.len();
            items.push(item);
        }
        workers.sort(&mut items);
        if ends.is_empty() {
            return Ok(Sorted { items, runs: None });
        }
        ends.push(write_run(&items, &mut runs)?);
        Ok(Sorted { items: Vec::new(), runs: Some((runs.finish()?, ends)) })
    }

    pub fn iter(&self) -> impl Iterator<Item = Item<'_>> + Clone {
        let runs = self
            .runs
            .iter()
            .flat_map(|(bytes, ends)| [&0].into_iter().chain(ends).zip(ends).map(|(&start, &end)| &bytes[start..end]));
        let mut heads: BinaryHeap<_> = runs.filter_map(first_of).map(Reverse).collect();
        gather(&self.items).chain(std::iter::from_fn(move || {
            let mut least = heads.peek_mut()?;
            let (item, rest) = least.0;
            match first_of(rest) {
                Some(next) => least.0 = next,
                None => _ = PeekMut::pop(least),
            }
            Some(item)
        }))
    }
}

/// The items in turn, while the start of a later one comes from memory.
fn gather<'a>(items: &[Item<'a>]) -> impl Iterator<Item = Item<'a>> + Clone {
    items.iter().enumerate().map(|(at, &item)| {
        if let Some(later) = items.get(at + 12) {
            Ahead::from(&later.bytes[..later.bytes.len().min(128)]).fetch();
        }
        item
    })
}

/// Returns where the run ends.
fn write_run(items: &[Item], runs: &mut Spill) -> Result<usize> {
    for Item { key, bytes, tag } in gather(items) {
        runs.append(&Head { key, tag, len: bytes.len() as u32 })?;
        runs.append(bytes)?;
    }
    Ok(runs.len())
}

fn first_of(run: &[u8]) -> Option<(Item<'_>, &[u8])> {
    let (Head { key, tag, len }, rest) = Head::read_from_prefix(run).ok()?;
    rest.split_at_checked(len as usize).map(|(bytes, rest)| (Item { key, bytes, tag }, rest))
}

/// A copy of `records` in the order of their keys.
pub fn sort_records<T: IntoBytes + Immutable>(
    room: &Room,
    workers: &Workers,
    records: &[T],
    key: impl Fn(&T) -> (u32, u32),
) -> Result<Mapping> {
    let items = records.iter().map(|record| {
        let (first, second) = key(record);
        Item { key: u64::from(first) << 32 | u64::from(second), bytes: record.as_bytes(), tag: 0 }
    });
    let mut out = Spill::new(room);
    Sorted::new(room, workers, items)?.iter().try_for_each(|item| out.append(item.bytes))?;
    out.finish()
}
