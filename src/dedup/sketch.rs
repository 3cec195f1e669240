//! Each row's keys and code for one join, from as many tables as its recall needs.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::DedupOptions;
use super::corpus::{Bits, Corpus, Work};
use super::options::CODES_SHARE;
use crate::kinds::probability::hamming_limit;
use crate::kinds::{self, JOIN_CODE_BYTES, Join, KeepSketch, Sketcher};
use crate::storage::Mapping;
use crate::storage::spill::{Room, Spill};
use crate::types::Result;

/// Rows whose keys lie together, table by table. Not a power of two, or a row's keys would fight over one cache set.
const PIECE: usize = 528;

type Code = [u8; JOIN_CODE_BYTES];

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

    pub fn hash(&self, rows: &[&[u8]], keep: &mut KeepSketch) {
        (self.sketcher.sketch)(rows, keep);
    }

    /// Hashes the vectors that take part.
    pub fn hash_vectors(
        &self,
        corpus: &Corpus,
        distinct: &Bits,
        &Work { room, workers, pulse }: &Work,
    ) -> Result<Sketches> {
        let hash = |piece: Range<usize>| {
            let (mut keys, mut codes) = (vec![0; self.tables() * PIECE], vec![Code::default(); piece.len()]);
            let rows = (piece.start as u32..piece.end as u32).filter(|&row| distinct.contains(row));
            let mut places = rows.clone().map(|row| row as usize - piece.start);
            pulse.advance(piece.len())?;
            self.hash(&Vec::from_iter(rows.map(|row| corpus.vector(row).as_bytes())), &mut |row_keys, code| {
                let at = places.next().unwrap_or(0);
                keys[at..].iter_mut().step_by(PIECE).zip(row_keys).for_each(|(out, key)| *out = key);
                codes[at] = std::array::from_fn(|i| code[i]);
            });
            Ok((keys, codes))
        };
        let (mut keys, mut codes) = (Spill::new(room), Spill::new(room));
        workers.stream(corpus.len(), PIECE, hash, |more: Result<_>, _| {
            let (more_keys, more_codes) = more?;
            keys.append(&more_keys[..]).and_then(|()| codes.append(&more_codes[..]))
        })?;
        self.sketches(keys, codes)
    }

    fn sketches(&self, keys: Spill, codes: Spill) -> Result<Sketches> {
        Ok(Sketches { tables: self.tables(), limit: self.limit, keys: keys.finish()?, codes: codes.finish()? })
    }
}

/// Takes the sketches of rows as they come.
pub struct SketchSpill {
    tables: usize,
    keys: Spill,
    codes: Spill,
    /// The keys of the piece that is not yet full.
    piece: Vec<u32>,
}

impl SketchSpill {
    pub fn new(room: &Room, tables: usize) -> Self {
        let (keys, codes) = (Spill::holding(room, room.bytes() / 8), Spill::holding(room, room.bytes() / 32));
        SketchSpill { tables, keys, codes, piece: vec![0; tables * PIECE] }
    }

    pub fn make_room(&mut self) -> Result<()> {
        self.keys.make_room().and_then(|()| self.codes.make_room())
    }

    fn rows(&self) -> usize {
        self.codes.len() / JOIN_CODE_BYTES
    }

    /// `keys` has those of each row in turn.
    pub fn push(&mut self, keys: &[u32], codes: &[Code]) {
        for (keys, row) in keys.chunks(self.tables).zip(self.rows()..) {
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
        hasher.sketches(self.keys, self.codes)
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
