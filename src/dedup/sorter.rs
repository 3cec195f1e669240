//! Rows that share a key.

/// A key in the upper half, and a row in the lower.
type Keyed = u64;

/// Groups rows by key, and keeps its buffers from one table to the next.
#[derive(Default)]
pub struct Sorter {
    piles: Piles,
    /// For each value of a short hash of the key: whether one row has it, and whether a second does.
    met: Vec<[u64; 2]>,
    repeated: Vec<Keyed>,
    /// Whether most rows of an earlier table had company, so that looking for the lone ones is a waste.
    are_buckets_full: bool,
}

impl Sorter {
    /// Hands `take` each set of two or more rows that share a key, in their own order. There are at most `count` rows,
    /// and it holds about `most` at once.
    pub fn each_bucket<E>(
        &mut self,
        keys_and_rows: impl Iterator<Item = (u32, u32)> + Clone,
        count: usize,
        most: usize,
        take: impl FnMut(&[u32]) -> Result<(), E>,
    ) -> Result<(), E> {
        /// The bits for more rows would not stay in the cache.
        const MOST_SIFTED: usize = 1 << 20;
        // An odd factor loses nothing, and spreads short keys over the piles.
        let all = keys_and_rows.map(|(key, row)| u64::from(key.wrapping_mul(0x9e37_79b1)) << 32 | u64::from(row));
        if self.are_buckets_full || count > MOST_SIFTED.min(most / 2) {
            return self.piles.each_bucket(all, most, take);
        }
        // Most rows are alone in their buckets, and two bits tell that at a fraction of the cost of sorting them.
        let words = count / 4 + 1;
        let place = |keyed: Keyed| ((((keyed >> 32) * words as u64) >> 32) as usize, 1 << (keyed >> 32 & 63));
        self.met.clear();
        self.met.resize(words, [0; 2]);
        self.repeated.resize(count + 1, 0);
        let (met, repeated, mut len) = (&mut self.met[..], &mut self.repeated[..], 0);
        all.clone()
            .map(place)
            .for_each(|(word, bit)| met[word] = [met[word][0] | bit, met[word][1] | met[word][0] & bit]);
        all.for_each(|keyed| {
            let (word, bit) = place(keyed);
            repeated[len] = keyed;
            len += usize::from(met[word][1] & bit != 0);
        });
        self.are_buckets_full = 2 * len > count;
        self.piles.each_bucket(repeated[..len].iter().copied(), most, take)
    }
}

/// Buckets that wait, while what is known of their rows comes from memory.
#[derive(Default)]
pub struct Buckets {
    rows: Vec<u32>,
    ends: Vec<usize>,
}

impl Buckets {
    const ROWS_AHEAD: usize = 64;

    #[inline]
    pub fn push(&mut self, bucket: &[u32], prefetch: impl Fn(u32)) {
        bucket.iter().take(Self::ROWS_AHEAD).copied().for_each(prefetch);
        self.rows.extend(bucket);
        self.ends.push(self.rows.len());
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= Self::ROWS_AHEAD
    }

    pub fn drain<E>(&mut self, mut take: impl FnMut(&[u32]) -> Result<(), E>) -> Result<(), E> {
        let mut start = 0;
        self.ends.drain(..).try_for_each(|end| take(&self.rows[std::mem::replace(&mut start, end)..end]))?;
        self.rows.clear();
        Ok(())
    }
}

#[derive(Default)]
struct Piles {
    keyed: Vec<Keyed>,
    moved: Vec<Keyed>,
    rows: Vec<u32>,
}

impl Piles {
    /// One pass deals the rows into 256 piles, which are then sorted within the cache.
    fn each_bucket<E>(
        &mut self,
        all: impl Iterator<Item = Keyed> + Clone,
        most: usize,
        mut take: impl FnMut(&[u32]) -> Result<(), E>,
    ) -> Result<(), E> {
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
            for pile in (first..end).filter(|&pile| starts[pile + 1] - starts[pile] > 1) {
                let sorted = sort_pile(&mut self.keyed[starts[pile] - starts[first]..next[pile]], &mut self.moved);
                for bucket in sorted.chunk_by(|a, b| a >> 32 == b >> 32).filter(|bucket| bucket.len() > 1) {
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

/// The pile by its keys, whose highest bytes are the same, and then by its rows, which came in order.
fn sort_pile<'a>(pile: &'a mut [Keyed], moved: &'a mut Vec<Keyed>) -> &'a [Keyed] {
    /// A radix sort of fewer spends its time on its counts.
    const FEWEST_BY_RADIX: usize = 128;
    if pile.len() < FEWEST_BY_RADIX {
        pile.sort_unstable();
        return pile;
    }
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
    from
}
