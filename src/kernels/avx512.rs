//! Kernels for AVX-512 as Ice Lake, Zen 4 and their successors have it: with VNNI, VBMI and VPOPCNTDQ.

use std::arch::x86_64::*;

use zerocopy::{FromBytes, IntoBytes, transmute};

pub use super::avx2::pack_signs;
use super::avx2::{fold_lanes, sums_by_row};
use super::distance::{add_tail, each_group, element_of, sum};
use super::hamming::each_code;
use super::rotation::{self, Lanes};
use super::scan::{Block, Hits, LINES_PER_FLUSH, Terms, each_block};
use super::tiles::{Chosen, QUAD, Tile, tiled_dots};
use super::{Ahead, LANES, load, scalar};
use crate::types::{Element, q4};

#[inline]
#[target_feature(enable = "avx512f")]
fn widen<const ELEMENT: u8>(bytes: &[u8], scale: f32) -> __m512 {
    match element_of(ELEMENT) {
        Element::U8 => _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(load(bytes))),
        Element::I8 => _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(load(bytes))),
        Element::F16 => _mm512_cvtph_ps(load(bytes)),
        Element::Bf16 => _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(load(bytes)))),
        Element::F32 => load(bytes),
        Element::ScaledI8 => _mm512_mul_ps(widen::<1>(bytes, 1.0), _mm512_set1_ps(scale)),
        Element::Q4 => unreachable!("it is widened a block at a time"),
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn widen_block(block: &q4::Block) -> [__m512; 2] {
    let (step, levels) = q4::step_and_levels(block);
    let (levels, numbers) = (widen::<5>(levels.as_bytes(), step), _mm512_cvtepu8_epi32(load(block)));
    [_mm512_permutexvar_ps(numbers, levels), _mm512_permutexvar_ps(_mm512_srli_epi32::<4>(numbers), levels)]
}

#[target_feature(enable = "avx512f")]
pub fn sums<const SUM: u8, const ELEMENT: u8>(query: &[f32], row: &[u8]) -> [f32; 2] {
    let [mut first, mut second] = [_mm512_setzero_ps(); 2];
    let add = |query: &[f32; LANES], x| {
        let q = load(query.as_bytes());
        let (a, b) = if SUM == sum::SQUARED_GAP { (_mm512_sub_ps(q, x), _mm512_sub_ps(q, x)) } else { (q, x) };
        first = _mm512_add_ps(first, _mm512_mul_ps(a, b));
        if SUM == sum::DOT_AND_SQUARE {
            second = _mm512_add_ps(second, _mm512_mul_ps(x, x));
        }
    };
    each_group::<ELEMENT, _>(
        query,
        row,
        |bytes, scale| widen::<ELEMENT>(bytes, scale),
        |block| widen_block(block),
        add,
    );
    add_tail::<SUM, ELEMENT>([fold_lanes(transmute!(first)), fold_lanes(transmute!(second))], query, row)
}

#[inline]
#[target_feature(enable = "avx512f,avx512vnni")]
fn tile<const N: usize, const PANELS: usize>((points, panels): Tile<N, PANELS>) -> [[[i32; LANES]; PANELS]; N] {
    let mut sums = [[_mm512_setzero_si512(); PANELS]; N];
    for quad in 0..points[0].len() {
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
pub fn byte_dots(panels: Chosen, points: &[i8], width: usize, out: &mut [i32]) {
    tiled_dots!(tile, 4 by 4, panels, points, width / QUAD, out)
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
fn nibble_tile<const N: usize, const PANELS: usize>(
    (points, panels): Tile<N, PANELS, 8>,
) -> [[[i32; LANES]; PANELS]; N] {
    let mut sums = [[[_mm512_setzero_si512(); 2]; PANELS]; N];
    for line in 0..points[0].len() {
        for (at, panel) in panels.iter().enumerate() {
            let half = |half| _mm512_and_si512(load(&panel[line]), _mm512_set1_epi8(half));
            let halves = [half(15), half(-16)];
            for (point, sums) in points.iter().zip(&mut sums) {
                for ((sum, halves), quad) in sums[at].iter_mut().zip(halves).zip(point[line].as_chunks().0) {
                    *sum = _mm512_dpbusd_epi32(*sum, halves, _mm512_set1_epi32(i32::from_le_bytes(*quad)));
                }
            }
        }
    }
    let mut dots = [[[0; LANES]; PANELS]; N];
    for (dots, &[low, high]) in dots.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *dots = transmute!(_mm512_add_epi32(low, _mm512_srai_epi32::<4>(high)));
    }
    dots
}

#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
pub fn nibble_dots(panels: Chosen, points: &[i8], width: usize, out: &mut [i32]) {
    tiled_dots!(nibble_tile, 4 by 2, panels, points, width / (2 * QUAD), out)
}

/// The sums of the table entries for each row, over at most `LINES_PER_FLUSH` lines.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn look_up(lines: &[[u8; 64]], table: &[[[u8; 64]; 2]]) -> __m512i {
    debug_assert!(lines.len() == table.len() && lines.len() <= LINES_PER_FLUSH);
    let nibble = _mm512_set1_epi8(15);
    let two = |line: &[u8; 64], [low, high]: &[[u8; 64]; 2]| {
        let codes = load(line);
        let low = _mm512_shuffle_epi8(load(low), _mm512_and_si512(codes, nibble));
        _mm512_add_epi8(low, _mm512_shuffle_epi8(load(high), _mm512_and_si512(_mm512_srli_epi16::<4>(codes), nibble)))
    };
    let [mut both, mut odd] = [_mm512_setzero_si512(); 2];
    let mut widen =
        |bytes| (both, odd) = (_mm512_add_epi16(both, bytes), _mm512_add_epi16(odd, _mm512_srli_epi16::<8>(bytes)));
    let ((pairs, last), (entries, last_entry)) = (lines.as_chunks::<2>(), table.as_chunks::<2>());
    pairs.iter().zip(entries).for_each(|([a, b], [for_a, for_b])| widen(_mm512_add_epi8(two(a, for_a), two(b, for_b))));
    last.first().zip(last_entry.first()).into_iter().for_each(|(line, entry)| widen(two(line, entry)));
    let halves = |v| _mm256_add_epi16(_mm512_castsi512_si256(v), _mm512_extracti64x4_epi64::<1>(v));
    transmute!(sums_by_row(halves(both), halves(odd)))
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn block_sums(table: &[[[u8; 64]; 2]], lines: &[[u8; 64]]) -> __m512i {
    if table.len() <= LINES_PER_FLUSH {
        return look_up(&lines[..table.len()], table);
    }
    let pieces = lines.chunks(LINES_PER_FLUSH).zip(table.chunks(LINES_PER_FLUSH));
    pieces.fold(_mm512_setzero_si512(), |sums, (lines, table)| _mm512_add_epi32(sums, look_up(lines, table)))
}

#[inline]
#[target_feature(enable = "avx512f")]
fn factors(block: &Block) -> __m512 {
    _mm512_castsi512_ps(_mm512_slli_epi32::<16>(load(block.scalars)))
}

/// The least distance that each row is granted.
#[inline]
#[target_feature(enable = "avx512f")]
fn least(block: &Block, sums: __m512i, &Terms { slope, intercept, base, .. }: &Terms) -> __m512 {
    let offsets = _mm512_castsi512_ps(_mm512_and_si512(load(block.scalars), _mm512_set1_epi32(-1 << 16)));
    let sloped =
        _mm512_add_ps(_mm512_mul_ps(_mm512_set1_ps(slope), _mm512_cvtepi32_ps(sums)), _mm512_set1_ps(intercept));
    _mm512_add_ps(_mm512_add_ps(offsets, _mm512_set1_ps(base)), _mm512_mul_ps(factors(block), sloped))
}

/// Appends the rows whose bit is set.
#[inline]
#[target_feature(enable = "avx512f,popcnt")]
fn report(block: &Block, rows: u16, least: __m512, positions: __m512i, terms: &Terms, hits: &mut Hits) {
    let granted =
        _mm512_add_ps(_mm512_mul_ps(factors(block), _mm512_set1_ps(terms.margin)), _mm512_set1_ps(terms.slack));
    push_lanes(rows, _mm512_castps_si512(least), &mut hits.least);
    push_lanes(rows, _mm512_castps_si512(_mm512_add_ps(least, granted)), &mut hits.likely);
    push_lanes(rows, positions, &mut hits.positions);
}

#[target_feature(enable = "avx512f,avx512bw,popcnt")]
pub fn scan_lanes(block: &Block, first: u32, lanes: u16, terms: &Terms, hits: &mut Hits) {
    let least = least(block, block_sums(terms.table, block.lines), terms);
    report(block, lanes, least, numbered_from(first), terms, hits);
}

/// Appends the lanes whose bit is set, without a branch on any.
#[inline]
#[target_feature(enable = "avx512f,popcnt")]
fn push_lanes<T: FromBytes + Copy>(bits: u16, lanes: __m512i, out: &mut Vec<T>) {
    let len = out.len() + bits.count_ones() as usize;
    out.extend_from_slice(&load::<[T; LANES]>(_mm512_maskz_compress_epi32(bits, lanes).as_bytes()));
    out.truncate(len);
}

#[target_feature(enable = "avx512f,avx512bw,popcnt")]
pub fn scan(blocks: &[u8], ahead: &mut Ahead, terms: &Terms, hits: &mut Hits) {
    // The table of a short code stays in registers.
    match terms.table.len() {
        2 => scan_lines::<2>(blocks, ahead, terms, hits),
        3 => scan_lines::<3>(blocks, ahead, terms, hits),
        4 => scan_lines::<4>(blocks, ahead, terms, hits),
        6 => scan_lines::<6>(blocks, ahead, terms, hits),
        8 => scan_lines::<8>(blocks, ahead, terms, hits),
        12 => scan_lines::<12>(blocks, ahead, terms, hits),
        _ => scan_lines::<0>(blocks, ahead, terms, hits),
    }
}

/// `LINES` is the table's length, or 0 for any.
#[target_feature(enable = "avx512f,avx512bw,popcnt")]
fn scan_lines<const LINES: usize>(blocks: &[u8], ahead: &mut Ahead, terms: &Terms, hits: &mut Hits) {
    let terms = &{ *terms };
    let table = if LINES == 0 { terms.table } else { &terms.table[..LINES] };
    let estimate = |block: &Block| {
        let sums = if LINES > 0 { look_up(&block.lines[..LINES], table) } else { block_sums(table, block.lines) };
        let least = least(block, sums, terms);
        (_mm512_cmp_ps_mask::<_CMP_NGT_UQ>(least, _mm512_set1_ps(terms.limit)).into(), transmute!(least))
    };
    each_block(table.len(), blocks, ahead, estimate, |block, passed, least| {
        report(block, passed as u16, load(least.as_bytes()), load(block.positions), terms, hits);
    });
}

/// The sums of neighbouring lanes, first those of `a` and then those of `b`.
#[inline]
#[target_feature(enable = "avx512f")]
fn add_pairs(a: __m512i, b: __m512i) -> __m512i {
    let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    let odd = _mm512_or_si512(even, _mm512_set1_epi32(1));
    _mm512_add_epi32(_mm512_permutex2var_epi32(a, even, b), _mm512_permutex2var_epi32(a, odd, b))
}

/// Sixteen codes at a time: `counts(codes, i)` gives the `i`th of `VECTORS` vectors of bit counts, in code order.
#[inline]
#[target_feature(enable = "avx512f,avx512vpopcntdq,popcnt")]
fn sixteens<const VECTORS: usize>(
    query: &[u8],
    codes: &[u8],
    out: &mut [u16],
    counts: impl Fn(&[u8], usize) -> __m512i,
) {
    debug_assert_eq!(VECTORS * 64, LANES * query.len().min(64));
    let (whole, rest) = out.as_chunks_mut::<LANES>();
    let done = whole.len() * LANES;
    for (codes, out) in codes.chunks_exact(LANES * query.len()).zip(whole) {
        let two = |i| add_pairs(counts(codes, i), counts(codes, i + 1));
        let four = |i| add_pairs(two(i), two(i + 2));
        let eight = |i| add_pairs(four(i), four(i + 4));
        let sums = match VECTORS {
            2 => two(0),
            4 => four(0),
            8 => eight(0),
            _ => add_pairs(eight(0), eight(8)),
        };
        *out = transmute!(_mm512_cvtepi32_epi16(sums));
    }
    each_code(query, codes, rest, |i| done + i);
}

#[target_feature(enable = "avx512f,avx512vpopcntdq,popcnt")]
pub fn hamming(query: &[u8], codes: &[u8], out: &mut [u16]) {
    let count = |a, b| _mm512_popcnt_epi32(_mm512_xor_si512(a, b));
    let repeated: __m512i = transmute!(std::array::from_fn::<[u8; 8], 8, _>(|i| load(&query[(i * 8) % query.len()..])));
    let short = |codes: &[u8], i: usize| count(load(&codes[i * 64..]), repeated);
    match query.len() {
        8 => sixteens::<2>(&query[..8], codes, out, short),
        16 => sixteens::<4>(&query[..16], codes, out, short),
        32 => sixteens::<8>(&query[..32], codes, out, short),
        64 => sixteens::<16>(&query[..64], codes, out, short),
        width => sixteens::<16>(query, codes, out, |codes, i| {
            let lines = codes[i * width..][..width].as_chunks::<64>().0.iter().zip(query.as_chunks::<64>().0);
            lines.fold(_mm512_setzero_si512(), |sum, (a, b)| _mm512_add_epi32(sum, count(load(a), load(b))))
        }),
    }
}

/// Appends `first` plus the index of each value that passes. `passes` takes sixteen, and gives a bit for each.
/// As in a scan, a run is tested before anything is stored by the outcome.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,popcnt")]
fn push_passing<T>(whole: &[[T; LANES]], mut first: u32, out: &mut Vec<u32>, passes: impl Fn(&[T; LANES]) -> u16) {
    for run in whole.chunks(64) {
        let mut passed = [0; 64];
        passed.iter_mut().zip(run).for_each(|(passed, values)| *passed = passes(values));
        let any = |half: &[u16]| u64::from(_mm512_test_epi16_mask(load(half.as_bytes()), load(half.as_bytes())));
        let mut found = any(&passed[..32]) | any(&passed[32..]) << 32;
        while found != 0 {
            let i = found.trailing_zeros() % 64;
            found &= found - 1;
            push_lanes(passed[i as usize], numbered_from(first + 16 * i), out);
        }
        first += 64 * LANES as u32;
    }
}

#[target_feature(enable = "avx512f,avx512bw,popcnt")]
pub fn select(values: &[f32], limit: f32, first: u32, out: &mut Vec<u32>) {
    let (whole, rest) = values.as_chunks::<LANES>();
    push_passing(whole, first, out, |values| {
        _mm512_cmp_ps_mask::<_CMP_NGT_UQ>(load(values.as_bytes()), _mm512_set1_ps(limit))
    });
    debug_assert!(rest.len() < LANES);
    let mask = (1u16 << rest.len()) - 1;
    // SAFETY: a masked load touches only the lanes in its mask, which are those of `rest`.
    let passed = _mm512_mask_cmp_ps_mask::<_CMP_NGT_UQ>(
        mask,
        unsafe { _mm512_maskz_loadu_ps(mask, rest.as_ptr()) },
        _mm512_set1_ps(limit),
    );
    push_lanes(passed, numbered_from(first + (whole.len() * LANES) as u32), out);
}

#[target_feature(enable = "avx512f,avx512bw,avx512vl,popcnt")]
pub fn select_codes(distances: &[u16], limit: u16, first: u32, out: &mut Vec<u32>) {
    let (whole, rest) = distances.as_chunks::<LANES>();
    push_passing(whole, first, out, |values| {
        _mm256_cmple_epu16_mask(load(values.as_bytes()), _mm256_set1_epi16(limit.cast_signed()))
    });
    scalar::select_codes(rest, limit, first + (whole.len() * LANES) as u32, out);
}

#[inline]
#[target_feature(enable = "avx512f")]
fn numbered_from(first: u32) -> __m512i {
    _mm512_add_epi32(
        _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
        _mm512_set1_epi32(first.cast_signed()),
    )
}

impl Lanes for __m512 {
    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn times(self, other: Self) -> Self {
        _mm512_mul_ps(self, other)
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn butterfly(self, other: Self) -> (Self, Self) {
        (_mm512_add_ps(self, other), _mm512_sub_ps(self, other))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn transform(self) -> Self {
        let step = |v, other, upper| _mm512_mask_sub_ps(_mm512_add_ps(v, other), upper, other, v);
        let v = step(self, _mm512_permute_ps::<0xb1>(self), 0xaaaa);
        let v = step(v, _mm512_permute_ps::<0x4e>(v), 0xcccc);
        let v = step(v, _mm512_shuffle_f32x4::<0xb1>(v, v), 0xf0f0);
        step(v, _mm512_shuffle_f32x4::<0x4e>(v, v), 0xff00)
    }
}

#[target_feature(enable = "avx512f")]
pub fn rotate(signs: &[[f32; LANES]], values: &mut [[f32; LANES]]) {
    // SAFETY: this function has the instruction set.
    unsafe { rotation::rotate::<__m512>(signs, values) }
}

#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
pub fn sketch_dots<'a>(query: &[[[u8; 64]; 2]], all: impl Iterator<Item = &'a [u8]>, mut take: impl FnMut(&[u8], i32)) {
    for sketch in all {
        let [mut lows, mut highs] = [_mm512_setzero_si512(); 2];
        for (line, [low, high]) in sketch.as_chunks::<64>().0.iter().zip(query) {
            lows = _mm512_dpbusd_epi32(lows, _mm512_and_si512(load(line), _mm512_set1_epi8(15)), load(low));
            highs = _mm512_dpbusd_epi32(highs, _mm512_and_si512(load(line), _mm512_set1_epi8(-16)), load(high));
        }
        take(sketch, _mm512_reduce_add_epi32(_mm512_add_epi32(lows, _mm512_srai_epi32::<4>(highs))));
    }
}
