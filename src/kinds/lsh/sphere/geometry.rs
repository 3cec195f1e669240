//! Spheres, and the points that they are fitted to.

use serde::{Deserialize, Serialize};

use crate::types::Rows;

/// The bit is 1 where `inner < distance ≤ outer`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Sphere {
    /// A row of the matrix of centres.
    pub centre: u32,
    /// −∞ unless this is a shell.
    pub inner: f32,
    pub outer: f32,
    /// The deviation of the rows' distances from the centre.
    pub deviation: f32,
}

impl Sphere {
    /// How far inside the sphere a distance is: at least zero exactly where the bit is 1.
    #[inline]
    pub fn gap(&self, distance: f32) -> f32 {
        (self.outer - distance).min(distance - self.inner.next_up())
    }
}

#[inline]
pub fn distance(point_square: f32, dot: f32, centre_square: f32) -> f32 {
    ((point_square - 2.0 * dot) + centre_square).max(0.0).sqrt()
}

/// One of some points, which must not be none.
pub fn draw<'a>(points: Rows<'a>, rng: &mut impl rand::Rng) -> &'a [f32] {
    let row = rand::RngExt::random_range(rng, 0..points.len());
    points.slice(row..row + 1).values()
}
