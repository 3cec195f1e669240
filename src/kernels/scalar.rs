//! The plain twin of each hand-written kernel, which defines its result.

use super::distance::{add_tail, add_term, element_of};
use super::hamming::each_code;
use super::scan::{BLOCK_ROWS, Block, Hits, Terms, each_block};
use super::tiles::{Chosen, QUAD};
use super::{Ahead, LANES};

/// Value `i` goes to lane `i % 16`; the lanes are folded in halves; what is left over is then added in order.
pub fn sums<const SUM: u8, const ELEMENT: u8>(query: &[f32], row: &[u8]) -> [f32; 2] {
    let element = element_of(ELEMENT);
    let mut lanes = [[0.0; LANES]; 2];
    for (group, query) in query.as_chunks::<LANES>().0.iter().enumerate() {
        for (lane, &q) in query.iter().enumerate() {
            [lanes[0][lane], lanes[1][lane]] =
                add_term::<SUM>([lanes[0][lane], lanes[1][lane]], q, element.get(row, group * LANES + lane));
        }
    }
    add_tail::<SUM, ELEMENT>(lanes.map(fold_lanes), query, row)
}

#[inline(always)]
pub fn fold_lanes(mut lanes: [f32; LANES]) -> f32 {
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] += lanes[lane + half];
        }
    }
    lanes[0]
}

pub fn byte_dots(panels: Chosen, points: &[i8], width: usize, out: &mut [i32]) {
    let lines = width / QUAD;
    let each = |point| (0..panels.count(lines)).map(move |panel| (point, panels.lines(panel, lines)));
    for ((point, panel), out) in points.chunks_exact(width).flat_map(each).zip(out.as_chunks_mut::<LANES>().0) {
        // Kept apart by place in the quad until the end, which lets the compiler vectorise the loop.
        let mut sums = [0i32; LANES * QUAD];
        for (quad, line) in point.as_chunks::<QUAD>().0.iter().zip(panel) {
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum = sum.wrapping_add(i32::from(i16::from(line[i]) * i16::from(quad[i % QUAD])));
            }
        }
        *out = std::array::from_fn(|lane| sums[lane * QUAD..][..QUAD].iter().fold(0i32, |a, &b| a.wrapping_add(b)));
    }
}

/// For each row of a block, the sum of the entries that its code picks.
#[inline]
fn block_sums(table: &[[[u8; 64]; 2]], lines: &[[u8; 64]]) -> [u32; BLOCK_ROWS] {
    let mut sums = [0u32; BLOCK_ROWS];
    for (line, [low, high]) in lines.iter().zip(table) {
        for (i, &byte) in line.iter().enumerate() {
            let start = i / BLOCK_ROWS * 16;
            sums[i % BLOCK_ROWS] +=
                u32::from(low[start + usize::from(byte & 15)] + high[start + usize::from(byte >> 4)]);
        }
    }
    sums
}

pub fn scan_lanes(block: &Block, first: u32, lanes: u16, terms: &Terms, hits: &mut Hits) {
    block.report_sums(lanes, &block_sums(terms.table, block.lines), first, terms, hits);
}

pub fn scan(blocks: &[u8], ahead: &mut Ahead, terms @ &Terms { table, .. }: &Terms, hits: &mut Hits) {
    let estimate = |block: &Block| {
        let sums = block_sums(table, block.lines);
        let estimates: [f32; BLOCK_ROWS] = std::array::from_fn(|row| block.least(row, sums[row], terms));
        let failed = (0..BLOCK_ROWS).fold(0, |failed, row| failed | u32::from(estimates[row] > terms.limit) << row);
        (!failed & 0xffff, estimates)
    };
    each_block(table.len(), blocks, ahead, estimate, |block, passed, least| block.report(passed, least, terms, hits));
}

pub fn hamming(query: &[u8], codes: &[u8], out: &mut [u16]) {
    each_code(query, codes, out, |i| i);
}

pub fn select(values: &[f32], limit: f32, first: u32, out: &mut Vec<u32>) {
    out.extend(values.iter().zip(first..).filter_map(|(&value, i)| if value > limit { None } else { Some(i) }));
}

pub fn select_codes(distances: &[u16], limit: u16, first: u32, out: &mut Vec<u32>) {
    out.extend(distances.iter().zip(first..).filter(|&(&distance, _)| distance <= limit).map(|(_, i)| i));
}

pub fn pack_signs(values: &[f32], out: &mut [u8]) {
    for (eight, out) in values.chunks(8).zip(out) {
        *out = eight.iter().enumerate().fold(0, |byte, (i, &v)| byte | u8::from(v >= 0.0) << i);
    }
}

pub fn rotate(signs: &[[f32; LANES]], values: &mut [[f32; LANES]]) {
    let mix_halves = |values: &mut [f32], scale: f32| {
        let (low, high) = values.split_at_mut(values.len() / 2);
        low.iter_mut().zip(high).for_each(|(a, b)| (*a, *b) = ((*a + *b) * scale, (*a - *b) * scale));
    };
    let values = values.as_flattened_mut();
    let (len, span) = (values.len(), 1 << values.len().ilog2());
    for (round, signs) in signs.as_flattened().chunks(len).enumerate() {
        values.iter_mut().zip(signs).for_each(|(value, sign)| *value *= sign);
        for apart in (0..usize::ilog2(span)).map(|step| 1 << step) {
            let scale = if 2 * apart == span { 1.0 / (span as f32).sqrt() } else { 1.0 };
            values[round % 2 * (len - span)..][..span].chunks_mut(2 * apart).for_each(|pair| mix_halves(pair, scale));
        }
        if span != len {
            mix_halves(values, std::f32::consts::FRAC_1_SQRT_2);
        }
    }
}

pub fn sketch_dots<'a>(query: &[[[u8; 64]; 2]], all: impl Iterator<Item = &'a [u8]>, mut take: impl FnMut(&[u8], i32)) {
    for sketch in all {
        let mut dot = 0;
        for (line, [low, high]) in sketch.as_chunks::<64>().0.iter().zip(query) {
            let times = |half: u8, by: u8| i32::from(half) * i32::from(by.cast_signed());
            dot += (0..64).map(|i| times(line[i] & 15, low[i]) + times(line[i] >> 4, high[i])).sum::<i32>();
        }
        take(sketch, dot);
    }
}
