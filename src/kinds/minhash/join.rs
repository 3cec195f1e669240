//! Least hashes for a join. None is stored, so they can be of a quicker sort than an index's.
//!
//! Each item is hashed once, and thrown into one of the values (Li, Owen and Zhang, 2012). A value that gets none falls
//! back on a function of its own over all items. Either way it goes to the first item in a random order, so two sets
//! agree in it as often as they would under plain MinHash.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use zerocopy::FromBytes;

use super::measure::{allowance, distance};
use super::signature::{Permutations, Signature, bands_for};
use crate::format::Shape;
use crate::kernels::Kernel;
use crate::kinds::shared::probability::tables_for;
use crate::kinds::shared::{JOIN_CODE_BYTES, Join, KeepSketch, Recentring, SetRows, Sketcher};

fn items(row: &[u8]) -> &[u64] {
    <[u64]>::ref_from_bytes(row).unwrap_or_default()
}

pub fn sketcher(&Join { kernel, radius, recall, seed, .. }: &Join) -> Sketcher {
    let (key_bits, _) = bands_for(1.0 - radius, recall, None);
    let tables = tables_for(1.0 - radius, key_bits, recall);
    let (shape, mut rng) =
        (Shape { tables, key_bits, code_bits: 8 * JOIN_CODE_BYTES, buckets: 0 }, ChaCha8Rng::seed_from_u64(seed));
    let bins = Bins { kernel, fallback: Permutations::draw(shape, &mut rng), salt: rng.random() };
    let sketch = move |sets: &[&[u8]], keep: &mut KeepSketch| {
        let mut signature = Signature::default();
        for set in sets {
            bins.fill(items(set), &mut signature.values);
            signature.finish(kernel, shape);
            keep(&mut signature.keys.iter().map(|&key| key as u32), &signature.code);
        }
    };
    Sketcher { tables, differs: radius / 2.0, sketch: Box::new(sketch) }
}

pub fn recentring(join: &Join) -> Recentring {
    let items = |row: &[u8], out: &mut Vec<u64>| items(row).clone_into(out);
    Recentring::Sets(SetRows { items, allowance: allowance(join.radius), distance })
}

struct Bins {
    kernel: Kernel,
    salt: u64,
    fallback: Permutations,
}

impl Bins {
    fn fill(&self, items: &[u64], values: &mut Vec<u32>) {
        let Permutations { masks, multipliers } = &self.fallback;
        let throw = |item: &u64| {
            let product = u128::from(item ^ self.salt) * 0x9e37_79b9_7f4a_7c15;
            let hash = (product >> 64) as u64 ^ product as u64;
            ((((hash >> 32) * masks.len() as u64) >> 32) as usize, hash as u32 >> 1)
        };
        values.clear();
        values.resize(masks.len(), u32::MAX);
        // Few items leave most values empty, and picking those out would take longer than working out all.
        let are_few = items.len() < masks.len() / 2;
        if are_few {
            self.kernel.least_hashes(masks, multipliers, items, values);
            items.iter().map(throw).for_each(|(bin, _)| values[bin] = u32::MAX);
        }
        items.iter().map(throw).for_each(|(bin, value)| values[bin] = values[bin].min(value));
        if !are_few {
            let (mut empty, mut count) = (vec![0; values.len()], 0);
            for (bin, &value) in values.iter().enumerate() {
                empty[count] = bin;
                count += usize::from(value == u32::MAX);
            }
            empty.truncate(count);
            let [masks, multipliers] =
                [masks, multipliers].map(|all| Vec::from_iter(empty.iter().map(|&bin| all[bin])));
            let mut least = vec![0; empty.len()];
            self.kernel.least_hashes(&masks, &multipliers, items, &mut least);
            empty.into_iter().zip(least).for_each(|(bin, value)| values[bin] = value);
        }
    }
}
