//! Comparing one of many long signatures with some of the others, where they lie.

use super::Kernel;
use super::portable::portable;

/// The symbols in a signature of single bits, and in each half of one of bytes.
pub const SIGNATURE_BITS: usize = 1024;
pub const SIGNATURE_BYTES: usize = 256;

portable! {
    /// For each of `others`, the bits in which its signature differs from that of `own`.
    pub fn unequal_bits(all: &[[u64; SIGNATURE_BITS / 64]], own: u32, others: &[u32], out: &mut [u16]) {
        let own = all[own as usize];
        for (&other, out) in others.iter().zip(out) {
            *out = own.iter().zip(&all[other as usize]).map(|(a, b)| u64::from((a ^ b).count_ones())).sum::<u64>() as u16;
        }
    }

    /// For each of `others`, the bytes in which the first half of its signature differs from that of `own`.
    pub fn unequal_bytes(all: &[[[[u8; 64]; SIGNATURE_BYTES / 64]; 2]], own: u32, others: &[u32], out: &mut [u16]) {
        let own = all[own as usize][0];
        for (&other, out) in others.iter().zip(out) {
            let mut equal = [0u8; 64];
            for (own, other) in own.iter().zip(&all[other as usize][0]) {
                equal = std::array::from_fn(|i| equal[i] + u8::from(own[i] == other[i]));
            }
            *out = (SIGNATURE_BYTES as u32 - equal.iter().map(|&count| u32::from(count)).sum::<u32>()) as u16;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use zerocopy::IntoBytes;

    use super::*;

    #[test]
    fn every_kernel_counts_the_symbols_that_differ() {
        let (mut rng, others) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), [2, 0, 3, 1]);
        let mut bytes = [[[[0; 64]; SIGNATURE_BYTES / 64]; 2]; 4];
        bytes[..3].as_mut_bytes().fill_with(|| rng.random_range(1..4));
        let bits = [[0; SIGNATURE_BITS / 64], rng.random(), rng.random(), [u64::MAX; SIGNATURE_BITS / 64]];
        let count = |a: &[u8], b: &[u8], of: fn(u8) -> u32| a.iter().zip(b).map(|(a, b)| of(a ^ b) as u16).sum::<u16>();
        for kernel in Kernel::available() {
            let mut out = [0; 4];
            kernel.unequal_bytes(&bytes, 0, &others, &mut out);
            assert_eq!(
                out,
                others.map(|it| count(bytes[0][0].as_bytes(), bytes[it as usize][0].as_bytes(), |x| (x != 0).into()))
            );
            kernel.unequal_bits(&bits, 0, &others, &mut out);
            assert_eq!(out, others.map(|it| count(bits[0].as_bytes(), bits[it as usize].as_bytes(), u8::count_ones)));
        }
    }
}
