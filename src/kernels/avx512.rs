//! Kernels for AVX-512 with the BW, VL and VNNI extensions.

use std::arch::x86_64::*;

use zerocopy::{IntoBytes, transmute};

use super::LANES;
use super::avx2::{fold_lanes, load, sums_by_row};
use super::distance::{add_tail, element_of, sum};
use super::panels::{QUAD, tile_operands, tiled_dots};
use super::scan::{Block, Hit, LINES_PER_FLUSH, Sieve};
use crate::types::Element;

#[inline]
#[target_feature(enable = "avx512f")]
fn widen<const ELEMENT: u8>(bytes: &[u8]) -> __m512 {
    match element_of(ELEMENT) {
        Element::U8 => _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(load(bytes))),
        Element::I8 => _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(load(bytes))),
        Element::F16 => _mm512_cvtph_ps(load(bytes)),
        Element::Bf16 => _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(load(bytes)))),
        Element::F32 => load(bytes),
    }
}

#[target_feature(enable = "avx512f")]
pub fn sums<const SUM: u8, const ELEMENT: u8>(query: &[f32], row: &[u8]) -> [f32; 2] {
    let [mut first, mut second] = [_mm512_setzero_ps(); 2];
    for (query, row) in query.as_chunks::<LANES>().0.iter().zip(row.chunks_exact(LANES * element_of(ELEMENT).size())) {
        let (q, x) = (load(query.as_bytes()), widen::<ELEMENT>(row));
        let (a, b) = if SUM == sum::SQUARED_GAP { (_mm512_sub_ps(q, x), _mm512_sub_ps(q, x)) } else { (q, x) };
        first = _mm512_add_ps(first, _mm512_mul_ps(a, b));
        if SUM == sum::DOT_AND_SQUARE {
            second = _mm512_add_ps(second, _mm512_mul_ps(x, x));
        }
    }
    add_tail::<SUM, ELEMENT>([fold_lanes(transmute!(first)), fold_lanes(transmute!(second))], query, row)
}

#[inline]
#[target_feature(enable = "avx512f,avx512vnni")]
fn tile<const POINTS: usize, const PANELS: usize>(
    points: &[i8],
    panels: &[u8],
    width: usize,
) -> [[[i32; LANES]; PANELS]; POINTS] {
    let quads = width / QUAD;
    let (points, panels) = tile_operands::<POINTS, PANELS>(points, panels, width);
    let mut sums = [[_mm512_setzero_si512(); PANELS]; POINTS];
    for quad in 0..quads {
        for (point, sums) in points.iter().zip(&mut sums) {
            let values = _mm512_set1_epi32(i32::from_le_bytes(point[quad]));
            for (panel, sum) in panels.iter().zip(sums) {
                *sum = _mm512_dpbusd_epi32(*sum, load(&panel[quad]), values);
            }
        }
    }
    load(sums.as_bytes())
}

#[target_feature(enable = "avx512f,avx512vnni")]
pub fn byte_dots(panels: &[u8], points: &[i8], width: usize, out: &mut [i32]) {
    tiled_dots!(tile, 4 by 4, panels, points, width, out)
}

#[target_feature(enable = "avx512f,avx512bw")]
pub fn scan(table: &[[[u8; 64]; 2]], blocks: &[u8], sieve: Sieve, hits: &mut Vec<Hit>) {
    let nibble = _mm512_set1_epi8(15);
    let halves = |v| _mm256_add_epi16(_mm512_castsi512_si256(v), _mm512_extracti64x4_epi64::<1>(v));
    for block in Block::all(blocks, table.len()) {
        let mut sums = _mm512_setzero_si512();
        for (lines, table) in block.lines.chunks(LINES_PER_FLUSH).zip(table.chunks(LINES_PER_FLUSH)) {
            let [mut both, mut odd] = [_mm512_setzero_si512(); 2];
            for (line, [low, high]) in lines.iter().zip(table) {
                let codes = load(line);
                let low = _mm512_shuffle_epi8(load(low), _mm512_and_si512(codes, nibble));
                let high = _mm512_shuffle_epi8(load(high), _mm512_and_si512(_mm512_srli_epi16::<4>(codes), nibble));
                let two = _mm512_add_epi8(low, high);
                both = _mm512_add_epi16(both, two);
                odd = _mm512_add_epi16(odd, _mm512_srli_epi16::<8>(two));
            }
            sums = _mm512_add_epi32(sums, transmute!(sums_by_row(halves(both), halves(odd))));
        }
        let sloped = _mm512_mul_ps(_mm512_set1_ps(sieve.slope), _mm512_cvtepi32_ps(sums));
        let term = _mm512_mul_ps(load(block.factors), _mm512_add_ps(sloped, _mm512_set1_ps(sieve.intercept)));
        let estimates = _mm512_add_ps(load(block.offsets), term);
        let passed = _mm512_cmp_ps_mask::<_CMP_NGT_UQ>(estimates, _mm512_set1_ps(sieve.limit));
        if passed != 0 {
            block.report(passed.into(), &transmute!(estimates), hits);
        }
    }
}
