//! Stored vectors that have very many near-copies.
//!
//! Finding the nearest of those means measuring all, and many new rows among them would take quadratic time. So a few rows
//! that have a match are **scouts**: if one has very many, its nearest becomes a **landmark**, and a later row that is near a
//! landmark is matched with that and needs no search. Only the rows' numbers say which are scouts and from where on their
//! landmarks count, so the way that they come in batches changes nothing.

use zerocopy::IntoBytes;

use crate::kernels::{Kernel, Measure};
use crate::types::{Element, Id, Metric};

/// The matches that make a scout's nearest a landmark.
pub const FEWEST_NEAR_COPIES: usize = 1024;
/// Measuring more would cost more than a search.
const MOST_LANDMARKS: usize = 1024;
const ROWS_PER_SCOUT: usize = 128;
const LONGEST_STAGE: usize = 2048;

#[derive(Default)]
pub struct Landmarks {
    /// Each with the first row that it counts for.
    all: Vec<(usize, Id, Vec<f32>)>,
}

impl Landmarks {
    /// The first row after this one for which more landmarks may count.
    pub fn end_of_stage(row: usize) -> usize {
        if row < ROWS_PER_SCOUT { ROWS_PER_SCOUT } else { (row + 1).next_multiple_of(LONGEST_STAGE) }
    }

    pub fn is_scout(row: usize) -> bool {
        row.is_multiple_of(ROWS_PER_SCOUT)
    }

    pub fn add(&mut self, scout: usize, id: Id, vector: Vec<f32>) {
        if self.all.len() < MOST_LANDMARKS && self.all.iter().all(|other| other.1 != id) {
            self.all.push((Landmarks::end_of_stage(scout), id, vector));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// The first that is within `radius` of a row, and its distance.
    pub fn near(
        &self,
        (kernel, metric): (Kernel, Metric),
        row: usize,
        vector: &[f32],
        radius: f32,
    ) -> Option<(Id, f32)> {
        let measure = Measure::new(kernel, metric, Element::F32, vector);
        let counting = self.all.iter().take_while(|landmark| landmark.0 <= row);
        let mut measured = counting.map(|(_, id, vector)| (id, measure.distance(vector.as_bytes()) as f32));
        measured.find(|&(_, distance)| distance <= radius).map(|(id, distance)| (id.clone(), distance))
    }
}
