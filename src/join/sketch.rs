//! Each row's keys and code for one join, from as many tables as its recall needs.

use std::ops::Range;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::IntoBytes;

use super::DedupOptions;
use super::corpus::{Corpus, SAMPLE_ROWS, content_hash};
use crate::disk::Mapping;
use crate::hash::minhash::bands_for;
use crate::hash::{Angle, Hashed, Minhash, Shape, band, gaussian, odds};
use crate::kernels::{Matrix, norm_f64};
use crate::spill::{Room, Spill};
use crate::types::{Metric, Reporter, Result, Stage, Workers};

pub const CODE_BYTES: usize = 32;
const CODE_BITS: usize = 8 * CODE_BYTES;
/// Rows whose keys lie together, table by table. Not a power of two, or a row's keys would fight over one cache set.
const PIECE: usize = 528;
/// Under l2, a band is this many radii wide.
const BAND: f64 = 4.0;
/// Of the pairs that may be missed, the share granted to the tables. The rest is granted to the codes.
const TABLES_SHARE: f64 = 0.8;

pub struct Sketches {
    pub tables: usize,
    /// Two rows whose codes differ in more bits than this are not measured.
    pub limit: u16,
    /// By rank. Those of a row that takes no part are zero.
    keys: Mapping,
    codes: Mapping,
}

enum Hasher {
    Sets(Minhash),
    Planes(Matrix),
    /// With the scale that makes a band 1 wide, the origin in that scale, and each function's shift.
    Bands(Matrix, f64, Vec<f32>, Vec<f32>),
}

impl Sketches {
    /// Vectors are hashed as suits `sample`, or else the corpus's own.
    pub fn new(
        corpus: &Corpus,
        sample: Option<&[f32]>,
        options: &DedupOptions,
        (room, workers, progress): (&Room, &Workers, &Reporter),
    ) -> Result<Self> {
        let (missed, sample) = (1.0 - options.recall, sample.unwrap_or(&corpus.sample));
        let (hasher, shape, differs) = Hasher::choose(corpus, sample, options, 1.0 - TABLES_SHARE * missed);
        let limit = odds::hamming_limit(CODE_BITS, differs, 1.0 - (1.0 - TABLES_SHARE) * missed) as u16;
        let (mut keys, mut codes) = (Spill::new(room), Spill::new(room));
        workers.stream(
            corpus.len(),
            PIECE,
            |range| hasher.hash(shape, corpus, range),
            |(more_keys, more_codes), done| {
                keys.append(&more_keys[..]).and_then(|()| codes.append(&more_codes[..]))?;
                progress.report(Stage::Hashing, done, corpus.len())
            },
        )?;
        Ok(Sketches { tables: shape.tables, limit, keys: keys.finish()?, codes: codes.finish()? })
    }

    #[inline]
    pub fn key(&self, rank: u32, table: usize) -> u32 {
        self.keys.values()[(rank as usize / PIECE * self.tables + table) * PIECE + rank as usize % PIECE]
    }

    /// Each rank that takes part, after its key in a table.
    pub fn keys<'a>(&'a self, table: usize, corpus: &'a Corpus) -> impl Iterator<Item = (u32, u32)> + Clone {
        let pieces = self.keys.values::<[u32; PIECE]>().iter().skip(table).step_by(self.tables);
        pieces.zip((0..corpus.len()).step_by(PIECE)).flat_map(move |(keys, start)| {
            let ranks = start as u32..corpus.len().min(start + PIECE) as u32;
            keys.iter().copied().zip(ranks).filter(|&(_, rank)| corpus.distinct.contains(rank))
        })
    }

    pub fn codes(&self) -> &[[u8; CODE_BYTES]] {
        self.codes.values()
    }
}

impl Hasher {
    /// Also returns the odds that a bit of the code differs for a pair at the radius.
    fn choose(corpus: &Corpus, sample: &[f32], options: &DedupOptions, recall: f64) -> (Hasher, Shape, f64) {
        let (radius, mut rng) = (f64::from(options.radius), ChaCha8Rng::seed_from_u64(options.seed));
        let shape = |(key_bits, tables)| Shape { tables, key_bits, code_bits: CODE_BITS, buckets: 0 };
        if corpus.metric == Metric::Jaccard {
            let (key_bits, _) = bands_for(1.0 - radius, recall, None);
            let shape = shape((key_bits, odds::tables_for(1.0 - radius, key_bits, recall)));
            return (Hasher::Sets(Minhash::draw(shape, &mut rng)), shape, radius / 2.0);
        }
        let drawn: Vec<&[f32]> = sample.chunks(corpus.dim).collect();
        let pairs = (0..drawn.len()).flat_map(|i| (0..i).map(move |other| (i, other)));
        let mut distances: Vec<f32> = pairs.map(|(a, b)| corpus.between(drawn[a], drawn[b])).collect();
        // How small the least hashes are tells how many distinct rows there are in all.
        let share = |last: &&[f32]| content_hash(last.as_bytes()) as f64 / u64::MAX as f64;
        let rows = drawn.len() as f64 / drawn.get(SAMPLE_ROWS - 1).map_or(1.0, share);
        distances.sort_unstable_by(f32::total_cmp);
        // Rounding must not part rows that a tiny radius would hold together.
        let typical = distances.get(distances.len() / 2).map_or(1.0, |&typical| f64::from(typical.min(f32::MAX)));
        let radius = radius.max(if corpus.metric == Metric::Cosine { 1e-6 } else { (1e-4 * typical).max(1e-38) });
        let agrees = |distance: f64| match corpus.metric {
            Metric::Cosine => Angle::from_cosine(1.0 - distance).odds_of_agreeing(),
            _ => odds::band_odds(BAND * radius / distance),
        };
        let others: Vec<f64> = distances
            .iter()
            .map(|&distance| f64::from(distance))
            .filter(|&distance| distance > radius)
            .map(agrees)
            .collect();
        let shape = shape(cheapest((rows, corpus.dim), agrees(radius), &others, recall));
        let functions = CODE_BITS.max(shape.tables * shape.key_bits);
        let normals = Matrix::pack(&gaussian(functions * corpus.dim, &mut rng), corpus.dim);
        if corpus.metric == Metric::Cosine {
            return (Hasher::Planes(normals), shape, 1.0 - agrees(radius));
        }
        // The median of each column, so that rows far from zero lose no digits.
        let scale = 1.0 / (BAND * radius);
        let median = |column: usize| {
            let mut values: Vec<f32> = drawn.iter().map(|&row| row[column]).collect();
            values.sort_unstable_by(f32::total_cmp);
            values.get(values.len() / 2).copied().unwrap_or(0.0)
        };
        let shifts = (0..functions).map(|_| rng.random()).collect();
        // A parity differs no more often than a band does.
        (Hasher::Bands(normals, scale, (0..corpus.dim).map(median).collect(), shifts), shape, 1.0 - agrees(radius))
    }

    /// The keys of a piece, table by table, and its codes.
    fn hash(&self, shape: Shape, corpus: &Corpus, rows: Range<usize>) -> (Vec<u32>, Vec<[u8; CODE_BYTES]>) {
        /// Few enough for their dot products to stay in the cache.
        const AT_ONCE: usize = 32;
        let (mut keys, mut codes) = (vec![0; shape.tables * PIECE], vec![[0; CODE_BYTES]; rows.len()]);
        let ranks: Vec<u32> =
            (rows.start as u32..rows.end as u32).filter(|&rank| corpus.distinct.contains(rank)).collect();
        let (kernel, mut places) = (corpus.kernel, ranks.iter().map(|&rank| rank as usize - rows.start));
        let mut keep = |row_keys: &mut dyn Iterator<Item = u32>, code: &[u8]| {
            let at = places.next().unwrap_or(0);
            keys[at..].iter_mut().step_by(PIECE).zip(row_keys).for_each(|(out, key)| *out = key);
            codes[at] = std::array::from_fn(|i| code[i]);
        };
        let (normals, zeros) = match self {
            Hasher::Planes(normals) | Hasher::Bands(normals, ..) => (normals, vec![0.0; corpus.dim]),
            Hasher::Sets(minhash) => {
                let mut hashed = Hashed::default();
                for &rank in &ranks {
                    minhash.hash(kernel, shape, corpus.set(rank), &mut hashed);
                    keep(&mut hashed.keys.iter().map(|&key| key as u32), &hashed.code);
                }
                return (keys, codes);
            }
        };
        let (mut points, mut dots, mut bands) = (Vec::new(), Vec::new(), Vec::new());
        let mut bits = vec![0; normals.rows().div_ceil(8) + 8];
        for some in ranks.chunks(AT_ONCE) {
            points.clear();
            for vector in some.iter().map(|&rank| corpus.vector(rank)) {
                let at = points.len();
                let scale = if let Hasher::Bands(_, scale, origin, _) = self {
                    points.extend(vector.iter().zip(origin).map(|(value, origin)| value - origin));
                    *scale
                } else {
                    points.extend(vector);
                    1.0 / norm_f64(kernel, vector)
                };
                kernel.scale_and_shift(scale, &zeros, &mut points[at..]);
            }
            normals.apply(kernel, normals.rows(), &points, &mut dots);
            for dots in dots.chunks_mut(normals.rows()) {
                let key_range = |table: usize| table * shape.key_bits..(table + 1) * shape.key_bits;
                if let Hasher::Bands(.., shifts) = self {
                    bands.clear();
                    bands.extend(dots.iter().zip(shifts).map(|(dot, shift)| band(dot + shift) as u32));
                    dots.iter_mut().zip(&bands).for_each(|(side, band)| *side = (band & 1) as f32 - 0.5);
                    kernel.pack_signs(dots, &mut bits);
                    keep(&mut (0..shape.tables).map(|table| xxh3_64(bands[key_range(table)].as_bytes()) as u32), &bits);
                } else {
                    kernel.pack_signs(dots, &mut bits);
                    let word = |bit: usize| u64::from_le_bytes(std::array::from_fn(|i| bits[bit / 8 + i])) >> (bit % 8);
                    keep(
                        &mut (0..shape.tables)
                            .map(|table| (word(key_range(table).start) & ((1 << shape.key_bits) - 1)) as u32),
                        &bits,
                    );
                }
            }
        }
        (keys, codes)
    }
}

/// The values in a key, and the tables, that cost least for vectors. A value agrees with odds `near` for a pair at the
/// radius, and with each of `others` for a sample of the pairs beyond it. No values at all compares every pair of codes.
fn cheapest((rows, dim): (f64, usize), near: f64, others: &[f64], recall: f64) -> (usize, usize) {
    const MOST_FUNCTIONS: usize = 4096;
    /// Nanoseconds, roughly: for a row in a table, for a pair in a bucket, and for a multiplication.
    const COSTS: (f64, f64, f64) = (25.0, 0.7, 0.012);
    let mut together = vec![1.0; others.len()];
    let costs = (0..=32).map(|key_bits| {
        let tables = odds::tables_for(near, key_bits, recall);
        let shared = together.iter().sum::<f64>() / others.len().max(1) as f64;
        together.iter_mut().zip(others).for_each(|(together, odds)| *together *= odds);
        let hashing = key_bits as f64 * (1.0 + COSTS.2 * dim as f64);
        (tables as f64 * (hashing + COSTS.0 + COSTS.1 * shared * rows / 2.0), (key_bits, tables))
    });
    let allowed = costs.filter(|&(_, (key_bits, tables))| tables.saturating_mul(key_bits) <= MOST_FUNCTIONS);
    allowed.min_by(|a, b| a.0.total_cmp(&b.0)).map_or((0, 1), |(_, shape)| shape)
}
