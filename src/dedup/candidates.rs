//! Rows that share a key, and which of them have codes near enough to be worth measuring.

use crate::kernels::Kernel;
use crate::kinds::JOIN_CODE_BYTES;

/// A key in the upper half, and a row in the lower.
type Keyed = u64;

/// Groups rows by key, and keeps its buffers from one table to the next.
#[derive(Default)]
pub struct Sorter {
    keyed: Vec<Keyed>,
    moved: Vec<Keyed>,
    rows: Vec<u32>,
}

impl Sorter {
    /// Hands `take` each set of two or more rows that share a key, in their own order. It holds about `most` at once.
    ///
    /// One pass deals the rows into 256 piles, which a radix sort then finishes within the cache.
    pub fn each_bucket<E>(
        &mut self,
        keys_and_rows: impl Iterator<Item = (u32, u32)> + Clone,
        most: usize,
        mut take: impl FnMut(&[u32]) -> Result<(), E>,
    ) -> Result<(), E> {
        // An odd factor loses nothing, and spreads short keys over the piles.
        let all = keys_and_rows.map(|(key, row)| u64::from(key.wrapping_mul(0x9e37_79b1)) << 32 | u64::from(row));
        let mut starts = [0; 257];
        all.clone().for_each(|keyed| starts[(keyed >> 56) as usize + 1] += 1);
        (1..starts.len()).for_each(|pile| starts[pile] += starts[pile - 1]);
        let mut first = 0;
        while first < 256 {
            let end = first + starts[first + 2..].partition_point(|&start| start - starts[first] <= most) + 1;
            let mut next = starts.map(|start| start.wrapping_sub(starts[first]));
            self.keyed.resize(next[end], 0);
            all.clone().filter(|keyed| (first..end).contains(&((keyed >> 56) as usize))).for_each(|keyed| {
                let slot = &mut next[(keyed >> 56) as usize];
                self.keyed[*slot] = keyed;
                *slot += 1;
            });
            for pile in first..end {
                sort_pile(&mut self.keyed[starts[pile] - starts[first]..next[pile]], &mut self.moved);
                for bucket in self.moved.chunk_by(|a, b| a >> 32 == b >> 32).filter(|bucket| bucket.len() > 1) {
                    self.rows.clear();
                    self.rows.extend(bucket.iter().map(|&keyed| keyed as u32));
                    take(&self.rows)?;
                }
            }
            first = end;
        }
        Ok(())
    }
}

/// Leaves the pile in `moved`, sorted by the three lower bytes of its keys.
fn sort_pile(pile: &mut [Keyed], moved: &mut Vec<Keyed>) {
    moved.resize(pile.len(), 0);
    let digit = |keyed: Keyed, place: usize| usize::from((keyed >> (32 + 8 * place)) as u8);
    let mut starts = [[0u32; 256]; 3];
    pile.iter().for_each(|&keyed| (0..3).for_each(|place| starts[place][digit(keyed, place)] += 1));
    let (mut from, mut to) = (pile, &mut moved[..]);
    for (place, starts) in starts.iter_mut().enumerate() {
        let mut start = 0;
        starts.iter_mut().for_each(|slot| start += std::mem::replace(slot, start));
        for &keyed in &*from {
            let slot = &mut starts[digit(keyed, place)];
            to[*slot as usize] = keyed;
            *slot += 1;
        }
        std::mem::swap(&mut from, &mut to);
    }
}

/// Every row's code. Two that differ in more than `limit` bits are not measured.
#[derive(Clone, Copy)]
pub struct Codes<'a> {
    pub kernel: Kernel,
    pub codes: &'a [[u8; JOIN_CODE_BYTES]],
    pub limit: u16,
}

/// Rows, with their codes side by side.
#[derive(Default)]
pub struct CodeList {
    rows: Vec<u32>,
    codes: Vec<[u8; JOIN_CODE_BYTES]>,
    distances: Vec<u16>,
    near: Vec<u32>,
}

impl CodeList {
    pub fn add(&mut self, codes: Codes, row: u32) {
        self.rows.push(row);
        self.codes.push(codes.codes[row as usize]);
    }

    /// Those whose codes are near enough to that of `row`.
    pub fn candidates(&mut self, codes: Codes, row: u32) -> impl Iterator<Item = u32> {
        self.candidates_among(self.rows.len(), codes, row)
    }

    fn candidates_among(&mut self, count: usize, codes: Codes, row: u32) -> impl Iterator<Item = u32> {
        self.distances.resize(count, 0);
        codes.kernel.hamming(&codes.codes[row as usize], self.codes[..count].as_flattened(), &mut self.distances);
        self.near.clear();
        codes.kernel.select_codes(&self.distances, codes.limit, 0, &mut self.near);
        self.near.iter().map(|&at| self.rows[at as usize])
    }

    /// Replaces `pairs` with a bucket's pairs of candidates. Returns false for a **crowd**: a bucket with so many like
    /// rows that listing them would take quadratic time.
    pub fn pairs(&mut self, codes: Codes, bucket: &[u32], pairs: &mut Vec<[u32; 2]>) -> bool {
        self.rows.clear();
        self.codes.clear();
        pairs.clear();
        bucket.chunks(256).all(|some| {
            let first = self.rows.len();
            some.iter().for_each(|&row| self.add(codes, row));
            some.iter().zip(first..).filter(|&(_, at)| at > 0).all(|(&row, at)| {
                pairs.extend(self.candidates_among(at, codes, row).map(|earlier| [earlier, row]));
                pairs.len() <= 8 * at + 512
            })
        })
    }
}
