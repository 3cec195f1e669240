//! Each row's keys and code for one join, from as many tables as its recall needs.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::DedupOptions;
use super::corpus::Bits;
use super::options::CODES_SHARE;
use super::rows::Fingerprint;
use crate::kinds::probability::hamming_limit;
use crate::kinds::{self, JOIN_CODE_BYTES, Join, Sketcher};
use crate::storage::Mapping;
use crate::storage::spill::{Room, Spill};
use crate::types::{Result, Rows, Workers};

/// Rows whose keys lie together, table by table. Not a power of two, or a row's keys would fight over one cache set.
const PIECE: usize = 528;

type Code = [u8; JOIN_CODE_BYTES];

/// The sketches of some rows.
#[derive(Default)]
pub struct Sketched {
    /// Those of each row in turn.
    keys: Vec<u32>,
    codes: Vec<Code>,
}

pub struct Hasher {
    sketcher: Sketcher,
    limit: u16,
}

impl Hasher {
    pub fn new(join: &Join, options: &DedupOptions) -> Self {
        let sketcher = kinds::sketcher(join);
        let limit = hamming_limit(8 * JOIN_CODE_BYTES, sketcher.differs, 1.0 - options.missed(CODES_SHARE)) as u16;
        Hasher { sketcher, limit }
    }

    pub fn tables(&self) -> usize {
        self.sketcher.tables
    }

    pub fn hash(&self, rows: &[&[u8]], out: &mut Sketched) {
        (self.sketcher.sketch)(rows, &mut |keys, code| {
            out.keys.extend(keys);
            out.codes.push(std::array::from_fn(|at| code[at]));
        });
    }

    /// Adds the next vectors to `spill`. Those that take no part are not hashed. `advance` hears of those that are done.
    pub fn hash_vectors(
        &self,
        vectors: Rows,
        distinct: &Bits,
        (spill, workers): (&mut SketchSpill, &Workers),
        advance: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let first = spill.rows();
        let hash = |piece: Range<usize>| {
            let (mut own, mut out) = (Sketched::default(), Sketched::default());
            let takes_part = piece.clone().map(|at| distinct.contains((first + at) as u32));
            let rows = vectors.slice(piece.clone()).iter().zip(takes_part.clone()).filter(|row| row.1);
            self.hash(&Vec::from_iter(rows.map(|row| row.0.as_bytes())), &mut own);
            let (mut hashed, none) = (own.keys.chunks(self.tables()).zip(own.codes), vec![0; self.tables()]);
            for takes_part in takes_part {
                let (keys, code) = takes_part.then(|| hashed.next()).flatten().unwrap_or((&none, Code::default()));
                out.keys.extend(keys);
                out.codes.push(code);
            }
            advance(piece.len()).map(|()| out)
        };
        let piece = vectors.len().div_ceil(4 * workers.count()).clamp(32, PIECE);
        workers.stream(vectors.len(), piece, hash, |more, _| {
            let more = more?;
            spill.make_room().map(|()| spill.push(&more))
        })
    }
}

/// Takes the sketches of rows as they come, and keeps their keys in some of the tables.
pub struct SketchSpill {
    tables: Range<usize>,
    keys: Spill,
    codes: Spill,
    /// The keys of the piece that is not yet full.
    piece: Vec<u32>,
    /// Whether it is too late to keep fewer tables.
    is_settled: bool,
}

impl SketchSpill {
    /// The keys stay in one of this many parts of the memory.
    const KEYS_SHARE: usize = 8;

    pub fn new(room: &Room, tables: Range<usize>) -> Self {
        let keys = Spill::holding(room, room.bytes() / Self::KEYS_SHARE);
        let (codes, piece) = (Spill::holding(room, room.bytes() / 32), vec![0; tables.len() * PIECE]);
        SketchSpill { tables, keys, codes, piece, is_settled: false }
    }

    /// When the keys are about to go to the disk, keeps only so many tables that all hashes take under a quarter of the
    /// `bytes` of their rows. Each further reading of the input gives as many more. Returns whether it has let any go.
    pub fn keep_within_share_of(&mut self, bytes: usize) -> bool {
        /// Rows that would need more are so short that the time would be out of proportion to the room.
        const MOST_READINGS: usize = 6;
        if self.is_settled || self.keys.len() < self.keys.memory() / Self::KEYS_SHARE {
            return false;
        }
        self.is_settled = true;
        // The pairs need some room too.
        let for_keys =
            (bytes / self.rows().max(1) * 2 / 9).saturating_sub(size_of::<Code>() + size_of::<Fingerprint>());
        let (all, most) = (self.tables.len(), for_keys / size_of::<u32>());
        if most >= all || most * MOST_READINGS < all {
            return false;
        }
        let (kept, keys) = (all.div_ceil(all.div_ceil(most)), self.keys.buffer());
        let [whole, part] = [all, kept].map(|tables| tables * size_of::<[u32; PIECE]>());
        let pieces = keys.len() / whole;
        (0..pieces).for_each(|piece| keys.copy_within(piece * whole..piece * whole + part, piece * part));
        keys.truncate(pieces * part);
        self.piece.truncate(kept * PIECE);
        self.tables.end = self.tables.start + kept;
        true
    }

    pub fn make_room(&mut self) -> Result<()> {
        self.keys.make_room().and_then(|()| self.codes.make_room())
    }

    pub fn rows(&self) -> usize {
        self.codes.len() / JOIN_CODE_BYTES
    }

    pub fn push(&mut self, Sketched { keys, codes }: &Sketched) {
        for (keys, row) in keys.chunks((keys.len() / codes.len().max(1)).max(1)).zip(self.rows()..) {
            let keys = &keys[self.tables.clone()];
            self.piece[row % PIECE..].iter_mut().step_by(PIECE).zip(keys).for_each(|(out, &key)| *out = key);
            if row % PIECE == PIECE - 1 {
                self.keys.buffer().extend(self.piece.as_bytes());
            }
        }
        self.codes.buffer().extend(codes.as_flattened());
    }

    pub fn finish(mut self, hasher: &Hasher) -> Result<Sketches> {
        if !self.rows().is_multiple_of(PIECE) {
            self.keys.append(&self.piece[..])?;
        }
        let (keys, codes) = (self.keys.finish()?, self.codes.finish()?);
        Ok(Sketches { tables: self.tables.len(), limit: hasher.limit, keys, codes })
    }
}

pub struct Sketches {
    pub tables: usize,
    /// Two rows whose codes differ in more bits than this are not measured.
    pub limit: u16,
    /// By row. Those of a row that takes no part mean nothing.
    keys: Mapping,
    codes: Mapping,
}

impl Sketches {
    #[inline]
    pub fn key(&self, row: u32, table: usize) -> u32 {
        self.keys.values()[(row as usize / PIECE * self.tables + table) * PIECE + row as usize % PIECE]
    }

    /// Each row that takes part, after its key in a table.
    pub fn keys<'a>(&'a self, table: usize, distinct: &'a Bits) -> impl Iterator<Item = (u32, u32)> + Clone {
        let (pieces, rows) =
            (self.keys.values::<[u32; PIECE]>().iter().skip(table).step_by(self.tables), self.codes().len());
        pieces.zip((0..rows).step_by(PIECE)).flat_map(move |(keys, start)| {
            keys.iter()
                .copied()
                .zip(start as u32..rows.min(start + PIECE) as u32)
                .filter(|&(_, row)| distinct.contains(row))
        })
    }

    pub fn codes(&self) -> &[Code] {
        self.codes.values()
    }
}
