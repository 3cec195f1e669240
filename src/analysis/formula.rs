//! The odds of a collision, for the families whose odds are known in advance.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use crate::{Angle, Info, Planes};

#[derive(Debug, Clone, Copy)]
pub enum Formula {
    /// Random planes through the origin.
    Hyperplane,
    Pstable {
        band_width: f64,
    },
}

impl Formula {
    pub fn of(info: &Info) -> Option<Self> {
        let planes = (info.planes == Some(Planes::Random)).then_some(Formula::Hyperplane);
        planes.or(info.band_width.map(|band_width| Formula::Pstable { band_width }))
    }

    /// The odds that one hash value is the same for two rows at this distance, by the family's metric.
    pub fn one_value(self, distance: f64) -> f64 {
        match self {
            Formula::Hyperplane => Angle::from_cosine(1.0 - distance).odds_of_agreeing(),
            Formula::Pstable { band_width } => {
                // Datar et al., 2004. Below this ratio its square could underflow, and the odds are nil.
                let ratio = (band_width / distance).max(1e-100);
                libm::erf(ratio / SQRT_2) + FRAC_2_PI.sqrt() / ratio * libm::expm1(-ratio * ratio / 2.0)
            }
        }
    }
}

/// The S-curve, `1 − (1 − pᵏ)ᴸ`, in a form that keeps the digits of small odds.
pub fn candidate_odds(one_value: f64, key_bits: usize, tables: usize) -> f64 {
    (tables as f64 * (-one_value.powi(key_bits as i32)).ln_1p()).exp_m1().abs()
}
