//! A fast random rotation: sign flips and Hadamard transforms.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{LANES, load};

/// Sixteen floats in an instruction set's registers.
///
/// # Safety
/// The unsafe methods may be called only where the CPU has that instruction set.
pub(super) trait Lanes: Copy + FromBytes + IntoBytes + Immutable {
    #[inline(always)]
    fn load(values: &[f32; LANES]) -> Self {
        load(values.as_bytes())
    }

    #[inline(always)]
    fn store(self, values: &mut [f32; LANES]) {
        *values = load(self.as_bytes());
    }

    unsafe fn times(self, other: Self) -> Self;
    /// `(self + other, self − other)`
    unsafe fn butterfly(self, other: Self) -> (Self, Self);
    /// The steps of the transform that pair lanes 1, 2, 4 and 8 apart.
    unsafe fn transform(self) -> Self;
}

/// # Safety
/// The CPU must have the instruction set of `V`.
#[inline(always)]
pub(super) unsafe fn rotate<V: Lanes>(mut signs: &[[f32; LANES]], values: &mut [[f32; LANES]]) {
    let (len, span) = (values.len(), 1 << values.len().ilog2());
    let mut start = 0;
    // SAFETY: the caller's promise covers every call.
    unsafe {
        let scale = V::load(&[1.0 / ((span * LANES) as f32).sqrt(); LANES]);
        while let Some(signs) = signs.split_off(..len) {
            for (i, (values, signs)) in values.iter_mut().zip(signs).enumerate() {
                let signed = V::load(values).times(V::load(signs));
                (if (start..start + span).contains(&i) { signed.transform() } else { signed }).store(values);
            }
            let (part, mut apart) = (&mut values[start..start + span], 1);
            // Two steps at a time halve the loads and stores. The last is left over, to be scaled.
            while 8 * apart <= span {
                for i in 0..span / 4 {
                    let at = (i & !(apart - 1)) * 4 + (i & (apart - 1));
                    let (a, b) = V::load(&part[at]).butterfly(V::load(&part[at + apart]));
                    let (c, d) = V::load(&part[at + 2 * apart]).butterfly(V::load(&part[at + 3 * apart]));
                    let ((a, c), (b, d)) = (a.butterfly(c), b.butterfly(d));
                    a.store(&mut part[at]);
                    b.store(&mut part[at + apart]);
                    c.store(&mut part[at + 2 * apart]);
                    d.store(&mut part[at + 3 * apart]);
                }
                apart *= 4;
            }
            if 4 * apart == span {
                let (low, high) = part.split_at_mut(span / 2);
                mix_halves::<V>(low, None);
                mix_halves::<V>(high, None);
            }
            mix_halves(part, Some(scale));
            if span != len {
                mix_halves(values, Some(V::load(&[std::f32::consts::FRAC_1_SQRT_2; LANES])));
            }
            start = len - span - start;
        }
    }
}

/// # Safety
/// The CPU must have the instruction set of `V`.
#[inline(always)]
unsafe fn mix_halves<V: Lanes>(values: &mut [[f32; LANES]], scale: Option<V>) {
    debug_assert!(values.len().is_multiple_of(2));
    let (low, high) = values.split_at_mut(values.len() / 2);
    for (low, high) in low.iter_mut().zip(high) {
        // SAFETY: the caller's promise.
        unsafe {
            let (sum, difference) = V::load(low).butterfly(V::load(high));
            let (sum, difference) = match scale {
                Some(scale) => (sum.times(scale), difference.times(scale)),
                None => (sum, difference),
            };
            sum.store(low);
            difference.store(high);
        }
    }
}
