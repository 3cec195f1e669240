//! For each item, the rows that have it.

use super::remainders::Remainder;

/// Items are hashes, so their highest bits say about where each is in their order.
pub struct Inverted {
    /// Where the items with each value of those bits start, and where the last end.
    starts: Vec<u32>,
    /// An item for each row that has it, rising; and those rows.
    items: Vec<u64>,
    rows: Vec<u32>,
}

impl Inverted {
    /// About the bytes that it takes for each item of each row, and the most of those that there may be.
    pub const BYTES_PER_ENTRY: usize = 14;
    pub const MOST_ENTRIES: usize = u32::MAX as usize;

    /// Each item of each row once, in the order of the rows.
    pub fn new(entries: impl Iterator<Item = (u64, u32)> + Clone) -> Self {
        let len = entries.clone().count();
        let slots = len / 2 + 1;
        let (mut starts, mut items, mut rows) = (vec![0u32; slots + 2], vec![0; len], vec![0; len]);
        entries.clone().for_each(|(item, _)| starts[slot_of(item, slots) + 2] += 1);
        (1..starts.len()).for_each(|slot| starts[slot] += starts[slot - 1]);
        for (item, row) in entries {
            let next = &mut starts[slot_of(item, slots) + 1];
            (items[*next as usize], rows[*next as usize]) = (item, row);
            *next += 1;
        }
        starts.pop();
        let mut sorted = Vec::new();
        for range in starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize) {
            if !items[range.clone()].is_sorted() {
                sorted.clear();
                sorted.extend(range.clone().map(|at| (items[at], rows[at])));
                sorted.sort_unstable();
                range.zip(&sorted).for_each(|(at, &entry)| (items[at], rows[at]) = entry);
            }
        }
        Inverted { starts, items, rows }
    }

    /// Of some remainders, numbered as they come.
    pub fn of<'a>(rows: impl Iterator<Item = &'a Remainder> + Clone) -> Self {
        Inverted::new(rows.zip(0..).flat_map(|(row, number)| row.items.iter().map(move |&item| (item, number))))
    }

    /// A row that needs to share many items has some that are not among the commonest. So many of those need not be
    /// counted, which leaves enough that few rows have them by chance.
    pub fn most_passed_over(needed: usize) -> usize {
        needed * 3 / 4
    }

    /// Rising.
    #[inline]
    pub fn rows_with(&self, item: u64) -> &[u32] {
        let slot = slot_of(item, self.starts.len() - 1);
        let range = self.starts[slot] as usize..self.starts[slot + 1] as usize;
        let items = &self.items[range.clone()];
        // A common item mostly has its slot to itself, and searching that would miss the cache at every step.
        if items.len() > 8 && items[0] == items[items.len() - 1] {
            return if items[0] == item { &self.rows[range] } else { &[] };
        }
        &self.rows[range][items.partition_point(|&it| it < item)..items.partition_point(|&it| it <= item)]
    }
}

#[inline]
fn slot_of(item: u64, slots: usize) -> usize {
    ((u128::from(item) * slots as u128) >> 64) as usize
}

/// How often each of some rows has been met. Clearing costs what was counted, not the number of rows.
#[derive(Default)]
pub struct Tally {
    counts: Vec<u32>,
    met: Vec<u32>,
}

impl Tally {
    pub fn reset(&mut self, rows: usize) {
        self.met.drain(..).for_each(|row| self.counts[row as usize] = 0);
        self.make_room(rows);
    }

    pub fn make_room(&mut self, rows: usize) {
        self.counts.resize(rows.max(self.counts.len()), 0);
    }

    #[inline]
    pub fn add(&mut self, rows: &[u32]) {
        let mut len = self.met.len();
        self.met.resize(len + rows.len(), 0);
        for &row in rows {
            self.met[len] = row;
            len += usize::from(self.counts[row as usize] == 0);
            self.counts[row as usize] += 1;
        }
        self.met.truncate(len);
    }

    /// Counts the rows of some lists, but only those that are in at least `least` of them count as met. That is rare
    /// enough to predict, so this is several times as fast as adding each list. The tally must have been reset.
    pub fn add_where_at_least(&mut self, least: usize, lists: &[&[u32]]) {
        const MET: u32 = 1 << 31;
        let Tally { counts, met } = self;
        lists.iter().copied().flatten().for_each(|&row| counts[row as usize] += 1);
        for &row in lists.iter().copied().flatten() {
            match &mut counts[row as usize] {
                count if (*count as usize) < least => *count = 0,
                count if *count & MET == 0 => {
                    *count |= MET;
                    met.push(row);
                }
                _ => {}
            }
        }
        met.iter().for_each(|&row| counts[row as usize] &= !MET);
    }

    pub fn of(&self, row: u32) -> usize {
        self.counts[row as usize] as usize
    }

    /// Each row that was met, and how often.
    pub fn iter(&self) -> impl Iterator<Item = (u32, usize)> {
        self.met.iter().map(|&row| (row, self.of(row)))
    }
}
