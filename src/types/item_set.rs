//! A hash set of items that numbers them as they come. Whether an item is new decides no branch, as it cannot be predicted.

#[derive(Default)]
pub struct ItemSet {
    /// An item's number and 1, or 0 in a free slot.
    slots: Vec<u32>,
    /// The first `len` are the items. There is room for one more than the set was made for.
    items: Vec<u64>,
    len: usize,
}

impl ItemSet {
    pub fn of(items: &[u64]) -> Self {
        let mut set = ItemSet::default();
        set.refill(items);
        set
    }

    /// Empties it, with room for `most` items. A small set can afford to be sparse.
    pub fn reset(&mut self, most: usize) {
        let slots = most + (most / 4).max((4 * most).min(1 << 17)) + 1;
        self.slots.clear();
        self.slots.reserve_exact(slots);
        self.slots.resize(slots, 0);
        self.items.reserve_exact((most + 1).saturating_sub(self.items.len()));
        self.items.resize(self.items.len().max(most + 1), 0);
        self.len = 0;
    }

    /// Makes it the set of these items.
    pub fn refill(&mut self, items: &[u64]) {
        self.reset(items.len());
        self.insert_each(items.iter().copied(), |_, _| {});
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// By their numbers.
    pub fn items(&self) -> &[u64] {
        &self.items[..self.len]
    }

    /// Hands `take` the number of each item, and whether it is new.
    #[inline(always)]
    pub fn insert_each(&mut self, more: impl Iterator<Item = u64>, mut take: impl FnMut(usize, bool)) {
        let (slots, items, mut len) = (&mut self.slots[..], &mut self.items[..], self.len);
        for item in more {
            // A free slot leads to this copy, so one comparison ends the search for an old item and for a new one.
            items[len] = item;
            let mut slot = first_slot(item, slots.len());
            let number = loop {
                let number = (slots[slot] as usize).wrapping_sub(1).min(len);
                if items[number] == item {
                    break number;
                }
                slot = if slot + 1 == slots.len() { 0 } else { slot + 1 };
            };
            slots[slot] = number as u32 + 1;
            take(number, number == len);
            len += usize::from(number == len);
        }
        self.len = len;
    }

    #[inline]
    pub fn find(&self, item: u64) -> Option<usize> {
        let mut slot = first_slot(item, self.slots.len());
        loop {
            let number = (self.slots[slot] as usize).checked_sub(1)?;
            if self.items[number] == item {
                return Some(number);
            }
            slot = if slot + 1 == self.slots.len() { 0 } else { slot + 1 };
        }
    }

    /// The items that more than half of some sets have. A set may repeat its items.
    pub fn common_to_most(sets: &[impl AsRef<[u64]>]) -> Self {
        let (mut all, total) = (ItemSet::default(), sets.iter().map(|set| set.as_ref().len()).sum());
        // For each item: the sets that have it, and the last of those, from 1.
        let mut counts = vec![(0u16, 0u16); total];
        all.reset(total);
        for (set, own) in sets.iter().zip(1..) {
            all.insert_each(set.as_ref().iter().copied(), |number, _| {
                let (count, last) = counts[number];
                counts[number] = (count + u16::from(last != own), own);
            });
        }
        let common = all.items().iter().zip(counts).filter(|(_, (count, _))| 2 * usize::from(*count) > sets.len());
        ItemSet::of(&common.map(|(&item, _)| item).collect::<Vec<u64>>())
    }
}

#[inline(always)]
fn first_slot(item: u64, slots: usize) -> usize {
    ((u128::from(item.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * slots as u128) >> 64) as usize
}
