//! Kernels for NEON, which every aarch64 CPU has. Its dot-product instructions are not in stable Rust.

use std::arch::aarch64::*;

use zerocopy::{IntoBytes, transmute};

use super::distance::{add_tail, each_group, element_of, sum};
use super::rotation::{self, Lanes};
pub use super::scalar::{hamming, pack_signs};
use super::scan::{BLOCK_ROWS, Block, Hits, LINES_PER_FLUSH, Terms, each_block};
use super::tiles::{Chosen, QUAD, Tile, tiled_dots};
use super::{Ahead, LANES, load, push_set_bits, scalar};
use crate::types::{Element, q4};

/// Sixteen values of a row.
#[inline]
#[target_feature(enable = "neon")]
fn widen<const ELEMENT: u8>(bytes: &[u8], scale: f32) -> [float32x4_t; 4] {
    let signed = |shorts: [int16x8_t; 2]| {
        let [a, b] = shorts;
        [vmovl_s16(vget_low_s16(a)), vmovl_high_s16(a), vmovl_s16(vget_low_s16(b)), vmovl_high_s16(b)]
            .map(|v| vcvtq_f32_s32(v))
    };
    match element_of(ELEMENT) {
        Element::U8 => signed([0, 8].map(|at| vreinterpretq_s16_u16(vmovl_u8(load(&bytes[at..]))))),
        Element::I8 => signed([0, 8].map(|at| vmovl_s8(load(&bytes[at..])))),
        Element::ScaledI8 => widen::<1>(bytes, 1.0).map(|v| vmulq_n_f32(v, scale)),
        // The bits of a finite half, moved up, are those of a float that is 2¹¹² times too small.
        Element::F16 => [0, 8, 16, 24].map(|at| {
            let moved = vshrq_n_s32::<3>(vshll_n_s16::<16>(load(&bytes[at..])));
            let bits = vandq_s32(moved, vdupq_n_s32(0x8fff_e000_u32.cast_signed()));
            vmulq_n_f32(vreinterpretq_f32_s32(bits), f32::from_bits(239 << 23))
        }),
        Element::Bf16 => [0, 8, 16, 24].map(|at| vreinterpretq_f32_u32(vshll_n_u16::<16>(load(&bytes[at..])))),
        Element::F32 => load(bytes),
        Element::Q4 => unreachable!("it is widened a block at a time"),
    }
}

#[inline]
#[target_feature(enable = "neon")]
fn widen_block(block: &q4::Block) -> [[float32x4_t; 4]; 2] {
    let ((step, levels), numbers) = (q4::step_and_levels(block), load(block));
    let sixteen = |numbers| widen::<5>(vqtbl1q_u8(load(levels.as_bytes()), numbers).as_bytes(), step);
    [sixteen(vandq_u8(numbers, vdupq_n_u8(15))), sixteen(vshrq_n_u8::<4>(numbers))]
}

#[inline]
#[target_feature(enable = "neon")]
fn fold_lanes([a, b, c, d]: [float32x4_t; 4]) -> f32 {
    let four = vaddq_f32(vaddq_f32(a, c), vaddq_f32(b, d));
    vpadds_f32(vadd_f32(vget_low_f32(four), vget_high_f32(four)))
}

#[target_feature(enable = "neon")]
pub fn sums<const SUM: u8, const ELEMENT: u8>(query: &[f32], row: &[u8]) -> [f32; 2] {
    let [mut first, mut second] = [[vdupq_n_f32(0.0); 4]; 2];
    let add = |query: &[f32; LANES], row: [float32x4_t; 4]| {
        for (i, (q, x)) in load::<[float32x4_t; 4]>(query.as_bytes()).into_iter().zip(row).enumerate() {
            let (a, b) = if SUM == sum::SQUARED_GAP { (vsubq_f32(q, x), vsubq_f32(q, x)) } else { (q, x) };
            first[i] = vaddq_f32(first[i], vmulq_f32(a, b));
            if SUM == sum::DOT_AND_SQUARE {
                second[i] = vaddq_f32(second[i], vmulq_f32(x, x));
            }
        }
    };
    each_group::<ELEMENT, _>(
        query,
        row,
        |bytes, scale| widen::<ELEMENT>(bytes, scale),
        |block| widen_block(block),
        add,
    );
    add_tail::<SUM, ELEMENT>([fold_lanes(first), fold_lanes(second)], query, row)
}

#[inline]
#[target_feature(enable = "neon")]
fn tile<const N: usize, const PANELS: usize>((points, panels): Tile<N, PANELS>) -> [[[i32; LANES]; PANELS]; N] {
    let mut sums = [[[vdupq_n_s32(0); 4]; PANELS]; N];
    for quad in 0..points[0].len() {
        for (point, sums) in points.iter().zip(&mut sums) {
            let values = vreinterpretq_s8_s32(vdupq_n_s32(i32::from_le_bytes(point[quad])));
            for (panel, sums) in panels.iter().zip(sums) {
                for (sum, four) in sums.iter_mut().zip(load::<[int8x16_t; 4]>(&panel[quad])) {
                    // Panel values are below 128, so a pair of products fits 16 bits.
                    let pairs =
                        vpaddq_s16(vmull_s8(vget_low_s8(four), vget_low_s8(values)), vmull_high_s8(four, values));
                    *sum = vpadalq_s16(*sum, pairs);
                }
            }
        }
    }
    load(sums.as_bytes())
}

#[target_feature(enable = "neon")]
pub fn byte_dots(panels: Chosen, points: &[i8], width: usize, out: &mut [i32]) {
    tiled_dots!(tile, 4 by 1, panels, points, width / QUAD, out)
}

/// A bit for each of sixteen values that does not exceed the limit.
#[inline]
#[target_feature(enable = "neon")]
fn within(values: [float32x4_t; 4], limit: f32) -> u32 {
    let places: [uint32x4_t; 4] = transmute!(std::array::from_fn::<u32, LANES, _>(|i| 1 << i));
    let [a, b, c, d] = std::array::from_fn(|i| vbicq_u32(places[i], vcgtq_f32(values[i], vdupq_n_f32(limit))));
    vaddvq_u32(vorrq_u32(vorrq_u32(a, b), vorrq_u32(c, d)))
}

#[inline]
#[target_feature(enable = "neon")]
fn block_sums(table: &[[[u8; 64]; 2]], lines: &[[u8; 64]]) -> [u32; BLOCK_ROWS] {
    let mut sums = [vdupq_n_u32(0); 4];
    for (lines, table) in lines.chunks(LINES_PER_FLUSH).zip(table.chunks(LINES_PER_FLUSH)) {
        let [mut front, mut back] = [vdupq_n_u16(0); 2];
        for (line, [low, high]) in lines.iter().zip(table) {
            let two = |at: usize| {
                let codes = load(&line[at..]);
                vaddq_u8(
                    vqtbl1q_u8(load(&low[at..]), vandq_u8(codes, vdupq_n_u8(15))),
                    vqtbl1q_u8(load(&high[at..]), vshrq_n_u8::<4>(codes)),
                )
            };
            for four in [vaddq_u8(two(0), two(16)), vaddq_u8(two(32), two(48))] {
                (front, back) = (vaddw_u8(front, vget_low_u8(four)), vaddw_high_u8(back, four));
            }
        }
        let [a, b, c, d] = sums;
        sums = [
            vaddw_u16(a, vget_low_u16(front)),
            vaddw_high_u16(b, front),
            vaddw_u16(c, vget_low_u16(back)),
            vaddw_high_u16(d, back),
        ];
    }
    transmute!(sums)
}

#[target_feature(enable = "neon")]
pub fn scan_lanes(block: &Block, first: u32, lanes: u16, terms: &Terms, hits: &mut Hits) {
    block.report_sums(lanes, &block_sums(terms.table, block.lines), first, terms, hits);
}

#[target_feature(enable = "neon")]
pub fn scan(blocks: &[u8], ahead: &mut Ahead, terms @ &Terms { table, .. }: &Terms, hits: &mut Hits) {
    let estimate = |block: &Block| {
        let sums: [uint32x4_t; 4] = transmute!(block_sums(table, block.lines));
        let scalars: [uint32x4_t; 4] = load(block.scalars);
        let least = std::array::from_fn(|i| {
            let offsets = vreinterpretq_f32_u32(vandq_u32(scalars[i], vdupq_n_u32(0xffff_0000)));
            let sloped = vaddq_f32(vmulq_n_f32(vcvtq_f32_u32(sums[i]), terms.slope), vdupq_n_f32(terms.intercept));
            vaddq_f32(
                vaddq_f32(offsets, vdupq_n_f32(terms.base)),
                vmulq_f32(vreinterpretq_f32_u32(vshlq_n_u32::<16>(scalars[i])), sloped),
            )
        });
        (within(least, terms.limit), transmute!(least))
    };
    each_block(table.len(), blocks, ahead, estimate, |block, passed, least| block.report(passed, least, terms, hits));
}

#[target_feature(enable = "neon")]
pub fn select(values: &[f32], limit: f32, mut first: u32, out: &mut Vec<u32>) {
    let (whole, rest) = values.as_chunks::<LANES>();
    for chunk in whole {
        push_set_bits(within(load(chunk.as_bytes()), limit), first, out);
        first += LANES as u32;
    }
    scalar::select(rest, limit, first, out);
}

#[target_feature(enable = "neon")]
pub fn select_codes(distances: &[u16], limit: u16, mut first: u32, out: &mut Vec<u32>) {
    let ((whole, rest), places) = (distances.as_chunks::<8>(), transmute!([1u16, 2, 4, 8, 16, 32, 64, 128]));
    for chunk in whole {
        push_set_bits(
            vaddvq_u16(vandq_u16(vcleq_u16(load(chunk.as_bytes()), vdupq_n_u16(limit)), places)).into(),
            first,
            out,
        );
        first += 8;
    }
    scalar::select_codes(rest, limit, first, out);
}

impl Lanes for [float32x4_t; 4] {
    #[inline]
    #[target_feature(enable = "neon")]
    unsafe fn times(self, other: Self) -> Self {
        std::array::from_fn(|i| vmulq_f32(self[i], other[i]))
    }

    #[inline]
    #[target_feature(enable = "neon")]
    unsafe fn butterfly(self, other: Self) -> (Self, Self) {
        (std::array::from_fn(|i| vaddq_f32(self[i], other[i])), std::array::from_fn(|i| vsubq_f32(self[i], other[i])))
    }

    #[inline]
    #[target_feature(enable = "neon")]
    unsafe fn transform(self) -> Self {
        let signs: [float32x4_t; 2] = transmute!([1f32, -1.0, 1.0, -1.0, 1.0, 1.0, -1.0, -1.0]);
        let [a, b, c, d] = self.map(|v| {
            let v = vaddq_f32(vrev64q_f32(v), vmulq_f32(v, signs[0]));
            vaddq_f32(vextq_f32::<2>(v, v), vmulq_f32(v, signs[1]))
        });
        let [a, b, c, d] = [vaddq_f32(a, b), vsubq_f32(a, b), vaddq_f32(c, d), vsubq_f32(c, d)];
        [vaddq_f32(a, c), vaddq_f32(b, d), vsubq_f32(a, c), vsubq_f32(b, d)]
    }
}

#[target_feature(enable = "neon")]
pub fn rotate(signs: &[[f32; LANES]], values: &mut [[f32; LANES]]) {
    // SAFETY: this function has the instruction set.
    unsafe { rotation::rotate::<[float32x4_t; 4]>(signs, values) }
}

#[target_feature(enable = "neon")]
pub fn sketch_dots<'a>(query: &[[[u8; 64]; 2]], all: impl Iterator<Item = &'a [u8]>, mut take: impl FnMut(&[u8], i32)) {
    for sketch in all {
        let mut sums = vdupq_n_s32(0);
        for (line, [low, high]) in sketch.as_chunks::<64>().0.iter().zip(query) {
            // Sixteen products of a half byte and a byte fit 16 bits.
            let mut products = vdupq_n_s16(0);
            for at in [0, 16, 32, 48] {
                let bytes = load(&line[at..]);
                for (halves, by) in [(vandq_u8(bytes, vdupq_n_u8(15)), low), (vshrq_n_u8::<4>(bytes), high)] {
                    let (halves, by) = (vreinterpretq_s8_u8(halves), load(&by[at..]));
                    products = vmlal_high_s8(vmlal_s8(products, vget_low_s8(halves), vget_low_s8(by)), halves, by);
                }
            }
            sums = vpadalq_s16(sums, products);
        }
        take(sketch, vaddvq_s32(sums));
    }
}
