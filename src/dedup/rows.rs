//! Texts and sets as a join takes them in, and as it holds those that it has to measure.

use std::ops::Range;

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::storage::spill::{Room, Spill};
use crate::types::limits::MEMORY_PER_DOCUMENT_BYTE;
use crate::types::{Cutter, Document, IoContext, Item, Normaliser, Result, Shingle, Workers};

/// The last byte of a held row says what the others are: a text in normal form; the hashes of items; or either of those,
/// compressed against another row, whose number follows.
const TEXT: u8 = 0;
const ITEMS: u8 = 1;
const PACKED: u8 = 2;

/// A text or a set, wherever its owner has it.
#[derive(Clone, Copy)]
pub enum Given<'a> {
    Text(&'a str),
    Set(&'a [Item]),
    Hashed(&'a [u64]),
}

impl<'a> From<&'a Document> for Given<'a> {
    fn from(document: &'a Document) -> Self {
        match document {
            Document::Text(text) => Given::Text(text),
            Document::Set(items) => Given::Set(items),
        }
    }
}

impl Given<'_> {
    pub fn size(&self) -> usize {
        match self {
            Given::Text(text) => text.len(),
            Given::Set(items) => 8 * items.len(),
            Given::Hashed(items) => 8 * items.len(),
        }
    }

    /// Appends the row as it is held. Returns its fingerprint.
    pub fn encode(self, normaliser: &mut Normaliser, out: &mut Vec<u8>) -> Fingerprint {
        let start = out.len();
        match self {
            Given::Text(text) => out.extend_from_slice(normaliser.normalise(text)),
            Given::Set(items) => out.extend(items.iter().flat_map(|item| item.hash().to_ne_bytes())),
            Given::Hashed(items) => out.extend_from_slice(items.as_bytes()),
        }
        let (bytes, is_text) = (&out[start..], matches!(self, Given::Text(_)));
        let fingerprint = if is_text { Fingerprint::of(bytes) } else { Fingerprint::of_items(bytes) };
        out.push(if is_text { TEXT } else { ITEMS });
        fingerprint
    }
}

/// Rows with the same fingerprint are taken for copies. It has 127 bits of hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Fingerprint {
    pub hash: [u64; 2],
    pub bytes: u64,
}

impl Fingerprint {
    /// That of a row which is like nothing.
    pub const EMPTY: Fingerprint = Fingerprint { hash: [0; 2], bytes: 0 };

    pub fn of(bytes: &[u8]) -> Self {
        Fingerprint::new(xxh3_128(bytes), bytes.len())
    }

    /// The order of the items does not matter, but their repeats do.
    fn of_items(bytes: &[u8]) -> Self {
        let mix = |item: u64, salt: u64| {
            let product = u128::from(item ^ salt) * u128::from(item.rotate_left(32) ^ !salt.swap_bytes());
            (product >> 64) as u64 ^ product as u64
        };
        let sums = items_in(bytes).fold([0u64; 2], |[first, second], item| {
            [
                first.wrapping_add(mix(item, 0x9e37_79b9_7f4a_7c15)),
                second.wrapping_add(mix(item, 0xc2b2_ae3d_27d4_eb4f)),
            ]
        });
        Fingerprint::new(xxh3_128_with_seed(sums.as_bytes(), 1), bytes.len())
    }

    fn new(hash: u128, bytes: usize) -> Self {
        let hash = [(hash >> 64) as u64, hash as u64 | 1];
        if bytes == 0 { Fingerprint::EMPTY } else { Fingerprint { hash, bytes: bytes as u64 } }
    }
}

fn items_in(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|&item| u64::from_ne_bytes(item))
}

/// Turns rows as they are held into items.
pub struct Decoder(Cutter);

impl Decoder {
    pub fn new(shingle: Shingle) -> Self {
        Decoder(Cutter::new(shingle))
    }

    /// Replaces `out` with the items, in any order and with any repeats.
    pub fn items(&mut self, row: &[u8], out: &mut Vec<u64>) {
        match row {
            [text @ .., TEXT] => self.0.cut(text, out),
            items => {
                out.clear();
                out.extend(items_in(items));
            }
        }
    }
}

/// Cuts rows into runs of about equal work, and gives as many workers as have room for the longest row.
pub fn share_out(rows: &[Given], room: &Room, workers: &Workers) -> Result<(Vec<Range<usize>>, Workers)> {
    /// A row costs about as much as this many more bytes would.
    const ROW_BYTES: usize = 200;
    const RUN_BYTES: usize = 96 << 10;
    let (mut runs, mut start, mut bytes) = (Vec::new(), 0, 0);
    for (row, end) in rows.iter().zip(1..) {
        bytes += row.size() + ROW_BYTES;
        if bytes >= RUN_BYTES || end == rows.len() {
            runs.push(start..end);
            (start, bytes) = (end, 0);
        }
    }
    let longest = rows.iter().map(Given::size).max().unwrap_or(0);
    Ok((runs, workers.at_most(room.bytes() / (longest * MEMORY_PER_DOCUMENT_BYTE).max(1))?))
}

/// Some rows as they are held, one after another.
#[derive(Default)]
pub struct Run {
    pub bytes: Vec<u8>,
    pub ends: Vec<usize>,
}

impl Run {
    /// Compresses the last row, which starts at `start`, against another. Pages under one header shrink to their own words.
    pub fn pack_last(&mut self, start: usize, other: u32, others_bytes: &[u8]) {
        let packed = compress_prepend_size_with_dict(&self.bytes[start..], others_bytes);
        self.bytes.truncate(start);
        self.bytes.extend(packed.iter().chain(&other.to_ne_bytes()).chain(&[PACKED]));
    }
}

/// Rows to measure: the first in memory, and the rest on the disk. That is read and not mapped, so that it does not
/// count as the process's memory.
pub struct Held {
    /// The numbers of the rows, rising, unless they are all rows.
    numbers: Option<Vec<u32>>,
    ends: Spill,
    /// Each run in memory, after where it starts.
    runs: Vec<(usize, Vec<u8>)>,
    in_memory: usize,
    on_disk: Spill,
}

impl Held {
    pub fn new(room: &Room, numbers: Option<Vec<u32>>) -> Self {
        let ends = Spill::holding(room, room.bytes() / 32);
        Held { numbers, ends, runs: Vec::new(), in_memory: 0, on_disk: Spill::new(room) }
    }

    /// The bytes of rows that stay in a memory of this size.
    pub fn most_in_memory(memory: usize) -> usize {
        memory / 3
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.on_disk.len() == 0 && self.in_memory + bytes <= Held::most_in_memory(self.on_disk.memory())
    }

    /// The rows that it has so far.
    pub fn len(&self) -> usize {
        self.ends.len() / size_of::<usize>()
    }

    /// The rows that it is still to get, unless it gets all.
    pub fn awaited(&self) -> &[u32] {
        self.numbers.as_deref().map_or(&[], |numbers| &numbers[self.len()..])
    }

    pub fn append(&mut self, Run { mut bytes, ends }: Run) -> Result<()> {
        let start = self.in_memory + self.on_disk.len();
        self.ends.make_room()?;
        if self.has_room_for(bytes.len()) {
            self.in_memory += bytes.len();
            bytes.shrink_to_fit();
            self.runs.push((start, bytes));
        } else {
            self.on_disk.append(&bytes[..])?;
        }
        self.ends.buffer().extend(ends.into_iter().flat_map(|end| (start + end).to_ne_bytes()));
        Ok(())
    }

    /// A row that it has. `buffer` takes it if it is not in memory.
    pub fn get<'a>(&'a self, row: u32, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let [packed @ .., a, b, c, d, PACKED] = self.stored(row, buffer)? else {
            return Ok(self.in_memory(self.place(row)?).unwrap_or(buffer));
        };
        let mut other = Vec::new();
        let unpacked =
            decompress_size_prepended_with_dict(packed, self.stored(u32::from_ne_bytes([*a, *b, *c, *d]), &mut other)?);
        *buffer = unpacked.map_err(std::io::Error::other).doing("read back", "a temporary file".as_ref())?;
        Ok(buffer)
    }

    fn stored<'a>(&'a self, row: u32, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let place = self.place(row)?;
        if let Some(bytes) = self.in_memory(place.clone()) {
            return Ok(bytes);
        }
        buffer.resize(place.len(), 0);
        self.on_disk.read(place.start - self.in_memory, buffer).map(|()| &buffer[..])
    }

    fn place(&self, row: u32) -> Result<Range<usize>> {
        let at = self.numbers.as_ref().map_or(row as usize, |numbers| numbers.partition_point(|&other| other < row));
        let mut ends = [0usize; 2];
        self.ends.read(at.saturating_sub(1) * size_of::<usize>(), ends[usize::from(at == 0)..].as_mut_bytes())?;
        Ok(ends[0]..ends[1])
    }

    fn in_memory(&self, place: Range<usize>) -> Option<&[u8]> {
        let (start, bytes) = self.runs[..self.runs.partition_point(|run| run.0 <= place.start)].last()?;
        bytes.get(place.start - start..place.end - start)
    }
}
