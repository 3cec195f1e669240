//! The rows of a join. Exact copies count once from here on, so a million of one row cost what they take to read.
//!
//! A row's **rank** is its place in the order of preference.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::rows::{Fingerprint, Held};
use super::sorter::Sorter;
use super::vectors::Vectors;
use crate::kernels::Kernel;
use crate::storage::Mapping;
use crate::storage::spill::{Room, Spill, sort_records};
use crate::types::limits::MEMORY_PER_DOCUMENT_BYTE;
use crate::types::{Metric, Pulse, Result, RowKind, Shingle, Workers};

/// What a stage of a join works with.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    /// For sorting. It is what the rows and their sketches leave of the budget.
    pub room: &'a Room,
    pub workers: &'a Workers,
    pub pulse: &'a Pulse,
}

pub struct Corpus {
    pub kernel: Kernel,
    pub metric: Metric,
    pub dim: usize,
    pub shingle: Shingle,
    pub radius: f32,
    /// The rows that can be measured now, of one kind or the other.
    pub vectors: Option<Vectors>,
    pub held: Option<Held>,
    pub fingerprints: Mapping,
    pub order: Option<Order>,
}

/// An order of preference.
pub struct Order {
    rows: Vec<u32>,
    ranks: Vec<u32>,
}

impl Order {
    /// `rows` has every row, the most preferred first.
    pub fn new(rows: Vec<u32>) -> Self {
        let mut ranks = vec![0; rows.len()];
        rows.iter().zip(0..).for_each(|(&row, rank)| ranks[row as usize] = rank);
        Order { rows, ranks }
    }
}

/// Which rows are copies of others.
pub struct Copies {
    /// The rows that take part: those that are neither empty nor a copy of a more preferred one.
    pub distinct: Bits,
    /// An edge from the most preferred original to each copy, in the order of those.
    pub edges: Mapping,
}

impl Corpus {
    pub fn len(&self) -> usize {
        self.fingerprints().len()
    }

    pub fn holds_documents(&self) -> bool {
        self.metric.row_kind() == RowKind::Documents
    }

    #[inline]
    pub fn fingerprints(&self) -> &[Fingerprint] {
        self.fingerprints.values()
    }

    #[inline]
    pub fn row(&self, rank: u32) -> u32 {
        self.order.as_ref().map_or(rank, |order| order.rows[rank as usize])
    }

    #[inline]
    pub fn rank(&self, row: u32) -> u32 {
        self.order.as_ref().map_or(row, |order| order.ranks[row as usize])
    }

    /// The bytes that a rank takes as it is held.
    pub fn size(&self, rank: u32) -> usize {
        self.fingerprints()[self.row(rank) as usize].bytes as usize
    }

    pub fn is_empty(&self, row: usize) -> bool {
        self.fingerprints()[row] == Fingerprint::EMPTY
    }

    /// Whether any rows that have to be measured must be read again.
    pub fn has_let_go(&self) -> bool {
        if self.holds_documents() { self.held.is_none() } else { self.vectors.is_none() }
    }

    /// One that it has.
    #[inline]
    pub fn vector(&self, row: u32) -> &[f32] {
        self.vectors.as_ref().map_or(&[], |vectors| vectors.get(row, self.dim))
    }

    /// As many of the workers as can each hold two of the longest rows as items.
    pub fn measuring(&self, workers: &Workers, room: &Room) -> Result<Workers> {
        let longest = self.fingerprints().iter().map(|fingerprint| fingerprint.bytes as usize).max().unwrap_or(0);
        workers.at_most(room.bytes() / (2 * longest * MEMORY_PER_DOCUMENT_BYTE).max(1))
    }

    /// Unless they `are_sought`, every row is taken for an original.
    pub fn copies(&self, are_sought: bool, &Work { room, workers, pulse }: &Work) -> Result<Copies> {
        let (fingerprints, mut distinct, mut edges) = (self.fingerprints(), Bits::new(self.len()), Spill::new(room));
        let keyed = fingerprints.iter().zip(0..).filter(|(it, _)| **it != Fingerprint::EMPTY);
        let keyed = keyed.map(|(fingerprint, row)| (fingerprint.hash[0] as u32, row));
        keyed.clone().for_each(|(_, row)| distinct.insert(row));
        let mut same_key = Vec::new();
        Sorter::default().each_bucket(keyed.filter(|_| are_sought), self.len(), room.bytes() / 16, |bucket| {
            let fingerprint = |rank: u32| &fingerprints[self.row(rank) as usize];
            same_key.clear();
            same_key.extend(bucket.iter().map(|&row| self.rank(row)));
            same_key.sort_unstable_by_key(|&rank| (fingerprint(rank), rank));
            for same in same_key.chunk_by(|&a, &b| fingerprint(a) == fingerprint(b)) {
                for &later in &same[1..] {
                    distinct.remove(self.row(later));
                    edges.append(&Edge { earlier: same[0], later, distance: 0.0 })?;
                }
            }
            pulse.check()
        })?;
        let edges = sort_records(room, workers, edges.finish()?.values(), |copy: &Edge| (copy.earlier, copy.later))?;
        Ok(Copies { distinct, edges })
    }
}

/// Two rows and their distance, the more preferred first.
#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Edge {
    pub earlier: u32,
    pub later: u32,
    pub distance: f32,
}

/// A set of rows.
pub struct Bits(Vec<u64>);

impl Bits {
    pub fn new(rows: usize) -> Self {
        Bits(vec![0; rows.div_ceil(64)])
    }

    #[inline]
    pub fn insert(&mut self, row: u32) {
        self.0[row as usize / 64] |= 1 << (row % 64);
    }

    pub fn remove(&mut self, row: u32) {
        self.0[row as usize / 64] &= !(1 << (row % 64));
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        self.0[row as usize / 64] >> (row % 64) & 1 == 1
    }
}
