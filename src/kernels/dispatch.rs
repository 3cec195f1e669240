//! The entry to each hand-written kernel: it checks the operands, and calls the version for this CPU.

use super::hamming::code_bytes;
#[cfg(target_arch = "aarch64")]
use super::neon;
use super::panels::Panels;
use super::scan::{Block, Hits, Terms};
use super::tiles::{Chosen, QUAD};
use super::{Ahead, Kernel, LANES, Level, scalar};
#[cfg(target_arch = "x86_64")]
use super::{avx2, avx512};
use crate::types::Element;

/// Calls the function of this name in the kernel's own module.
macro_rules! dispatch {
    ($kernel:expr, $function:ident $(::<$($generic:tt),+>)? ($($argument:expr),*)) => {
        match $kernel.level() {
            Level::Scalar => scalar::$function$(::<$($generic),+>)?($($argument),*),
            // SAFETY: a `Kernel` of this level exists only if the CPU has the function's features.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { avx2::$function$(::<$($generic),+>)?($($argument),*) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { avx512::$function$(::<$($generic),+>)?($($argument),*) },
            // SAFETY: as above.
            #[cfg(target_arch = "aarch64")]
            #[allow(unused_unsafe, reason = "some are the scalar ones")]
            Level::Neon => unsafe { neon::$function$(::<$($generic),+>)?($($argument),*) },
        }
    };
}

impl Kernel {
    /// Sets bit `i % 8` of byte `i / 8` when value `i` is at least zero, as −0.0 is.
    pub fn pack_signs(self, values: &[f32], out: &mut [u8]) {
        dispatch!(self, pack_signs(values, out))
    }

    /// Replaces `out` with the indexes of the values that do not exceed `limit`. NaN does not.
    pub fn select(self, values: &[f32], limit: f32, out: &mut Vec<u32>) {
        out.clear();
        dispatch!(self, select(values, limit, 0, out))
    }

    #[inline]
    pub(super) fn sums<const SUM: u8>(self, element: Element, query: &[f32], row: &[u8]) -> [f32; 2] {
        assert_eq!(row.len(), element.row_bytes(query.len()));
        match element {
            Element::U8 => dispatch!(self, sums::<SUM, 0>(query, row)),
            Element::I8 => dispatch!(self, sums::<SUM, 1>(query, row)),
            Element::F16 => dispatch!(self, sums::<SUM, 2>(query, row)),
            Element::Bf16 => dispatch!(self, sums::<SUM, 3>(query, row)),
            Element::F32 => dispatch!(self, sums::<SUM, 4>(query, row)),
            Element::ScaledI8 => dispatch!(self, sums::<SUM, 5>(query, row)),
            Element::Q4 => dispatch!(self, sums::<SUM, 6>(query, row)),
        }
    }

    /// The number of bits in which each of `codes` differs from `query`, whose length is one of [`code_bytes`].
    pub fn hamming(self, query: &[u8], codes: &[u8], out: &mut [u16]) {
        assert!(query.len() == code_bytes(query.len() * 8) && codes.len() == query.len() * out.len());
        dispatch!(self, hamming(query, codes, out))
    }

    /// Appends `first` plus the index of each distance that does not exceed `limit`.
    pub fn select_codes(self, distances: &[u16], limit: u16, first: u32, out: &mut Vec<u32>) {
        dispatch!(self, select_codes(distances, limit, first, out))
    }

    /// Rotates `values`, whose length is a multiple of 32. Each round takes as many `signs` (±1), then a Hadamard
    /// transform of the largest power of two that fits: from the front in even rounds, from the back in odd ones.
    /// For other lengths the two halves are mixed as well, since the transforms may hardly overlap.
    pub fn rotate(self, signs: &[f32], values: &mut [f32]) {
        assert!(values.len().is_multiple_of(2 * LANES) && signs.len().is_multiple_of(values.len()));
        dispatch!(self, rotate(signs.as_chunks().0, values.as_chunks_mut().0))
    }

    /// As [`Kernel::byte_dots`], for panels packed two values to a byte. Returns false if they cannot be, or if this
    /// kernel would gain nothing by it.
    #[allow(unused_variables, unreachable_code, clippy::match_single_binding, reason = "only x86-64 gains")]
    pub(super) fn nibble_dots(self, panels: &Panels, chosen: Option<&[u32]>, points: &[i8], out: &mut [i32]) -> bool {
        let dots: unsafe fn(Chosen, &[i8], usize, &mut [i32]) = match self.level() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => avx2::nibble_dots,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => avx512::nibble_dots,
            _ => return false,
        };
        // SAFETY: a `Kernel` of this level exists only if the CPU has the function's features.
        panels.nibbles().map(|packed| unsafe { dots(Chosen(packed, chosen), points, panels.width(), out) }).is_some()
    }

    /// For each point in turn, its dot product with every vector of `panels`, whose bytes are below 128.
    pub(super) fn byte_dots(self, panels: Chosen, points: &[i8], width: usize, out: &mut [i32]) {
        assert!(width.is_multiple_of(QUAD) && panels.0.len().is_multiple_of(width * LANES));
        assert!(
            points.len().is_multiple_of(width)
                && out.len() == points.len() / width * panels.count(width / QUAD) * LANES
        );
        dispatch!(self, byte_dots(panels, points, width, out))
    }

    /// Hands `take` each sketch, and the dot product of its half bytes with the query's signed bytes.
    #[inline]
    pub(super) fn sketch_dots<'a>(
        self,
        query: &[[[u8; 64]; 2]],
        sketches: impl Iterator<Item = &'a [u8]>,
        take: impl FnMut(&[u8], i32),
    ) {
        dispatch!(self, sketch_dots(query, sketches, take))
    }

    #[inline]
    pub(super) fn scan_lanes(self, block: &Block, first: u32, lanes: u16, terms: &Terms, hits: &mut Hits) {
        dispatch!(self, scan_lanes(block, first, lanes, terms, hits))
    }

    #[inline]
    pub(super) fn scan(self, blocks: &[u8], ahead: &mut Ahead, terms: &Terms, hits: &mut Hits) {
        debug_assert!(terms.table.as_ptr().addr().is_multiple_of(64), "a load from the table would straddle two lines");
        dispatch!(self, scan(blocks, ahead, terms, hits))
    }
}
