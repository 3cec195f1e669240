//! Rows that have much in common, kept as their [residuals](crate::kinds::Residual): how each differs from the items that
//! most of them have. That gives a query's exact distance to all of them, in time that follows what it shares beyond those.

use std::collections::HashMap;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_128;

use super::lists::Lists;
use crate::kernels::distance_by_counts;
use crate::part::Part;
use crate::scoring::{Inverted, Nearest, Seen, Tally};
use crate::types::{ItemSet, Position, Result, Shingler};

/// The rows that make the centre, and the items past which fewer do.
const CENTRE_ROWS: usize = 15;
const CENTRE_ITEMS: usize = 1 << 20;

/// The sizes of a set and of its residual.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sizes {
    residual: usize,
    set: usize,
}

impl Sizes {
    /// The distance between two sets whose residuals share `overlap` items.
    fn distance(self, other: Sizes, overlap: usize) -> f64 {
        let (both, differences) = (self.set + other.set, self.residual + other.residual - 2 * overlap);
        distance_by_counts((both - differences) / 2, both).into()
    }
}

pub struct Crowd {
    centre: ItemSet,
    /// A **member** is a row with all its copies. This has each one's sizes, and where its rows are in `by_member`.
    members: Vec<(Sizes, Range<usize>)>,
    holders: Inverted,
    /// Every row, with its member: by member, and by sizes. Then both are by id, which settles ties.
    by_member: Vec<(Position, u32)>,
    by_sizes: Vec<(Position, u32)>,
    /// Where those of each sizes are in `by_sizes`.
    classes: Vec<(Sizes, Range<usize>)>,
    pub bytes: usize,
}

impl Crowd {
    /// The items that most of some rows have, going by a few of them.
    pub fn centre_of(part: &Part, positions: &[Position]) -> Result<ItemSet> {
        let (mut shingler, mut sample) = (Shingler::new(part.manifest.recipe.shingle()), Vec::<Vec<u64>>::new());
        let drawn = positions.iter().copied().step_by(positions.len().div_ceil(CENTRE_ROWS));
        part.request_rows(drawn.clone());
        for position in drawn {
            if sample.iter().map(Vec::len).sum::<usize>() < CENTRE_ITEMS {
                let mut items = Vec::new();
                shingler.items(&part.document(position, &part.row(position)?)?, &mut items);
                sample.push(items);
            }
        }
        Ok(ItemSet::common_to_most(&sample))
    }

    /// Of the first of `positions`, as many as fit in about `most_bytes`.
    pub fn new(part: &Part, centre: ItemSet, positions: &[Position], most_bytes: usize) -> Result<Self> {
        /// What a row takes here, and in the map of rows to crowds.
        const ROW_BYTES: usize = 96;
        let (mut shingler, mut own, mut items) =
            (Shingler::new(part.manifest.recipe.shingle()), ItemSet::default(), Vec::new());
        let (mut numbers, mut sizes, mut residuals, mut rows) = (HashMap::new(), Vec::new(), Vec::new(), Vec::new());
        let bytes =
            |entries: usize, rows: usize| Inverted::BYTES_PER_ENTRY * entries + ROW_BYTES * rows + 32 * centre.len();
        part.request_rows(positions.iter().copied());
        for &position in positions {
            let (row, next) = (part.row(position)?, sizes.len() as u32);
            let member = *numbers.entry(xxh3_128(&row)).or_insert(next);
            if member == next {
                shingler.items(&part.document(position, &row)?, &mut items);
                own.refill(&items);
                centre.differences(own.items(), &mut items);
                sizes.push(Sizes { residual: items.len(), set: own.len() });
                residuals.extend_from_slice(&items);
            }
            rows.push((part.id(position)?, position, member));
            if bytes(residuals.len(), rows.len()) > most_bytes {
                break;
            }
        }
        let owners = sizes.iter().zip(0..).flat_map(|(sizes, member)| std::iter::repeat_n(member, sizes.residual));
        let holders = Inverted::new(residuals.iter().copied().zip(owners));
        rows.sort_unstable();
        let mut by_member: Vec<(Position, u32)> =
            rows.into_iter().map(|(_, position, member)| (position, member)).collect();
        let mut by_sizes = by_member.clone();
        by_member.sort_by_key(|row| row.1);
        by_sizes.sort_by_key(|row| sizes[row.1 as usize]);
        let runs = |rows: &[(Position, u32)], are_alike: &dyn Fn(u32, u32) -> bool| {
            let mut end = 0;
            let run = |run: &[(Position, u32)]| {
                end += run.len();
                (sizes[run[0].1 as usize], end - run.len()..end)
            };
            rows.chunk_by(|a, b| are_alike(a.1, b.1)).map(run).collect()
        };
        let (members, classes) =
            (runs(&by_member, &|a, b| a == b), runs(&by_sizes, &|a, b| sizes[a as usize] == sizes[b as usize]));
        let bytes = bytes(residuals.len(), by_member.len());
        Ok(Crowd { centre, members, holders, by_member, by_sizes, classes, bytes })
    }

    pub fn positions(&self) -> impl Iterator<Item = Position> + Clone {
        self.by_member.iter().map(|row| row.0)
    }

    /// Offers `nearest` those of the query's candidates here that could be among its results, and marks them as `seen`.
    pub fn search(&self, lists: &Lists, nearest: &mut Nearest, seen: &mut Seen, tally: &mut Tally) -> Result<()> {
        /// A longer list of holders is worth passing over.
        const LONG: usize = 16;
        let mut residual = Vec::new();
        self.centre.differences(nearest.items(), &mut residual);
        let own = Sizes { residual: residual.len(), set: nearest.items().len() };
        // No set with a residual of this size is nearer than one that has the whole centre.
        let at_best = |residual: usize| Sizes { residual, set: self.centre.len() + residual };
        let per_item = (nearest.bound().min(1.0) + 1e-6) / (2.0 - nearest.bound().min(1.0));
        let needed =
            |other: Sizes| ((own.residual + other.residual) as f64 - per_item * (own.set + other.set) as f64) / 2.0;
        let least_needed = needed(at_best(self.classes[0].0.residual)).max(0.0) as usize;

        // A row that needs many items has some that are not among the commonest, so those need not be counted for all.
        let mut holders: Vec<&[u32]> = residual.iter().map(|&item| self.holders.rows_with(item)).collect();
        holders.retain(|members| !members.is_empty());
        holders.sort_unstable_by_key(|members| std::cmp::Reverse(members.len()));
        let (common, rare) = holders.split_at(holders.partition_point(|it| it.len() > LONG).min(least_needed * 3 / 4));
        tally.reset(self.members.len());
        tally.add_where_at_least(least_needed - common.len(), rare);
        let measure = |(member, count): (u32, usize)| {
            let sizes = self.members[member as usize].0;
            ((count + common.len()) as f64 >= needed(sizes)).then(|| {
                let more = common.iter().filter(|members| members.binary_search(&member).is_ok()).count();
                (own.distance(sizes, count + more), member)
            })
        };
        let mut sharing: Vec<(f64, u32)> = tally.iter().filter_map(measure).collect();
        sharing.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));

        let mut offer = |rows: &mut dyn Iterator<Item = &(Position, u32)>, distance: f64, nearest: &mut Nearest| {
            let mut offered = 0;
            while let Some(&(position, _)) =
                rows.next().filter(|_| offered < nearest.k() && distance <= nearest.bound())
            {
                if nearest.admits(position) && lists.has_candidate(position)? && seen.insert(position) {
                    nearest.offer_distance(position, distance)?;
                    offered += 1;
                }
            }
            Ok(())
        };
        for (distance, member) in sharing {
            offer(&mut self.by_member[self.members[member as usize].1.clone()].iter(), distance, nearest)?;
        }
        // The others share only what the centre has, so their sizes give their distances.
        for (sizes, rows) in self.classes.iter().take_while(|_| least_needed == 0) {
            let differences = (own.residual + sizes.residual) as f64;
            if 2.0 * differences / ((own.set + at_best(sizes.residual).set) as f64 + differences)
                > nearest.bound() + 1e-6
            {
                break;
            }
            // Sizes that leave no room for that many differences are those of rows that were counted.
            if own.residual + sizes.residual <= own.set + sizes.set {
                let mut apart = self.by_sizes[rows.clone()].iter().filter(|row| tally.of(row.1) == 0);
                offer(&mut apart, own.distance(*sizes, 0), nearest)?;
            }
        }
        Ok(())
    }
}
