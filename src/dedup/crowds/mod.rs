//! Finding the pairs among rows that are all nearly alike, without measuring each against each.
//!
//! The rows of a crowd are joined again by how each differs from their centre.

mod sample;
mod sets;
mod vectors;

use self::sets::SetCrowds;
use self::vectors::VectorCrowds;
use super::DedupOptions;
use super::components::Labels;
use super::corpus::{Corpus, Work};
use super::measure::Measured;
use crate::kinds::{self, Recentring};
use crate::types::Result;

/// The rows of a join are all of one kind, so one of these is empty.
#[derive(Default)]
pub struct Crowds {
    pub sets: Option<SetCrowds>,
    pub vectors: VectorCrowds,
}

impl Crowds {
    /// Adds pairs to `measured`. The corpus must hold the rows of the crowds.
    pub fn join(
        labels: Labels,
        corpus: &Corpus,
        options: &DedupOptions,
        measured: &mut Measured,
        work: &Work,
    ) -> Result<Self> {
        if labels.linked().next().is_none() {
            return Ok(Crowds::default());
        }
        Ok(match kinds::recentring(&options.join(corpus.kernel, corpus.dim, &[])) {
            Recentring::Sets(rows) => {
                Crowds { sets: Some(SetCrowds::join(labels, corpus, rows, measured, work)?), ..Crowds::default() }
            }
            Recentring::Vectors(signing) => {
                Crowds { sets: None, vectors: VectorCrowds::join(&labels, corpus, &*signing, options, measured, work)? }
            }
        })
    }
}
