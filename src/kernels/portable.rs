//! Loops written once, and compiled for each instruction set. The compiler never reorders floating-point
//! arithmetic, so the copies agree.

use super::scalar::fold_lanes;
use super::scan::{CODE_ALIGN, ENTRY_MAX};
use super::{Kernel, LANES};

/// Declares methods of [`Kernel`] that run their body with the kernel's instruction set.
macro_rules! portable {
    ($($(#[$doc:meta])* $vis:vis fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)+) => {
        impl Kernel {$(
            $(#[$doc])*
            $vis fn $name(self, $($argument: $type),*) $(-> $result)? {
                #[inline(always)]
                fn plain($($argument: $type),*) $(-> $result)? $body

                #[cfg(target_arch = "x86_64")]
                #[target_feature(enable = "avx2,popcnt")]
                fn avx2($($argument: $type),*) $(-> $result)? {
                    plain($($argument),*)
                }

                #[cfg(target_arch = "x86_64")]
                #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vpopcntdq,popcnt")]
                fn avx512($($argument: $type),*) $(-> $result)? {
                    plain($($argument),*)
                }

                match self.0 {
                    super::Level::Scalar => plain($($argument),*),
                    // SAFETY: a `Kernel` of this level exists only if the CPU has the function's features.
                    #[cfg(target_arch = "x86_64")]
                    super::Level::Avx2 => unsafe { avx2($($argument),*) },
                    // SAFETY: as above.
                    #[cfg(target_arch = "x86_64")]
                    super::Level::Avx512 => unsafe { avx512($($argument),*) },
                }
            }
        )+}
    };
}
pub(super) use portable;

/// The low byte of the nearest integer, ties to even. Adding 1.5·2²³ leaves it in the low bits; a cast, which
/// saturates, does not vectorise.
#[inline(always)]
fn nearest_byte(value: f32) -> u8 {
    (value + 12_582_912.0).to_bits() as u8
}

/// The largest magnitude. Non-negative floats order as their bits do, and an integer maximum vectorises.
#[inline(always)]
fn largest(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().fold(0, |most, v| most.max(v.abs().to_bits())))
}

/// `1 / step`, or 0 for a step so small that its inverse could overflow.
#[inline(always)]
fn inverse(step: f32) -> f32 {
    if step >= f32::MIN_POSITIVE { 1.0 / step } else { 0.0 }
}

/// Replaces each pair `(a, b)` with `(a + b, a − b)`, times `scale`.
#[inline(always)]
fn butterflies(low: &mut [f32], high: &mut [f32], scale: f32) {
    for (low, high) in low.as_chunks_mut::<8>().0.iter_mut().zip(high.as_chunks_mut::<8>().0) {
        let (a, b) = (*low, *high);
        *low = std::array::from_fn(|i| (a[i] + b[i]) * scale);
        *high = std::array::from_fn(|i| (a[i] - b[i]) * scale);
    }
}

#[inline(always)]
fn hadamard(values: &mut [f32]) {
    #[inline(always)]
    fn stage<const SPAN: usize>(v: [f32; 8]) -> [f32; 8] {
        std::array::from_fn(|i| v[i ^ SPAN] + v[i] * if i & SPAN == 0 { 1.0 } else { -1.0 })
    }
    for eight in values.as_chunks_mut::<8>().0 {
        *eight = stage::<4>(stage::<2>(stage::<1>(*eight)));
        // Keeps the compiler from vectorising across iterations, which needs slow strided loads.
        std::hint::black_box(());
    }
    let mut span = 8;
    while span < values.len() {
        let scale = if 2 * span == values.len() { 1.0 / (values.len() as f32).sqrt() } else { 1.0 };
        for pair in values.chunks_exact_mut(2 * span) {
            let (low, high) = pair.split_at_mut(span);
            butterflies(low, high, scale);
        }
        span *= 2;
    }
}

portable! {
    /// The largest magnitude among `values`.
    pub fn largest_magnitude(values: &[f32]) -> f32 {
        largest(values)
    }

    /// Multiplies each value by `scale` in float64, rounds it, and subtracts its `origin`.
    pub fn scale_and_shift(scale: f64, origin: &[f32], values: &mut [f32]) {
        for (value, origin) in values.iter_mut().zip(origin) {
            *value = (f64::from(*value) * scale) as f32 - origin;
        }
    }

    /// Rounds `values` to integers within `±range`, and returns the step between them.
    pub(super) fn quantise(values: &[f32], range: f32, out: &mut [i8]) -> f32 {
        let step = largest(values) / range;
        let inverse = inverse(step);
        for (out, value) in out.iter_mut().zip(values) {
            *out = nearest_byte(value * inverse).cast_signed();
        }
        step
    }

    /// The sum of `values`, and of their squares.
    pub(super) fn moments(values: &[i8]) -> [i32; 2] {
        let add = |sums: [i32; 2], v: i32| [sums[0].wrapping_add(v), sums[1].wrapping_add(v.wrapping_mul(v))];
        values.iter().fold([0, 0], |sums, &v| add(sums, v.into()))
    }

    /// `offset + (weight · scale) · (dot − bias)` for each dot product.
    pub(super) fn scale_dots(dots: &[i32], bias: i32, weight: f32, scales: &[f32], offsets: &[f32], out: &mut [f32]) {
        for (((out, dot), scale), offset) in out.iter_mut().zip(dots).zip(scales).zip(offsets) {
            *out = offset + (weight * scale) * dot.wrapping_sub(bias) as f32;
        }
    }

    /// The `count`th least, from 1 to 16, of the minima of the values whose indexes agree modulo 16. At least `count` of
    /// the values do not exceed it, unless it is ∞.
    pub fn nth_lane_minimum(values: &[f32], count: usize) -> f32 {
        let lesser = |a: f32, b: f32| if a < b { a } else { b };
        let mut runs = [[f32::INFINITY; LANES]; 4];
        let (whole, rest) = values.as_chunks::<{ 4 * LANES }>();
        for chunk in whole {
            runs.as_flattened_mut().iter_mut().zip(chunk).for_each(|(least, &value)| *least = lesser(value, *least));
        }
        runs.as_flattened_mut().iter_mut().zip(rest).for_each(|(least, &value)| *least = lesser(value, *least));
        let least: [f32; LANES] = std::array::from_fn(|i| lesser(lesser(runs[0][i], runs[1][i]), lesser(runs[2][i], runs[3][i])));
        let mut ranks = [0u32; LANES];
        for other in least {
            ranks = std::array::from_fn(|i| ranks[i] + u32::from(other <= least[i]));
        }
        (0..LANES).map(|i| if ranks[i] >= count as u32 { least[i] } else { f32::INFINITY }).fold(f32::INFINITY, lesser)
    }

    /// Rotates `values`, whose length is a multiple of 32. Each round takes as many `signs` (±1), then a Hadamard
    /// transform of the largest power of two that fits: from the front in even rounds, from the back in odd ones.
    /// For other lengths the two halves are mixed as well, since the transforms may hardly overlap.
    pub fn rotate(signs: &[f32], values: &mut [f32]) {
        let (len, span) = (values.len(), 1 << values.len().ilog2());
        for (round, signs) in signs.chunks_exact(len).enumerate() {
            for (value, sign) in values.iter_mut().zip(signs) {
                *value *= sign;
            }
            hadamard(&mut values[round % 2 * (len - span)..][..span]);
            if span != len {
                let (low, high) = values.split_at_mut(len / 2);
                butterflies(low, high, std::f32::consts::FRAC_1_SQRT_2);
            }
        }
    }

    /// Returns the step between entries, and the sum of the query's magnitudes.
    pub(super) fn fill_sign_table(query: &[f32], entries: &mut [[[u8; 64]; 2]]) -> (f32, f32) {
        let mut widest = 0;
        for [a, b, c, d] in query.as_chunks::<4>().0 {
            widest = widest.max(((a.abs() + b.abs()) + (c.abs() + d.abs())).to_bits());
        }
        let mut magnitudes = [0.0; LANES];
        for chunk in query.as_chunks::<LANES>().0 {
            magnitudes = std::array::from_fn(|i| magnitudes[i] + chunk[i].abs());
        }
        let step = f32::from_bits(widest) / ENTRY_MAX;
        let inverse = inverse(step);
        for (query, line) in query.as_chunks::<CODE_ALIGN>().0.iter().zip(entries) {
            for (group, values) in query.as_chunks::<4>().0.iter().enumerate() {
                // An entry adds the magnitudes of the values whose sign the half byte agrees with.
                let gain = |entry: usize, bit: usize| {
                    let signed = values[bit] * if entry >> bit & 1 == 1 { 1.0 } else { -1.0 };
                    if signed > 0.0 { signed } else { 0.0 }
                };
                line[group % 2].as_chunks_mut::<16>().0[group / 2] =
                    std::array::from_fn(|e| nearest_byte(((gain(e, 0) + gain(e, 1)) + (gain(e, 2) + gain(e, 3))) * inverse));
                std::hint::black_box(());
            }
        }
        (step, fold_lanes(magnitudes))
    }

    /// Sets bit `i % 8` of byte `i / 8` when value `i` is at least zero, as −0.0 is.
    pub fn pack_signs(values: &[f32], out: &mut [u8]) {
        let pack = |eight: &[f32]| eight.iter().enumerate().fold(0, |byte, (i, &v)| byte | u8::from(v >= 0.0) << i);
        let (whole, rest) = values.as_chunks::<8>();
        for (eight, out) in whole.iter().zip(&mut *out) {
            *out = pack(eight);
        }
        if !rest.is_empty() {
            out[whole.len()] = pack(rest);
        }
    }
}
