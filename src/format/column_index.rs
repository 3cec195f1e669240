//! The layout of a column index: the rows that have each key, each row's key, and the keys in order.
//!
//! A key's **code** is its place in that order.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::append_record;

/// A part with fewer rows is as quickly read, and its indexes would outweigh its payloads.
pub const FEWEST_INDEXED_ROWS: usize = 32;
/// Each of these keys is stored as what it adds to the one before.
pub const BLOCK_KEYS: usize = 32;
/// The bytes at the end of the segment, which give the length of its summary.
pub const TRAILER_BYTES: usize = 4;

/// Whether the rows of a key are kept as a bitmap, which is then no larger than their list.
pub fn takes_bitmap(count: usize, rows: usize) -> bool {
    count >= 16 && count * 32 >= rows
}

pub fn bitmap_bytes(rows: usize) -> usize {
    rows.div_ceil(64) * 8
}

/// Whether a field with so many keys, in `count` of the rows, has each row's code. With very few keys, their own lists
/// and bitmaps are as quick to test.
pub fn takes_codes(keys: usize, count: usize, rows: usize) -> bool {
    keys > 4 && count * 2 >= rows
}

/// The bytes of a row's code in a field with so many keys.
pub fn code_bytes(keys: usize) -> usize {
    match keys {
        ..=0xff => 1,
        0x100..=0xffff => 2,
        _ => 4,
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub keys: usize,
    /// The positions in all lists.
    pub listed: usize,
    /// The code of each key that has a bitmap, and its number of rows.
    pub bitmaps: Vec<(usize, usize)>,
    /// For each field that has its rows' codes: the first of those, and their number.
    pub coded: Vec<(usize, usize)>,
    /// Whether in every field, the texts that spell times are in the order of their bytes too.
    pub times_sort_as_text: bool,
}

/// Where each area of the segment starts. The lists come first.
pub struct Areas {
    pub bitmaps: usize,
    /// One for each of [`Summary::coded`].
    pub codes: Vec<usize>,
    pub block_ends: usize,
    pub blocks: usize,
}

impl Summary {
    /// `None` unless the areas fit `bytes` bytes, which bounds every count.
    pub fn areas(&self, rows: usize, bytes: usize) -> Option<Areas> {
        let mut end = 0usize;
        let mut take = |count: usize, each: usize| {
            let next = count.checked_mul(each)?.checked_add(end).filter(|&next| next <= bytes)?;
            Some(std::mem::replace(&mut end, next))
        };
        take(self.listed, 4)?;
        let bitmaps = take(self.bitmaps.len(), bitmap_bytes(rows))?;
        let codes = self.coded.iter().map(|&(_, keys)| take(rows, code_bytes(keys))).collect::<Option<_>>()?;
        let block_ends = take(self.keys.div_ceil(BLOCK_KEYS) + 1, 8)?;
        let is_sane = self.bitmaps.is_sorted() && self.bitmaps.iter().all(|&(_, count)| count <= rows);
        is_sane.then_some(Areas { bitmaps, codes, block_ends, blocks: end })
    }
}

/// Where a key is, or the end of the keys.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub code: usize,
    /// The positions in the lists of all keys before it.
    pub listed: usize,
}

/// Keys that follow each other.
pub type Span = Range<Place>;

/// Appends the key at `place`, which has `listed` positions in its list, to the blocks.
pub fn append_key(place: Place, before: &[u8], key: &[u8], listed: usize, out: &mut Vec<u8>) {
    let mut shared = before.iter().zip(key).take_while(|(a, b)| a == b).count();
    if place.code.is_multiple_of(BLOCK_KEYS) {
        append_record(&place.listed, out);
        shared = 0;
    }
    append_record(&(shared, 2 * (key.len() - shared) + usize::from(listed != 1)), out);
    out.extend(&key[shared..]);
    if listed != 1 {
        append_record(&listed, out);
    }
}

/// What is left of a block of keys.
pub struct Block<'a>(pub &'a [u8]);

/// A key, as what it adds to the one before.
pub struct Step<'a> {
    pub shared: usize,
    pub rest: &'a [u8],
    pub listed: usize,
}

impl<'a> Block<'a> {
    /// A block starts with one: the positions in the lists before it.
    #[inline]
    pub fn int(&mut self) -> Option<usize> {
        let (int, rest) = match *self.0 {
            [small @ ..0x80, ref rest @ ..] => (small.into(), rest),
            _ => postcard::take_from_bytes(self.0).ok()?,
        };
        self.0 = rest;
        Some(int)
    }

    #[inline]
    pub fn step(&mut self) -> Option<Step<'a>> {
        let (shared, length) = (self.int()?, self.int()?);
        let rest = self.0.split_off(..length / 2)?;
        Some(Step { shared, rest, listed: if length % 2 == 0 { 1 } else { self.int()? } })
    }
}
