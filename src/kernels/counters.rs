//! Counting in 512 lanes at once. Bit `i` of every counter lies in one vector, so a full adder is a few logical operations,
//! and Harley and Seal's tree of them takes one adder for each vector that is counted.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use super::{Kernel, Level};

/// The vectors that go into one tree of adders.
const AT_ONCE: usize = 16;

/// One bit for each lane.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[repr(C, align(64))]
pub struct Bitmap(pub [u64; 8]);

impl Bitmap {
    pub const LANES: usize = 512;

    #[inline]
    pub fn put(&mut self, lane: usize, bit: bool) {
        let word = &mut self.0[lane / 64];
        *word = *word & !(1 << (lane % 64)) | u64::from(bit) << (lane % 64);
    }

    /// The lanes that are set, rising.
    #[inline]
    pub fn lanes(mut self) -> impl Iterator<Item = usize> {
        let mut at = if self == Bitmap::default() { self.0.len() } else { 0 };
        std::iter::from_fn(move || {
            at += self.0[at..].iter().position(|&word| word != 0)?;
            let bit = self.0[at].trailing_zeros() as usize;
            self.0[at] &= self.0[at] - 1;
            Some(64 * at + bit)
        })
    }
}

/// A number for each lane, in two's complement, the lowest bit first.
#[derive(Clone, Default)]
pub struct Counters([Bitmap; 32]);

impl Counters {
    /// The low bits, which are a fraction: counting one adds 16.
    pub const FRACTION: usize = 4;

    pub fn put(&mut self, lane: usize, value: i32) {
        self.0.iter_mut().zip(0..).for_each(|(plane, bit)| plane.put(lane, value >> bit & 1 == 1));
    }
}

/// Which of `width` bitmaps to count, with any repeats. One more, which must be empty, fills the last tree.
pub struct Picks {
    width: u32,
    places: Vec<[u32; AT_ONCE]>,
}

impl Picks {
    pub fn new(width: u32, picked: impl ExactSizeIterator<Item = u32>) -> Self {
        let mut places = vec![[width; AT_ONCE]; picked.len().div_ceil(AT_ONCE)];
        places.as_flattened_mut().iter_mut().zip(picked).for_each(|(place, picked)| *place = picked.min(width));
        Picks { width, places }
    }
}

/// Declares a function that works on so many lanes at a time as its type has bits.
macro_rules! count_with {
    ($(#[$attribute:meta])* $name:ident, $word:ty, $xor:expr, $and:expr, $or:expr, $all:expr) => {
        /// No pick may be beyond `bitmaps`. The sums must fit in `PLANES` bits.
        $(#[$attribute])*
        unsafe fn $name<const PLANES: usize>(bitmaps: &[Bitmap], picks: &Picks, starts: &Counters, added: i32) -> Bitmap {
            let add = |sum: &mut $word, a: $word, b: $word| {
                let either = $xor(*sum, a);
                let carry = $or($and(*sum, a), $and(either, b));
                *sum = $xor(either, b);
                carry
            };
            let mut out = Bitmap::default();
            for part in 0..size_of::<Bitmap>() / size_of::<$word>() {
                // SAFETY: the word lies within the bitmap, which is aligned for it, and any bits are one.
                let word = |bitmap: &Bitmap| unsafe { std::ptr::from_ref(bitmap).cast::<$word>().add(part).read() };
                let (mut planes, mut carry) = ([$all(0); PLANES], $all(0));
                for (bit, plane) in planes.iter_mut().enumerate() {
                    *plane = word(&starts.0[bit]);
                    carry = add(plane, $all(-(added >> bit & 1)), carry);
                }
                let [_, _, _, _, ones, twos, fours, eights, higher @ ..] = &mut planes[..] else { return out };
                for places in &picks.places {
                    // SAFETY: as the caller promises.
                    let picked = |at: usize| word(unsafe { bitmaps.get_unchecked(places[at] as usize) });
                    macro_rules! four {
                        ($at:expr) => {{
                            let first = add(ones, picked($at), picked($at + 1));
                            let second = add(ones, picked($at + 2), picked($at + 3));
                            add(twos, first, second)
                        }};
                    }
                    let (first, second) = (add(fours, four!(0), four!(4)), add(fours, four!(8), four!(12)));
                    let mut carry = add(eights, first, second);
                    for plane in higher.iter_mut() {
                        carry = add(plane, carry, $all(0));
                    }
                }
                // SAFETY: as for reading.
                unsafe { (&raw mut out).cast::<$word>().add(part).write($xor(planes[PLANES - 1], $all(-1))) };
            }
            out
        }
    };
}

count_with!(plain, i64, std::ops::BitXor::bitxor, std::ops::BitAnd::bitand, std::ops::BitOr::bitor, i64::from);
#[cfg(target_arch = "x86_64")]
count_with!(
    #[target_feature(enable = "avx2")]
    avx2,
    __m256i,
    _mm256_xor_si256,
    _mm256_and_si256,
    _mm256_or_si256,
    _mm256_set1_epi32
);
#[cfg(target_arch = "x86_64")]
count_with!(
    #[target_feature(enable = "avx512f")]
    avx512,
    __m512i,
    _mm512_xor_si512,
    _mm512_and_si512,
    _mm512_or_si512,
    _mm512_set1_epi32
);

impl Kernel {
    /// The lanes in which the start, `added` and the count of the picked bitmaps come to zero or more. No such sum may
    /// be as far from zero as `bound`.
    #[inline]
    pub fn count_up(self, bitmaps: &[Bitmap], picks: &Picks, starts: &Counters, added: i32, bound: u32) -> Bitmap {
        match bound {
            ..=0x2000 => self.count_in::<14>(bitmaps, picks, starts, added),
            0x2001..=0x2_0000 => self.count_in::<18>(bitmaps, picks, starts, added),
            _ => self.count_in::<32>(bitmaps, picks, starts, added),
        }
    }

    #[inline]
    fn count_in<const PLANES: usize>(self, bitmaps: &[Bitmap], picks: &Picks, starts: &Counters, added: i32) -> Bitmap {
        assert!(bitmaps.len() > picks.width as usize);
        let count = match self.level() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => avx2::<PLANES>,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => avx512::<PLANES>,
            #[cfg(target_arch = "aarch64")]
            Level::Neon => plain::<PLANES>,
            Level::Scalar => plain::<PLANES>,
        };
        // SAFETY: no pick exceeds the width, and a `Kernel` of a level exists only if the CPU has its features.
        unsafe { count(bitmaps, picks, starts, added) }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn every_kernel_counts_as_one_lane_at_a_time_would() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let bitmaps: Vec<Bitmap> = (0..100).map(|_| Bitmap(rng.random())).chain([Bitmap::default()]).collect();
        for count in [0, 1, 16, 37, 200, 3000, 20_000] {
            let picked: Vec<u32> = (0..count).map(|_| rng.random_range(0..100)).collect();
            let (mut starts, added, mut expected) = (Counters::default(), -8 * count - 5, Vec::new());
            for lane in 0..Bitmap::LANES {
                let start = rng.random_range(-40..40);
                starts.put(lane, start);
                let set = picked.iter().filter(|&&at| bitmaps[at as usize].0[lane / 64] >> (lane % 64) & 1 == 1);
                expected.extend((start + added + 16 * set.count() as i32 >= 0).then_some(lane));
            }
            let (picks, bound) = (Picks::new(100, picked.into_iter()), 24 * count as u32 + 50);
            for kernel in Kernel::available() {
                let found = kernel.count_up(&bitmaps, &picks, &starts, added, bound);
                assert_eq!(Vec::from_iter(found.lanes()), expected, "{kernel:?}, {count}");
            }
        }
    }
}
