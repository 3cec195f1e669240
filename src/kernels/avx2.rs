//! Kernels for AVX2 with F16C.

use std::arch::x86_64::*;

use zerocopy::{IntoBytes, transmute};

use super::distance::{add_tail, each_group, element_of, sum};
use super::hamming::each_code;
use super::rotation::{self, Lanes};
use super::scan::{BLOCK_ROWS, Block, Hits, LINES_PER_FLUSH, Terms, each_block};
use super::tiles::{Chosen, QUAD, Tile, tiled_dots};
use super::{Ahead, LANES, load, push_set_bits, scalar};
use crate::types::{Element, q4};

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn widen<const ELEMENT: u8>(bytes: &[u8], scale: f32) -> __m256 {
    match element_of(ELEMENT) {
        Element::U8 => _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load(bytes)))),
        Element::I8 => _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load(bytes)))),
        Element::F16 => _mm256_cvtph_ps(load(bytes)),
        Element::Bf16 => _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(load(bytes)))),
        Element::F32 => load(bytes),
        Element::ScaledI8 => _mm256_mul_ps(widen::<1>(bytes, 1.0), _mm256_set1_ps(scale)),
        Element::Q4 => unreachable!("it is widened a block at a time"),
    }
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn widen_block(block: &q4::Block) -> [[__m256; 2]; 2] {
    let ((step, levels), numbers) = (q4::step_and_levels(block), load(block));
    let sixteen = |numbers| {
        let chosen = _mm_shuffle_epi8(load(levels.as_bytes()), _mm_and_si128(numbers, _mm_set1_epi8(15)));
        [widen::<5>(chosen.as_bytes(), step), widen::<5>(&chosen.as_bytes()[8..], step)]
    };
    [sixteen(numbers), sixteen(_mm_srli_epi16::<4>(numbers))]
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn fold_lanes([low, high]: [__m256; 2]) -> f32 {
    let eight = _mm256_add_ps(low, high);
    let four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps::<1>(eight));
    let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
}

#[target_feature(enable = "avx2,f16c")]
pub fn sums<const SUM: u8, const ELEMENT: u8>(query: &[f32], row: &[u8]) -> [f32; 2] {
    let size = element_of(ELEMENT).size();
    let [mut first, mut second] = [[_mm256_setzero_ps(); 2]; 2];
    let add = |query: &[f32; LANES], row: [__m256; 2]| {
        for half in 0..2 {
            let (q, x) = (load(query[half * 8..].as_bytes()), row[half]);
            let (a, b) = if SUM == sum::SQUARED_GAP { (_mm256_sub_ps(q, x), _mm256_sub_ps(q, x)) } else { (q, x) };
            first[half] = _mm256_add_ps(first[half], _mm256_mul_ps(a, b));
            if SUM == sum::DOT_AND_SQUARE {
                second[half] = _mm256_add_ps(second[half], _mm256_mul_ps(x, x));
            }
        }
    };
    let halves = |bytes: &[u8], scale| [widen::<ELEMENT>(bytes, scale), widen::<ELEMENT>(&bytes[8 * size..], scale)];
    each_group::<ELEMENT, _>(query, row, halves, |block| widen_block(block), add);
    add_tail::<SUM, ELEMENT>([fold_lanes(first), fold_lanes(second)], query, row)
}

#[inline]
#[target_feature(enable = "avx2")]
fn tile<const N: usize, const PANELS: usize>((points, panels): Tile<N, PANELS>) -> [[[i32; LANES]; PANELS]; N] {
    let ones = _mm256_set1_epi16(1);
    let mut sums = [[[_mm256_setzero_si256(); 2]; PANELS]; N];
    for quad in 0..points[0].len() {
        for (point, sums) in points.iter().zip(&mut sums) {
            let values = _mm256_set1_epi32(i32::from_le_bytes(point[quad]));
            for (panel, sums) in panels.iter().zip(sums) {
                for (half, sum) in sums.iter_mut().enumerate() {
                    let pairs = _mm256_maddubs_epi16(load(&panel[quad][half * 32..]), values);
                    *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pairs, ones));
                }
            }
        }
    }
    load(sums.as_bytes())
}

#[target_feature(enable = "avx2")]
pub fn byte_dots(panels: Chosen, points: &[i8], width: usize, out: &mut [i32]) {
    tiled_dots!(tile, 4 by 1, panels, points, width / QUAD, out)
}

/// Sums by row, in order, from 16-bit sums whose halves belong to the same rows. `both` has an even row's sum plus
/// 256 times the next row's, modulo 2¹⁶; `odd` has the odd rows' alone.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn sums_by_row(both: __m256i, odd: __m256i) -> [__m256i; 2] {
    let halves = |v| _mm_add_epi16(_mm256_castsi256_si128(v), _mm256_extracti128_si256::<1>(v));
    let (both, odd) = (halves(both), halves(odd));
    let even = _mm_sub_epi16(both, _mm_slli_epi16::<8>(odd));
    [_mm256_cvtepu16_epi32(_mm_unpacklo_epi16(even, odd)), _mm256_cvtepu16_epi32(_mm_unpackhi_epi16(even, odd))]
}

#[inline]
#[target_feature(enable = "avx2")]
fn block_sums(table: &[[[u8; 64]; 2]], lines: &[[u8; 64]]) -> [u32; BLOCK_ROWS] {
    let nibble = _mm256_set1_epi8(15);
    let look_up = |codes: __m256i, low: &[u8], high: &[u8]| {
        let low = _mm256_shuffle_epi8(load(low), _mm256_and_si256(codes, nibble));
        _mm256_add_epi8(low, _mm256_shuffle_epi8(load(high), _mm256_and_si256(_mm256_srli_epi16::<4>(codes), nibble)))
    };
    let mut sums = [_mm256_setzero_si256(); 2];
    for (lines, table) in lines.chunks(LINES_PER_FLUSH).zip(table.chunks(LINES_PER_FLUSH)) {
        let [mut both, mut odd] = [_mm256_setzero_si256(); 2];
        for (line, [low, high]) in lines.iter().zip(table) {
            let four =
                _mm256_add_epi8(look_up(load(line), low, high), look_up(load(&line[32..]), &low[32..], &high[32..]));
            both = _mm256_add_epi16(both, four);
            odd = _mm256_add_epi16(odd, _mm256_srli_epi16::<8>(four));
        }
        let [first, second] = sums_by_row(both, odd);
        sums = [_mm256_add_epi32(sums[0], first), _mm256_add_epi32(sums[1], second)];
    }
    transmute!(sums)
}

#[target_feature(enable = "avx2")]
pub fn scan_lanes(block: &Block, first: u32, lanes: u16, terms: &Terms, hits: &mut Hits) {
    block.report_sums(lanes, &block_sums(terms.table, block.lines), first, terms, hits);
}

#[target_feature(enable = "avx2")]
pub fn scan(blocks: &[u8], ahead: &mut Ahead, terms @ &Terms { table, .. }: &Terms, hits: &mut Hits) {
    let estimate = |block: &Block| {
        let sums: [__m256i; 2] = transmute!(block_sums(table, block.lines));
        let mut estimates = [_mm256_setzero_ps(); 2];
        let mut passed = 0;
        for half in 0..2 {
            let scalars = load(&block.scalars[half * 32..]);
            let offsets = _mm256_castsi256_ps(_mm256_and_si256(scalars, _mm256_set1_epi32(-1 << 16)));
            let sloped = _mm256_mul_ps(_mm256_set1_ps(terms.slope), _mm256_cvtepi32_ps(sums[half]));
            let term = _mm256_mul_ps(
                _mm256_castsi256_ps(_mm256_slli_epi32::<16>(scalars)),
                _mm256_add_ps(sloped, _mm256_set1_ps(terms.intercept)),
            );
            estimates[half] = _mm256_add_ps(_mm256_add_ps(offsets, _mm256_set1_ps(terms.base)), term);
            let within = _mm256_cmp_ps::<_CMP_NGT_UQ>(estimates[half], _mm256_set1_ps(terms.limit));
            passed |= _mm256_movemask_ps(within).cast_unsigned() << (half * 8);
        }
        (passed, transmute!(estimates))
    };
    each_block(table.len(), blocks, ahead, estimate, |block, passed, least| block.report(passed, least, terms, hits));
}

#[target_feature(enable = "popcnt")]
pub fn hamming(query: &[u8], codes: &[u8], out: &mut [u16]) {
    each_code(query, codes, out, |i| i);
}

#[target_feature(enable = "avx2")]
pub fn select(values: &[f32], limit: f32, mut first: u32, out: &mut Vec<u32>) {
    let (whole, rest) = values.as_chunks::<32>();
    for chunk in whole {
        let passed = |i: usize| {
            let within = _mm256_cmp_ps::<_CMP_NGT_UQ>(load(chunk[i..].as_bytes()), _mm256_set1_ps(limit));
            _mm256_movemask_ps(within).cast_unsigned() << i
        };
        push_set_bits(passed(0) | passed(8) | passed(16) | passed(24), first, out);
        first += 32;
    }
    scalar::select(rest, limit, first, out);
}

#[target_feature(enable = "avx2")]
pub fn select_codes(distances: &[u16], limit: u16, mut first: u32, out: &mut Vec<u32>) {
    let (whole, rest) = distances.as_chunks::<32>();
    for chunk in whole {
        let passed = |i: usize| {
            let excess = _mm256_subs_epu16(load(chunk[i..].as_bytes()), _mm256_set1_epi16(limit.cast_signed()));
            _mm256_cmpeq_epi16(excess, _mm256_setzero_si256())
        };
        let bytes = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packs_epi16(passed(0), passed(16)));
        push_set_bits(_mm256_movemask_epi8(bytes).cast_unsigned(), first, out);
        first += 32;
    }
    scalar::select_codes(rest, limit, first, out);
}

#[target_feature(enable = "avx2")]
pub fn pack_signs(values: &[f32], out: &mut [u8]) {
    let (whole, rest) = values.as_chunks::<8>();
    for (eight, out) in whole.iter().zip(&mut *out) {
        *out = _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_GE_OQ>(load(eight.as_bytes()), _mm256_setzero_ps())) as u8;
    }
    scalar::pack_signs(rest, &mut out[whole.len()..]);
}

impl Lanes for [__m256; 2] {
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn times(self, other: Self) -> Self {
        [_mm256_mul_ps(self[0], other[0]), _mm256_mul_ps(self[1], other[1])]
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn butterfly(self, other: Self) -> (Self, Self) {
        (
            [_mm256_add_ps(self[0], other[0]), _mm256_add_ps(self[1], other[1])],
            [_mm256_sub_ps(self[0], other[0]), _mm256_sub_ps(self[1], other[1])],
        )
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn transform(self) -> Self {
        let eight = |v| {
            let v = _mm256_blend_ps::<0xaa>(
                _mm256_add_ps(v, _mm256_permute_ps::<0xb1>(v)),
                _mm256_sub_ps(_mm256_permute_ps::<0xb1>(v), v),
            );
            let v = _mm256_blend_ps::<0xcc>(
                _mm256_add_ps(v, _mm256_permute_ps::<0x4e>(v)),
                _mm256_sub_ps(_mm256_permute_ps::<0x4e>(v), v),
            );
            let other = _mm256_permute2f128_ps::<1>(v, v);
            _mm256_blend_ps::<0xf0>(_mm256_add_ps(v, other), _mm256_sub_ps(other, v))
        };
        let (low, high) = (eight(self[0]), eight(self[1]));
        [_mm256_add_ps(low, high), _mm256_sub_ps(low, high)]
    }
}

#[target_feature(enable = "avx2")]
pub fn rotate(signs: &[[f32; LANES]], values: &mut [[f32; LANES]]) {
    // SAFETY: this function has the instruction set.
    unsafe { rotation::rotate::<[__m256; 2]>(signs, values) }
}

/// Sums of four products of half bytes, in 16 bits: each byte's low half with `low`, and its high half with `high`.
#[inline]
#[target_feature(enable = "avx2")]
fn half_products(bytes: __m256i, low: __m256i, high: __m256i) -> __m256i {
    let half = |bytes| _mm256_and_si256(bytes, _mm256_set1_epi8(15));
    _mm256_add_epi16(
        _mm256_maddubs_epi16(half(bytes), low),
        _mm256_maddubs_epi16(half(_mm256_srli_epi16::<4>(bytes)), high),
    )
}

#[target_feature(enable = "avx2")]
pub fn sketch_dots<'a>(query: &[[[u8; 64]; 2]], all: impl Iterator<Item = &'a [u8]>, mut take: impl FnMut(&[u8], i32)) {
    for sketch in all {
        let mut sums = _mm256_setzero_si256();
        for (line, [low, high]) in sketch.as_chunks::<64>().0.iter().zip(query) {
            let products = |at: usize| half_products(load(&line[at..]), load(&low[at..]), load(&high[at..]));
            let both = _mm256_add_epi16(products(0), products(32));
            sums = _mm256_add_epi32(sums, _mm256_madd_epi16(both, _mm256_set1_epi16(1)));
        }
        let four = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256::<1>(sums));
        let two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));
        take(sketch, _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_shuffle_epi32::<1>(two))));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn nibble_tile<const N: usize, const PANELS: usize>(
    (points, panels): Tile<N, PANELS, 8>,
) -> [[[i32; LANES]; PANELS]; N] {
    /// The lines whose products can be added in 16 bits.
    const RUN: usize = 4;
    let (mut sums, lines) = ([[[_mm256_setzero_si256(); 2]; PANELS]; N], points[0].len());
    for start in (0..lines).step_by(RUN) {
        let mut short = [[[_mm256_setzero_si256(); 2]; PANELS]; N];
        for line in start..lines.min(start + RUN) {
            for (point, short) in points.iter().zip(&mut short) {
                let quad = |at: usize| _mm256_set1_epi32(load(&point[line][at..]));
                for (panel, short) in panels.iter().zip(short) {
                    for (half, sum) in short.iter_mut().enumerate() {
                        *sum =
                            _mm256_add_epi16(*sum, half_products(load(&panel[line][half * 32..]), quad(0), quad(QUAD)));
                    }
                }
            }
        }
        for (sum, short) in
            sums.as_flattened_mut().as_flattened_mut().iter_mut().zip(short.as_flattened().as_flattened())
        {
            *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(*short, _mm256_set1_epi16(1)));
        }
    }
    load(sums.as_bytes())
}

#[target_feature(enable = "avx2")]
pub fn nibble_dots(panels: Chosen, points: &[i8], width: usize, out: &mut [i32]) {
    tiled_dots!(nibble_tile, 4 by 1, panels, points, width / (2 * QUAD), out)
}
