//! Bit sampling (Indyk and Motwani, 1998): two rows agree in a bit drawn at random as often as their bits agree in all.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::FromBytes;

use crate::kinds::shared::{JOIN_CODE_BYTES, Join, KeepSketch, Recentring, SetRows, Sketcher};
use crate::scoring::Allowance;

pub fn sketcher(join: &Join) -> Sketcher {
    let (bits, mut rng) = (8 * join.dim, ChaCha8Rng::seed_from_u64(join.seed));
    let agrees = |distance: f64| (1.0 - distance.floor() / bits as f64).max(1e-9);
    let others: Vec<f64> =
        join.distances().into_iter().filter(|&distance| distance > join.radius).map(agrees).collect();
    let (key_bits, tables) = join.cheapest(agrees(join.radius), &others);
    let mut draw = |count: usize| (0..count).map(|_| rng.random_range(0..bits as u32)).collect::<Vec<u32>>();
    let (code_places, key_places) = (draw(8 * JOIN_CODE_BYTES), draw(tables * key_bits));
    let sketch = move |rows: &[&[u8]], keep: &mut KeepSketch| {
        let mut spread = Vec::new();
        for row in rows {
            spread.clear();
            for &byte in <[f32]>::ref_from_bytes(row).unwrap_or_default() {
                spread.extend((0..8).map(|place| byte as u8 >> place & 1));
            }
            let gather =
                |places: &[u32]| places.iter().fold(0, |key, &place| key << 1 | u32::from(spread[place as usize]));
            let code: [u8; JOIN_CODE_BYTES] = std::array::from_fn(|byte| gather(&code_places[8 * byte..][..8]) as u8);
            keep(&mut (0..tables).map(|table| gather(&key_places[table * key_bits..][..key_bits])), &code);
        }
    };
    Sketcher { tables, differs: 1.0 - agrees(join.radius), sketch: Box::new(sketch) }
}

/// A bit string is the set of the places of its ones.
pub fn recentring(join: &Join) -> Recentring {
    let items = |row: &[u8], out: &mut Vec<u64>| {
        out.clear();
        for (&byte, first) in <[f32]>::ref_from_bytes(row).unwrap_or_default().iter().zip((0u64..).step_by(8)) {
            let ones = (0..8).filter(|place| byte as u8 >> place & 1 == 1);
            out.extend(ones.map(|place| xxh3_64(&(first + place).to_le_bytes())));
        }
    };
    let allowance = Allowance { fixed: join.radius.floor() / 2.0, per_item: 0.0 };
    Recentring::Sets(SetRows { items, allowance, distance: |differences, _| differences as f32 })
}
