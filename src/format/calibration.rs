//! How much effort it takes to find a row, by how hard the query sees that row to be. It is measured in each build.

use serde::{Deserialize, Serialize};

/// The shares of rows that may be missed, for each of which a band has an effort.
pub const MISSED: [f32; 10] = [0.5, 0.3, 0.2, 0.1, 0.05, 0.025, 0.0125, 0.006, 0.003, 0.0015];
/// The ranks that end each tier of neighbours: near, middling and far. Effort is measured for each.
pub const TIERS: [usize; 3] = [16, 125, 1000];

/// The pairs of a query and a row whose difficulty is at least this band's, and less than the next one's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Band {
    pub difficulty: f32,
    /// For the neighbours up to each of [`TIERS`], the effort that finds all but each share of [`MISSED`].
    pub efforts: [[f32; MISSED.len()]; TIERS.len()],
}

/// It is empty in a part that was not measured: a flat one, one with few rows, or one that 0.1.0 wrote.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// For each way in which the kind of index can miss a row, bands by rising difficulty.
    pub curves: Vec<Vec<Band>>,
    /// The candidates of a mean search of the buckets, for 10 rows at recall 0.95.
    pub candidates: f32,
    /// What the kind knows of each bucket for ranking them, if anything. The curves hold for that ranking.
    pub offsets: Vec<f32>,
}

impl Calibration {
    pub fn is_sane(&self) -> bool {
        let is_sane =
            |band: &Band| band.efforts.iter().flatten().chain([&band.difficulty]).all(|v| (0.0..=f32::MAX).contains(v));
        self.curves.iter().all(|bands| !bands.is_empty() && bands.iter().all(is_sane))
            && self.offsets.iter().all(|offset| offset.is_finite())
    }
}
