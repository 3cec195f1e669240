//! The exact distance between two rows of a join. A text is shingled anew for that, which takes less time than reading
//! its items from a disk would.

use zerocopy::IntoBytes;

use super::corpus::{Corpus, Edge, Work};
use super::rows::Decoder;
use crate::kernels::{Measure, distance_by_counts, set_distance};
use crate::storage::spill::Spill;
use crate::types::{Element, ItemSet, Result};

/// The pairs beyond the radius that are kept, to show where the threshold falls.
const MOST_MISSES: usize = 16;

/// One thread's means to measure, with the items of the last two rows.
pub struct Measurer<'a> {
    corpus: &'a Corpus,
    decoder: Decoder,
    bytes: Vec<u8>,
    loaded: [(Option<u32>, Vec<u64>); 2],
    union: ItemSet,
    is_in_later: Vec<u8>,
}

impl<'a> Measurer<'a> {
    pub fn new(corpus: &'a Corpus) -> Self {
        let (bytes, loaded, union, is_in_later) = Default::default();
        Measurer { corpus, decoder: Decoder::new(corpus.shingle), bytes, loaded, union, is_in_later }
    }

    fn load(&mut self, side: usize, rank: u32) -> Result<()> {
        let (loaded, items) = &mut self.loaded[side];
        if let Some(held) = self.corpus.held.as_ref().filter(|_| *loaded != Some(rank)) {
            self.decoder.items(held.get(self.corpus.row(rank), &mut self.bytes)?, items);
            *loaded = Some(rank);
        }
        Ok(())
    }

    /// The items of a text or a set.
    pub fn items(&mut self, rank: u32) -> Result<&[u64]> {
        self.load(0, rank).map(|()| &self.loaded[0].1[..])
    }

    pub fn edge(&mut self, earlier: u32, later: u32) -> Result<Edge> {
        let corpus = self.corpus;
        let distance = if corpus.holds_documents() {
            self.load(0, earlier).and_then(|()| self.load(1, later))?;
            self.distance_of_loaded()
        } else {
            let measure = Measure::new(corpus.kernel, corpus.metric, Element::F32, corpus.vector(corpus.row(earlier)));
            measure.distance(corpus.vector(corpus.row(later)).as_bytes()) as f32
        };
        Ok(Edge { earlier, later, distance })
    }

    fn distance_of_loaded(&mut self) -> f32 {
        /// A table of more would miss the cache at each item, and take memory besides.
        const MOST_IN_TABLE: usize = 1 << 19;
        let [(_, earlier), (_, later)] = &mut self.loaded;
        let most = earlier.len() + later.len();
        if most > MOST_IN_TABLE {
            for items in [&mut *earlier, &mut *later] {
                items.sort_unstable();
                items.dedup();
            }
            return set_distance(earlier, later);
        }
        self.union.reset(most);
        self.union.insert_each(earlier.iter().copied(), |_, _| {});
        let in_earlier = self.union.len();
        self.is_in_later.clear();
        self.is_in_later.resize(most, 0);
        let flags = &mut self.is_in_later[..];
        self.union.insert_each(later.iter().copied(), |number, _| flags[number] = 1);
        let shared = flags[..in_earlier].iter().map(|&flag| u32::from(flag)).sum::<u32>() as usize;
        distance_by_counts(shared, self.union.len() + shared)
    }
}

/// What measuring candidates has shown so far.
pub struct Measured {
    /// The pairs within the radius.
    pub edges: Spill,
    /// The nearest of the others, nearest first.
    pub misses: Vec<Edge>,
}

impl Measured {
    /// Measures pairs of ranks, the earlier first.
    pub fn add(&mut self, corpus: &Corpus, pairs: &[[u32; 2]], &Work { workers, pulse, .. }: &Work) -> Result<()> {
        let measure = |range: std::ops::Range<usize>| {
            let mut measurer = Measurer::new(corpus);
            let edge = |&[earlier, later]: &[u32; 2]| pulse.check().and_then(|()| measurer.edge(earlier, later));
            pairs[range].iter().map(edge).collect::<Result<Vec<Edge>>>()
        };
        workers.stream(pairs.len(), (pairs.len() / 256).clamp(1, 512), measure, |edges, _| {
            let edges = edges?;
            for edge in &edges {
                if edge.distance <= corpus.radius {
                    self.edges.append(edge)?;
                } else {
                    self.note_miss(*edge);
                }
            }
            pulse.advance(edges.len())
        })
    }

    fn note_miss(&mut self, edge: Edge) {
        let order = |edge: &Edge| (edge.distance, edge.later, edge.earlier);
        if self.misses.get(MOST_MISSES - 1).is_none_or(|last| order(&edge) < order(last)) {
            self.misses.insert(self.misses.partition_point(|other| order(other) < order(&edge)), edge);
            self.misses.truncate(MOST_MISSES);
        }
    }
}
