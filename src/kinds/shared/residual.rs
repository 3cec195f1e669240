//! Rows about the centre of their crowd.
//!
//! Vectors about one point are all nearly alike, so hashes cannot tell the near pairs from the rest. A vector's **residual**
//! is its difference from the centre. Two rows differ just as their residuals do, but unrelated residuals have little in
//! common. For sets, that is their [remainder](crate::scoring::Remainder).

use crate::scoring::Allowance;

/// Two rows are within the radius just if their residuals overlap by the sum of their `excess`. The overlap is their
/// dot product.
#[derive(Debug, Clone, Copy, Default)]
pub struct Residual {
    /// Its overlap with itself.
    pub size: f64,
    pub excess: f64,
}

impl Residual {
    /// `allowance` is its part of the squared distance that a pair may have.
    pub fn new(size: f64, allowance: f64) -> Self {
        Residual { size, excess: (size - allowance) / 2.0 }
    }

    /// The overlap that a pair needs, as a share of their sizes together. It is at most a half.
    #[inline]
    pub fn share_needed(self, other: Residual) -> f64 {
        (self.excess + other.excess).max(0.0) / (self.size + other.size).max(f64::MIN_POSITIVE)
    }

    /// Its size in allowances. A pair needs a share of a half, less one over the sum of these.
    pub fn relative_size(self) -> f32 {
        (self.size / (self.size - 2.0 * self.excess).max(f64::MIN_POSITIVE)) as f32
    }

    /// A pair needs less than `share` just if the sum of this over both is negative.
    #[inline]
    pub fn surplus(self, share: f64) -> f64 {
        self.excess - share * self.size
    }
}

/// What is kept of the residuals of some rows.
#[derive(Default)]
pub struct Signed {
    pub residuals: Vec<Residual>,
    /// The sides of random planes that each lies on.
    pub signatures: Vec<u8>,
}

/// Adds some rows, given as for a [`Sketcher`](super::Sketcher).
pub type Signer<'a> = Box<dyn FnMut(&[&[u8]], &mut Signed) + 'a>;

pub trait Signing: Send + Sync {
    /// About the centre of these rows, which are not none.
    fn about(&self, sample: &[&[u8]]) -> Signer<'_>;
}

/// Rows that are sets, or that can be seen as such.
#[derive(Clone, Copy)]
pub struct SetRows {
    /// Replaces the list with a row's items, which are hashes.
    pub items: fn(&[u8], &mut Vec<u64>),
    pub allowance: Allowance,
    /// That of two rows, given the items that only one has, and their sizes together.
    pub distance: fn(usize, usize) -> f32,
}

/// How a kind takes the rows of a crowd apart.
pub enum Recentring {
    Sets(SetRows),
    Vectors(Box<dyn Signing>),
}
