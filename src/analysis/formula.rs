//! The odds that one hash value agrees, for the families whose odds are known in advance.

use crate::kinds::probability::band_probability;
use crate::{Angle, Family, Info, Planes};

#[derive(Debug, Clone, Copy)]
pub enum Formula {
    /// Random planes through the origin.
    Hyperplane,
    Minhash,
    Pstable {
        band_width: f64,
    },
}

impl Formula {
    pub fn of(info: &Info) -> Option<Self> {
        let planes = (info.planes == Some(Planes::Random)).then_some(Formula::Hyperplane);
        let bands = info.band_width.map(|band_width| Formula::Pstable { band_width });
        planes.or(bands).or((info.family == Family::Minhash).then_some(Formula::Minhash))
    }

    /// The odds that one hash value is the same for two rows at this distance, by the family's metric.
    pub fn one_value(self, distance: f64) -> f64 {
        match self {
            Formula::Hyperplane => Angle::from_cosine(1.0 - distance).odds_of_agreeing(),
            Formula::Pstable { band_width } => band_probability(band_width / distance),
            Formula::Minhash => 1.0 - distance,
        }
    }
}
