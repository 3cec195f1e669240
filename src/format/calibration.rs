//! Recall against effort, as it was measured when the file was built.

use serde::{Deserialize, Serialize};

use crate::types::Route;

/// How hard a search tries, as it is stored. Each kind of index says what it means by the two numbers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Effort {
    /// Sets how many buckets are probed.
    pub probe: f32,
    /// Sets how many candidates are measured exactly.
    pub rerank: f32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// A lower confidence bound on the recall that `effort` gives.
    pub recall: f32,
    pub effort: Effort,
    /// The work of a mean query, in units of one byte scanned.
    pub cost: f32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub route: Route,
    pub k: u32,
    /// By rising recall.
    pub points: Vec<Point>,
}

/// The curves of each route, by rising `k`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    pub curves: Vec<Curve>,
}

impl Calibration {
    pub fn is_sane(&self) -> bool {
        let sane =
            |p: &Point| [p.recall, p.effort.probe, p.effort.rerank, p.cost].iter().all(|v| v.is_finite() && *v >= 0.0);
        self.curves.iter().all(|curve| curve.k > 0 && curve.points.iter().all(sane))
    }
}
