//! The cache of all files that do not fit: a fixed number of slots, in which a new page takes the place of an old one.
//!
//! A file's pages go round the slots in order. Each slot ends in a hash of its bytes and of which page they are, so a
//! slot that is damaged, half written or another's is simply a miss, and nobody needs a lock.

use std::io;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::shelf::{Held, Shelf};
use crate::format::BLOCK;
use crate::storage::File;

const SLOT: usize = BLOCK + 8;
const FEWEST_SLOTS: u64 = 16;

pub struct Ring {
    held: Held,
    pub slots: usize,
    /// Stands for the file whose pages this reads and writes.
    key: u64,
}

/// Its size follows from the limit of the cache, so each limit has its own.
pub fn name(limit: u64) -> String {
    format!("ring-{limit}")
}

impl Ring {
    /// `None` if there is no room for it.
    pub fn new(shelf: &Shelf, key: u64) -> io::Result<Option<Self>> {
        // A quarter is left for files that fit.
        let slots =
            |room: u64| Some(room.min(shelf.limit / 4 * 3) / SLOT as u64).filter(|&slots| slots >= FEWEST_SLOTS);
        let held = shelf.hold(&name(shelf.limit), |room| Some(slots(room)? * SLOT as u64))?;
        let Some(held) = held else { return Ok(None) };
        let slots = held.file.stamp()?.bytes as usize / SLOT;
        Ok((slots > 0).then_some(Ring { held, slots, key }))
    }

    fn slot_of(&self, page: usize) -> usize {
        ((self.key % self.slots as u64) as usize + page) % self.slots
    }

    fn seal(&self, page: usize, bytes: &[u8]) -> [u8; 8] {
        xxh3_64_with_seed(bytes, self.key ^ xxh3_64_with_seed(&page.to_le_bytes(), self.key)).to_le_bytes()
    }

    pub fn get(&self, page: usize) -> Option<Vec<u8>> {
        let mut slot = vec![0; SLOT];
        self.held.file.read_at((self.slot_of(page) * SLOT) as u64, &mut slot).ok()?;
        let seal = slot.split_off(BLOCK);
        (seal == self.seal(page, &slot)).then_some(slot)
    }

    /// Adds some whole pages. A short one is filled up with zeros.
    pub fn add(&self, mut page: usize, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (first, mut slots) = (self.slot_of(page), Vec::new());
            let (some, rest) = bytes.split_at(bytes.len().min((self.slots - first) * BLOCK));
            for own in some.chunks(BLOCK) {
                let start = slots.len();
                slots.extend_from_slice(own);
                slots.resize(start + BLOCK, 0);
                slots.extend(self.seal(page, &slots[start..]));
                page += 1;
            }
            self.held.file.write_at((first * SLOT) as u64, &slots)?;
            bytes = rest;
        }
        Ok(())
    }
}
