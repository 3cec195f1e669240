//! Hamming distances between codes.

use super::Kernel;
use super::portable::portable;

/// The bits in each weight of [`Kernel::weighted_hamming`].
pub const WEIGHT_BITS: usize = 3;

/// The bytes that a code of `bits` bits takes: a power of two up to a cache line, and whole lines beyond. So no code
/// straddles more lines than it must, and whole codes fill a vector register.
pub const fn code_bytes(bits: usize) -> usize {
    if bits <= 512 { bits.div_ceil(64).next_power_of_two() * 8 } else { bits.div_ceil(512) * 64 }
}

#[inline(always)]
pub(super) fn differing_bits(a: &[u8], b: &[u8]) -> u16 {
    let words = a.as_chunks().0.iter().zip(b.as_chunks().0);
    words.map(|(a, b)| (u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b)).count_ones()).sum::<u32>() as u16
}

/// Measures the `index(i)`th code for each `i`. The usual widths get loops of their own, without a loop inside.
#[inline(always)]
pub(super) fn each_code(query: &[u8], codes: &[u8], out: &mut [u16], index: impl Fn(usize) -> usize) {
    #[inline(always)]
    fn of_width<const BYTES: usize>(query: &[u8], codes: &[u8], out: &mut [u16], index: impl Fn(usize) -> usize) {
        let (query, codes) = (query.as_chunks::<BYTES>().0[0], codes.as_chunks::<BYTES>().0);
        for (i, out) in out.iter_mut().enumerate() {
            *out = differing_bits(&query, &codes[index(i)]);
        }
    }
    match query.len() {
        8 => of_width::<8>(query, codes, out, index),
        16 => of_width::<16>(query, codes, out, index),
        32 => of_width::<32>(query, codes, out, index),
        64 => of_width::<64>(query, codes, out, index),
        width => {
            for (i, out) in out.iter_mut().enumerate() {
                *out = differing_bits(query, &codes[index(i) * width..][..width]);
            }
        }
    }
}

#[inline(always)]
fn weigh_each(query: &[u8], planes: &[u8], codes: &[u8], out: &mut [u16]) {
    let (width, word) = (query.len(), |bytes: &[u8; 8]| u64::from_le_bytes(*bytes));
    let planes: [&[[u8; 8]]; WEIGHT_BITS] = std::array::from_fn(|bit| planes[bit * width..][..width].as_chunks().0);
    for (code, out) in codes.chunks_exact(width).zip(out) {
        let mut sum = 0;
        for (i, (a, b)) in query.as_chunks().0.iter().zip(code.as_chunks().0).enumerate() {
            for (bit, plane) in planes.iter().enumerate() {
                sum += ((word(a) ^ word(b)) & word(&plane[i])).count_ones() << bit;
            }
        }
        *out = sum as u16;
    }
}

portable! {
    /// As [`Kernel::hamming`], for the codes at `positions`.
    pub fn hamming_at(query: &[u8], codes: &[u8], positions: &[u32], out: &mut [u16]) {
        each_code(query, codes, &mut out[..positions.len()], |i| positions[i] as usize);
    }

    /// For each of `codes`, the sum of the weights of the bits in which it differs from `query`. `planes` are as long as a code
    /// each, and hold one bit of every weight, the lowest first.
    pub fn weighted_hamming(query: &[u8], planes: &[u8], codes: &[u8], out: &mut [u16]) {
        match query.len() {
            32 => weigh_each(&query[..32], planes, codes, out),
            _ => weigh_each(query, planes, codes, out),
        }
    }

    /// The least of `distances`.
    pub fn least_code(distances: &[u16]) -> u16 {
        distances.iter().fold(u16::MAX, |least, &distance| least.min(distance))
    }

    /// How many of `distances` do not exceed `limit`.
    pub fn count_codes(distances: &[u16], limit: u16) -> usize {
        let count = |some: &[u16]| some.iter().fold(0u16, |count, &distance| count.wrapping_add((distance <= limit).into()));
        distances.chunks(1 << 15).map(|some| usize::from(count(some))).sum()
    }

    /// The number of bits that are set in both `a` and `b`.
    pub fn common_bits(a: &[u64], b: &[u64]) -> u32 {
        a.iter().zip(b).map(|(a, b)| (a & b).count_ones()).sum()
    }
}
