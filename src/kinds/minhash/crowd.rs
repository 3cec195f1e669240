//! Rows that have much in common, kept as their [remainders](Remainder). That gives a query's exact distance to all of them,
//! in time that follows what it shares beyond their centre.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use xxhash_rust::xxh3::xxh3_128;

use super::lists::Lists;
use super::measure::{allowance, distance};
use crate::part::Part;
use crate::scoring::{Inverted, Nearest, Overlap, Remainder, Sizes, Slices, Subtracter, Tally, Trial};
use crate::types::{ItemSet, Position, Result, Shingler, checkpoint, kept_or_made};

/// The rows that make the centre, and the items past which fewer do.
const CENTRE_ROWS: usize = 15;
const CENTRE_ITEMS: usize = 1 << 20;

/// The lists of fewer members are short in any case.
const FEWEST_SLICED: usize = 512;
/// Long remainders need to share more, so they can be sliced more coarsely. The members are cut into bands for that.
const MOST_BANDS: usize = 6;
const FEWEST_IN_BAND: usize = 12 << 10;

pub struct Crowd {
    centre: ItemSet,
    /// A **member** is a row with all its copies. This has each one's sizes, which rise, and where its rows are in `by_member`.
    members: Vec<(Sizes, Range<usize>)>,
    /// Where remainders share many items by chance, these serve most queries, and `holders` is made only once one needs it.
    sliced: Option<(Vec<Slices>, Vec<Remainder>)>,
    holders: OnceLock<Option<Inverted>>,
    /// Every row, with its member: by member, and by sizes. Then both are by id, which settles ties.
    by_member: Vec<(Position, u32)>,
    by_sizes: Vec<(Position, u32)>,
    /// Where those of each sizes are in `by_sizes`.
    classes: Vec<(Sizes, Range<usize>)>,
    pub bytes: usize,
}

/// One query in one crowd.
struct Visit<'a, 'n> {
    lists: &'a Lists<'a>,
    nearest: &'a mut Nearest<'n>,
    /// The members before this one are done.
    next: usize,
    /// Those that have been compared item by item.
    compared: usize,
}

impl Visit<'_, '_> {
    fn bound(&self) -> f64 {
        self.nearest.bound().min(self.lists.radius)
    }

    /// Of some rows at one distance, offers the first that are candidates.
    fn offer<'r>(&mut self, mut rows: impl Iterator<Item = &'r (Position, u32)>, distance: f64) -> Result<()> {
        let mut offered = 0;
        while let Some(&(position, _)) = rows.next().filter(|_| offered < self.nearest.k() && distance <= self.bound())
        {
            if self.nearest.admits(position) && self.lists.has_candidate(position)? {
                self.nearest.offer_distance(position, distance)?;
                offered += 1;
            }
        }
        Ok(())
    }
}

fn distance_by(own: Sizes, other: Sizes, overlap: usize) -> f64 {
    distance(own.differences(other, overlap), own.set + other.set).into()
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
        let (mut shingler, mut subtracter) = (Shingler::new(part.manifest.recipe.shingle()), Subtracter::default());
        let (mut numbers, mut remainders, mut rows) = (HashMap::new(), Vec::new(), Vec::new());
        let (mut items, mut entries) = (Vec::new(), 0);
        let bytes = |of_items: usize, rows: usize| of_items + ROW_BYTES * rows + 32 * centre.len();
        part.request_rows(positions.iter().copied());
        for &position in positions {
            let (row, next) = (part.row(position)?, remainders.len() as u32);
            let number = *numbers.entry(xxh3_128(&row)).or_insert(next);
            if number == next {
                shingler.items(&part.document(position, &row)?, &mut items);
                let remainder = subtracter.remainder(&centre, &items);
                entries += remainder.items.len();
                remainders.push((number, remainder));
            }
            rows.push((part.id(position)?, position, number));
            checkpoint()?;
            if bytes(Inverted::BYTES_PER_ENTRY * entries, rows.len()) > most_bytes {
                break;
            }
        }
        remainders.sort_unstable_by_key(|(number, remainder)| (remainder.sizes(), *number));
        let mut member_of = vec![0; remainders.len()];
        remainders.iter().zip(0..).for_each(|((number, _), member)| member_of[*number as usize] = member);
        let remainders: Vec<Remainder> = remainders.into_iter().map(|(_, remainder)| remainder).collect();
        let sizes: Vec<Sizes> = remainders.iter().map(Remainder::sizes).collect();
        rows.sort_unstable();
        let mut by_member: Vec<(Position, u32)> =
            rows.into_iter().map(|(_, position, number)| (position, member_of[number as usize])).collect();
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
        let (sliced, holders, of_items) = match Crowd::slices(part, &remainders) {
            Some(slices) => {
                let bytes = slices.iter().map(Slices::bytes).sum::<usize>() + size_of::<u64>() * entries;
                (Some((slices, remainders)), OnceLock::new(), bytes)
            }
            None => (None, Some(Inverted::of(remainders.iter())).into(), Inverted::BYTES_PER_ENTRY * entries),
        };
        let bytes = bytes(of_items, by_member.len());
        Ok(Crowd { centre, members, sliced, holders, by_member, by_sizes, classes, bytes })
    }

    /// Those of each band. `None` if lists cost less.
    fn slices(part: &Part, remainders: &[Remainder]) -> Option<Vec<Slices>> {
        let (usual, count) = (allowance(1.0 - part.manifest.recipe.threshold()), remainders.len());
        let trial = |some: Range<usize>| Trial::new((part.kernel, usual), (some, count), 8, |at| &remainders[at]);
        let whole = (count >= FEWEST_SLICED).then(|| trial(0..count))?;
        let (_, for_all) = Some(whole.cheapest()).filter(|(cost, _)| *cost < whole.listing(usize::MAX))?;
        let each = count.div_ceil((count / FEWEST_IN_BAND).clamp(1, MOST_BANDS));
        let band = |(members, start): (&[Remainder], usize)| {
            let slicing = if each == count { for_all } else { trial(start..start + members.len()).cheapest().1 };
            let mut slices = Slices::new(part.kernel, slicing, usual);
            members.iter().for_each(|remainder| slices.push(remainder));
            slices
        };
        Some(remainders.chunks(each).zip((0..).step_by(each)).map(band).collect())
    }

    pub fn positions(&self) -> impl Iterator<Item = Position> + Clone {
        self.by_member.iter().map(|row| row.0)
    }

    /// Offers each search those of its candidates here that could be among its results. `reserve` says whether the crowd
    /// may take some more bytes.
    pub fn search<'a, 'n: 'a>(
        &self,
        searches: impl Iterator<Item = (&'a Lists<'a>, &'a mut Nearest<'n>)>,
        tally: &mut Tally,
        reserve: &dyn Fn(usize) -> bool,
    ) -> Result<()> {
        let mut visits =
            Vec::from_iter(searches.map(|(lists, nearest)| Visit { lists, nearest, next: 0, compared: 0 }));
        let mut subtracter = Subtracter::default();
        let asked = Vec::from_iter(visits.iter().map(|it| subtracter.remainder(&self.centre, it.nearest.items())));
        let holders = || {
            let made = kept_or_made(&self.holders, || {
                let entries: usize = self.members.iter().map(|(sizes, _)| sizes.remainder).sum();
                self.sliced
                    .as_ref()
                    .filter(|_| reserve(Inverted::BYTES_PER_ENTRY * entries))
                    .map(|it| Inverted::of(it.1.iter()))
            });
            made.as_ref()
        };
        self.scan(&mut visits, &asked, || holders().is_some())?;
        let unfinished = visits.iter_mut().zip(&asked).filter(|(visit, _)| visit.next < self.members.len());
        for (visit, own) in unfinished {
            holders().map_or(Ok(()), |holders| self.count(holders, visit, own, tally))?;
        }
        Ok(())
    }

    /// Goes through the slices, if there are any. A visit for which they rule out too few is left unfinished, if it `may_count`.
    fn scan(&self, visits: &mut [Visit], asked: &[Remainder], may_count: impl Fn() -> bool) -> Result<()> {
        let Some((bands, remainders)) = &self.sliced else { return Ok(()) };
        let (most_compared, mut overlap, mut done) = (128 + remainders.len() / 64, Overlap::default(), 0);
        for slices in bands {
            let (probes, start) = (slices.probes(asked.iter()), done);
            for tile in slices.tiles_from(0) {
                let rows = done..start + slices.rows_of(tile).end;
                checkpoint()?;
                for (query, (visit, probe)) in visits.iter_mut().zip(&probes).enumerate() {
                    'tile: while rows.contains(&visit.next) {
                        let (bound, first) = (visit.bound(), visit.next);
                        let passing = slices.passing(tile, probe, allowance(bound)).map(|row| start + row);
                        for member in passing.filter(|&member| member >= first) {
                            if visit.compared >= most_compared && may_count() {
                                break 'tile;
                            }
                            (visit.next, visit.compared) = (member + 1, visit.compared + 1);
                            let (own, other) = (probe.remainder, &remainders[member]);
                            let distance = distance_by(own.sizes(), other.sizes(), overlap.of((query, own), other));
                            visit.offer(self.by_member[self.members[member].1.clone()].iter(), distance)?;
                            // A tighter bound rules out more of the tile.
                            if visit.bound() < bound {
                                continue 'tile;
                            }
                        }
                        visit.next = rows.end;
                    }
                }
                done = rows.end;
            }
        }
        Ok(())
    }

    /// Finishes a visit by counting the members in the lists of its items.
    fn count(&self, holders: &Inverted, visit: &mut Visit, remainder: &Remainder, tally: &mut Tally) -> Result<()> {
        /// A longer list of holders is worth passing over.
        const LONG: usize = 16;
        let (own, first, allowed) = (remainder.sizes(), visit.next as u32, allowance(visit.bound()));
        // No set with a remainder of this size is nearer than one that has the whole centre.
        let at_best = |remainder: usize| Sizes { remainder, set: self.centre.len() + remainder };
        let needed = |other: Sizes| allowed.excess(own) + allowed.excess(other);
        let least_needed = needed(at_best(self.members[visit.next].0.remainder)).max(0.0) as usize;

        let mut holders: Vec<&[u32]> = remainder.items.iter().map(|&item| holders.rows_with(item)).collect();
        holders.retain(|members| !members.is_empty());
        holders.sort_unstable_by_key(|members| std::cmp::Reverse(members.len()));
        let long = holders.partition_point(|members| members.len() > LONG);
        let (common, rare) = holders.split_at(long.min(Inverted::most_passed_over(least_needed)));
        tally.reset(self.members.len());
        tally.add_where_at_least(least_needed - common.len(), rare);
        let measure = |(member, count): (u32, usize)| {
            let sizes = self.members[member as usize].0;
            (member >= first && (count + common.len()) as f64 >= needed(sizes)).then(|| {
                let more = common.iter().filter(|members| members.binary_search(&member).is_ok()).count();
                (distance_by(own, sizes, count + more), member)
            })
        };
        let mut sharing: Vec<(f64, u32)> = tally.iter().filter_map(measure).collect();
        sharing.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        for (distance, member) in sharing {
            visit.offer(self.by_member[self.members[member as usize].1.clone()].iter(), distance)?;
        }
        // The others share only what the centre has, so their sizes give their distances.
        for (sizes, rows) in self.classes.iter().take_while(|_| least_needed == 0) {
            let differences = (own.remainder + sizes.remainder) as f64;
            let both = (own.set + at_best(sizes.remainder).set) as f64;
            if 2.0 * differences / (both + differences) > visit.bound() + 1e-6 {
                break;
            }
            // Sizes that leave no room for that many differences are those of rows that were counted.
            if own.remainder + sizes.remainder <= own.set + sizes.set {
                let apart = self.by_sizes[rows.clone()].iter().filter(|row| row.1 >= first && tally.of(row.1) == 0);
                visit.offer(apart, distance_by(own, *sizes, 0))?;
            }
        }
        Ok(())
    }
}
