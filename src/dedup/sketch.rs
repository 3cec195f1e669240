//! Each row's keys and code for one join, from as many tables as its recall needs.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::DedupOptions;
use super::corpus::{Corpus, SAMPLE_ROWS, content_hash};
use crate::kinds::probability::hamming_limit;
use crate::kinds::{self, JOIN_CODE_BYTES, Join, Sketcher};
use crate::storage::Mapping;
use crate::storage::spill::{Job, Spill};
use crate::types::{Result, Stage};

/// Rows whose keys lie together, table by table. Not a power of two, or a row's keys would fight over one cache set.
const PIECE: usize = 528;
/// Of the pairs that may be missed, the share granted to the tables. The rest is granted to the codes.
const TABLES_SHARE: f64 = 0.8;

pub struct Sketches {
    pub tables: usize,
    /// Two rows whose codes differ in more bits than this are not measured.
    pub limit: u16,
    /// By rank. Those of a row that takes no part are zero.
    keys: Mapping,
    codes: Mapping,
}

impl Sketches {
    /// Vectors are hashed as suits `sample`, or else the corpus's own.
    pub fn new(corpus: &Corpus, sample: Option<&[f32]>, options: &DedupOptions, job: &Job) -> Result<Self> {
        let (&Job { room, workers, progress }, &Corpus { kernel, metric, dim, .. }) = (job, corpus);
        let (missed, sample) = (1.0 - options.recall, sample.unwrap_or(&corpus.sample));
        // How small the least hashes are tells how many distinct rows there are in all.
        let mut drawn = sample.chunks(dim.max(1));
        let share = |last: &[f32]| content_hash(last.as_bytes()) as f64 / u64::MAX as f64;
        let rows = drawn.len() as f64 / drawn.nth(SAMPLE_ROWS - 1).map_or(1.0, share);
        let (radius, recall) = (options.radius.into(), 1.0 - TABLES_SHARE * missed);
        let join = Join { kernel, metric, dim, radius, recall, seed: options.seed, sample, rows };
        let sketcher = kinds::sketcher(&join);
        let limit = hamming_limit(8 * JOIN_CODE_BYTES, sketcher.differs, 1.0 - (1.0 - TABLES_SHARE) * missed) as u16;
        let (mut keys, mut codes) = (Spill::new(room), Spill::new(room));
        let hash = |piece| hash(&sketcher, corpus, piece);
        workers.stream(corpus.len(), PIECE, hash, |(more_keys, more_codes), done| {
            keys.append(&more_keys[..]).and_then(|()| codes.append(&more_codes[..]))?;
            progress.report(Stage::Hashing, done, corpus.len())
        })?;
        Ok(Sketches { tables: sketcher.tables, limit, keys: keys.finish()?, codes: codes.finish()? })
    }

    #[inline]
    pub fn key(&self, rank: u32, table: usize) -> u32 {
        self.keys.values()[(rank as usize / PIECE * self.tables + table) * PIECE + rank as usize % PIECE]
    }

    /// Each rank that takes part, after its key in a table.
    pub fn keys<'a>(&'a self, table: usize, corpus: &'a Corpus) -> impl Iterator<Item = (u32, u32)> + Clone {
        let pieces = self.keys.values::<[u32; PIECE]>().iter().skip(table).step_by(self.tables);
        pieces.zip((0..corpus.len()).step_by(PIECE)).flat_map(move |(keys, start)| {
            let ranks = start as u32..corpus.len().min(start + PIECE) as u32;
            keys.iter().copied().zip(ranks).filter(|&(_, rank)| corpus.distinct.contains(rank))
        })
    }

    pub fn codes(&self) -> &[[u8; JOIN_CODE_BYTES]] {
        self.codes.values()
    }
}

/// The keys of a piece, table by table, and its codes.
fn hash(sketcher: &Sketcher, corpus: &Corpus, piece: Range<usize>) -> (Vec<u32>, Vec<[u8; JOIN_CODE_BYTES]>) {
    let (mut keys, mut codes) = (vec![0; sketcher.tables * PIECE], vec![[0; JOIN_CODE_BYTES]; piece.len()]);
    let ranks = (piece.start as u32..piece.end as u32).filter(|&rank| corpus.distinct.contains(rank));
    let mut places = ranks.clone().map(|rank| rank as usize - piece.start);
    (sketcher.sketch)(&ranks.map(|rank| corpus.bytes(rank)).collect::<Vec<_>>(), &mut |row_keys, code| {
        let at = places.next().unwrap_or(0);
        keys[at..].iter_mut().step_by(PIECE).zip(row_keys).for_each(|(out, key)| *out = key);
        codes[at] = std::array::from_fn(|i| code[i]);
    });
    (keys, codes)
}
