//! Every kernel that this CPU can run must agree with the scalar one, bit for bit.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::distance::sum;
use super::*;
use crate::types::Element;

fn agree<T: PartialEq + std::fmt::Debug>(run: impl Fn(Kernel) -> T) -> T {
    let expected = run(Kernel(Level::Scalar));
    for kernel in Kernel::available() {
        assert_eq!(run(kernel), expected, "{}", kernel.name());
    }
    expected
}

fn floats(seed: u64, len: usize) -> Vec<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let value = |_| match rng.random_range(0..20) {
        0 => 0.0,
        1 => -0.0,
        2 => rng.random_range(-1e-3..1e-3),
        _ => rng.random_range(-200.0..200.0),
    };
    (0..len).map(value).collect()
}

fn bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..len).map(|_| rng.random::<u8>()).collect()
}

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|v| v.to_bits()).collect()
}

/// Blocks whose rows are numbered in order, with codes from `code` and the given offsets and factors.
fn blocks(codes: &[u8], code_bits: usize, scalars: &[f32]) -> Vec<u8> {
    let mut out = Vec::new();
    for (block, (codes, scalars)) in codes.chunks(code_bits * 2).zip(scalars.chunks(32)).enumerate() {
        out.extend(codes);
        let both = |row: usize| scalars[row].to_bits() & 0xffff_0000 | scalars[16 + row].to_bits() >> 16;
        out.extend((0..16).map(both).flat_map(u32::to_le_bytes));
        out.extend((0..16).flat_map(|row| (block as u32 * 16 + row).to_le_bytes()));
    }
    out
}

fn scanned(kernel: Kernel, query: &[f32], blocks: &[u8], (weight, margin): (f32, f32), limit: f32) -> Hits {
    let (mut table, mut hits) = (SignTable::default(), Hits::default());
    table.fill(kernel, query);
    let cutoff = Cutoff { weight, base: margin / 3.0, margin, slack: margin / 7.0, limit };
    table.scan(kernel, blocks, blocks.into(), cutoff, &mut hits);
    hits
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn sketches_agree_and_estimate_within_their_error(seed: u64, lines in 1..30usize) {
        let (width, mut points, mut query) = (32 * lines, Points::default(), SketchQuery::default());
        let row = floats(seed, width);
        let near: Vec<f32> = row.iter().zip(floats(!seed, width)).map(|(value, noise)| value + noise / 2.0).collect();
        let mut sketch = agree(|kernel| {
            let mut sketch = Vec::new();
            kernel.sketch(&row, true, &mut sketch);
            sketch
        });
        // The links that follow a sketch must not count.
        sketch.resize(sketch_bytes(width).next_multiple_of(64), 0xff);
        let scalar = Kernel(Level::Scalar);
        points.reset(width);
        points.push(scalar, &near);
        query.fill(&points, 0, scalar.dot(&near, &near));
        let estimate = agree(|kernel| {
            let mut estimates = Vec::new();
            query.estimate(kernel, [&sketch[..]].into_iter(), &mut estimates);
            bits(&estimates)
        });
        let (truth, error) = (scalar.squared_gap(&row, &near), query.error(&sketch));
        prop_assert!(error * error < 2.5 * SKETCH_ERROR * scalar.dot(&row, &row));
        prop_assert!((f32::from_bits(estimate[0]) - truth).abs() < 10.0 * error * (truth / width as f32).sqrt());
    }

    #[test]
    fn chosen_panels_score_as_all_do(seed: u64, count in 1..150usize, lines in 1..12usize, is_coarse: bool) {
        let (width, offsets, last) = (32 * lines, floats(seed ^ 1, count), (count - 1) / Panels::SIZE);
        let chosen: Vec<u32> = (0..=last as u32).rev().step_by(2).collect();
        agree(|kernel| {
            let pack = if is_coarse { Panels::pack_coarsely } else { Panels::pack };
            let (panels, mut points) = (pack(kernel, &floats(seed, count * width), width), Points::default());
            points.reset(width);
            points.push(kernel, &floats(!seed, width));
            let (mut all, mut some) = Default::default();
            let mut all = panels.score_some(kernel, &points, 0..1, (&offsets, -2.0), &mut all).to_vec();
            all.resize((last + 1) * Panels::SIZE, f32::INFINITY);
            panels.score_panels(kernel, (&points, 0), &chosen, (&offsets, -2.0), &mut some);
            assert!(some.1.chunks(Panels::SIZE).eq(all.chunks(Panels::SIZE).rev().step_by(2)));
            [bits(&some.1), bits(&panels.means(kernel))]
        });
    }

    #[test]
    fn some_lanes_of_a_block_get_the_estimates_that_a_scan_gives_them(seed: u64, lines in 1..14usize, lanes: u16) {
        let (query, code_bits) = (floats(seed, 32 * lines), 32 * lines);
        let block = blocks(&bytes(seed, 2 * code_bits), code_bits, &floats(!seed, 32));
        agree(|kernel| {
            let (mut table, mut all, mut some) = (SignTable::default(), Hits::default(), Hits::default());
            let cutoff = Cutoff { weight: -2.0, base: 1.0, margin: 3.0, slack: 0.5, limit: f32::INFINITY };
            table.fill(kernel, &query);
            table.scan(kernel, &block, Ahead::default(), cutoff, &mut all);
            table.scan_lanes(kernel, &block, cutoff, (0, lanes), &mut some);
            all.retain_from(0, |row| lanes >> row & 1 == 1);
            assert_eq!(some, all);
            some
        });
    }

    #[test]
    fn tests_of_many_values_agree(seed: u64, first in 1..100u32, len in 0..150u32) {
        let (codes, values) = (bytes(seed, 64), floats(seed, 75));
        let expected = (0..64).fold(0, |bits, i| bits | u64::from((first..first + len).contains(&codes[i].into())) << i);
        for width in [1, 2, 4] {
            let wide: Vec<u8> = codes.iter().flat_map(|&code| u32::from(code).to_le_bytes().into_iter().take(width)).collect();
            assert_eq!(agree(|kernel| kernel.codes_within(&wide, width, &[(first, len)])), expected);
        }
        let sum = agree(|kernel| kernel.sum_of_decays(&values, -200.0, 0.03));
        let exact: f32 = values.iter().map(|value| (0.03 * (-200.0 - value)).exp2()).sum();
        assert!((0.99..1.07).contains(&(sum / exact)));
    }

    #[test]
    fn sums_agree_for_every_element(seed: u64, dim in 1..200usize) {
        let query = floats(seed, dim);
        for &element in Element::ALL {
            let mut row = Vec::new();
            element.encode(&floats(!seed, dim), &mut row);
            agree(|kernel| bits(&kernel.sums::<{ sum::DOT }>(element, &query, &row)));
            agree(|kernel| bits(&kernel.sums::<{ sum::SQUARED_GAP }>(element, &query, &row)));
            agree(|kernel| bits(&kernel.sums::<{ sum::DOT_AND_SQUARE }>(element, &query, &row)));
        }
    }

    #[test]
    fn panel_scores_agree_and_are_those_of_the_rounded_vectors(
        seed: u64, width in 1..70usize, vectors in 1..150usize, count in 1..23usize, is_coarse: bool,
    ) {
        // Only a point that is scored alone meets the packed form of coarse panels.
        let count = if is_coarse { [1, 17][count % 2] } else { count };
        let offsets = floats(seed ^ 1, vectors);
        agree(|kernel| {
            let pack = if is_coarse { Panels::pack_coarsely } else { Panels::pack };
            let panels = pack(kernel, &floats(seed, width * vectors), width);
            let mut points = Points::default();
            points.reset(width);
            floats(!seed, width * count).chunks(width).for_each(|point| points.push(kernel, point));
            let mut all = Vec::new();
            panels.score(kernel, &points, (&offsets, -2.0), &mut Default::default(), |point, scores| {
                for (j, score) in scores.iter().enumerate() {
                    let mut vector = Vec::new();
                    panels.rounded(j, &mut vector);
                    let dot: f64 = points.rounded(point).zip(vector).map(|(a, b)| f64::from(a * b)).sum();
                    assert!((f64::from(score - offsets[j]) + 2.0 * dot).abs() < 1.0);
                }
                all.extend(bits(scores));
                all.push(points.square(point).to_bits());
            });
            assert_eq!(all.len(), count * (vectors + 1));
            all
        });
    }

    #[test]
    fn scans_agree(seed: u64, lines in 1..30usize, count in 0..5usize, limit in -1e5..1e5f32) {
        let query = floats(seed, lines * 32);
        let blocks = blocks(&bytes(seed, count * lines * 64), lines * 32, &floats(!seed, count * 32));
        agree(|kernel| scanned(kernel, &query, &blocks, (-2.0, 3.0), limit));
    }

    #[test]
    fn a_scan_estimates_the_signed_sum(seed: u64, lines in 1..30usize) {
        let (query, codes) = (floats(seed, lines * 32), bytes(seed, lines * 64));
        let blocks = blocks(&codes, lines * 32, &[[0.0; 16], [1.0; 16]].concat());
        let hits = agree(|kernel| scanned(kernel, &query, &blocks, (1.0, 0.0), f32::INFINITY));
        let mut table = SignTable::default();
        table.fill(Kernel(Level::Scalar), &query);
        assert!(hits.positions.iter().copied().eq(0..16));
        for (row, likely) in hits.likely.iter().enumerate() {
            let signed = |(i, q): (usize, &f32)| if codes[i / 8 * 16 + row] >> (i % 8) & 1 == 1 { *q } else { -q };
            let exact: f32 = query.iter().enumerate().map(signed).sum();
            assert!((likely - exact).abs() < 5.0 * table.rounding_variance().sqrt());
        }
    }

    #[test]
    fn rotations_agree_and_keep_dot_products(seed: u64, lines in 1..40usize) {
        let len = lines * 32;
        let signs: Vec<f32> = bytes(seed, 4 * len).iter().map(|b| if b & 1 == 1 { 1.0 } else { -1.0 }).collect();
        let rotated = |kernel: Kernel, mut values: Vec<f32>| {
            kernel.rotate(&signs, &mut values);
            values
        };
        let (a, b, scalar) = (floats(seed, len), floats(!seed, len), Kernel(Level::Scalar));
        agree(|kernel| bits(&rotated(kernel, a.clone())));
        let gap = scalar.dot(&a, &b) - scalar.dot(&rotated(scalar, a.clone()), &rotated(scalar, b));
        assert!(gap.abs() < 1e-5 * scalar.dot(&a, &a));
    }

    #[test]
    fn selections_agree(seed: u64, len in 0..100usize, limit in -200.0..200.0f32) {
        let mut values = floats(seed, len);
        values.iter_mut().step_by(37).for_each(|v| *v = f32::NAN);
        for count in 1..=LANES {
            let nth = f32::from_bits(agree(|kernel| kernel.nth_lane_minimum(&values, count).to_bits()));
            let lanes_within = |limit: f32| (0..LANES).filter(|&lane| values.iter().skip(lane).step_by(LANES).any(|&v| v <= limit)).count();
            assert!(nth == f32::INFINITY || lanes_within(nth) >= count);
            assert!(lanes_within(nth.next_down()) < count);
        }
        let selected = agree(|kernel| {
            let mut out = vec![7];
            kernel.select(&values, limit, &mut out);
            out
        });
        let within = |&i: &u32| values[i as usize] <= limit || values[i as usize].is_nan();
        assert_eq!(selected, (0..len as u32).filter(within).collect::<Vec<_>>());
    }

    #[test]
    fn packed_signs_agree(seed: u64, len in 1..100usize) {
        let values = floats(seed, len);
        agree(|kernel| {
            let mut out = vec![0; len.div_ceil(8)];
            kernel.pack_signs(&values, &mut out);
            (out, kernel.largest_magnitude(&values).to_bits())
        });
    }

    #[test]
    fn hamming_distances_agree_and_count_bits(seed: u64, power in 0..12u32, count in 0..90usize, limit in 0..300u16) {
        let width = code_bytes(3 << power >> 1);
        let (query, codes) = (bytes(seed, width), bytes(!seed, width * count));
        let count_bits = |code: &[u8]| code.iter().zip(&query).map(|(a, b)| (a ^ b).count_ones() as u16).sum::<u16>();
        let expected: Vec<u16> = codes.chunks(width).map(count_bits).collect();
        let backwards: Vec<u32> = (0..count as u32).rev().collect();
        let near: Vec<u32> = (0..count as u32).filter(|&i| expected[i as usize] <= limit).map(|i| i + 5).collect();
        for kernel in Kernel::available() {
            let (mut out, mut selected) = (vec![0; count], Vec::new());
            kernel.hamming(&query, &codes, &mut out);
            assert_eq!(out, expected);
            kernel.select_codes(&out, limit, 5, &mut selected);
            assert_eq!(selected, near);
            kernel.hamming_at(&query, &codes, &backwards, &mut out);
            assert!(out.iter().rev().eq(&expected));
            let planes = bytes(seed ^ 1, WEIGHT_BITS * width);
            let bit = |bytes: &[u8], at: usize| u16::from(bytes[at / 8] >> (at % 8) & 1);
            let weight = |at| (0..WEIGHT_BITS).map(|plane| bit(&planes[plane * width..], at) << plane).sum::<u16>();
            let weigh = |code: &[u8]| (0..8 * width).map(|at| (bit(code, at) ^ bit(&query, at)) * weight(at)).sum::<u16>();
            kernel.weighted_hamming(&query, &planes, &codes, &mut out);
            assert!(out.iter().copied().eq(codes.chunks(width).map(weigh)));
        }
    }

    #[test]
    fn a_matrix_product_is_the_plain_sum_in_order(seed: u64, width in 1..40usize, rows in 1..140usize, count in 0..10usize) {
        let (matrix, points) = (Matrix::pack(&floats(seed, rows * width), width), floats(!seed, count * width));
        let used = rows - rows / 4;
        let dot = |point: &[f32], row| matrix.row(row).zip(point).fold(0.0, |sum, (m, p)| sum + m * p);
        let expected: Vec<f32> = points.chunks(width).flat_map(|point| (0..used).map(|row| dot(point, row))).collect();
        let products = agree(|kernel| {
            let mut out = Vec::new();
            matrix.apply(kernel, used, &points, &mut out);
            bits(&out)
        });
        assert_eq!(products, bits(&expected));
    }
}

#[test]
fn the_longest_codes_do_not_overflow_a_scan() {
    let blocks = blocks(&vec![255; 65_536 * 2], 65_536, &[[0.0; 16], [1.0; 16]].concat());
    let hits = agree(|kernel| scanned(kernel, &vec![1.0; 65_536], &blocks, (1.0, 0.0), f32::INFINITY));
    assert!(hits.likely.len() == 16 && hits.likely.iter().all(|likely| (likely - 65_536.0).abs() < 1.0));
}

#[test]
fn the_largest_bytes_do_not_saturate_a_dot_product() {
    for value in [127, -127] {
        let dots = agree(|kernel| {
            let mut out = vec![0; LANES];
            kernel.byte_dots(tiles::Chosen(&vec![127; 65_536 * LANES], None), &vec![value; 65_536], 65_536, &mut out);
            out
        });
        assert_eq!(dots, [127 * i32::from(value) * 65_536; LANES]);
    }
}

/// An emulator that lacks an instruction set would pass every test above without running its kernels.
#[test]
fn the_kernel_named_by_the_environment_is_among_those_compared() {
    assert!(Kernel::available().contains(&Kernel::chosen().unwrap()));
}
