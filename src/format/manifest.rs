use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Recipe;
use crate::kernels::code_bytes;
use crate::types::limits::{MAX_DIM, MAX_KEY_BITS, MAX_ROWS, MAX_TABLES};
use crate::types::{Element, Metric, RowKind};

/// The user's own notes on an index, such as the model that made its vectors.
pub type Meta = BTreeMap<String, String>;

/// How a file keeps its ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum IdKind {
    /// `first` plus the row's place in the input, so there is nothing to store.
    Numbered {
        first: u64,
    },
    Int,
    Text,
}

/// The sizes of an index's tables and codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub tables: usize,
    pub key_bits: usize,
    pub code_bits: usize,
    /// Lists of postings in each table.
    pub buckets: usize,
}

impl Shape {
    /// The bytes of a shared code: the spare bits are zero.
    pub fn code_bytes(&self) -> usize {
        code_bytes(self.code_bits)
    }

    /// The list that holds a key's postings: the key itself if there is such a list, else a hash of it.
    pub fn bucket_of(&self, key: u64) -> u32 {
        let hashed = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - self.buckets.ilog2());
        (if key < self.buckets as u64 { key } else { hashed }) as u32
    }
}

/// The counts and kinds from which the size of every other segment follows.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// What was asked for. A store trains again by it.
    pub recipe: Recipe,
    /// 0 for texts and sets.
    pub dim: usize,
    pub element: Element,
    pub rows: usize,
    /// Rows without a direction, under cosine. They lie last, and are in no bucket.
    pub zero_rows: usize,
    pub ids: IdKind,
    /// Above every integer id that the index has ever held.
    pub next_id: u64,
    pub shape: Shape,
    /// Whether this is one of a store's small parts: one bucket, and no calibration.
    pub is_flat: bool,
}

impl Manifest {
    /// Whether its counts are within the limits. The kind of index has rules of its own besides.
    pub fn is_sane(&self) -> bool {
        let numbers_fit = match self.ids {
            IdKind::Numbered { first } => first.checked_add((self.rows as u64).saturating_sub(1)).is_some(),
            _ => true,
        };
        numbers_fit
            && (!self.is_flat || self.recipe.family == self.metric().default_family())
            && self.rows <= MAX_ROWS
            && self.zero_rows <= self.rows
            && self.dim <= MAX_DIM
            && (1..=MAX_TABLES).contains(&self.shape.tables)
            && (1..=MAX_KEY_BITS).contains(&self.shape.key_bits)
            && (1..=1 << 32).contains(&self.shape.buckets)
    }

    pub fn metric(&self) -> Metric {
        self.recipe.metric
    }

    pub fn row_kind(&self) -> RowKind {
        self.metric().row_kind()
    }

    /// The rows that a search can return.
    pub fn hashed_rows(&self) -> usize {
        self.rows - self.zero_rows
    }

    /// Whether its ids are strings, if that is settled.
    pub fn text_ids(&self) -> Option<bool> {
        (self.ids == IdKind::Text || self.rows > 0).then_some(self.ids == IdKind::Text)
    }

    pub fn has_spreads(&self) -> bool {
        self.metric() == Metric::Ip
    }

    pub fn row_bytes(&self) -> usize {
        self.element.row_bytes(self.dim)
    }
}
