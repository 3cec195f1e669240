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

                match self.level() {
                    super::Level::Scalar => plain($($argument),*),
                    #[cfg(target_arch = "aarch64")]
                    super::Level::Neon => plain($($argument),*),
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

/// The nearest integer to a small value, ties to even. Adding 1.5·2²³ leaves it in the low bits; a cast, which
/// saturates, does not vectorise.
#[inline(always)]
pub(super) fn nearest(value: f32) -> i32 {
    (value + 12_582_912.0).to_bits().cast_signed().wrapping_sub(0x4b40_0000)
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

/// `offset + (weight · scale) · (dot − bias)` for each dot product.
#[inline(always)]
pub(super) fn scale_dots(dots: &[i32], bias: i32, weight: f32, scales: &[f32], offsets: &[f32], out: &mut [f32]) {
    for (((out, dot), scale), offset) in out.iter_mut().zip(dots).zip(scales).zip(offsets) {
        *out = offset + (weight * scale) * dot.wrapping_sub(bias) as f32;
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

    /// Rounds `values` to integers within `±range`. Returns the step between them, their sum, and that of their squares.
    pub(super) fn quantise(values: &[f32], range: f32, out: &mut [i8]) -> (f32, i32, i32) {
        let step = largest(values) / range;
        let (inverse, mut sum, mut square) = (inverse(step), 0i32, 0i32);
        for (out, value) in out.iter_mut().zip(values) {
            let integer = nearest(value * inverse);
            (*out, sum, square) = (integer as i8, sum.wrapping_add(integer), square.wrapping_add(integer.wrapping_mul(integer)));
        }
        (step, sum, square)
    }

    /// Subtracts `centroid` from `values`. Returns lane sums over what is left: of its squares, of its magnitudes, and of
    /// `centroid` with its signs. The length is a multiple of 16.
    pub fn take_residual(centroid: &[f32], values: &mut [f32]) -> [f32; 3] {
        let mut sums = [[0.0; LANES]; 3];
        for (values, centroid) in values.as_chunks_mut::<LANES>().0.iter_mut().zip(centroid.as_chunks::<LANES>().0) {
            let residual: [f32; LANES] = std::array::from_fn(|i| values[i] - centroid[i]);
            sums[0] = std::array::from_fn(|i| sums[0][i] + residual[i] * residual[i]);
            sums[1] = std::array::from_fn(|i| sums[1][i] + residual[i].abs());
            sums[2] = std::array::from_fn(|i| sums[2][i] + if residual[i] >= 0.0 { centroid[i] } else { -centroid[i] });
            *values = residual;
        }
        sums.map(fold_lanes)
    }

    /// Adds `scale` times each of `integers` to `sums`.
    pub(super) fn add_scaled(integers: &[i8], scale: f32, sums: &mut [f32]) {
        sums.iter_mut().zip(integers).for_each(|(sum, &integer)| *sum += f32::from(integer) * scale);
    }

    pub(super) fn scale_dots(dots: &[i32], bias: i32, weight: f32, scales: &[f32], offsets: &[f32], out: &mut [f32]) {
        self::scale_dots(dots, bias, weight, scales, offsets, out);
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
                    std::array::from_fn(|e| nearest(((gain(e, 0) + gain(e, 1)) + (gain(e, 2) + gain(e, 3))) * inverse) as u8);
                std::hint::black_box(());
            }
        }
        (step, fold_lanes(magnitudes))
    }
}
