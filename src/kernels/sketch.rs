//! Distance estimates from sketches: vectors rounded to four bits a value.
//!
//! Of `n` values, byte `i` holds value `i` in its low half and value `i + n/2` in its high half. A half byte `h` stands
//! for `(h − 7.5) · step`. The offset, the step and the error follow the values.

use half::bf16;
use zerocopy::little_endian::{F32, U16};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::lines::Lines;
use super::portable::{nearest, portable};
use super::{Kernel, Points};

const MIDDLE: f32 = 7.5;
/// The step that rounds normal values best, in their deviation (Max, 1960).
const STEP: f32 = 0.335;
/// The squared length of the error that this leaves, as a share of the vector's own.
pub const SKETCH_ERROR: f32 = 0.0115;

/// For a vector `x`, rounded to `y`.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Scalars {
    /// `2 x·y − |x|²`. With it, the error of an estimate for `q` is `2 (q − x)·(x − y)`: small for near rows.
    offset: F32,
    step: U16,
    /// `|x − y|`
    error: U16,
}

fn widened(half: U16) -> f32 {
    f32::from_bits(u32::from(half.get()) << 16)
}

/// The size of the sketch of `width` values.
pub const fn sketch_bytes(width: usize) -> usize {
    width / 2 + size_of::<Scalars>()
}

portable! {
    fn round_to_halves(inverse: f32, values: &[f32], halves: &mut [f32]) {
        for (half, value) in halves.iter_mut().zip(values) {
            *half = nearest((value * inverse + MIDDLE).clamp(0.0, 15.0)) as f32;
        }
    }
}

impl Kernel {
    /// Appends the sketch of `vector`. One that is not `faithful` to its row gets an error that rules nothing out.
    pub fn sketch(self, vector: &[f32], faithful: bool, out: &mut Vec<u8>) {
        let (square, mut rounded) = (self.dot(vector, vector), vec![0.0; vector.len()]);
        let step = bf16::from_f32(STEP * (square / vector.len() as f32).sqrt());
        self.round_to_halves(if step.is_normal() { 1.0 / step.to_f32() } else { 0.0 }, vector, &mut rounded);
        let (low, high) = rounded.split_at(vector.len() / 2);
        out.extend(low.iter().zip(high).map(|(&low, &high)| (nearest(low) | nearest(high) << 4) as u8));
        rounded.iter_mut().for_each(|half| *half = (*half - MIDDLE) * step.to_f32());
        let error = if faithful { bf16::from_f32(self.squared_gap(vector, &rounded).sqrt()) } else { bf16::MAX };
        let offset = (2.0 * self.dot(vector, &rounded) - square).into();
        out.extend(Scalars { offset, step: step.to_bits().into(), error: error.to_bits().into() }.as_bytes());
    }
}

/// A query, ready to be compared with sketches.
#[derive(Debug, Default)]
pub struct SketchQuery {
    /// For each line of a sketch: the bytes to multiply its low halves by, then those for the high ones.
    integers: Lines,
    width: usize,
    weight: f32,
    bias: f32,
    square: f32,
    rounding_variance: f32,
}

impl SketchQuery {
    /// Takes one of `points`, whose squared length was `square` before it was rounded.
    pub fn fill(&mut self, points: &Points, point: usize, square: f32) {
        let (values, (scale, sum, _)) = (points.integers(point).as_bytes(), points.sizes[point]);
        self.integers.resize(values.len().next_multiple_of(128));
        self.integers.fill(0);
        let (low, high) = values.split_at(values.len() / 2);
        for ((low, high), out) in low.chunks(64).zip(high.chunks(64)).zip(self.integers.chunks_mut(128)) {
            out[..low.len()].copy_from_slice(low);
            out[64..][..high.len()].copy_from_slice(high);
        }
        self.rounding_variance = points.rounding_variance(point);
        (self.width, self.weight, self.bias, self.square) = (values.len(), -2.0 * scale, MIDDLE * sum as f32, square);
    }

    #[inline(always)]
    fn scalars(&self, sketch: &[u8]) -> Scalars {
        zerocopy::transmute!(sketch[self.width / 2..].as_chunks::<8>().0[0])
    }

    /// Replaces `out` with the squared distance to each of `sketches`, which are padded to whole lines.
    #[inline]
    pub fn estimate<'a>(&self, kernel: Kernel, sketches: impl Iterator<Item = &'a [u8]>, out: &mut Vec<f32>) {
        out.clear();
        kernel.sketch_dots(self.integers.as_chunks().0.as_chunks().0, sketches, |sketch, dot| {
            let Scalars { offset, step, .. } = self.scalars(sketch);
            let estimate = (self.square + offset.get()) + (self.weight * widened(step)) * (dot as f32 - self.bias);
            out.push(if estimate > 0.0 { estimate } else { 0.0 });
        });
    }

    /// The standard error of an estimate, for a sketch whose error has this squared length.
    #[inline]
    pub fn standard_error(&self, estimate: f32, error_square: f32) -> f32 {
        let width = self.width as f32;
        // The error grows with the true distance, which can be well above an estimate near zero.
        let of_sketch = error_square * (estimate + 16.0 * error_square / width) / width;
        2.0 * (of_sketch + self.rounding_variance * error_square / SKETCH_ERROR).sqrt()
    }

    /// The length of what rounding took from a sketch's vector.
    #[inline]
    pub fn error(&self, sketch: &[u8]) -> f32 {
        widened(self.scalars(sketch).error)
    }
}
