//! The rows of a join. Exact copies count once from here on, so a million of one row cost what they take to read.
//!
//! A row's **rank** is its place in the order of preference.

use xxhash_rust::xxh3::xxh3_64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::kernels::{Kernel, Measure, set_distance};
use crate::storage::Mapping;
use crate::storage::spill::{BlobSpill, Blobs, Item, Room, Sorted, Spill, sort_records};
use crate::types::limits::MEMORY_PER_DOCUMENT_BYTE;
use crate::types::{Content, Element, Metric, Result, RowKind, Shingle, Shingler, Workers, check_sizes, ensure};

/// The vectors by which a join is planned.
pub const SAMPLE_ROWS: usize = 256;
/// Stands in for the hash of a row that is like nothing.
const EMPTY: u64 = 0;

pub fn content_hash(bytes: &[u8]) -> u64 {
    if bytes.is_empty() { EMPTY } else { xxh3_64(bytes) | 1 }
}

pub struct Collector {
    kernel: Kernel,
    metric: Metric,
    pub dim: usize,
    vectors: Spill,
    sets: BlobSpill,
    hashes: Spill,
    /// Sets that came one at a time wait here, to be sorted on every core; and their items in all.
    waiting: (Vec<Vec<u64>>, usize),
}

impl Collector {
    pub fn new(kernel: Kernel, metric: Metric, dim: usize, room: &Room) -> Self {
        let (vectors, sets, hashes) = (Spill::new(room), BlobSpill::new(room), Spill::new(room));
        Collector { kernel, metric, dim, vectors, sets, hashes, waiting: Default::default() }
    }

    pub fn rows(&self) -> usize {
        self.hashes.len() / size_of::<u64>() + self.waiting.0.len()
    }

    pub fn add(&mut self, rows: Content, shingle: Shingle, workers: &Workers) -> Result<()> {
        rows.check(self.metric.row_kind(), self.dim, self.rows())?;
        self.add_waiting(workers)?;
        match rows {
            Content::Vectors(vectors) => {
                self.hashes.make_room()?;
                self.vectors.append(vectors.values())?;
                for (row, is_zero) in vectors.iter().zip(self.kernel.are_zero(self.metric, rows)) {
                    let hash = if is_zero { EMPTY } else { content_hash(row.as_bytes()) };
                    self.hashes.buffer().extend(hash.to_ne_bytes());
                }
                Ok(())
            }
            Content::Documents(documents) => {
                check_sizes(rows, self.rows(), self.hashes.memory())?;
                // The items of a run are all in memory together, some of them twice.
                let (most, mut bytes) = (self.hashes.memory() / MEMORY_PER_DOCUMENT_BYTE / 2, 0);
                let mut runs = documents.chunk_by(|last, next| {
                    bytes += last.size();
                    let fits = bytes + next.size() <= most;
                    bytes *= usize::from(fits);
                    fits
                });
                runs.try_for_each(|run| self.add_sets(run, shingle, workers, Shingler::items))
            }
        }
    }

    pub fn add_hashed(&mut self, items: Vec<u64>, workers: &Workers) -> Result<()> {
        let are_sets = self.metric.row_kind() == RowKind::Documents;
        ensure!(are_sets, "the rows are vectors of {} dimensions, not sets", self.dim);
        self.waiting.1 += items.len() + 4;
        self.waiting.0.push(items);
        if self.waiting.1 < 1 << 19 { Ok(()) } else { self.add_waiting(workers) }
    }

    fn add_waiting(&mut self, workers: &Workers) -> Result<()> {
        let (sets, _) = std::mem::take(&mut self.waiting);
        self.add_sets(&sets, Shingle::default(), workers, |_, set, items| items.clone_from(set))
    }

    fn add_sets<T: Sync>(
        &mut self,
        rows: &[T],
        shingle: Shingle,
        workers: &Workers,
        items_of: impl Fn(&mut Shingler, &T, &mut Vec<u64>) + Sync,
    ) -> Result<()> {
        let sort = |range: std::ops::Range<usize>| {
            let (mut shingler, mut items) = (Shingler::new(shingle), Vec::new());
            let (mut all, mut ends, mut hashes) = (Vec::<u64>::new(), Vec::new(), Vec::new());
            for row in &rows[range] {
                items_of(&mut shingler, row, &mut items);
                items.sort_unstable();
                items.dedup();
                hashes.push(content_hash(items.as_bytes()));
                if all.is_empty() {
                    std::mem::swap(&mut all, &mut items)
                } else {
                    all.extend(&items)
                }
                ends.push(all.as_bytes().len());
            }
            (all, ends, hashes)
        };
        workers.stream(rows.len(), (rows.len() / 128).clamp(1, 128), sort, |(all, ends, hashes), _| {
            self.hashes.make_room()?;
            self.sets.append(all.as_bytes(), ends)?;
            self.hashes.buffer().extend(hashes.as_bytes());
            Ok(())
        })
    }

    /// `order` has every row, the most preferred first. Without it, that is the earliest.
    pub fn finish(mut self, order: Option<Vec<u32>>, room: &Room, workers: &Workers) -> Result<Corpus> {
        self.add_waiting(workers)?;
        let (Collector { kernel, metric, dim, .. }, rows) = (&self, self.rows());
        let (kernel, metric, dim, distinct) = (*kernel, *metric, *dim, Bits::new(rows));
        let (vectors, sets, hashes) = (self.vectors.finish()?, self.sets.finish()?, self.hashes.finish()?);
        let (copies, sample) = (Spill::new(room).finish()?, Vec::new());
        let mut corpus = Corpus { kernel, metric, dim, vectors, sets, hashes, order, distinct, copies, sample };

        let hashes = corpus.hashes.values::<u64>();
        let hashed = (0..rows as u32).map(|rank| Item { key: hashes[corpus.row(rank)], bytes: &[], tag: rank });
        let (sorted, mut copies) = (Sorted::new(room, workers, hashed)?, Spill::new(room));
        let mut first = None::<Item>;
        for item in sorted.iter().filter(|item| item.key != EMPTY) {
            let first = *first.insert(first.filter(|first| first.key == item.key).unwrap_or(item));
            if first.tag != item.tag && corpus.bytes(first.tag) == corpus.bytes(item.tag) {
                copies.append(&Edge { earlier: first.tag, later: item.tag, distance: 0.0 })?;
                continue;
            }
            corpus.distinct.insert(item.tag);
            if corpus.sample.len() < SAMPLE_ROWS * dim {
                corpus.sample.extend(corpus.vector(item.tag).to_vec());
            }
        }
        drop(sorted);
        corpus.copies =
            sort_records(room, workers, copies.finish()?.values(), |copy: &Edge| (copy.earlier, copy.later))?;
        Ok(corpus)
    }
}

pub struct Corpus {
    pub kernel: Kernel,
    pub metric: Metric,
    pub dim: usize,
    vectors: Mapping,
    /// Sorted, and each item once.
    sets: Blobs,
    hashes: Mapping,
    order: Option<Vec<u32>>,
    /// The ranks that take part: those of rows that are neither empty nor a copy of a more preferred one.
    pub distinct: Bits,
    copies: Mapping,
    /// The distinct vectors with the least hashes, by rising hash. So the sample of a whole is that of the samples of
    /// its pieces.
    pub sample: Vec<f32>,
}

impl Corpus {
    pub fn len(&self) -> usize {
        self.hashes.values::<u64>().len()
    }

    #[inline]
    pub fn row(&self, rank: u32) -> usize {
        self.order.as_ref().map_or(rank, |order| order[rank as usize]) as usize
    }

    pub fn is_empty(&self, row: usize) -> bool {
        self.hashes.values::<u64>()[row] == EMPTY
    }

    /// Each exact copy with its most preferred original, in the order of those.
    pub fn copies(&self) -> &[Edge] {
        self.copies.values()
    }

    #[inline]
    pub fn bytes(&self, rank: u32) -> &[u8] {
        let row = self.row(rank);
        if self.metric.row_kind() == RowKind::Documents {
            self.sets.get(row)
        } else {
            &self.vectors[row * self.dim * 4..][..self.dim * 4]
        }
    }

    pub fn vector(&self, rank: u32) -> &[f32] {
        &self.vectors.values()[self.row(rank) * self.dim..][..self.dim]
    }

    /// The exact distance between two ranks.
    pub fn distance(&self, a: u32, b: u32) -> f32 {
        if self.metric.row_kind() == RowKind::Documents {
            // A mapping starts on a page, so the cast cannot fail.
            let set = |rank| <[u64]>::ref_from_bytes(self.bytes(rank)).unwrap_or_default();
            set_distance(set(a), set(b))
        } else {
            Measure::new(self.kernel, self.metric, Element::F32, self.vector(a)).distance(self.bytes(b)) as f32
        }
    }
}

/// Two rows within the radius, the more preferred first.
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

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        self.0[row as usize / 64] >> (row % 64) & 1 == 1
    }
}
