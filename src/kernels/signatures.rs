//! Comparing one of many long signatures with some of the others, where they lie.

use super::Kernel;
use super::portable::portable;

/// The bits in a signature.
pub const SIGNATURE_BITS: usize = 1024;

portable! {
    /// For each of `others`, the bits in which its signature differs from that of `own`.
    pub fn unequal_bits(all: &[[u64; SIGNATURE_BITS / 64]], own: u32, others: &[u32], out: &mut [u16]) {
        let own = all[own as usize];
        for (&other, out) in others.iter().zip(out) {
            *out = own.iter().zip(&all[other as usize]).map(|(a, b)| u64::from((a ^ b).count_ones())).sum::<u64>() as u16;
        }
    }

    /// For each pair of sizes, `unequal + slope · share − limit`, where the share is `1/2 − 1/(own + size)`; but −1 where that
    /// is below `least_share`.
    pub fn margins(unequal: &[u16], sizes: &[f32], own: f32, line: [f32; 2], least_share: f32, out: &mut [f32]) {
        let [slope, limit] = line;
        for ((out, &unequal), size) in out.iter_mut().zip(unequal).zip(sizes) {
            let share = 0.5 - 1.0 / (own + size);
            *out = if share < least_share { -1.0 } else { f32::from(unequal) + slope * share - limit };
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use zerocopy::IntoBytes;

    use super::*;

    #[test]
    fn every_kernel_counts_the_bits_that_differ() {
        let (mut rng, others) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), [2, 0, 3, 1]);
        let bits = [[0; SIGNATURE_BITS / 64], rng.random(), rng.random(), [u64::MAX; SIGNATURE_BITS / 64]];
        let count = |a: &[u8], b: &[u8]| a.iter().zip(b).map(|(a, b)| (a ^ b).count_ones() as u16).sum::<u16>();
        for kernel in Kernel::available() {
            let mut out = [0; 4];
            kernel.unequal_bits(&bits, 0, &others, &mut out);
            assert_eq!(out, others.map(|it| count(bits[0].as_bytes(), bits[it as usize].as_bytes())));
        }
    }
}
