//! The inner loops, chosen for the CPU at run time.
//!
//! `scalar` defines every result. The others must match it bit for bit, so all sums are integer sums or
//! floating-point sums in one fixed order, and nothing uses fused multiply-add. `portable` holds loops that the
//! compiler vectorises well by itself; they are compiled once for each instruction set.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod columns;
mod counters;
mod dispatch;
mod distance;
mod hamming;
mod lines;
mod matrix;
#[cfg(target_arch = "aarch64")]
mod neon;
mod panels;
mod portable;
mod rotation;
mod scalar;
mod scan;
mod sets;
mod signatures;
mod sketch;
#[cfg(test)]
mod tests;
mod tiles;

pub(crate) use counters::{Bitmap, Counters, Picks};
pub use distance::{Measure, norm_f64};
pub use hamming::{WEIGHT_BITS, code_bytes};
pub use lines::Lines;
pub use matrix::Matrix;
pub use panels::{Panels, Points};
pub use scan::{BLOCK_ROWS, CODE_ALIGN, Cutoff, Hits, SignTable, block_bytes};
pub use sets::{distance_by_counts, set_distance};
pub use signatures::SIGNATURE_BITS;
pub use sketch::{SKETCH_ERROR, SketchQuery, sketch_bytes};

use crate::types::{Content, Error, Metric, Result};

/// Lanes of a floating-point sum, and vectors in a panel.
pub const LANES: usize = 16;

/// The environment variable that forces a kernel.
const FORCE: &str = "LSHDB_KERNEL";

/// An instruction set that this CPU is known to have. Every `unsafe` call in this module rests on that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Kernel(Level);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Level {
    Scalar,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

impl Level {
    #[inline]
    fn is_supported(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            let avx2 = || has!("avx2") && has!("f16c") && has!("popcnt");
            let core = || has!("avx512f") && has!("avx512bw") && has!("avx512vl");
            let extensions = || has!("avx512vnni") && has!("avx512vbmi") && has!("avx512vpopcntdq");
            self == Level::Scalar || (avx2() && (self == Level::Avx2 || (core() && extensions())))
        }
        #[cfg(not(target_arch = "x86_64"))]
        true
    }
}

impl Kernel {
    /// Whether each row lacks a direction, or is an empty text or set. Such a row is never hashed.
    pub(crate) fn are_zero(self, metric: Metric, rows: Content<'_>) -> impl Iterator<Item = bool> {
        (0..rows.len()).map(move |row| match rows {
            Content::Documents(documents) => documents[row].is_empty(),
            Content::Vectors(rows) => {
                metric == Metric::Cosine && self.largest_magnitude(rows.slice(row..row + 1).values()) == 0.0
            }
        })
    }

    /// The kernels that this CPU can run, slowest first.
    pub fn available() -> Vec<Kernel> {
        #[cfg(target_arch = "x86_64")]
        let levels = [Level::Scalar, Level::Avx2, Level::Avx512];
        #[cfg(target_arch = "aarch64")]
        let levels = [Level::Scalar, Level::Neon];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let levels = [Level::Scalar];
        levels.into_iter().filter(|level| level.is_supported()).map(Kernel).collect()
    }

    /// The level, for a call that is safe only if the CPU has it.
    #[inline(always)]
    fn level(self) -> Level {
        debug_assert!(self.0.is_supported());
        self.0
    }

    /// The fastest kernel, or the one that `LSHDB_KERNEL` names.
    pub fn chosen() -> Result<Kernel> {
        let available = Kernel::available();
        let forced = std::env::var_os(FORCE).filter(|name| !name.is_empty());
        let allowed = |kernel: &&Kernel| forced.as_ref().is_none_or(|name| name == kernel.name());
        available.iter().rfind(allowed).copied().ok_or_else(|| {
            let names: Vec<_> = available.iter().map(|kernel| kernel.name()).collect();
            Error::Input(format!("{FORCE} is {:?}, but this CPU runs {}", forced.unwrap_or_default(), names.join(", ")))
        })
    }

    /// The name that `LSHDB_KERNEL` takes.
    pub fn name(self) -> &'static str {
        match self.0 {
            Level::Scalar => "scalar",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => "avx512",
            #[cfg(target_arch = "aarch64")]
            Level::Neon => "neon",
        }
    }
}

/// Bytes that will be read soon. They can only be asked for, not read, so they may come before their checksum.
#[derive(Debug, Clone, Copy, Default)]
pub struct Ahead<'a>(&'a [u8]);

impl<'a> From<&'a [u8]> for Ahead<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Ahead(bytes)
    }
}

impl Ahead<'_> {
    /// The hardware follows anything longer by itself.
    const MOST_BYTES: usize = 16 << 10;

    /// Asks for them to be brought into the cache.
    #[inline(always)]
    pub fn fetch(self) {
        let bytes = &self.0[..self.0.len().min(Self::MOST_BYTES)];
        bytes.iter().step_by(64).chain(bytes.last()).for_each(|byte| prefetch_at(byte));
    }

    /// Asks for `lines` lines from `start` on, where one begins.
    #[inline(always)]
    pub fn fetch_whole(self, start: usize, lines: usize) {
        (0..lines).for_each(|line| prefetch_at(self.0.as_ptr().wrapping_add(start + 64 * line)));
    }

    /// Splits off the `count`th part of them, in whole lines.
    #[inline(always)]
    pub fn take_share(&mut self, count: usize) -> Self {
        let (share, rest) = self.0.split_at((self.0.len() / count) & !63);
        self.0 = rest;
        Ahead(share)
    }

    /// Asks for the next whole lines, if there are that many, and passes over them.
    #[inline(always)]
    fn fetch_lines(&mut self, count: usize) {
        if let Some(bytes) = self.0.split_off(..count * 64) {
            bytes.as_chunks::<64>().0.iter().for_each(|line| prefetch_at(line.as_ptr()));
        }
    }
}

/// Asks for all of `value`, but not for what it points to.
#[inline(always)]
pub fn prefetch_all<T>(value: &T) {
    (0..size_of::<T>() + 63)
        .step_by(64)
        .for_each(|at| prefetch_at(std::ptr::from_ref(value).cast::<u8>().wrapping_add(at)));
}

/// Asks for the line at any address.
#[inline(always)]
pub fn prefetch_at(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch cannot fault, and changes nothing.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// An unaligned load of the first bytes of a slice.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
fn load<T: zerocopy::FromBytes>(bytes: &[u8]) -> T {
    let bytes = &bytes[..size_of::<T>()];
    // SAFETY: the slice is as long as a `T`, and any bytes are a valid one.
    unsafe { bytes.as_ptr().cast::<T>().read_unaligned() }
}

/// Appends `first` plus the place of each bit that is set.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
fn push_set_bits(mut bits: u32, first: u32, out: &mut Vec<u32>) {
    while bits != 0 {
        out.push(first + bits.trailing_zeros());
        bits &= bits - 1;
    }
}
