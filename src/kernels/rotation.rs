//! A fast random rotation: sign flips and Hadamard transforms.

use super::{Kernel, LANES, dispatch};

/// Sixteen floats in an instruction set's registers.
///
/// # Safety
/// The methods may be called only where the CPU has that instruction set.
pub(super) trait Lanes: Copy {
    unsafe fn load(values: &[f32; LANES]) -> Self;
    unsafe fn store(self, values: &mut [f32; LANES]);
    unsafe fn times(self, other: Self) -> Self;
    /// `(self + other, self − other)`
    unsafe fn butterfly(self, other: Self) -> (Self, Self);
    /// The steps of the transform that pair lanes 1, 2, 4 and 8 apart.
    unsafe fn transform(self) -> Self;
}

impl Kernel {
    /// Rotates `values`, whose length is a multiple of 32. Each round takes as many `signs` (±1), then a Hadamard
    /// transform of the largest power of two that fits: from the front in even rounds, from the back in odd ones.
    /// For other lengths the two halves are mixed as well, since the transforms may hardly overlap.
    pub fn rotate(self, signs: &[f32], values: &mut [f32]) {
        assert!(values.len().is_multiple_of(2 * LANES) && signs.len().is_multiple_of(values.len()));
        dispatch!(self, rotate(signs.as_chunks().0, values.as_chunks_mut().0))
    }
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
