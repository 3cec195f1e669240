//! Sets as the hashes of their items: their least hashes, and the exact distance between two.

use super::Kernel;
use super::portable::portable;

/// Functions whose running minima stay in registers while the items go by.
const WIDTH: usize = 64;

#[inline(always)]
fn least<const N: usize>(masks: [u32; N], multipliers: [u32; N], items: &[u64]) -> [u32; N] {
    let mut least = [u32::MAX; N];
    for &item in items {
        for i in 0..N {
            least[i] = least[i].min((item as u32 ^ masks[i]).wrapping_mul(multipliers[i]));
        }
        // Keeps the compiler from vectorising across items, and spilling a vector for each function.
        std::hint::black_box(());
    }
    least
}

portable! {
    /// For each function, the least of `(item ^ mask) · multiplier` over the low 32 bits of the items.
    pub fn least_hashes(masks: &[u32], multipliers: &[u32], items: &[u64], out: &mut [u32]) {
        for ((masks, multipliers), out) in masks.chunks(WIDTH).zip(multipliers.chunks(WIDTH)).zip(out.chunks_mut(WIDTH)) {
            let mut padded = [[0; WIDTH]; 2];
            padded[0][..masks.len()].copy_from_slice(masks);
            padded[1][..masks.len()].copy_from_slice(multipliers);
            out.copy_from_slice(&least(padded[0], padded[1], items)[..masks.len()]);
        }
    }

    /// Sets bit `i % 8` of byte `i / 8` to the top bit of value `i` times 0x9E3779B1. A least value's own high bits are
    /// zero, and its low ones are those of its item.
    pub fn pack_mixed_bits(values: &[u32], out: &mut [u8]) {
        let pack = |some: &[u32]| some.iter().enumerate().fold(0u32, |bits, (i, v)| bits | (v.wrapping_mul(0x9e37_79b1) >> 31) << i);
        let (whole, rest) = values.as_chunks::<32>();
        for (values, out) in whole.iter().zip(out.as_chunks_mut().0) {
            *out = pack(values).to_le_bytes();
        }
        out[whole.len() * 4..][..rest.len().div_ceil(8)].copy_from_slice(&pack(rest).to_le_bytes()[..rest.len().div_ceil(8)]);
    }
}

/// `1 − |a ∩ b| / |a ∪ b|` for sorted sets, rounded to float32. Not finite if both are empty.
pub fn set_distance(a: &[u64], b: &[u64]) -> f32 {
    distance_by_counts(count_shared(a, b), a.len() + b.len())
}

/// The same for two sets that have `shared` items in common, and whose sizes add up to `both`.
pub fn distance_by_counts(shared: usize, both: usize) -> f32 {
    (1.0 - shared as f64 / (both - shared) as f64) as f32
}

/// The items in both sorted sets.
fn count_shared(a: &[u64], b: &[u64]) -> usize {
    let (mut i, mut j, mut shared) = (0, 0, 0);
    // Without a branch on the order, which cannot be predicted.
    while let (Some(x), Some(y)) = (a.get(i), b.get(j)) {
        (shared, i, j) = (shared + usize::from(x == y), i + usize::from(x <= y), j + usize::from(y <= x));
    }
    shared
}
