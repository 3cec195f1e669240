//! Each row's keys and code for one join, from as many tables as its recall needs.

use std::ops::Range;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::IntoBytes;

use super::DedupOptions;
use super::corpus::Corpus;
use crate::hash::minhash::bands_for;
use crate::hash::{Angle, Hashed, Minhash, Shape, band, gaussian, odds};
use crate::kernels::{Kernel, Matrix, norm_f64};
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
    keys: Vec<u32>,
    codes: Vec<[u8; CODE_BYTES]>,
}

enum Hasher {
    Sets(Minhash),
    Planes(Matrix),
    /// With the scale that makes a band 1 wide, the origin in that scale, and each function's shift.
    Bands(Matrix, f64, Vec<f32>, Vec<f32>),
}

impl Sketches {
    pub fn new(
        kernel: Kernel,
        corpus: &Corpus,
        options: &DedupOptions,
        workers: &Workers,
        progress: &Reporter,
    ) -> Result<Self> {
        let missed = 1.0 - options.recall;
        let (hasher, shape, differs) = Hasher::choose(corpus, options, 1.0 - TABLES_SHARE * missed);
        let limit = odds::hamming_limit(CODE_BITS, differs, 1.0 - (1.0 - TABLES_SHARE) * missed) as u16;
        let rows = corpus.len();
        let (keys, codes) = (Vec::with_capacity(rows.next_multiple_of(PIECE) * shape.tables), Vec::with_capacity(rows));
        let mut sketches = Sketches { tables: shape.tables, limit, keys, codes };
        workers.stream(
            rows,
            PIECE,
            |range| hasher.hash(kernel, shape, corpus, range),
            |(keys, codes), done| {
                sketches.keys.extend(keys);
                sketches.codes.extend(codes);
                progress.report(Stage::Hashing, done, rows)
            },
        )?;
        Ok(sketches)
    }

    #[inline]
    pub fn key(&self, row: u32, table: usize) -> u32 {
        self.keys[(row as usize / PIECE * self.tables + table) * PIECE + row as usize % PIECE]
    }

    #[inline]
    pub fn code(&self, row: u32) -> &[u8; CODE_BYTES] {
        &self.codes[row as usize]
    }
}

impl Hasher {
    /// Also returns the odds that a bit of the code differs for a pair at the radius.
    fn choose(corpus: &Corpus, options: &DedupOptions, recall: f64) -> (Hasher, Shape, f64) {
        let (radius, mut rng) = (f64::from(options.radius), ChaCha8Rng::seed_from_u64(options.seed));
        let shape = |(key_bits, tables)| Shape { tables, key_bits, code_bits: CODE_BITS, buckets: 0 };
        if corpus.metric == Metric::Jaccard {
            let (key_bits, _) = bands_for(1.0 - radius, recall, None);
            let shape = shape((key_bits, odds::tables_for(1.0 - radius, key_bits, recall)));
            return (Hasher::Sets(Minhash::draw(shape, &mut rng)), shape, radius / 2.0);
        }
        let drawn = rand::seq::index::sample(&mut rng, corpus.len(), corpus.len().min(256)).into_vec();
        let mut distances: Vec<f32> = (0..drawn.len())
            .flat_map(|i| drawn[..i].iter().map(|&other| corpus.distance(drawn[i], other)).collect::<Vec<_>>())
            .collect();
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
        let shape = shape(cheapest(corpus, agrees(radius), &others, recall));
        let functions = CODE_BITS.max(shape.tables * shape.key_bits);
        let normals = Matrix::pack(&gaussian(functions * corpus.dim, &mut rng), corpus.dim);
        if corpus.metric == Metric::Cosine {
            return (Hasher::Planes(normals), shape, 1.0 - agrees(radius));
        }
        // The median of each column, so that rows far from zero lose no digits.
        let scale = 1.0 / (BAND * radius);
        let median = |column: usize| {
            let mut values: Vec<f32> = drawn.iter().map(|&row| corpus.vector(row)[column]).collect();
            values.sort_unstable_by(f32::total_cmp);
            values.get(values.len() / 2).copied().unwrap_or(0.0)
        };
        let shifts = (0..functions).map(|_| rng.random()).collect();
        // A parity differs no more often than a band does.
        (Hasher::Bands(normals, scale, (0..corpus.dim).map(median).collect(), shifts), shape, 1.0 - agrees(radius))
    }

    /// The keys of a piece, table by table, and its codes.
    fn hash(
        &self,
        kernel: Kernel,
        shape: Shape,
        corpus: &Corpus,
        rows: Range<usize>,
    ) -> (Vec<u32>, Vec<[u8; CODE_BYTES]>) {
        /// Few enough for their dot products to stay in the cache.
        const AT_ONCE: usize = 32;
        let (mut keys, mut codes) = (vec![0; shape.tables * PIECE], Vec::with_capacity(rows.len()));
        let mut keep = |row_keys: &mut dyn Iterator<Item = u32>, code: &[u8]| {
            keys[codes.len()..].iter_mut().step_by(PIECE).zip(row_keys).for_each(|(out, key)| *out = key);
            codes.push(std::array::from_fn(|i| code[i]));
        };
        let (normals, zeros) = match self {
            Hasher::Planes(normals) | Hasher::Bands(normals, ..) => (normals, vec![0.0; corpus.dim]),
            Hasher::Sets(minhash) => {
                let mut hashed = Hashed::default();
                for row in rows {
                    minhash.hash(kernel, shape, corpus.set(row), &mut hashed);
                    keep(&mut hashed.keys.iter().map(|&key| key as u32), &hashed.code);
                }
                return (keys, codes);
            }
        };
        let (mut points, mut dots, mut bands) = (Vec::new(), Vec::new(), Vec::new());
        let mut bits = vec![0; normals.rows().div_ceil(8) + 8];
        for start in rows.clone().step_by(AT_ONCE) {
            points.clear();
            for vector in (start..rows.end.min(start + AT_ONCE)).map(|row| corpus.vector(row)) {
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
fn cheapest(corpus: &Corpus, near: f64, others: &[f64], recall: f64) -> (usize, usize) {
    const MOST_FUNCTIONS: usize = 4096;
    /// Nanoseconds, roughly: for a row in a table, for a pair in a bucket, and for a multiplication.
    const COSTS: (f64, f64, f64) = (25.0, 0.7, 0.012);
    let mut together = vec![1.0; others.len()];
    let costs = (0..=32).map(|key_bits| {
        let tables = odds::tables_for(near, key_bits, recall);
        let shared = together.iter().sum::<f64>() / others.len().max(1) as f64;
        together.iter_mut().zip(others).for_each(|(together, odds)| *together *= odds);
        let hashing = key_bits as f64 * (1.0 + COSTS.2 * corpus.dim as f64);
        (tables as f64 * (hashing + COSTS.0 + COSTS.1 * shared * corpus.len() as f64 / 2.0), (key_bits, tables))
    });
    let allowed = costs.filter(|&(_, (key_bits, tables))| tables.saturating_mul(key_bits) <= MOST_FUNCTIONS);
    allowed.min_by(|a, b| a.0.total_cmp(&b.0)).map_or((0, 1), |(_, shape)| shape)
}
