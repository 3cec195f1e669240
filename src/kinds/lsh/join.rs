//! Random planes for a join under cosine, and random bands for one under l2.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::{FromBytes, IntoBytes};

use super::angles::Angle;
use super::axes::gaussian;
use super::pstable::band;
use crate::kernels::{Kernel, Matrix, SIGNATURE_BITS, norm_f64};
use crate::kinds::shared::probability::band_probability;
use crate::kinds::shared::{JOIN_CODE_BYTES, Join, KeepSketch, Recentring, Residual, Signer, Signing, Sketcher};
use crate::types::Metric;

/// Under l2, a band is this many radii wide.
const BAND: f64 = 4.0;

struct Projections {
    kernel: Kernel,
    key_bits: usize,
    tables: usize,
    normals: Matrix,
    bands: Option<Bands>,
}

struct Bands {
    /// Makes a band 1 wide.
    scale: f64,
    /// The median of each column, so that rows far from zero lose no digits.
    origin: Vec<f32>,
    shifts: Vec<f32>,
}

pub fn sketcher(join: &Join) -> Sketcher {
    let (distances, mut rng) = (join.distances(), ChaCha8Rng::seed_from_u64(join.seed));
    // Rounding must not part rows that a tiny radius would hold together.
    let typical = distances.get(distances.len() / 2).map_or(1.0, |typical| typical.min(f32::MAX.into()));
    let radius = join.radius.max(if join.metric == Metric::Cosine { 1e-6 } else { (1e-4 * typical).max(1e-38) });
    let agrees = |distance: f64| match join.metric {
        Metric::Cosine => Angle::from_cosine(1.0 - distance).odds_of_agreeing(),
        _ => band_probability(BAND * radius / distance),
    };
    let others: Vec<f64> = distances.into_iter().filter(|&distance| distance > radius).map(agrees).collect();
    let (key_bits, tables) = join.cheapest(agrees(radius), &others);
    let functions = (8 * JOIN_CODE_BYTES).max(tables * key_bits);
    let normals = Matrix::pack(&gaussian(functions * join.dim, &mut rng), join.dim);
    let median = |column: usize| {
        let mut values: Vec<f32> = join.sample.chunks(join.dim).map(|row| row[column]).collect();
        values.sort_unstable_by(f32::total_cmp);
        values.get(values.len() / 2).copied().unwrap_or(0.0)
    };
    let bands = (join.metric == Metric::L2).then(|| Bands {
        scale: 1.0 / (BAND * radius),
        origin: (0..join.dim).map(median).collect(),
        shifts: (0..functions).map(|_| rng.random()).collect(),
    });
    let projections = Projections { kernel: join.kernel, key_bits, tables, normals, bands };
    // A parity differs no more often than a band does.
    Sketcher { tables, differs: 1.0 - agrees(radius), sketch: Box::new(move |rows, keep| projections.hash(rows, keep)) }
}

impl Projections {
    fn hash(&self, rows: &[&[u8]], keep: &mut KeepSketch) {
        /// Few enough for their dot products to stay in the cache.
        const AT_ONCE: usize = 32;
        let Projections { kernel, key_bits, tables, ref normals, .. } = *self;
        let (mut points, mut dots, mut bands) = (Vec::new(), Vec::new(), Vec::new());
        let (zeros, mut bits) = (vec![0.0; normals.width()], vec![0; normals.rows().div_ceil(8) + 8]);
        for some in rows.chunks(AT_ONCE) {
            points.clear();
            for vector in some.iter().map(|row| <[f32]>::ref_from_bytes(row).unwrap_or_default()) {
                let at = points.len();
                let scale = if let Some(Bands { scale, origin, .. }) = &self.bands {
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
                let starts = (0..tables).map(|table| table * key_bits);
                if let Some(Bands { shifts, .. }) = &self.bands {
                    bands.clear();
                    bands.extend(dots.iter().zip(shifts).map(|(dot, shift)| band(dot + shift) as u32));
                    dots.iter_mut().zip(&bands).for_each(|(side, band)| *side = (band & 1) as f32 - 0.5);
                    kernel.pack_signs(dots, &mut bits);
                    keep(&mut starts.map(|start| xxh3_64(bands[start..start + key_bits].as_bytes()) as u32), &bits);
                } else {
                    kernel.pack_signs(dots, &mut bits);
                    let word = |bit: usize| u64::from_le_bytes(std::array::from_fn(|i| bits[bit / 8 + i])) >> (bit % 8);
                    keep(&mut starts.map(|start| (word(start) & ((1 << key_bits) - 1)) as u32), &bits);
                }
            }
        }
    }
}

/// Random planes through the mean of a crowd. Under cosine, rows are first given a length of 1.
struct CentredPlanes {
    kernel: Kernel,
    is_cosine: bool,
    /// Half the squared radius.
    allowance: f64,
    normals: Matrix,
}

pub fn recentring(join: &Join) -> Recentring {
    let normals = gaussian(SIGNATURE_BITS * join.dim, &mut ChaCha8Rng::seed_from_u64(!join.seed));
    // With room for the rounding of a distance.
    let is_cosine = join.metric == Metric::Cosine;
    let allowance = if is_cosine { join.radius + 1e-6 } else { (1.0 + 1e-5) * join.radius * join.radius / 2.0 };
    let normals = Matrix::pack(&normals, join.dim);
    Recentring::Vectors(Box::new(CentredPlanes { kernel: join.kernel, is_cosine, allowance, normals }))
}

impl CentredPlanes {
    fn values<'a>(&self, row: &'a [u8]) -> impl Iterator<Item = f64> + 'a {
        let vector = <[f32]>::ref_from_bytes(row).unwrap_or_default();
        let scale = if self.is_cosine { 1.0 / norm_f64(self.kernel, vector) } else { 1.0 };
        vector.iter().map(move |&value| scale * f64::from(value))
    }
}

impl Signing for CentredPlanes {
    fn about(&self, sample: &[&[u8]]) -> Signer<'_> {
        let mut centre = vec![0.0; self.normals.width()];
        for row in sample {
            centre.iter_mut().zip(self.values(row)).for_each(|(mean, value)| *mean += value / sample.len() as f64);
        }
        let (mut residual, mut points, mut dots) = (Vec::new(), Vec::new(), Vec::new());
        Box::new(move |rows, out| {
            points.clear();
            for row in rows {
                residual.clear();
                residual.extend(self.values(row).zip(&centre).map(|(value, mean)| value - mean));
                let size: f64 = residual.iter().map(|value| value * value).sum();
                let scale = 1.0 / size.sqrt().max(1e-150);
                points.extend(residual.iter().map(|value| (value * scale) as f32));
                out.residuals.push(Residual::new(size, self.allowance));
            }
            self.normals.apply(self.kernel, SIGNATURE_BITS, &points, &mut dots);
            let start = out.signatures.len();
            out.signatures.resize(start + dots.len() / 8, 0);
            self.kernel.pack_signs(&dots, &mut out.signatures[start..]);
        })
    }
}
