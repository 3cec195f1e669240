//! The pairs within each bucket.

use super::corpus::Corpus;
use super::sketch::{CODE_BYTES, Sketches};
use crate::kernels::Kernel;
use crate::types::{Reporter, Result, Stage, Workers};

/// Two distinct rows within the radius.
#[derive(Debug, Clone, Copy)]
pub struct Edge {
    pub earlier: u32,
    pub later: u32,
    pub distance: f32,
}

/// A bucket with so many like rows that listing its pairs would take quadratic time. Groups do not need them all.
pub struct Crowd {
    table: usize,
    pub rows: Vec<u32>,
}

pub struct Joiner {
    pub kernel: Kernel,
    pub corpus: Corpus,
    pub sketches: Sketches,
    pub radius: f32,
}

/// Rows, with their codes side by side.
#[derive(Default)]
pub struct Shelf {
    rows: Vec<u32>,
    codes: Vec<[u8; CODE_BYTES]>,
}

#[derive(Default)]
pub struct Scratch {
    distances: Vec<u16>,
    near: Vec<u32>,
}

impl Joiner {
    pub fn shelve(&self, shelf: &mut Shelf, row: u32) {
        shelf.rows.push(row);
        shelf.codes.push(*self.sketches.code(row));
    }

    /// Those of the shelf's first `count` rows whose codes are near enough to that of `row`.
    pub fn candidates<'a>(
        &self,
        (shelf, count): (&'a Shelf, usize),
        row: u32,
        scratch: &'a mut Scratch,
    ) -> impl ExactSizeIterator<Item = u32> + 'a {
        let count = count.min(shelf.rows.len());
        scratch.distances.resize(count, 0);
        self.kernel.hamming(self.sketches.code(row), shelf.codes[..count].as_flattened(), &mut scratch.distances);
        scratch.near.clear();
        self.kernel.select_codes(&scratch.distances, self.sketches.limit, 0, &mut scratch.near);
        scratch.near.iter().map(|&at| shelf.rows[at as usize])
    }

    pub fn edge(&self, earlier: u32, later: u32) -> Option<Edge> {
        let distance = self.corpus.distance(earlier as usize, later as usize);
        (distance <= self.radius).then_some(Edge { earlier, later, distance })
    }

    /// A pair belongs to the first table in which it shares a bucket, so it is measured once.
    fn own_edge(&self, table: usize, earlier: u32, later: u32) -> Option<Edge> {
        let is_first = (0..table).all(|before| self.sketches.key(earlier, before) != self.sketches.key(later, before));
        is_first.then(|| self.edge(earlier, later)).flatten()
    }

    /// The edges of all buckets, by their later row; and the buckets that are crowds, whose edges are not among them.
    pub fn join(&self, workers: &Workers, progress: &Reporter) -> Result<(Vec<Edge>, Vec<Crowd>)> {
        let (mut edges, mut crowds, tables) = (Vec::new(), Vec::new(), self.sketches.tables);
        for start in (0..tables).step_by(2 * workers.count()) {
            progress.report(Stage::Searching, start, tables)?;
            for (more_edges, more_crowds) in
                workers.map(start..tables.min(start + 2 * workers.count()), 1, |table| self.join_table(table.start))
            {
                edges.extend(more_edges);
                crowds.extend(more_crowds);
            }
        }
        edges.sort_unstable_by_key(|edge: &Edge| (edge.later, edge.earlier));
        Ok((edges, crowds))
    }

    fn join_table(&self, table: usize) -> (Vec<Edge>, Vec<Crowd>) {
        let keyed = sorted((0..self.corpus.len() as u32).map(|row| (self.sketches.key(row, table), row)).collect());
        let (mut edges, mut crowds, mut candidates) = (Vec::new(), Vec::new(), Vec::new());
        let (mut shelf, mut scratch) = (Shelf::default(), Scratch::default());
        for bucket in keyed.chunk_by(|a, b| a.0 == b.0).filter(|bucket| bucket.len() > 1) {
            shelf.rows.clear();
            shelf.codes.clear();
            bucket.iter().for_each(|&(_, row)| self.shelve(&mut shelf, row));
            candidates.clear();
            let is_listed = (1..bucket.len()).all(|later| {
                let row = bucket[later].1;
                candidates.extend(self.candidates((&shelf, later), row, &mut scratch).map(|earlier| (earlier, row)));
                candidates.len() <= 8 * later + 512
            });
            if is_listed {
                edges.extend(candidates.iter().filter_map(|&(earlier, later)| self.own_edge(table, earlier, later)));
            } else {
                crowds.push(Crowd { table, rows: shelf.rows.clone() });
            }
        }
        (edges, crowds)
    }

    pub fn list_crowd(&self, crowd: &Crowd, take: &mut impl FnMut(Edge) -> Result<()>) -> Result<()> {
        let (mut shelf, mut scratch) = (Shelf::default(), Scratch::default());
        for &row in &crowd.rows {
            let candidates = self.candidates((&shelf, usize::MAX), row, &mut scratch);
            candidates.filter_map(|earlier| self.own_edge(crowd.table, earlier, row)).try_for_each(&mut *take)?;
            self.shelve(&mut shelf, row);
        }
        Ok(())
    }
}

/// By key, and in their order within a key. A radix sort, whose time is linear.
fn sorted(mut keyed: Vec<(u32, u32)>) -> Vec<(u32, u32)> {
    const DIGIT_BITS: usize = 11;
    let bits = u32::BITS - keyed.iter().fold(0, |all, &(key, _)| all | key).leading_zeros();
    let mut moved = keyed.clone();
    for shift in (0..bits).step_by(DIGIT_BITS) {
        let digit = |key: u32| (key >> shift) as usize % (1 << DIGIT_BITS);
        let (mut starts, mut start) = ([0u32; 1 << DIGIT_BITS], 0);
        keyed.iter().for_each(|&(key, _)| starts[digit(key)] += 1);
        starts.iter_mut().for_each(|slot| start += std::mem::replace(slot, start));
        for &entry in &keyed {
            moved[starts[digit(entry.0)] as usize] = entry;
            starts[digit(entry.0)] += 1;
        }
        std::mem::swap(&mut keyed, &mut moved);
    }
    keyed
}
