//! Items of any length: in frames, to be read in order, or as blobs, to be read by their numbers.

use super::{Room, Spill};
use crate::storage::Mapping;
use crate::types::Result;

/// Appends what `write` does, after its length.
#[inline]
pub fn frame(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + 4;
    out.resize(start, 0);
    write(out);
    let len = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&len.to_le_bytes());
}

pub fn frames(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || {
        let (len, rest) = bytes.split_first_chunk()?;
        let (item, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        bytes = rest;
        Some(item)
    })
}

pub struct BlobSpill {
    ends: Spill,
    bytes: Spill,
}

impl BlobSpill {
    pub fn new(room: &Room) -> Self {
        BlobSpill { ends: Spill::new(room), bytes: Spill::new(room) }
    }

    /// Adds all of some items, or none. They lie one after another in `bytes`, and end at `ends`.
    pub fn append(&mut self, bytes: &[u8], ends: impl IntoIterator<Item = usize>) -> Result<()> {
        let start = self.bytes.len();
        self.ends.make_room()?;
        self.bytes.append(bytes)?;
        self.ends.buffer().extend(ends.into_iter().flat_map(|end| (start + end).to_ne_bytes()));
        Ok(())
    }

    pub fn finish(self) -> Result<Blobs> {
        Ok(Blobs { ends: self.ends.finish()?, bytes: self.bytes.finish()? })
    }
}

pub struct Blobs {
    ends: Mapping,
    bytes: Mapping,
}

impl Blobs {
    #[cfg(feature = "input")]
    pub fn len(&self) -> usize {
        self.ends.values::<usize>().len()
    }

    #[inline]
    pub fn get(&self, item: usize) -> &[u8] {
        let ends = self.ends.values::<usize>();
        &self.bytes[item.checked_sub(1).map_or(0, |before| ends[before])..ends[item]]
    }
}
