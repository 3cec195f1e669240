//! What two codes say about the rows that they came from.

use std::f64::consts::PI;

use crate::types::{Result, ensure};

/// How many bits two codes have in common. This is not a cosine: at 60°, two thirds of the bits agree, and the cosine
/// is a half.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Agreement {
    bits: usize,
    differing: usize,
}

/// An angle between two vectors, from 0 to π.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Angle(f64);

impl Agreement {
    /// Compares the first `bits` bits of two codes.
    pub fn between(a: &[u8], b: &[u8], bits: usize) -> Result<Self> {
        let shorter = a.len().min(b.len()) * 8;
        ensure!((1..=shorter).contains(&bits), "the codes have {shorter} bits, so {bits} cannot be compared");
        let differing = (0..bits).filter(|bit| (a[bit / 8] ^ b[bit / 8]) >> (bit % 8) & 1 == 1).count();
        Ok(Agreement { bits, differing })
    }

    /// The Hamming distance.
    pub fn differing_bits(self) -> usize {
        self.differing
    }

    /// The share of the bits that agree.
    pub fn share(self) -> f64 {
        1.0 - self.differing as f64 / self.bits as f64
    }

    /// For the codes of random hyperplanes: the angle between the rows, without bias.
    pub fn estimated_angle(self) -> Angle {
        Angle(PI * self.differing as f64 / self.bits as f64)
    }

    /// The cosine of [`Agreement::estimated_angle`]. It is biased toward 0, the more so the fewer the bits.
    pub fn estimated_cosine(self) -> f64 {
        self.estimated_angle().cosine()
    }
}

impl Angle {
    /// The angle with this cosine, which is first held to −1 to 1.
    pub fn from_cosine(cosine: f64) -> Self {
        Angle(libm::acos(cosine.clamp(-1.0, 1.0)))
    }

    /// The angle in radians.
    pub fn radians(self) -> f64 {
        self.0
    }

    /// The angle in degrees.
    pub fn degrees(self) -> f64 {
        self.0.to_degrees()
    }

    /// Its cosine.
    pub fn cosine(self) -> f64 {
        self.0.cos()
    }

    /// The probability that two rows at this angle fall on the same side of a random hyperplane.
    pub fn odds_of_agreeing(self) -> f64 {
        1.0 - self.0 / PI
    }
}
