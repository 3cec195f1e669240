//! Rows about the centre of their crowd.
//!
//! Pages under one header, or vectors about one point, are all nearly alike, so hashes cannot tell the near pairs from
//! the rest. A row's **residual** is how it differs from the centre: the items that only one of the two has, or the
//! difference of the vectors. Two rows differ just as their residuals do, but unrelated residuals have little in common.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Join;
use crate::kernels::{Kernel, SIGNATURE_BITS, SIGNATURE_BYTES};
use crate::types::ItemSet;

/// A residual that need share less than this of itself is **faint**: a signature cannot show whether it does.
pub const FAINT: f64 = 0.1;

/// Two rows are within the radius just if their residuals overlap by the sum of their `excess`. The overlap is the number
/// of items that they share, or their dot product.
#[derive(Debug, Clone, Copy, Default)]
pub struct Residual {
    /// Its overlap with itself.
    pub size: f64,
    pub excess: f64,
}

impl Residual {
    /// `allowance` is its part of the squared distance, or of the number of differences, that a pair may have.
    pub fn new(size: f64, allowance: f64) -> Self {
        Residual { size, excess: (size - allowance) / 2.0 }
    }

    /// The overlap that a pair needs, as a share of their sizes together. It is at most a half.
    #[inline]
    pub fn share_needed(self, other: Residual) -> f64 {
        (self.excess + other.excess).max(0.0) / (self.size + other.size).max(f64::MIN_POSITIVE)
    }

    /// A pair needs less than `share` just if the sum of this over both is negative.
    #[inline]
    pub fn surplus(self, share: f64) -> f64 {
        self.excess - share * self.size
    }
}

/// What a residual's signature is made of.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Symbols {
    /// The sides of random planes.
    Bits,
    /// Sixteen bits of each least hash: all the first bytes, which are enough to compare, and then the second, for keys.
    Words,
}

impl Symbols {
    pub fn count(self) -> usize {
        if self == Symbols::Bits { SIGNATURE_BITS } else { SIGNATURE_BYTES }
    }

    pub fn bytes(self) -> usize {
        if self == Symbols::Bits { SIGNATURE_BITS / 8 } else { 2 * SIGNATURE_BYTES }
    }

    /// The least probability that a symbol agrees for two residuals which overlap by this share of their sizes.
    pub fn agreement(self, share: f64) -> f64 {
        match self {
            Symbols::Bits => 1.0 - libm::acos(2.0 * share) / std::f64::consts::PI,
            Symbols::Words => share / (1.0 - share),
        }
    }
}

/// What is kept of the residuals of some rows.
#[derive(Default)]
pub struct Signed {
    pub residuals: Vec<Residual>,
    pub signatures: Vec<u8>,
    /// The number of each faint row, with the low halves of its residual's items.
    pub faint: Vec<(usize, Box<[u32]>)>,
}

/// Adds some rows, given as for a [`Sketcher`](super::Sketcher).
pub type Signer<'a> = Box<dyn FnMut(&[&[u8]], &mut Signed) + 'a>;

/// How a kind takes residuals.
pub trait Recentring: Send + Sync {
    fn symbols(&self) -> Symbols;

    /// About the centre of these rows, which are not none.
    fn about(&self, sample: &[&[u8]]) -> Signer<'_>;
}

/// For rows that are sets, or that can be seen as such. The centre has the items that most of them have.
pub struct SetRecentring {
    kernel: Kernel,
    masks: Vec<u32>,
    multipliers: Vec<u32>,
    rows: SetRows,
}

pub struct SetRows {
    /// Replaces the list with a row's items, which are hashes.
    pub items: fn(&[u8], &mut Vec<u64>),
    /// A row's allowance is `fixed`, and `per_item` for each of its items.
    pub fixed: f64,
    pub per_item: f64,
    /// Whether measuring a pair is so dear that faint residuals are worth keeping whole.
    pub keeps_faint: bool,
}

impl SetRecentring {
    pub fn new(join: &Join, rows: SetRows) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(!join.seed);
        let (masks, multipliers) = (0..SIGNATURE_BYTES).map(|_| (rng.random::<u32>(), rng.random::<u32>() | 1)).unzip();
        SetRecentring { kernel: join.kernel, masks, multipliers, rows }
    }
}

impl Recentring for SetRecentring {
    fn symbols(&self) -> Symbols {
        Symbols::Words
    }

    fn about(&self, sample: &[&[u8]]) -> Signer<'_> {
        let SetRows { items: items_of, fixed, per_item, keeps_faint } = self.rows;
        let mut sets = vec![Vec::new(); sample.len()];
        sample.iter().zip(&mut sets).for_each(|(row, set)| items_of(row, set));
        let (centre, mut own, mut items) = (ItemSet::common_to_most(&sets), ItemSet::default(), Vec::new());
        Box::new(move |rows, out| {
            for row in rows {
                items_of(row, &mut items);
                own.refill(&items);
                centre.differences(own.items(), &mut items);
                let residual = Residual::new(items.len() as f64, fixed + per_item * own.len() as f64);
                if keeps_faint && residual.excess > 0.0 && residual.surplus(FAINT) < 0.0 {
                    out.faint.push((out.residuals.len(), items.iter().map(|&item| item as u32).collect()));
                }
                out.residuals.push(residual);
                let mut least = [0; SIGNATURE_BYTES];
                self.kernel.least_hashes(&self.masks, &self.multipliers, &items, &mut least);
                for shift in [24, 16] {
                    out.signatures.extend(least.map(|value| (value.wrapping_mul(0x9e37_79b1) >> shift) as u8));
                }
            }
        })
    }
}
