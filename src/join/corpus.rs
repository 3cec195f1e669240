//! The rows of a join. Exact copies count once from here on, so a million of one row cost what they take to read.

use std::collections::HashMap;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;
use zerocopy::{FromBytes, IntoBytes};

use crate::build::Spill;
use crate::disk::{Mapping, OsDisk};
use crate::hash::{Shingler, jaccard_distance};
use crate::kernels::{Kernel, Measure};
use crate::types::{Content, Element, Metric, Result, Shingle, Workers, ensure};

pub struct Collector {
    dim: usize,
    vectors: Spill,
    sets: Vec<Vec<u64>>,
}

impl Collector {
    pub fn new(dim: usize) -> Self {
        Collector { dim, vectors: Spill::new(Some((Arc::new(OsDisk), std::env::temp_dir()))), sets: Vec::new() }
    }

    pub fn rows(&self) -> usize {
        (self.vectors.len() as usize).checked_div(4 * self.dim).unwrap_or(self.sets.len())
    }

    pub fn add(&mut self, rows: Content, shingle: Shingle, workers: &Workers) -> Result<()> {
        rows.check(self.dim, self.rows())?;
        match rows {
            Content::Vectors(rows) => self.vectors.append(rows.values().as_bytes())?,
            Content::Documents(documents) => {
                let sets = workers.map(0..documents.len(), (documents.len() / 16).clamp(1, 256), |range| {
                    let (mut shingler, mut items) = (Shingler::new(shingle), Vec::new());
                    let set = |document| {
                        shingler.items(document, &mut items);
                        items.clone()
                    };
                    documents[range].iter().map(set).collect::<Vec<_>>()
                });
                self.sets.extend(sets.into_iter().flatten());
            }
        }
        Ok(())
    }

    pub fn add_hashed(&mut self, items: Vec<u64>) -> Result<()> {
        ensure!(self.dim == 0, "the rows are vectors of {} dimensions, not sets", self.dim);
        self.sets.push(items);
        Ok(())
    }

    /// `order` has every row, the most preferred first.
    pub fn finish(mut self, kernel: Kernel, metric: Metric, order: &[u32], workers: &Workers) -> Result<Corpus> {
        workers.for_each(&mut self.sets, |items| {
            items.sort_unstable();
            items.dedup();
            items.shrink_to_fit();
        });
        let (dim, distinct_of) = (self.dim, vec![None; order.len()]);
        let mut corpus = Corpus {
            kernel,
            metric,
            dim,
            vectors: self.vectors.finish()?,
            sets: self.sets,
            firsts: Vec::new(),
            distinct_of,
        };
        let hashes = workers.map(0..order.len(), 1024, |rows| {
            let hash = |row: usize| (!corpus.is_empty(row as u32)).then(|| xxh3_64(corpus.bytes(row as u32)));
            rows.map(hash).collect::<Vec<_>>()
        });
        let (hashes, mut met) = (hashes.concat(), HashMap::with_capacity(order.len()));
        for &row in order {
            let Some(hash) = hashes[row as usize] else { continue };
            let next = corpus.firsts.len() as u32;
            let earlier = *met.entry(hash).or_insert(next);
            let is_copy = earlier != next && corpus.bytes(corpus.firsts[earlier as usize]) == corpus.bytes(row);
            corpus.distinct_of[row as usize] = Some(if is_copy { earlier } else { next });
            corpus.firsts.extend((!is_copy).then_some(row));
        }
        Ok(corpus)
    }
}

/// The distinct rows are numbered in the order of preference.
pub struct Corpus {
    kernel: Kernel,
    pub metric: Metric,
    pub dim: usize,
    vectors: Mapping,
    /// Sorted, and each item once.
    sets: Vec<Vec<u64>>,
    /// For each distinct row, the most preferred of its copies.
    pub firsts: Vec<u32>,
    /// For each row, unless it is empty.
    pub distinct_of: Vec<Option<u32>>,
}

impl Corpus {
    /// The number of distinct rows.
    pub fn len(&self) -> usize {
        self.firsts.len()
    }

    fn bytes(&self, row: u32) -> &[u8] {
        if self.dim == 0 {
            self.sets[row as usize].as_bytes()
        } else {
            &self.vectors[row as usize * self.dim * 4..][..self.dim * 4]
        }
    }

    fn values(&self, row: u32) -> &[f32] {
        // A mapping starts on a page, so the cast cannot fail.
        <[f32]>::ref_from_bytes(self.bytes(row)).unwrap_or_default()
    }

    fn is_empty(&self, row: u32) -> bool {
        self.bytes(row).is_empty()
            || (self.metric == Metric::Cosine && self.kernel.largest_magnitude(self.values(row)) == 0.0)
    }

    pub fn vector(&self, distinct: usize) -> &[f32] {
        self.values(self.firsts[distinct])
    }

    pub fn set(&self, distinct: usize) -> &[u64] {
        &self.sets[self.firsts[distinct] as usize]
    }

    /// The exact distance between two distinct rows.
    pub fn distance(&self, a: usize, b: usize) -> f32 {
        if self.dim == 0 {
            return jaccard_distance(self.set(a), self.set(b));
        }
        Measure::new(self.kernel, self.metric, Element::F32, self.vector(a)).distance(self.vector(b).as_bytes()) as f32
    }
}
