//! Hash functions that were trained once, for any number of builds.

use std::sync::Arc;

use crate::format::{Recipe, Shape};
use crate::kinds;
use crate::reader::Reader;
use crate::types::Result;

/// The trained hash functions of an index, from [`Index::params`](crate::Index::params). Indexes that are built with
/// the same ones merge without hashing again.
#[derive(Clone, PartialEq)]
pub struct Params {
    pub(crate) recipe: Recipe,
    pub(crate) dim: usize,
    pub(crate) shape: Shape,
    /// As the format stores them.
    pub(crate) parameters: Arc<[u8]>,
}

impl std::fmt::Debug for Params {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Params").field("dim", &self.dim).field("shape", &self.shape).finish_non_exhaustive()
    }
}

impl Params {
    pub(crate) fn of(reader: &Reader) -> Result<Self> {
        let stored = reader.model().and_then(|_| reader.parameters.copy(0..reader.parameters.len()))?;
        let (manifest, parameters) = (&reader.postings.part.manifest, stored[..].into());
        Ok(Params { recipe: manifest.recipe, dim: manifest.dim, shape: manifest.shape, parameters })
    }

    /// What they were trained for.
    pub fn recipe(&self) -> Recipe {
        self.recipe.as_stored()
    }

    /// Whether so many rows would crowd the buckets enough to slow a search several times.
    pub(crate) fn are_outgrown_by(&self, rows: usize) -> bool {
        kinds::of(self.recipe.family).shape(&self.recipe, self.dim, rows, rows).buckets > 4 * self.shape.buckets
    }
}
