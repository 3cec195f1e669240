//! The hash functions of all three families: a matrix product, and a rule that cuts it up.

use serde::{Deserialize, Serialize};

use super::hyperplane;
use super::probes::Step;
use super::pstable::{self, Bands, band};
use super::sphere::{self, Preparation, Spheres};
use crate::format::Shape;
use crate::kernels::{Kernel, Matrix, norm_f64};
use crate::kinds::shared::{Space, Trainer};
use crate::types::{Family, Result};

/// One hash function for each bit of the shared code, then one for each value of each table's key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Functions {
    pub(super) space: Space,
    preparation: Option<Preparation>,
    /// Normals, or centres.
    functions: Matrix,
    pub(super) cuts: Cuts,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Cuts {
    Signs,
    Spheres(Spheres),
    Bands(Bands),
}

/// A row or a query, hashed.
#[derive(Debug, Default)]
pub struct Hashed {
    /// For each function, the dot product with its normal or the distance to its centre.
    pub values: Vec<f32>,
    /// For each function, where the vector lies against its boundaries. A bit is 1 from zero up.
    pub gaps: Vec<f32>,
    /// One a table.
    pub keys: Vec<u64>,
    pub code: Vec<u8>,
    /// The length of the last vector in the space, before any preparation.
    pub length: f64,
    placed: Vec<f32>,
    prepared: Vec<f32>,
    dots: Vec<f32>,
}

impl Functions {
    pub fn train(trainer: &Trainer, rng: &mut impl rand::Rng) -> Result<Self> {
        Ok(match trainer.recipe.family {
            Family::Sphere => {
                let (space, preparation, functions, spheres) = sphere::train(trainer, rng)?;
                Functions { space, preparation, functions, cuts: Cuts::Spheres(spheres) }
            }
            Family::Pstable => {
                let (space, functions, bands) = pstable::train(trainer, rng);
                Functions { space, preparation: None, functions, cuts: Cuts::Bands(bands) }
            }
            _ => {
                let (space, functions) = hyperplane::train(trainer, rng)?;
                Functions { space, preparation: None, functions, cuts: Cuts::Signs }
            }
        })
    }

    pub(super) fn fit(&self, family: Family, shape: Shape, dim: usize) -> bool {
        let rows = self.functions.rows();
        self.space.fits(dim)
            && self.preparation.as_ref().is_none_or(|preparation| preparation.fits(dim))
            && self.functions.has_width(self.preparation.as_ref().map_or(dim, Preparation::width))
            && match (&self.cuts, family) {
                (Cuts::Signs, Family::Hyperplane) => rows == shape.functions(),
                (Cuts::Spheres(spheres), Family::Sphere) => spheres.fit(shape, rows),
                (Cuts::Bands(bands), Family::Pstable) => rows == shape.functions() && bands.fit(shape),
                _ => false,
            }
    }

    /// Hashes each of `rows` into `out`, and shows it to `visit`. A shape with no tables gives the code alone.
    pub fn hash<'a>(
        &self,
        kernel: Kernel,
        shape: Shape,
        rows: impl Iterator<Item = &'a [f32]>,
        out: &mut Hashed,
        mut visit: impl FnMut(&Hashed),
    ) {
        let (mut points, mut dots) = (std::mem::take(&mut out.placed), std::mem::take(&mut out.dots));
        self.space.place_all(kernel, rows, &mut points);
        out.length = norm_f64(kernel, points.rchunks(self.space.dim()).next().unwrap_or_default());
        if let Some(preparation) = &self.preparation {
            preparation.apply(kernel, &points, &mut out.prepared);
            std::mem::swap(&mut points, &mut out.prepared);
        }
        let functions = shape.functions();
        let used = if let Cuts::Spheres(spheres) = &self.cuts { spheres.centres_of(functions) } else { functions };
        self.functions.apply(kernel, used, &points, &mut dots);
        for (point, dots) in points.chunks_exact(self.functions.width()).zip(dots.chunks_exact(used)) {
            self.cut(kernel, shape, point, dots, out);
            visit(out);
        }
        (out.placed, out.dots) = (points, dots);
    }

    fn cut(&self, kernel: Kernel, shape: Shape, point: &[f32], dots: &[f32], out: &mut Hashed) {
        out.values.clear();
        out.gaps.clear();
        match &self.cuts {
            Cuts::Signs => {
                out.values.extend(dots);
                out.gaps.extend(dots);
            }
            Cuts::Spheres(spheres) => {
                spheres.cut(kernel.dot(point, point), dots, shape.functions(), &mut out.values, &mut out.gaps)
            }
            Cuts::Bands(bands) => {
                out.values.extend(dots);
                bands.cut(shape, dots, &mut out.gaps);
            }
        }
        let (code, keys) = out.gaps.split_at(shape.code_bits);
        out.code.clear();
        out.code.resize(shape.code_bytes(), 0);
        kernel.pack_signs(code, &mut out.code);
        out.keys.clear();
        out.keys.extend(keys.chunks_exact(shape.key_bits).map(|gaps| {
            if let Cuts::Bands(bands) = &self.cuts {
                return bands.key(gaps);
            }
            let mut key = [0; 8];
            kernel.pack_signs(gaps, &mut key);
            u64::from_le_bytes(key)
        }));
    }

    /// The hash values that a table's key joins: bits, or the numbers of bands.
    pub fn key_values(&self, shape: Shape, hashed: &Hashed, table: usize) -> Vec<i64> {
        let value = |&gap: &f32| if let Cuts::Bands(_) = self.cuts { band(gap) } else { (gap >= 0.0).into() };
        hashed.gaps[shape.key_functions(table)].iter().map(value).collect()
    }

    /// Appends the boundaries that a query may be probed across in one table.
    pub(super) fn steps(&self, shape: Shape, query: &Hashed, table: usize, out: &mut Vec<Step>) {
        let functions = shape.key_functions(table);
        let gaps = &query.gaps[functions.clone()];
        if let Cuts::Bands(bands) = &self.cuts {
            return bands.steps(gaps, out);
        }
        out.extend(gaps.iter().zip(functions).enumerate().filter_map(|(bit, (&gap, function))| {
            // The log odds against a neighbour's bit differing grow about in line with the gap.
            let cost = if let Cuts::Spheres(spheres) = &self.cuts { spheres.cost(function, gap)? } else { gap.abs() };
            Some(Step { cost, change: if gap >= 0.0 { (1u64 << bit).wrapping_neg() } else { 1 << bit } })
        }));
    }
}

impl Shape {
    /// Hash functions in all.
    pub fn functions(&self) -> usize {
        self.code_bits + self.tables * self.key_bits
    }

    /// Which of the functions make a table's key.
    pub fn key_functions(&self, table: usize) -> std::ops::Range<usize> {
        self.code_bits + table * self.key_bits..self.code_bits + (table + 1) * self.key_bits
    }
}
