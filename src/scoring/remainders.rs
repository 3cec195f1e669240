//! Sets about the centre of their crowd.
//!
//! Pages under one header are all nearly alike, so hashes cannot tell the near pairs from the rest. A set's **remainder** is
//! how it differs from the centre: the items that only one of the two has. Two sets differ just as their remainders do, but
//! unrelated remainders have little in common.

use crate::types::ItemSet;

/// The sizes of a remainder and of its set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sizes {
    pub remainder: usize,
    pub set: usize,
}

impl Sizes {
    /// The items that only one of two sets has, if their remainders share `overlap`.
    #[inline]
    pub fn differences(self, other: Sizes, overlap: usize) -> usize {
        self.remainder + other.remainder - 2 * overlap
    }
}

/// A set's part of the differences that a near pair may have: `fixed`, and `per_item` for each of its items.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub fixed: f64,
    pub per_item: f64,
}

impl Allowance {
    /// Two sets are near only if their remainders overlap by the sum of this.
    #[inline]
    pub fn excess(self, sizes: Sizes) -> f64 {
        (sizes.remainder as f64 - self.fixed - self.per_item * sizes.set as f64) / 2.0
    }
}

pub struct Remainder {
    pub items: Box<[u64]>,
    pub set: usize,
}

impl Remainder {
    #[inline]
    pub fn sizes(&self) -> Sizes {
        Sizes { remainder: self.items.len(), set: self.set }
    }
}

/// Takes the remainders of sets, and keeps its buffers from one to the next.
#[derive(Default)]
pub struct Subtracter {
    is_shared: Vec<bool>,
    beyond: Vec<u64>,
    distinct: ItemSet,
}

impl Subtracter {
    /// `items` may have repeats.
    pub fn remainder(&mut self, centre: &ItemSet, items: &[u64]) -> Remainder {
        let Subtracter { is_shared, beyond, distinct } = self;
        is_shared.clear();
        is_shared.resize(centre.len(), false);
        beyond.clear();
        for &item in items {
            match centre.find(item) {
                Some(number) => is_shared[number] = true,
                None => beyond.push(item),
            }
        }
        distinct.refill(beyond);
        beyond.clear();
        beyond.extend(centre.items().iter().zip(&*is_shared).filter(|(_, is_shared)| !**is_shared).map(|it| it.0));
        Remainder {
            items: [distinct.items(), beyond].concat().into(),
            set: centre.len() - beyond.len() + distinct.len(),
        }
    }
}

/// Counts what one remainder shares with others.
#[derive(Default)]
pub struct Overlap {
    items: ItemSet,
    /// The caller's number for the one that it has.
    loaded: Option<usize>,
}

impl Overlap {
    pub fn of(&mut self, (number, own): (usize, &Remainder), other: &Remainder) -> usize {
        if self.loaded.replace(number) != Some(number) {
            // In a sparse set, an item that is not there meets a free slot at once, as the CPU predicts.
            self.items.reset(own.items.len() + (2 * own.items.len()).min(1024));
            self.items.insert_each(own.items.iter().copied(), |_, _| {});
        }
        other.items.iter().filter(|&&item| self.items.find(item).is_some()).count()
    }
}

/// Which of `count` places an item falls in. Items that a caller has hashed need not be spread evenly.
#[inline]
pub fn place_of(item: u64, count: u32) -> u32 {
    (((item.wrapping_mul(0xc2b2_ae3d_27d4_eb4f) >> 32) * u64::from(count)) >> 32) as u32
}
