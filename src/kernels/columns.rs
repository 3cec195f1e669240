//! Tests of many values at once, for filters.

use super::portable::portable;
use super::scalar::fold_lanes;
use super::{Kernel, LANES};

/// A bit for each of 64 codes that is in one of the runs.
#[inline(always)]
fn within<const WIDTH: usize>(codes: &[u8], runs: &[(u32, u32)], holds: impl Fn([u8; WIDTH], u32, u32) -> bool) -> u64 {
    let (codes, mut flags) = (&codes.as_chunks().0[..64], [0u8; 64]);
    for &(first, len) in runs {
        for (flag, &code) in flags.iter_mut().zip(codes) {
            *flag |= u8::from(holds(code, first, len));
        }
    }
    // The product gathers the low bits of eight bytes in its highest.
    let gather = |flags: [u8; 8]| u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    let mut bits = 0;
    for (i, &eight) in flags.as_chunks().0.iter().enumerate() {
        bits |= gather(eight) << (8 * i);
    }
    bits
}

portable! {
    /// A bit for each of the first 64 codes of `width` bytes that is in one of some runs. A run is its first code and its
    /// length, and both fit the width.
    pub fn codes_within(codes: &[u8], width: usize, runs: &[(u32, u32)]) -> u64 {
        match width {
            1 => within(codes, runs, |code, first, len| u8::from_le_bytes(code).wrapping_sub(first as u8) < len as u8),
            2 => within(codes, runs, |code, first, len| u16::from_le_bytes(code).wrapping_sub(first as u16) < len as u16),
            _ => within(codes, runs, |code, first, len| u32::from_le_bytes(code).wrapping_sub(first) < len),
        }
    }

    /// The sum of `2^(rate · (reach − value))`, each term to within 7% and at most 16. An infinite value adds nothing.
    pub fn sum_of_decays(values: &[f32], reach: f32, rate: f32) -> f32 {
        let decay = |value: f32| {
            let power = rate * (reach - value);
            let power = if power > -127.0 { power } else { -127.0 };
            // Adding 1.5·2²³ leaves the power in the low bits, with seven of its fraction, and a shift makes it an exponent.
            let steps = ((if power < 4.0 { power } else { 4.0 }) + 127.0) * 128.0 + 12_582_912.0;
            f32::from_bits(if power > -100.0 { steps.to_bits() << 16 } else { 0 })
        };
        let ((whole, rest), mut sums) = (values.as_chunks::<LANES>(), [0.0; LANES]);
        for values in whole {
            for (sum, &value) in sums.iter_mut().zip(values) {
                *sum += decay(value);
            }
        }
        rest.iter().fold(fold_lanes(sums), |sum, &value| sum + decay(value))
    }

    /// The number of values that do not exceed `limit`.
    pub fn count_within(values: &[f32], limit: f32) -> usize {
        values.iter().fold(0u32, |count, &value| count.wrapping_add(u32::from(value <= limit))) as usize
    }
}
